/* One thread, CPU or uncore unit of a run, with the control side's copy of its sums. */
#pragma once

#include "collect/probe_setup.h"
#include "pmu/uncore.h"

/* Slots with the probe's own cost taken out, counts in whole events, and no histogram. */
struct perfmon_tallies {
	uint64_t *words;
	size_t rows, row_words;
};

struct perfmon_member {
	char name[PERFMON_NAME_SIZE];
	unsigned index;
	enum perfmon_row_kind kind; /* of its one row; PERFMON_ROW_NODE if it has a row a node */
	const struct perfmon_plan *plan; /* NULL while it is a spare, waiting for a thread */
	struct perfmon_error problem;	 /* why its counters are not open */

	struct perfmon_thread *thread; /* these two are NULL for a unit, and once it has ended */
	struct perfmon_probe *probe;
	struct perfmon_timed_group {
		struct perfmon_group group; /* no events: this member does not count the group */
		struct perfmon_totals last;
	} * timed; /* thread and system types: one for each group of the plan */

	struct perfmon_tallies tallies;
	uint32_t *histograms; /* once it has ended; until then they are in the probe */
	uint64_t dead_groups; /* a bit for each group whose counters stand still */
	uint64_t region_faults[PERFMON_REGION_FAULTS];
	double started, seconds, every;
};

static inline struct perfmon_slot *perfmon_tally(const struct perfmon_tallies *tallies, size_t row)
{
	return (struct perfmon_slot *)(tallies->words + row * tallies->row_words);
}

/* Adds zeroed rows, up to `rows`. */
bool perfmon_tallies_grow(struct perfmon_tallies *tallies, size_t rows);

/* Adds `from` to `to`, or with a sign of -1 takes it away. `to` must have as many rows. */
void perfmon_tallies_add(struct perfmon_tallies *to, const struct perfmon_tallies *from, int sign);

/* Opens the groups of a thread or CPU, or with `unit` those of an uncore unit. They start on. */
int perfmon_member_open_timed(struct perfmon_member *member, struct perfmon_target target,
			      const struct perfmon_unit *unit, struct perfmon_error *err);

/* Adds to `sums` what an open group has counted since `last`, scaled for its time off the PMU. */
void perfmon_timed_advance(const struct perfmon_planned_group *planned,
			   const struct perfmon_group *group, struct perfmon_totals *last,
			   struct perfmon_sums *sums);

/* Brings the tallies up to date. False if memory ran out. */
bool perfmon_member_fold(struct perfmon_member *member);

/* Folds for the last time, and gives up the probe and the counters. */
void perfmon_member_end(struct perfmon_member *member);

/* Adds an ended member to an earlier one of the same thread name. False if memory ran out. */
bool perfmon_member_merge(struct perfmon_member *into, const struct perfmon_member *from);

/* Adds a node's histogram to `buckets`. */
void perfmon_member_add_histogram(const struct perfmon_member *member, size_t node,
				  uint64_t *buckets);

void perfmon_member_free(struct perfmon_member *member);
