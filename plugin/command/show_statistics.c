/* show perfmon statistics, and show perfmon history, which is the same for each interval. */
#include "base/clock.h"
#include "command/columns.h"
#include "command/handlers.h"
#include "stats/rows.h"

#include <math.h>

enum {
	NAMED_IN_A_NOTE = 5,
	MOST_HISTORY_CELLS = 4 << 20
};

/* Rows that a note should point at. */
struct mention {
	size_t count;
	struct perfmon_buffer names;
};

struct builder {
	struct perfmon_table *table;
	const struct perfmon_run *run;
	const struct perfmon_request *request;
	struct perfmon_columns columns;
	uint32_t interval;
	double time;
	const struct perfmon_view *view;
	struct perfmon_cell view_name;
	double least_coverage;
	struct mention thin, unmeasured, inconsistent, short_of_counters;
	struct perfmon_cell node_names[PERFMON_FIRST_NODE + PERFMON_MAX_NODES];
};

static void mention(struct mention *mention, const struct perfmon_cell *cells)
{
	if (!perfmon_row_is_remainder(cells) && mention->count++ < NAMED_IN_A_NOTE)
		perfmon_buffer_printf(&mention->names, "%s%s%s%s",
				      mention->names.length ? ", " : "",
				      perfmon_cell_text(cells[PERFMON_COLUMN_NODE]),
				      cells[PERFMON_COLUMN_NODE].kind ? " on " : "",
				      perfmon_cell_text(cells[PERFMON_COLUMN_THREAD]));
}

static void note_mention(struct perfmon_table *table, struct mention *mention, const char *what)
{
	if (mention->count > NAMED_IN_A_NOTE)
		perfmon_buffer_printf(&mention->names, " and %zu more",
				      mention->count - NAMED_IN_A_NOTE);
	if (mention->count)
		perfmon_table_note(table, "%s: %s.", what, perfmon_buffer_text(&mention->names));
	perfmon_buffer_free(&mention->names);
}

static void fill_counts(const uint16_t *columns, const struct perfmon_figures *figures,
			struct perfmon_cell *cells)
{
	for (size_t event = 0; event < figures->bundle->compiled->event_count; event++) {
		size_t place = 0;
		const struct perfmon_group_figures *sums =
			perfmon_figures_count(figures, event, &place);

		if (!sums)
			continue;
		cells[columns[event]] = perfmon_integer(sums->values[place]);
		cells[columns[event] + 1] = perfmon_integer(sums->packets);
		cells[columns[event] + 2] = perfmon_integer(sums->calls);
	}
}

/* Returns the bundle's coverage. */
static double fill_bundle(struct builder *builder, const struct perfmon_row *row, size_t bundle,
			  struct perfmon_cell *cells)
{
	const struct perfmon_bundle_columns *columns = &builder->columns.bundles[bundle];
	double errors[PERFMON_MAX_BUNDLE_METRICS];
	struct perfmon_figures figures;

	perfmon_figures_load(&figures, row, bundle, PERFMON_ALL_REPLICATES);
	const struct perfmon_compiled_bundle *compiled = figures.bundle->compiled;
	bool inconsistent = perfmon_figures_inconsistent(&figures);
	double coverage = perfmon_figures_coverage(&figures);

	perfmon_figures_errors(row, bundle, coverage, errors);
	for (size_t i = 0; i < compiled->bundle->metric_count; i++) {
		struct perfmon_cell *cell = &cells[columns->metrics[i]];

		if (columns->metrics[i] == PERFMON_NO_COLUMN ||
		    (inconsistent && perfmon_formula_events(&compiled->metrics[i])))
			continue;
		*cell = perfmon_real(perfmon_figures_evaluate(&figures, &compiled->metrics[i]));
		if (cell->kind &&
		    builder->table->columns[columns->metrics[i]].role == PERFMON_ROLE_METRIC)
			cell[1] = perfmon_real(errors[i]);
	}
	fill_counts(columns->counts[row->view->plan - builder->run->plans], &figures, cells);
	cells[columns->coverage] = perfmon_real(coverage);
	if (inconsistent) {
		cells[PERFMON_COLUMN_PROBLEM] = perfmon_literal("inconsistent counts");
		mention(&builder->inconsistent, cells);
	}
	return coverage;
}

static void judge_coverage(struct builder *builder, const struct perfmon_row *row, double coverage,
			   struct perfmon_cell *cells)
{
	bool by_node = row->view->kind == PERFMON_ROW_NODE;
	bool thin = by_node && coverage < 1 &&
		    coverage * (double)row->tally->calls < PERFMON_THIN_BATCHES;

	cells[PERFMON_COLUMN_COVERAGE] = perfmon_real(coverage);
	cells[PERFMON_COLUMN_THIN] = perfmon_flag(thin);
	if (!perfmon_row_is_remainder(cells))
		builder->least_coverage = fmin(builder->least_coverage, coverage);
	if (row->view->dead_groups) {
		cells[PERFMON_COLUMN_PROBLEM] = perfmon_literal("not counting");
	} else if (coverage == 0 || (!by_node && isnan(coverage))) {
		bool kept_off = !by_node || row->tally->dropped[PERFMON_LOST];

		cells[PERFMON_COLUMN_PROBLEM] = perfmon_literal("not measured");
		mention(kept_off ? &builder->short_of_counters : &builder->unmeasured, cells);
	} else if (thin) {
		mention(&builder->thin, cells);
	}
}

static void name_row(struct builder *builder, const struct perfmon_row *row,
		     const struct perfmon_node *node, struct perfmon_cell *cells)
{
	const struct perfmon_view *view = row->view;

	if (builder->view != view)
		builder->view_name = perfmon_text_cell(builder->table, view->name);
	builder->view = view;
	cells[PERFMON_COLUMN_THREAD] = builder->view_name;
	cells[PERFMON_COLUMN_THREAD_INDEX] =
		view->has_index ? perfmon_integer(view->index) : perfmon_absent();
	cells[PERFMON_COLUMN_KIND] =
		perfmon_literal(perfmon_row_kind_names[node ? node->kind : view->kind]);
	if (node) {
		struct perfmon_cell *name = &builder->node_names[node->index];

		cells[PERFMON_COLUMN_NODE] = *name =
			name->kind ? *name : perfmon_text_cell(builder->table, node->name);
	} else if (view->kind == PERFMON_ROW_REGION) {
		cells[PERFMON_COLUMN_NODE] = builder->view_name;
		cells[PERFMON_COLUMN_THREAD] = perfmon_literal("team");
	}
}

static void add_row(void *context, const struct perfmon_row *row, const struct perfmon_node *node)
{
	struct builder *builder = context;
	const struct perfmon_columns *columns = &builder->columns;
	struct perfmon_cell *cells = perfmon_table_add_row(builder->table);
	double coverage = NAN;

	if (!cells)
		return;
	name_row(builder, row, node, cells);
	cells[PERFMON_COLUMN_CALLS] = perfmon_integer(row->tally->calls);
	cells[PERFMON_COLUMN_PACKETS] = perfmon_integer(row->tally->packets);
	if (columns->interval) {
		cells[columns->interval] = perfmon_integer(builder->interval);
		cells[columns->time] = perfmon_real(builder->time);
	}
	if (columns->elapsed && (node ? node->kind : row->view->kind) == PERFMON_ROW_REGION)
		cells[columns->elapsed] = perfmon_real(node ? (double)row->tally->region_ticks /
								       perfmon_ticks_per_second()
							    : row->view->seconds);
	for (size_t i = 0; i < row->view->plan->bundle_count; i++)
		coverage = fmin(coverage, fill_bundle(builder, row, i, cells));
	judge_coverage(builder, row, coverage, cells);
}

static void sort_within_threads(struct perfmon_table *table, size_t first, size_t column)
{
	for (size_t end = first; first < table->row_count; first = PERFMON_MAX(end, first + 1)) {
		const struct perfmon_cell *head = perfmon_table_row(table, first);
		const char *thread = perfmon_cell_text(head[PERFMON_COLUMN_THREAD]);

		for (end = first; end < table->row_count; end++) {
			const struct perfmon_cell *row = perfmon_table_row(table, end);

			if (perfmon_row_is_remainder(row) ||
			    (head[PERFMON_COLUMN_NODE].kind &&
			     row[PERFMON_COLUMN_THREAD].text != thread))
				break;
		}
		perfmon_table_sort(table, first, end - first, column);
	}
}

/* Frees the snapshot. */
static int add_snapshot(struct builder *builder, struct perfmon_snapshot *snapshot,
			struct perfmon_error *err)
{
	const struct perfmon_request *request = builder->request;
	struct perfmon_row_walk walk = { builder->run,	  snapshot,	      request->node,
					 request->thread, !builder->interval, add_row,
					 builder };
	size_t first = builder->table->row_count;
	int sort = request->sort ? perfmon_columns_find(builder->table, request->sort, err) : 0,
	    rc = PERFMON_MIN(sort, 0);

	perfmon_snapshot_filter(snapshot, request->thread);
	if (!rc && (request->sum || builder->run->type == PERFMON_TYPE_SYSTEM))
		rc = perfmon_snapshot_add_up(snapshot, !request->sum, err);
	builder->view = NULL;
	builder->time = snapshot->seconds;
	if (!rc)
		perfmon_rows_walk(&walk);
	if (!rc && request->sort)
		sort_within_threads(builder->table, first, (size_t)sort);
	perfmon_snapshot_free(snapshot);
	return rc;
}

static int add_history(struct builder *builder, struct perfmon_error *err)
{
	const struct perfmon_history *history = &builder->run->history;
	const struct perfmon_request *request = builder->request;
	uint32_t first = history->oldest, last = history->ended;
	int rc = 0;

	if (builder->run->interval == 0)
		return perfmon_fail(err, -ENODATA,
				    "this run keeps no history; start one with `interval SECONDS`");
	if (request->last && request->last <= last - first)
		first = last - request->last + 1;
	if (request->interval_number >= first && request->interval_number <= last)
		first = last = request->interval_number;
	for (builder->interval = first; first && builder->interval <= last && !rc;
	     builder->interval++) {
		struct perfmon_snapshot interval;

		if (builder->table->row_count * builder->table->column_count > MOST_HISTORY_CELLS)
			return perfmon_fail(err, -E2BIG,
					    "this history has more than %d values; narrow it with "
					    "last, node, thread or sum",
					    MOST_HISTORY_CELLS);
		rc = perfmon_history_interval(history, builder->interval, &interval, err)
			     ?: add_snapshot(builder, &interval, err);
	}
	if (!last)
		perfmon_table_note(builder->table, "No interval has ended yet.");
	if (history->oldest > 1)
		perfmon_table_note(builder->table, "The first %u intervals are no longer kept.",
				   history->oldest - 1);
	if (builder->run->layout.histogram)
		perfmon_table_note(builder->table, "Percentiles and maxima are kept for the whole "
						   "run, not for each interval.");
	return rc;
}

static void add_notes(struct builder *builder)
{
	struct perfmon_table *table = builder->table;

	perfmon_note_run(table, builder->run);
	if (builder->least_coverage < 0.99)
		perfmon_table_note(table,
				   "Coverage is %.3g%% or more in each row; `verbose` shows it, "
				   "with the errors.",
				   100 * builder->least_coverage);
	note_mention(table, &builder->thin, "Thin data, from under 30 measured batches");
	note_mention(table, &builder->unmeasured,
		     "Absent, because no batch was measured (`show perfmon health` says why)");
	note_mention(table, &builder->short_of_counters,
		     "Absent, because the counters never got on the PMU (too few counters are "
		     "free; stop other profilers)");
	note_mention(table, &builder->inconsistent,
		     "Absent, because the counts are inconsistent (`raw` shows them)");
	if (!table->row_count && !builder->columns.interval)
		perfmon_table_note(table, builder->request->node || builder->request->thread
						  ? "No row matches; node and thread take shell "
						    "patterns such as 'ip4*'."
						  : "No graph has been walked, and no region "
						    "entered, during this run.");
}

static int show(const struct perfmon_request *request, struct perfmon_table *table, bool history,
		struct perfmon_error *err)
{
	const struct perfmon_run *run = perfmon_folded_run(err);
	struct perfmon_snapshot snapshot;

	if (!run)
		return err->code;
	struct builder *builder = perfmon_arena_alloc(&table->arena, sizeof(*builder));

	if (!builder)
		return perfmon_fail_memory(err);
	builder->table = table;
	builder->run = run;
	builder->request = request;
	builder->least_coverage = 1;
	perfmon_describe_run(table, run);
	perfmon_columns_add(&builder->columns, table, run, request, history);
	int rc = history ? add_history(builder, err) : perfmon_snapshot_take(run, &snapshot, err) ?: add_snapshot(builder, &snapshot, err);

	add_notes(builder);
	return rc;
}

int perfmon_show_statistics(const struct perfmon_request *request, struct perfmon_table *table,
			    struct perfmon_error *err)
{
	return show(request, table, false, err);
}

int perfmon_show_history(const struct perfmon_request *request, struct perfmon_table *table,
			 struct perfmon_error *err)
{
	return show(request, table, true, err);
}
