/* Measuring the probe itself, on nodes that do nothing. */
#pragma once

#include "plan/plan.h"
#include "topology/host.h"

/* How a run will measure, since the probe's cost depends on it. */
struct perfmon_rehearsal {
	const struct perfmon_host *host;
	struct perfmon_plan *plan;
	bool borrows, on_budget, thinned;
	struct perfmon_error *err;
};

/* Fills in reading_ticks for each group. */
int perfmon_time_readings(struct perfmon_rehearsal *rehearsal);

/* Fills in the rest of each group's calibration. */
int perfmon_calibrate(struct perfmon_rehearsal *rehearsal);
