/* From the options of `perfmon start` to a plan for each type of core. */
#include "plan/plan.h"

#include "base/text.h"
#include "bundle/registry.h"
#include "pmu/reader.h"

enum {
	TIMED_READINGS = 5
};

/* A native rdpmc takes about 10 ns, and one that a hypervisor traps 300 or more. */
static const double TRAPPED_READ_SECONDS = 100e-9;
/* In percent of a worker: for counters that are slow to read, and for samples of the clock. */
static const double SLOW_READ_BUDGET = 2, CLOCK_BUDGET = 0.1, SMALLEST_BUDGET = 0.01;
static const double SHORTEST_INTERVAL = 0.01, LONGEST_SECONDS = 1e9;

struct choice {
	size_t count;
	struct perfmon_bundle *bundles[PERFMON_MAX_RUN_BUNDLES];
};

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

static int add_bundle(struct choice *choice, struct perfmon_bundle *bundle,
		      struct perfmon_error *err)
{
	for (size_t i = 0; i < choice->count; i++)
		if (choice->bundles[i] == bundle)
			return 0;
	if (choice->count == PERFMON_MAX_RUN_BUNDLES)
		return perfmon_fail(err, -E2BIG, "a run takes at most %d bundles; start fewer",
				    PERFMON_MAX_RUN_BUNDLES);
	choice->bundles[choice->count++] = bundle;
	bundle->references++;
	return 0;
}

static int choose_bundles(struct perfmon_run_plan *run, const struct perfmon_settings *settings,
			  struct choice *choice, struct perfmon_error *err)
{
	char *rest = (char *)perfmon_arena_copy(&run->arena, settings->bundles);
	int rc = run->arena.failed ? perfmon_fail_memory(err) : 0;

	while (rest && !rc) {
		const char *name = perfmon_trim(strsep(&rest, ","));

		if (!*name)
			continue;
		struct perfmon_bundle *bundle = perfmon_registry_find(name, err);

		if (!bundle)
			return err->code;
		rc = add_bundle(choice, bundle, err);
		if (!rc)
			run->name = run->name ? perfmon_arena_printf(&run->arena, "%s,%s",
								     run->name, bundle->name)
					      : perfmon_arena_copy(&run->arena, bundle->name);
	}
	if (!rc && settings->events && *settings->events) {
		struct perfmon_bundle *events = perfmon_bundle_of_events(settings->events, err);

		if (!events)
			return err->code;
		rc = perfmon_bundle_check(events, err);
		if (!rc)
			rc = add_bundle(choice, events, err);
		run->name = run->name ? perfmon_arena_printf(&run->arena, "%s,events", run->name)
				      : "events";
		perfmon_bundle_release(events);
	}
	return rc;
}

static int fail_type(const struct perfmon_bundle *bundle, enum perfmon_type type,
		     struct perfmon_error *err)
{
	struct perfmon_buffer valid = { 0 };

	perfmon_bundle_list_types(bundle, " or ", &valid);
	int rc = perfmon_fail(err, -EINVAL,
			      "please specify a valid type: %s counts with type %s, not %s",
			      bundle->name, perfmon_buffer_text(&valid), perfmon_type_names[type]);

	perfmon_buffer_free(&valid);
	return rc;
}

static int choose_type(struct perfmon_run_plan *run, const char *given, const struct choice *choice,
		       struct perfmon_error *err)
{
	unsigned common = ~0U;

	if (!choice->count)
		return perfmon_fail(err, -EINVAL,
				    "please specify bundle name; `show perfmon bundle` lists them");

	for (size_t i = 0; i < choice->count; i++)
		common &= choice->bundles[i]->types;
	run->type = choice->bundles[0]->default_type;
	if (common && !(common & 1U << run->type))
		run->type = (enum perfmon_type)__builtin_ctz(common);
	if (given)
		run->type = perfmon_type_named(given);
	if (run->type == PERFMON_TYPES)
		return perfmon_fail(err, -EINVAL,
				    "please specify a valid type: node, thread or system");
	for (size_t i = 0; i < choice->count; i++)
		if (!(choice->bundles[i]->types & 1U << run->type))
			return fail_type(choice->bundles[i], run->type, err);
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
	if (can_run || !problem)
		return 0;
	return perfmon_fail(err, problem->code, "bundle %s cannot run: %s", bundle->name,
			    problem->text);
}

struct timing_job {
	struct perfmon_planned_group *planned;
	struct perfmon_error *err;
};

static int time_reading(void *argument)
{
	const struct timing_job *job = argument;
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
	bool has_clock, has_counters, slow_reads;
};

static int survey_groups(struct perfmon_run_plan *run, struct perfmon_plan *plan,
			 struct survey *survey, struct perfmon_error *err)
{
	size_t counter_groups = 0;
	int rc = 0;

	for (size_t i = 0; i < plan->group_count && !rc; i++) {
		struct perfmon_planned_group *group = &plan->groups[i];

		run->needs_pmu |= group->spec.events[0]->class == PERFMON_EVENT_HARDWARE;
		if (run->type != PERFMON_TYPE_NODE)
			continue;
		rc = perfmon_on_core(plan->core, time_reading, &(struct timing_job){ group, err });
		counter_groups += !perfmon_times_nodes(plan, group);
		survey->slow_reads |= reads_are_slow(group);
	}
	survey->has_clock |= plan->clock != NULL;
	survey->has_counters |= counter_groups > 0;
	run->takes_slices |= counter_groups > 1;
	return rc;
}

static void choose_rates(struct perfmon_run_plan *run, const struct perfmon_settings *settings,
			 const struct survey *survey)
{
	bool given = settings->every || settings->budget > 0;
	/* The clock and the counters share a budget that the user gave. */
	double part = given && survey->has_clock && survey->has_counters ? 0.5 : 1;

	run->budget_by_default = !given && survey->slow_reads;
	run->budget = settings->budget;
	if (run->budget_by_default)
		run->budget = SLOW_READ_BUDGET;
	else if (!given && survey->has_clock && !survey->has_counters)
		run->budget = CLOCK_BUDGET;
	run->every = run->budget > 0 ? 0 : settings->every ?: 1;
	if (survey->has_counters)
		run->counter_rate = perfmon_rate_of(run->every, part * run->budget);
	if (survey->has_clock)
		run->clock_rate =
			perfmon_rate_of(settings->every, given ? part * run->budget : CLOCK_BUDGET);
}

int perfmon_run_plan_make(struct perfmon_run_plan *run, const struct perfmon_settings *settings,
			  struct perfmon_error *err)
{
	const struct perfmon_cpu *cpu = perfmon_cpu();
	struct choice choice = { 0 };
	struct survey survey = { 0 };
	int rc = check_settings(settings, err);

	if (!rc)
		rc = choose_bundles(run, settings, &choice, err);
	if (!rc)
		rc = choose_type(run, settings->type, &choice, err);
	if (!rc && (settings->every || settings->budget > 0) && run->type != PERFMON_TYPE_NODE)
		rc = perfmon_fail(err, -EINVAL,
				  "every and budget thin out a graph's walks, so they go with type "
				  "node only");
	for (; run->core_count < cpu->core_count; run->core_count++)
		run->cores[run->core_count] =
			(struct perfmon_plan){ .core = &cpu->cores[run->core_count],
					       .type = run->type };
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
