/* Regions use the probe's lanes and slots, with readings of their own because they nest. */
#include "datapath/regions.h"

#include "collect/team.h"
#include "datapath/borrow.h"
#include "datapath/context_log.h"
#include "engine/engine.h"
#include "pmu/reader.h"

#include <perfmon/region.h>

struct perfmon_region {
	uint32_t node;
	bool team;
};

int perfmon_regions_on;

static struct perfmon_region regions[PERFMON_FIRST_NODE + PERFMON_MAX_NODES];
static bool any_region;

bool perfmon_regions_exist(void)
{
	return any_region;
}

struct perfmon_region *perfmon_region_get(const char *name, unsigned flags,
					  struct perfmon_error *err)
{
	if (!name || !*name || strlen(name) >= PERFMON_NAME_SIZE || flags & ~PERFMON_REGION_TEAM) {
		perfmon_fail(err, -EINVAL,
			     "a region needs a name of 1 to %d bytes, and no flag but "
			     "PERFMON_REGION_TEAM",
			     PERFMON_NAME_SIZE - 1);
		return NULL;
	}
	perfmon_engine_lock();
	int node = perfmon_engine_add_row(name, PERFMON_ROW_REGION, err);

	if (node >= 0 && !regions[node].node) {
		regions[node] =
			(struct perfmon_region){ (uint32_t)node, flags & PERFMON_REGION_TEAM };
		perfmon_node((size_t)node)->team = regions[node].team;
		perfmon_team_attach(perfmon_engine.run);
		any_region = true;
	}
	perfmon_engine_unlock();
	return node < 0 ? NULL : &regions[node];
}

/* Returns the time. With the clock as its lane, one reading serves both. */
static uint64_t read_lane(struct perfmon_probe *probe, struct perfmon_probe_group *lane,
			  struct perfmon_reading *mark)
{
	if (!lane)
		return perfmon_ticks();
	uint32_t epoch = lane->group.epoch;

	mark->epoch = perfmon_group_read(&lane->group, mark->values);
	if (lane->group.method != PERFMON_READ_CLOCK)
		return perfmon_ticks();
	if (mark->epoch != epoch)
		perfmon_borrow_note_preemption(probe);
	return mark->values[0];
}

static struct perfmon_probe_group *choose_lane(struct perfmon_probe *probe)
{
	struct perfmon_probe_group *lane = PERFMON_ACQUIRE(probe->wanted);
	struct perfmon_region_stack *stack = &probe->regions;

	if (!probe->layout.words)
		return NULL;
	if (perfmon_sampler_thins(&probe->sampler)) {
		if (stack->countdown > 1) {
			stack->countdown--;
			return NULL;
		}
		if (!perfmon_sampler_admits(&probe->sampler, &stack->countdown))
			return NULL;
	}
	lane->replicate = (lane->replicate + 1) & (probe->layout.replicates - 1);
	return lane;
}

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
	struct perfmon_region_frame *frame = &stack->frames[stack->depth++];
	uint64_t start = probe->sampler.share_x65536 ? perfmon_ticks() : 0;

	frame->node = node;
	frame->lane = choose_lane(probe);
	if (frame->lane && frame->lane->group.method == PERFMON_READ_METRICS && !inside_node &&
	    stack->depth == 1)
		perfmon_group_zero_metrics(&frame->lane->group);
	frame->entered_at = read_lane(probe, frame->lane, &frame->mark);
	if (start && frame->lane)
		probe->sampler.spent += 2 * (frame->entered_at - start);
}

static void add_to_mark(struct perfmon_reading *mark, const int64_t *amounts, size_t count)
{
	for (size_t i = 0; i < count; i++)
		mark->values[i] += (uint64_t)amounts[i];
}

/* What this region's readings cost is not the work of the node or the regions around it. */
static void excuse_enclosing(struct perfmon_probe *probe, const struct perfmon_probe_group *lane,
			     size_t depth)
{
	if (probe->lane == lane)
		add_to_mark(&probe->mark, lane->region_cost, lane->group.count);
	for (size_t i = 0; i < depth; i++)
		if (probe->regions.frames[i].lane == lane)
			add_to_mark(&probe->regions.frames[i].mark, lane->region_cost,
				    lane->group.count);
}

static void leave(struct perfmon_probe *probe, uint32_t node, uint64_t packets)
{
	struct perfmon_region_stack *stack = &probe->regions;
	struct perfmon_node_stats *slot = perfmon_slot_of(probe, node);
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
	uint64_t left_at = read_lane(probe, frame->lane, &now);

	perfmon_slot_open(slot);
	perfmon_slot_add_call(slot, packets);
	PERFMON_ADD(slot->region_ticks, left_at - frame->entered_at);
	if (frame->lane) {
		if (now.epoch != PERFMON_NO_EPOCH)
			add_to_mark(&now, frame->lane->region_correction, frame->lane->group.count);
		perfmon_probe_charge(probe, frame->lane, slot, packets, &frame->mark, &now);
		excuse_enclosing(probe, frame->lane, open);
	}
	perfmon_slot_close(slot);
	remove_frame(stack, open);
}

void perfmon_region_enter_on(struct perfmon_region *region)
{
	struct perfmon_rcu_read visit;

	if (!region)
		return;
	if (region->team)
		perfmon_team_enter(region->node);
	/* Inside a node, the node's visit protects what was published. */
	bool own_visit = perfmon_rcu_read_begin(&visit);
	struct perfmon_probe *probe = PERFMON_ACQUIRE(visit.thread->probe);
	struct perfmon_context_log *context_log = PERFMON_ACQUIRE(visit.thread->context_log);

	if (context_log)
		perfmon_context_log_push(context_log, region->node);
	if (probe)
		enter(probe, region->node, !own_visit);
	if (own_visit)
		perfmon_rcu_read_end(&visit);
}

void perfmon_region_leave_on(struct perfmon_region *region, uint64_t packets)
{
	struct perfmon_rcu_read visit;

	if (!region)
		return;
	bool own_visit = perfmon_rcu_read_begin(&visit);
	struct perfmon_probe *probe = PERFMON_ACQUIRE(visit.thread->probe);
	struct perfmon_context_log *context_log = PERFMON_ACQUIRE(visit.thread->context_log);

	if (probe)
		leave(probe, region->node, packets);
	if (context_log)
		perfmon_context_log_pop(context_log, region->node);
	if (own_visit)
		perfmon_rcu_read_end(&visit);
	if (region->team)
		perfmon_team_leave(region->node, packets);
}

void perfmon_regions_rehearse(size_t outer, size_t inner)
{
	struct perfmon_region pair[] = { { .node = (uint32_t)outer }, { .node = (uint32_t)inner } };
	/* Called as a program would call them. */
	void (*volatile enter_region)(struct perfmon_region *) = perfmon_region_enter_on;
	void (*volatile leave_region)(struct perfmon_region *, uint64_t) = perfmon_region_leave_on;

	enter_region(&pair[0]);
	enter_region(&pair[1]);
	leave_region(&pair[1], 1);
	leave_region(&pair[0], 1);
}
