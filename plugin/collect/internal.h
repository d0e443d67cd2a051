/* What the files of the collector share. */
#pragma once

#include "collect/collect.h"
#include "pmu/uncore.h"

/* targets.c: a target is a thread's probe, with the control side's notes on it. */

struct perfmon_target_group {
	struct perfmon_rcu_head rcu;
	struct perfmon_probe_group group;
};

struct perfmon_target {
	struct perfmon_rcu_head rcu;
	struct perfmon_thread *thread;
	bool is_spare;	   /* published for a thread that has not come yet */
	size_t node_count; /* that it has room for */
	int core;	   /* the type of core that the thread runs on, or negative */
	struct perfmon_error core_problem;
	struct perfmon_target_group *groups[PERFMON_MAX_GROUPS]; /* by a shared group's id */

	/* copy.c: what its sources have brought in, and each node's counts at the latest copy. */
	union perfmon_batches brought_in;
	struct perfmon_node_array counted;

	/* cpu_time.c */
	struct perfmon_thread_clocks started, last, baseline;
	int64_t off_cpu, waiting;
	long sleeps;
	uint64_t waited_ns, cpu_ns;

	struct perfmon_probe probe __attribute__((aligned(PERFMON_CACHE_LINE)));
};

/* By the index of the thread's record. */
extern struct perfmon_target *perfmon_targets[PERFMON_MAX_THREADS];

/* It only counts until it is given a rate or a group. NULL if memory ran out. */
struct perfmon_target *perfmon_target_create(struct perfmon_thread *thread);

/* Makes room for `nodes` nodes; with `timing`, also for their times, from now on. */
bool perfmon_target_grow(struct perfmon_target *target, size_t nodes, bool timing);

/* Makes the worker read its settings again. */
void perfmon_target_next_period(struct perfmon_target *target, bool swap_banks);

/* The same, and each node gets a sample. */
void perfmon_target_next_round(struct perfmon_target *target, bool swap_banks);

/* For one that no thread can be using. */
void perfmon_target_destroy(struct perfmon_target *target);

/* Unpublishes it. It is destroyed once its thread is known to be done with it. */
void perfmon_target_retire(struct perfmon_target *target);

int perfmon_target_open_group(struct perfmon_target *target, size_t id,
			      const struct perfmon_group_spec *spec, pid_t tid,
			      struct perfmon_error *err);
void perfmon_target_close_group(struct perfmon_target *target, size_t id);

/* Gives the turn of its kind to a group, or to none. The worker follows at its next call. */
void perfmon_target_switch(struct perfmon_target *target, enum perfmon_group_kind kind,
			   struct perfmon_probe_group *group);

/* The plan that a subscription has for the target's type of core. */
static inline size_t perfmon_target_core(const struct perfmon_target *target,
					 const struct perfmon_subscription *subscription)
{
	return subscription->plan->needs_pmu ? (size_t)PERFMON_MAX(target->core, 0) : 0;
}

/* cpu_time.c: a thread's time on and off the CPU, as the kernel counts it. */

/* From now, or for a spare from when its thread registered. */
void perfmon_cpu_time_start(struct perfmon_target *target);

/* Gives the worker a recent baseline for its own checks. */
void perfmon_cpu_time_tick(struct perfmon_target *target);

/* Fills in a view's seconds, and with `off_cpu` its time asleep and waiting. */
void perfmon_cpu_time_read(struct perfmon_target *target, bool off_cpu, struct perfmon_view *view);

/* calibrate.c: measuring the probe itself, on a dummy thread and nodes that do nothing. */

/* What the probe's cost depends on. */
struct perfmon_conditions {
	unsigned hook_mode;
	bool timing, on_budget;
	bool words_on_budget;
	size_t words; /* in the group of words that is read beside it */
};

struct perfmon_timing_overhead {
	double dispatch, region, region_cost; /* ticks */
};

int perfmon_calibrate_group(const struct perfmon_group_spec *spec, const struct perfmon_core *core,
			    struct perfmon_conditions conditions, struct perfmon_overhead *overhead,
			    struct perfmon_error *err);
int perfmon_calibrate_timing(unsigned hook_mode, struct perfmon_timing_overhead *overhead,
			     struct perfmon_error *err);

/* groups.c: the groups of runs of type node. */

struct perfmon_shared_group {
	size_t id;
	unsigned users;
	const struct perfmon_core *core;
	struct perfmon_group_spec spec;
	struct perfmon_event events[PERFMON_MAX_GROUP_EVENTS];
	union perfmon_rate rate;
	struct perfmon_conditions calibrated_for;
	struct perfmon_overhead overhead;
};

int perfmon_groups_get(struct perfmon_subscription *subscription, struct perfmon_error *err);
void perfmon_groups_put(struct perfmon_subscription *subscription);

/* Opens those that the target's thread does not have yet. */
int perfmon_groups_open(const struct perfmon_subscription *subscription,
			struct perfmon_target *target, struct perfmon_error *err);

/* The rate that satisfies both. */
union perfmon_rate perfmon_denser_rate(union perfmon_rate one, union perfmon_rate other);

/* Sets each group's rate from the list of subscriptions, and calibrates where that is due. */
int perfmon_groups_configure(struct perfmon_subscription *all, struct perfmon_conditions conditions,
			     struct perfmon_error *err);

/* Passes the rates and overheads on to a target. */
void perfmon_groups_apply(struct perfmon_target *target);

bool perfmon_groups_include(struct perfmon_shared_group *const *groups,
			    const struct perfmon_shared_group *shared);
void perfmon_groups_forget(void);

/* slices.c: whose turn it is. */

/* Switches a target to the groups of the present slice. */
void perfmon_slices_apply(const struct perfmon_subscription *all, struct perfmon_target *target);

/* Starts a slice if one is due. Returns when the next is. */
double perfmon_slices_tick(struct perfmon_subscription *all, double now);

/* After the subscriptions have changed: the present slice may be too long for them. */
void perfmon_slices_restart(void);

/* units.c: counting a whole thread, CPU or uncore unit, with no help from a worker. */

struct perfmon_counted_unit {
	struct perfmon_view view; /* the totals so far */
	double started;
	struct perfmon_unit_group {
		struct perfmon_group group; /* with no events where this unit cannot count them */
		struct perfmon_counts last;
	} groups[];
};

int perfmon_units_open_thread(struct perfmon_subscription *subscription, size_t record, size_t core,
			      struct perfmon_error *err);
int perfmon_units_open_system(struct perfmon_subscription *subscription, struct perfmon_error *err);

/* Adds to `sums` what a group has counted since `last`, scaled for its time off the PMU. */
void perfmon_unit_advance(const struct perfmon_group *group, struct perfmon_counts *last,
			  struct perfmon_sums *sums);

/* A copy of the unit's totals as of now. */
bool perfmon_unit_copy(struct perfmon_counted_unit *unit, struct perfmon_view *view);
void perfmon_unit_free(struct perfmon_counted_unit *unit);

/* team.c: what the units of a system-wide run counted while any thread was inside a team region. */

void perfmon_teams_init(void);

/* Gives the subscription a row for each team region that has none yet. */
bool perfmon_teams_add(const struct perfmon_subscription *subscription);
void perfmon_teams_remove(const struct perfmon_subscription *subscription);
bool perfmon_teams_copy(const struct perfmon_subscription *subscription,
			struct perfmon_snapshot *snapshot);

/* copy.c: adds a view of the thread of `record` to a snapshot. False if memory ran out. */
bool perfmon_copy_thread(struct perfmon_subscription *subscription, size_t record, bool histograms,
			 struct perfmon_snapshot *snapshot);
