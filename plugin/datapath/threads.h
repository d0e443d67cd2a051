/*
 * The threads that can be measured, and the hand-over of memory between them and the control side.
 *
 * A worker brackets its use of what the control side published with two plain stores to `visits`.
 * To take something back, the control side unpublishes it, makes all threads pass a memory
 * barrier, and frees it once the worker is seen outside or in a later visit. Neither side waits.
 */
#pragma once

#include "base/capacity.h"
#include "base/common.h"

#include <sys/types.h>

enum perfmon_thread_state {
	PERFMON_FREE,
	PERFMON_CLAIMED,
	PERFMON_LIVE,
	PERFMON_EXITED
};

struct perfmon_thread {
	uint32_t visits; /* odd during a visit */
	struct perfmon_probe *probe;
	struct perfmon_probe
		*borrowing_probe; /* the same, if it takes the dataplane's own timings */
	struct perfmon_context_log *context_log; /* while a profile is being taken */

	enum perfmon_thread_state state;
	pid_t tid;
	int host_id; /* the host's number for the thread, or -1 */
} __attribute__((aligned(PERFMON_CACHE_LINE)));

extern struct perfmon_thread perfmon_threads[PERFMON_MAX_THREADS];

/* Never NULL. Until the thread registers, a shared record that is always in a visit. */
extern __thread struct perfmon_thread *perfmon_self __attribute__((tls_model("initial-exec")));

/* Gives the calling thread a record, once, with two system calls. False if it is not new. */
bool perfmon_thread_register(void);

struct perfmon_rcu_read {
	struct perfmon_thread *thread;
	uint32_t number;
};

/* False inside another visit, and on a thread that has not enrolled. */
PERFMON_INLINE bool perfmon_rcu_try_read(struct perfmon_rcu_read *visit)
{
	visit->thread = perfmon_self;
	visit->number = visit->thread->visits;
	if (PERFMON_UNLIKELY(visit->number & 1))
		return false;
	PERFMON_STORE(visit->thread->visits, visit->number + 1);
	PERFMON_COMPILER_BARRIER();
	return true;
}

PERFMON_INLINE bool perfmon_rcu_read_begin(struct perfmon_rcu_read *visit)
{
	return perfmon_rcu_try_read(visit) ||
	       (perfmon_thread_register() && perfmon_rcu_try_read(visit));
}

PERFMON_INLINE void perfmon_rcu_read_end(const struct perfmon_rcu_read *visit)
{
	PERFMON_RELEASE(visit->thread->visits, visit->number + 2);
}

/* The same, for a function that was jumped to in the middle of a visit. */
PERFMON_INLINE void perfmon_rcu_read_end_own(void)
{
	PERFMON_RELEASE(perfmon_self->visits, perfmon_self->visits + 1);
}

/* The rest is for the control side, under the engine's lock. */

/* The head of anything that a worker may still be using. */
struct perfmon_rcu_head {
	struct perfmon_rcu_head *next;
	void (*destroy)(struct perfmon_rcu_head *rcu);
	const struct perfmon_thread *thread;
	uint32_t visit;
	bool fenced;
	double retired_at;
};

int perfmon_threads_init(void (*on_change)(void), int (*token_of_caller)(void));

/* Call after unpublishing. */
void perfmon_rcu_defer(struct perfmon_rcu_head *rcu, const struct perfmon_thread *thread,
		       void (*destroy)(struct perfmon_rcu_head *));

/* Destroys what is safe to, and frees the records of exited threads. True if more is waiting. */
bool perfmon_rcu_reclaim(void);

/* Threads that found no free record. */
unsigned perfmon_threads_refused(void);

/* In the child of a fork, where the counters' pages do not exist. */
void perfmon_threads_abandon(void);
