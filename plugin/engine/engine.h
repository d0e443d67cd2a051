/* The control side's lock and timer, and the readers that runs and profiles belong to. */
#pragma once

#include "monitor/monitor.h"
#include "profile/profile.h"
#include "run/run.h"

/* engine.c: for hosts. */

/* As early as can be: before the dataplane pins its main thread or starts others. */
void perfmon_engine_prepare(void);

/* Once for each process; again after a stop, or in a forked child that is to be measured. */
int perfmon_engine_start(const struct perfmon_host *host, struct perfmon_error *err);

/* In place of a start: says why nothing can be measured in this process. */
void perfmon_engine_refuse(const struct perfmon_error *reason);

/* Stops everything, for good: the dataplane's memory is about to go. */
void perfmon_engine_shut_down(void);

/* The timer thread calls `job`, without the lock, from now until it returns true. */
void perfmon_engine_do_first(bool (*job)(void));

void perfmon_engine_lock(void);
void perfmon_engine_unlock(void);

/* The rest is under the lock, unless it says otherwise. */

/* Takes all hooks out, drops the results, and lets the timer thread end. */
int perfmon_engine_stop(struct perfmon_error *err);

/* The index of a node, with room for it in every probe. Give it back with perfmon_node_put(). */
int perfmon_engine_add_node(const char *name, bool source, struct perfmon_error *err);

/* Whether a run or a profile can start. */
int perfmon_engine_ready(struct perfmon_error *err);
const struct perfmon_error *perfmon_engine_refusal(void);

/* Before a command: catches up with the host's threads. After it: lets the timer look again. */
void perfmon_engine_before_command(void);
void perfmon_engine_after_command(void);

/* readers.c */

/*
 * Whoever measures. All commands use the shared reader, unless their connection has opened a
 * private one, as `top` and `record` do.
 */
struct perfmon_reader {
	struct perfmon_reader *next;
	struct perfmon_run *run; /* the latest, running or not */
	struct perfmon_profile *profile;
	struct perfmon_monitor *monitor;
	bool run_was_left,
		profile_was_left; /* by a private reader, so the next one may replace it */
};

struct perfmon_reader *perfmon_shared_reader(void);

/* NULL if memory ran out. */
struct perfmon_reader *perfmon_reader_open(void);

/* With `keep`, its finished data go to the shared reader, unless that has its own. */
void perfmon_reader_close(struct perfmon_reader *reader, bool keep);

/* A failed start keeps the latest run, unless that had to give up its names first. */
int perfmon_reader_start(struct perfmon_reader *reader, const struct perfmon_settings *settings,
			 struct perfmon_error *err);
int perfmon_reader_stop(struct perfmon_reader *reader, struct perfmon_error *err);
int perfmon_reader_start_profile(struct perfmon_reader *reader,
				 const struct perfmon_profile_settings *settings,
				 struct perfmon_error *err);
int perfmon_reader_stop_profile(struct perfmon_reader *reader, struct perfmon_error *err);
int perfmon_reader_start_monitor(struct perfmon_reader *reader,
				 const struct perfmon_monitor_settings *settings,
				 struct perfmon_error *err);
int perfmon_reader_stop_monitor(struct perfmon_reader *reader, struct perfmon_error *err);

/* Drops its run and profile. A monitor that is running stays on. */
void perfmon_reader_reset(struct perfmon_reader *reader);

/* Whether any run, profile or monitor is in progress. */
bool perfmon_readers_active(void);

/* Why some nodes have gone without a hook since the latest start; its code is 0 if none has. */
const struct perfmon_error *perfmon_hook_problem(void);

/* Whether that is still so. */
bool perfmon_lacks_hooks(void);

/* For engine.c. */
void perfmon_readers_follow_threads(void);
/* Returns when it is next due. */
double perfmon_readers_tick(double now);
void perfmon_readers_stop_all(void);
void perfmon_readers_forget(void);

/* notifications.c: the shared reader's new stalls, and the ends of its intervals and runs. Any
 * thread. */

enum perfmon_notification_kind {
	PERFMON_INTERVAL_ENDED,
	PERFMON_RUN_ENDED,
	PERFMON_STALLS_LOGGED
};

struct perfmon_notification {
	enum perfmon_notification_kind what;
	uint32_t run, interval;
	uint64_t after_stall, last_stall; /* the numbers of the new ones */
};

/* `wake` is called, on any thread, when there is a new one. NULL drops them all. */
void perfmon_notifications_listen(void (*wake)(void));
void perfmon_notify(struct perfmon_notification notification);

/* The oldest that has not been taken; false if there is none. */
bool perfmon_notifications_take(struct perfmon_notification *notification);
