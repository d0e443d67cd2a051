/* Recognising graphs among the memzones, and reading their shape. */
#include "hosts/dpdk/graph/graph.h"

#include <stdlib.h>

enum {
	MCORE_DISPATCH_MODEL = 1,
	GRAPH_NAME_BYTES = 64,
	LONGEST_GRAPH_HEAD = 1024,
	/* With a cache line of 128 bytes, the aligned parts of the structures move by this much. */
	WIDE_GRAPH_SHIFT = 128,
	WIDE_NODE_SHIFT = 64
};

static const uint64_t FENCE = 0xdeadbeef12345678;

struct offsets {
	size_t name, fence, state;
};

static struct offsets verified;
static bool saw_unknown;

static struct offsets offsets_for(bool wide_lines)
{
	const struct perfmon_dpdk_layout *layout = perfmon_eal.layout;
	size_t shift = wide_lines && layout->has_graph_models ? WIDE_GRAPH_SHIFT : 0;

	return (struct offsets){ layout->graph_name + shift, layout->graph_fence + shift,
				 layout->node_state + (wide_lines ? WIDE_NODE_SHIFT : 0) };
}

struct perfmon_node_state *perfmon_node_state(const struct perfmon_graph_node *node)
{
	return (struct perfmon_node_state *)((const char *)node + verified.state);
}

void *perfmon_graph_stamp(const struct perfmon_graph *graph)
{
	return (char *)graph + verified.name + GRAPH_NAME_BYTES - sizeof(uint32_t);
}

static bool is_dispatched(const struct perfmon_graph *graph)
{
	return perfmon_eal.layout->has_graph_models &&
	       PERFMON_ACQUIRE(graph->model) == MCORE_DISPATCH_MODEL;
}

static bool has_head(const struct perfmon_zone *zone, struct offsets offsets)
{
	const char *graph = zone->address;

	return zone->bytes >= offsets.fence + sizeof(FENCE) &&
	       PERFMON_ACQUIRE(*(const uint64_t *)(graph + offsets.fence)) == FENCE &&
	       !strncmp(graph + offsets.name, zone->name, sizeof(zone->name));
}

/* Of all that we use, rte_graph_create() fills in the sources last. */
static bool has_sources(const struct perfmon_zone *zone)
{
	const struct perfmon_graph *graph = zone->address;
	size_t sources = (size_t) - (ptrdiff_t)graph->head,
	       reel = (size_t)((const char *)graph->reel - (const char *)graph);

	if (reel > zone->bytes || sources > reel / sizeof(*graph->reel))
		return false;
	/* A clone that is bound to a core with no source of its own is left with none. */
	return sources ? PERFMON_ACQUIRE(graph->reel[-(ptrdiff_t)sources]) != 0
		       : is_dispatched(graph);
}

/* Each node names its own offset, which no other layout would have in that place. */
static bool has_nodes(const struct perfmon_zone *zone, size_t state_at)
{
	const struct perfmon_graph *graph = zone->address;
	size_t at = graph->first_node;

	for (size_t i = 0; i < graph->node_count; i++) {
		const struct perfmon_graph_node *node = perfmon_graph_node(graph, at);
		const struct perfmon_node_state *state =
			(const void *)((const char *)node + state_at);

		if (at % PERFMON_CACHE_LINE || at + state_at + sizeof(*state) > zone->bytes ||
		    node->fence != FENCE || node->next <= at || state->offset != at ||
		    !memchr(node->name, 0, sizeof(node->name)) ||
		    at + state_at + sizeof(*state) + node->edge_count * sizeof(void *) >
			    zone->bytes)
			return false;
		at = node->next;
	}
	return graph->node_count;
}

static bool resembles_graph(const struct perfmon_zone *zone)
{
	size_t bytes = PERFMON_MIN(zone->bytes, (size_t)LONGEST_GRAPH_HEAD);

	return memmem(zone->address, bytes, &FENCE, sizeof(FENCE)) &&
	       memmem(zone->address, bytes, zone->name, strnlen(zone->name, sizeof(zone->name)));
}

bool perfmon_zone_is_graph(const struct perfmon_zone *zone)
{
	bool has_known_head = false, is_finished = false;

	for (int wide_lines = 0; wide_lines < 2; wide_lines++) {
		struct offsets offsets = offsets_for(wide_lines);

		if (!has_head(zone, offsets))
			continue;
		has_known_head = true;
		if (!has_sources(zone))
			continue;
		is_finished = true;
		if (!has_nodes(zone, offsets.state))
			continue;
		verified = offsets;
		return true;
	}
	saw_unknown |= is_finished || (!has_known_head && !verified.state && resembles_graph(zone));
	return false;
}

bool perfmon_take_unknown_graph(void)
{
	bool saw = saw_unknown;

	saw_unknown = false;
	return saw;
}

/* The pointers into the graph itself are made to point into the copy. */
struct perfmon_graph *perfmon_graph_copy(const struct perfmon_zone *zone)
{
	struct perfmon_graph *copy = malloc(zone->bytes);
	uintptr_t base = (uintptr_t)zone->address;
	size_t i;

	if (!copy)
		return NULL;
	memcpy(copy, zone->address, zone->bytes);
	copy->reel = (uint32_t *)((char *)copy + ((uintptr_t)copy->reel - base));
	PERFMON_EACH_GRAPH_NODE(i, node, copy) {
		struct perfmon_graph_node **edges = perfmon_node_state(node)->edges;

		for (size_t edge = 0; edge < node->edge_count; edge++) {
			size_t offset = (uintptr_t)edges[edge] - base;

			edges[edge] = offset <= zone->bytes - sizeof(*node)
					      ? perfmon_graph_node(copy, offset)
					      : NULL;
		}
	}
	return copy;
}

bool perfmon_graph_is_source(const struct perfmon_graph *graph,
			     const struct perfmon_graph_node *node)
{
	for (int32_t at = graph->head; at < 0; at++)
		if (graph->reel[at] == perfmon_node_state(node)->offset)
			return true;
	return false;
}

/* In the mcore-dispatch model, any node may be the first that a thread runs after other work. */
bool perfmon_graph_starts_walk(const struct perfmon_graph *graph,
			       const struct perfmon_graph_node *node)
{
	return is_dispatched(graph) || graph->reel[graph->head] == perfmon_node_state(node)->offset;
}
