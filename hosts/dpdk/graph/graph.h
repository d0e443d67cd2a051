/* Measuring the nodes of rte_graph. All under the engine's lock. */
#pragma once

#include "command/command.h"
#include "hosts/dpdk/abi/abi.h"

/* hooks.c */

struct perfmon_hook;

typedef uint16_t perfmon_entry_fn(struct rte_graph *graph, struct rte_node *node, void **objs,
				  uint16_t count, struct perfmon_hook *hook);

/*
 * A hook stands in for one node's process function. It stays valid as long as its graph exists, so
 * a worker that fetched it long ago still reaches the right node. Its memory is never freed.
 */
struct perfmon_hook {
	perfmon_entry_fn *entry;     /* where its thunk jumps */
	rte_node_process_t original; /* set once, when it is first installed */
	struct perfmon_instance instance;
	bool source, starts_walk;
	uint32_t thunk;
	struct perfmon_hook *next; /* among the free, or among a graph's replaced */
} __attribute__((aligned(PERFMON_CACHE_LINE)));

/* A hook for the node of that index, which has these host cycles in that graph. NULL on failure. */
struct perfmon_hook *perfmon_hook_alloc(struct perfmon_instance instance, bool source,
					struct perfmon_error *err);
void perfmon_hook_free(struct perfmon_hook *hook);

/* What to put into node->process. */
rte_node_process_t perfmon_hook_function(const struct perfmon_hook *hook);

/* With a mode of 0, the hook only passes calls on. */
void perfmon_hook_set_mode(struct perfmon_hook *hook, unsigned mode, bool starts_walk);

void perfmon_graph_calibrate(unsigned mode, unsigned walks);

/* find.c */

/* Whether a memzone holds a graph that rte_graph_create() has finished. */
bool perfmon_zone_is_graph(const struct rte_memzone *zone);

/* A private copy of a graph, to be read at leisure; NULL if memory ran out. Free it. */
struct rte_graph *perfmon_graph_copy(const struct rte_memzone *zone);

bool perfmon_graph_is_source(const struct rte_graph *graph, const struct rte_node *node);
bool perfmon_graph_starts_walk(const struct rte_graph *graph, const struct rte_node *node);

/* Graphs are shared memory. A secondary process that walked a hooked one would jump into nothing.
 */
int perfmon_check_no_secondary(struct perfmon_error *err);

/* graphs.c */
int perfmon_graph_sync(unsigned mode, struct perfmon_error *err);

/* runtime.c: VPP's `show runtime` and `clear runtime`, which CSIT's command lists send. */
extern const struct perfmon_command perfmon_dpdk_runtime_commands[];
