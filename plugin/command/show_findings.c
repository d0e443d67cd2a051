/* show perfmon findings: the bundles' own rules, applied to each node and thread, and ranked. */
#include "base/text.h"
#include "command/handlers.h"

#include <math.h>
#include <stdlib.h>

enum {
	MOST_FINDINGS = 8,
	IMPORTANCE_COLUMN = 0
};

struct finder {
	struct perfmon_table *table;
	double all_cost;	 /* of the nodes, by the run's first event */
	uint64_t thread_words[]; /* a thread's nodes added up */
};

static void write_number(struct perfmon_buffer *out, double value)
{
	if (isnan(value))
		perfmon_buffer_add_text(out, "-");
	else
		perfmon_format_real(out, value,
				    fabs(value) >= 100 || value == floor(value) ? 0
				    : fabs(value) >= 1				? 1
										: 2);
}

static struct perfmon_cell sentence(struct perfmon_table *table, const char *subject,
				    const char *text, struct perfmon_figures *figures,
				    const struct perfmon_compiled_formula *values)
{
	struct perfmon_buffer out = { 0 };

	perfmon_buffer_printf(&out, "%s ", subject);
	for (const char *brace; (brace = strchr(text, '{')); text = strchrnul(brace, '}') + 1) {
		perfmon_buffer_add(&out, text, (size_t)(brace - text));
		write_number(&out, perfmon_figures_evaluate(figures, values++));
	}
	perfmon_buffer_add_text(&out, text);
	return perfmon_buffer_cell(table, &out);
}

static void apply_rules(struct finder *finder, const struct perfmon_row *row, const char *subject,
			bool of_thread, double importance)
{
	struct perfmon_table *table = finder->table;
	struct perfmon_figures figures;

	for (size_t bundle = 0; bundle < row->view->plan->bundle_count; bundle++) {
		perfmon_figures_load(&figures, row, bundle, PERFMON_ALL_REPLICATES);
		const struct perfmon_compiled_bundle *compiled = figures.bundle->compiled;
		double batches = perfmon_figures_coverage(&figures) * (double)row->totals->calls;

		if (perfmon_figures_inconsistent(&figures) ||
		    (row->view->kind == PERFMON_ROW_NODE && !(batches >= PERFMON_THIN_BATCHES)))
			continue;
		for (size_t i = 0; i < compiled->bundle->finding_count; i++) {
			const struct perfmon_finding *rule = &compiled->bundle->findings[i];

			if ((rule->of_thread == of_thread || row->view->kind != PERFMON_ROW_NODE) &&
			    fabs(perfmon_figures_evaluate(&figures, &compiled->findings[i].when)) >
				    0)
				PERFMON_ADD_ROW(table, perfmon_real(importance),
						perfmon_text_cell(table, subject),
						perfmon_text_cell(table, compiled->bundle->name),
						perfmon_text_cell(table, rule->key),
						sentence(table, subject, rule->text, &figures,
							 compiled->findings[i].values));
		}
	}
}

/* A node's weight: its time if the run has a clock, else its share of the run's first event. */
static double cost_of(const struct perfmon_row *row)
{
	const struct perfmon_plan *plan = row->view->plan;
	struct perfmon_figures figures;
	size_t bundle = 0, place = 0;

	for (size_t i = plan->bundle_count; i--;)
		if (plan->bundles[i].group_count &&
		    plan->groups[plan->bundles[i].first_group].spec.method == PERFMON_READ_CLOCK)
			bundle = i;
	perfmon_figures_load(&figures, row, bundle, PERFMON_ALL_REPLICATES);
	const struct perfmon_group_figures *sums = perfmon_figures_count(&figures, 0, &place);

	return sums && sums->calls ? (double)sums->values[place] * (double)row->totals->calls /
					     (double)sums->calls
				   : 0;
}

static void add_cost(void *context, const struct perfmon_row *row)
{
	if (row->node && row->node->kind == PERFMON_ROW_NODE)
		((struct finder *)context)->all_cost += cost_of(row);
}

static void judge_node(void *context, const struct perfmon_row *row)
{
	struct finder *finder = context;

	if (row->node && row->node->index >= PERFMON_FIRST_NODE)
		apply_rules(finder, row, row->node->name, false,
			    finder->all_cost > 0 ? fmin(1, cost_of(row) / finder->all_cost) : 0);
}

/* A thread is judged by the sum of its nodes and empty polls, which come before (outside-nodes). */
static void judge_thread(void *context, const struct perfmon_row *row)
{
	struct finder *finder = context;
	struct perfmon_totals *sum = (struct perfmon_totals *)finder->thread_words;
	struct perfmon_row whole = *row;

	if (!row->node) {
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

int perfmon_show_findings(const struct perfmon_request *request, struct perfmon_table *table,
			  struct perfmon_error *err)
{
	const struct perfmon_run *run = perfmon_updated_run(request, err);
	struct perfmon_snapshot total = { 0 };

	if (!run)
		return err->code;
	size_t words = PERFMON_MAX(perfmon_row_words(&run->plan.cores[0]),
				   perfmon_row_words(&run->plan.cores[1]));
	struct finder *finder =
		perfmon_arena_alloc(&table->arena, sizeof(*finder) + words * sizeof(uint64_t));
	struct perfmon_row_walk walk = { &run->plan, &run->result, NULL, judge_thread, finder };

	if (!finder)
		return perfmon_fail_memory(err);
	finder->table = table;
	perfmon_describe_run(table, run);
	perfmon_table_add_field(table, "importance", NULL);
	perfmon_table_add_field(table, "subject", NULL);
	perfmon_table_add_field(table, "bundle", "Bundle");
	perfmon_table_add_field(table, "finding", NULL);
	perfmon_table_add_field(table, "text", "Finding");
	perfmon_rows_of_all(&walk);
	bool added = perfmon_snapshot_add(&total, &run->result, 1, true) &&
		     perfmon_snapshot_add_up(&total, false);

	if (added) {
		walk.snapshot = &total;
		walk.on_row = add_cost;
		perfmon_rows_of_all(&walk);
		walk.on_row = judge_node;
		perfmon_rows_of_all(&walk);
	}
	perfmon_snapshot_free(&total);
	perfmon_table_sort(table, 0, table->row_count, IMPORTANCE_COLUMN);
	if (table->row_count > MOST_FINDINGS)
		perfmon_table_note(table, "%zu lesser findings are left out.",
				   table->row_count - MOST_FINDINGS);
	table->row_count = PERFMON_MIN(table->row_count, (size_t)MOST_FINDINGS);
	if (!table->row_count)
		perfmon_table_note(table, "Nothing passes the thresholds of %s.", run->plan.name);
	perfmon_note_simulation(table);
	return added ? 0 : perfmon_fail_memory(err);
}
