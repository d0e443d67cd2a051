/* A stage's cost from its samples and overruns. All functions of this folder are pure. */
#pragma once

#include "datapath/rows.h"

/* The time of one stage on one thread. */
struct perfmon_time_sums {
	uint64_t estimate; /* of all calls' ticks; only a finished snapshot has it */
	struct perfmon_long_calls {
		uint64_t calls, packets, ticks; /* overruns, less their time off the CPU */
		uint64_t preempted;		/* calls that had time off the CPU subtracted */
	} long_calls;
	struct perfmon_sample_totals samples;
};

enum {
	PERFMON_ALL_REPLICATES = -1
};

/* The ticks of all of a row's calls, by one replicate's samples or all. NaN if there are none. */
double perfmon_estimate_ticks(uint64_t calls, uint64_t packets,
			      const struct perfmon_time_sums *time, int replicate);

/* The calls that were timed: the samples and the long ones. */
uint64_t perfmon_timed_calls(const struct perfmon_time_sums *time);

static inline uint64_t perfmon_preempted_calls(const struct perfmon_time_sums *time)
{
	return time->long_calls.preempted + time->samples.preempted;
}

/*
 * A sample keeps the CPU from overlapping a stage with the next, so a thread's estimates can add
 * up to more than the time that it had. The empty polls give the excess back first, because they
 * are the shortest, and so that idle time changes no packet's cost. Each other row then gives a
 * part of the rest. First add every row to a zeroed struct, and then ask for each row's ticks.
 */
struct perfmon_cost_fit {
	double available, ticks_per_second; /* the caller sets these two */
	double sampled, doubt;
	double fixed; /* what no row gives back: long calls, and the least that polls keep */
};

struct perfmon_cost_row {
	uint64_t calls;
	const struct perfmon_time_sums *time;
	bool is_app, is_empty_polls;
};

void perfmon_cost_fit_add(struct perfmon_cost_fit *fit, struct perfmon_cost_row row);
double perfmon_cost_fit_ticks(const struct perfmon_cost_fit *fit, struct perfmon_cost_row row);
