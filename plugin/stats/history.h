/* The latest intervals of a run, as the snapshots between them. */
#pragma once

#include "stats/snapshot.h"

struct perfmon_history {
	uint32_t ended,
		oldest; /* the intervals oldest..ended can be shown; the first is number 1 */
	size_t bytes;
	/* The snapshot at the end of interval n is at n modulo the size. */
	struct perfmon_snapshot ends[PERFMON_MAX_INTERVALS + 1];
};

/* Ends an interval, with the members' tallies as they stand. */
void perfmon_history_add(struct perfmon_run *run);

int perfmon_history_interval(const struct perfmon_history *history, uint32_t number,
			     struct perfmon_snapshot *interval, struct perfmon_error *err);
void perfmon_history_free(struct perfmon_history *history);
