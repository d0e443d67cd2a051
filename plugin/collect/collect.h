/*
 * The collector owns all probes and counters. A run subscribes with its plan and takes snapshots;
 * runs that want the same counts share them. Under the engine's lock.
 */
#pragma once

#include "analysis/stall.h"
#include "stats/snapshot.h"

enum {
	PERFMON_MOST_PROBLEMS = 8
};

/* Start with { .plan = ... }. */
struct perfmon_subscription {
	struct perfmon_run_plan *plan;
	double horizon; /* seconds within which each group should have several turns; 0 if not known
			 */
	/* Of a monitor; else 0. It hears of each overrun that is longer than its threshold, in
	 * ticks. */
	uint64_t stall_threshold;
	void (*on_overrun)(struct perfmon_subscription *subscription, size_t record,
			   const struct perfmon_stall_evidence *evidence);
	uint64_t lost_stalls; /* that came too fast to be recorded */
	/* Why some threads are not measured. These outlast the subscription. */
	struct perfmon_error problems[PERFMON_MOST_PROBLEMS];
	size_t problem_count;

	/* The rest is the collector's. */
	struct perfmon_subscription *next;
	uint64_t started_ticks, lent_slices[PERFMON_GROUP_KINDS];
	struct perfmon_snapshot ended; /* the threads that have exited */
	struct perfmon_shared_group *groups[PERFMON_MAX_CORE_TYPES][PERFMON_MAX_RUN_GROUPS];
	struct perfmon_counted_unit *threads[PERFMON_MAX_THREADS]; /* of type thread */
	struct perfmon_counted_unit **units;			   /* of type system */
	size_t unit_count;
};

/* If it fails, nothing has changed. */
int perfmon_collect_subscribe(struct perfmon_subscription *subscription, struct perfmon_error *err);
void perfmon_collect_unsubscribe(struct perfmon_subscription *subscription);

/* After the plan's `counting` has changed. What cannot be opened becomes one of the `problems`. */
void perfmon_collect_follow_plan(struct perfmon_subscription *subscription);

/* All that has been counted so far. Free `snapshot` whatever the result. */
int perfmon_collect_snapshot(struct perfmon_subscription *subscription, bool histograms,
			     struct perfmon_snapshot *snapshot, struct perfmon_error *err);

/* A known thread's tracker, or NULL if nothing measures it. */
const struct perfmon_tracker *perfmon_collect_tracker(size_t record);

/* For a thread that has a tracker: what is known of it if it stands still now. */
struct perfmon_stall_evidence perfmon_collect_standstill(size_t record);

/* Adds a thread's packets so far to those of each node, or with a sign of -1 subtracts them.
 * Returns those of all its stages together. */
uint64_t perfmon_collect_add_packets(size_t record, uint64_t *packets, int sign);

/* The hooks that the subscriptions and the profile need together. */
unsigned perfmon_collect_hook_mode(void);

/* A profile needs the trackers too. Its hooks add to the probe's cost, so this calibrates anew. */
int perfmon_collect_set_profiling(bool on, struct perfmon_error *err);

/* After a node or region has been added, and before any hook uses it. */
int perfmon_collect_make_room(struct perfmon_error *err);

/* After a team region has been added. */
int perfmon_collect_add_teams(struct perfmon_error *err);

void perfmon_collect_thread_started(size_t record);
void perfmon_collect_thread_exited(size_t record);

/* Keeps probes waiting for new threads, learns, and starts slices. Returns when it is next due. */
double perfmon_collect_tick(double now);

/* The usual time from one tick of the engine to the next. */
double perfmon_tick_seconds(void);

/* In the child of a fork. */
void perfmon_collect_forget(void);

/* Any thread: the `team` of a struct perfmon_region. */
void perfmon_team_cross(uint32_t node, bool enters, uint64_t packets);
