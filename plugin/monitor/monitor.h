/* A monitor: one reader's stalls, load and drops, in bounded memory. Under the engine's lock. */
#pragma once

#include "collect/collect.h"
#include "monitor/counters.h"

/* 0 means "not given". */
struct perfmon_monitor_settings {
	double stall_microseconds, interval;
	bool leaves_ports_alone;
};

/* All that has been counted up to a moment. */
struct perfmon_totals_mark {
	struct perfmon_snapshot snapshot;
	struct perfmon_port ports[PERFMON_MAX_PORTS];
	size_t port_count;
	struct perfmon_stalled stalled[PERFMON_MAX_THREADS];
	double own_cpu_seconds;
};

/* The figures of a stretch of time. Its ports have what they counted in that time. */
struct perfmon_summary {
	uint64_t unix_microseconds; /* of its start */
	double start, seconds;
	double own_cpu_share;
	struct perfmon_load *loads;
	struct perfmon_port *ports;
	size_t load_count, port_count;
};

struct perfmon_monitor {
	struct perfmon_monitor *next; /* among those that are running */
	bool running;
	bool sums_all; /* `recent` covers all of its time */
	struct perfmon_monitor_settings settings;
	double started, next_interval;
	struct perfmon_run_plan plan;
	struct perfmon_subscription subscription;

	/* `recent` runs from `older`, which `newer` replaces every few seconds. */
	struct perfmon_totals_mark now, interval_start, newer, older;
	struct perfmon_port as_read[PERFMON_MAX_PORTS]; /* the raw counts behind those of `now` */
	struct perfmon_summary recent; /* as of the latest perfmon_monitor_update() */
	struct perfmon_summary intervals[PERFMON_MAX_INTERVALS]; /* a ring */
	uint64_t interval_count;

	struct perfmon_error problem; /* why stalls get no function */
	struct perfmon_monitor_counters counters;
	struct perfmon_stall_log log;
};

/* monitor.c. Subscribes; NULL on failure. */
struct perfmon_monitor *perfmon_monitor_create(const struct perfmon_monitor_settings *settings,
					       bool sums_all, struct perfmon_error *err);

/* Starts to count, once the hooks are in. */
int perfmon_monitor_begin(struct perfmon_monitor *monitor, struct perfmon_error *err);

/* Brings the log and `recent` up to date. */
int perfmon_monitor_update(struct perfmon_monitor *monitor, struct perfmon_error *err);

/* Brings the counters of the nodes up to date, which takes too long to do at each interval. */
int perfmon_monitor_count_nodes(struct perfmon_monitor *monitor, struct perfmon_error *err);

/* The same for all, if a name has lost its users since. Call it before names are reclaimed. */
void perfmon_monitors_count_released(void);

/* It keeps what it has found. */
void perfmon_monitor_stop(struct perfmon_monitor *monitor);

/* Takes NULL. */
void perfmon_monitor_free(struct perfmon_monitor *monitor);

static inline bool perfmon_monitor_running(const struct perfmon_monitor *monitor)
{
	return monitor && monitor->running;
}

static inline double perfmon_monitored_seconds(const struct perfmon_monitor *monitor)
{
	return monitor->recent.start + monitor->recent.seconds - monitor->started;
}

/* For all that are running: ends intervals. */
void perfmon_monitors_tick(double now);

/* In the child of a fork. */
void perfmon_monitors_forget(void);

/* summary.c */

/* Brings `now` up to date. */
int perfmon_monitor_count(struct perfmon_monitor *monitor, struct perfmon_error *err);

/* These return false, and change nothing, if memory runs out. */
bool perfmon_mark_copy(struct perfmon_totals_mark *to, const struct perfmon_totals_mark *from);
bool perfmon_summarise(struct perfmon_summary *summary, const struct perfmon_totals_mark *from,
		       const struct perfmon_totals_mark *to);
void perfmon_summary_free(struct perfmon_summary *summary);

/* loss.c: what explains the packets that the ports have lost of late. */

enum perfmon_loss_cause {
	PERFMON_LOSS_NOT_KNOWN, /* no port can be asked */
	PERFMON_NO_LOSS,
	PERFMON_LOSS_BY_STALLS,
	PERFMON_LOSS_BY_OVERLOAD,
	PERFMON_LOSS_UNEXPLAINED,
	PERFMON_LOSS_CAUSES
};

struct perfmon_loss {
	enum perfmon_loss_cause cause;
	double share;	     /* of the packets that came to the ports */
	double ring_seconds; /* of the port that lost most, or else the shortest; or NaN */
	bool lacks_buffers;  /* allocations have failed */
	const struct perfmon_load *napper;  /* whose naps are enough to explain the loss, or NULL */
	const struct perfmon_load *busiest; /* by the share of its capacity, or NULL */
};

struct perfmon_loss perfmon_explain_loss(const struct perfmon_monitor *monitor,
					 struct perfmon_arena *arena);

/* The share of all packets that came for a worker while it was in one of these with a full ring. */
double perfmon_lost_in_stalls(const struct perfmon_summary *recent, struct perfmon_stall_list list,
			      double ring_seconds);

/* How long a port's rx rings last at the rate of `summary`; NaN if that is not known. */
double perfmon_ring_seconds(const struct perfmon_port *port, const struct perfmon_summary *summary);
