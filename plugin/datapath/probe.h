/*
 * The probe: what a worker does around a node. Hosts call perfmon_before() and perfmon_after()
 * inside a visit. One reading ends a node and starts the next.
 */
#pragma once

#include "datapath/node_stats.h"
#include "datapath/sampler.h"
#include "datapath/threads.h"
#include "topology/nodes.h"

/* One group on one thread, and where its sums go. */
struct perfmon_probe_group {
	struct perfmon_group group;
	uint32_t sums_at, replicate;
	/* Less of the probe runs between a node's own two readings than from one end to the next.
	 */
	int64_t fresh_correction[PERFMON_MAX_GROUP_EVENTS];
	/* The same for a region, and what its enter and leave add to whatever encloses it. */
	int64_t region_correction[PERFMON_MAX_GROUP_EVENTS], region_cost[PERFMON_MAX_GROUP_EVENTS];
};

struct perfmon_reading {
	uint32_t epoch;
	uint64_t values[PERFMON_MAX_GROUP_EVENTS];
};

enum perfmon_region_fault {
	PERFMON_NEVER_LEFT,
	PERFMON_NEVER_ENTERED,
	PERFMON_TOO_DEEP,
	PERFMON_REGION_FAULTS
};

struct perfmon_region_stack {
	uint32_t depth, countdown, refused;
	uint64_t faults[PERFMON_REGION_FAULTS];
	struct perfmon_region_frame {
		uint32_t node;
		uint64_t entered_at;
		struct perfmon_probe_group *lane; /* NULL if this call is thinned out */
		struct perfmon_reading mark;
	} frames[PERFMON_MAX_REGION_DEPTH];
};

struct perfmon_probe {
	char *slots;
	uint32_t stride;
	uint32_t countdown; /* walks until the next measured one */
	/* Ends a node and charges it; NULL while the walk is thinned out. */
	void (*end_node)(struct perfmon_probe *probe, struct perfmon_node_stats *slot,
			 uint64_t packets);
	void (*begin_node)(struct perfmon_probe *probe);
	/* Who pays for the time until the next reading; NULL if the last one also starts a node. */
	struct perfmon_node_stats *gap;
	struct perfmon_probe_group *lane;
	struct perfmon_probe_group *steady_lane; /* `lane`, if the next walk needs no decision */
	struct perfmon_probe_group *wanted;	 /* set by the control side */

	/* borrow.h */
	volatile uint64_t *preemption_flag;
	struct perfmon_instance *last_site;
	uint32_t serial, careful_calls;

	uint32_t sums_at;
	struct perfmon_layout_of_slots layout;
	struct perfmon_reading mark;
	struct perfmon_sampler sampler;

	struct perfmon_region_stack regions;

	/* The control side's. */
	struct perfmon_rcu_head rcu;
	struct perfmon_probe_group
		idle_lane; /* reads nothing: for a thread whose counters are not open */
	struct perfmon_probe_group *lanes;
	size_t lane_count, mapped_bytes;
};

/* A node of one graph. Only the thread that walks the graph writes here. */
struct perfmon_instance {
	uint32_t node;
	uint32_t ticket; /* the serial of the probe that has a call of this node pending */
	uint64_t total_before, packets;
	uint32_t owner, careful_calls;
};

void perfmon_probe_plan_walk(struct perfmon_probe *probe);

/* Adds the difference of two marks to a slot that is open for writing. */
void perfmon_probe_charge(const struct perfmon_probe *probe, const struct perfmon_probe_group *lane,
			  struct perfmon_node_stats *slot, uint64_t packets,
			  const struct perfmon_reading *from, const struct perfmon_reading *to);

PERFMON_INLINE uint32_t perfmon_lane_sums(const struct perfmon_probe_group *lane)
{
	return lane->sums_at + lane->replicate * (PERFMON_SUMS_WORDS + lane->group.count);
}

PERFMON_INLINE struct perfmon_node_stats *perfmon_slot_of(const struct perfmon_probe *probe,
							  size_t node)
{
	return (struct perfmon_node_stats *)(probe->slots + node * probe->stride);
}

PERFMON_INLINE void perfmon_before(struct perfmon_probe *probe, bool starts_walk)
{
	if (starts_walk) {
		if (probe->countdown > 1) {
			probe->countdown--;
			probe->end_node = NULL;
			return;
		}
		if (PERFMON_UNLIKELY(probe->steady_lane != PERFMON_LOAD(probe->wanted)))
			perfmon_probe_plan_walk(probe);
		if (!probe->gap)
			probe->gap = perfmon_slot_of(probe, PERFMON_OUTSIDE);
	}
	if (probe->gap && probe->end_node)
		probe->begin_node(probe);
}

PERFMON_INLINE void perfmon_after(struct perfmon_probe *probe, size_t node, uint64_t packets)
{
	struct perfmon_node_stats *slot =
		perfmon_slot_of(probe, packets ? node : PERFMON_EMPTY_POLLS);

	if (probe->end_node)
		probe->end_node(probe, slot, packets);
	else
		perfmon_slot_count(slot, packets);
}
