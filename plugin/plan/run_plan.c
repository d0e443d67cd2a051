/* From the options of `perfmon start` to a plan for each type of core. */
#include "plan/plan.h"

#include "plan/choice.h"
#include "pmu/reader.h"

enum {
	TIMED_READINGS = 5
};

/* A native rdpmc takes about 10 ns, and one that a hypervisor traps 300 or more. */
static const double TRAPPED_READ_SECONDS = 100e-9;
/* In percent of a worker: for counters that are slow to read, and for samples of the clock. */
static const double SLOW_READ_BUDGET = 2, CLOCK_BUDGET = 0.1, SMALLEST_BUDGET = 0.01;
static const double SHORTEST_INTERVAL = 0.01, LONGEST_SECONDS = 1e9;

static bool out_of_range(double value, double least, double most)
{
	return value != 0 && !(value >= least && value <= most);
}

static int check_settings(const struct perfmon_settings *settings, struct perfmon_error *err)
{
	if (settings->every && settings->budget != 0)
		return perfmon_fail(
			err, -EINVAL,
			"every and budget both say how much to measure; give one of them");
	if (settings->every > PERFMON_MAX_EVERY)
		return perfmon_fail(err, -EINVAL, "every must be 1 to %d", PERFMON_MAX_EVERY);
	if (out_of_range(settings->budget, SMALLEST_BUDGET, 100))
		return perfmon_fail(err, -EINVAL, "budget must be %g to 100 percent",
				    SMALLEST_BUDGET);
	if (out_of_range(settings->interval, SHORTEST_INTERVAL, LONGEST_SECONDS))
		return perfmon_fail(err, -EINVAL, "interval must be %g to %g seconds",
				    SHORTEST_INTERVAL, LONGEST_SECONDS);
	if (out_of_range(settings->duration, 1e-9, LONGEST_SECONDS))
		return perfmon_fail(err, -EINVAL, "duration must be above 0 and at most %g seconds",
				    LONGEST_SECONDS);
	return 0;
}

/* On a hybrid CPU a bundle may start if one type of core can count it. */
static int plan_bundle(struct perfmon_run_plan *run, struct perfmon_bundle *bundle,
		       struct perfmon_error *err)
{
	const struct perfmon_error *problem = NULL;
	bool can_run = false;

	for (struct perfmon_plan *plan = run->cores; plan < run->cores + run->core_count; plan++) {
		int rc = perfmon_plan_add(plan, bundle, err);

		if (rc)
			return rc;
		problem = problem ?: &plan->bundles[plan->bundle_count - 1].problem;
		can_run |= !plan->bundles[plan->bundle_count - 1].problem.code;
	}
	if (can_run || !problem || run->descends)
		return 0;
	return perfmon_fail(err, problem->code, "bundle %s cannot run: %s", bundle->name,
			    problem->text);
}

/* For the functions that perfmon_on_core() runs. */
struct job {
	struct perfmon_plan *plan;
	struct perfmon_planned_group *planned;
	struct perfmon_error *err;
};

static bool is_on_pmu(const struct perfmon_planned_group *group)
{
	return group->spec.method == PERFMON_READ_COUNTERS ||
	       group->spec.method == PERFMON_READ_METRICS;
}

/* The administrator can turn user-space reads off at any time, so each run asks once. */
static int fall_back_to_system_calls(void *argument)
{
	const struct job *job = argument;
	struct perfmon_plan *plan = job->plan;
	size_t first = 0;

	while (first < plan->group_count && !is_on_pmu(&plan->groups[first]))
		first++;
	if (first == plan->group_count)
		return 0;
	int work = perfmon_user_reads_work(plan->groups[first].spec.events[0], job->err);

	if (work)
		return PERFMON_MIN(work, 0);
	for (size_t i = first; i < plan->group_count; i++)
		if (is_on_pmu(&plan->groups[i]))
			plan->groups[i].spec.method = PERFMON_READ_SYSCALL;
	return 0;
}

static int time_reading(void *argument)
{
	const struct job *job = argument;
	struct perfmon_group_spec spec = job->planned->spec;
	uint64_t values[PERFMON_MAX_GROUP_EVENTS], fastest = UINT64_MAX;
	struct perfmon_group group;

	spec.pinned = true;
	int rc = perfmon_group_open(&group, &spec, PERFMON_THIS_THREAD, job->err);

	if (rc)
		return rc;
	perfmon_group_switch(&group, true);
	for (int attempt = 0; attempt < TIMED_READINGS; attempt++) {
		uint64_t start = perfmon_ticks();

		perfmon_group_read(&group, values);
		uint64_t took = perfmon_ticks() - start;

		fastest = PERFMON_MIN(fastest, took);
	}
	job->planned->reading_ticks = (double)fastest;
	perfmon_group_close(&group);
	return 0;
}

static bool reads_are_slow(const struct perfmon_planned_group *group)
{
	double seconds_each =
		group->reading_ticks / perfmon_ticks_per_second() / (double)group->spec.count;
	enum perfmon_read_method method = group->spec.method;

	return method == PERFMON_READ_SYSCALL || method == PERFMON_READ_METRICS ||
	       (method == PERFMON_READ_COUNTERS && seconds_each > TRAPPED_READ_SECONDS);
}

struct survey {
	bool has_clock, has_groups[PERFMON_GROUP_KINDS], slow_reads;
};

static int survey_groups(struct perfmon_run_plan *run, struct perfmon_plan *plan,
			 struct survey *survey, struct perfmon_error *err)
{
	size_t groups[PERFMON_GROUP_KINDS] = { 0 };
	int rc = perfmon_on_core(plan->core, fall_back_to_system_calls,
				 &(struct job){ plan, NULL, err });

	for (size_t i = 0; i < plan->group_count && !rc; i++) {
		struct perfmon_planned_group *group = &plan->groups[i];

		run->needs_pmu |= group->spec.events[0]->class == PERFMON_EVENT_HARDWARE;
		if (run->type != PERFMON_TYPE_NODE)
			continue;
		rc = perfmon_on_core(plan->core, time_reading, &(struct job){ plan, group, err });
		groups[perfmon_group_kind(group->spec.method)] += !perfmon_times_nodes(plan, group);
		survey->slow_reads |= reads_are_slow(group);
	}
	survey->has_clock |= plan->clock != NULL;
	PERFMON_EACH_KIND(kind) {
		survey->has_groups[kind] |= groups[kind] > 0;
		run->takes_slices[kind] |= groups[kind] > 1;
	}
	return rc;
}

static void choose_rates(struct perfmon_run_plan *run, const struct perfmon_settings *settings,
			 const struct survey *survey)
{
	bool given = settings->every || settings->budget > 0;
	int kinds = survey->has_groups[PERFMON_ON_PMU] + survey->has_groups[PERFMON_IN_WORDS];
	/* The clock and each kind of group share a budget that the user gave. */
	double part = settings->budget / PERFMON_MAX(kinds + survey->has_clock, 1);

	run->budget_by_default = !given && survey->slow_reads;
	run->budget = settings->budget;
	if (run->budget_by_default)
		run->budget = SLOW_READ_BUDGET;
	else if (!given && survey->has_clock && !kinds)
		run->budget = CLOCK_BUDGET;
	run->every = run->budget > 0 ? 0 : settings->every ?: 1;
	PERFMON_EACH_KIND(kind)
		if (survey->has_groups[kind])
			run->rates[kind] = perfmon_rate_of(given ? settings->every : 1, part);
	if (run->budget_by_default)
		run->rates[PERFMON_ON_PMU] = perfmon_rate_of(0, SLOW_READ_BUDGET);
	if (survey->has_clock)
		run->clock_rate = perfmon_rate_of(settings->every, given ? part : CLOCK_BUDGET);
}

int perfmon_run_plan_make(struct perfmon_run_plan *run, const struct perfmon_settings *settings,
			  struct perfmon_error *err)
{
	const struct perfmon_cpu *cpu = perfmon_cpu();
	struct perfmon_choice choice = { 0 };
	struct survey survey = { 0 };
	int rc = check_settings(settings, err);

	if (!rc)
		rc = perfmon_choose(run, settings, &choice, err);
	if (!rc && (settings->every || settings->budget > 0) && run->type != PERFMON_TYPE_NODE)
		rc = perfmon_fail(err, -EINVAL,
				  "every and budget thin out a graph's walks, so they go with type "
				  "node only");
	for (; run->core_count < cpu->core_count; run->core_count++)
		run->cores[run->core_count] =
			(struct perfmon_plan){ .core = &cpu->cores[run->core_count],
					       .type = run->type,
					       .keeps_apart = run->descends };
	run->shown = run->counting = run->descends ? 1 : (uint32_t)((1ULL << choice.count) - 1);
	for (size_t i = 0; i < choice.count; i++) {
		if (!rc)
			rc = plan_bundle(run, choice.bundles[i], err);
		perfmon_bundle_release(choice.bundles[i]);
	}
	for (size_t i = 0; i < run->core_count && !rc; i++) {
		perfmon_plan_place(&run->cores[i]);
		rc = survey_groups(run, &run->cores[i], &survey, err);
	}
	if (!rc && run->arena.failed)
		rc = perfmon_fail_memory(err);
	choose_rates(run, settings, &survey);
	return rc;
}

void perfmon_run_plan_free(struct perfmon_run_plan *run)
{
	for (size_t i = 0; i < run->core_count; i++)
		perfmon_plan_free(&run->cores[i]);
	perfmon_arena_free(&run->arena);
}
