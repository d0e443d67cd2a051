#include "plan/choice.h"

#include "base/text.h"
#include "bundle/registry.h"
#include "pmu/simulator.h"

static int add_bundle(struct perfmon_choice *choice, struct perfmon_bundle *bundle,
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
			  struct perfmon_choice *choice, struct perfmon_error *err)
{
	char *rest = (char *)perfmon_arena_copy(&run->arena, settings->bundles);
	int rc = run->arena.failed ? perfmon_fail_memory(err) : 0;

	while (rest && !rc) {
		const char *name = perfmon_trim(strsep(&rest, ","));

		if (!*name)
			continue;
		struct perfmon_bundle *bundle = perfmon_registry_find(name, err);

		if (!bundle && !strcasecmp(name, PERFMON_AUTO)) {
			run->descends = true;
			continue;
		}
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

static int choose_type(struct perfmon_run_plan *run, const char *given,
		       const struct perfmon_choice *choice, struct perfmon_error *err)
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

/* The first of these that can run is where a descent starts. */
static int choose_root(struct perfmon_choice *choice, struct perfmon_error *err)
{
	static const char *const roots[] = { "topdown-lvl1", "stall", "inst-and-clock" };

	if (perfmon_simulating())
		return perfmon_fail(
			err, -ENODEV,
			"callgrind does not model the pipeline; use bundle `cache-hierarchy`");
	for (size_t i = 0; i < PERFMON_COUNT_OF(roots); i++) {
		struct perfmon_bundle *root = perfmon_registry_find(roots[i], err);

		if (root && !perfmon_plan_check(root, PERFMON_TYPE_NODE, err))
			return add_bundle(choice, root, err);
	}
	return err->code;
}

static int add_named(struct perfmon_run_plan *run, struct perfmon_choice *choice, const char *names,
		     struct perfmon_error *err)
{
	int rc = 0;

	for (char *rest = (char *)perfmon_arena_copy(&run->arena, names); rest && !rc;) {
		struct perfmon_bundle *bundle = perfmon_registry_find(strsep(&rest, " \t,"), NULL);

		if (bundle && bundle->types & 1U << PERFMON_TYPE_NODE)
			rc = add_bundle(choice, bundle, err);
	}
	return rc;
}

/* The root, and all that its bottlenecks can lead to. */
static int choose_descent(struct perfmon_run_plan *run, const struct perfmon_settings *settings,
			  struct perfmon_choice *choice, struct perfmon_error *err)
{
	if (choice->count ||
	    (settings->type && perfmon_type_named(settings->type) != PERFMON_TYPE_NODE))
		return perfmon_fail(err, -EINVAL,
				    "bundle auto chooses its own bundles, of type node; give it no "
				    "other bundle, events or type");
	run->name = PERFMON_AUTO;
	run->type = PERFMON_TYPE_NODE;
	int rc = choose_root(choice, err);

	for (size_t i = 0; i < choice->count; i++)
		for (size_t rule = 0; rule < choice->bundles[i]->finding_count && !rc; rule++)
			rc = add_named(run, choice, choice->bundles[i]->findings[rule].next, err);
	if (rc)
		perfmon_error_prefix(err, "bundle auto cannot run: ");
	return rc;
}

int perfmon_choose(struct perfmon_run_plan *run, const struct perfmon_settings *settings,
		   struct perfmon_choice *choice, struct perfmon_error *err)
{
	int rc = choose_bundles(run, settings, choice, err);

	if (rc)
		return rc;
	return run->descends ? choose_descent(run, settings, choice, err)
			     : choose_type(run, settings->type, choice, err);
}
