/*
 * The collector owns all probes and counters. A run subscribes with its plan and takes snapshots;
 * runs that want the same counts share them. Under the engine's lock.
 */
#pragma once

#include "stats/snapshot.h"

enum {
	PERFMON_MOST_PROBLEMS = 8
};

/* Start with { .plan = ... }. */
struct perfmon_subscription {
	struct perfmon_run_plan *plan;
	double horizon; /* seconds within which each group should have several turns; 0 if not known
			 */
	uint64_t stall_threshold; /* in ticks, of a monitor; else 0 */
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

/* A known thread's probe, or NULL. It lasts until the thread's exit or the last unsubscribe. */
struct perfmon_probe *perfmon_collect_probe(size_t record);

/* The hooks that the subscriptions and the profile need together. */
unsigned perfmon_collect_hook_mode(void);

/* The profile's hooks add to what the probe costs, so this calibrates anew. */
void perfmon_collect_set_profiling(bool on);

/* After a node or region has been added, and before any hook uses it. */
int perfmon_collect_make_room(struct perfmon_error *err);

/* After a team region has been added. */
int perfmon_collect_add_teams(struct perfmon_error *err);

void perfmon_collect_thread_started(size_t record);
void perfmon_collect_thread_exited(size_t record);

/* Keeps probes waiting for new threads, and starts periods and slices. Returns when it is next due.
 */
double perfmon_collect_tick(double now);

/* In the child of a fork. */
void perfmon_collect_forget(void);

/* Any thread: the `team` of a struct perfmon_region. */
void perfmon_team_cross(uint32_t node, bool enters, uint64_t packets);
