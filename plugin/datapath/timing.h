/*
 * Timing nodes. A call is timed in one of two ways.
 *
 * Host-timed: rte_graph adds each call's ticks to a total in the node, and the next hook on the
 * thread finds them there. That is free but unfenced, so it only serves to catch long calls, which
 * are all added in full.
 *
 * Self-timed: the probe reads the clock around the call. With fences, that is a sample of the usual
 * cost. Without, it catches long calls where the host's ticks cannot be had.
 */
#pragma once

#include "datapath/fast_path.h"
#include "datapath/sampler.h"
#include "datapath/stalls.h"

#include <string.h>

/* The time of one node on one thread. */
struct perfmon_time_sums {
	uint64_t estimate;  /* of all calls' ticks; only a finished snapshot has it */
	uint64_t preempted; /* calls that had time off the CPU subtracted */
	struct {
		uint64_t calls, packets, ticks;
	} full; /* long calls, and all calls of a region */
	/* In all but `samples`, a sample counts as often as the walks that it stands for. */
	struct perfmon_weighted_sums {
		uint64_t samples, calls, packets, ticks;
	} sampled[PERFMON_REPLICATES];
	struct perfmon_fit_sums fit; /* while a monitor is on */
};

enum {
	/* Eight to an octave, from PERFMON_BUCKET_BIAS ticks up. */
	PERFMON_BUCKETS = 160,
	PERFMON_BUCKET_BIAS = 8,
	PERFMON_FIRST_BUCKET_BITS = (127 + 3) << 3,
};

struct perfmon_time_row {
	uint64_t version; /* a seqlock */
	struct perfmon_time_sums sums;
	uint64_t longest; /* since the control side last cleared it */
	/* A bucket stands for its value times 2^scale calls; `carry` is what that rounds away. */
	uint32_t scale, carry;
	uint32_t histogram[PERFMON_BUCKETS];
};

/* What the control side tells the worker. All times are in ticks. */
struct perfmon_timing_settings {
	union perfmon_rate rate;
	uint32_t host_overhead;	       /* in the host cycles of an empty node */
	uint32_t region_overhead_x256; /* in the time of an empty region */
	uint32_t region_cost_x256;     /* what a region adds to whatever encloses it */
	bool may_read_cpu_clock, may_read_usage;
	uint64_t stall_threshold;     /* 0 while no monitor is on */
	uint64_t off_cpu, off_cpu_at; /* the thread's time off the CPU up to a recent moment */
};

/* The start of a self-timed call or of a region. */
struct perfmon_span {
	uint64_t start, excluded;
	uint32_t preemptions;
};

struct perfmon_timing {
	struct perfmon_fast_path *fast;
	uint32_t pending_graph; /* 0 if no call is pending */

	/* How many `short_ticks` may pass between two reads of the clock, and the limit on that. */
	uint64_t stretch, longest_stretch;
	uint64_t read_at;

	bool on;
	uint32_t weight; /* of the self-timed call; 0 if it is no sample */
	struct perfmon_span call;
	uint64_t excluded; /* so far, from open spans: time off the CPU, and the cost of regions */
	uint32_t preemptions; /* so far, that were excluded */
	uint64_t own_ticks;   /* so far, spent on fenced calls and on reading counters */
	uint64_t usual_gap;   /* between calls, in a loop that has long ones */
	uint64_t off_cpu, off_cpu_at;
	uint64_t found_off_cpu, found_before_call; /* all that the checks have found so far */
	uint32_t overhead_x256, rounding; /* of two fenced reads; what was rounded off so far */
	volatile uint64_t *preemption_flag;
	struct perfmon_sampler sampler;

	/* Constants, in ticks; timing.c explains them. */
	uint32_t shortest_long_call, suspect_above, longest_usual, clock_interval,
		longest_clock_interval;
	int64_t heaviest_sample;
	double ticks_per_ns;

	struct perfmon_timing_settings settings;
	const struct perfmon_node_array *stats;
	const uint64_t *walks;
	struct perfmon_node_array rows;
	struct perfmon_stall_watch stalls;
};

PERFMON_INLINE struct perfmon_time_row *perfmon_time_row(const struct perfmon_timing *timing,
							 size_t node)
{
	return perfmon_node_element(&timing->rows, node, sizeof(struct perfmon_time_row));
}

/* The control side, before the probe is published. */
void perfmon_timing_init(struct perfmon_timing *timing, struct perfmon_fast_path *fast,
			 const struct perfmon_node_array *stats, const uint64_t *walks);

/* At the start of a period. With timing off, host-timed calls go on, but none is long. */
void perfmon_timing_start_period(struct perfmon_timing *timing, bool on);
void perfmon_timing_set_long_above(const struct perfmon_timing *timing,
				   struct perfmon_node_stats *stats);

/* Adds the pending call if it was long. `graph` is the one being walked now, or 0 for none. */
void perfmon_timing_settle_pending(struct perfmon_timing *timing, uint32_t graph);

/* Reads the clock between walks, to notice a sleep before it is mistaken for part of a call. */
void perfmon_timing_check_gap(struct perfmon_timing *timing);

/* The same after a graph's walk that was timed, so that the monitor learns its typical gap. */
void perfmon_timing_learn_gap(struct perfmon_timing *timing);

/* A poll loop's check for a stall. With `learns`, the time since the last span is a typical gap. */
void perfmon_timing_check_loop(struct perfmon_timing *timing, bool learns);

/* Around a self-timed call. The caller sets `call.start` and reads `end`, next to the node. */
void perfmon_timing_begin(struct perfmon_timing *timing, uint32_t weight, bool fenced);
void perfmon_timing_end(struct perfmon_timing *timing, size_t node, uint64_t packets, uint64_t end,
			bool fenced);

/* In place of the end, where a call has several parts and long calls are only sampled (loop.h). */
int64_t perfmon_timing_stop(struct perfmon_timing *timing, size_t node, uint64_t end, bool fenced,
			    bool *preempted);
void perfmon_timing_add_sample(struct perfmon_timing *timing, size_t node, uint64_t packets,
			       int64_t ticks, uint32_t weight, bool preempted);

/* Around a region. Returns the ticks that it was charged. */
void perfmon_timing_enter(struct perfmon_timing *timing, struct perfmon_span *span);
int64_t perfmon_timing_leave(struct perfmon_timing *timing, const struct perfmon_span *span,
			     size_t node, uint64_t packets, uint64_t end);

/* Takes the time since the last of these calls out of all open spans, as our own. */
void perfmon_timing_exclude(struct perfmon_timing *timing);
