/* Following the bundles' [bottleneck] rules down from level 1, for one row. */
#pragma once

#include "stats/figures.h"

enum {
	PERFMON_MOST_STEPS = 8
};

/* A node with this share of all nodes' cost is worth a closer look. */
#define PERFMON_COSTLY_SHARE 0.05

struct perfmon_descent {
	size_t step_count;
	struct perfmon_descent_step {
		size_t bundle, rule; /* of the row's plan; among that bundle's findings */
	} steps[PERFMON_MOST_STEPS];
	const char *next;     /* the bundle that would look one level deeper; NULL at a leaf */
	uint32_t next_in_run; /* its bit, if the run has planned it */
};

void perfmon_descend(const struct perfmon_run_plan *run, const struct perfmon_row *row,
		     struct perfmon_descent *descent);
