/*
 * The watchdog: a thread that looks at each worker's progress every millisecond, and at what one is
 * doing when it has stood still for longer than a stall. It has a lock of its own, so that no
 * command can delay it. Call these under the engine's lock.
 */
#pragma once

#include "topology/topology.h"

enum perfmon_task_state {
	PERFMON_NOT_SEEN,
	PERFMON_ON_A_CPU,
	PERFMON_RUNNABLE,
	PERFMON_SLEEPING,
};

enum {
	PERFMON_NO_SYSCALL = -1,
	PERFMON_UNKNOWN_SYSCALL = -2,
};

/* What the watchdog saw of a worker that stood still. */
struct perfmon_sighting {
	uint64_t since, at; /* ticks: it had not moved from the first to the second */
	enum perfmon_task_state activity;
	uint32_t place; /* of datapath/stalls.h, with a row in place of a tag */
	bool in_hook, in_poll_loop;
	const struct perfmon_instance *pending;
	bool rests; /* it was between walks, after an empty poll */
	uint32_t faults;
	long syscall;
	bool has_returned; /* it is an lcore that waits for its next function */

	bool was_sampled; /* the kernel was asked for a sample, whether or not one came in time */
	bool in_kernel;
	uintptr_t address; /* in the program; 0 if it is not known */
	char intruder[48]; /* the task that had its CPU, or "" */
};

/* A thread that only sends has nothing to do between its bursts, however it waits. */
static inline bool perfmon_rests_between_sends(const struct perfmon_sighting *sighting,
					       const struct perfmon_probe *probe)
{
	return sighting->in_poll_loop && !sighting->in_hook && !PERFMON_LOAD(probe->loop.receives);
}

/* Starting it twice does no harm. Its thread ends within a period of the stop. */
int perfmon_watchdog_start(struct perfmon_error *err);
void perfmon_watchdog_stop(void);

/* Remove a thread before its probe goes. */
void perfmon_watchdog_add(size_t record, const struct perfmon_probe *probe);
void perfmon_watchdog_remove(size_t record);

/* It looks less often while it has to share a worker's CPU. */
void perfmon_watchdog_set_pace(uint64_t threshold, bool slow);

/* Why stalls get no function; its code is 0 if they do. */
const struct perfmon_error *perfmon_watchdog_problem(void);

/* What it saw of a thread between two ticks, of the activity `wanted` if it has a choice. */
struct perfmon_sighting perfmon_watchdog_sighting(size_t record, uint64_t start, uint64_t end,
						  enum perfmon_task_state wanted);

/* Whether it saw the thread make progress for so long between them that no stall can be there. */
bool perfmon_watchdog_saw_progress(size_t record, uint64_t start, uint64_t end);

/* Whether the thread has lately been seen to nap between walks. */
bool perfmon_watchdog_saw_naps(size_t record, uint64_t at);

/* The same as a sighting, for a thread that stands still now. */
struct perfmon_sighting perfmon_watchdog_present(size_t record);

/* In the child of a fork. */
void perfmon_watchdog_forget(void);

/* syscalls.c */

/* NULL for one that a dataplane is unlikely to block in. */
const char *perfmon_syscall_name(long number);

/* Whether programs use it to wait for work. */
bool perfmon_syscall_waits(long number);
