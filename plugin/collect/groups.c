/* Runs that count the same events share one group. */
#include "collect/internal.h"

#include <stdlib.h>

static struct perfmon_shared_group *shared_groups[PERFMON_MAX_GROUPS];

static bool counts_the_same(const struct perfmon_shared_group *shared,
			    const struct perfmon_core *core, const struct perfmon_group_spec *spec)
{
	bool same = shared->core == core && shared->spec.method == spec->method &&
		    shared->spec.count == spec->count;

	for (size_t i = 0; same && i < spec->count; i++)
		same = perfmon_events_equal(&shared->events[i], spec->events[i]);
	return same;
}

bool perfmon_groups_include(struct perfmon_shared_group *const *groups,
			    const struct perfmon_shared_group *shared)
{
	for (size_t i = 0; i < PERFMON_MAX_RUN_GROUPS; i++)
		if (groups[i] == shared)
			return true;
	return false;
}

/* The groups of one run stay apart, so that each batch is in at most one of them. */
static int get_group(const struct perfmon_plan *plan, size_t index,
		     struct perfmon_shared_group **groups, struct perfmon_error *err)
{
	const struct perfmon_group_spec *spec = &plan->groups[index].spec;
	size_t free_id = PERFMON_MAX_GROUPS;

	for (size_t id = PERFMON_MAX_GROUPS; id--;) {
		if (!shared_groups[id]) {
			free_id = id;
		} else if (counts_the_same(shared_groups[id], plan->core, spec) &&
			   !perfmon_groups_include(groups, shared_groups[id])) {
			groups[index] = shared_groups[id];
			shared_groups[id]->users++;
			return 0;
		}
	}
	if (free_id == PERFMON_MAX_GROUPS)
		return perfmon_fail(err, -E2BIG,
				    "the runs in progress need more than %d groups of events, the "
				    "limit; let one end",
				    PERFMON_MAX_GROUPS);
	struct perfmon_shared_group *shared = calloc(1, sizeof(*shared));

	if (!shared)
		return perfmon_fail_memory(err);
	*shared = (struct perfmon_shared_group){ free_id, 1, plan->core, *spec };
	for (size_t i = 0; i < spec->count; i++) {
		shared->events[i] = *spec->events[i];
		shared->spec.events[i] = &shared->events[i];
	}
	groups[index] = shared_groups[free_id] = shared;
	return 0;
}

int perfmon_groups_get(struct perfmon_subscription *subscription, struct perfmon_error *err)
{
	const struct perfmon_run_plan *run = subscription->plan;
	int rc = 0;

	for (size_t core = 0; core < run->core_count; core++) {
		const struct perfmon_plan *plan = &run->cores[core];

		for (size_t i = 0; i < plan->group_count && !rc; i++)
			if (!perfmon_times_nodes(plan, &plan->groups[i]) &&
			    plan->groups[i].bundles & run->counting &&
			    !subscription->groups[core][i])
				rc = get_group(plan, i, subscription->groups[core], err);
	}
	return rc;
}

static void put_group(struct perfmon_shared_group *shared)
{
	if (!shared || --shared->users)
		return;
	for (size_t record = 0; record < PERFMON_MAX_THREADS; record++)
		if (perfmon_targets[record])
			perfmon_target_close_group(perfmon_targets[record], shared->id);
	shared_groups[shared->id] = NULL;
	free(shared);
}

void perfmon_groups_put(struct perfmon_subscription *subscription)
{
	for (size_t core = 0; core < PERFMON_MAX_CORE_TYPES; core++)
		for (size_t i = 0; i < PERFMON_MAX_RUN_GROUPS; i++)
			put_group(subscription->groups[core][i]);
	memset(subscription->groups, 0, sizeof(subscription->groups));
}

int perfmon_groups_open(const struct perfmon_subscription *subscription,
			struct perfmon_target *target, struct perfmon_error *err)
{
	struct perfmon_shared_group *const *groups =
		subscription->groups[perfmon_target_core(target, subscription)];
	int rc = 0;

	for (size_t i = 0; i < PERFMON_MAX_RUN_GROUPS && !rc; i++)
		if (groups[i] && !target->groups[groups[i]->id])
			rc = perfmon_target_open_group(target, groups[i]->id, &groups[i]->spec,
						       target->thread->tid, err);
	return rc;
}

union perfmon_rate perfmon_denser_rate(union perfmon_rate one, union perfmon_rate other)
{
	if (!one.every || (other.every && other.every < one.every))
		one.every = other.every;
	one.share_x65536 = one.every == 1 ? 0 : PERFMON_MAX(one.share_x65536, other.share_x65536);
	return one;
}

static union perfmon_rate rate_for(const struct perfmon_subscription *all,
				   const struct perfmon_shared_group *shared)
{
	union perfmon_rate rate = { 0 };

	for (; all; all = all->next)
		for (size_t core = 0; core < all->plan->core_count; core++)
			if (perfmon_groups_include(all->groups[core], shared))
				rate = perfmon_denser_rate(
					rate,
					all->plan->rates[perfmon_group_kind(shared->spec.method)]);
	return rate;
}

static int calibrate_if_due(struct perfmon_shared_group *shared,
			    struct perfmon_conditions conditions, struct perfmon_error *err)
{
	const struct perfmon_conditions *old = &shared->calibrated_for;

	conditions.on_budget = shared->rate.share_x65536;
	if (old->hook_mode == conditions.hook_mode && old->timing == conditions.timing &&
	    old->on_budget == conditions.on_budget && old->words == conditions.words &&
	    old->words_on_budget == conditions.words_on_budget)
		return 0;
	int rc = perfmon_calibrate_group(&shared->spec, shared->core, conditions, &shared->overhead,
					 err);

	if (!rc)
		shared->calibrated_for = conditions;
	return rc;
}

int perfmon_groups_configure(struct perfmon_subscription *all, struct perfmon_conditions conditions,
			     struct perfmon_error *err)
{
	int rc = 0;

	for (size_t id = 0; id < PERFMON_MAX_GROUPS; id++) {
		struct perfmon_shared_group *shared = shared_groups[id];

		if (shared)
			shared->rate = rate_for(all, shared);
		if (shared && shared->spec.method == PERFMON_READ_WORDS) {
			conditions.words = shared->spec.count;
			conditions.words_on_budget = shared->rate.share_x65536;
		}
	}
	for (size_t id = 0; id < PERFMON_MAX_GROUPS && !rc; id++)
		if (shared_groups[id])
			rc = calibrate_if_due(shared_groups[id], conditions, err);
	for (; all; all = all->next)
		for (size_t core = 0; core < all->plan->core_count; core++)
			for (size_t i = 0; i < PERFMON_MAX_RUN_GROUPS; i++)
				if (all->groups[core][i])
					memcpy(all->plan->cores[core].groups[i].overhead,
					       all->groups[core][i]->overhead.batch,
					       sizeof(all->groups[core][i]->overhead.batch));
	return rc;
}

void perfmon_groups_apply(struct perfmon_target *target)
{
	for (size_t id = 0; id < PERFMON_MAX_GROUPS; id++) {
		if (!target->groups[id])
			continue;
		struct perfmon_probe_group *group = &target->groups[id]->group;
		const int64_t *from = (const int64_t *)&shared_groups[id]->overhead;

		PERFMON_STORE(group->rate.word, shared_groups[id]->rate.word);
		for (size_t i = 0; i < sizeof(group->overhead) / sizeof(*from); i++)
			PERFMON_STORE(((int64_t *)&group->overhead)[i], from[i]);
	}
}

void perfmon_groups_forget(void)
{
	memset(shared_groups, 0, sizeof(shared_groups));
}
