/* The regions that a thread has open. */
#include "datapath/probe.h"

#include <perfmon/region.h>

/* Not 0 while regions are measured, and another number each time that they are switched on. */
int perfmon_regions_on;

void perfmon_switch_regions(bool on)
{
	static unsigned epoch;

	if (on != (perfmon_regions_on != 0))
		__atomic_store_n(&perfmon_regions_on, on ? 1 + (int)(epoch++ % INT32_MAX) : 0,
				 __ATOMIC_RELAXED);
}

size_t perfmon_find_region(const struct perfmon_region_stack *stack, uint32_t node)
{
	size_t above = stack->depth;

	while (above && stack->frames[above - 1].node != node)
		above--;
	return above ? above - 1 : stack->depth;
}

/* The profile charges its samples to the innermost region. */
void perfmon_publish_region(const struct perfmon_probe *probe)
{
	const struct perfmon_region_stack *stack = &probe->regions;

	if (stack->depth)
		PERFMON_STORE(probe->tracker->region_within,
			      stack->frames[stack->depth - 1].within);
	PERFMON_STORE(probe->tracker->region,
		      stack->depth ? stack->frames[stack->depth - 1].node : 0);
}

/* The frames above it stay, so that regions which overlap without nesting are still right. */
void perfmon_remove_region(struct perfmon_probe *probe, size_t at)
{
	struct perfmon_region_stack *stack = &probe->regions;

	probe->tracker->timed_regions -= stack->frames[at].is_timed;
	for (stack->depth--; at < stack->depth; at++)
		stack->frames[at] = stack->frames[at + 1];
	perfmon_publish_region(probe);
}

void perfmon_drop_stale_regions(struct perfmon_probe *probe)
{
	int epoch = __atomic_load_n(&perfmon_regions_on, __ATOMIC_RELAXED);

	while (probe->regions.epoch != epoch && probe->regions.depth)
		perfmon_remove_region(probe, probe->regions.depth - 1);
	probe->regions.epoch = epoch;
}
