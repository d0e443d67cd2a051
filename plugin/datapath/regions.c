/* Regions use the probe's group and rows, with readings of their own because they nest. */
#include "datapath/dispatch.h"
#include "pmu/reader.h"

#include <perfmon/region.h>

int perfmon_regions_on;

static size_t find_frame(const struct perfmon_region_stack *stack, uint32_t node)
{
	size_t above = stack->depth;

	while (above && stack->frames[above - 1].node != node)
		above--;
	return above ? above - 1 : stack->depth;
}

/* The frames above it stay, so that regions which overlap without nesting are still right. */
static void remove_frame(struct perfmon_region_stack *stack, size_t at)
{
	for (stack->depth--; at < stack->depth; at++)
		stack->frames[at] = stack->frames[at + 1];
}

static void add_to_reading(struct perfmon_reading *reading, const int64_t *amounts, size_t count)
{
	for (size_t i = 0; i < count; i++)
		reading->values[i] += (uint64_t)PERFMON_LOAD(amounts[i]);
}

static void read_group(struct perfmon_probe *probe, struct perfmon_probe_group *group,
		       struct perfmon_reading *reading)
{
	uint64_t start = group->sampler.rate.share_x65536 ? perfmon_ticks() : 0;

	reading->epoch = perfmon_group_read(&group->group, reading->values);
	if (start)
		group->sampler.spent += perfmon_ticks() - start;
	if (probe->timing.on && group->group.method != PERFMON_READ_WORDS)
		perfmon_timing_exclude(&probe->timing);
}

static void prepare_probe(struct perfmon_probe *probe, bool inside_node)
{
	if (!inside_node)
		perfmon_probe_refresh(probe);
	if (probe->timing.on)
		perfmon_probe_end_host_timing(probe);
}

static void enter(struct perfmon_probe *probe, uint32_t node, bool inside_node)
{
	struct perfmon_region_stack *stack = &probe->regions;
	size_t open = find_frame(stack, node);

	if (open < stack->depth) {
		PERFMON_ADD(stack->faults[PERFMON_NEVER_LEFT], 1);
		remove_frame(stack, open);
	}
	if (stack->depth == PERFMON_MAX_REGION_DEPTH) {
		PERFMON_ADD(stack->faults[PERFMON_TOO_DEEP], 1);
		stack->refused++;
		return;
	}
	prepare_probe(probe, inside_node);
	struct perfmon_region_frame *frame = &stack->frames[stack->depth++];

	stack->calls++;
	frame->node = node;
	frame->timed = probe->timing.on;
	memset(frame->groups, 0, sizeof(frame->groups));
	if (probe->turns[PERFMON_ON_PMU].group || probe->turns[PERFMON_IN_WORDS].group)
		perfmon_probe_draw_groups(probe, perfmon_draw(&probe->random), frame->groups);
	if (frame->timed)
		perfmon_timing_enter(&probe->timing, &frame->span);
	else
		frame->span.start = perfmon_ticks();
	for (size_t kind = PERFMON_GROUP_KINDS; kind--;) {
		struct perfmon_probe_group *group = frame->groups[kind];

		if (!group)
			continue;
		if (group->group.method == PERFMON_READ_METRICS && !inside_node &&
		    !probe->loop.app && stack->depth == 1)
			perfmon_group_zero_metrics(&group->group);
		read_group(probe, group, &frame->readings[kind]);
		add_to_reading(&frame->readings[kind], group->overhead.region, group->group.count);
	}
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

static void leave(struct perfmon_probe *probe, uint32_t node, uint64_t packets, bool inside_node)
{
	struct perfmon_region_stack *stack = &probe->regions;
	struct perfmon_node_stats *stats = perfmon_node_stats(&probe->stats, node);
	size_t open = find_frame(stack, node);
	struct perfmon_reading now;

	if (open == stack->depth) {
		if (stack->refused)
			stack->refused--;
		else
			PERFMON_ADD(stack->faults[PERFMON_NEVER_ENTERED], 1);
		return;
	}
	struct perfmon_region_frame *frame = &stack->frames[open];
	uint64_t end = frame->timed ? perfmon_fenced_ticks() : perfmon_ticks();

	prepare_probe(probe, inside_node);
	if (frame->timed && probe->timing.on)
		perfmon_timing_leave(&probe->timing, &frame->span, node, packets, end);
	PERFMON_EACH_KIND(kind) {
		struct perfmon_probe_group *group = frame->groups[kind];

		if (!group)
			continue;
		read_group(probe, group, &now);
		perfmon_counters_add(group, node, packets, &frame->readings[kind], &now);
		exclude_from_enclosing(probe, group, open);
	}
	perfmon_count_batch(perfmon_bank(stats, PERFMON_LOAD(probe->period)), packets);
	PERFMON_ADD(stats->region_ticks, end - frame->span.start);
	remove_frame(stack, open);
}

void perfmon_region_enter_on(struct perfmon_region *region)
{
	struct perfmon_rcu_read section;

	if (!region)
		return;
	if (region->team)
		region->team(region->node, true, 0);
	/* Inside a node that took the slow path, the node's read section is still open. */
	bool outermost = perfmon_rcu_read_begin(&section);
	struct perfmon_probe *probe = PERFMON_ACQUIRE(section.thread->probe);
	struct perfmon_context_log *log = PERFMON_ACQUIRE(section.thread->context_log);

	if (log)
		perfmon_context_log_push(log, region->node);
	if (probe)
		enter(probe, region->node, !outermost);
	if (outermost)
		perfmon_rcu_read_end(&section);
}

void perfmon_region_leave_on(struct perfmon_region *region, uint64_t packets)
{
	struct perfmon_rcu_read section;

	if (!region)
		return;
	bool outermost = perfmon_rcu_read_begin(&section);
	struct perfmon_probe *probe = PERFMON_ACQUIRE(section.thread->probe);
	struct perfmon_context_log *log = PERFMON_ACQUIRE(section.thread->context_log);

	if (probe)
		leave(probe, region->node, packets, !outermost);
	if (log) {
		PERFMON_ADD(log->packets[region->node], packets);
		perfmon_context_log_pop(log, region->node);
	}
	if (outermost)
		perfmon_rcu_read_end(&section);
	if (region->team)
		region->team(region->node, false, packets);
}
