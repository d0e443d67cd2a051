#include "run/run.h"

#include "base/clock.h"
#include "collect/team.h"
#include "engine/engine.h"
#include "pmu/simulator.h"

#include <math.h>
#include <stdlib.h>

/* Turns vary around this, so that they do not keep step with a periodic load. */
static const double TURN_SECONDS = 0.005;

static void free_run(struct perfmon_run *run)
{
	if (!run)
		return;
	while (run->member_count)
		perfmon_target_free(run->members[--run->member_count]);
	free(run->members);
	perfmon_history_free(&run->history);
	for (size_t i = 0; i < run->plan_count; i++)
		perfmon_plan_free(&run->plans[i]);
	perfmon_arena_free(&run->arena);
	free(run);
}

static unsigned wrapping_for(const struct perfmon_run *run)
{
	if (run->type == PERFMON_TYPE_SYSTEM)
		return PERFMON_WRAP_REGIONS;
	return run->borrows ? PERFMON_WRAP_BORROW : PERFMON_WRAP_MEASURE;
}

unsigned perfmon_run_wrapping(const struct perfmon_run *run)
{
	return run && run->running ? wrapping_for(run) : 0;
}

int perfmon_run_start(const struct perfmon_settings *settings, struct perfmon_error *err)
{
	static uint32_t runs;
	int rc = perfmon_engine_ready(err);

	if (!rc && perfmon_run_wrapping(perfmon_engine.run))
		rc = perfmon_fail(err, -EBUSY,
				  "please stop first: %s is running, and `perfmon stop` ends it",
				  perfmon_engine.run->name);
	if (rc)
		return rc;
	struct perfmon_run *run = calloc(1, sizeof(*run));

	if (!run)
		return perfmon_fail_memory(err);
	rc = perfmon_run_plan(run, settings, err) ?: perfmon_run_gather(run, err) ?: perfmon_engine_rewrap(wrapping_for(run), err);
	if (!rc && (rc = perfmon_run_publish(run, err)))
		perfmon_engine_rewrap(0, &(struct perfmon_error){ 0 });
	if (rc) {
		perfmon_simulator_switch(false);
		free_run(run);
		return rc;
	}
	run->running = true;
	run->number = ++runs;
	run->next_interval = run->started + run->interval;
	perfmon_team_forget();
	perfmon_team_attach(run);
	free_run(perfmon_engine.run);
	perfmon_engine.run = run;
	return 0;
}

static void announce(const struct perfmon_run *run, enum perfmon_notification_kind what)
{
	if (perfmon_engine.listener)
		perfmon_engine.listener(what, run->number, run->history.ended);
}

int perfmon_run_stop(struct perfmon_error *err)
{
	struct perfmon_run *run = perfmon_engine.run;

	if (!perfmon_run_wrapping(run))
		return perfmon_fail(err, -EALREADY,
				    "not running; `perfmon start bundle NAME` starts a run");
	perfmon_run_follow_threads(run);
	perfmon_team_detach();
	run->running = false;
	run->seconds = perfmon_seconds() - run->started;
	for (size_t i = 0; i < run->member_count; i++)
		perfmon_target_end(run->members[i]);
	perfmon_engine_rewrap(0, &(struct perfmon_error){ 0 });
	perfmon_simulator_switch(false);
	/* The last interval is kept if it is at least half over. */
	if (run->interval > 0 &&
	    run->started + run->seconds > run->next_interval - run->interval / 2) {
		perfmon_history_add(run);
		announce(run, PERFMON_INTERVAL_ENDED);
	}
	perfmon_rcu_reclaim();
	announce(run, PERFMON_RUN_ENDED);
	return 0;
}

void perfmon_run_reset(void)
{
	perfmon_run_stop(NULL);
	perfmon_team_forget();
	free_run(perfmon_engine.run);
	perfmon_engine.run = NULL;
}

int perfmon_run_make_room(struct perfmon_run *run, struct perfmon_error *err)
{
	int rc = 0;

	for (size_t i = 0; run && i < run->member_count && !rc; i++)
		if (run->members[i]->probe)
			rc = perfmon_probe_grow(run->members[i]->probe, perfmon_node_count(), err);
	return rc;
}

int perfmon_run_fold(struct perfmon_run *run, struct perfmon_error *err)
{
	if (!run->running)
		return 0;
	perfmon_run_follow_threads(run);
	run->seconds = perfmon_seconds() - run->started;
	for (size_t i = 0; i < run->member_count; i++)
		if (!perfmon_target_fold(run->members[i]))
			return perfmon_fail_memory(err);
	return 0;
}

static bool takes_turns(const struct perfmon_run *run)
{
	return run->type == PERFMON_TYPE_NODE &&
	       (run->plans[0].group_count > 1 || run->plans[1].group_count > 1);
}

static void next_turn(struct perfmon_run *run, double now)
{
	run->turn++;
	for (size_t i = 0; i < run->member_count; i++)
		if (run->members[i]->probe)
			perfmon_probe_turn_to(run->members[i]->probe, run->turn);
	/* Simulation is so slow that a short turn would end before the first walk did. */
	run->next_turn =
		now + TURN_SECONDS * (perfmon_simulating() ? 40 : 1) * (0.5 + perfmon_scatter(now));
}

double perfmon_run_tick(struct perfmon_run *run)
{
	if (!perfmon_run_wrapping(run))
		return INFINITY;
	double now = perfmon_seconds();
	double end = run->duration > 0 ? run->started + run->duration : INFINITY;

	if (now >= end) {
		perfmon_run_stop(NULL);
		return INFINITY;
	}
	perfmon_run_follow_threads(run);
	if (takes_turns(run) && now >= run->next_turn)
		next_turn(run, now);
	if (run->interval > 0 && now >= run->next_interval && !perfmon_run_fold(run, NULL)) {
		perfmon_history_add(run);
		announce(run, PERFMON_INTERVAL_ENDED);
		run->next_interval =
			run->started + (floor(run->seconds / run->interval) + 1) * run->interval;
	}
	return fmin(fmin(end, run->interval > 0 ? run->next_interval : INFINITY),
		    takes_turns(run) ? run->next_turn : INFINITY) -
	       now;
}
