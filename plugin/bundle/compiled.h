/* A bundle as it applies to one type of core: its events resolved, its formulas compiled. */
#pragma once

#include "bundle/bundle.h"
#include "bundle/formula.h"
#include "pmu/event.h"

/* What formulas can read. The compiled bundle's events come first. */
enum perfmon_variable {
	PERFMON_VAR_CALLS = PERFMON_MAX_BUNDLE_EVENTS,
	PERFMON_VAR_PACKETS,
	PERFMON_VAR_SECONDS,
	PERFMON_VAR_WORKER_TICKS,
	PERFMON_VAR_EXTRAPOLATION,
	PERFMON_VAR_ALL_CALLS,
	PERFMON_VAR_ALL_PACKETS,
	PERFMON_VAR_PREEMPTED,
	PERFMON_VAR_TICKS_P50,
	PERFMON_VAR_TICKS_P99,
	PERFMON_VAR_TICKS_MAX,
	PERFMON_VAR_WORKERS,
	PERFMON_VAR_LOAD_SHARE,
	/* Bundle format 1 did not reserve the names from here on, so a bundle may define them
	 * itself. */
	PERFMON_VAR_SATURATED,
	PERFMON_VAR_WAITING_SHARE,
	PERFMON_VARIABLES,
};

enum {
	PERFMON_MAX_FINDING_VALUES = 6
};

struct perfmon_compiled_event {
	const char *key;
	struct perfmon_event event;
	const char *problem; /* why it cannot be counted, or NULL */
	int code;
};

struct perfmon_compiled_formula {
	struct perfmon_formula formula; /* no steps: not defined for this core */
	const char *undefined;		/* a name in it that this core lacks */
};

struct perfmon_compiled_bundle {
	struct perfmon_bundle *bundle;
	const char *legend, *unavailable;
	size_t event_count;
	struct perfmon_compiled_event events[PERFMON_MAX_BUNDLE_EVENTS];
	struct perfmon_compiled_formula metrics[PERFMON_MAX_BUNDLE_METRICS];
	struct perfmon_compiled_formula valid;
	struct perfmon_compiled_finding {
		struct perfmon_compiled_formula when;
		struct perfmon_compiled_formula
			values[PERFMON_MAX_FINDING_VALUES]; /* its text's {...} */
	} findings[PERFMON_MAX_BUNDLE_FINDINGS];
	struct perfmon_arena arena;
};

/* With `metrics_register`, sections marked "+metrics" apply too. Holds a reference to the bundle.
 */
struct perfmon_compiled_bundle *perfmon_bundle_compile(struct perfmon_bundle *bundle,
						       const struct perfmon_core *core,
						       bool metrics_register,
						       struct perfmon_error *err);
void perfmon_compiled_free(struct perfmon_compiled_bundle *compiled);

/* Whether this core has all the events that a finding or bottleneck reads. */
bool perfmon_finding_is_countable(const struct perfmon_compiled_bundle *compiled, size_t finding);

/* Whether every formula makes sense, and every event for this machine has a known name. */
int perfmon_bundle_check(struct perfmon_bundle *bundle, struct perfmon_error *err);

/* The events that a formula reads, a bit for each. */
static inline uint32_t perfmon_formula_events(const struct perfmon_compiled_formula *formula)
{
	return (uint32_t)formula->formula.variables;
}
