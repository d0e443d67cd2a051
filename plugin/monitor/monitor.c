#include "monitor/monitor.h"

#include "watchdog/watchdog.h"

#include <math.h>
#include <stdlib.h>

static const double DEFAULT_STALL = 100, SHORTEST_STALL = 10, LONGEST_STALL = 10e6;
static const double DEFAULT_INTERVAL = 1, SHORTEST_INTERVAL = 0.05, LONGEST_INTERVAL = 3600;
/* The recent figures cover at least this long, and less than twice as long or an interval more. */
static const double RECENT_SECONDS = 5;
/* The percent of a worker that its samples may take. */
static const double BUDGET = 0.1;

static struct perfmon_monitor *running;

#define EACH_MONITOR(each)                                                                         \
	for (struct perfmon_monitor * (each) = running; (each); (each) = (each)->next)

static void log_stall(struct perfmon_monitor *monitor, size_t record,
		      const struct perfmon_stall *stall)
{
	struct perfmon_stalled *stalled = &monitor->now.stalled[record];
	double off_cpu = stall->off_cpu_seconds * perfmon_ticks_per_second();
	bool was_asleep = stall->has_slept && perfmon_is_programs_own(stall->cause);

	if (stall->start + stall->seconds < monitor->started)
		return;
	perfmon_stall_log_add(&monitor->log, stall);
	perfmon_count_stall(&monitor->counters, stall);
	stalled->on_cpu += stall->seconds * perfmon_ticks_per_second() - off_cpu;
	*(was_asleep ? &stalled->asleep : &stalled->waiting) += off_cpu;
}

static void on_overrun(struct perfmon_subscription *subscription, size_t record,
		       const struct perfmon_stall_evidence *evidence)
{
	struct perfmon_monitor *monitor =
		(void *)((char *)subscription - offsetof(struct perfmon_monitor, subscription));
	struct perfmon_stall stall;

	if (perfmon_explain_stall(&stall, record, evidence))
		log_stall(monitor, record, &stall);
}

static int check_settings(struct perfmon_monitor_settings *settings, struct perfmon_error *err)
{
	if (settings->stall_microseconds == 0)
		settings->stall_microseconds = DEFAULT_STALL;
	if (settings->interval == 0)
		settings->interval = DEFAULT_INTERVAL;
	if (!(settings->stall_microseconds >= SHORTEST_STALL &&
	      settings->stall_microseconds <= LONGEST_STALL))
		return perfmon_fail(err, -EINVAL, "stall must be %.0f to %.0f microseconds",
				    SHORTEST_STALL, LONGEST_STALL);
	if (!(settings->interval >= SHORTEST_INTERVAL && settings->interval <= LONGEST_INTERVAL))
		return perfmon_fail(err, -EINVAL, "interval must be %g to %g seconds",
				    SHORTEST_INTERVAL, LONGEST_INTERVAL);
	return 0;
}

static int subscribe(struct perfmon_monitor *monitor, struct perfmon_error *err)
{
	struct perfmon_settings clocks = { "clocks", .type = "node", .budget = BUDGET };
	int rc = perfmon_run_plan_make(&monitor->plan, &clocks, err);

	if (rc)
		return rc;
	if (!monitor->plan.cores[0].clock || monitor->plan.cores[0].group_count > 1)
		return perfmon_fail(
			err, -EINVAL,
			"the monitor needs the built-in bundle `clocks`, which a file has "
			"replaced; give yours another name");
	monitor->subscription.plan = &monitor->plan;
	monitor->subscription.on_overrun = on_overrun;
	monitor->subscription.stall_threshold =
		perfmon_ticks_in(monitor->settings.stall_microseconds / 1e6);
	return perfmon_collect_subscribe(&monitor->subscription, err);
}

struct perfmon_monitor *perfmon_monitor_create(const struct perfmon_monitor_settings *settings,
					       bool sums_all, struct perfmon_error *err)
{
	struct perfmon_monitor *monitor = calloc(1, sizeof(*monitor));

	if (!monitor) {
		perfmon_fail_memory(err);
		return NULL;
	}
	monitor->settings = *settings;
	monitor->sums_all = sums_all;
	monitor->started = monitor->next_interval = INFINITY;
	int rc = check_settings(&monitor->settings, err);

	if (!rc)
		rc = subscribe(monitor, err);
	monitor->running = !rc;
	if (rc) {
		perfmon_monitor_free(monitor);
		return NULL;
	}
	monitor->next = running;
	return running = monitor;
}

int perfmon_monitor_count_nodes(struct perfmon_monitor *monitor, struct perfmon_error *err)
{
	struct perfmon_snapshot now;

	if (!monitor->running)
		return 0;
	int rc = perfmon_collect_snapshot(&monitor->subscription, true, &now, err);

	if (!rc && !perfmon_count_nodes(&monitor->counters, &now, isinf(monitor->started)))
		rc = perfmon_fail_memory(err);
	perfmon_snapshot_free(&now);
	return rc;
}

void perfmon_monitors_count_released(void)
{
	static double counted;

	if (counted == perfmon_nodes_latest_release())
		return;
	counted = perfmon_nodes_latest_release();
	EACH_MONITOR(each)
		perfmon_monitor_count_nodes(each, NULL);
}

int perfmon_monitor_begin(struct perfmon_monitor *monitor, struct perfmon_error *err)
{
	int rc = perfmon_monitor_count_nodes(monitor, err);

	if (!rc)
		rc = perfmon_monitor_count(monitor, err);
	if (rc)
		return rc;
	if (!perfmon_mark_copy(&monitor->interval_start, &monitor->now) ||
	    !perfmon_mark_copy(&monitor->older, &monitor->now))
		return perfmon_fail_memory(err);
	monitor->started = monitor->now.snapshot.seconds;
	monitor->next_interval = monitor->started + monitor->settings.interval;
	return 0;
}

/* Without memory, this interval becomes a part of the next. */
static void end_interval(struct perfmon_monitor *monitor)
{
	struct perfmon_summary *summary =
		&monitor->intervals[monitor->interval_count % PERFMON_MAX_INTERVALS];

	if (perfmon_summarise(summary, &monitor->interval_start, &monitor->now) &&
	    perfmon_mark_copy(&monitor->interval_start, &monitor->now)) {
		monitor->interval_count++;
		for (size_t i = 0; i < summary->load_count; i++)
			perfmon_count_load(&monitor->counters, &summary->loads[i],
					   summary->seconds);
	}
	double since = fmax(monitor->newer.snapshot.seconds, monitor->started);

	if (monitor->sums_all || monitor->now.snapshot.seconds < since + RECENT_SECONDS)
		return;
	if (monitor->newer.snapshot.seconds == 0 ||
	    perfmon_mark_copy(&monitor->older, &monitor->newer))
		perfmon_mark_copy(&monitor->newer, &monitor->now);
}

void perfmon_monitors_tick(double now)
{
	EACH_MONITOR(each) {
		if (now < each->next_interval)
			continue;
		if (!perfmon_monitor_count(each, NULL))
			end_interval(each);
		each->next_interval +=
			each->settings.interval *
			(floor((now - each->next_interval) / each->settings.interval) + 1);
	}
}

int perfmon_monitor_update(struct perfmon_monitor *monitor, struct perfmon_error *err)
{
	if (!monitor->running)
		return 0;
	monitor->problem = *perfmon_watchdog_problem();
	int rc = perfmon_monitor_count(monitor, err);

	if (!rc && !perfmon_summarise(&monitor->recent, &monitor->older, &monitor->now))
		rc = perfmon_fail_memory(err);
	return rc;
}

void perfmon_monitor_stop(struct perfmon_monitor *monitor)
{
	struct perfmon_monitor **link = &running;

	if (!monitor->running)
		return;
	/* The last interval is kept if it is at least half over. */
	if (isfinite(monitor->started) && !perfmon_monitor_update(monitor, NULL) &&
	    monitor->now.snapshot.seconds > monitor->next_interval - monitor->settings.interval / 2)
		end_interval(monitor);
	while (*link != monitor)
		link = &(*link)->next;
	*link = monitor->next;
	perfmon_collect_unsubscribe(&monitor->subscription);
	perfmon_snapshot_free(&monitor->now.snapshot);
	perfmon_snapshot_free(&monitor->interval_start.snapshot);
	perfmon_snapshot_free(&monitor->newer.snapshot);
	perfmon_snapshot_free(&monitor->older.snapshot);
	perfmon_snapshot_free(&monitor->counters.counted);
	monitor->running = false;
}

void perfmon_monitor_free(struct perfmon_monitor *monitor)
{
	if (!monitor)
		return;
	perfmon_monitor_stop(monitor);
	perfmon_summary_free(&monitor->recent);
	for (size_t i = 0; i < PERFMON_MAX_INTERVALS; i++)
		perfmon_summary_free(&monitor->intervals[i]);
	perfmon_run_plan_free(&monitor->plan);
	free(monitor);
}

void perfmon_monitors_forget(void)
{
	running = NULL;
}
