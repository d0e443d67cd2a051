/* Which stage an overrun belongs to, from the worker's record and what the watchdog saw. */
#pragma once

#include "datapath/tracker.h"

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
struct perfmon_observation {
	uint64_t since, at; /* ticks: it had not moved from the first to the second; else 0 */
	union perfmon_place place;

	/* Only under the monitor. */
	enum perfmon_task_state activity;
	uint32_t faults;
	long syscall;
	size_t read_bytes; /* that it asks for, if that call is read() */
	bool has_returned; /* it is an lcore that waits for its next function */
	bool was_sampled;  /* the kernel was asked for a sample, whether or not one came in time */
	bool in_kernel;
	uintptr_t address;	  /* in the program; 0 if it is not known */
	char preempting_task[48]; /* the one that had its CPU, or "" */
};

/* Whether the worker was between walks, after an empty poll. */
static inline bool perfmon_is_idle_at(union perfmon_place place)
{
	return !perfmon_is_in_hook(place) && place.outer == PERFMON_EMPTY_POLLS;
}

/* How a thread uses its bursts. */
struct perfmon_habits {
	bool only_sends;
	bool sends_once; /* at most one tx burst follows each batch, so what follows is no batch's
			  */
};

/* The node that has the time at a place, or PERFMON_OUTSIDE. */
uint16_t perfmon_node_at(union perfmon_place place, struct perfmon_habits habits);

/* The same for an overrun; PERFMON_UNKNOWN_STAGE if nobody saw where it was. */
uint16_t perfmon_node_of_overrun(const struct perfmon_overrun *overrun,
				 const struct perfmon_observation *seen,
				 struct perfmon_habits habits);

static inline bool perfmon_worker_knows_stage(const struct perfmon_overrun *overrun)
{
	return overrun->node >= PERFMON_FIRST_NODE;
}

static inline uint64_t perfmon_on_cpu(const struct perfmon_overrun *overrun)
{
	return overrun->ticks - overrun->off_cpu;
}

static inline uint64_t perfmon_excess(const struct perfmon_overrun *overrun)
{
	return overrun->ticks - PERFMON_MIN(overrun->expected, overrun->ticks);
}

/* What an overrun adds to its row. */
struct perfmon_charge {
	uint64_t calls, ticks_each;
};

/*
 * `usual_ticks` is a call of the stage that the watchdog saw. The watchdog looks every
 * `look_ticks`, and so meets only some short overruns. The time of the others waits in `unplaced`,
 * and goes with the next that it meets.
 */
struct perfmon_charge perfmon_charge_overrun(const struct perfmon_overrun *overrun, uint16_t node,
					     uint64_t usual_ticks, uint64_t margin,
					     uint64_t look_ticks, uint64_t *unplaced);
