#include "run/run.h"

#include <math.h>
#include <stdlib.h>

static struct perfmon_run *runs;

struct perfmon_run *perfmon_run_create(const struct perfmon_settings *settings,
				       struct perfmon_error *err)
{
	struct perfmon_run *run = calloc(1, sizeof(*run));

	if (!run) {
		perfmon_fail_memory(err);
		return NULL;
	}
	run->next = runs;
	runs = run;
	run->references = 1;
	run->interval = settings->interval;
	run->duration = settings->duration;
	run->started = run->ended = INFINITY;
	run->subscription.plan = &run->plan;
	int rc = perfmon_run_plan_make(&run->plan, settings, err);

	run->subscription.horizon = run->plan.descends ? perfmon_stage_seconds(run) : run->duration;
	if (run->interval > 0)
		run->subscription.horizon = run->interval;
	if (!rc)
		rc = perfmon_collect_subscribe(&run->subscription, err);
	run->running = !rc;
	if (!rc)
		return run;
	perfmon_run_release(run);
	return NULL;
}

int perfmon_run_begin(struct perfmon_run *run, struct perfmon_error *err)
{
	int rc = perfmon_collect_snapshot(&run->subscription, true, &run->baseline, err);

	if (!rc && run->interval > 0 &&
	    !perfmon_snapshot_add(&run->interval_start, &run->baseline, 1, false))
		rc = perfmon_fail_memory(err);
	run->started = run->baseline.seconds;
	run->next_interval = run->interval > 0 ? run->started + run->interval : INFINITY;
	run->next_stage = run->plan.descends ? run->started + perfmon_stage_seconds(run) : INFINITY;
	return rc;
}

/* Without memory, this interval becomes a part of the next. */
static bool end_interval(struct perfmon_run *run, const struct perfmon_snapshot *now)
{
	struct perfmon_snapshot interval = { 0 }, next_start = { 0 };
	bool ended = perfmon_snapshot_add(&next_start, now, 1, false) &&
		     perfmon_snapshot_add(&interval, now, 1, false) &&
		     perfmon_snapshot_add(&interval, &run->interval_start, -1, false);

	if (ended) {
		perfmon_snapshot_finish(&interval, &run->plan, NULL);
		ended = perfmon_history_add(&run->history, &interval, now->seconds - run->started);
	}
	perfmon_snapshot_free(&interval);
	perfmon_snapshot_free(ended ? &run->interval_start : &next_start);
	if (ended)
		run->interval_start = next_start;
	return ended;
}

static int take_result(struct perfmon_run *run, bool is_last, struct perfmon_error *err)
{
	struct perfmon_snapshot now;
	int rc = perfmon_collect_snapshot(&run->subscription, true, &now, err);

	/* The last interval is kept if it is at least half over. */
	if (!rc && is_last && now.seconds > run->next_interval - run->interval / 2)
		end_interval(run, &now);
	if (!rc && !perfmon_snapshot_add(&now, &run->baseline, -1, true))
		rc = perfmon_fail_memory(err);
	if (rc) {
		perfmon_snapshot_free(&now);
		return rc;
	}
	perfmon_snapshot_finish(&now, &run->plan, &run->result);
	perfmon_snapshot_free(&run->result);
	run->result = now;
	return 0;
}

int perfmon_run_update(struct perfmon_run *run, struct perfmon_error *err)
{
	return run->running ? take_result(run, false, err) : 0;
}

bool perfmon_run_tick(struct perfmon_run *run, double now)
{
	struct perfmon_snapshot snapshot;

	if (now >= run->next_stage) {
		if (!perfmon_run_update(run, NULL))
			perfmon_stage_end(run);
		run->next_stage = perfmon_seconds() + perfmon_stage_seconds(run);
	}
	if (now < run->next_interval)
		return false;
	bool ended = !perfmon_collect_snapshot(&run->subscription, false, &snapshot, NULL) &&
		     end_interval(run, &snapshot);

	perfmon_snapshot_free(&snapshot);
	run->next_interval =
		run->started + (floor((now - run->started) / run->interval) + 1) * run->interval;
	return ended;
}

static double end_of(const struct perfmon_run *run)
{
	if (run->descended)
		return run->started;
	return run->duration > 0 ? run->started + run->duration : INFINITY;
}

double perfmon_run_due(const struct perfmon_run *run)
{
	return fmin(fmin(run->next_interval, run->next_stage), end_of(run));
}

bool perfmon_run_is_over(const struct perfmon_run *run, double now)
{
	return now >= end_of(run);
}

void perfmon_run_abort(struct perfmon_run *run)
{
	if (!run->running)
		return;
	perfmon_collect_unsubscribe(&run->subscription);
	perfmon_snapshot_free(&run->baseline);
	perfmon_snapshot_free(&run->interval_start);
	run->running = false;
	run->ended = perfmon_seconds();
}

int perfmon_run_stop(struct perfmon_run *run, struct perfmon_error *err)
{
	int rc = take_result(run, true, err);

	if (!rc)
		perfmon_run_abort(run);
	return rc;
}

void perfmon_run_release(struct perfmon_run *run)
{
	struct perfmon_run **link = &runs;

	if (!run || --run->references)
		return;
	perfmon_run_abort(run);
	while (*link != run)
		link = &(*link)->next;
	*link = run->next;
	perfmon_snapshot_free(&run->result);
	perfmon_history_free(&run->history);
	perfmon_run_plan_free(&run->plan);
	free(run);
}

bool perfmon_runs_overlap(double first, double last)
{
	for (const struct perfmon_run *run = runs; run; run = run->next)
		if (run->started <= last && first <= run->ended)
			return true;
	return false;
}

void perfmon_runs_forget(void)
{
	runs = NULL;
}
