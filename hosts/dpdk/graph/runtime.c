#include "hosts/dpdk/graph/runtime.h"

#include "engine/engine.h"
#include "hosts/dpdk/graph/graphs.h"

/* rte_graph's own statistics of a node, added up over all graphs. */
struct totals {
	uint64_t calls, objects, cycles;
	bool source;
};

static struct totals cleared_at[PERFMON_FIRST_NODE + PERFMON_MAX_NODES];

static void add_graph(struct rte_graph *graph, void *context)
{
	struct rte_node *node;
	rte_graph_off_t at;
	rte_node_t i;

	rte_graph_foreach_node(i, at, graph, node) {
		bool source = perfmon_dpdk_is_source(graph, node);
		int index = perfmon_engine_add_node(node->name, source, NULL);

		if (index < 0)
			continue;
		struct totals *totals = (struct totals *)context + index;

		*totals = (struct totals){ totals->calls + PERFMON_LOAD(node->total_calls),
					   totals->objects + PERFMON_LOAD(node->total_objs),
					   totals->cycles + PERFMON_LOAD(node->total_cycles),
					   source };
	}
}

static struct totals *gather(struct perfmon_table *table, struct perfmon_error *err)
{
	struct totals *totals = perfmon_arena_alloc(&table->arena, sizeof(cleared_at));

	if (perfmon_engine_ready(err) || (!totals && perfmon_fail_memory(err)))
		return NULL;
	perfmon_dpdk_each_graph(add_graph, totals);
	return totals;
}

static int clear_runtime(const struct perfmon_request *request, struct perfmon_table *table,
			 struct perfmon_error *err)
{
	const struct totals *totals = gather(table, err);

	(void)request;
	if (totals)
		memcpy(cleared_at, totals, perfmon_node_count() * sizeof(*totals));
	return totals ? 0 : err->code;
}

static int show_runtime(const struct perfmon_request *request, struct perfmon_table *table,
			struct perfmon_error *err)
{
	static const char *const columns[][2] = { { "node", "Name" },
						  { "state", "State" },
						  { "calls", "Calls" },
						  { "vectors", "Vectors" },
						  { "suspends", "Suspends" },
						  { "clocks", "Clocks" },
						  { "vectors_per_call", "Vectors/Call" } };
	const struct totals *totals = gather(table, err);

	(void)request;
	if (!totals)
		return err->code;
	for (size_t i = 0; i < PERFMON_COUNT_OF(columns); i++)
		perfmon_table_add_field(table, columns[i][0], columns[i][1]);
	for (size_t i = PERFMON_FIRST_NODE; i < perfmon_node_count(); i++) {
		/* A graph that was rebuilt starts again from nothing. */
		if (totals[i].calls < cleared_at[i].calls ||
		    totals[i].objects < cleared_at[i].objects ||
		    totals[i].cycles < cleared_at[i].cycles)
			cleared_at[i] = (struct totals){ 0 };
		uint64_t calls = totals[i].calls - cleared_at[i].calls,
			 objects = totals[i].objects - cleared_at[i].objects;

		if (calls)
			PERFMON_ADD_ROW(
				table, perfmon_text_cell(table, perfmon_node(i)->name),
				perfmon_literal(totals[i].source ? "polling" : "active"),
				perfmon_integer(calls), perfmon_integer(objects),
				perfmon_integer(0),
				perfmon_real((double)(totals[i].cycles - cleared_at[i].cycles) /
					     (double)(objects ?: calls)),
				perfmon_real((double)objects / (double)calls));
	}
	perfmon_table_note(table, "These are rte_graph's own statistics over all graphs, "
				  "preemptions included; bundle `clocks` is more exact.");
	return 0;
}

const struct perfmon_command perfmon_dpdk_runtime_commands[] = {
	{ "show runtime", "rte_graph's own statistics, in VPP's columns", NULL, show_runtime },
	{ "clear runtime", "Start those from zero", NULL, clear_runtime },
	{ 0 },
};
