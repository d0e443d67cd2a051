/*
 * The probe: what a thread needs besides its tracker while something is measured. That is the rows
 * for its samples, and its groups of counters (counters.h). Only the slow path uses it, in an RCU
 * read section. Hosts reach it through dispatch.h.
 */
#pragma once

#include "datapath/counters.h"
#include "datapath/thread.h"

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
	int epoch; /* `perfmon_regions_on` at the latest call */
	uint64_t calls, faults[PERFMON_REGION_FAULTS];
	struct perfmon_region_frame {
		uint16_t node, within;
		bool is_timed;
		uint64_t start;
		uint64_t timed_ticks, timed_off_cpu; /* the tracker's, at the start */
		/* The groups that measure this call. */
		struct perfmon_probe_group *groups[PERFMON_GROUP_KINDS];
		struct perfmon_reading readings[PERFMON_GROUP_KINDS];
	} frames[PERFMON_MAX_REGION_DEPTH];
};

struct perfmon_probe {
	/* The engine writes these, and each turn's `wanted`. */
	struct perfmon_tracker *tracker;
	union perfmon_rate clock_rate;
	uint32_t turn_generation; /* rises with each change of turn */
	uint32_t row_count;	  /* the stages that have rows, for times and in each group */
	uint64_t ticks_per_second;
	struct perfmon_row_array times;

	/* The worker writes the rest. */
	uint64_t seen_generation; /* 0 until it first uses this probe */
	uint32_t seen_turn_generation;
	uint64_t random;
	struct perfmon_counters counters[PERFMON_GROUP_KINDS];
	struct perfmon_turn {
		struct perfmon_probe_group *wanted;
		struct perfmon_probe_group *group;
		uint32_t number;
	} turns[PERFMON_GROUP_KINDS];
	struct perfmon_sampler clock_sampler;
	struct perfmon_reading app_counts[PERFMON_GROUP_KINDS]; /* of the open gap, so far */
	struct perfmon_region_stack regions;
};

/* One call of a node or burst function. It lives on the hook's stack. */
struct perfmon_call {
	/* The hook sets these. */
	enum perfmon_stage_kind kind;
	uint32_t node;
	uint32_t app; /* of a burst; only the slow path needs it */
	bool starts_walk, is_source;
	const struct perfmon_site *site; /* NULL where the dataplane times no call itself */

	struct perfmon_tracker *tracker;
	struct perfmon_stage *stage;

	/* Only the slow path has these. */
	bool is_slow, is_outermost;
	enum perfmon_nesting {
		PERFMON_AT_TOP,
		PERFMON_IN_APP,
		PERFMON_IN_STAGE /* a node inside a node: its counts stay with the outer one */
	} nesting;
	uint16_t outer_node;
	struct perfmon_rcu_read section;
	struct perfmon_probe *probe;
	struct perfmon_timer outer_timer;
};

static inline uint16_t perfmon_stage_index(const struct perfmon_call *call)
{
	return (uint16_t)(call->stage - call->tracker->stages);
}

/* A stage whose rows the engine has not made yet adds to a row that nobody reads. */
static inline size_t perfmon_row_of(const struct perfmon_probe *probe, size_t stage)
{
	return stage < PERFMON_ACQUIRE(probe->row_count) ? stage : PERFMON_DISCARDED;
}

static inline bool perfmon_reads_counters(const struct perfmon_probe *probe)
{
	return probe->counters[PERFMON_ON_PMU].group || probe->counters[PERFMON_IN_WORDS].group;
}

/* tracker.c: the slow path of a call. */

void perfmon_probe_enter(struct perfmon_call *call);
void perfmon_probe_leave(struct perfmon_call *call, uint64_t packets);

/* The part of perfmon_leave() for a batch above `recent_largest`. Returns `packets`. */
uint64_t perfmon_leave_large_batch(enum perfmon_stage_kind kind, struct perfmon_stage *stage,
				   const struct perfmon_site *site, uint64_t packets);

/* Adds the stage if this is its first call. */
struct perfmon_stage *perfmon_find_stage(struct perfmon_tracker *tracker, uint32_t node);

/* Last at each boundary: opens or closes the fast path, and says whether the clock runs on. */
void perfmon_end_boundary(const struct perfmon_probe *probe);

/* walks.c: what measures each walk. */

/* A turn ends at any node. Other settings wait for a new walk, or a node would count the change. */
static inline bool perfmon_needs_refresh(const struct perfmon_probe *probe, bool starts_walk)
{
	if (probe->seen_turn_generation != PERFMON_LOAD(probe->turn_generation))
		return true;
	/* In this order, a node's counts do not even have the check for new settings. */
	return (starts_walk || !perfmon_reads_counters(probe)) &&
	       probe->seen_generation != PERFMON_LOAD(probe->tracker->settings.generation);
}

/* Takes on the engine's settings. Call it only outside other read sections. */
void perfmon_probe_refresh(struct perfmon_probe *probe);

/* For a walk that has reached `next_sample`. */
void perfmon_plan_walk(struct perfmon_probe *probe);

/* The groups that measure a region's call; NULL for those that do not. */
void perfmon_draw_region_groups(struct perfmon_probe *probe,
				struct perfmon_probe_group *groups[PERFMON_GROUP_KINDS]);

/* In the child of a fork, which lacks the counters' pages but may return through a hook. */
void perfmon_probe_forget_counters(struct perfmon_probe *probe);

/* timer.c: timing a call between the clock reads of dispatch.h. */

/* First at each boundary. Charges the ticks since the last one, and returns them. */
int64_t perfmon_end_segment(struct perfmon_probe *probe);

/* Before the clock first runs, so that the present boundary has a start. */
void perfmon_prepare_clock(struct perfmon_tracker *tracker);

/* Times two fenced reads in a row, which is what each segment has too much. */
void perfmon_calibrate_clock(struct perfmon_tracker *tracker);

void perfmon_start_timer(struct perfmon_tracker *tracker, uint32_t weight);

/* Ends the timer. Returns false if its time was an overrun, which is then no sample. */
bool perfmon_end_timer(struct perfmon_tracker *tracker, uint16_t node, enum perfmon_stage_part part,
		       uint64_t packets, uint64_t expected);

void perfmon_add_sample(const struct perfmon_probe *probe, size_t stage,
			enum perfmon_stage_part part, uint64_t packets, int64_t ticks,
			uint32_t weight);

/* region_stack.c */

/* The engine: whether perfmon_region_enter() and its pair do anything. */
void perfmon_switch_regions(bool on);

/* The depth of the node's frame; that of the stack if it has none. */
size_t perfmon_find_region(const struct perfmon_region_stack *stack, uint32_t node);
void perfmon_remove_region(struct perfmon_probe *probe, size_t at);
void perfmon_publish_region(const struct perfmon_probe *probe);

/* Drops the regions whose leave was skipped because regions were switched off. */
void perfmon_drop_stale_regions(struct perfmon_probe *probe);

/* gap.c: what follows a call that was measured. After an rx burst, that is the `app` call. */

void perfmon_gap_open(const struct perfmon_call *call, uint64_t packets, uint64_t expected);

/* Returns whether the call nests in the gap, and pauses the gap if so. If not, it ends the gap. */
bool perfmon_gap_pause_or_end(const struct perfmon_call *call, int64_t segment);

/* After a call that nested in the gap. */
void perfmon_gap_resume(const struct perfmon_call *call, uint64_t packets, uint64_t expected);

/* interval.c: the time between two reads of the clock, and overruns. */

/* Begins an interval at `now`, with no check of the one before. */
void perfmon_interval_start(struct perfmon_tracker *tracker, uint64_t now);

/* Ends the interval and begins the next. `site` is that of the call that is about to begin. */
void perfmon_interval_check(struct perfmon_tracker *tracker, const struct perfmon_site *site);

/* The same, but it does nothing and returns false unless all is as usual. */
bool perfmon_interval_renew(struct perfmon_tracker *tracker);

/* Adds what the kernel knows, and writes the record. */
void perfmon_record_overrun(struct perfmon_tracker *tracker, struct perfmon_overrun overrun);

void perfmon_grant_least(struct perfmon_tracker *tracker);

/* Asks the kernel how much of the latest `ticks` was off the CPU, and notes it for their stage. */
uint64_t perfmon_find_off_cpu(struct perfmon_tracker *tracker, uint64_t ticks);

/* These make the kernel's present counts the ones that the next overrun is compared with. */
void perfmon_restart_off_cpu(struct perfmon_tracker *tracker);
void perfmon_restart_usage(struct perfmon_tracker *tracker);
