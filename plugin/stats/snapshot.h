/* A run's sums at one moment, gathered under the names that they are shown with. */
#pragma once

#include "collect/member.h"

struct perfmon_run;

struct perfmon_view {
	char name[PERFMON_NAME_SIZE];
	unsigned index;
	bool has_index;
	enum perfmon_row_kind kind;
	const struct perfmon_plan *plan;
	double seconds, worker_seconds; /* they differ when threads are added up */
	uint64_t dead_groups;
	struct perfmon_totals tallies;
};

struct perfmon_snapshot {
	double seconds;
	struct perfmon_view *views; /* in the order of their indexes */
	size_t view_count;
};

/* From the members' tallies as they stand. */
int perfmon_snapshot_take(const struct perfmon_run *run, struct perfmon_snapshot *snapshot,
			  struct perfmon_error *err);

/* What happened between two snapshots. `earlier` may be NULL, for a copy. */
int perfmon_snapshot_between(const struct perfmon_snapshot *earlier,
			     const struct perfmon_snapshot *later,
			     struct perfmon_snapshot *difference, struct perfmon_error *err);

/* Whether a pattern matches a thread's name or its index. */
bool perfmon_thread_matches(const char *patterns, const char *name, unsigned index);

/* Drops the views whose names match no pattern. */
void perfmon_snapshot_filter(struct perfmon_snapshot *snapshot, const char *patterns);

/* Adds a view of all the others together, one for each core type; and drops those unless `keep`. */
int perfmon_snapshot_add_up(struct perfmon_snapshot *snapshot, bool keep,
			    struct perfmon_error *err);

size_t perfmon_snapshot_bytes(const struct perfmon_snapshot *snapshot);
void perfmon_snapshot_free(struct perfmon_snapshot *snapshot);
