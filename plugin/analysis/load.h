/* A worker's load and capacity. docs/monitor.md has the method. */
#pragma once

#include "analysis/cost.h"
#include "topology/topology.h"

/* The ticks that a thread has lost to stalls. */
struct perfmon_stalled {
	double on_cpu, asleep, waiting;
};

/* One stage that had batches. Its `estimate` is the figure that `clocks` shows. */
struct perfmon_loaded_stage {
	double calls, packets;
	const struct perfmon_time_sums *time;
	bool is_source, is_burst;
};

/* What one worker did in a stretch of time. Times are in ticks. */
struct perfmon_load_evidence {
	struct perfmon_thread_name thread;
	double ticks_per_second;
	double elapsed, off_cpu, waiting; /* the last is a part of `off_cpu` */
	struct perfmon_stalled stalled;
	double batches, packets; /* that it brought in */
	double walks, empty_polls, in_empty_polls;
	double sources;		  /* that it polls */
	double largest, rx_burst; /* batch so far; the most that an rx burst has asked for */
	bool has_bursts, only_sends, is_generator;
	const uint64_t *batch_sizes;
	const struct perfmon_loaded_stage *stages;
	size_t stage_count;
};

/* A figure that cannot be had is NaN. Shares are of the worker's time, from 0 to 1. */
struct perfmon_load {
	struct perfmon_thread_name thread;
	double packets_per_second, ticks_per_packet;
	double busy, idle, off_cpu; /* these add up to 1 */
	double stalled, napping;
	double capacity, least_capacity, most_capacity; /* packets a second */
	double mean_batch, full_batch;
	double batch_shares[PERFMON_SIZE_CLASSES];
};

struct perfmon_load perfmon_judge_load(const struct perfmon_load_evidence *evidence);

/* An estimate, between two bounds. */
struct perfmon_range {
	double value, least, most;
};

/* The ticks of one call with a batch of `size`, by the line through a stage's samples. */
struct perfmon_range perfmon_fit_at(const struct perfmon_fit_sums *fit, double size);
