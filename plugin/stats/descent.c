#include "stats/descent.h"

#include "base/text.h"
#include "bundle/registry.h"

#include <math.h>

/* The keys that a rule may be under, or for the top a mark that no key can have. */
static const char *parents_of(const struct perfmon_finding *rule)
{
	return rule->under ?: "-";
}

static bool applies(const struct perfmon_compiled_bundle *compiled, size_t rule, const char *parent)
{
	const struct perfmon_finding *source = &compiled->bundle->findings[rule];

	return source->is_bottleneck && perfmon_list_has(parents_of(source), parent) &&
	       perfmon_finding_is_countable(compiled, rule);
}

static bool can_continue(const struct perfmon_compiled_bundle *compiled, const char *parent)
{
	for (size_t rule = 0; !compiled->unavailable && rule < compiled->bundle->finding_count;
	     rule++)
		if (applies(compiled, rule, parent))
			return true;
	return false;
}

static bool planned_can_continue(const struct perfmon_planned_bundle *planned, const char *parent)
{
	return !planned->problem.code && can_continue(planned->compiled, parent);
}

static bool unplanned_can_continue(struct perfmon_bundle *bundle, const struct perfmon_core *core,
				   const char *parent)
{
	struct perfmon_compiled_bundle *compiled =
		perfmon_bundle_compile(bundle, core, false, &(struct perfmon_error){ 0 });
	bool can = compiled && can_continue(compiled, parent);

	perfmon_compiled_free(compiled);
	return can;
}

/* The plan's bundle count if it has none of that name. */
static size_t find_planned(const struct perfmon_plan *plan, const char *name)
{
	size_t index = 0;

	while (index < plan->bundle_count &&
	       strcmp(plan->bundles[index].compiled->bundle->name, name) != 0)
		index++;
	return index;
}

/* The first of a rule's `next` bundles that has more to say on this CPU, or NULL. */
static const char *choose_next(const struct perfmon_plan *plan, const struct perfmon_finding *rule)
{
	for (const char *rest = rule->next; rest && *(rest += strspn(rest, " \t,"));) {
		size_t length = strcspn(rest, " \t,");
		char name[PERFMON_MAX_BUNDLE_NAME + 2];

		perfmon_copy_text(name, PERFMON_MIN(sizeof(name), length + 1), rest);
		rest += length;
		struct perfmon_bundle *bundle = perfmon_registry_find(name, NULL);

		if (!bundle)
			continue;
		size_t index = find_planned(plan, bundle->name);

		if (index < plan->bundle_count
			    ? planned_can_continue(&plan->bundles[index], rule->key)
			    : unplanned_can_continue(bundle, plan->core, rule->key))
			return bundle->name;
	}
	return NULL;
}

/* The first rule under `parent` that holds, or the bundle's count of findings. */
static size_t first_true(struct perfmon_figures *figures, const char *parent)
{
	const struct perfmon_compiled_bundle *compiled = figures->bundle->compiled;
	size_t rule = 0;

	while (rule < compiled->bundle->finding_count &&
	       !(applies(compiled, rule, parent) &&
		 fabs(perfmon_figures_evaluate(figures, &compiled->findings[rule].when)) > 0))
		rule++;
	return rule;
}

/* Where there is no top-down, only `auto` starts from other bundles. */
static size_t find_root(const struct perfmon_run_plan *run, const struct perfmon_plan *plan,
			const char **parent)
{
	size_t bundle = 0;

	*parent = "-";
	if (run->descends && !planned_can_continue(&plan->bundles[0], *parent))
		*parent = PERFMON_AUTO;
	while (bundle < plan->bundle_count &&
	       !planned_can_continue(&plan->bundles[bundle], *parent))
		bundle++;
	return bundle;
}

void perfmon_descend(const struct perfmon_run_plan *run, const struct perfmon_row *row,
		     struct perfmon_descent *descent)
{
	const struct perfmon_plan *plan = row->view->plan;
	struct perfmon_figures figures;
	const char *parent;

	*descent = (struct perfmon_descent){ 0 };
	for (size_t bundle = find_root(run, plan, &parent);
	     bundle < plan->bundle_count && descent->step_count < PERFMON_MOST_STEPS;) {
		const struct perfmon_bundle *source = plan->bundles[bundle].compiled->bundle;

		perfmon_figures_load(&figures, row, bundle, PERFMON_ALL_REPLICATES);
		if (!perfmon_figures_suffice(&figures)) {
			descent->next = source->name;
			descent->next_in_run = 1U << bundle;
			return;
		}
		size_t rule = first_true(&figures, parent);

		descent->next = NULL;
		if (rule == source->finding_count)
			return;
		descent->steps[descent->step_count++] =
			(struct perfmon_descent_step){ bundle, rule };
		parent = source->findings[rule].key;
		if (planned_can_continue(&plan->bundles[bundle], parent))
			continue;
		descent->next = choose_next(plan, &source->findings[rule]);
		bundle = descent->next ? find_planned(plan, descent->next) : plan->bundle_count;
	}
}
