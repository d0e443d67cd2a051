/* Bundles whose events fit on the PMU together share one group, and so need no turns. */
#include "plan/plan.h"

enum {
	MOST_ON_BOTH_CORE_TYPES = 6
};

enum perfmon_read_method perfmon_plan_method(const struct perfmon_event *event,
					     enum perfmon_type type)
{
	return perfmon_read_method_for(event, type == PERFMON_TYPE_NODE,
				       type == PERFMON_TYPE_SYSTEM);
}

bool perfmon_plan_may_mix(const struct perfmon_event *a, const struct perfmon_event *b,
			  enum perfmon_type type)
{
	return a->class != PERFMON_EVENT_UNCORE && b->class != PERFMON_EVENT_UNCORE &&
	       a->class != PERFMON_EVENT_CLOCK &&
	       perfmon_plan_method(a, type) == perfmon_plan_method(b, type) &&
	       (a->class == PERFMON_EVENT_HARDWARE) == (b->class == PERFMON_EVENT_HARDWARE);
}

size_t perfmon_plan_most_events(const struct perfmon_plan *plan)
{
	return plan->core->hybrid ? MOST_ON_BOTH_CORE_TYPES : PERFMON_MAX_GROUP_EVENTS - 1;
}

/* The group's count if the event is not in it. */
static size_t place_of(const struct perfmon_group_spec *group, const struct perfmon_event *event)
{
	size_t place = 0;

	while (place < group->count && !perfmon_events_equal(group->events[place], event))
		place++;
	return place;
}

/* Adds the events that `to` lacks. False if they are too many, or of another kind. */
static bool add_events(const struct perfmon_plan *plan, struct perfmon_group_spec *to,
		       const struct perfmon_group_spec *from)
{
	for (size_t i = 0; i < from->count; i++) {
		if (place_of(to, from->events[i]) < to->count)
			continue;
		if (to->count >= perfmon_plan_most_events(plan) ||
		    !perfmon_plan_may_mix(to->events[0], from->events[i], plan->type))
			return false;
		to->events[to->count++] = from->events[i];
	}
	return to->method == from->method;
}

/* The group that has to grow least to take in `spec`, which it has then done; or NULL. */
static struct perfmon_planned_group *join_group(struct perfmon_plan *plan,
						const struct perfmon_group_spec *spec)
{
	for (size_t growth = 0; growth <= spec->count && !plan->keeps_apart; growth++) {
		for (size_t i = 0; i < plan->group_count; i++) {
			struct perfmon_planned_group *group = &plan->groups[i];
			struct perfmon_group_spec joined = group->spec;

			if (!add_events(plan, &joined, spec) ||
			    joined.count != group->spec.count + growth ||
			    (growth && perfmon_group_try(&joined, NULL)))
				continue;
			group->spec = joined;
			return group;
		}
	}
	return NULL;
}

int perfmon_plan_share(struct perfmon_plan *plan, const struct perfmon_group_spec *spec,
		       struct perfmon_error *err)
{
	struct perfmon_planned_bundle *bundle = &plan->bundles[plan->bundle_count - 1];

	if (plan->use_count == PERFMON_MAX_RUN_GROUPS)
		return perfmon_fail(err, -E2BIG,
				    "these bundles need more than %d groups of events; start fewer",
				    PERFMON_MAX_RUN_GROUPS);
	struct perfmon_planned_group *group = join_group(plan, spec);

	if (!group) {
		group = PERFMON_APPEND(plan->groups, plan->group_count);
		if (!group)
			return perfmon_fail_memory(err);
		group->spec = *spec;
	}
	struct perfmon_group_use *use = &plan->uses[plan->use_count++];

	*use = (struct perfmon_group_use){ .group = (size_t)(group - plan->groups) };
	group->bundles |= 1U << (plan->bundle_count - 1);
	bundle->use_count++;
	for (size_t event = 0; event < bundle->compiled->event_count; event++) {
		for (size_t i = 0; i < spec->count; i++) {
			if (spec->events[i] != &bundle->compiled->events[event].event)
				continue;
			use->events |= 1U << event;
			use->places[event] = (uint8_t)place_of(&group->spec, spec->events[i]);
		}
	}
	return 0;
}

static bool formulas_alike(const struct perfmon_formula *a, const struct perfmon_formula *b)
{
	bool alike = a->count == b->count;

	for (size_t i = 0; alike && i < a->count; i++)
		alike = a->steps[i].operation == b->steps[i].operation &&
			a->steps[i].variable == b->steps[i].variable &&
			a->steps[i].number == b->steps[i].number;
	return alike;
}

bool perfmon_plans_alike(const struct perfmon_plan *a, const struct perfmon_plan *b)
{
	bool alike = a->use_count == b->use_count && a->row_words == b->row_words;

	for (size_t i = 0; alike && i < a->use_count; i++)
		alike = a->uses[i].group == b->uses[i].group &&
			a->uses[i].events == b->uses[i].events &&
			!memcmp(a->uses[i].places, b->uses[i].places, sizeof(a->uses[i].places));
	for (size_t i = 0; alike && i < a->bundle_count; i++) {
		const struct perfmon_compiled_bundle *one = a->bundles[i].compiled,
						     *other = b->bundles[i].compiled;

		for (size_t metric = 0; alike && metric < one->bundle->metric_count; metric++)
			alike = formulas_alike(&one->metrics[metric].formula,
					       &other->metrics[metric].formula);
	}
	return alike;
}
