#include "cli/perfmonctl/report/report.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

static const char SHARE[] = "worker_share";

bool has_values(const struct saved_run *run, const char *key)
{
	for (size_t i = 0; i < run->node_count; i++)
		if (!isnan(rows_metric(run->nodes[i].rows, key)))
			return true;
	return false;
}

static const json_t *main_cost(const struct saved_run *run)
{
	const json_t *chosen = NULL;
	json_t *column;
	size_t i;

	/* Time or instructions say more than whichever bundle happens to come first. */
	json_array_foreach(run->columns, i, column) {
		bool broad = !strcmp(json_text(column, "unit"), "cycles") ||
			     !strcmp(json_text(column, "unit"), "instructions");

		if (!json_is_true(json_object_get(column, "cost")) ||
		    !has_values(run, json_text(column, "key")))
			continue;
		if (broad)
			return column;
		chosen = chosen ?: column;
	}
	return chosen;
}

const char *column_label(const json_t *column)
{
	return *json_text(column, "header") ? json_text(column, "header")
					    : json_text(column, "key");
}

static size_t count_threads(const struct saved_run *run)
{
	json_t *names = json_object();

	for (size_t i = 0; i < run->node_count; i++)
		for (size_t row = 0; row < json_array_size(run->nodes[i].rows); row++)
			json_object_set_new(
				names, json_text(json_array_get(run->nodes[i].rows, row), "thread"),
				json_true());
	size_t count = json_object_size(names);

	json_decref(names);
	return count;
}

static double weight_of(const struct summary *summary, const struct run_node *node)
{
	double percent = 0;

	if (!summary->shares_are_of_time)
		return fmax(0, rows_metric(node->rows, json_text(summary->cost, "key")) *
				       rows_total(node->rows, "packets"));
	for (size_t i = 0; i < json_array_size(node->rows); i++)
		percent += fmax(
			0, json_real_at(json_object_get(json_array_get(node->rows, i), "metrics"),
					SHARE));
	return percent / 100;
}

/* With `clocks`, a node's share is the very figure that its table has. */
static void find_shares(const struct summary *summary, struct saved_run *all)
{
	double total = summary->shares_are_of_time ? (double)count_threads(all) : 0;

	for (struct run_node *node = all->nodes; node < all->nodes + all->node_count; node++) {
		node->share = weight_of(summary, node);
		if (!summary->shares_are_of_time && strcmp(node->kind, "region") != 0)
			total += node->share;
	}
	for (size_t i = 0; total > 0 && i < all->node_count; i++)
		all->nodes[i].share /= total;
}

static int costliest_first(const void *left, const void *right)
{
	const struct run_node *a = left, *b = right;

	return (a->share < b->share) - (a->share > b->share) ?: strverscmp(a->name, b->name);
}

int summarise(struct summary *summary, const struct saved_run *run, struct perfmon_error *err)
{
	const json_t *saved = json_object_get(run->json, "summary");
	struct saved_run all;
	/* A saved summary is of all threads, and runs of the first release have none. */
	int rc = run_with_rows(&all, run,
			       saved && !run->threads ? saved : json_object_get(run->json, "rows"),
			       err);

	*summary = (struct summary){ .rows = json_array(),
				     .cost = main_cost(&all),
				     .shares_are_of_time = has_values(&all, SHARE) };
	find_shares(summary, &all);
	if (all.node_count)
		qsort(all.nodes, all.node_count, sizeof(*all.nodes), costliest_first);
	for (size_t i = 0; i < all.node_count && i < MOST_SUMMARISED; i++)
		json_array_extend(summary->rows, all.nodes[i].rows);
	if (!rc)
		rc = run_with_rows(&summary->run, run, summary->rows, err);
	for (size_t i = 0; i < summary->run.node_count; i++)
		summary->run.nodes[i].share = all.nodes[i].share;
	summary->left_out = all.node_count - summary->run.node_count;
	run_file_free(&all);
	return rc;
}

void summary_free(struct summary *summary)
{
	run_file_free(&summary->run);
	json_decref(summary->rows);
}
