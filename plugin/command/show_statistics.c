/* show perfmon statistics, and show perfmon history, which is the same for each interval. */
#include "base/clock.h"
#include "command/handlers.h"

#include <math.h>
#include <stdlib.h>

enum {
	NAMED_IN_A_NOTE = 5
};

/* Rows that a note should point at. */
struct mention {
	size_t count;
	struct perfmon_buffer names;
};

/* It lasts from the first page to the last, and keeps the run alive. */
struct builder {
	struct perfmon_table_source source;
	struct perfmon_table *table;
	struct perfmon_run *run;
	const char *nodes, *threads; /* patterns */
	bool sum, folds;
	int sort; /* a column, or -1 */
	struct perfmon_columns columns;
	uint32_t interval,
		last_interval; /* of history: the one being shown, and the last to show */
	double time;
	struct perfmon_snapshot snapshot;
	size_t next_view;
	const struct perfmon_view *view;
	struct perfmon_cell view_name;
	double least_coverage;
	struct mention thin, unmeasured, inconsistent, short_of_counters;
	bool any_row, any_folded;
	struct perfmon_cell node_names[]; /* each is copied into the table once */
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
	fill_counts(columns->counts[row->view->plan - builder->run->plan.cores], &figures, cells);
	cells[columns->coverage] = perfmon_real(coverage);
	/* The clock's coverage is always low, and has a note of its own. */
	if (!perfmon_row_is_remainder(cells) && !perfmon_figures_are_times(&figures))
		builder->least_coverage = fmin(builder->least_coverage, coverage);
	if (inconsistent) {
		cells[PERFMON_COLUMN_PROBLEM] = perfmon_literal("inconsistent counts");
		mention(&builder->inconsistent, cells);
	}
	return coverage;
}

static bool lost_counters(const struct perfmon_row *row)
{
	const struct perfmon_plan *plan = row->view->plan;

	for (const struct perfmon_planned_group *group = plan->groups;
	     group < plan->groups + plan->group_count; group++)
		if (!perfmon_times_nodes(plan, group) &&
		    perfmon_group_sums(row->totals, group)->dropped[PERFMON_LOST])
			return true;
	return false;
}

static void flag_coverage(struct builder *builder, const struct perfmon_row *row, double coverage,
			  struct perfmon_cell *cells)
{
	bool by_node = row->view->kind == PERFMON_ROW_NODE;
	bool thin = by_node && coverage < 1 &&
		    coverage * (double)row->totals->calls < PERFMON_THIN_BATCHES;

	cells[PERFMON_COLUMN_COVERAGE] = perfmon_real(coverage);
	cells[PERFMON_COLUMN_THIN] = perfmon_flag(thin);
	if (row->view->dead_uses) {
		cells[PERFMON_COLUMN_PROBLEM] = perfmon_literal("not counting");
	} else if (coverage == 0 || (!by_node && isnan(coverage))) {
		bool kept_off = !by_node || lost_counters(row);

		cells[PERFMON_COLUMN_PROBLEM] = perfmon_literal("not measured");
		mention(kept_off ? &builder->short_of_counters : &builder->unmeasured, cells);
	} else if (thin) {
		mention(&builder->thin, cells);
	}
}

static void name_row(struct builder *builder, const struct perfmon_row *row,
		     struct perfmon_cell *cells)
{
	const struct perfmon_view *view = row->view;
	const struct perfmon_node *node = row->node;

	if (builder->view != view)
		builder->view_name = perfmon_text_cell(builder->table, view->id.name);
	builder->view = view;
	cells[PERFMON_COLUMN_THREAD] = builder->view_name;
	cells[PERFMON_COLUMN_THREAD_INDEX] =
		view->has_index ? perfmon_integer(view->id.index) : perfmon_absent();
	cells[PERFMON_COLUMN_KIND] =
		perfmon_literal(perfmon_row_kind_names[node ? node->kind : view->kind]);
	if (node && view->clones && view->clones[node->index]) {
		cells[PERFMON_COLUMN_NODE] = perfmon_text_cell(
			builder->table, perfmon_folded_name(&builder->table->arena, node,
							    view->clones[node->index]));
		cells[builder->columns.clones] = perfmon_integer(view->clones[node->index]);
		builder->any_folded = true;
	} else if (node) {
		struct perfmon_cell *name = &builder->node_names[node->index];

		cells[PERFMON_COLUMN_NODE] = *name =
			name->kind ? *name : perfmon_text_cell(builder->table, node->name);
	} else if (view->kind == PERFMON_ROW_REGION) {
		cells[PERFMON_COLUMN_NODE] = builder->view_name;
		cells[PERFMON_COLUMN_THREAD] = perfmon_literal("team");
	}
}

static void add_row(void *context, const struct perfmon_row *row)
{
	const struct perfmon_node *node = row->node;
	struct builder *builder = context;
	const struct perfmon_columns *columns = &builder->columns;
	struct perfmon_cell *cells = perfmon_table_add_row(builder->table);
	double coverage = NAN;

	if (!cells)
		return;
	builder->any_row = true;
	name_row(builder, row, cells);
	cells[PERFMON_COLUMN_CALLS] = perfmon_integer(row->totals->calls);
	cells[PERFMON_COLUMN_PACKETS] = perfmon_integer(row->totals->packets);
	if (columns->interval) {
		cells[columns->interval] = perfmon_integer(builder->interval);
		cells[columns->time] = perfmon_real(builder->time);
	}
	if (columns->refused && node && node->is_tx_queue)
		cells[columns->refused] = perfmon_integer(row->totals->refused);
	if (columns->elapsed && (node ? node->kind : row->view->kind) == PERFMON_ROW_REGION)
		cells[columns->elapsed] = perfmon_real(node ? (double)row->totals->region_ticks /
								       perfmon_ticks_per_second()
							    : row->view->seconds);
	PERFMON_EACH_BIT(i, columns->shown)
		coverage = fmin(coverage, fill_bundle(builder, row, i, cells));
	flag_coverage(builder, row, coverage, cells);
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

/* Applies `thread`, `sum` and `fold` to a snapshot that has just been copied. */
static bool choose_views(struct builder *builder)
{
	builder->next_view = 0;
	builder->view = NULL;
	perfmon_snapshot_filter(&builder->snapshot, builder->threads);
	if ((builder->sum || builder->run->plan.type == PERFMON_TYPE_SYSTEM) &&
	    !perfmon_snapshot_add_up(&builder->snapshot, !builder->sum))
		return false;
	return !builder->folds || perfmon_snapshot_fold(&builder->snapshot);
}

static bool load_next_interval(struct builder *builder)
{
	const struct perfmon_history *history = &builder->run->history;

	/* While a client takes its time, the run goes on and drops its oldest intervals. */
	builder->interval = PERFMON_MAX(builder->interval + 1, history->oldest);
	perfmon_snapshot_free(&builder->snapshot);
	if (builder->interval > builder->last_interval)
		return true;
	return perfmon_history_get(history, builder->interval, &builder->snapshot,
				   &builder->time) &&
	       choose_views(builder);
}

static bool page_is_full(const struct perfmon_table *table)
{
	return table->row_count * table->column_count >= PERFMON_PAGE_CELLS;
}

/* Rows that are sorted together stay on one page: a thread's nodes, or all threads or units. */
static void add_views(struct builder *builder)
{
	struct perfmon_table *table = builder->table;
	struct perfmon_row_walk walk = { &builder->run->plan, &builder->snapshot, builder->nodes,
					 add_row, builder };
	bool by_node = builder->run->plan.type == PERFMON_TYPE_NODE;
	size_t first = table->row_count;

	while (builder->next_view < builder->snapshot.view_count &&
	       !(by_node && page_is_full(table)))
		perfmon_rows_of_view(&walk, builder->next_view++);
	if (builder->sort >= 0)
		sort_within_threads(table, first, (size_t)builder->sort);
}

static bool has_more(const struct builder *builder)
{
	return builder->next_view < builder->snapshot.view_count ||
	       builder->interval < builder->last_interval;
}

static void add_row_notes(struct builder *builder)
{
	struct perfmon_table *table = builder->table;

	if (builder->any_folded)
		perfmon_note_folding(table);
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
	if (builder->any_row || builder->columns.interval)
		return;
	if (builder->nodes || builder->threads)
		perfmon_table_note(
			table,
			"No row matches; node and thread take shell patterns such as 'ip4*'.");
	else
		perfmon_table_note(table, "No graph has been walked, no port polled and no region "
					  "entered during this run.");
}

static void free_builder(struct builder *builder)
{
	perfmon_buffer_free(&builder->thin.names);
	perfmon_buffer_free(&builder->unmeasured.names);
	perfmon_buffer_free(&builder->inconsistent.names);
	perfmon_buffer_free(&builder->short_of_counters.names);
	perfmon_snapshot_free(&builder->snapshot);
	perfmon_run_release(builder->run);
	free(builder);
}

/* Leaves the builder with the table if there is another page, and frees it otherwise. */
static int add_page(struct builder *builder, struct perfmon_table *table, struct perfmon_error *err)
{
	bool loaded = true;

	builder->table = table;
	while (loaded && has_more(builder) && !page_is_full(table)) {
		if (builder->next_view >= builder->snapshot.view_count)
			loaded = load_next_interval(builder);
		if (loaded)
			add_views(builder);
	}
	if (loaded && has_more(builder)) {
		table->rest = &builder->source;
		return 0;
	}
	add_row_notes(builder);
	free_builder(builder);
	return loaded ? 0 : perfmon_fail_memory(err);
}

static int add_later_page(struct perfmon_table_source *source, struct perfmon_table *table,
			  struct perfmon_error *err)
{
	perfmon_engine_lock();
	int rc = add_page((struct builder *)source, table, err);

	perfmon_engine_unlock();
	return rc;
}

static void abandon(struct perfmon_table_source *source)
{
	perfmon_engine_lock();
	free_builder((struct builder *)source);
	perfmon_engine_unlock();
}

static int choose_intervals(struct builder *builder, const struct perfmon_request *request,
			    struct perfmon_table *table, struct perfmon_error *err)
{
	const struct perfmon_history *history = &builder->run->history;
	uint32_t first = history->oldest ?: 1, last = history->ended,
		 wanted = request->interval_number;

	if (builder->run->interval == 0)
		return perfmon_fail(err, -ENODATA,
				    "this run keeps no history; start one with `interval SECONDS`");
	if (request->last && request->last < last)
		first = PERFMON_MAX(first, last - request->last + 1);
	if (wanted) {
		last = wanted >= first && wanted <= last ? wanted : 0;
		first = wanted;
	}
	builder->interval = first - 1;
	builder->last_interval = last;
	if (!history->ended)
		perfmon_table_note(table, "No interval has ended yet.");
	if (history->oldest > 1)
		perfmon_table_note(table, "The first %u intervals are no longer kept.",
				   history->oldest - 1);
	if (builder->run->plan.clock_rate.word)
		perfmon_table_note(table, "Percentiles and maxima are kept for the whole run, not "
					  "for each interval.");
	return 0;
}

/* A source that returns no packet may still have worked, as one that runs timers does. */
static void describe_long_empty_polls(struct perfmon_table *table,
				      const struct perfmon_snapshot *result)
{
	uint64_t in_long_polls = 0, elapsed = 0;

	for (const struct perfmon_view *view = result->views;
	     view < result->views + result->view_count; view++) {
		if (view->kind != PERFMON_ROW_NODE || !view->plan->clock || !view->row_count)
			continue;
		in_long_polls +=
			perfmon_time_sums(perfmon_view_row(view, PERFMON_EMPTY_POLLS), view->plan)
				->long_calls.ticks;
		elapsed += view->counts[PERFMON_ELAPSED];
	}
	if (!elapsed)
		return;
	perfmon_table_set(table, "long_empty_poll_ticks", perfmon_integer(in_long_polls));
	perfmon_table_set(table, "worker_ticks", perfmon_integer(elapsed));
}

static int prepare(struct builder *builder, const struct perfmon_request *request,
		   struct perfmon_table *table, bool history, struct perfmon_error *err)
{
	const struct perfmon_run *run = builder->run;

	builder->source = (struct perfmon_table_source){ add_later_page, abandon };
	builder->nodes = perfmon_arena_copy(&table->arena, request->node);
	builder->threads = perfmon_arena_copy(&table->arena, request->thread);
	builder->sum = request->sum;
	builder->least_coverage = 1;
	perfmon_describe_run(table, run);
	perfmon_columns_add(&builder->columns, table, &run->plan, request, history);
	if (perfmon_has_poll_loop(run)) {
		builder->columns.refused = (uint16_t)table->column_count;
		perfmon_table_add_field(table, "refused", NULL);
	}
	builder->folds =
		!request->unfold && !request->node && (request->fold || request->is_for_people);
	if (builder->folds) {
		builder->columns.clones = (uint16_t)table->column_count;
		perfmon_table_add_field(table, "clones", NULL);
	}
	builder->sort = request->sort ? perfmon_columns_find(table, request->sort, err) : -1;
	if (request->sort && builder->sort < 0)
		return builder->sort;
	if (history)
		return choose_intervals(builder, request, table, err);
	describe_long_empty_polls(table, &run->result);
	if (!perfmon_snapshot_add(&builder->snapshot, &run->result, 1, true) ||
	    !choose_views(builder))
		return perfmon_fail_memory(err);
	return 0;
}

static int show(const struct perfmon_request *request, struct perfmon_table *table, bool history,
		struct perfmon_error *err)
{
	struct perfmon_run *run = perfmon_updated_run(request, err);

	if (!run)
		return err->code;
	struct builder *builder =
		calloc(1, sizeof(*builder) + perfmon_node_count() * sizeof(builder->node_names[0]));

	if (!builder)
		return perfmon_fail_memory(err);
	builder->run = run;
	run->references++;
	int rc = prepare(builder, request, table, history, err);

	if (rc) {
		free_builder(builder);
		return rc;
	}
	if (run->plan.descends && !history)
		perfmon_note_bottlenecks(table, run);
	perfmon_note_run(table, run);
	return add_page(builder, table, err);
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
