/*
 * Measuring a poll loop, whose only hooks are in its rx and tx bursts. A walk starts at each rx
 * burst. If that brings packets, all until the next one is a call of the queue's `app` row, less
 * the tx bursts in it. Most walks are only counted: the dataplane reads no clock that we could use.
 */
#pragma once

#include "datapath/counters.h"
#include "datapath/timing.h"

enum perfmon_direction {
	PERFMON_RX,
	PERFMON_TX,
	PERFMON_DIRECTIONS
};

enum {
	PERFMON_QUEUE_HASH_BITS = 7,
	PERFMON_QUEUE_PROBES = 4,
	PERFMON_QUEUE_ENTRIES = (1 << PERFMON_QUEUE_HASH_BITS) + PERFMON_QUEUE_PROBES
};

/* Where the fast path counts a queue's bursts, while `key` is the thread's. */
struct perfmon_queue_entry {
	const void *queue;
	uint64_t key;
	union perfmon_batches *bank;
	union perfmon_batches *app_bank, *empty_bank; /* of an rx queue */
	uint64_t *refused;			      /* of a tx queue */
	bool starts_walk;			      /* the same, on a thread that only sends */

	/* For the monitor: its rows, and what a batch or an empty poll should take. */
	uint16_t node, app, largest_in_round;
	struct perfmon_typical typical;
	uint32_t poll_ticks;
	union {
		uint64_t *expected;	/* of an rx queue: the probe's */
		uint64_t *port_refused; /* of a tx queue: the burst's */
	};
};

struct perfmon_loop {
	struct perfmon_queue_entry queues[PERFMON_DIRECTIONS][PERFMON_QUEUE_ENTRIES];

	/* The call of an app row that is being measured; `app` is 0 if there is none. */
	uint32_t app, packets, weight;
	bool timed, preempted;
	int64_t ticks;
	struct perfmon_reading counts[PERFMON_GROUP_KINDS];

	/* An idle loop times every poll until it has met a few batches, which samples would miss.
	 */
	uint32_t wanted_batches;
	uint64_t round, walks_at_round, empty_polls_at_round;

	bool receives, timed_empty_poll;
	uint64_t slow_bursts;
};

typedef uint16_t perfmon_burst_fn(void *queue, void *packets, uint16_t count);

/* One call of a burst function. Its rows are 0 if the queue is not known yet. */
struct perfmon_burst {
	perfmon_burst_fn *function;
	void *queue, *packets;
	uint16_t count;
	uint32_t node, app;
	uint64_t *port_refused; /* of a tx burst: the host's count, which other threads may share */
};

/* The entry of a queue, or else the first that is stale, or else the last that it may have. */
PERFMON_INLINE struct perfmon_queue_entry *perfmon_queue_entry(struct perfmon_loop *loop,
							       enum perfmon_direction direction,
							       const void *queue, uint64_t key)
{

	struct perfmon_queue_entry *entry =
		&loop->queues[direction]
			     [perfmon_queue_hash(queue) >> (32 - PERFMON_QUEUE_HASH_BITS)];

	for (int i = 1; PERFMON_UNLIKELY(entry->queue != queue) && entry->key == key &&
			i < PERFMON_QUEUE_PROBES;
	     i++)
		entry++;
	return entry;
}

/* An unused entry must not match a thread that has no key. */
void perfmon_loop_init(struct perfmon_loop *loop);

/* The slow path, inside a read section. */
uint16_t perfmon_loop_receive(const struct perfmon_burst *burst);
uint16_t perfmon_loop_send(const struct perfmon_burst *burst);
