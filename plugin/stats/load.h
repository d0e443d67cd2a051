/* A worker's load and capacity, from the difference of two raw snapshots. docs/monitor.md has the
 * method. */
#pragma once

#include "stats/snapshot.h"

/* The ticks that a thread has lost to stalls. */
struct perfmon_stalled {
	double on_cpu, asleep, waiting;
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

/* `polling` comes from the later snapshot's view. */
void perfmon_load_of(struct perfmon_load *load, const struct perfmon_view *difference,
		     struct perfmon_polling polling, struct perfmon_stalled stalled);

/* An estimate, between two bounds. */
struct perfmon_range {
	double value, least, most;
};

/* The ticks of one call with a batch of `size`, by the line through a node's samples. */
struct perfmon_range perfmon_fit_at(const struct perfmon_fit_sums *fit, double size);
