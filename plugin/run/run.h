/* A run: one reader's difference of two snapshots, and its history. Under the engine's lock. */
#pragma once

#include "collect/collect.h"

struct perfmon_run {
	struct perfmon_run *next; /* among all that exist */
	unsigned references;
	uint32_t number;
	bool running;
	struct perfmon_run_plan plan;
	struct perfmon_subscription subscription;
	double interval, duration;
	double started, ended, next_interval;
	double next_stage; /* of a descent */
	unsigned stages;
	bool descended; /* as far as it can */

	struct perfmon_snapshot baseline, interval_start; /* raw; only while it runs */
	struct perfmon_snapshot result; /* finished; as of the latest perfmon_run_update() */
	struct perfmon_history history;
};

/* Plans a run and subscribes. NULL on failure. */
struct perfmon_run *perfmon_run_create(const struct perfmon_settings *settings,
				       struct perfmon_error *err);

/* Takes the baseline, once the hooks are in. */
int perfmon_run_begin(struct perfmon_run *run, struct perfmon_error *err);

/* Brings the result up to date. */
int perfmon_run_update(struct perfmon_run *run, struct perfmon_error *err);

/* Ends an interval if one is due. Returns whether it did. */
bool perfmon_run_tick(struct perfmon_run *run, double now);

/* stages.c. How long a descent measures before it chooses its next bundles. */
double perfmon_stage_seconds(const struct perfmon_run *run);

/* After an update: turns to the bundles that the costly nodes call for. */
void perfmon_stage_end(struct perfmon_run *run);

/* When the next interval or stage ends, or the run does. */
double perfmon_run_due(const struct perfmon_run *run);
bool perfmon_run_is_over(const struct perfmon_run *run, double now);

/* Takes the final result. If that fails, the run goes on. */
int perfmon_run_stop(struct perfmon_run *run, struct perfmon_error *err);

/* Stops it with the result that it has. */
void perfmon_run_abort(struct perfmon_run *run);

/* The last reference frees it. Takes NULL. */
void perfmon_run_release(struct perfmon_run *run);

/* Whether any run that still exists overlaps a span of time. */
bool perfmon_runs_overlap(double first, double last);

/* In the child of a fork. */
void perfmon_runs_forget(void);
