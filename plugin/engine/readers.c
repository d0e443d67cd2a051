/* Starting and stopping runs and profiles, and keeping the hooks in line with them. */
#include "engine/engine.h"

#include <math.h>
#include <stdlib.h>

/* Searching for new graphs takes at most this share of the time, with no pause longer than that. */
static const double SEARCH_SHARE = 0.02, LONGEST_SEARCH_PAUSE = 0.25;

static struct perfmon_reader shared; /* the head of the list of all */
static struct perfmon_profile *running_profile;
static struct perfmon_error hook_problem;
static bool lacks_hooks;
static uint32_t runs_started;
static uint64_t announced_stalls;
static double next_search;

#define EACH_READER(reader)                                                                        \
	for (struct perfmon_reader * (reader) = &shared; (reader); (reader) = (reader)->next)

struct perfmon_reader *perfmon_shared_reader(void)
{
	return &shared;
}

const struct perfmon_error *perfmon_hook_problem(void)
{
	return &hook_problem;
}

bool perfmon_lacks_hooks(void)
{
	return lacks_hooks;
}

static bool is_running(const struct perfmon_run *run)
{
	return run && run->running;
}

/* Regions cost too much to be measured for as long as a monitor may be on. */
static bool measures_regions(void)
{
	bool measures = running_profile;

	EACH_READER(reader)
		measures |= is_running(reader->run);
	return measures;
}

bool perfmon_readers_active(void)
{
	bool active = measures_regions();

	EACH_READER(reader)
		active |= perfmon_monitor_running(reader->monitor);
	return active;
}

static bool may_be_shown(double first_used, double last_used)
{
	EACH_READER(reader) {
		const struct perfmon_profile *profile = reader->profile;

		if (profile && profile->started <= last_used &&
		    (profile->running || first_used <= profile->started + profile->seconds))
			return true;
	}
	return perfmon_runs_overlap(first_used, last_used);
}

/* A sync notices the graphs that have gone, and their names may be what the new ones need. */
static int sync_hooks(struct perfmon_error *err)
{
	int rc = perfmon_hooks_sync(perfmon_collect_hook_mode(), err);

	perfmon_monitors_count_released();
	perfmon_nodes_reclaim(may_be_shown);
	if (rc == -E2BIG)
		rc = perfmon_hooks_sync(perfmon_collect_hook_mode(), err);
	lacks_hooks = rc;
	if (rc)
		hook_problem = *err;
	return rc;
}

/* After a run or profile has begun or ended, or failed to. */
static void settle(void)
{
	struct perfmon_error ignored;

	perfmon_switch_regions(measures_regions());
	sync_hooks(&ignored);
	perfmon_rcu_reclaim();
}

static void thread_started(size_t record)
{
	perfmon_collect_thread_started(record);
	if (running_profile)
		perfmon_profile_thread_started(running_profile, record);
}

static void thread_exited(size_t record)
{
	if (running_profile)
		perfmon_profile_thread_exited(running_profile, record);
	perfmon_collect_thread_exited(record);
}

void perfmon_readers_follow_threads(void)
{
	perfmon_threads_follow(thread_started, thread_exited);
}

static void announce(const struct perfmon_reader *reader, enum perfmon_notification_kind what)
{
	if (reader == &shared)
		perfmon_notify((struct perfmon_notification){ what, shared.run->number,
							      shared.run->history.ended });
}

static void announce_stalls(void)
{
	uint64_t count = shared.monitor ? shared.monitor->log.count : 0;

	if (count > announced_stalls)
		perfmon_notify((struct perfmon_notification){ PERFMON_STALLS_LOGGED,
							      .after_stall = announced_stalls,
							      .last_stall = count });
	announced_stalls = count;
}

static void drop_run(struct perfmon_reader *reader)
{
	if (is_running(reader->run)) {
		perfmon_run_abort(reader->run);
		announce(reader, PERFMON_RUN_ENDED);
	}
	perfmon_run_release(reader->run);
	reader->run = NULL;
	reader->run_was_left = false;
}

/* Nodes past a limit are left out with a note, so that the others can still be measured. */
static int hook_for_start(struct perfmon_error *err)
{
	struct perfmon_error before = hook_problem;

	hook_problem.code = 0;
	int rc = sync_hooks(err);

	if (rc && rc != -E2BIG)
		hook_problem = before;
	return rc;
}

int perfmon_reader_start(struct perfmon_reader *reader, const struct perfmon_settings *settings,
			 struct perfmon_error *err)
{
	/* A script that has waited for a run's duration may be ahead of our timer. */
	if (is_running(reader->run) && perfmon_run_is_over(reader->run, perfmon_seconds()))
		perfmon_reader_stop(reader, NULL);
	if (is_running(reader->run))
		return perfmon_fail(err, -EBUSY,
				    "please stop first: %s is running, and `perfmon stop` ends it",
				    reader->run->plan.name);
	struct perfmon_run *run = perfmon_run_create(settings, err);

	if (!run)
		return err->code;
	int rc = hook_for_start(err);

	/* The run that this one replaces may be holding on to the names that it needs. */
	if (rc == -E2BIG) {
		drop_run(reader);
		rc = hook_for_start(err);
		rc = rc == -E2BIG ? 0 : rc;
	}
	if (!rc) {
		perfmon_switch_regions(true);
		perfmon_readers_follow_threads();
		perfmon_collect_tick(perfmon_seconds());
		rc = perfmon_run_begin(run, err);
	}
	if (rc) {
		perfmon_run_release(run);
		settle();
		return rc;
	}
	drop_run(reader);
	reader->run = run;
	run->number = ++runs_started;
	return 0;
}

int perfmon_reader_stop(struct perfmon_reader *reader, struct perfmon_error *err)
{
	if (!is_running(reader->run))
		return perfmon_fail(err, -EALREADY,
				    "not running; `perfmon start bundle NAME` starts a run");
	uint32_t intervals = reader->run->history.ended;
	int rc = perfmon_run_stop(reader->run, err);

	if (reader->run->history.ended != intervals)
		announce(reader, PERFMON_INTERVAL_ENDED);
	if (rc)
		return rc;
	settle();
	announce(reader, PERFMON_RUN_ENDED);
	return 0;
}

static void drop_profile(struct perfmon_reader *reader)
{
	perfmon_profile_free(reader->profile);
	reader->profile = NULL;
	reader->profile_was_left = false;
}

int perfmon_reader_start_profile(struct perfmon_reader *reader,
				 const struct perfmon_profile_settings *settings,
				 struct perfmon_error *err)
{
	if (running_profile && running_profile != shared.profile)
		return perfmon_fail(err, -EBUSY,
				    "`perfmonctl record` is taking a profile, and only one can be "
				    "taken at a time; try again in a moment");
	if (running_profile)
		return perfmon_fail(err, -EBUSY,
				    "please stop first: a profile is being taken, and `perfmon "
				    "profile stop` ends it");
	struct perfmon_profile *profile = perfmon_profile_create(settings, err);

	if (!profile)
		return err->code;
	int rc = perfmon_collect_set_profiling(true, err);

	if (!rc)
		rc = hook_for_start(err);
	if (rc && rc != -E2BIG) {
		perfmon_profile_free(profile);
		perfmon_collect_set_profiling(false, NULL);
		settle();
		return rc;
	}
	drop_profile(reader);
	running_profile = reader->profile = profile;
	perfmon_profile_start(profile);
	perfmon_switch_regions(true);
	return 0;
}

int perfmon_reader_stop_profile(struct perfmon_reader *reader, struct perfmon_error *err)
{
	if (!perfmon_profile_running(reader->profile))
		return perfmon_fail(err, -EALREADY,
				    "not running; `perfmon profile start` starts a profile");
	perfmon_profile_stop(reader->profile);
	running_profile = NULL;
	perfmon_collect_set_profiling(false, NULL);
	settle();
	return 0;
}

int perfmon_reader_start_monitor(struct perfmon_reader *reader,
				 const struct perfmon_monitor_settings *settings,
				 struct perfmon_error *err)
{
	if (perfmon_monitor_running(reader->monitor))
		return perfmon_fail(err, -EBUSY,
				    "the monitor is on already; to change its settings, type "
				    "`perfmon monitor stop` first");
	struct perfmon_monitor *monitor = perfmon_monitor_create(settings, reader != &shared, err);

	if (!monitor)
		return err->code;
	int rc = hook_for_start(err);

	if (!rc || rc == -E2BIG) {
		perfmon_readers_follow_threads();
		perfmon_collect_tick(perfmon_seconds());
		rc = perfmon_monitor_begin(monitor, err);
	}
	if (rc) {
		perfmon_monitor_free(monitor);
		settle();
		return rc;
	}
	perfmon_monitor_free(reader->monitor);
	reader->monitor = monitor;
	announced_stalls = reader == &shared ? 0 : announced_stalls;
	return 0;
}

int perfmon_reader_stop_monitor(struct perfmon_reader *reader, struct perfmon_error *err)
{
	if (!perfmon_monitor_running(reader->monitor))
		return perfmon_fail(err, -EALREADY,
				    "not running; `perfmon monitor start` starts the monitor");
	perfmon_monitor_stop(reader->monitor);
	announce_stalls();
	settle();
	return 0;
}

void perfmon_reader_reset(struct perfmon_reader *reader)
{
	if (!perfmon_monitor_running(reader->monitor)) {
		perfmon_monitor_free(reader->monitor);
		reader->monitor = NULL;
	}
	perfmon_reader_stop_profile(reader, NULL);
	drop_profile(reader);
	drop_run(reader);
	settle();
}

struct perfmon_reader *perfmon_reader_open(void)
{
	struct perfmon_reader *reader = calloc(1, sizeof(*reader));

	if (reader) {
		reader->next = shared.next;
		shared.next = reader;
	}
	return reader;
}

static void give_to_shared(struct perfmon_reader *reader)
{
	if (reader->run && !reader->run->running && (!shared.run || shared.run_was_left)) {
		drop_run(&shared);
		shared.run = reader->run;
		shared.run_was_left = true;
		reader->run = NULL;
	}
	if (reader->profile && !reader->profile->running &&
	    (!shared.profile || shared.profile_was_left)) {
		drop_profile(&shared);
		shared.profile = reader->profile;
		shared.profile_was_left = true;
		reader->profile = NULL;
	}
}

void perfmon_reader_close(struct perfmon_reader *reader, bool keep)
{
	struct perfmon_reader **link = &shared.next;

	if (keep)
		give_to_shared(reader);
	perfmon_reader_stop_monitor(reader, NULL);
	perfmon_reader_reset(reader);
	while (*link != reader)
		link = &(*link)->next;
	*link = reader->next;
	free(reader);
}

static void search_for_graphs(double now)
{
	struct perfmon_error ignored;

	if (now < next_search)
		return;
	sync_hooks(&ignored);
	next_search = now + fmin((perfmon_seconds() - now) / SEARCH_SHARE, LONGEST_SEARCH_PAUSE);
	next_search = fmax(next_search, now + perfmon_tick_seconds() / 2);
}

double perfmon_readers_tick(double now)
{
	if (!perfmon_readers_active() && !perfmon_hooks_are_in())
		return INFINITY;
	double due = now + fmin(perfmon_tick_seconds(), perfmon_period_seconds(running_profile));

	EACH_READER(reader) {
		if (!is_running(reader->run))
			continue;
		/* A stop that fails for lack of memory is tried again at the next tick. */
		if (perfmon_run_is_over(reader->run, now)) {
			perfmon_reader_stop(reader, NULL);
			continue;
		}
		if (perfmon_run_tick(reader->run, now))
			announce(reader, PERFMON_INTERVAL_ENDED);
		due = fmin(due, perfmon_run_due(reader->run));
	}
	search_for_graphs(perfmon_seconds());
	perfmon_profile_tick(running_profile);
	due = fmin(due, perfmon_collect_tick(now));
	perfmon_monitors_tick(now);
	announce_stalls();
	return due;
}

void perfmon_readers_stop_all(void)
{
	EACH_READER(reader) {
		perfmon_reader_stop_profile(reader, NULL);
		perfmon_reader_stop_monitor(reader, NULL);
		if (is_running(reader->run) && perfmon_reader_stop(reader, NULL))
			drop_run(reader);
	}
	settle();
}

void perfmon_readers_forget(void)
{
	shared = (struct perfmon_reader){ 0 };
	running_profile = NULL;
	hook_problem.code = 0;
	perfmon_switch_regions(false);
	perfmon_runs_forget();
	perfmon_monitors_forget();
	perfmon_collect_forget();
}
