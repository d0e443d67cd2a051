/* A run: from `perfmon start` to `perfmon stop`, and its data until the next. Under the lock. */
#pragma once

#include "collect/member.h"
#include "stats/history.h"

/* What the user asked for. 0 and NULL mean "not given". */
struct perfmon_settings {
	const char *bundles, *events; /* comma-separated */
	const char *type;
	uint32_t every;
	double budget, interval, duration;
};

struct perfmon_run {
	uint32_t number;
	bool running, borrows, budget_by_default;
	enum perfmon_type type;
	const char *name; /* the bundles as they were asked for */
	uint32_t every;
	double budget, interval, duration;

	size_t plan_count;
	struct perfmon_plan plans[PERFMON_MAX_CORE_TYPES];
	struct perfmon_layout_of_slots layout;

	struct perfmon_target **members;
	size_t member_count;
	struct perfmon_target *member_of[PERFMON_MAX_THREADS];
	struct perfmon_error join_problem; /* why a thread that came later is not covered */
	uint64_t calls_lost_with_graphs;

	double started, seconds, next_turn, next_interval;
	size_t turn;
	struct perfmon_history history;
	struct perfmon_arena arena;
};

/* A failed start changes nothing. */
int perfmon_run_start(const struct perfmon_settings *settings, struct perfmon_error *err);
int perfmon_run_stop(struct perfmon_error *err);
void perfmon_run_reset(void);

/* These take NULL for no run. */
unsigned perfmon_run_wrapping(const struct perfmon_run *run);
int perfmon_run_make_room(struct perfmon_run *run, struct perfmon_error *err);
/* Returns the seconds until it is needed again. */
double perfmon_run_tick(struct perfmon_run *run);

/* Brings every member's tallies, and the run's seconds, up to date. */
int perfmon_run_fold(struct perfmon_run *run, struct perfmon_error *err);

/* run_plan.c: everything that is decided before a thread is touched. */
int perfmon_run_plan(struct perfmon_run *run, const struct perfmon_settings *settings,
		     struct perfmon_error *err);

/* run_members.c */
int perfmon_run_gather(struct perfmon_run *run, struct perfmon_error *err);
/* Gives new threads their counters, ends those that exited, and keeps spare probes waiting. */
void perfmon_run_follow_threads(struct perfmon_run *run);
int perfmon_run_publish(struct perfmon_run *run, struct perfmon_error *err);
