/* The bundles and the type that the options of `perfmon start` ask for. */
#pragma once

#include "plan/plan.h"

/* It holds a reference to each. */
struct perfmon_choice {
	size_t count;
	struct perfmon_bundle *bundles[PERFMON_MAX_RUN_BUNDLES];
};

/* Also sets the run's name and type, and whether it descends. */
int perfmon_choose(struct perfmon_run_plan *run, const struct perfmon_settings *settings,
		   struct perfmon_choice *choice, struct perfmon_error *err);
