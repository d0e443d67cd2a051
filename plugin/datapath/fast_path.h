/*
 * The fast path of a host-timed call (timing.h). It is all that most calls get, so each instruction
 * here shows in the packet rate. The slow path opens it for an instance by giving it the thread's
 * key, which stands for one graph in one period of one probe.
 */
#pragma once

#include "datapath/node_stats.h"

enum {
	PERFMON_GRAPH_BITS = 24,
	PERFMON_SELF_TIMED = 1 << PERFMON_GRAPH_BITS
};

/* A thread without a key has 0, and an instance has this, so the two never match. */
#define PERFMON_STALE_KEY UINT64_MAX

/* One node in one graph. The host sets the first four fields. */
struct perfmon_instance {
	uint32_t node;
	/*
	 * A number for the graph, never 0. While a graph is being walked, the host cycles of all
	 * its nodes can be read. It includes PERFMON_SELF_TIMED if this node's cannot be relied on.
	 */
	uint32_t graph;
	const uint64_t *host_cycles;
	uint64_t key;

	union perfmon_batches *bank; /* where its calls are counted while the key holds */
	/* Of its latest call. */
	uint64_t cycles_before;
	uint32_t packets;
	uint32_t long_above; /* 0 to take the call as a sample, whatever its length */
};

/* A thread's side. */
struct perfmon_fast_path {
	uint64_t key; /* 0 while counters are read; the control side clears it with each period */
	struct perfmon_instance
		*pending;     /* the latest host-timed call: its ticks are not known yet */
	uint64_t short_ticks; /* host cycles of the short calls since the clock was last read */
	uint16_t rx_burst; /* under the monitor: the packets that its latest rx burst asked for */
};

PERFMON_INLINE uint64_t perfmon_key(uint64_t period, uint32_t graph)
{
	return period << PERFMON_GRAPH_BITS | graph;
}

PERFMON_INLINE uint64_t perfmon_latest_ticks(const struct perfmon_instance *instance)
{
	return *instance->host_cycles - instance->cycles_before;
}

PERFMON_INLINE void perfmon_set_pending(struct perfmon_fast_path *fast,
					struct perfmon_instance *instance)
{
	instance->cycles_before = *instance->host_cycles;
	fast->pending = instance;
}

/* Makes a call the pending one, if it has the key and the call before it was not long. */
PERFMON_INLINE bool perfmon_fast_path_try(struct perfmon_fast_path *fast, uint64_t key,
					  struct perfmon_instance *instance)
{
	if (PERFMON_UNLIKELY(instance->key != key))
		return false;
	uint64_t ticks = perfmon_latest_ticks(fast->pending);

	if (PERFMON_UNLIKELY(ticks > fast->pending->long_above))
		return false;
	fast->short_ticks += ticks;
	perfmon_set_pending(fast, instance);
	return true;
}
