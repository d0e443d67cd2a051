/* What a run will measure: its bundles, the groups that their events count in, and how often. */
#pragma once

#include "bundle/compiled.h"
#include "datapath/counters.h"

/* What the user asked for. 0 and NULL mean "not given". */
struct perfmon_settings {
	const char *bundles, *events; /* comma-separated */
	const char *type;
	uint32_t every;
	double budget, interval, duration;
};

/* Events that count together, for one bundle or several. */
struct perfmon_planned_group {
	struct perfmon_group_spec spec;
	uint32_t bundles; /* a bit for each that uses it */
	uint32_t sums_at; /* where its sums are among the words of a row */
	double reading_ticks;
	int64_t overhead[PERFMON_MAX_GROUP_EVENTS]; /* subtracted from each batch; from collect/ */
};

/* What one bundle takes from one group. */
struct perfmon_group_use {
	size_t group;
	uint32_t events;			   /* of the compiled bundle, a bit for each */
	uint8_t places[PERFMON_MAX_BUNDLE_EVENTS]; /* where those are in the group */
};

struct perfmon_planned_bundle {
	struct perfmon_compiled_bundle *compiled;
	size_t first_use, use_count;
	struct perfmon_error problem; /* why it cannot run on this core; it then has no groups */
};

/* The bundles as they are laid on one type of core. */
struct perfmon_plan {
	const struct perfmon_core *core;
	enum perfmon_type type;
	bool keeps_apart; /* its bundles share no group, because they are not all wanted at once */
	size_t bundle_count, use_count, group_count;
	struct perfmon_planned_bundle bundles[PERFMON_MAX_RUN_BUNDLES];
	struct perfmon_group_use uses[PERFMON_MAX_RUN_GROUPS];
	struct perfmon_planned_group *groups;
	const struct perfmon_planned_group *clock; /* the group that times nodes, or NULL */
	uint32_t row_words;			   /* of all groups' sums */
};

struct perfmon_run_plan {
	const char *name; /* the bundles as they were asked for */
	enum perfmon_type type;
	uint32_t every; /* 0 if there is a budget */
	double budget;
	bool budget_by_default; /* because counter reads are slow */
	union perfmon_rate clock_rate,
		rates[PERFMON_GROUP_KINDS]; /* 0 where the run has no such group */
	bool needs_pmu, takes_slices[PERFMON_GROUP_KINDS];
	/* Bundle `auto` plans all that it may want. Each mask has a bit for each bundle. */
	bool descends;
	uint32_t shown, counting; /* those that have been wanted, and are wanted now */
	double dispatch_ticks;	  /* what the dataplane and our hook add to a call; from collect/ */
	size_t core_count;
	struct perfmon_plan cores[PERFMON_MAX_CORE_TYPES];
	struct perfmon_arena arena;
};

#define PERFMON_EACH_BIT(bit, mask)                                                                \
	for (size_t(bit) = 0; (bit) < 32 && (mask) >> (bit); (bit)++)                              \
		if ((mask) >> (bit)&1)

/* Whether a group is the clock of a run of type node, whose sums are a struct perfmon_time_sums. */
static inline bool perfmon_times_nodes(const struct perfmon_plan *plan,
				       const struct perfmon_planned_group *group)
{
	return plan->type == PERFMON_TYPE_NODE && group->spec.method == PERFMON_READ_CLOCK;
}

/* run_plan.c. Tries the events on the calling thread. Free the plan whatever the result. */
int perfmon_run_plan_make(struct perfmon_run_plan *run, const struct perfmon_settings *settings,
			  struct perfmon_error *err);
void perfmon_run_plan_free(struct perfmon_run_plan *run);

/*
 * plan.c. Adds a bundle, trying its events on the calling thread. A bundle that this machine cannot
 * count is added with its problem; an error means that something else went wrong.
 */
int perfmon_plan_add(struct perfmon_plan *plan, struct perfmon_bundle *bundle,
		     struct perfmon_error *err);

/* share.c. Gives the latest bundle a group of its compiled events, in one that exists if they fit.
 */
int perfmon_plan_share(struct perfmon_plan *plan, const struct perfmon_group_spec *spec,
		       struct perfmon_error *err);

/* Whether one group can hold both, by their kinds; and how many events it can hold. */
bool perfmon_plan_may_mix(const struct perfmon_event *a, const struct perfmon_event *b,
			  enum perfmon_type type);
size_t perfmon_plan_most_events(const struct perfmon_plan *plan);
enum perfmon_read_method perfmon_plan_method(const struct perfmon_event *event,
					     enum perfmon_type type);

/* Whether two core types count and compute alike, so that their rows can be added. */
bool perfmon_plans_alike(const struct perfmon_plan *a, const struct perfmon_plan *b);

/* After the last bundle: gives each group its place in a row. */
void perfmon_plan_place(struct perfmon_plan *plan);

void perfmon_plan_free(struct perfmon_plan *plan);

/* Whether a bundle can start on some core of this machine; if not, why. */
int perfmon_plan_check(struct perfmon_bundle *bundle, enum perfmon_type type,
		       struct perfmon_error *err);

/* Runs `work` on a core of the given type, which matters on a hybrid CPU. */
int perfmon_on_core(const struct perfmon_core *core, int (*work)(void *), void *argument);
