/*
 * A thread's record, which is where the control side publishes a probe for it, and the read side
 * of the RCU that protects what is published. docs/concurrency.md describes both.
 */
#pragma once

#include "base/capacity.h"
#include "datapath/tracker.h"

#include <time.h>

enum perfmon_thread_state {
	PERFMON_FREE,
	PERFMON_CLAIMED,
	PERFMON_LIVE,
	PERFMON_EXITED
};

/* The tick counter and a thread's CPU clock at one moment. */
struct perfmon_thread_clocks {
	uint64_t ticks, cpu_ns;
};

struct perfmon_thread {
	uint32_t rcu_sequence; /* odd inside a read section */
	bool in_leaf_section;
	bool has_called_stage;			 /* a node or a burst */
	struct perfmon_probe *probe;		 /* while anything is measured */
	struct perfmon_context_log *context_log; /* while a profile is being taken */
	uint64_t missed_batches;		 /* that came before the probe did */

	enum perfmon_thread_state state;
	bool is_adopted; /* the control side made the record, and the thread has not taken it yet */
	pid_t tid;
	int host_id;	   /* the host's number for the thread, or -1 */
	bool is_sandboxed; /* by a seccomp filter of its own, so it makes no system call for us */
	clockid_t cpu_clock;
	struct perfmon_thread_clocks registered, exited;
} __attribute__((aligned(PERFMON_CACHE_LINE)));

/* The last record is shared by the threads that found no other. It never gets a probe. */
extern struct perfmon_thread perfmon_threads[PERFMON_MAX_THREADS + 1];

/* Never NULL. Until the thread registers, a shared record that is always in a read section. */
extern __thread struct perfmon_thread *perfmon_self __attribute__((tls_model("initial-exec")));

/* Never NULL. Until the thread first meets a probe, a shared one that has no credit. */
extern __thread struct perfmon_tracker *perfmon_own_tracker
	__attribute__((tls_model("initial-exec")));

/* `on_change` is called by each thread that registers or exits. */
int perfmon_thread_records_init(void (*on_change)(void), int (*host_id_of_caller)(void));

/* Gives the calling thread a record, once. False if it is not new, or if none is free. */
bool perfmon_thread_register(void);

/* The control side: makes a record for another thread, which takes it over at its first hook. */
void perfmon_thread_adopt(pid_t tid, int host_id);

/* The control side: ends an adopted record, unless its thread has taken it meanwhile. */
void perfmon_thread_disown(struct perfmon_thread *thread);

/* Linux makes a thread's CPU clock from its id. */
static inline clockid_t perfmon_cpu_clock_of(pid_t tid)
{
	return (clockid_t)(~(unsigned)tid << 3 | 6);
}

/* How many threads found no free record. */
unsigned perfmon_threads_refused(void);

/* In the child of a fork: frees all records, and makes the calling thread new again. */
void perfmon_thread_records_forget(void);

struct perfmon_rcu_read {
	struct perfmon_thread *thread;
	uint32_t sequence;
};

/* False inside another read section, and on a thread that has no record of its own. */
PERFMON_INLINE bool perfmon_rcu_try_read(struct perfmon_rcu_read *section)
{
	section->thread = perfmon_self;
	section->sequence = section->thread->rcu_sequence;
	if (PERFMON_UNLIKELY(section->sequence & 1))
		return false;
	PERFMON_STORE(section->thread->rcu_sequence, section->sequence + 1);
	PERFMON_COMPILER_BARRIER();
	return true;
}

/* The same, but a new thread registers first. */
PERFMON_INLINE bool perfmon_rcu_read_begin(struct perfmon_rcu_read *section)
{
	if (perfmon_rcu_try_read(section))
		return true;
	perfmon_thread_register();
	return perfmon_rcu_try_read(section);
}

PERFMON_INLINE void perfmon_rcu_read_end(const struct perfmon_rcu_read *section)
{
	PERFMON_RELEASE(section->thread->rcu_sequence, section->sequence + 2);
}

/* A cheaper read section, for a short piece of our own code. It may lie inside another. */
PERFMON_INLINE struct perfmon_thread *perfmon_rcu_leaf_begin(void)
{
	struct perfmon_thread *thread = perfmon_self;

	PERFMON_STORE(thread->in_leaf_section, true);
	PERFMON_COMPILER_BARRIER();
	return thread;
}

PERFMON_INLINE void perfmon_rcu_leaf_end(struct perfmon_thread *thread)
{
	PERFMON_RELEASE(thread->in_leaf_section, false);
}
