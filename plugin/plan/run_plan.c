#include "base/clock.h"
#include "base/text.h"
#include "bundle/registry.h"
#include "collect/calibrate.h"
#include "datapath/regions.h"
#include "engine/engine.h"
#include "pmu/preemption.h"
#include "pmu/simulator.h"
#include "run/run.h"

/* A native rdpmc takes about 10 ns, and one that a hypervisor traps 300 or more. */
static const double TRAPPED_READ_SECONDS = 100e-9;
static const double DEFAULT_BUDGET = 2, SMALLEST_BUDGET = 0.01;
static const double SHORTEST_INTERVAL = 0.01, LONGEST_SECONDS = 1e9;

struct choice {
	size_t count;
	struct perfmon_bundle *bundles[PERFMON_MAX_RUN_BUNDLES];
};

static bool outside(double value, double least, double most)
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
	if (outside(settings->budget, SMALLEST_BUDGET, 100))
		return perfmon_fail(err, -EINVAL, "budget must be %g to 100 percent",
				    SMALLEST_BUDGET);
	if (outside(settings->interval, SHORTEST_INTERVAL, LONGEST_SECONDS))
		return perfmon_fail(err, -EINVAL, "interval must be %g to %g seconds",
				    SHORTEST_INTERVAL, LONGEST_SECONDS);
	if (outside(settings->duration, 1e-9, LONGEST_SECONDS))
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

static int choose_bundles(struct perfmon_run *run, const struct perfmon_settings *settings,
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

		rc = events ? perfmon_bundle_check(events, err) ?: add_bundle(choice, events, err)
			    : err->code;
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

static int choose_type(struct perfmon_run *run, const char *given, const struct choice *choice,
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
static int plan_bundle(struct perfmon_run *run, struct perfmon_bundle *bundle,
		       struct perfmon_error *err)
{
	const struct perfmon_error *problem = NULL;
	bool can_run = false;

	for (struct perfmon_plan *plan = run->plans; plan < run->plans + run->plan_count; plan++) {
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

static bool reads_are_dear(const struct perfmon_planned_group *group)
{
	double seconds_each = group->calibration.reading_ticks / perfmon_ticks_per_second() /
			      (double)group->spec.count;
	enum perfmon_read_method method = group->spec.method;

	return method == PERFMON_READ_SYSCALL || method == PERFMON_READ_METRICS ||
	       (method == PERFMON_READ_COUNTERS && seconds_each > TRAPPED_READ_SECONDS);
}

static int prepare_probes(struct perfmon_run *run, bool rate_given, struct perfmon_error *err)
{
	struct perfmon_rehearsal rehearsal = { .host = perfmon_engine.host, .err = err };
	size_t most_groups = 0;
	int rc = 0;

	for (size_t i = 0; i < run->plan_count && !rc; i++) {
		rehearsal.plan = &run->plans[i];
		rc = perfmon_time_readings(&rehearsal);
		most_groups = PERFMON_MAX(most_groups, run->plans[i].group_count);
		for (size_t group = 0; group < run->plans[i].group_count; group++) {
			run->budget_by_default |=
				!rate_given && reads_are_dear(&run->plans[i].groups[group]);
			if (run->plans[i].groups[group].spec.method == PERFMON_READ_CLOCK)
				perfmon_preemption_detectable();
		}
	}
	run->budget = run->budget_by_default ? DEFAULT_BUDGET : run->budget;
	rehearsal.on_budget = run->budget > 0;
	rehearsal.thinned = run->every > 1 || run->budget > 0;
	run->layout.replicates = rehearsal.thinned || most_groups > 1 ? PERFMON_REPLICATES : 1;
	/* A borrowed time would include what the regions inside the node cost. */
	run->borrows = rehearsal.borrows =
		perfmon_engine.host->lends_clock && run->layout.replicates == 1 &&
		!perfmon_regions_exist() && run->plans[0].group_count &&
		run->plans[0].groups[0].spec.method == PERFMON_READ_CLOCK;
	for (size_t i = 0; i < run->plan_count && !rc; i++) {
		rehearsal.plan = &run->plans[i];
		rc = perfmon_calibrate(&rehearsal);
	}
	return rc;
}

int perfmon_run_plan(struct perfmon_run *run, const struct perfmon_settings *settings,
		     struct perfmon_error *err)
{
	const struct perfmon_cpu *cpu = perfmon_cpu();
	bool rate_given = settings->every || settings->budget != 0;
	struct choice choice = { 0 };
	int rc = check_settings(settings, err) ?: choose_bundles(run, settings, &choice, err) ?: choose_type(run, settings->type, &choice, err);

	if (!rc && rate_given && run->type != PERFMON_TYPE_NODE)
		rc = perfmon_fail(err, -EINVAL,
				  "every and budget thin out a graph's walks, so they go with type "
				  "node only");
	run->every = settings->every ?: 1;
	run->budget = settings->budget;
	run->interval = settings->interval;
	run->duration = settings->duration;
	run->layout.replicates = 1;
	for (; run->plan_count < cpu->core_count; run->plan_count++)
		run->plans[run->plan_count] =
			(struct perfmon_plan){ .core = &cpu->cores[run->plan_count],
					       .type = run->type };
	for (size_t i = 0; i < choice.count; i++) {
		rc = rc ?: plan_bundle(run, choice.bundles[i], err);
		perfmon_bundle_release(choice.bundles[i]);
	}
	if (!rc && run->type == PERFMON_TYPE_NODE) {
		perfmon_simulator_switch(true);
		rc = prepare_probes(run, rate_given, err);
	}
	for (size_t i = 0; i < run->plan_count; i++)
		perfmon_plan_place(&run->plans[i], &run->layout);
	return rc ?: run->arena.failed ? perfmon_fail_memory(err) : 0;
}
