/* What the files of the collector share. */
#pragma once

#include "analysis/expected.h"
#include "collect/collect.h"
#include "pmu/uncore.h"

/* targets.c: a target is a thread's probe, with the control side's notes on it. */

struct perfmon_target_group {
	struct perfmon_rcu_head rcu;
	struct perfmon_probe_group group;
};

/* The engine's notes on one stage of one thread. */
struct perfmon_stage_notes {
	/* stages.c. `total` also has the batches that an `app` stage takes from its rx stage. */
	uint64_t banks[2], more_packets;		/* the stage's, at the latest count */
	uint64_t earlier_refused, earlier_region_ticks; /* of earlier runs */
	struct perfmon_batches step, total;

	/* learning.c */
	struct perfmon_batches at_window, recent;
	struct perfmon_weighted_sums sampled[PERFMON_PARTS];
	struct perfmon_part_model model[PERFMON_PARTS];
	uint64_t weighted_samples; /* of calls; `sampled_at` is when they last rose */
	uint64_t called_at, sampled_at;

	/* overruns.c */
	struct {
		float calls, ticks;
	} new_long[PERFMON_PARTS]; /* that have not been learnt from yet */
	struct perfmon_long_calls long_calls;
	uint64_t longest;
	struct perfmon_histogram *long_times;
};

struct perfmon_target {
	struct perfmon_rcu_head rcu;
	struct perfmon_thread *thread;
	struct perfmon_tracker *tracker;
	bool is_spare; /* published for a thread that has not come yet */
	int core;      /* the type of core that the thread runs on, or negative */
	struct perfmon_error core_problem;
	struct perfmon_target_group *groups[PERFMON_MAX_GROUPS]; /* by a shared group's id */
	double ticks_per_second;

	struct perfmon_stage_notes *notes;
	size_t stage_count; /* that have notes */
	struct perfmon_batches brought_in;
	uint64_t earlier_walks; /* of earlier runs */
	uint64_t counted_at;

	/* learning.c and overruns.c. Times are in ticks. */
	uint64_t created_at, learnt_at, wanted_at, published_at, batch_at;
	double rise; /* of the expected ticks, when they were last published */
	uint64_t unplaced;
	uint32_t overruns_lost;
	bool sends_once;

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
struct perfmon_target *perfmon_target_create(struct perfmon_thread *thread,
					     struct perfmon_tracker *tracker);

/* Makes rows for `stages` stages; with `timing`, also for their times, from now on. */
bool perfmon_target_grow(struct perfmon_target *target, size_t stages, bool timing);

/* Makes notes and rows for the stages that the worker has added. False if memory ran out. */
bool perfmon_target_follow(struct perfmon_target *target);

/* How long an interval and an overrun are. The threshold is 0 without a monitor. */
void perfmon_target_set_limits(struct perfmon_target *target, uint64_t stall_threshold);

/* Makes the worker read its settings again. */
void perfmon_target_next_generation(struct perfmon_target *target);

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

/* upkeep.c */

/* What the subscriptions want of the clock together. */
struct perfmon_timing_needs {
	union perfmon_rate clock_rate;
	uint64_t stall_threshold;
};

/* NULL unless the thread is known and measured. */
static inline struct perfmon_target *perfmon_live_target(size_t record)
{
	struct perfmon_target *target = perfmon_targets[record];

	return target && !target->is_spare ? target : NULL;
}

/* The rows that a new thread gets, and those that this target should have by now. */
size_t perfmon_preallocated_rows(void);
size_t perfmon_target_rows(const struct perfmon_target *target);
int perfmon_targets_grow(bool timing, struct perfmon_error *err);

/* Starts or stops it. That it cannot start is an error only under a monitor, and with `err`. */
int perfmon_follow_watchdog(struct perfmon_timing_needs needs, struct perfmon_error *err);

void perfmon_targets_tick(struct perfmon_subscription *all, struct perfmon_timing_needs needs);

/* trackers.c. Calibration has the record after the last thread's. */

/* NULL if memory ran out. */
struct perfmon_tracker *perfmon_tracker_get(size_t record);

/* After its thread has exited. */
void perfmon_tracker_clear(size_t record);
void perfmon_trackers_forget(void);

/* stages.c. A stage is known by its index in the tracker. */

/* Brings each stage's `total` up to date. */
void perfmon_target_count(struct perfmon_target *target, bool at_one_instant);

bool perfmon_is_polled(const struct perfmon_target *target, size_t stage);

/* These two give 0 for none. */
size_t perfmon_target_stage_of(const struct perfmon_target *target, size_t node);
size_t perfmon_target_app_of(const struct perfmon_target *target, size_t stage);

/* NULL if the stage has none. */
const struct perfmon_time_row *perfmon_target_time_row(const struct perfmon_target *target,
						       size_t stage);
struct perfmon_sample_totals perfmon_target_samples(const struct perfmon_target *target,
						    size_t stage);

/* Asks for a stage's next batches to take the slow path, and to be timed. */
void perfmon_target_want(struct perfmon_target *target, size_t stage, uint32_t batches);

struct perfmon_habits perfmon_target_habits(const struct perfmon_target *target);
void perfmon_copy_under_seqlock(const uint64_t *version, const void *from, void *to, size_t words);

/*
 * learning.c. With `wants`, it also asks for samples. Returns the factor by which the thread's
 * expected time has risen; at least 1.
 */
double perfmon_target_learn(struct perfmon_target *target, uint64_t unplaced_ticks, bool wants);

/* overruns.c */

/* Learns, then takes in the new records. With `wants`, or new stages, it also asks for samples. */
void perfmon_target_drain(struct perfmon_subscription *all, struct perfmon_target *target,
			  bool wants);

/* What is known of the thread itself at that tick. */
struct perfmon_stall_evidence perfmon_target_evidence(const struct perfmon_target *target,
						      uint64_t at);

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

int perfmon_calibrate_group(const struct perfmon_group_spec *spec, const struct perfmon_core *core,
			    struct perfmon_conditions conditions, struct perfmon_overhead *overhead,
			    struct perfmon_error *err);

/* The ticks that the dataplane and our hook add to a node's call. */
int perfmon_calibrate_dispatch(unsigned hook_mode, double *ticks, struct perfmon_error *err);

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
