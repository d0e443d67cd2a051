#include "command/handlers.h"

#include "base/text.h"
#include "pmu/simulator.h"

static uint16_t add(struct perfmon_table *table, struct perfmon_column column)
{
	perfmon_table_add_column(table, column);
	return (uint16_t)(table->column_count - 1);
}

static uint8_t last_part(const struct perfmon_table *table)
{
	return (uint8_t)(table->part_count - 1);
}

/* Two bundles of one run may use the same key. The first keeps it. */
static const char *unique_key(struct perfmon_table *table, enum perfmon_role role,
			      const char *bundle, const char *key)
{
	return perfmon_table_find(table, role, key) < 0
		       ? key
		       : perfmon_arena_printf(&table->arena, "%s.%s", bundle, key);
}

static void add_counts(struct perfmon_bundle_columns *columns, struct perfmon_table *table,
		       const struct perfmon_run_plan *run, size_t place, bool shown)
{
	for (size_t core = 0; core < run->core_count; core++) {
		const struct perfmon_compiled_bundle
			*compiled = run->cores[core].bundles[place].compiled,
			*first = run->cores[0].bundles[place].compiled;

		for (size_t i = 0; i < compiled->event_count; i++) {
			const struct perfmon_compiled_event *event = &compiled->events[i];

			for (size_t same = 0; core && same < first->event_count; same++)
				if (!strcmp(first->events[same].key, event->key))
					columns->counts[core][i] = columns->counts[0][same];
			if (columns->counts[core][i])
				continue;
			const char *key = unique_key(table, PERFMON_ROLE_COUNT,
						     compiled->bundle->name, event->key);

			columns->counts[core][i] =
				add(table,
				    (struct perfmon_column){ key, shown ? event->key : NULL, NULL,
							     event->event.name, PERFMON_ROLE_COUNT,
							     .part = last_part(table) });
			add(table, (struct perfmon_column){ key, .role = PERFMON_ROLE_COUNT_PACKETS,
							    .part = last_part(table) });
			add(table, (struct perfmon_column){ key, .role = PERFMON_ROLE_COUNT_CALLS,
							    .part = last_part(table) });
		}
	}
}

static void add_metric(struct perfmon_bundle_columns *columns, struct perfmon_table *table,
		       const struct perfmon_run_plan *run, size_t place, size_t index,
		       const struct perfmon_request *request)
{
	const struct perfmon_bundle *bundle = run->cores[0].bundles[place].compiled->bundle;
	const struct perfmon_metric *metric = &bundle->metrics[index];
	const struct perfmon_formula *formula = NULL;

	for (size_t core = run->core_count; core--;)
		if (run->cores[core].bundles[place].compiled->metrics[index].formula.count)
			formula = &run->cores[core].bundles[place].compiled->metrics[index].formula;
	if (!formula)
		return;
	bool shown = !request->raw && (!metric->hidden || request->verbose);
	struct perfmon_column column = { metric->key,
					 shown ? metric->header ?: metric->key : NULL,
					 metric->unit,
					 metric->help,
					 PERFMON_ROLE_METRIC,
					 last_part(table),
					 (uint8_t)metric->decimals,
					 metric->cost,
					 metric->stacked };

	/* Every row has its calls and packets already; a bundle only says where text shows them. */
	if (formula->count == 1 && formula->variables & (1ULL << PERFMON_VAR_ALL_CALLS |
							 1ULL << PERFMON_VAR_ALL_PACKETS)) {
		column.role = PERFMON_ROLE_DISPLAY;
		column.decimals = 0;
		columns->metrics[index] = add(table, column);
		return;
	}
	column.key = unique_key(table, PERFMON_ROLE_METRIC, bundle->name, metric->key);
	columns->metrics[index] = add(table, column);
	bool error_shown = shown && request->verbose &&
			   (run->every != 1 || run->takes_slices[PERFMON_ON_PMU] ||
			    run->takes_slices[PERFMON_IN_WORDS] || run->clock_rate.share_x65536) &&
			   (uint32_t)formula->variables;

	add(table, (struct perfmon_column){ column.key, error_shown ? "+/-" : NULL,
					    .role = PERFMON_ROLE_ERROR, .part = last_part(table),
					    .decimals = column.decimals });
}

static void add_bundle(struct perfmon_bundle_columns *columns, struct perfmon_table *table,
		       const struct perfmon_run_plan *run, size_t place,
		       const struct perfmon_request *request)
{
	const struct perfmon_compiled_bundle *compiled = run->cores[0].bundles[place].compiled;
	const struct perfmon_bundle *bundle = compiled->bundle;
	const char *title =
		perfmon_simulating()
			? perfmon_arena_printf(&table->arena, "%s (simulated)", bundle->title)
			: bundle->title;

	perfmon_table_add_part(
		table, (struct perfmon_part){
			       bundle->name, title, request->raw ? NULL : compiled->legend,
			       bundle->shows_remainder || request->raw || request->verbose });
	for (size_t i = 0; i < bundle->metric_count; i++)
		add_metric(columns, table, run, place, i, request);
	add_counts(columns, table, run, place, request->raw);
	columns->coverage =
		add(table,
		    (struct perfmon_column){ bundle->name,
					     request->raw || request->verbose ? "Coverage" : NULL,
					     .role = PERFMON_ROLE_COVERAGE,
					     .part = last_part(table), .decimals = 4 });
}

void perfmon_columns_add(struct perfmon_columns *columns, struct perfmon_table *table,
			 const struct perfmon_run_plan *run, const struct perfmon_request *request,
			 bool history)
{
	static const char *const fields[] = {
		[PERFMON_COLUMN_THREAD] = "thread",
		[PERFMON_COLUMN_THREAD_INDEX] = "thread_index",
		[PERFMON_COLUMN_NODE] = "node",
		[PERFMON_COLUMN_KIND] = "kind",
		[PERFMON_COLUMN_CALLS] = "calls",
		[PERFMON_COLUMN_PACKETS] = "packets",
		[PERFMON_COLUMN_COVERAGE] = "coverage",
		[PERFMON_COLUMN_THIN] = "thin",
		[PERFMON_COLUMN_PROBLEM] = "problem",
	};

	*columns = (struct perfmon_columns){ .shown = run->shown };
	table->layout = PERFMON_LAYOUT_THREADS;
	for (size_t i = 0; i < PERFMON_COUNT_OF(fields); i++) {
		const char *header = i == PERFMON_COLUMN_CALLS	   ? "Calls"
				     : i == PERFMON_COLUMN_PACKETS ? "Packets"
								   : NULL;

		perfmon_table_add_field(table, fields[i], request->raw ? header : NULL);
	}
	if (history) {
		columns->interval = add(table, (struct perfmon_column){ .key = "interval" });
		columns->time =
			add(table, (struct perfmon_column){
					   "time", "Time", "seconds",
					   "From the start of the run to the end of the interval",
					   .decimals = 2 });
	}
	if (perfmon_regions_exist())
		columns->elapsed =
			add(table,
			    (struct perfmon_column){
				    "elapsed", request->raw || request->verbose ? "Elapsed" : NULL,
				    "seconds", "Time inside a region, over all its calls",
				    .decimals = 6 });
	PERFMON_EACH_BIT(i, run->shown)
		add_bundle(&columns->bundles[i], table, run, i, request);
}

int perfmon_columns_find(const struct perfmon_table *table, const char *name,
			 struct perfmon_error *err)
{
	struct perfmon_suggestion suggestion = { .word = name };

	for (size_t i = 0; i < table->column_count; i++) {
		const struct perfmon_column *column = &table->columns[i];

		if (!strcasecmp(column->key, name) ||
		    (column->header && !strcasecmp(column->header, name)))
			return (int)i;
		perfmon_suggest(&suggestion, column->key);
	}
	return perfmon_fail(
		err, -EINVAL, "unknown input '%.60s': no such column%s", name,
		perfmon_suggestion_text(&suggestion, "; give a key or header of this table"));
}
