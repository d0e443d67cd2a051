/*
 * Regions: stages that the program marks itself. Every call is a sample. A region's time and counts
 * stay in the stage around it, and regions may overlap, so each has readings of its own.
 */
#include "datapath/dispatch.h"
#include "pmu/reader.h"

#include <perfmon/region.h>

enum {
	CALLS_FOR_A_CALIBRATION = 64,
	PACKETS_IN_A_BANK = 4096
};

static void add_to_reading(struct perfmon_reading *reading, const int64_t *amounts, size_t count)
{
	for (size_t i = 0; i < count; i++)
		reading->values[i] += (uint64_t)PERFMON_LOAD(amounts[i]);
}

static void read_group(struct perfmon_probe_group *group, struct perfmon_reading *reading)
{
	uint64_t start = group->sampler.rate.share_x65536 ? perfmon_now() : 0;

	reading->epoch = perfmon_group_read(&group->group, reading->values);
	if (start)
		group->sampler.spent += perfmon_now() - start;
}

static void begin_counts(struct perfmon_probe *probe, struct perfmon_region_frame *frame)
{
	/* Zeroing PERF_METRICS would spoil the counts of any stage around this one. */
	bool is_alone = !perfmon_is_in_hook(probe->tracker->place) &&
			!probe->tracker->gap.is_open && probe->regions.depth == 1;

	perfmon_draw_region_groups(probe, frame->groups);
	for (size_t kind = PERFMON_GROUP_KINDS; kind--;) {
		struct perfmon_probe_group *group = frame->groups[kind];

		if (!group)
			continue;
		if (group->group.method == PERFMON_READ_METRICS && is_alone)
			perfmon_group_zero_metrics(&group->group);
		read_group(group, &frame->readings[kind]);
		add_to_reading(&frame->readings[kind], group->overhead.region, group->group.count);
	}
}

static void enter(struct perfmon_probe *probe, uint32_t node)
{
	struct perfmon_region_stack *stack = &probe->regions;
	struct perfmon_tracker *tracker = probe->tracker;
	size_t open = perfmon_find_region(stack, node);

	if (open < stack->depth) {
		PERFMON_ADD(stack->faults[PERFMON_NEVER_LEFT], 1);
		perfmon_remove_region(probe, open);
	}
	if (stack->depth == PERFMON_MAX_REGION_DEPTH) {
		PERFMON_ADD(stack->faults[PERFMON_TOO_DEEP], 1);
		stack->refused++;
		return;
	}
	struct perfmon_region_frame *frame = &stack->frames[stack->depth++];

	frame->node = (uint16_t)node;
	frame->within = perfmon_running_stage(tracker->place);
	frame->is_timed = tracker->is_timing;
	frame->timed_ticks = tracker->timed_ticks;
	frame->timed_off_cpu = tracker->timed_off_cpu;
	tracker->timed_regions += frame->is_timed;
	if (frame->is_timed)
		perfmon_prepare_clock(tracker);
	if (++stack->calls % CALLS_FOR_A_CALIBRATION == 0 && frame->is_timed)
		perfmon_calibrate_clock(tracker);
	frame->start = frame->is_timed ? tracker->clock_stopped : perfmon_now();
	perfmon_publish_region(probe);
	begin_counts(probe, frame);
}

/* What a region's readings cost is not the work of the node or of the regions around it. */
static void exclude_from_enclosing(struct perfmon_probe *probe,
				   const struct perfmon_probe_group *group, size_t depth)
{
	enum perfmon_group_kind kind = perfmon_group_kind(group->group.method);

	if (probe->counters[kind].group == group)
		add_to_reading(&probe->counters[kind].reading, group->overhead.region_cost,
			       group->group.count);
	for (size_t i = 0; i < depth; i++)
		if (probe->regions.frames[i].groups[kind] == group)
			add_to_reading(&probe->regions.frames[i].readings[kind],
				       group->overhead.region_cost, group->group.count);
}

static void end_counts(struct perfmon_probe *probe, size_t open, size_t row, uint64_t packets)
{
	const struct perfmon_region_frame *frame = &probe->regions.frames[open];
	struct perfmon_reading now;

	PERFMON_EACH_KIND(kind) {
		struct perfmon_probe_group *group = frame->groups[kind];

		if (!group)
			continue;
		read_group(group, &now);
		perfmon_counters_add(group, row, packets, &frame->readings[kind], &now);
		exclude_from_enclosing(probe, group, open);
	}
}

/* The stage around a region records its overrun, so the region only needs its time on the CPU. */
static void end_time(struct perfmon_probe *probe, const struct perfmon_region_frame *frame,
		     const struct perfmon_call *call, uint64_t packets)
{
	struct perfmon_tracker *tracker = probe->tracker;
	int64_t ticks = (int64_t)(tracker->timed_ticks - frame->timed_ticks);
	int64_t unexplained = ticks - (int64_t)(tracker->timed_off_cpu - frame->timed_off_cpu);

	if (unexplained > 0 &&
	    perfmon_is_overrun((uint64_t)unexplained, PERFMON_LOAD(call->stage->expected.call),
			       PERFMON_LOAD(tracker->settings.margin)))
		perfmon_find_off_cpu(tracker, (uint64_t)unexplained);
	int64_t off_cpu = (int64_t)(tracker->timed_off_cpu - frame->timed_off_cpu);
	size_t stage = perfmon_stage_index(call);
	struct perfmon_time_row *row = perfmon_row_at(&probe->times, perfmon_row_of(probe, stage));

	PERFMON_ADD(row->sums.preempted, off_cpu > 0);
	perfmon_add_sample(probe, stage, PERFMON_IN_CALL, packets,
			   off_cpu ? PERFMON_MAX(ticks - off_cpu, 0) : ticks, 1);
}

static void leave(struct perfmon_probe *probe, uint32_t node, uint64_t packets)
{
	struct perfmon_region_stack *stack = &probe->regions;
	struct perfmon_tracker *tracker = probe->tracker;
	size_t open = perfmon_find_region(stack, node);

	if (open == stack->depth) {
		if (stack->refused)
			stack->refused--;
		else
			PERFMON_ADD(stack->faults[PERFMON_NEVER_ENTERED], 1);
		return;
	}
	const struct perfmon_region_frame *frame = &stack->frames[open];
	uint64_t end = frame->is_timed ? tracker->clock_stopped : perfmon_now();
	struct perfmon_call call = { .tracker = tracker,
				     .stage = perfmon_find_stage(tracker, node) };

	end_counts(probe, open, perfmon_row_of(probe, perfmon_stage_index(&call)), packets);
	if (frame->is_timed)
		end_time(probe, frame, &call, packets);
	perfmon_count_batch(perfmon_bank_of(tracker, call.stage), packets % PACKETS_IN_A_BANK);
	PERFMON_ADD(call.stage->more_packets, packets - packets % PACKETS_IN_A_BANK);
	PERFMON_ADD(call.stage->region_ticks, end - frame->start);
	perfmon_remove_region(probe, open);
}

/* Inside a node that took the slow path, the node's read section is still open. */
PERFMON_INLINE void cross(uint32_t node, bool enters, uint64_t packets)
{
	struct perfmon_rcu_read section;

	perfmon_stop_clock(perfmon_own_tracker);
	perfmon_profile_boundary(false);
	bool is_outermost = perfmon_rcu_read_begin(&section);
	struct perfmon_probe *probe = PERFMON_ACQUIRE(section.thread->probe);

	if (probe && (is_outermost || probe->seen_generation)) {
		struct perfmon_tracker *tracker = perfmon_own_tracker = probe->tracker;

		if (tracker->clock_runs)
			perfmon_end_segment(probe);
		if (is_outermost && perfmon_needs_refresh(probe, true))
			perfmon_probe_refresh(probe);
		perfmon_drop_stale_regions(probe);
		if (enters)
			enter(probe, node);
		else
			leave(probe, node, packets);
		perfmon_end_boundary(probe);
	}
	if (is_outermost)
		perfmon_rcu_read_end(&section);
	perfmon_start_clock(perfmon_own_tracker);
}

void perfmon_region_enter_on(struct perfmon_region *region)
{
	if (!region)
		return;
	if (region->team)
		region->team(region->node, true, 0);
	cross(region->node, true, 0);
}

void perfmon_region_leave_on(struct perfmon_region *region, uint64_t packets)
{
	if (!region)
		return;
	cross(region->node, false, packets);
	if (region->team)
		region->team(region->node, false, packets);
}
