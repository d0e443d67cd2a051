/*
 * The probe: all that one thread measures with. It counts every batch, times nodes (timing.h), and
 * reads a group of counters of each kind (counters.h). Hosts reach it through dispatch.h.
 */
#pragma once

#include "datapath/loop.h"

enum perfmon_region_fault {
	PERFMON_NEVER_LEFT,
	PERFMON_NEVER_ENTERED,
	PERFMON_TOO_DEEP,
	PERFMON_REGION_FAULTS
};

struct perfmon_region {
	uint32_t node;
	/* Of a team region: called as a thread enters it, and as it leaves. */
	void (*team)(uint32_t node, bool enters, uint64_t packets);
};

struct perfmon_region_stack {
	uint32_t depth, refused;
	uint64_t calls, faults[PERFMON_REGION_FAULTS];
	struct perfmon_region_frame {
		uint32_t node;
		bool timed;
		struct perfmon_span span;
		struct perfmon_probe_group
			*groups[PERFMON_GROUP_KINDS]; /* those that measure this call */
		struct perfmon_reading readings[PERFMON_GROUP_KINDS];
	} frames[PERFMON_MAX_REGION_DEPTH];
};

/* How a call is timed. Besides, every call is counted, and ends with a reading if a group is on. */
enum perfmon_call_kind {
	PERFMON_CALL_UNTIMED,
	PERFMON_CALL_HOST_TIMED,
	PERFMON_CALL_SELF_TIMED,
	PERFMON_CALL_FENCED, /* self-timed with fences */
	PERFMON_CALL_NESTED, /* inside another node */
};

/* The period of a probe that is about to be freed. */
#define PERFMON_RETIRED 0

struct perfmon_probe {
	/*
	 * The control side changes the period after any setting. Each node's next call then takes
	 * the slow path, which reads the settings. No two probes ever have the same period.
	 */
	uint64_t period;
	uint64_t round, seen_round; /* a setting: each node's first call in a new round is timed */
	uint64_t key; /* of the fast path, also while counters are read; 0 if it is closed */
	uint64_t random, threshold; /* a walk whose draw is below the threshold is measured */
	uint64_t walks;
	bool counters_only; /* the clock is off, and a group measures this walk */
	bool usual_groups;  /* this walk has just the groups that every walk has */
	uint64_t seen_period;
	uint32_t wanted_generation, group_generation; /* the first rises with each change of turn */
	struct perfmon_counters counters[PERFMON_GROUP_KINDS];
	struct perfmon_timing timing;

	uint32_t walk_weight; /* the walks that this one stands for, if it is timed; else 0 */
	struct perfmon_turn {
		struct perfmon_probe_group *wanted; /* set by the control side */
		struct perfmon_probe_group *group;
		uint32_t number;
		bool reads_all; /* the group measures every walk, with nothing to prepare */
	} turns[PERFMON_GROUP_KINDS];
	uint64_t ticks_per_second;
	struct perfmon_region_stack regions;
	struct perfmon_node_array stats;
	struct perfmon_loop loop;
};

/* Takes on the control side's settings, if the period has changed. */
void perfmon_probe_refresh(struct perfmon_probe *probe);

/* Chooses what measures the walk that has just drawn its number. */
void perfmon_probe_start_walk(struct perfmon_probe *probe);

/* Whether this is a node's first call in the round. */
bool perfmon_probe_starts_round(struct perfmon_probe *probe, struct perfmon_node_stats *stats);

/* The monitor samples ever larger batches, which show what a node would cost at full load. */
static inline void perfmon_note_largest(struct perfmon_node_stats *stats, uint32_t packets)
{
	stats->largest_in_round = packets;
	if (packets > stats->largest)
		PERFMON_STORE(stats->largest, packets);
}

/* The fast path stays closed while counters are read. */
void perfmon_probe_open_fast_path(struct perfmon_probe *probe, uint64_t key);
void perfmon_probe_close_fast_path(struct perfmon_probe *probe);

PERFMON_INLINE bool perfmon_probe_reads_counters(const struct perfmon_probe *probe)
{
	return probe->counters[PERFMON_ON_PMU].group || probe->counters[PERFMON_IN_WORDS].group;
}

/* A source has brought its largest batch of the round. The rest of the walk becomes a sample. */
void perfmon_probe_sample_large_batch(struct perfmon_probe *probe,
				      struct perfmon_instance *instance);

/* The node around a region or another node must be self-timed, to have their cost taken out. */
void perfmon_probe_end_host_timing(struct perfmon_probe *probe);

/* The groups that measure a walk or region call with this draw; NULL for those that do not. */
void perfmon_probe_draw_groups(struct perfmon_probe *probe, uint32_t draw,
			       struct perfmon_probe_group *groups[PERFMON_GROUP_KINDS]);

/* Before and after a node. The PMU's readings come nearest to it. */
PERFMON_INLINE void perfmon_probe_read_before(struct perfmon_probe *probe, bool starts_walk)
{
	if (probe->counters[PERFMON_IN_WORDS].group)
		perfmon_counters_begin(&probe->counters[PERFMON_IN_WORDS], starts_walk);
	if (probe->counters[PERFMON_ON_PMU].group)
		perfmon_counters_begin(&probe->counters[PERFMON_ON_PMU], starts_walk);
}

PERFMON_INLINE void perfmon_probe_read_after(struct perfmon_probe *probe, size_t node,
					     uint64_t packets)
{
	struct perfmon_counters *pmu = &probe->counters[PERFMON_ON_PMU],
				*words = &probe->counters[PERFMON_IN_WORDS];

	if (pmu->group)
		pmu->end_node(pmu, node, packets);
	if (words->group)
		words->end_node(words, node, packets);
}

/* The slow path. Around a fenced call, the caller reads `timing.call.start` and `end`. */
enum perfmon_call_kind perfmon_probe_begin(struct perfmon_probe *probe,
					   struct perfmon_instance *instance, bool starts_walk);
void perfmon_probe_end(struct perfmon_probe *probe, struct perfmon_instance *instance,
		       enum perfmon_call_kind kind, size_t node, uint64_t packets, uint64_t end);

/* Around a node that runs inside another. It is timed like a region; counters go to the outer one.
 */
struct perfmon_span perfmon_probe_begin_nested(struct perfmon_probe *probe);
void perfmon_probe_end_nested(struct perfmon_probe *probe, struct perfmon_span span, size_t node,
			      uint64_t packets);

/* In the child of a fork, which lacks the counters' pages but may return through a hook. */
void perfmon_probe_forget_counters(struct perfmon_probe *probe);
