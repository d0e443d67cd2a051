/* What a worker adds up for each stage. Every sum only rises; the control side copies them. */
#pragma once

#include "pmu/group.h"

#include <string.h>

/* Nodes are known by an index. These come before the real ones, and hold the rest of the time. */
enum {
	PERFMON_EMPTY_POLLS,
	PERFMON_OUTSIDE, /* the program's own loop */
	PERFMON_TIMING,	 /* the dataplane's clock reads around each node, and all of ours */
	PERFMON_ASLEEP,
	PERFMON_WAITING_FOR_CPU,
	PERFMON_FIRST_NODE,
	PERFMON_NODE_INDEXES = PERFMON_FIRST_NODE + PERFMON_MAX_NODES
};

enum {
	/* The engine works out (timing) by itself, so what a worker adds to that row is dropped. */
	PERFMON_DISCARDED = PERFMON_TIMING,
	PERFMON_CHUNK_ROWS = 32,
	/* Samples are dealt out over this many sums, whose spread gives the error. */
	PERFMON_REPLICATES = 4,
};

/* A row for each stage. It grows by chunks, so no row ever moves under the worker. */
struct perfmon_row_array {
	size_t row_bytes;
	char *chunks[PERFMON_NODE_INDEXES / PERFMON_CHUNK_ROWS + 1];
};

PERFMON_INLINE void *perfmon_row_at(const struct perfmon_row_array *array, size_t index)
{
	return array->chunks[index / PERFMON_CHUNK_ROWS] +
	       index % PERFMON_CHUNK_ROWS * array->row_bytes;
}

struct perfmon_batches {
	uint64_t calls, packets;
};

/* The four parts of a stage's time. A poll is a call that handles no packet. */
enum perfmon_stage_part {
	PERFMON_IN_CALL,
	PERFMON_AFTER_CALL, /* until the next stage begins */
	PERFMON_IN_POLL,
	PERFMON_AFTER_POLL,
	PERFMON_PARTS
};

/* In all but `samples`, a sample counts as often as the walks that it stands for. */
struct perfmon_weighted_sums {
	uint64_t samples, calls, packets, ticks;
};

/* For a straight line through a stage's time against its batch's size. */
struct perfmon_fit_sums {
	uint64_t samples, packets, packets_squared, ticks, ticks_squared, products;
};

/* What the samples of one stage on one thread add up to. No overrun is among them. */
struct perfmon_sample_totals {
	struct perfmon_weighted_sums in_call[PERFMON_REPLICATES];
	struct perfmon_weighted_sums other_parts[PERFMON_PARTS - 1]; /* from PERFMON_AFTER_CALL */
	struct perfmon_fit_sums fit;
	uint64_t preempted; /* calls of a region that had time off the CPU subtracted */
};

enum {
	/* Eight to an octave, from PERFMON_BUCKET_BIAS ticks up. */
	PERFMON_BUCKETS = 160,
	PERFMON_BUCKET_BIAS = 8,
	PERFMON_FIRST_BUCKET_BITS = (127 + 3) << 3,
};

/* A float's exponent and first three bits of mantissa are a log-linear bucket for free. */
static inline uint32_t perfmon_bucket_of(int64_t ticks)
{
	float biased = (float)(PERFMON_MAX(ticks, 0) + PERFMON_BUCKET_BIAS);
	uint32_t bits;

	memcpy(&bits, &biased, sizeof(bits));
	return PERFMON_MIN((bits >> 20) - PERFMON_FIRST_BUCKET_BITS, PERFMON_BUCKETS - 1U);
}

struct perfmon_time_row {
	uint64_t version; /* a seqlock */
	struct perfmon_sample_totals sums;
	uint64_t longest, longest_epoch; /* the longest sample since `maxima_epoch` became that */
	/* A bucket stands for its value times 2^scale calls; `carry` is what that rounds away. */
	uint32_t scale, carry;
	uint32_t histogram[PERFMON_BUCKETS];
};

/* One group's sums over the batches that it measured, less the probe's own share. */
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

/* All that a group has for one stage: batches left out, then the sums of each replicate. */
struct perfmon_group_sums {
	uint64_t dropped[PERFMON_BREAKS];
	uint64_t replicates[];
};

PERFMON_INLINE size_t perfmon_sums_words(size_t events)
{
	return sizeof(struct perfmon_sums) / sizeof(uint64_t) + events;
}

PERFMON_INLINE size_t perfmon_group_sums_words(size_t events)
{
	return PERFMON_BREAKS + PERFMON_REPLICATES * perfmon_sums_words(events);
}

PERFMON_INLINE struct perfmon_sums *perfmon_replicate(const struct perfmon_group_sums *sums,
						      size_t events, size_t replicate)
{
	return (struct perfmon_sums *)&sums->replicates[replicate * perfmon_sums_words(events)];
}

/* The worker's side of a seqlock: `version` is odd while the sums after it change. */
PERFMON_INLINE void perfmon_seqlock_write_begin(uint64_t *version)
{
	PERFMON_ADD(*version, 1);
	__atomic_thread_fence(__ATOMIC_RELEASE);
}

PERFMON_INLINE void perfmon_seqlock_write_end(uint64_t *version)
{
	PERFMON_RELEASE(*version, *version + 1);
}
