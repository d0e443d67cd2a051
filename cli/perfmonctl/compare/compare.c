#include "cli/perfmonctl/compare/compare.h"

#include <math.h>
#include <string.h>

enum {
	FEWEST_INTERVALS = 4
};

const double DEFAULT_LIMIT_PERCENT = 5;

/* A change counts when it is this many standard errors. A run makes many comparisons, hence 4. */
static const double STANDARD_ERRORS = 4;
/*
 * A node's cost also moves between runs with things that no interval sees, such as where its code
 * and data landed. So a change must matter to the whole graph too: by this share of the limit.
 */
static const double SHARE_OF_LIMIT_IN_GRAPH = 0.05;
/* Below this many events a packet, a percentage says nothing. */
static const double SMALLEST_CHANGE = 0.05;

struct comparison {
	const struct saved_run *old, *new;
	double limit;
	bool all;
	size_t compared, regressions, unjudged;
	struct perfmon_table *table;
};

/* The standard error of a node's metric, from its intervals; NaN if they are too few. */
static double standard_error(const struct run_node *node, const char *key)
{
	double count = 0, mean = 0, squares = 0;
	const char *number;
	json_t *rows;

	json_object_foreach(node->intervals, number, rows) {
		double value = rows_metric(rows, key), step = value - mean;

		if (isnan(value))
			continue;
		mean += step / ++count;
		squares += step * (value - mean);
	}
	return count < FEWEST_INTERVALS ? NAN : sqrt(squares / (count - 1) / count);
}

static bool is_thin(const struct run_node *node, const char *bundle)
{
	double batches = 0;
	bool whole = true;
	json_t *row;
	size_t i;

	json_array_foreach(node->rows, i, row) {
		double coverage = json_real_at(json_object_get(row, "bundle_coverage"), bundle);

		coverage = isnan(coverage) ? json_real_at(row, "coverage") : coverage;
		batches += fmax(0, coverage * json_real_at(row, "calls"));
		whole &= !(coverage < 1);
	}
	return !whole && batches < PERFMON_THIN_BATCHES;
}

static double graph_cost(const struct saved_run *run, const char *key)
{
	double total = 0;

	for (size_t i = 0; i < run->node_count; i++)
		total += fmax(0, rows_metric(run->nodes[i].rows, key) *
					 rows_total(run->nodes[i].rows, "packets"));
	return total;
}

static void compare_metric(struct comparison *comparison, const struct run_node *old,
			   const struct run_node *new, const json_t *old_column,
			   const json_t *column, double old_graph_cost)
{
	const char *old_key = json_text(old_column, "key"), *key = json_text(column, "key"),
		   *bundle = json_text(column, "bundle");
	double before = rows_metric(old->rows, old_key), after = rows_metric(new->rows, key),
	       change = after - before;
	bool cost = json_is_true(json_object_get(column, "cost")),
	     simulated = json_is_true(json_object_get(comparison->new->json, "simulated"));
	struct perfmon_table *table = comparison->table;

	if (isnan(change))
		return;
	double noise =
		STANDARD_ERRORS * hypot(standard_error(old, old_key), standard_error(new, key));
	double least = simulated || !cost
			       ? 0
			       : SHARE_OF_LIMIT_IN_GRAPH * comparison->limit / 100 *
					 old_graph_cost / rows_total(old->rows, "packets");
	bool beyond_limit = fabs(change) > fabs(before) * comparison->limit / 100 &&
			    fabs(change) >= SMALLEST_CHANGE;
	const char *verdict = !beyond_limit				     ? "same"
			      : is_thin(old, bundle) || is_thin(new, bundle) ? "thin"
			      : fabs(change) <= noise			     ? "noise"
			      : fabs(change) < least			     ? "minor"
			      : !cost					     ? "changed"
			      : change > 0				     ? "REGRESSION"
									     : "improved";

	comparison->compared += cost;
	comparison->unjudged += cost && isnan(noise);
	comparison->regressions += !strcmp(verdict, "REGRESSION");
	if (comparison->all || (cost && strcmp(verdict, "same") != 0))
		PERFMON_ADD_ROW(table, perfmon_text_cell(table, new->name),
				perfmon_text_cell(table, key), perfmon_real(before),
				perfmon_real(after), perfmon_real(100 * change / fabs(before)),
				perfmon_real(100 * noise / fabs(before)), perfmon_literal(verdict));
}

static void compare_column(struct comparison *comparison, const json_t *column)
{
	const json_t *old_column = run_find_column(comparison->old, column);

	if (!old_column)
		return;
	double old_graph_cost = graph_cost(comparison->old, json_text(old_column, "key"));

	for (const struct run_node *new = comparison->new->nodes;
	     new &&new < comparison->new->nodes + comparison->new->node_count; new ++) {
		const struct run_node *old = run_find_node(comparison->old, new);

		if (old)
			compare_metric(comparison, old, new, old_column, column, old_graph_cost);
	}
}

static void list_missing(struct perfmon_table *table, const struct saved_run *having,
			 const struct saved_run *lacking, const char *verdict)
{
	for (size_t i = 0; i < having->node_count; i++)
		if (!run_find_node(lacking, &having->nodes[i]))
			PERFMON_ADD_ROW(table, perfmon_text_cell(table, having->nodes[i].name),
					perfmon_absent(), perfmon_absent(), perfmon_absent(),
					perfmon_absent(), perfmon_absent(),
					perfmon_literal(verdict));
}

static bool differs(const struct saved_run *old, const struct saved_run *new, const char *key)
{
	return *json_text(old->json, key) && *json_text(new->json, key) &&
	       strcmp(json_text(old->json, key), json_text(new->json, key)) != 0;
}

static int check_comparable(const struct saved_run *old, const struct saved_run *new,
			    struct perfmon_error *err)
{
	static const char *const must_agree[][2] = { { "simulated_caches", "simulated caches" },
						     { "cpu", "CPUs" },
						     { "type", "types" } };
	bool old_simulated = json_is_true(json_object_get(old->json, "simulated"));

	if (old_simulated != json_is_true(json_object_get(new->json, "simulated")))
		return perfmon_fail(
			err, -EINVAL,
			"cannot compare: %s is simulated and %s is real; record both the same way",
			old_simulated ? old->path : new->path,
			old_simulated ? new->path : old->path);
	for (size_t i = 0; i < PERFMON_COUNT_OF(must_agree); i++)
		if (differs(old, new, must_agree[i][0]))
			return perfmon_fail(err, -EINVAL,
					    "cannot compare runs of different %s (%.80s and "
					    "%.80s); record both the same way",
					    must_agree[i][1],
					    json_text(old->json, must_agree[i][0]),
					    json_text(new->json, must_agree[i][0]));
	return 0;
}

int compare_runs(const struct saved_run *old, const struct saved_run *new, double limit_percent,
		 bool all, struct perfmon_table *table, struct perfmon_error *err)
{
	static const char *const columns[][2] = { { "node", "Node" },
						  { "metric", "Metric" },
						  { "old", "Old" },
						  { "new", "New" },
						  { "change_percent", "Change %" },
						  { "noise_percent", "Noise %" },
						  { "verdict", "Verdict" } };
	struct comparison comparison = { old, new, limit_percent, all, .table = table };
	bool simulated = json_is_true(json_object_get(new->json, "simulated"));
	int rc = check_comparable(old, new, err);
	json_t *column;
	size_t i;

	if (rc)
		return rc;
	for (i = 0; i < PERFMON_COUNT_OF(columns); i++)
		perfmon_table_add_field(table, columns[i][0], columns[i][1]);
	json_array_foreach(new->columns, i, column)
		compare_column(&comparison, column);
	/* A gate that compared nothing must not pass. */
	if (!comparison.compared)
		return perfmon_fail(
			err, -EINVAL,
			"cannot compare: the runs have no per-packet cost of any node in common "
			"(%.80s and %.80s); record both with the same bundles, under traffic",
			json_text(old->json, "bundle"), json_text(new->json, "bundle"));
	list_missing(table, new, old, "added");
	list_missing(table, old, new, "removed");
	perfmon_table_set(table, "regressions", perfmon_integer(comparison.regressions));
	perfmon_table_set(table, "limit_percent", perfmon_real(limit_percent));
	perfmon_table_set(table, "simulated", perfmon_flag(simulated));
	perfmon_table_set(
		table, "simulated_caches",
		perfmon_text_cell(table,
				  simulated ? json_text(new->json, "simulated_caches") : NULL));
	perfmon_table_note(table,
			   "%zu of %zu per-packet costs rose by more than %g%%, by more than their "
			   "noise, and by enough to matter to the graph.",
			   comparison.regressions, comparison.compared, limit_percent);
	if (comparison.unjudged)
		perfmon_table_note(table,
				   "The noise of %zu is unknown, for lack of intervals; "
				   "`perfmonctl record` saves them.",
				   comparison.unjudged);
	if (simulated)
		perfmon_table_note(table, "Both runs are simulated, with caches %s.",
				   json_text(new->json, "simulated_caches"));
	return 0;
}
