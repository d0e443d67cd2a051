/*
 * Putting hooks into graphs and taking them out. A graph may only be touched under EAL's lock, and
 * little else may be done there, so a sync has three steps: inspect the graphs, prepare hooks from
 * copies of them, and install those.
 */
#include "hosts/dpdk/graph/graph.h"

#include <stdlib.h>

/* Ids, names and addresses of graphs are all reused, so we stamp each graph with a serial. */
struct known_graph {
	uint32_t serial;
	bool seen, was_hooked;
	const struct perfmon_graph *address; /* not to be followed outside the lock */
	struct perfmon_graph *copy;	     /* from the inspection until its hooks are prepared */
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

static struct known_graph *find_known(const struct perfmon_graph *graph)
{
	uint32_t serial;

	memcpy(&serial, perfmon_graph_stamp(graph), sizeof(serial));
	for (size_t i = 0; i < known_count; i++)
		if (known[i]->serial == serial && known[i]->address == graph &&
		    known[i]->node_count == graph->node_count)
			return known[i];
	return NULL;
}

static struct known_graph *add_known(struct perfmon_graph *graph)
{
	static uint32_t last_serial;
	struct known_graph *record =
		calloc(1, sizeof(*record) + graph->node_count * sizeof(record->hooks[0]));
	struct known_graph **place = record ? PERFMON_APPEND(known, known_count) : NULL;

	if (!place) {
		free(record);
		return NULL;
	}
	/* Serial 1 is that of the dummy graph. */
	last_serial = PERFMON_MAX(last_serial + 1, 2U);
	record->serial = last_serial;
	record->address = graph;
	record->node_count = graph->node_count;
	memcpy(perfmon_graph_stamp(graph), &record->serial, sizeof(record->serial));
	return *place = record;
}

/*
 * Brings a node's hook in line with `mode`, and returns whether it is in the node. The host may
 * have replaced it, or may have put it back after a run, so only the node itself can tell.
 */
static bool update_hook(struct known_graph *record, size_t index, const struct perfmon_graph *graph,
			struct perfmon_graph_node *node, unsigned mode)
{
	struct perfmon_hook *hook = record->hooks[index];
	void *now = PERFMON_LOAD(perfmon_node_state(node)->process);

	if (!hook || !hook->original)
		return false;
	if (now == perfmon_hook_function(hook)) {
		if (mode) {
			perfmon_hook_set_mode(hook, mode, perfmon_graph_starts_walk(graph, node));
			return true;
		}
		if (perfmon_swap_function(&perfmon_node_state(node)->process, now, hook->original))
			return false;
		now = PERFMON_LOAD(perfmon_node_state(node)->process);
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

static void inspect(const struct perfmon_zone *zone, void *context)
{
	struct perfmon_graph *graph = zone->address;
	struct known_graph *record = find_known(graph);
	struct sync *sync = context;
	bool needs_copy = false;
	size_t i;

	if (!record && sync->mode)
		sync->lacks_memory |= !(record = add_known(graph));
	if (!record)
		return;
	record->seen = true;
	PERFMON_EACH_GRAPH_NODE(i, node, graph) {
		sync->lacks_hooks |= !update_hook(record, i, graph, node, sync->mode);
		needs_copy |= !record->hooks[i];
	}
	if (needs_copy && sync->mode)
		sync->lacks_memory |= !(record->copy = perfmon_graph_copy(zone));
}

static int alloc_hook(const struct known_graph *record, struct perfmon_hook **hook,
		      const struct perfmon_graph_node *node, struct perfmon_error *err)
{
	const struct perfmon_graph_node *real =
		perfmon_graph_node(record->address, perfmon_node_state(node)->offset);
	bool source = perfmon_graph_is_source(record->copy, node);
	int index = perfmon_engine_add_node(node->name, source, err);

	if (index < 0)
		return index;
	size_t parent_length = strnlen(node->parent, sizeof(node->parent) - 1);

	if (!strncmp(node->name, node->parent, parent_length) && node->name[parent_length] == '-')
		perfmon_node((size_t)index)->parent_length = (uint8_t)parent_length;
	*hook = perfmon_node_hook((struct perfmon_site){ (uint32_t)index, record->serial,
							 &perfmon_node_state(real)->cycles },
				  source, err);
	if (*hook)
		return 0;
	perfmon_node_put((size_t)index);
	return err->code;
}

static void link_edges(const struct known_graph *record)
{
	size_t i;

	/* The copy is ours, so each node's id can stand for its index among our names. */
	PERFMON_EACH_GRAPH_NODE(i, node, record->copy)
		node->id = record->hooks[i] ? record->hooks[i]->site.node : 0;
	PERFMON_EACH_GRAPH_NODE(i, node, record->copy) {
		struct perfmon_graph_node *const *edges = perfmon_node_state(node)->edges;

		for (size_t edge = 0; edge < node->edge_count; edge++)
			if (node->id && edges[edge] && edges[edge]->id)
				perfmon_node_link(node->id, edges[edge]->id);
	}
}

/*
 * The last check of the layout, which needs the loader's lock and so cannot be made under EAL's.
 * One node is enough to show the field's place, and others may have code that was made at run time.
 */
static bool has_functions(const struct perfmon_graph *graph)
{
	size_t i;

	PERFMON_EACH_GRAPH_NODE(i, node, graph)
		if (perfmon_is_code(perfmon_node_state(node)->process))
			return true;
	return false;
}

/* Past a limit, the other nodes are still tried. */
static int prepare(struct known_graph *record, struct perfmon_error *err)
{
	size_t i;
	int rc = 0;

	if (!record->copy)
		return 0;
	if (!has_functions(record->copy))
		return perfmon_fail_layout(perfmon_eal.release, "graphs", err);
	PERFMON_EACH_GRAPH_NODE(i, node, record->copy) {
		int result = record->hooks[i] || (rc && rc != -E2BIG)
				     ? 0
				     : alloc_hook(record, &record->hooks[i], node, err);

		rc = result ? result : rc;
	}
	link_edges(record);
	return rc;
}

static void install(const struct perfmon_zone *zone, void *context)
{
	struct known_graph *record = find_known(zone->address);
	const struct perfmon_graph *graph = zone->address;
	const struct sync *sync = context;
	size_t i;

	if (!record)
		return;
	bool is_announced = false;

	PERFMON_EACH_GRAPH_NODE(i, node, graph) {
		struct perfmon_hook *hook = record->hooks[i];
		void *now = PERFMON_LOAD(perfmon_node_state(node)->process);

		/* A hook stands in for one function only. This also skips installed hooks. */
		if (!hook || (hook->original && hook->original != now))
			continue;
		if (!is_announced)
			perfmon_hooks_will_be_added(!record->was_hooked);
		is_announced = record->was_hooked = true;
		PERFMON_STORE(hook->original, now);
		perfmon_hook_set_mode(hook, sync->mode, perfmon_graph_starts_walk(graph, node));
		perfmon_swap_function(&perfmon_node_state(node)->process, now,
				      perfmon_hook_function(hook));
	}
}

static void free_hook(struct perfmon_hook *hook)
{
	perfmon_node_put(hook->site.node);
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
	int rc = sync->lacks_memory ? perfmon_fail_memory(err) : perfmon_check_no_other_walks(err);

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
	if (perfmon_take_unknown_graph() && !rc && mode && !known_count)
		rc = perfmon_fail_layout(perfmon_eal.release, "graphs", err);
	if (!rc && mode && (sync.lacks_hooks || sync.lacks_memory))
		rc = add_hooks(&sync, err);
	for (size_t i = 0; i < known_count; i++) {
		free(known[i]->copy);
		known[i]->copy = NULL;
		known[i]->seen = false;
	}
	return rc ? rc : (int)known_count;
}
