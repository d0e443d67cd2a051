/* Going through the rows of a snapshot, with all that formulas may ask about each. */
#pragma once

#include "run/run.h"
#include "stats/figures.h"

struct perfmon_row_walk {
	const struct perfmon_run *run;
	const struct perfmon_snapshot *snapshot;
	const char *nodes;   /* patterns; NULL for all */
	const char *threads; /* the patterns that a total was added up from */
	bool quantiles;	     /* they are kept for the whole run, not for each interval */
	void (*on_row)(void *context, const struct perfmon_row *row,
		       const struct perfmon_node *node);
	void *context;
};

/* Calls on_row for each row that has a call: a thread's nodes, then its remainder. */
void perfmon_rows_walk(const struct perfmon_row_walk *walk);
