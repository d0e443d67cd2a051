#include "hosts/dpdk/graph/graph.h"

#include <stdlib.h>

/* rte_graph's own statistics of a node, added up over all graphs. */
struct totals {
	uint64_t calls, objects, cycles;
	uint32_t name_hash; /* an index can pass to another name */
	bool source;
};

struct gathering {
	struct totals *totals;
	struct perfmon_graph **copies;
	size_t count;
	bool failed;
};

static struct totals *cleared_at;

static void copy_graph(const struct perfmon_zone *zone, void *context)
{
	struct gathering *gathering = context;
	struct perfmon_graph **copy = PERFMON_APPEND(gathering->copies, gathering->count);

	gathering->failed |= !copy || !(*copy = perfmon_graph_copy(zone));
}

static void add_graph(const struct perfmon_graph *graph, struct totals *all)
{
	size_t i;

	PERFMON_EACH_GRAPH_NODE(i, node, graph) {
		int index = perfmon_engine_add_node(node->name, false, NULL);

		if (index < 0)
			continue;
		all[index].calls += perfmon_node_state(node)->calls;
		all[index].objects += perfmon_node_state(node)->objects;
		all[index].cycles += perfmon_node_state(node)->cycles;
		all[index].name_hash = perfmon_hash(node->name, strlen(node->name));
		all[index].source = perfmon_graph_is_source(graph, node);
		perfmon_node_put((size_t)index);
	}
}

/* The totals by the index of each node's name, or NULL. Free them. */
static struct totals *gather(struct perfmon_error *err)
{
	struct gathering gathering = { .totals = calloc(PERFMON_NODE_INDEXES,
							sizeof(struct totals)) };
	int rc = perfmon_engine_ready(err);

	if (!rc)
		rc = perfmon_dpdk_each_zone(perfmon_zone_is_graph, copy_graph, &gathering, err);
	if (!rc && (gathering.failed || !gathering.totals))
		rc = perfmon_fail_memory(err);
	for (size_t i = 0; i < gathering.count; i++) {
		if (!rc)
			add_graph(gathering.copies[i], gathering.totals);
		free(gathering.copies[i]);
	}
	free(gathering.copies);
	if (rc)
		free(gathering.totals);
	return rc ? NULL : gathering.totals;
}

int perfmon_clear_runtime(const struct perfmon_request *request, struct perfmon_table *table,
			  struct perfmon_error *err)
{
	struct totals *totals = gather(err);

	(void)request, (void)table;
	if (!totals)
		return err->code;
	free(cleared_at);
	cleared_at = totals;
	return 0;
}

/* A graph that was rebuilt starts again from nothing. */
static struct totals since_cleared(struct totals now, size_t index)
{
	const struct totals *then = cleared_at ? &cleared_at[index] : NULL;

	if (then && then->name_hash == now.name_hash && then->calls <= now.calls &&
	    then->objects <= now.objects && then->cycles <= now.cycles) {
		now.calls -= then->calls;
		now.objects -= then->objects;
		now.cycles -= then->cycles;
	}
	return now;
}

int perfmon_show_runtime(const struct perfmon_request *request, struct perfmon_table *table,
			 struct perfmon_error *err)
{
	static const char *const columns[][2] = { { "node", "Name" },
						  { "state", "State" },
						  { "calls", "Calls" },
						  { "vectors", "Vectors" },
						  { "suspends", "Suspends" },
						  { "clocks", "Clocks" },
						  { "vectors_per_call", "Vectors/Call" } };
	struct totals *totals = gather(err);

	(void)request;
	if (!totals)
		return err->code;
	for (size_t i = 0; i < PERFMON_COUNT_OF(columns); i++)
		perfmon_table_add_field(table, columns[i][0], columns[i][1]);
	for (size_t i = PERFMON_FIRST_NODE; i < perfmon_node_count(); i++) {
		struct totals node = since_cleared(totals[i], i);

		if (node.calls)
			PERFMON_ADD_ROW(table, perfmon_text_cell(table, perfmon_node(i)->name),
					perfmon_literal(node.source ? "polling" : "active"),
					perfmon_integer(node.calls), perfmon_integer(node.objects),
					perfmon_integer(0),
					perfmon_real((double)node.cycles /
						     (double)(node.objects ?: node.calls)),
					perfmon_real((double)node.objects / (double)node.calls));
	}
	free(totals);
	perfmon_table_note(table, "These are rte_graph's own statistics over all graphs, "
				  "preemptions included; bundle `clocks` is more exact.");
	return 0;
}
