/* What a monitor has counted since it started, by name, for exporters. These only rise. */
#pragma once

#include "analysis/load.h"
#include "monitor/stall.h"
#include "stats/snapshot.h"

enum {
	PERFMON_STALL_BOUNDS = 6,
	PERFMON_BATCH_BOUNDS = 8
};

/* The upper ends of a histogram's buckets, in seconds and in ticks. One more bucket has the rest.
 */
extern const double perfmon_stall_bounds[PERFMON_STALL_BOUNDS],
	perfmon_batch_bounds[PERFMON_BATCH_BOUNDS];

/* In the two lists, the names that find no room share the last entry, called "(other)". */
struct perfmon_monitor_counters {
	struct perfmon_worker_counters {
		char name[PERFMON_NAME_SIZE];
		double packets, busy, idle, off_cpu; /* the last three in seconds */
		uint64_t stalls[PERFMON_CAUSES];
	} workers[PERFMON_MAX_THREADS];
	struct perfmon_node_counters {
		char name[PERFMON_NAME_SIZE]; /* a clone has that of its parent */
		double packets, ticks, batches[PERFMON_BATCH_BOUNDS + 1];
	} nodes[PERFMON_MAX_EXPORTED_NODES];
	size_t worker_count, node_count;
	struct perfmon_cause_counters {
		double seconds, stalls[PERFMON_STALL_BOUNDS + 1];
	} causes[PERFMON_CAUSES];

	/* The raw sums of all workers that `nodes` has taken in so far. */
	struct perfmon_snapshot counted;
};

void perfmon_count_stall(struct perfmon_monitor_counters *counters,
			 const struct perfmon_stall *stall);
void perfmon_count_load(struct perfmon_monitor_counters *counters, const struct perfmon_load *load,
			double seconds);

/* Takes over a raw snapshot that has histograms. The first is the baseline. False without memory.
 */
bool perfmon_count_nodes(struct perfmon_monitor_counters *counters, struct perfmon_snapshot *now,
			 bool is_first);
