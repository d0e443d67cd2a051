/* Measuring the nodes of rte_graph. All under the engine's lock. */
#pragma once

#include "command/command.h"
#include "hosts/dpdk/abi/abi.h"
#include "hosts/dpdk/hook/hook.h"

/* The parts of DPDK's structures that keep their shape in all releases. */

struct perfmon_graph {
	uint32_t tail;
	int32_t head; /* the sources lie this far before `reel` */
	uint32_t mask, node_count;
	uint32_t *reel; /* offsets of the nodes that are to run */
	uint32_t first_node;
	uint8_t model;
};

struct perfmon_graph_node {
	uint64_t fence;
	uint32_t next, id, parent_id;
	uint16_t edge_count;
	uint32_t reallocations;
	char parent[64], name[64];
};

/* It follows later in the node, at a place that depends on the release. */
struct perfmon_node_state {
	uint16_t size, pending;
	uint32_t offset; /* of the node in its graph */
	uint64_t cycles, calls, objects;
	void **stream;
	void *process;
	struct perfmon_graph_node *edges[];
};

#define PERFMON_EACH_GRAPH_NODE(index, node, graph)                                                \
	for (struct perfmon_graph_node * (node) =                                                  \
		     ((index) = 0, perfmon_graph_node(graph, (graph)->first_node));                \
	     (index) < (graph)->node_count;                                                        \
	     (index)++, (node) = perfmon_graph_node(graph, (node)->next))

static inline struct perfmon_graph_node *perfmon_graph_node(const struct perfmon_graph *graph,
							    size_t offset)
{
	return (struct perfmon_graph_node *)((const char *)graph + offset);
}

/* hooks.c */

/* A hook for the node of that index, which has these host cycles in that graph. NULL on failure. */
struct perfmon_hook *perfmon_node_hook(struct perfmon_site site, bool source,
				       struct perfmon_error *err);

/* With a mode of 0, the hook only passes calls on. */
void perfmon_hook_set_mode(struct perfmon_hook *hook, unsigned mode, bool starts_walk);

void perfmon_graph_calibrate(unsigned mode, unsigned walks);

/* find.c */

/* Whether a memzone holds a graph that rte_graph_create() has finished, in a layout that we know.
 */
bool perfmon_zone_is_graph(const struct perfmon_zone *zone);

/* Whether a graph in another layout has been seen since this was last asked. */
bool perfmon_take_unknown_graph(void);

/* The next two are for graphs that perfmon_zone_is_graph() has accepted, and their copies. */
struct perfmon_node_state *perfmon_node_state(const struct perfmon_graph_node *node);

/* Four bytes that are ours to use. The name is also a memzone's, which is too short to reach them.
 */
void *perfmon_graph_stamp(const struct perfmon_graph *graph);

/* A private copy of a graph, to be read at leisure; NULL if memory ran out. Free it. */
struct perfmon_graph *perfmon_graph_copy(const struct perfmon_zone *zone);

bool perfmon_graph_is_source(const struct perfmon_graph *graph,
			     const struct perfmon_graph_node *node);
bool perfmon_graph_starts_walk(const struct perfmon_graph *graph,
			       const struct perfmon_graph_node *node);

/* graphs.c */
int perfmon_graph_sync(unsigned mode, struct perfmon_error *err);

/* runtime.c: VPP's `show runtime` and `clear runtime`, which CSIT's command lists send. */
perfmon_handler perfmon_show_runtime, perfmon_clear_runtime;
