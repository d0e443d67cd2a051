/* What one thread has summed for one node. The worker writes it; the control side copies it. */
#pragma once

#include "pmu/group.h"

#include <string.h>

/* One group's sums over the batches that it measured. */
struct perfmon_sums {
	union {
		uint64_t calls;
		uint64_t running; /* thread and system types: nanoseconds on the PMU */
	};
	union {
		uint64_t packets;
		uint64_t enabled; /* and nanoseconds wanted */
	};
	uint64_t values[];
};

/* After the words come each group's sums, then, with a clock, the histogram of batch times. */
struct perfmon_node_stats {
	uint64_t dropped[PERFMON_BREAKS];
	uint64_t region_ticks;
	/* A cache line starts here. */
	uint64_t version; /* odd while the worker writes */
	uint64_t calls, packets;
	uint64_t longest;
	uint64_t words[];
};

enum {
	PERFMON_SLOT_WORDS = sizeof(struct perfmon_node_stats) / sizeof(uint64_t),
	PERFMON_SUMS_WORDS = sizeof(struct perfmon_sums) / sizeof(uint64_t),
	/* Sampled runs deal their walks out over this many sums; their spread gives the error. */
	PERFMON_REPLICATES = 4,
	/* Eight to an octave, from PERFMON_BUCKET_BIAS ticks up. */
	PERFMON_BUCKETS = 160,
	PERFMON_BUCKET_BIAS = 8,
	PERFMON_FIRST_BUCKET_BITS = (127 + 3) << 3,
};

/* The shape of a run's slots. */
struct perfmon_layout_of_slots {
	uint32_t words; /* without the header */
	uint32_t replicates;
	bool histogram;
};

PERFMON_INLINE struct perfmon_sums *perfmon_sums_at(const struct perfmon_node_stats *slot,
						    size_t word)
{
	return (struct perfmon_sums *)&slot->words[word];
}

PERFMON_INLINE void perfmon_slot_open(struct perfmon_node_stats *slot)
{
	PERFMON_ADD(slot->version, 1);
	__atomic_thread_fence(__ATOMIC_RELEASE);
}

PERFMON_INLINE void perfmon_slot_close(struct perfmon_node_stats *slot)
{
	PERFMON_RELEASE(slot->version, slot->version + 1);
}

PERFMON_INLINE void perfmon_slot_add_call(struct perfmon_node_stats *slot, uint64_t packets)
{
	PERFMON_ADD(slot->calls, 1);
	PERFMON_ADD(slot->packets, packets);
}

/* A batch that is counted but not measured. */
PERFMON_INLINE void perfmon_slot_count(struct perfmon_node_stats *slot, uint64_t packets)
{
	perfmon_slot_open(slot);
	perfmon_slot_add_call(slot, packets);
	perfmon_slot_close(slot);
}

/* A float's exponent and first three bits of mantissa are a log-linear bucket for free. */
PERFMON_INLINE void perfmon_slot_add_time(struct perfmon_node_stats *slot, size_t histogram_at,
					  uint64_t ticks)
{
	uint32_t *histogram = (uint32_t *)&slot->words[histogram_at];
	float biased = (float)(int64_t)(ticks + PERFMON_BUCKET_BIAS);
	uint32_t bucket;

	memcpy(&bucket, &biased, sizeof(bucket));
	bucket = (bucket >> 20) - PERFMON_FIRST_BUCKET_BITS;
	if (PERFMON_UNLIKELY(bucket >= PERFMON_BUCKETS))
		bucket = (int64_t)ticks < 0 ? 0 : PERFMON_BUCKETS - 1;
	if (PERFMON_UNLIKELY((int64_t)ticks > (int64_t)slot->longest))
		PERFMON_STORE(slot->longest, ticks);
	uint32_t filled = histogram[bucket] + 1;

	PERFMON_STORE(histogram[bucket], filled);
	/* Halving all keeps the quantiles. */
	if (PERFMON_UNLIKELY(filled == UINT32_MAX))
		for (size_t i = 0; i < PERFMON_BUCKETS; i++)
			PERFMON_STORE(histogram[i], histogram[i] / 2);
}
