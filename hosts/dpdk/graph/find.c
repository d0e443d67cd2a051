/* Recognising graphs among the memzones, and reading their shape. */
#include "api/run_dir.h"
#include "hosts/dpdk/graph/graph.h"

#include <glob.h>
#include <limits.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

static bool is_dispatched(const struct rte_graph *graph)
{
#ifdef RTE_GRAPH_MODEL_MCORE_DISPATCH
	return PERFMON_ACQUIRE(graph->model) == RTE_GRAPH_MODEL_MCORE_DISPATCH;
#else
	(void)graph;
	return false;
#endif
}

/* Of all that we use, rte_graph_create() fills in the sources last. */
bool perfmon_zone_is_graph(const struct rte_memzone *zone)
{
	const struct rte_graph *graph = zone->addr;

	if (zone->len < sizeof(*graph) || PERFMON_ACQUIRE(graph->fence) != RTE_GRAPH_FENCE ||
	    strncmp(graph->name, zone->name, sizeof(zone->name)) != 0)
		return false;
	size_t sources = (size_t) - (int32_t)graph->head,
	       reel = (size_t)((const char *)graph->cir_start - (const char *)graph),
	       at = graph->nodes_start;

	if (reel > zone->len || sources > reel / sizeof(rte_graph_off_t))
		return false;
	/* A clone that is bound to a core with no source of its own is left with none. */
	if (sources ? !PERFMON_ACQUIRE(graph->cir_start[-(ptrdiff_t)sources])
		    : !is_dispatched(graph))
		return false;
	for (size_t i = 0; i < graph->nb_nodes; i++) {
		const struct rte_node *node = RTE_PTR_ADD(graph, at);

		if (at + sizeof(*node) > zone->len || node->fence != RTE_GRAPH_FENCE ||
		    node->next <= at)
			return false;
		at = node->next;
	}
	return true;
}

/* The pointers into the graph itself are made to point into the copy. */
struct rte_graph *perfmon_graph_copy(const struct rte_memzone *zone)
{
	struct rte_graph *copy =
		aligned_alloc(RTE_CACHE_LINE_SIZE, RTE_CACHE_LINE_ROUNDUP(zone->len));
	struct rte_node *node;
	rte_graph_off_t at;
	rte_node_t i;

	if (!copy)
		return NULL;
	memcpy(copy, zone->addr, zone->len);
	copy->cir_start = RTE_PTR_ADD(copy, RTE_PTR_DIFF(copy->cir_start, zone->addr));
	rte_graph_foreach_node(i, at, copy, node) {
		for (size_t edge = 0; edge < node->nb_edges; edge++) {
			size_t offset = RTE_PTR_DIFF(node->nodes[edge], zone->addr);

			node->nodes[edge] = offset <= zone->len - sizeof(*node)
						    ? RTE_PTR_ADD(copy, offset)
						    : NULL;
		}
	}
	return copy;
}

bool perfmon_graph_is_source(const struct rte_graph *graph, const struct rte_node *node)
{
	for (int32_t at = (int32_t)graph->head; at < 0; at++)
		if (graph->cir_start[at] == node->off)
			return true;
	return false;
}

/* In the mcore-dispatch model, any node may be the first that a thread runs after other work. */
bool perfmon_graph_starts_walk(const struct rte_graph *graph, const struct rte_node *node)
{
	return is_dispatched(graph) || graph->cir_start[(int32_t)graph->head] == node->off;
}

static bool has_secondary_process(void)
{
	char pattern[PATH_MAX];
	bool alive = false;
	glob_t found;

	snprintf(pattern, sizeof(pattern), "%s/mp_socket_*", rte_eal_get_runtime_dir());
	int rc = glob(pattern, 0, NULL, &found);

	if (rc)
		return rc != GLOB_NOMATCH;
	for (size_t i = 0; i < found.gl_pathc; i++) {
		int fd = perfmon_connect(found.gl_pathv[i], SOCK_DGRAM);

		alive |= fd != -ECONNREFUSED && fd != -ENOENT;
		if (fd >= 0)
			close(fd);
	}
	globfree(&found);
	return alive;
}

int perfmon_check_no_secondary(struct perfmon_error *err)
{
	if (has_secondary_process())
		return perfmon_fail(err, -EBUSY,
				    "a DPDK secondary process is attached and could be walking "
				    "these graphs; let it exit, then start");
	return 0;
}
