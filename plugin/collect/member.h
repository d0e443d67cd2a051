/* One thread, CPU or uncore unit of a run, with the control side's copy of its sums. */
#pragma once

#include "collect/probe_setup.h"
#include "pmu/uncore.h"

/* Slots with the probe's own cost taken out, counts in whole events, and no histogram. */
struct perfmon_totals {
	uint64_t *words;
	size_t rows, row_words;
};

struct perfmon_target {
	char name[PERFMON_NAME_SIZE];
	unsigned index;
	enum perfmon_row_kind kind; /* of its one row; PERFMON_ROW_NODE if it has a row a node */
	const struct perfmon_plan *plan; /* NULL while it is a spare, waiting for a thread */
	struct perfmon_error problem;	 /* why its counters are not open */

	struct perfmon_thread *thread; /* these two are NULL for a unit, and once it has ended */
	struct perfmon_probe *probe;
	struct perfmon_timed_group {
		struct perfmon_group group; /* no events: this member does not count the group */
		struct perfmon_counts last;
	} * timed; /* thread and system types: one for each group of the plan */

	struct perfmon_totals tallies;
	uint32_t *histograms; /* once it has ended; until then they are in the probe */
	uint64_t dead_groups; /* a bit for each group whose counters stand still */
	uint64_t region_faults[PERFMON_REGION_FAULTS];
	double started, seconds, every;
};

static inline struct perfmon_node_stats *perfmon_tally(const struct perfmon_totals *tallies,
						       size_t row)
{
	return (struct perfmon_node_stats *)(tallies->words + row * tallies->row_words);
}

/* Adds zeroed rows, up to `rows`. */
bool perfmon_totals_grow(struct perfmon_totals *tallies, size_t rows);

/* Adds `from` to `to`, or with a sign of -1 takes it away. `to` must have as many rows. */
void perfmon_totals_add(struct perfmon_totals *to, const struct perfmon_totals *from, int sign);

/* Opens the groups of a thread or CPU, or with `unit` those of an uncore unit. They start on. */
int perfmon_target_open_timed(struct perfmon_target *member, struct perfmon_event_target target,
			      const struct perfmon_unit *unit, struct perfmon_error *err);

/* Adds to `sums` what an open group has counted since `last`, scaled for its time off the PMU. */
void perfmon_timed_advance(const struct perfmon_planned_group *planned,
			   const struct perfmon_group *group, struct perfmon_counts *last,
			   struct perfmon_sums *sums);

/* Brings the tallies up to date. False if memory ran out. */
bool perfmon_target_fold(struct perfmon_target *member);

/* Folds for the last time, and gives up the probe and the counters. */
void perfmon_target_end(struct perfmon_target *member);

/* Adds an ended member to an earlier one of the same thread name. False if memory ran out. */
bool perfmon_target_merge(struct perfmon_target *into, const struct perfmon_target *from);

/* Adds a node's histogram to `buckets`. */
void perfmon_target_add_histogram(const struct perfmon_target *member, size_t node,
				  uint64_t *buckets);

void perfmon_target_free(struct perfmon_target *member);
