#include "analysis/overrun.h"

enum {
	/* The unplaced time that one observation can stand for, in periods of the watchdog. */
	MOST_UNSEEN_LOOKS = 4
};

uint16_t perfmon_node_at(union perfmon_place place, struct perfmon_habits habits)
{
	if (perfmon_is_in_hook(place))
		return place.inner;
	if (habits.only_sends || (place.inner == PERFMON_HAS_SENT && habits.sends_once))
		return PERFMON_OUTSIDE;
	return perfmon_running_stage(place);
}

uint16_t perfmon_node_of_overrun(const struct perfmon_overrun *overrun,
				 const struct perfmon_observation *seen,
				 struct perfmon_habits habits)
{
	bool is_in_gap = overrun->part == PERFMON_AFTER_CALL || overrun->part == PERFMON_AFTER_POLL;

	if (overrun->node != PERFMON_UNKNOWN_STAGE)
		return is_in_gap ? PERFMON_OUTSIDE : overrun->node;
	return seen->at ? perfmon_node_at(seen->place, habits) : PERFMON_UNKNOWN_STAGE;
}

struct perfmon_charge perfmon_charge_overrun(const struct perfmon_overrun *overrun, uint16_t node,
					     uint64_t usual_ticks, uint64_t margin,
					     uint64_t look_ticks, uint64_t *unplaced)
{
	uint64_t on_cpu = perfmon_on_cpu(overrun);

	if (overrun->node != PERFMON_UNKNOWN_STAGE)
		return (struct perfmon_charge){ 1, on_cpu };
	if (!perfmon_is_overrun(on_cpu, overrun->expected, margin))
		return (struct perfmon_charge){ 0 };
	uint64_t excess = on_cpu - overrun->expected;

	if (node == PERFMON_UNKNOWN_STAGE) {
		*unplaced = PERFMON_MIN(*unplaced + excess, MOST_UNSEEN_LOOKS * look_ticks);
		return (struct perfmon_charge){ 0 };
	}
	/* One that outlasts the period is always seen, so it stands for no other. */
	uint64_t unseen = excess < look_ticks ? *unplaced / excess : 0;

	*unplaced -= unseen * excess;
	return (struct perfmon_charge){ 1 + unseen, usual_ticks + excess };
}
