/* From the rows of a finished snapshot to the values of a bundle's formulas. */
#pragma once

#include "stats/snapshot.h"

/* A row, with all that formulas may ask about it. */
struct perfmon_row {
	const struct perfmon_view *view;
	const struct perfmon_node *node; /* NULL unless the view has a row a node */
	const struct perfmon_totals *totals;
	bool thinned[PERFMON_GROUP_KINDS]; /* its groups were read in only some of the walks */
	double cost_share;		   /* of all nodes; only from perfmon_rows_of_total() */
	double p50, p99, longest;	   /* NaN without a histogram */
	double workers, load_share, saturated, waiting_share;
};

struct perfmon_row_walk {
	const struct perfmon_run_plan *run;
	const struct perfmon_snapshot *snapshot;
	const char *nodes; /* patterns; NULL for all */
	void (*on_row)(void *context, const struct perfmon_row *row);
	void *context;
};

/* rows.c. Calls on_row for the rows that have a call: a thread's nodes, then its other time. */
void perfmon_rows_of_view(const struct perfmon_row_walk *walk, size_t view);
void perfmon_rows_of_all(const struct perfmon_row_walk *walk);

/* The same for the nodes and regions of all threads added up. False if memory ran out. */
bool perfmon_rows_of_total(const struct perfmon_row_walk *walk);

/* One group's sums in a row, over one replicate or all. */
struct perfmon_group_figures {
	bool measured;
	double coverage;	 /* NaN if the row has no calls */
	uint64_t calls, packets; /* that `values` stand for */
	uint64_t preempted;
	uint64_t values[PERFMON_MAX_GROUP_EVENTS];
};

/* A row as one bundle sees it. */
struct perfmon_figures {
	const struct perfmon_row *row;
	const struct perfmon_planned_bundle *bundle;
	const struct perfmon_group_use *uses;
	struct perfmon_group_figures sums[PERFMON_MAX_BUNDLE_EVENTS];
	size_t loaded; /* the use whose counts `variables` holds */
	double variables[PERFMON_VARIABLES];
};

void perfmon_figures_load(struct perfmon_figures *figures, const struct perfmon_row *row,
			  size_t bundle, int replicate);

/* NaN if absent. Uses the sums of one group if one has all the events, so that ratios are exact. */
double perfmon_figures_evaluate(struct perfmon_figures *figures,
				const struct perfmon_compiled_formula *formula);

/* Whether the bundle's own check says that these counts cannot all be right. */
bool perfmon_figures_inconsistent(struct perfmon_figures *figures);

/* The least-measured group's share; NaN if there is none. */
double perfmon_figures_coverage(const struct perfmon_figures *figures);

/* Whether the row has enough measured batches to be judged, and they are consistent. */
bool perfmon_figures_suffice(struct perfmon_figures *figures);

/* Whether the bundle's figures come from the clock. */
bool perfmon_figures_are_times(const struct perfmon_figures *figures);

/* The first group that counted an event, with the event's place in it; or NULL. */
const struct perfmon_group_figures *perfmon_figures_count(const struct perfmon_figures *figures,
							  size_t event, size_t *place);

/* Each metric's 95% error from the spread of the replicates; NaN where it cannot be told. */
void perfmon_figures_errors(const struct perfmon_row *row, size_t bundle, double coverage,
			    double *errors);
