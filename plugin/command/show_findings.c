/* show perfmon findings: the bundles' own rules for each node and thread, ranked with the
 * monitor's. */
#include "base/text.h"
#include "command/handlers.h"
#include "stats/descent.h"

#include <math.h>
#include <stdlib.h>

enum {
	MOST_FINDINGS = 8,
	IMPORTANCE_COLUMN = 0
};

struct finder {
	struct perfmon_table *table;
	const struct perfmon_run_plan *run;
	size_t bottlenecks;
	struct perfmon_totals *thread_sum; /* a thread's nodes added up */
};

/* Numbers from `whole_from` on have no decimals. */
static void write_number(struct perfmon_buffer *out, double value, double whole_from)
{
	if (isnan(value))
		perfmon_buffer_add_text(out, "-");
	else
		perfmon_format_real(out, value,
				    fabs(value) >= whole_from || value == floor(value) ? 0
				    : fabs(value) >= 1				       ? 1
										       : 2);
}

static void write_text(struct perfmon_buffer *out, struct perfmon_figures *figures, size_t rule)
{
	const struct perfmon_compiled_bundle *compiled = figures->bundle->compiled;
	const struct perfmon_compiled_formula *values = compiled->findings[rule].values;
	const struct perfmon_finding *source = &compiled->bundle->findings[rule];
	const char *text = source->text;

	for (const char *brace; (brace = strchr(text, '{')); text = strchrnul(brace, '}') + 1) {
		perfmon_buffer_add(out, text, (size_t)(brace - text));
		write_number(out, perfmon_figures_evaluate(figures, values++),
			     source->is_bottleneck ? 10 : 100);
	}
	perfmon_buffer_add_text(out, text);
}

static void add_finding(struct finder *finder, double importance, const char *subject,
			const struct perfmon_bundle *bundle, size_t rule,
			struct perfmon_buffer *text, const char *next)
{
	struct perfmon_table *table = finder->table;
	struct perfmon_cell cells[] = { perfmon_real(importance),
					perfmon_text_cell(table, subject),
					perfmon_text_cell(table, bundle->name),
					perfmon_text_cell(table, bundle->findings[rule].key),
					perfmon_buffer_cell(table, text),
					perfmon_text_cell(table, next) },
			    *row = perfmon_table_add_row(table);

	if (row)
		memcpy(row, cells, sizeof(cells));
}

/* In a descent the rows are the bottlenecks, and the other findings are advice beneath them. */
static void apply_rules(struct finder *finder, const struct perfmon_row *row, const char *subject,
			bool of_thread, double importance)
{
	struct perfmon_figures figures;

	PERFMON_EACH_BIT(bundle, finder->run->shown) {
		perfmon_figures_load(&figures, row, bundle, PERFMON_ALL_REPLICATES);
		const struct perfmon_compiled_bundle *compiled = figures.bundle->compiled;

		if (!perfmon_figures_suffice(&figures))
			continue;
		for (size_t i = 0; i < compiled->bundle->finding_count; i++) {
			const struct perfmon_finding *rule = &compiled->bundle->findings[i];
			struct perfmon_buffer text = { 0 };

			if (rule->is_bottleneck ||
			    (rule->of_thread != of_thread && row->view->kind == PERFMON_ROW_NODE) ||
			    !(fabs(perfmon_figures_evaluate(&figures,
							    &compiled->findings[i].when)) > 0))
				continue;
			perfmon_buffer_printf(&text, "%s ", subject);
			write_text(&text, &figures, i);
			if (!finder->run->descends)
				add_finding(finder, importance, subject, compiled->bundle, i, &text,
					    NULL);
			else if (importance >= PERFMON_COSTLY_SHARE)
				perfmon_table_note(finder->table, "%s.",
						   perfmon_buffer_text(&text));
			perfmon_buffer_free(&text);
		}
	}
}

/* Writes "flow_table: backend bound 61%, memory 54%". Returns the last step that has a text, or
 * NULL. */
static const struct perfmon_descent_step *write_descent(struct perfmon_buffer *out,
							const struct perfmon_row *row,
							const char *subject,
							const struct perfmon_descent *descent)
{
	const struct perfmon_descent_step *last = NULL;
	struct perfmon_figures figures;

	for (const struct perfmon_descent_step *step = descent->steps;
	     step < descent->steps + descent->step_count; step++) {
		perfmon_figures_load(&figures, row, step->bundle, PERFMON_ALL_REPLICATES);
		if (!figures.bundle->compiled->bundle->findings[step->rule].text)
			continue;
		perfmon_buffer_printf(out, "%s%s ", last ? "" : subject, last ? "," : ":");
		write_text(out, &figures, step->rule);
		last = step;
	}
	if (last && descent->next)
		perfmon_buffer_printf(out, "; bundle `%s` looks deeper", descent->next);
	return last;
}

static void add_bottleneck(struct finder *finder, const struct perfmon_row *row,
			   const char *subject, double importance)
{
	struct perfmon_buffer text = { 0 };
	struct perfmon_descent descent;

	perfmon_descend(finder->run, row, &descent);
	const struct perfmon_descent_step *last = write_descent(&text, row, subject, &descent);

	if (!last)
		return;
	add_finding(finder, importance, subject,
		    row->view->plan->bundles[last->bundle].compiled->bundle, last->rule, &text,
		    descent.next);
	finder->bottlenecks++;
}

static void judge_node(void *context, const struct perfmon_row *row)
{
	struct finder *finder = context;

	if (finder->run->descends || row->cost_share >= PERFMON_COSTLY_SHARE)
		add_bottleneck(finder, row, row->node->name, row->cost_share);
	apply_rules(finder, row, row->node->name, false, row->cost_share);
}

/* A thread is judged by the sum of its nodes and empty polls, which come before (outside-nodes). */
static void judge_thread(void *context, const struct perfmon_row *row)
{
	struct finder *finder = context;
	struct perfmon_totals *sum = finder->thread_sum;
	struct perfmon_row whole = *row;

	if (!row->node) {
		add_bottleneck(finder, row, row->view->id.name, 1);
		apply_rules(finder, row, row->view->id.name, true, 1);
	} else if (row->node->index == PERFMON_OUTSIDE) {
		whole.totals = sum;
		whole.p50 = whole.p99 = whole.longest = NAN;
		apply_rules(finder, &whole, row->view->id.name, true, 1);
		memset(sum, 0, perfmon_row_words(row->view->plan) * sizeof(uint64_t));
	} else if (row->node->kind == PERFMON_ROW_NODE || row->node->index == PERFMON_EMPTY_POLLS) {
		perfmon_totals_add(sum, row->totals, row->view->plan, 1);
	}
}

static void note_progress(struct perfmon_table *table, const struct perfmon_run *run)
{
	if (run->plan.descends && run->running)
		perfmon_table_note(table, "The descent goes on; ask again in a few seconds.");
}

/* Returns the number of bottlenecks. */
static size_t judge_run(struct perfmon_table *table, const struct perfmon_run *run)
{
	size_t words = PERFMON_MAX(perfmon_row_words(&run->plan.cores[0]),
				   perfmon_row_words(&run->plan.cores[1]));
	struct finder finder = { table, &run->plan, 0,
				 perfmon_arena_alloc(&table->arena, words * sizeof(uint64_t)) };
	struct perfmon_row_walk walk = { &run->plan, &run->result, NULL, judge_thread, &finder };

	if (!finder.thread_sum)
		return 0;
	perfmon_describe_run(table, run);
	perfmon_rows_of_all(&walk);
	walk.on_row = judge_node;
	table->arena.failed |= !perfmon_rows_of_total(&walk);
	return finder.bottlenecks;
}

static void note_nothing_found(struct perfmon_table *table, const struct perfmon_run *run,
			       bool monitors)
{
	if (run && run->plan.descends)
		perfmon_table_note(
			table,
			"No node has had %d measured batches; `show perfmon statistics` says why.",
			PERFMON_THIN_BATCHES);
	else if (run)
		perfmon_table_note(table, "Nothing passes the thresholds of %s.", run->plan.name);
	perfmon_table_note(
		table,
		monitors ? "The monitor has found no stall, drop or load to worry about."
			 : "Stalls and drops are not watched; `perfmon monitor start` does that.");
}

int perfmon_show_findings(const struct perfmon_request *request, struct perfmon_table *table,
			  struct perfmon_error *err)
{
	bool monitors = request->reader->monitor, runs = request->reader->run || !monitors;
	const struct perfmon_run *run = runs ? perfmon_updated_run(request, err) : NULL;
	size_t most = MOST_FINDINGS;

	if ((runs && !run) || (monitors && !perfmon_updated_monitor(request, table, err)))
		return err->code;
	perfmon_table_add_field(table, "importance", NULL);
	perfmon_table_add_field(table, "subject", NULL);
	perfmon_table_add_field(table, "bundle", run && !run->plan.descends ? "Bundle" : NULL);
	perfmon_table_add_field(table, "finding", NULL);
	perfmon_table_add_field(table, "text", "Finding");
	perfmon_table_add_field(table, "next", NULL);
	if (monitors) {
		perfmon_table_add_field(table, "remedy", NULL);
		perfmon_add_code_columns(table, true);
		perfmon_add_monitor_findings(table, request->reader->monitor);
	}
	if (run)
		most += judge_run(table, run);
	perfmon_table_sort(table, 0, table->row_count, IMPORTANCE_COLUMN);
	if (table->row_count > most)
		perfmon_table_note(table, "%zu lesser findings are left out.",
				   table->row_count - most);
	table->row_count = PERFMON_MIN(table->row_count, most);
	if (!table->row_count)
		note_nothing_found(table, run, monitors);
	if (run)
		note_progress(table, run);
	perfmon_note_simulation(table);
	return 0;
}

static void note_node(void *context, const struct perfmon_row *row)
{
	struct finder *finder = context;
	struct perfmon_buffer text = { 0 };
	struct perfmon_descent descent;

	if (row->cost_share < PERFMON_COSTLY_SHARE)
		return;
	perfmon_descend(finder->run, row, &descent);
	if (write_descent(&text, row, row->node->name, &descent))
		perfmon_table_note(finder->table, "%s.", perfmon_buffer_text(&text));
	perfmon_buffer_free(&text);
}

void perfmon_note_bottlenecks(struct perfmon_table *table, const struct perfmon_run *run)
{
	struct finder finder = { table, &run->plan };

	table->arena.failed |= !perfmon_rows_of_total(
		&(struct perfmon_row_walk){ &run->plan, &run->result, NULL, note_node, &finder });
	note_progress(table, run);
}
