#include "hosts/dpdk/graph/graphs.h"

#include "api/run_dir.h"
#include "base/arena.h"
#include "hosts/dpdk/graph/hooks.h"
#include "topology/host.h"

#include <glob.h>
#include <limits.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

/*
 * Ids, names and addresses of graphs are all reused, so we stamp each graph with a serial. Its name
 * is also a memzone's, which is too short to reach the last bytes of the field.
 */
enum {
	STAMP_AT = RTE_GRAPH_NAMESIZE - sizeof(uint64_t)
};
_Static_assert(RTE_MEMZONE_NAMESIZE <= STAMP_AT, "the stamp lies after any name");

struct known_graph {
	uint64_t serial;
	bool seen, linked;
	struct perfmon_hook *retired;
	size_t node_count;
	struct known_node {
		struct perfmon_hook *hook;
		bool hooked;
	} nodes[];
};

struct search {
	unsigned hook_mode;
	int graphs, rc;
	enum {
		UNCHECKED,
		ALONE,
		SHARED
	} company;
	struct perfmon_error *err;
};

struct graph_visitor {
	void (*found)(struct rte_graph *graph, void *context);
	void *context;
};

static struct known_graph **known;
static size_t known_count;

static bool is_dispatched(const struct rte_graph *graph)
{
#ifdef RTE_GRAPH_MODEL_MCORE_DISPATCH
	return PERFMON_ACQUIRE(graph->model) == RTE_GRAPH_MODEL_MCORE_DISPATCH;
#else
	(void)graph;
	return false;
#endif
}

/* rte_graph_create() may be at work on it. Of all that we use, it fills the sources in last. */
static bool is_finished_graph(const struct rte_memzone *zone)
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

static void visit_zone(const struct rte_memzone *zone, void *context)
{
	const struct graph_visitor *visitor = context;

	if (is_finished_graph(zone))
		visitor->found(zone->addr, visitor->context);
}

void perfmon_dpdk_each_graph(void (*found)(struct rte_graph *graph, void *context), void *context)
{
	rte_memzone_walk(visit_zone, &(struct graph_visitor){ found, context });
}

bool perfmon_dpdk_is_source(const struct rte_graph *graph, const struct rte_node *node)
{
	for (int32_t at = (int32_t)graph->head; at < 0; at++)
		if (graph->cir_start[at] == node->off)
			return true;
	return false;
}

/* In the mcore-dispatch model, any node may be the first that a thread runs after other work. */
static bool starts_walk(const struct rte_graph *graph, const struct rte_node *node)
{
	return is_dispatched(graph) || graph->cir_start[(int32_t)graph->head] == node->off;
}

/* Graphs are shared memory. A secondary process that walked a hooked one would jump into nothing.
 */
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

static int check_no_secondary(struct search *search)
{
	if (search->company == UNCHECKED)
		search->company = has_secondary_process() ? SHARED : ALONE;
	if (search->company == SHARED)
		return perfmon_fail(search->err, -EBUSY,
				    "a DPDK secondary process is attached and could be walking "
				    "these graphs; let it exit, then start");
	return 0;
}

/* Whoever replaced our function may have kept it and may call it, so it must go on working. */
static void notice_replacement(struct known_graph *graph, struct known_node *state,
			       rte_node_process_t now)
{
	state->hooked = false;
	if (now == state->hook->original)
		return;
	perfmon_hook_aim(state->hook, 0, false);
	state->hook->next = graph->retired;
	graph->retired = state->hook;
	state->hook = NULL;
}

static void unhook(struct known_graph *graph, struct known_node *state, struct rte_node *node)
{
	if (!state->hooked)
		return;
	rte_node_process_t ours = perfmon_hook_function(state->hook);

	state->hooked = false;
	if (!__atomic_compare_exchange_n(&node->process, &ours, state->hook->original, false,
					 __ATOMIC_RELEASE, __ATOMIC_RELAXED))
		notice_replacement(graph, state, ours);
}

static int alloc_hook(struct search *search, struct known_node *state,
		      const struct rte_graph *graph, const struct rte_node *node)
{
	bool source = perfmon_dpdk_is_source(graph, node);
	int index = perfmon_engine_add_node(node->name, source, search->err);

	if (index < 0)
		return index;
	state->hook = perfmon_hook_take((uint32_t)index, source);
	return state->hook ? 0
			   : perfmon_fail(search->err, -E2BIG,
					  "the graphs have more than %d nodes together, the limit",
					  PERFMON_MAX_NODE_INSTANCES);
}

static int prepare(struct search *search, struct known_graph *record, struct known_node *state,
		   const struct rte_graph *graph, struct rte_node *node)
{
	rte_node_process_t now = PERFMON_LOAD(node->process);

	if (state->hooked && now != perfmon_hook_function(state->hook))
		notice_replacement(record, state, now);
	int rc = state->hooked ? 0 : check_no_secondary(search) ?: state->hook ? 0 : alloc_hook(search, state, graph, node);

	if (!rc)
		perfmon_hook_aim(state->hook, search->hook_mode, starts_walk(graph, node));
	return rc;
}

static void hook(struct known_node *state, struct rte_node *node)
{
	if (state->hooked || !state->hook)
		return;
	rte_node_process_t now = PERFMON_LOAD(node->process);

	PERFMON_STORE(state->hook->original, now);
	state->hooked = __atomic_compare_exchange_n(&node->process, &now,
						    perfmon_hook_function(state->hook), false,
						    __ATOMIC_RELEASE, __ATOMIC_RELAXED);
}

static void link_edges(const struct known_graph *record, const struct rte_graph *graph)
{
	struct rte_node *node;
	rte_graph_off_t at;
	rte_node_t i;

	rte_graph_foreach_node(i, at, graph, node) {
		for (size_t edge = 0; edge < node->nb_edges && record->nodes[i].hook; edge++) {
			const struct rte_node *next = node->nodes[edge];
			int target =
				next ? perfmon_node_intern(next->name, PERFMON_ROW_NODE, NULL) : -1;

			if (target >= 0)
				perfmon_node_link(record->nodes[i].hook->site.node, (size_t)target);
		}
	}
}

static struct known_graph *recognise(struct rte_graph *graph, bool or_add)
{
	static uint64_t last_serial;
	uint64_t serial;

	memcpy(&serial, graph->name + STAMP_AT, sizeof(serial));
	for (size_t i = 0; i < known_count; i++)
		if (known[i]->serial == serial && known[i]->node_count == graph->nb_nodes)
			return known[i];
	struct known_graph *record =
		or_add ? calloc(1, sizeof(*record) + graph->nb_nodes * sizeof(record->nodes[0]))
		       : NULL;
	struct known_graph **place = record ? PERFMON_APPEND(known, known_count) : NULL;

	if (!place) {
		free(record);
		return NULL;
	}
	record->serial = ++last_serial;
	record->node_count = graph->nb_nodes;
	memcpy(graph->name + STAMP_AT, &record->serial, sizeof(record->serial));
	return *place = record;
}

static void wrap_graph(struct rte_graph *graph, void *context)
{
	struct search *search = context;
	struct known_graph *record = recognise(graph, search->hook_mode);
	struct rte_node *node;
	rte_graph_off_t at;
	rte_node_t i;

	search->graphs++;
	if (!record) {
		search->rc = search->hook_mode ? perfmon_fail_memory(search->err) : search->rc;
		return;
	}
	record->seen = true;
	rte_graph_foreach_node(i, at, graph, node) {
		if (search->hook_mode)
			search->rc = prepare(search, record, &record->nodes[i], graph, node)
					     ?: search->rc;
		else
			unhook(record, &record->nodes[i], node);
	}
	/* A pass of its own, so that all nodes begin to count within a walk of each other. */
	rte_graph_foreach_node(i, at, graph, node)
		if (search->hook_mode && search->company == ALONE)
			hook(&record->nodes[i], node);
	if (search->hook_mode && !search->rc && !record->linked) {
		link_edges(record, graph);
		record->linked = true;
	}
}

/* Nobody walks a graph that has been destroyed, so its hooks can serve another. */
static void forget(struct known_graph *record)
{
	for (size_t i = 0; i < record->node_count; i++) {
		struct perfmon_hook *hook = record->nodes[i].hook;

		if (hook && record->nodes[i].hooked && PERFMON_LOAD(hook->site.ticket) &&
		    hook->site.packets)
			perfmon_engine_note_lost_call();
		if (hook)
			perfmon_hook_give_back(hook);
	}
	for (struct perfmon_hook *hook; (hook = record->retired);) {
		record->retired = hook->next;
		perfmon_hook_give_back(hook);
	}
	free(record);
}

int perfmon_dpdk_wrap(unsigned hook_mode, struct perfmon_error *err)
{
	struct search search = { .hook_mode = hook_mode, .err = err };

	perfmon_dpdk_each_graph(wrap_graph, &search);
	for (size_t i = known_count; i--;) {
		if (known[i]->seen) {
			known[i]->seen = false;
			continue;
		}
		forget(known[i]);
		known[i] = known[--known_count];
	}
	return search.rc ?: search.graphs;
}
