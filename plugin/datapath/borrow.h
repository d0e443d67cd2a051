/*
 * Timing nodes without reading the clock. rte_graph adds each call's time to a total in the node,
 * so the next call finds there what this one took.
 *
 * A call is timed by the probe itself instead when the borrowed time may be wrong or late: a node's
 * first calls (it may never be called again), and those around a preemption.
 */
#pragma once

#include "datapath/probe.h"

/* A run that borrows has the one clock group, so its slots have a known shape. */
enum {
	PERFMON_BORROW_HISTOGRAM_AT = PERFMON_SUMS_WORDS + 1,
	PERFMON_CAREFUL_CALLS = 64
};

/* The slow way in, for any call. Returns the time to pass to perfmon_borrow_end(). */
uint64_t perfmon_borrow_begin(struct perfmon_probe *probe, struct perfmon_instance *site,
			      uint64_t total);
void perfmon_borrow_end(struct perfmon_probe *probe, struct perfmon_instance *site, uint64_t began,
			uint64_t packets);

/* Leaves out the call that was running, or had just ended, when the thread was preempted. */
void perfmon_borrow_note_preemption(struct perfmon_probe *probe);

/* Whether the previous call of this site can simply be settled. */
PERFMON_INLINE bool perfmon_borrow_ready(const struct perfmon_probe *probe,
					 const struct perfmon_instance *site, uint64_t total)
{
	return PERFMON_LIKELY(probe && PERFMON_LOAD(site->ticket) == probe->serial &&
			      *probe->preemption_flag && total >= site->total_before);
}

PERFMON_INLINE void perfmon_borrow_add(struct perfmon_node_stats *slot, uint64_t ticks,
				       uint64_t packets)
{
	struct perfmon_sums *sums = perfmon_sums_at(slot, 0);

	PERFMON_ADD(sums->calls, 1);
	PERFMON_ADD(sums->packets, packets);
	PERFMON_ADD(sums->values[0], ticks);
	perfmon_slot_add_time(slot, PERFMON_BORROW_HISTOGRAM_AT, ticks);
}

PERFMON_INLINE struct perfmon_node_stats *perfmon_borrow_slot(const struct perfmon_probe *probe,
							      const struct perfmon_instance *site)
{
	return perfmon_slot_of(probe, site->packets ? site->node : PERFMON_EMPTY_POLLS);
}

/* Before a source node, if ready. */
PERFMON_INLINE void perfmon_borrow_settle(struct perfmon_probe *probe,
					  struct perfmon_instance *site, uint64_t total)
{
	struct perfmon_node_stats *slot = perfmon_borrow_slot(probe, site);

	perfmon_slot_open(slot);
	perfmon_borrow_add(slot, total - site->total_before, site->packets);
	perfmon_slot_close(slot);
	site->total_before = total;
	probe->last_site = site;
}

/* After it. */
PERFMON_INLINE void perfmon_borrow_count(struct perfmon_probe *probe, struct perfmon_instance *site,
					 uint64_t packets)
{
	site->packets = packets;
	perfmon_slot_count(perfmon_borrow_slot(probe, site), packets);
}

/* All that a node with known packets needs. If it returns true, the host can jump to the node. */
PERFMON_INLINE bool perfmon_borrow_all(struct perfmon_instance *site, uint64_t total,
				       uint64_t packets)
{
	struct perfmon_rcu_read visit;

	if (!perfmon_rcu_try_read(&visit))
		return false;
	struct perfmon_probe *probe = PERFMON_ACQUIRE(visit.thread->borrowing_probe);
	bool ready = perfmon_borrow_ready(probe, site, total);

	if (ready) {
		struct perfmon_node_stats *slot = perfmon_slot_of(probe, site->node);

		perfmon_slot_open(slot);
		perfmon_slot_add_call(slot, packets);
		perfmon_borrow_add(slot, total - site->total_before, site->packets);
		perfmon_slot_close(slot);
		site->total_before = total;
		site->packets = packets;
		probe->last_site = site;
	}
	perfmon_rcu_read_end(&visit);
	return ready;
}
