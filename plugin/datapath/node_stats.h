/* What a worker adds up for each node. Every sum only rises; the control side copies them. */
#pragma once

#include "pmu/group.h"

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
	PERFMON_CHUNK_NODES = 32,
	/* Samples are dealt out over this many sums, whose spread gives the error. */
	PERFMON_REPLICATES = 4,
};

/* An element for each node. It grows by chunks, so no element ever moves under the worker. */
struct perfmon_node_array {
	size_t element_bytes;
	char *chunks[PERFMON_NODE_INDEXES / PERFMON_CHUNK_NODES + 1];
};

PERFMON_INLINE void *perfmon_node_element(const struct perfmon_node_array *array, size_t node,
					  size_t element_bytes)
{
	return array->chunks[node / PERFMON_CHUNK_NODES] +
	       node % PERFMON_CHUNK_NODES * element_bytes;
}

/* Calls and packets change in one store, so a reader never sees one without the other. */
#ifdef __SANITIZE_THREAD__
typedef unsigned __int128 perfmon_word_pair;
#define PERFMON_WORD_PAIR(first, second) ((perfmon_word_pair)(second) << 64 | (first))
#else
typedef uint64_t perfmon_word_pair __attribute__((vector_size(16)));
#define PERFMON_WORD_PAIR(first, second) ((perfmon_word_pair){ first, second })
#endif

union perfmon_batches {
	struct {
		uint64_t calls, packets;
	};
	perfmon_word_pair pair;
};

/* The exact counts of one node on one thread, and what else every call needs. */
struct perfmon_node_stats {
	/* The worker adds to one bank while the control side copies the other. */
	union perfmon_batches banks[2];
	uint64_t round;	      /* the probe's, at the node's latest call */
	uint64_t batch_round; /* the same, for its latest timed call that had packets */
	uint32_t usual_ticks; /* a running mean of the sampled calls */
	uint32_t long_above;  /* a call of more ticks is a long call */
	uint64_t region_ticks;
	uint64_t refused; /* packets that a tx queue did not take */

	/* The rest is for the monitor (stalls.h). */
	uint32_t largest_in_round, largest, sampled_batch; /* sizes of a source's batches */
	bool is_source;					   /* set by the control side */

	bool is_rare;				/* it had no call for some rounds */
	uint64_t typical_x256, per_packet_x256; /* running medians of its ticks; 0 at first */
} __attribute__((aligned(PERFMON_CACHE_LINE)));

PERFMON_INLINE struct perfmon_node_stats *perfmon_node_stats(const struct perfmon_node_array *array,
							     size_t node)
{
	return perfmon_node_element(array, node, sizeof(struct perfmon_node_stats));
}

/* The lowest bit of the period chooses the bank. */
PERFMON_INLINE union perfmon_batches *perfmon_bank(struct perfmon_node_stats *stats,
						   uint64_t period)
{
	return &stats->banks[period & 1];
}

PERFMON_INLINE void perfmon_count_batch(union perfmon_batches *bank, uint64_t packets)
{
	PERFMON_ADD(bank->pair, PERFMON_WORD_PAIR(1, packets));
}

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

/* All that a group has for one node: batches left out, then the sums of each replicate. */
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
