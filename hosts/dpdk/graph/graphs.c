/*
 * Putting hooks into graphs and taking them out. A graph may only be touched under EAL's lock, and
 * little else may be done there, so a sync has three steps: inspect the graphs, prepare hooks from
 * copies of them, and install those.
 */
#include "hosts/dpdk/graph/graph.h"

#include <stdlib.h>

/*
 * Ids, names and addresses of graphs are all reused, so we stamp each graph with a serial. Its name
 * is also a memzone's, which is too short to reach the last bytes of the field.
 */
enum {
	STAMP_AT = RTE_GRAPH_NAMESIZE - sizeof(uint32_t)
};
_Static_assert(RTE_MEMZONE_NAMESIZE <= STAMP_AT, "the stamp lies after any name");

struct known_graph {
	uint32_t serial;
	bool seen;
	const struct rte_graph *address; /* not to be followed outside the lock */
	struct rte_graph *copy;		 /* from the inspection until its hooks are prepared */
	struct perfmon_hook *replaced;
	size_t node_count;
	struct perfmon_hook *hooks[]; /* for each node, or NULL */
};

struct sync {
	unsigned mode;
	bool lacks_hooks, lacks_memory;
};

static struct known_graph **known;
static size_t known_count;

static struct known_graph *find_known(const struct rte_graph *graph)
{
	uint32_t serial;

	memcpy(&serial, graph->name + STAMP_AT, sizeof(serial));
	for (size_t i = 0; i < known_count; i++)
		if (known[i]->serial == serial && known[i]->address == graph &&
		    known[i]->node_count == graph->nb_nodes)
			return known[i];
	return NULL;
}

static struct known_graph *add_known(struct rte_graph *graph)
{
	static uint32_t last_serial;
	struct known_graph *record =
		calloc(1, sizeof(*record) + graph->nb_nodes * sizeof(record->hooks[0]));
	struct known_graph **place = record ? PERFMON_APPEND(known, known_count) : NULL;

	if (!place) {
		free(record);
		return NULL;
	}
	/* Serial 1 is that of the dummy graph. */
	last_serial = PERFMON_MAX((last_serial + 1) % PERFMON_SELF_TIMED, 2U);
	record->serial = last_serial;
	record->address = graph;
	record->node_count = graph->nb_nodes;
	memcpy(graph->name + STAMP_AT, &record->serial, sizeof(record->serial));
	return *place = record;
}

/*
 * Brings a node's hook in line with `mode`, and returns whether it is in the node. The host may
 * have replaced it, or may have put it back after a run, so only the node itself can tell.
 */
static bool update_hook(struct known_graph *record, size_t index, const struct rte_graph *graph,
			struct rte_node *node, unsigned mode)
{
	struct perfmon_hook *hook = record->hooks[index];
	rte_node_process_t now = PERFMON_LOAD(node->process);

	if (!hook || !hook->original)
		return false;
	if (now == perfmon_hook_function(hook)) {
		if (mode) {
			perfmon_hook_set_mode(hook, mode, perfmon_graph_starts_walk(graph, node));
			return true;
		}
		if (__atomic_compare_exchange_n(&node->process, &now, hook->original, false,
						__ATOMIC_RELEASE, __ATOMIC_RELAXED))
			return false;
	}
	/* Whoever replaced the hook may have kept it and may call it, so it must go on working. */
	if (now != hook->original) {
		perfmon_hook_set_mode(hook, 0, false);
		hook->next = record->replaced;
		record->replaced = hook;
		record->hooks[index] = NULL;
	}
	return false;
}

static void inspect(const struct rte_memzone *zone, void *context)
{
	struct rte_graph *graph = zone->addr;
	struct known_graph *record = find_known(graph);
	struct sync *sync = context;
	bool needs_copy = false;
	struct rte_node *node;
	rte_graph_off_t at;
	rte_node_t i;

	if (!record && sync->mode)
		sync->lacks_memory |= !(record = add_known(graph));
	if (!record)
		return;
	record->seen = true;
	rte_graph_foreach_node(i, at, graph, node) {
		sync->lacks_hooks |= !update_hook(record, i, graph, node, sync->mode);
		needs_copy |= !record->hooks[i];
	}
	if (needs_copy && sync->mode)
		sync->lacks_memory |= !(record->copy = perfmon_graph_copy(zone));
}

static int alloc_hook(const struct known_graph *record, struct perfmon_hook **hook,
		      const struct rte_node *node, struct perfmon_error *err)
{
	const struct rte_node *real = RTE_PTR_ADD(record->address, node->off);
	bool source = perfmon_graph_is_source(record->copy, node);
	int index = perfmon_engine_add_node(node->name, source, err);

	if (index < 0)
		return index;
	*hook = perfmon_hook_alloc(
		(struct perfmon_instance){ (uint32_t)index, record->serial, &real->total_cycles },
		source, err);
	if (*hook)
		return 0;
	perfmon_node_put((size_t)index);
	return err->code;
}

static void link_edges(const struct known_graph *record)
{
	struct rte_node *node;
	rte_graph_off_t at;
	rte_node_t i;

	/* The copy is ours, so each node's id can stand for its index among our names. */
	rte_graph_foreach_node(i, at, record->copy, node)
		node->id = record->hooks[i] ? record->hooks[i]->instance.node : 0;
	rte_graph_foreach_node(i, at, record->copy, node)
		for (size_t edge = 0; edge < node->nb_edges; edge++)
			if (node->id && node->nodes[edge] && node->nodes[edge]->id)
				perfmon_node_link(node->id, node->nodes[edge]->id);
}

/* Past a limit, the other nodes are still tried. */
static int prepare(struct known_graph *record, struct perfmon_error *err)
{
	struct rte_node *node;
	rte_graph_off_t at;
	rte_node_t i;
	int rc = 0;

	if (!record->copy)
		return 0;
	rte_graph_foreach_node(i, at, record->copy, node) {
		int result = record->hooks[i] || (rc && rc != -E2BIG)
				     ? 0
				     : alloc_hook(record, &record->hooks[i], node, err);

		rc = result ? result : rc;
	}
	link_edges(record);
	return rc;
}

static void install(const struct rte_memzone *zone, void *context)
{
	struct known_graph *record = find_known(zone->addr);
	const struct rte_graph *graph = zone->addr;
	const struct sync *sync = context;
	struct rte_node *node;
	rte_graph_off_t at;
	rte_node_t i;

	if (!record)
		return;
	rte_graph_foreach_node(i, at, graph, node) {
		struct perfmon_hook *hook = record->hooks[i];
		rte_node_process_t now = PERFMON_LOAD(node->process);

		/* A hook stands in for one function only. This also skips installed hooks. */
		if (!hook || (hook->original && hook->original != now))
			continue;
		PERFMON_STORE(hook->original, now);
		PERFMON_STORE(hook->instance.graph, record->serial);
		perfmon_hook_set_mode(hook, sync->mode, perfmon_graph_starts_walk(graph, node));
		__atomic_compare_exchange_n(&node->process, &now, perfmon_hook_function(hook),
					    false, __ATOMIC_RELEASE, __ATOMIC_RELAXED);
	}
}

static void free_hook(struct perfmon_hook *hook)
{
	perfmon_node_put(hook->instance.node);
	perfmon_hook_free(hook);
}

/* Nobody walks a graph that has been destroyed, so its hooks and names can serve another. */
static void forget_unseen(void)
{
	for (size_t i = known_count; i--;) {
		struct known_graph *record = known[i];

		if (record->seen)
			continue;
		for (size_t node = 0; node < record->node_count; node++)
			if (record->hooks[node])
				free_hook(record->hooks[node]);
		for (struct perfmon_hook *hook; (hook = record->replaced);) {
			record->replaced = hook->next;
			free_hook(hook);
		}
		free(record);
		known[i] = known[--known_count];
	}
}

static int add_hooks(struct sync *sync, struct perfmon_error *err)
{
	int rc = sync->lacks_memory ? perfmon_fail_memory(err) : perfmon_check_no_secondary(err);

	for (size_t i = 0; i < known_count && (!rc || rc == -E2BIG); i++) {
		int result = prepare(known[i], err);

		rc = result ? result : rc;
	}
	if (rc && rc != -E2BIG)
		return rc;
	int installed = perfmon_dpdk_each_zone(perfmon_zone_is_graph, install, sync, err);

	return installed ? installed : rc;
}

int perfmon_graph_sync(unsigned mode, struct perfmon_error *err)
{
	struct sync sync = { .mode = mode };
	int rc = perfmon_dpdk_each_zone(perfmon_zone_is_graph, inspect, &sync, err);

	if (!rc)
		forget_unseen();
	if (!rc && mode && (sync.lacks_hooks || sync.lacks_memory))
		rc = add_hooks(&sync, err);
	for (size_t i = 0; i < known_count; i++) {
		free(known[i]->copy);
		known[i]->copy = NULL;
		known[i]->seen = false;
	}
	return rc ? rc : (int)known_count;
}
