/*
 * Groups of one kind take turns, in slices. Each run gets an equal share of those, however many
 * groups it has. A change of turn on the PMU interrupts each worker twice, so slices are as long as
 * the runs can bear.
 */
#include "collect/internal.h"

#include "pmu/simulator.h"

#include <math.h>

enum {
	TURNS_IN_A_HORIZON = 2 * PERFMON_REPLICATES
};

static const double SHORTEST_SLICE = 0.005, LONGEST_SLICE = 0.1;
/* Simulation is so slow that a short slice would end before the first walk did. */
static const double SIMULATED_SLICE = 0.2;

static size_t slice;
static double slice_ends;

/* Finds a run's groups that want turns, and returns how many there are. */
static size_t groups_of(const struct perfmon_subscription *run, size_t core,
			enum perfmon_group_kind kind, const struct perfmon_shared_group **found)
{
	const struct perfmon_plan *plan = &run->plan->cores[core];
	size_t count = 0;

	for (size_t i = 0; i < plan->group_count; i++)
		if (run->groups[core][i] && plan->groups[i].bundles & run->plan->counting &&
		    perfmon_group_kind(plan->groups[i].spec.method) == kind)
			found[count++] = run->groups[core][i];
	return count;
}

static size_t count_runs(const struct perfmon_subscription *all, enum perfmon_group_kind kind)
{
	size_t count = 0;

	for (; all; all = all->next)
		count += all->plan->rates[kind].word != 0;
	return count;
}

/* The run whose slice it is, or NULL. */
static const struct perfmon_subscription *owner_of_slice(const struct perfmon_subscription *all,
							 enum perfmon_group_kind kind)
{
	for (size_t skip = slice % PERFMON_MAX(count_runs(all, kind), 1U); all; all = all->next)
		if (all->plan->rates[kind].word && !skip--)
			break;
	return all;
}

/* With no target, on the first type of core. */
static const struct perfmon_shared_group *group_of_slice(const struct perfmon_subscription *all,
							 enum perfmon_group_kind kind,
							 const struct perfmon_target *target)
{
	const struct perfmon_subscription *owner = owner_of_slice(all, kind);
	const struct perfmon_shared_group *own[PERFMON_MAX_RUN_GROUPS];
	size_t count =
		owner ? groups_of(owner, target ? perfmon_target_core(target, owner) : 0, kind, own)
		      : 0;

	return count ? own[slice / PERFMON_MAX(count_runs(all, kind), 1U) % count] : NULL;
}

void perfmon_slices_apply(const struct perfmon_subscription *all, struct perfmon_target *target)
{
	PERFMON_EACH_KIND(kind) {
		const struct perfmon_shared_group *shared = group_of_slice(all, kind, target);
		struct perfmon_target_group *open = shared ? target->groups[shared->id] : NULL;

		perfmon_target_switch(target, kind, open ? &open->group : NULL);
	}
}

/* How many slices pass until each of a run's groups has had one. */
static size_t slices_in_cycle(const struct perfmon_subscription *all,
			      const struct perfmon_subscription *run)
{
	const struct perfmon_shared_group *own[PERFMON_MAX_RUN_GROUPS];
	size_t most = 0;

	for (size_t core = 0; core < run->plan->core_count; core++) {
		PERFMON_EACH_KIND(kind) {
			size_t slices = count_runs(all, kind) * groups_of(run, core, kind, own);

			most = PERFMON_MAX(most, slices);
		}
	}
	return most;
}

/* A run with no horizon may be shown at any time, so its slices grow with its age. */
static double slice_seconds(const struct perfmon_subscription *all)
{
	double seconds = INFINITY;

	for (const struct perfmon_subscription *run = all; run; run = run->next) {
		double age =
			(double)(perfmon_ticks() - run->started_ticks) / perfmon_ticks_per_second();
		size_t cycle = slices_in_cycle(all, run);

		if (cycle > 1)
			seconds = fmin(seconds, fmin(LONGEST_SLICE,
						     (run->horizon > 0 ? run->horizon : age) /
							     (double)(TURNS_IN_A_HORIZON * cycle)));
	}
	return fmax(seconds, perfmon_simulating() ? SIMULATED_SLICE : SHORTEST_SLICE);
}

static void next_slice(struct perfmon_subscription *all)
{
	slice++;
	PERFMON_EACH_KIND(kind) {
		const struct perfmon_subscription *owner = owner_of_slice(all, kind);
		const struct perfmon_shared_group *shared = group_of_slice(all, kind, NULL);

		for (struct perfmon_subscription *run = all; run; run = run->next)
			run->lent_slices[kind] += run != owner && run->plan->rates[kind].word &&
						  !perfmon_groups_include(run->groups[0], shared);
	}
	for (size_t record = 0; record < PERFMON_MAX_THREADS; record++)
		if (perfmon_targets[record])
			perfmon_slices_apply(all, perfmon_targets[record]);
}

double perfmon_slices_tick(struct perfmon_subscription *all, double now)
{
	if (now < slice_ends)
		return slice_ends;
	double seconds = slice_seconds(all);

	if (isfinite(seconds))
		next_slice(all);
	/* Slices vary, so that they do not keep step with a periodic load. */
	slice_ends = now + (0.5 + perfmon_scatter(now)) * seconds;
	return slice_ends;
}

void perfmon_slices_restart(void)
{
	slice_ends = 0;
}
