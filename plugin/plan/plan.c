/*
 * What fits on a PMU depends on constraints, the NMI watchdog and other users, so groups are found
 * by trying them. The events of a metric stay together where they can.
 */
#include "plan/plan.h"

#include "analysis/cost.h"
#include "pmu/uncore.h"

#include <stdlib.h>

struct packed_group {
	struct perfmon_group_spec spec;
	uint32_t events; /* of the compiled bundle, a bit for each */
};

struct packing {
	const struct perfmon_plan *plan;
	struct perfmon_compiled_bundle *compiled;
	size_t count;
	struct packed_group groups[PERFMON_MAX_BUNDLE_EVENTS];
	struct perfmon_error failure; /* the latest */
	int fatal;
};

/* The events among `events` that could share a group with the first of them. */
static uint32_t companions(const struct packing *packing, uint32_t events)
{
	const struct perfmon_compiled_event *all = packing->compiled->events;
	const struct perfmon_event *first = &all[__builtin_ctz(events)].event;
	uint32_t found = events & -events;

	for (size_t i = 0; i < packing->compiled->event_count; i++)
		found |= (uint32_t)perfmon_plan_may_mix(&all[i].event, first, packing->plan->type)
			 << i;
	return found & events;
}

static void add_event(struct packed_group *group, const struct perfmon_compiled_bundle *compiled,
		      size_t index)
{
	if (group->events & 1U << index)
		return;
	group->events |= 1U << index;

	group->spec.events[group->spec.count++] = &compiled->events[index].event;
}

static void make_group(const struct packing *packing, uint32_t events, struct packed_group *group)
{
	const struct perfmon_compiled_bundle *compiled = packing->compiled;
	bool has_metrics = false;

	for (size_t i = 0; i < compiled->event_count; i++)
		has_metrics |= events & 1U << i &&
			       perfmon_event_metric_byte(&compiled->events[i].event) >= 0;
	*group = (struct packed_group){ .spec.hybrid = packing->plan->core->hybrid };
	/* SLOTS must lead a group that has PERF_METRICS events. */
	for (size_t i = 0; i < compiled->event_count && has_metrics && !group->events; i++)
		if (perfmon_event_is_slots(&compiled->events[i].event))
			add_event(group, compiled, i);
	for (size_t i = 0; i < compiled->event_count; i++)
		if (events & 1U << i)
			add_event(group, compiled, i);
	group->spec.method = perfmon_plan_method(&compiled->events[__builtin_ctz(events)].event,
						 packing->plan->type);
	if (has_metrics && group->spec.method == PERFMON_READ_COUNTERS)
		group->spec.method = PERFMON_READ_METRICS;
}

static int try_group(struct packing *packing, uint32_t events, struct packed_group *group)
{
	struct perfmon_error *err = &packing->failure;

	if ((size_t)__builtin_popcount(events) > perfmon_plan_most_events(packing->plan))
		return perfmon_fail(err, -ENOSPC, "too many events for one group");
	make_group(packing, events, group);
	const struct perfmon_event *first = group->spec.events[0];

	if (!first)
		return 0;
	if (group->spec.method == PERFMON_READ_NOTHING)
		return perfmon_fail(err, -ENODEV, "%s counts only with type %s", first->name,
				    first->class == PERFMON_EVENT_UNCORE ? "system" : "node");
	if (first->class == PERFMON_EVENT_UNCORE)
		return perfmon_uncore_try(first, err);
	return perfmon_group_try(&group->spec, err);
}

/* Whether the events count together. Trouble that is not about the events ends the planning. */
static bool fits(struct packing *packing, uint32_t events, struct packed_group *into)
{
	struct packed_group group;

	if (packing->fatal)
		return false;
	int rc = try_group(packing, events, &group);

	if (rc && rc != -ENODEV && rc != -EACCES && rc != -ENOSPC)
		packing->fatal = rc;
	if (!rc && into)
		*into = group;
	return !rc;
}

static bool place_together(struct packing *packing, size_t first_group, uint32_t events)
{
	for (size_t i = first_group; i < packing->count; i++)
		if (!(events & ~packing->groups[i].events))
			return true;
	for (size_t i = first_group; i < packing->count; i++)
		if (fits(packing, packing->groups[i].events | events, &packing->groups[i]))
			return true;
	if (packing->count == PERFMON_COUNT_OF(packing->groups) ||
	    !fits(packing, events, &packing->groups[packing->count]))
		return false;
	packing->count++;
	return true;
}

static uint32_t usable_events(const struct perfmon_compiled_bundle *compiled)
{
	uint32_t usable = 0;

	for (size_t i = 0; i < compiled->event_count; i++)
		usable |= compiled->events[i].code ? 0 : 1U << i;
	return usable;
}

/* The events of a metric, if all of them can be had. */
static uint32_t needs(const struct perfmon_compiled_bundle *compiled, size_t metric)
{
	uint32_t events = perfmon_formula_events(&compiled->metrics[metric]);

	return compiled->metrics[metric].undefined || events & ~usable_events(compiled) ? 0
											: events;
}

static uint32_t all_needs(const struct perfmon_compiled_bundle *compiled)
{
	uint32_t events = 0;

	for (size_t i = 0; i < compiled->bundle->metric_count; i++)
		events |= needs(compiled, i);
	return events;
}

static void rule_out_uncountable(struct packing *packing, uint32_t events)
{
	struct perfmon_compiled_bundle *compiled = packing->compiled;

	for (size_t i = 0; i < compiled->event_count; i++) {
		if (!(events & 1U << i) || fits(packing, 1U << i, NULL))
			continue;
		compiled->events[i].code = packing->failure.code;
		compiled->events[i].problem =
			perfmon_arena_copy(&compiled->arena, packing->failure.text);
	}
}

static void pack_companions(struct packing *packing, uint32_t events)
{
	const struct perfmon_compiled_bundle *compiled = packing->compiled;
	size_t first_group = packing->count;

	if (place_together(packing, first_group, events))
		return;
	rule_out_uncountable(packing, events);
	events &= all_needs(compiled);
	for (size_t i = 0; i < compiled->bundle->brace_count; i++)
		if (compiled->bundle->braces[i] & events)
			place_together(packing, first_group, compiled->bundle->braces[i] & events);
	/* The largest metrics first: the smaller ones are often part of them. */
	for (int size = __builtin_popcount(events); size > 0; size--)
		for (size_t i = 0; i < compiled->bundle->metric_count; i++)
			if (__builtin_popcount(needs(compiled, i) & events) == size)
				place_together(packing, first_group, needs(compiled, i) & events);
	for (; events; events &= events - 1)
		place_together(packing, first_group, events & -events);
}

/* A KVM guest has no fixed counter for slots, but a general one counts the same. */
static void replace_missing_slots(struct packing *packing)
{
	for (size_t i = 0; i < packing->compiled->event_count; i++) {
		struct perfmon_event *event = &packing->compiled->events[i].event, general;

		if (!perfmon_event_is_slots(event) || fits(packing, 1U << i, NULL) ||
		    perfmon_event_resolve(packing->plan->core, "TOPDOWN.SLOTS_P", &general, NULL))
			continue;
		general.user = event->user;
		general.kernel = event->kernel;
		*event = general;
	}
}

static int pack(void *argument)
{
	struct packing *packing = argument;

	replace_missing_slots(packing);

	for (uint32_t left = packing->compiled->unavailable ? 0 : all_needs(packing->compiled);
	     left;) {
		uint32_t events = companions(packing, left);

		pack_companions(packing, events);
		left &= ~events & all_needs(packing->compiled);
	}
	return packing->fatal;
}

static bool has_problem_events(const struct perfmon_compiled_bundle *compiled)
{
	return (size_t)__builtin_popcount(usable_events(compiled)) != compiled->event_count;
}

static void find_problem(const struct packing *packing, struct perfmon_error *problem)
{
	const struct perfmon_compiled_bundle *compiled = packing->compiled;
	const struct perfmon_bundle *bundle = compiled->bundle;
	bool shows_something = false;

	for (size_t i = 0; i < bundle->metric_count; i++)
		shows_something |= needs(compiled, i) && !bundle->metrics[i].hidden;
	const char *restriction = perfmon_cpu_restriction(perfmon_cpu());

	if (compiled->unavailable) {
		perfmon_fail(problem, -ENODEV, "%s",
			     perfmon_cpu()->old_kernel ? restriction : compiled->unavailable);
		return;
	}
	if (shows_something && !(bundle->strict && has_problem_events(compiled)))
		return;
	if (restriction)
		perfmon_fail(problem, -ENODEV, "%s", restriction);
	else
		perfmon_fail(problem, -ENODEV,
			     "it has no events for this CPU (%s); `show perfmon bundle` lists "
			     "those that do",
			     packing->plan->core->uarch->name);
	for (size_t i = compiled->event_count; i--;)
		if (compiled->events[i].problem)
			perfmon_fail(problem, compiled->events[i].code, "%s",
				     compiled->events[i].problem);
}

static int pack_variant(const struct perfmon_plan *plan, struct perfmon_bundle *bundle,
			bool metrics_register, struct packing *packing, struct perfmon_error *err)
{
	packing->plan = plan;
	packing->compiled = perfmon_bundle_compile(bundle, plan->core, metrics_register, err);
	if (!packing->compiled)
		return err->code;
	if (perfmon_on_core(plan->core, pack, packing))
		return perfmon_fail(err, packing->fatal, "%s", packing->failure.text);
	return 0;
}

static bool uses_metrics_register(const struct packing *packing)
{
	for (size_t i = 0; i < packing->count; i++)
		for (size_t j = 0; j < packing->groups[i].spec.count; j++)
			if (perfmon_event_metric_byte(packing->groups[i].spec.events[j]) >= 0)
				return !has_problem_events(packing->compiled);
	return false;
}

struct sharing {
	struct perfmon_plan *plan;
	const struct packing *packing;
	struct perfmon_error *err;
};

static int share_groups(void *argument)
{
	const struct sharing *job = argument;
	int rc = 0;

	for (size_t i = 0; i < job->packing->count && !rc; i++)
		rc = perfmon_plan_share(job->plan, &job->packing->groups[i].spec, job->err);
	return rc;
}

static int add_packing(struct perfmon_plan *plan, struct packing *packing,
		       struct perfmon_error *err)
{
	struct perfmon_planned_bundle *planned = &plan->bundles[plan->bundle_count++];

	*planned = (struct perfmon_planned_bundle){ .compiled = packing->compiled,
						    .first_use = plan->use_count };
	find_problem(packing, &planned->problem);
	packing->compiled = NULL;
	if (planned->problem.code)
		return 0;
	return perfmon_on_core(plan->core, share_groups, &(struct sharing){ plan, packing, err });
}

int perfmon_plan_add(struct perfmon_plan *plan, struct perfmon_bundle *bundle,
		     struct perfmon_error *err)
{
	struct packing *general = calloc(2, sizeof(*general));

	if (!general)
		return perfmon_fail_memory(err);
	struct packing *metrics = general + 1, *chosen = general;
	int rc = pack_variant(plan, bundle, false, general, err);

	/* PERF_METRICS has 8 bits: enough for a thread, and for a node only a second choice. */
	if (!rc && plan->core->has_metrics &&
	    (plan->type != PERFMON_TYPE_NODE || general->count != 1 ||
	     has_problem_events(general->compiled))) {
		rc = pack_variant(plan, bundle, true, metrics, err);
		if (!rc && uses_metrics_register(metrics))
			chosen = metrics;
	}
	if (!rc)
		rc = add_packing(plan, chosen, err);
	perfmon_compiled_free(general->compiled);
	perfmon_compiled_free(metrics->compiled);
	free(general);
	return rc;
}

void perfmon_plan_place(struct perfmon_plan *plan)
{
	for (size_t i = 0; i < plan->group_count; i++) {
		struct perfmon_planned_group *group = &plan->groups[i];

		group->sums_at = plan->row_words;
		if (perfmon_times_nodes(plan, group)) {
			plan->clock = group;
			plan->row_words += sizeof(struct perfmon_time_sums) / sizeof(uint64_t);
		} else {
			plan->row_words += (uint32_t)perfmon_group_sums_words(group->spec.count);
		}
	}
}

void perfmon_plan_free(struct perfmon_plan *plan)
{
	while (plan->bundle_count)
		perfmon_compiled_free(plan->bundles[--plan->bundle_count].compiled);
	free(plan->groups);
	plan->groups = NULL;
	plan->group_count = 0;
}

int perfmon_plan_check(struct perfmon_bundle *bundle, enum perfmon_type type,
		       struct perfmon_error *err)
{
	const struct perfmon_cpu *cpu = perfmon_cpu();
	int rc = -ENODEV;

	for (size_t i = 0; i < cpu->core_count && rc; i++) {
		struct perfmon_plan plan = { .core = &cpu->cores[i], .type = type };

		rc = perfmon_plan_add(&plan, bundle, err);
		if (!rc) {
			*err = plan.bundles[0].problem;
			rc = err->code;
		}
		perfmon_plan_free(&plan);
	}
	return rc;
}

int perfmon_on_core(const struct perfmon_core *core, int (*work)(void *), void *argument)
{
	cpu_set_t home, there;

	if (!core->hybrid || sched_getaffinity(0, sizeof(home), &home))
		return work(argument);
	/* Our own CPUs keep off the workers; only if none is of this type must we disturb one. */
	CPU_AND(&there, &home, &core->cpus);
	sched_setaffinity(0, sizeof(there), CPU_COUNT(&there) ? &there : &core->cpus);
	int rc = work(argument);

	sched_setaffinity(0, sizeof(home), &home);
	return rc;
}
