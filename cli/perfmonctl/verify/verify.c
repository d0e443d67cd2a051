/* Running the checks, and judging them. */
#include "cli/perfmonctl/verify/verify.h"

#include "base/text.h"
#include "pmu/cpu.h"

#include <math.h>
#include <string.h>

/* The checks run by workload, so that each footprint is made once. They are shown by bundle. */
struct verification {
	const struct perfmon_table *bundles;
	struct perfmon_table *report;
	struct measurement *results; /* for each check */
	size_t passed, failed, skipped;
};

static const char *text_of(const struct perfmon_table *bundles, size_t row, const char *key)
{
	return perfmon_cell_text(perfmon_table_field(bundles, row, key));
}

/* The finest type that a bundle counts with, or NULL if it cannot run. */
static const char *type_to_check(const struct perfmon_table *bundles, const char *name)
{
	for (size_t row = 0; row < bundles->row_count; row++) {
		const char *types = text_of(bundles, row, "types");

		if (!strcmp(text_of(bundles, row, "name"), name) &&
		    !*text_of(bundles, row, "reason"))
			return perfmon_list_has(types, "node")	   ? "node"
			       : perfmon_list_has(types, "thread") ? "thread"
								   : "system";
	}
	return NULL;
}

static void run_workload(struct verification *verification, enum workload_id workload, int cpu)
{
	struct footprint footprint = { 0 };
	struct perfmon_error problem = { 0 };
	bool made = false;

	for (const struct check *check = checks; check->bundle; check++) {
		struct measurement *result = &verification->results[check - checks];
		const char *type = type_to_check(verification->bundles, check->bundle);

		if (check->workload != workload || !type)
			continue;
		if (!made)
			footprint_make(&footprint, workload, cpu, &problem);
		made = true;
		*result =
			(struct measurement){ NAN, NAN, .cannot_count = true, .problem = problem };
		if (!problem.code && check->in_next_cache && !footprint.fits_next_cache)
			perfmon_fail(&result->problem, -ENOSPC,
				     "the next cache is not known to hold it");
		if (!result->problem.code)
			measure(check, type, &footprint, result);
	}
	footprint_free(&footprint);
}

static const char *describe_check(struct perfmon_arena *arena, const struct check *check)
{
	static const char *const figures[] = { [AS_SHOWN] = "",
					       [PER_UNIT] = ", for each",
					       [RATE_PER_UNIT] = ", for each",
					       [IN_NANOSECONDS] = ", to its length",
					       [LINES_PER_UNIT] = ", to its size" };
	static const char *const references[] = { [BOUNDS] = "",
						  [OTHER_SHARES] = "",
						  [SHORTER_BATCHES] = ", short batches to long",
						  [READ_BY_KERNEL] = ", read() to own reads",
						  [TAKING_TURNS] = ", in turns to alone" };

	return perfmon_arena_printf(arena, "%s of %s%s%s", check->metric,
				    workloads[check->workload].name, figures[check->figure],
				    references[check->reference]);
}

static const char *describe_bounds(struct perfmon_arena *arena, const struct check *check,
				   double low)
{
	if (isnan(low))
		return "the largest";
	if (isinf(check->high))
		return perfmon_arena_printf(arena, check->rivals ? "over %.3g" : "%g or more", low);
	return low == check->high ? perfmon_arena_printf(arena, "%g", low)
				  : perfmon_arena_printf(arena, "%.3g to %.4g", low, check->high);
}

static const char *judge(const struct check *check, const struct measurement *result, double low)
{
	if (isnan(result->value))
		return result->cannot_count ? "skipped" : result->stands_still ? "dead" : "FAILED";
	if (result->value == 0 && (low > 0 || check->rivals))
		return "dead";
	return result->value >= low && result->value <= check->high ? "ok" : "FAILED";
}

static void add_verdict(struct verification *verification, const struct check *check)
{
	const struct measurement *result = &verification->results[check - checks];
	struct perfmon_table *report = verification->report;
	double low = check->rivals ? result->largest_rival : check->low;
	const char *verdict = judge(check, result, low),
		   *what = describe_check(&report->arena, check);
	const char *detail = isnan(result->value) ? result->problem.text : NULL;

	++*(!strcmp(verdict, "ok")	  ? &verification->passed
	    : !strcmp(verdict, "skipped") ? &verification->skipped
					  : &verification->failed);
	PERFMON_ADD_ROW(report, perfmon_literal(check->bundle), perfmon_literal(what),
			perfmon_literal(describe_bounds(&report->arena, check, low)),
			perfmon_real(result->value), perfmon_literal(verdict),
			perfmon_text_cell(report, detail), perfmon_literal(check->metric),
			perfmon_real(low), perfmon_real(check->high));
	if (detail)
		perfmon_table_note(report, "%s, %s: %s.", check->bundle, what, detail);
}

static bool has_checks(const struct perfmon_table *bundles, size_t row)
{
	const struct check *check = checks;

	while (check->bundle && strcmp(check->bundle, text_of(bundles, row, "name")) != 0)
		check++;
	return check->bundle && !*text_of(bundles, row, "reason");
}

static void add_skipped(struct verification *verification, size_t row)
{
	const char *reason = text_of(verification->bundles, row, "reason");
	struct perfmon_table *report = verification->report;

	verification->skipped++;
	PERFMON_ADD_ROW(
		report, perfmon_text_cell(report, text_of(verification->bundles, row, "name")),
		perfmon_literal(*reason ? "it cannot run here" : "no workload has a known answer"),
		perfmon_absent(), perfmon_absent(), perfmon_literal("skipped"),
		perfmon_text_cell(report, *reason ? reason : NULL), perfmon_absent(),
		perfmon_absent(), perfmon_absent());
}

static void add_columns(struct perfmon_table *report)
{
	perfmon_table_add_field(report, "bundle", "Bundle");
	perfmon_table_add_field(report, "check", "Check");
	perfmon_table_add_field(report, "expected", "Expected");
	perfmon_table_add_column(report,
				 (struct perfmon_column){ "measured", "Measured", .decimals = 4 });
	perfmon_table_add_field(report, "verdict", "Verdict");
	perfmon_table_add_field(report, "detail", NULL);
	perfmon_table_add_field(report, "metric", NULL);
	perfmon_table_add_field(report, "low", NULL);
	perfmon_table_add_field(report, "high", NULL);
}

int verify_bundles(const struct perfmon_table *bundles, struct perfmon_table *report,
		   struct perfmon_error *err)
{
	size_t count = 0;
	int cpu = host_start(err);

	if (cpu < 0)
		return cpu;
	while (checks[count].bundle)
		count++;
	struct verification verification = {
		bundles, report,
		perfmon_arena_alloc(&report->arena, count * sizeof(struct measurement))
	};

	if (!verification.results)
		return perfmon_fail_memory(err);
	for (enum workload_id workload = 0; workload < WORKLOADS; workload++)
		run_workload(&verification, workload, cpu);
	add_columns(report);
	for (const struct check *check = checks; check->bundle; check++)
		if (type_to_check(bundles, check->bundle))
			add_verdict(&verification, check);
	for (size_t row = 0; row < bundles->row_count; row++)
		if (!has_checks(bundles, row))
			add_skipped(&verification, row);
	for (size_t i = 0; i < bundles->note_count; i++)
		perfmon_table_note(report, "%s", bundles->notes[i]);
	if (perfmon_cpu()->core_count > 1)
		perfmon_table_note(report,
				   "This checked only %s cores. For the others, start it with "
				   "`taskset -c CPU`.",
				   perfmon_cpu()->cores[perfmon_cpu_core_at(cpu)].uarch->name);
	describe_for_report(report);
	perfmon_table_set(report, "passed", perfmon_flag(!verification.failed));
	perfmon_table_note(
		report, "%zu passed, %zu failed, %zu skipped.%s", verification.passed,
		verification.failed, verification.skipped,
		verification.failed
			? " Do not trust the bundles that failed here. For a bug report, attach "
			  "the output of `perfmonctl --format json doctor --verify`."
			: "");
	return (int)verification.failed;
}
