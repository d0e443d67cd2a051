/* How bundles are laid on one type of core: which events count together, and where the sums go. */
#pragma once

#include "bundle/compiled.h"
#include "datapath/node_stats.h"

/* What the probe itself adds to each event, from calibrate.c. */
struct perfmon_calibration {
	double overhead[PERFMON_MAX_GROUP_EVENTS]; /* in a measured batch; subtracted when shown */
	int64_t fresh_correction[PERFMON_MAX_GROUP_EVENTS];
	int64_t region_correction[PERFMON_MAX_GROUP_EVENTS], region_cost[PERFMON_MAX_GROUP_EVENTS];
	double reading_ticks;
};

struct perfmon_planned_group {
	struct perfmon_group_spec spec;
	uint8_t variables[PERFMON_MAX_GROUP_EVENTS]; /* each event's index in the compiled bundle */
	uint32_t events;			     /* the same, as bits */
	uint32_t sums_at;
	struct perfmon_calibration calibration;
};

struct perfmon_planned_bundle {
	struct perfmon_compiled_bundle *compiled;
	size_t first_group, group_count;
	uint32_t counted; /* a bit for each of the compiled bundle's events that is in a group */
	struct perfmon_error problem; /* why it cannot run on this core; it then has no groups */
};

struct perfmon_plan {
	const struct perfmon_core *core;
	enum perfmon_type type;
	size_t bundle_count, group_count;
	struct perfmon_planned_bundle bundles[PERFMON_MAX_RUN_BUNDLES];
	struct perfmon_planned_group *groups;
};

static inline size_t perfmon_planned_sums(const struct perfmon_planned_group *group,
					  size_t replicate)
{
	return group->sums_at + replicate * (PERFMON_SUMS_WORDS + group->spec.count);
}

/*
 * Adds a bundle, trying its events on the calling thread. A bundle that this machine cannot count
 * is added with its problem; an error means that something else went wrong.
 */
int perfmon_plan_add(struct perfmon_plan *plan, struct perfmon_bundle *bundle,
		     struct perfmon_error *err);

/* Gives each group its place in a slot, and widens `layout` to hold them. */
void perfmon_plan_place(struct perfmon_plan *plan, struct perfmon_layout_of_slots *layout);

void perfmon_plan_free(struct perfmon_plan *plan);

/* Whether a bundle can start on some core of this machine; if not, why. */
int perfmon_plan_check(struct perfmon_bundle *bundle, enum perfmon_type type,
		       struct perfmon_error *err);

/* Runs `work` on a core of the given type, which matters on a hybrid CPU. */
int perfmon_on_core(const struct perfmon_core *core, int (*work)(void *), void *argument);
