/* The verdicts of the gate. docs/gate.md gives its rules. */
#include "cli/perfmonctl/compare/compare.h"

#include "base/text.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

static const double DEFAULT_LIMIT_PERCENT = 5;
/* A node's change must matter to the whole dataplane too: by this share of the limit. */
static const double SHARE_OF_LIMIT_IN_WHOLE = 0.05;
/* Below this many events a packet, a percentage says nothing. */
static const double SMALLEST_CHANGE = 0.05;
/* Cost has only moved if other nodes have saved this share of what some have gained. */
static const double MOVED_SHARE = 0.8;

/* From this rise on, a cost is a regression however the new intervals scatter. */
static const double RISE_OF_A_CHORE = 0.25;

/* It stands for all the nodes that only one side has, because they may be the same work renamed. */
static const struct run_node RENAMED = { "(added and removed nodes)", "node" };

/* Those from ADDED on are of costs that were not compared. */
enum verdict {
	SAME,
	THIN,
	NOISE,
	MINOR,
	MOVED,
	CHANGED,
	REGRESSION,
	IMPROVED,
	ADDED,
	REMOVED,
	NOT_COMPARED
};

static const char *const verdict_names[] = {
	"same",	   "thin",	 "noise",    "minor", "moved",
	"changed", "REGRESSION", "improved", "added", "removed"
};

struct change {
	const struct run_node *node; /* NULL for the whole dataplane */
	struct estimate old, new;
	struct noise noise;
	enum verdict verdict;
};

struct comparison {
	struct side old, new;
	struct gate gate;
	struct perfmon_table *table;
	struct change *changes; /* of one metric at a time: the whole, each node, and RENAMED */
	size_t count;
	size_t compared, regressions, undecided, unjudged;
	bool has_runs_to_spare;
	const char *uncompared; /* one of the costs that only one side has measured */
	size_t uncompared_count;
};

static bool is_cost(const json_t *column)
{
	return json_is_true(json_object_get(column, "cost"));
}

/* A rare chore makes the new intervals scatter, so their scatter must not excuse it. */
static bool is_like_a_chore(const struct change *change, double limit_share)
{
	struct estimate steady = change->new;

	steady.within = change->old.within;
	return change->new.value > (1 + fmax(limit_share, RISE_OF_A_CHORE)) * change->old.value +
					   noise_between(change->old, steady).size;
}

/* Noise that is only guessed is added to the limit, and noise that was measured is a second limit.
 */
static enum verdict judge(const struct change *change, double limit_share, double least_in_whole,
			  bool cost)
{
	double rise = change->new.value - change->old.value;
	double limit = limit_share * fabs(change->old.value);
	double sure_from = change->noise.size + (change->noise.is_of_runs ? 0 : limit);

	if (isnan(rise))
		return isnan(change->old.value) == isnan(change->new.value) ? NOT_COMPARED
		       : isnan(change->old.value)			    ? ADDED
									    : REMOVED;
	if (fabs(rise) <= limit || fabs(rise) < SMALLEST_CHANGE)
		return SAME;
	if (change->old.is_thin || change->new.is_thin)
		return THIN;
	if (cost && fabs(rise) * change->old.in_whole / change->old.value < least_in_whole)
		return MINOR;
	if (fabs(rise) <= sure_from && !is_like_a_chore(change, limit_share))
		return NOISE;
	return !cost ? CHANGED : rise > 0 ? REGRESSION : IMPROVED;
}

static bool is_part_of_whole(const struct change *change)
{
	return change->node && strcmp(change->node->kind, "region") != 0;
}

/* `sum` is per packet of the whole dataplane, so that nodes which see few packets count little. */
static void add_estimate(struct estimate *sum, struct estimate part)
{
	double scale = part.value > 0 ? part.in_whole / part.value : 0;

	if (!sum->runs)
		*sum = (struct estimate){ .runs = part.runs, .is_thin = true };
	sum->value = sum->in_whole += part.in_whole;
	sum->within = hypot(sum->within, scale * part.within);
	sum->between = hypot(sum->between, scale * part.between);
	sum->runs = PERFMON_MIN(sum->runs, part.runs);
	sum->is_thin &= part.is_thin;
}

static void estimate_renamed(const struct comparison *comparison, struct change *renamed)
{
	renamed->old = renamed->new = (struct estimate){ NAN };
	for (const struct change *change = comparison->changes; change < renamed; change++) {
		if (is_part_of_whole(change) && change->verdict == REMOVED)
			add_estimate(&renamed->old, change->old);
		if (is_part_of_whole(change) && change->verdict == ADDED)
			add_estimate(&renamed->new, change->new);
	}
	if (!renamed->old.runs || !renamed->new.runs)
		renamed->old = renamed->new = (struct estimate){ NAN };
}

static void excuse_what_has_moved(struct comparison *comparison)
{
	struct change *end = comparison->changes + comparison->count;
	double gained = 0, saved = 0;

	for (const struct change *change = comparison->changes; change < end; change++) {
		double rise =
			is_part_of_whole(change) ? change->new.in_whole - change->old.in_whole : 0;

		gained += change->verdict == REGRESSION ? rise : 0;
		/* The last change is the sum of those that were added and removed, if there are
		 * both. */
		if (change->verdict == IMPROVED ||
		    (change->verdict >= ADDED && end[-1].verdict == NOT_COMPARED))
			saved -= rise;
	}
	for (struct change *change = comparison->changes;
	     change < end && gained > 0 && saved >= MOVED_SHARE * gained; change++)
		if (change->verdict == REGRESSION && is_part_of_whole(change))
			change->verdict = MOVED;
}

static void add_row(struct comparison *comparison, const struct change *change, const char *key)
{
	struct perfmon_table *table = comparison->table;
	double before = change->old.value, after = change->new.value;

	PERFMON_ADD_ROW(
		table,
		perfmon_text_cell(table, change->node ? change->node->name : "(whole dataplane)"),
		perfmon_text_cell(table, key), perfmon_real(before), perfmon_real(after),
		perfmon_real(100 * (after - before) / fabs(before)),
		perfmon_real(100 * change->noise.size / fabs(before)),
		perfmon_literal(verdict_names[change->verdict]));
}

static void report(struct comparison *comparison, const struct change *change, const json_t *column,
		   bool is_first)
{
	bool cost = is_cost(column), is_compared = change->verdict < ADDED;

	comparison->compared += cost && is_compared;
	comparison->unjudged += cost && is_compared && isnan(change->noise.size);
	comparison->undecided +=
		cost && change->verdict == NOISE && change->new.value > change->old.value;
	comparison->regressions += change->verdict == REGRESSION;
	comparison->has_runs_to_spare |= change->noise.is_of_runs;
	if (change->verdict == NOT_COMPARED || (!is_compared && !(is_first && change->node)))
		return;
	if (comparison->gate.all || (cost && change->verdict != SAME) ||
	    (is_first && !change->node))
		add_row(comparison, change, json_text(column, "key"));
}

static void note_uncompared(struct comparison *comparison, const json_t *column)
{
	if (!is_cost(column))
		return;
	/* One that the user has named is kept, because that is an error. */
	if (!comparison->uncompared ||
	    !perfmon_list_has(comparison->gate.metrics, comparison->uncompared))
		comparison->uncompared = json_text(column, "key");
	comparison->uncompared_count++;
}

/* A metric that is no cost, such as a share or a quantile, has no sum over the nodes. */
static void compare_column(struct comparison *comparison, const json_t *column)
{
	bool simulated = json_is_true(json_object_get(comparison->new.runs->json, "simulated"));
	double limit = comparison->gate.limit_percent / 100, least = 0;
	bool is_first = !comparison->compared && is_cost(column);
	struct change *end = comparison->changes + comparison->count;
	size_t compared = comparison->compared;

	if (!perfmon_matches(comparison->gate.metrics, json_text(column, "key")) ||
	    !(is_cost(column) || comparison->gate.all))
		return;
	if (!run_find_column(comparison->old.runs, column)) {
		note_uncompared(comparison, column);
		return;
	}
	for (struct change *change = comparison->changes; change < end; change++) {
		change->old = estimate_cost(comparison->old, change->node, column);
		change->new = estimate_cost(comparison->new, change->node, column);
		if (change->node == &RENAMED && is_cost(column))
			estimate_renamed(comparison, change);
		change->noise = change->old.runs && change->new.runs
					? noise_between(change->old, change->new)
					: (struct noise){ NAN };
		change->verdict = change->node || is_cost(column)
					  ? judge(change, limit, least, is_cost(column))
					  : NOT_COMPARED;
		if (!change->node && !simulated)
			least = SHARE_OF_LIMIT_IN_WHOLE * limit * change->old.value;
	}
	excuse_what_has_moved(comparison);
	for (const struct change *change = comparison->changes; change < end; change++)
		report(comparison, change, column, is_first);
	if (comparison->compared == compared &&
	    isnan(comparison->changes->old.value) != isnan(comparison->changes->new.value))
		note_uncompared(comparison, column);
}

static bool has_node(struct side side, const struct run_node *node)
{
	for (size_t i = 0; i < side.count; i++)
		if (run_find_node(&side.runs[i], node))
			return true;
	return false;
}

/* Those of `side` that are in no earlier run of it, and not in `listed`. */
static bool list_nodes(struct comparison *comparison, struct side side, struct side listed)
{
	for (size_t run = 0; run < side.count; run++) {
		for (size_t i = 0; i < side.runs[run].node_count; i++) {
			const struct run_node *node = &side.runs[run].nodes[i];

			if (has_node(listed, node) ||
			    has_node((struct side){ side.runs, run }, node))
				continue;
			if (!PERFMON_APPEND(comparison->changes, comparison->count))
				return false;
			comparison->changes[comparison->count - 1].node = node;
		}
	}
	return true;
}

static void describe(const struct comparison *comparison)
{
	const json_t *run = comparison->new.runs->json;
	bool simulated = json_is_true(json_object_get(run, "simulated"));
	struct perfmon_table *table = comparison->table;

	perfmon_table_set(table, "regressions", perfmon_integer(comparison->regressions));
	perfmon_table_set(table, "undecided", perfmon_integer(comparison->undecided));
	perfmon_table_set(table, "limit_percent", perfmon_real(comparison->gate.limit_percent));
	perfmon_table_set(table, "simulated", perfmon_flag(simulated));
	perfmon_table_set(
		table, "simulated_caches",
		perfmon_text_cell(table, simulated ? json_text(run, "simulated_caches") : NULL));
	perfmon_table_note(
		table, "%zu of %zu per-packet costs rose by more than %g%%, beyond their noise.",
		comparison->regressions, comparison->compared, comparison->gate.limit_percent);
	if (comparison->undecided)
		perfmon_table_note(
			table,
			"%zu more rose by that much, but these runs cannot tell that from noise. "
			"%s",
			comparison->undecided,
			comparison->has_runs_to_spare
				? "Record more runs, or use a quieter machine or `perfmonctl run "
				  "--simulate`."
				: "Record three runs or more on each side, each from a new start "
				  "of the program, and compare them with `diff OLD... vs NEW...`.");
	if (comparison->unjudged)
		perfmon_table_note(table,
				   "The noise of %zu is unknown, so the bare limit applies; use "
				   "`perfmonctl record`, with traffic throughout.",
				   comparison->unjudged);
	if (comparison->uncompared)
		perfmon_table_note(table,
				   "Metrics that only one side has measured were not compared: "
				   "%zu, such as %s.",
				   comparison->uncompared_count, comparison->uncompared);
	if (simulated)
		perfmon_table_note(table, "Both sides are simulated, with caches %s.",
				   json_text(run, "simulated_caches"));
	note_other_conditions(table, comparison->old, comparison->new);
}

static bool is_metric_of_both(struct side old, struct side new, const char *pattern)
{
	for (size_t i = 0; i < json_array_size(new.runs->columns); i++) {
		const json_t *column = json_array_get(new.runs->columns, i);

		if (perfmon_matches(pattern, json_text(column, "key")) &&
		    run_find_column(old.runs, column))
			return true;
	}
	return false;
}

static int fail_metric(const char *name, struct perfmon_error *err)
{
	return perfmon_fail(
		err, -EINVAL,
		"'%.80s' is no per-packet cost of both sides; `diff --all` lists their metrics",
		name);
}

/* A misspelt metric in a list must not go unjudged for ever. */
static int check_metrics(struct side old, struct side new, const char *list,
			 struct perfmon_error *err)
{
	char pattern[PERFMON_PATTERN_SIZE];

	while (perfmon_take_pattern(&list, pattern))
		if (!is_metric_of_both(old, new, pattern))
			return fail_metric(pattern, err);
	return 0;
}

int compare_runs(struct side old, struct side new, struct gate gate, struct perfmon_table *table,
		 struct perfmon_error *err)
{
	static const char *const columns[][2] = { { "node", "Node" },
						  { "metric", "Metric" },
						  { "old", "Old" },
						  { "new", "New" },
						  { "change_percent", "Change %" },
						  { "noise_percent", "Noise %" },
						  { "verdict", "Verdict" } };
	struct comparison comparison = { old, new, gate, table };
	int rc = check_comparable(old, new, err);

	if (!rc)
		rc = check_metrics(old, new, gate.metrics, err);

	if (rc)
		return rc;
	comparison.gate.limit_percent =
		isnan(gate.limit_percent) ? DEFAULT_LIMIT_PERCENT : gate.limit_percent;
	for (size_t i = 0; i < PERFMON_COUNT_OF(columns); i++)
		perfmon_table_add_field(table, columns[i][0], columns[i][1]);
	bool are_listed = PERFMON_APPEND(comparison.changes, comparison.count) &&
			  list_nodes(&comparison, new, (struct side){ 0 }) &&
			  list_nodes(&comparison, old, new) &&
			  PERFMON_APPEND(comparison.changes, comparison.count);

	if (are_listed)
		comparison.changes[comparison.count - 1].node = &RENAMED;

	/* Costs come first, so that the first row is the whole dataplane's. */
	for (size_t i = 0, count = json_array_size(new.runs->columns); are_listed && i < 2 * count;
	     i++)
		if (is_cost(json_array_get(new.runs->columns, i % count)) == (i < count))
			compare_column(&comparison, json_array_get(new.runs->columns, i % count));
	for (size_t i = 0; i < json_array_size(old.runs->columns); i++) {
		const json_t *column = json_array_get(old.runs->columns, i);

		if (!run_find_column(new.runs, column) &&
		    perfmon_matches(gate.metrics, json_text(column, "key")))
			note_uncompared(&comparison, column);
	}
	free(comparison.changes);
	if (!are_listed)
		return perfmon_fail_memory(err);
	/* A gate that compared nothing must not pass. */
	if (comparison.uncompared && perfmon_list_has(gate.metrics, comparison.uncompared))
		return fail_metric(comparison.uncompared, err);
	if (!comparison.compared && gate.metrics)
		return fail_metric(gate.metrics, err);
	if (!comparison.compared)
		return perfmon_fail(
			err, -EINVAL,
			"cannot compare: the runs have no per-packet cost in common "
			"(%.80s and %.80s); record both with the same bundles, under traffic",
			json_text(old.runs->json, "bundle"), json_text(new.runs->json, "bundle"));
	describe(&comparison);
	return 0;
}
