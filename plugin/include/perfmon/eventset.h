/*
 * Event sets: counting for programs that need no graph, no DPDK and no socket.
 *
 * One thread at a time may use a set. It need not be the measured one; but when it is, reading a
 * set of hardware events takes no system call. A call in the wrong state fails and changes nothing.
 * After fork() the child can only destroy its parent's sets.
 */
#ifndef PERFMON_EVENTSET_H
#define PERFMON_EVENTSET_H

#include "error.h"

#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

#ifdef __cplusplus
extern "C" {
#endif

struct perfmon_eventset;

/** Which code is counted, for events that have no :u or :k of their own. */
enum perfmon_domain {
	PERFMON_DOMAIN_USER,
	PERFMON_DOMAIN_KERNEL,
	PERFMON_DOMAIN_BOTH
};

/** An empty, stopped set for the thread that will start it, in user mode. NULL without memory. */
struct perfmon_eventset *perfmon_eventset_create(void);

/** In any state. Accepts NULL. Not from the set's own callback. */
void perfmon_eventset_destroy(struct perfmon_eventset *set);

/* These six need a stopped set, and return -EBUSY otherwise. */

/** Takes any name that perfmon_events_each() gives, a raw code such as r2a4, or libpfm4's name. */
int perfmon_eventset_add(struct perfmon_eventset *set, const char *event,
			 struct perfmon_error *err);
int perfmon_eventset_remove(struct perfmon_eventset *set, const char *event,
			    struct perfmon_error *err);
int perfmon_eventset_set_domain(struct perfmon_eventset *set, enum perfmon_domain domain,
				struct perfmon_error *err);

enum perfmon_scope {
	PERFMON_SCOPE_THREAD,  /**< `id` is a thread's, or 0 for the one that starts the set */
	PERFMON_SCOPE_PROCESS, /**< the threads that process `id` (0: this one) has at the start */
	PERFMON_SCOPE_CPU,     /**< all that runs on CPU `id` */
};

int perfmon_eventset_set_target(struct perfmon_eventset *set, enum perfmon_scope scope, int id,
				struct perfmon_error *err);

/** Lets the events take turns on the PMU, so that they need not fit together. Counts are scaled. */
int perfmon_eventset_set_multiplex(struct perfmon_eventset *set, int on, struct perfmon_error *err);

/** @p address is where the measured thread was. */
typedef void perfmon_overflow_fn(void *context, uint64_t address);

/**
 * Calls @p callback once for every @p period occurrences of @p event, which must be in the set. It
 * runs a moment later on a thread of the library, never in a signal handler, and must not use the
 * set. All calls have been made when perfmon_eventset_stop() returns. A period of 0 turns it off.
 */
int perfmon_eventset_on_overflow(struct perfmon_eventset *set, const char *event, uint64_t period,
				 perfmon_overflow_fn *callback, void *context,
				 struct perfmon_error *err);

/** Starts from zero. -ENOSPC if the events do not fit on the PMU together. */
int perfmon_eventset_start(struct perfmon_eventset *set, struct perfmon_error *err);

/** The counts stay readable until the set is changed or started again. */
int perfmon_eventset_stop(struct perfmon_eventset *set, struct perfmon_error *err);

/**
 * Copies the counts since the start or the last reset into @p counts, which has room for
 * @p capacity. It neither allocates nor locks.
 *
 * @return The number written, in the order in which the events were added; -ENOSPC if they do not
 *         fit; -ENODATA if the set was not started; -EAGAIN if an event has not been on the PMU
 *         yet. On failure @p counts is unchanged.
 */
int perfmon_eventset_read(struct perfmon_eventset *set, uint64_t *counts, size_t capacity);

/** The same, with perfmon_real_ns() at that moment. */
int perfmon_eventset_read_timed(struct perfmon_eventset *set, uint64_t *counts, size_t capacity,
				uint64_t *real_ns);

/** Adds the counts to @p sums and resets them, losing nothing in between. Returns as reading does.
 */
int perfmon_eventset_accumulate(struct perfmon_eventset *set, uint64_t *sums, size_t capacity);

int perfmon_eventset_reset(struct perfmon_eventset *set);

/** For how long event number @p index was wanted, and for how long it was on the PMU. */
int perfmon_eventset_times(struct perfmon_eventset *set, size_t index, uint64_t *enabled_ns,
			   uint64_t *running_ns);

int perfmon_eventset_is_running(const struct perfmon_eventset *set);

/** The name of event number @p index, or NULL after the last. Valid until the set changes. */
const char *perfmon_eventset_event(const struct perfmon_eventset *set, size_t index);

/* Any thread may call the rest. */

/** The texts are valid during the call only, which must not call into this library. */
typedef void perfmon_describe_fn(void *context, const char *name, const char *source,
				 const char *description);

/** Describes each event whose name matches the shell pattern @p pattern; with NULL, all. */
void perfmon_events_each(const char *pattern, perfmon_describe_fn *found, void *context);

/** Describes each source of events; `name` and `source` are the same. */
void perfmon_sources_each(perfmon_describe_fn *found, void *context);

/** 0 if the calling thread can count @p event; otherwise @p err says why not. */
int perfmon_event_query(const char *event, struct perfmon_error *err);

struct perfmon_hardware {
	char cpu[64];		/**< as bundle files name it, or "generic" */
	unsigned cpus;		/**< online */
	unsigned core_types;	/**< 2 on a hybrid CPU */
	unsigned free_counters; /**< general ones that this thread could use now; 0 with no PMU */
	int user_reads;		/**< whether counters can be read without a system call */
	double ticks_per_second;
};

void perfmon_hardware_info(struct perfmon_hardware *info);

uint64_t perfmon_real_ns(void);	   /**< CLOCK_MONOTONIC */
uint64_t perfmon_real_ticks(void); /**< the TSC, or arm64's virtual timer */
uint64_t perfmon_thread_ns(void);  /**< the time that the calling thread has run */

/** What a result of these functions means, where there is no struct perfmon_error. */
const char *perfmon_strerror(int code);

#ifdef __cplusplus
}
#endif

#endif
