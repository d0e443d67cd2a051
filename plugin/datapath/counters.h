/* Reading a group's counters at node boundaries. One reading ends a node and starts the next. */
#pragma once

#include "datapath/rows.h"
#include "datapath/sampler.h"

/* A thread reads one group of each kind at a time. Words need no counter, so they are a kind apart.
 */
enum perfmon_group_kind {
	PERFMON_ON_PMU,
	PERFMON_IN_WORDS,
	PERFMON_GROUP_KINDS
};

#define PERFMON_EACH_KIND(kind)                                                                    \
	for (enum perfmon_group_kind(kind) = 0; (kind) < PERFMON_GROUP_KINDS; (kind)++)

static inline enum perfmon_group_kind perfmon_group_kind(enum perfmon_read_method method)
{
	return method == PERFMON_READ_WORDS ? PERFMON_IN_WORDS : PERFMON_ON_PMU;
}

/* The pieces of a poll loop's walk. Our own code adds different counts to each. */
enum perfmon_span_kind {
	PERFMON_SPAN_RX,
	PERFMON_SPAN_APP,
	PERFMON_SPAN_TX,      /* or any other burst inside an app call */
	PERFMON_SPAN_LONE_TX, /* outside any app call */
	PERFMON_SPAN_APP_RESUMED,
	PERFMON_SPAN_KINDS
};

/* What the probe itself adds to each event, from collect/calibrate.c. */
struct perfmon_overhead {
	int64_t batch[PERFMON_MAX_GROUP_EVENTS]; /* from the end of one node to the end of the next
						  */
	/* How much more there is after a reading that only starts a node, and in a region. */
	int64_t first[PERFMON_MAX_GROUP_EVENTS], region[PERFMON_MAX_GROUP_EVENTS];
	int64_t region_cost[PERFMON_MAX_GROUP_EVENTS]; /* what a region adds to whatever encloses it
							*/
	int64_t spans[PERFMON_SPAN_KINDS]
		     [PERFMON_MAX_GROUP_EVENTS]; /* beyond `batch` for each call */
};

struct perfmon_counter_row {
	uint64_t version; /* a seqlock */
	struct perfmon_group_sums sums;
};

/* One group on one thread. The control side sets `turn`, `rate` and `overhead`. */
struct perfmon_probe_group {
	struct perfmon_group group;
	uint32_t
		turn; /* unique to each time that it is switched on; an address may be used again */
	uint32_t replicate;
	union perfmon_rate rate;
	struct perfmon_overhead overhead;
	struct perfmon_sampler sampler;
	struct perfmon_row_array rows;
};

struct perfmon_reading {
	uint32_t epoch;
	uint64_t values[PERFMON_MAX_GROUP_EVENTS];
};

/* No gap: the next node starts from the reading that ended the last. */
#define PERFMON_NO_GAP UINT32_MAX

struct perfmon_counters {
	struct perfmon_probe_group *group; /* the one that measures this walk, or NULL */
	void (*begin_node)(struct perfmon_counters *counters);
	void (*end_node)(struct perfmon_counters *counters, size_t node, uint64_t packets);
	uint32_t gap_row; /* the row that pays for what is counted until the next node begins */
	bool chains;	  /* one node's last reading starts the next; false if we time them too */
	struct perfmon_reading reading;
};

PERFMON_INLINE struct perfmon_counter_row *
perfmon_counter_row(const struct perfmon_probe_group *group, size_t node)
{
	return perfmon_row_at(&group->rows, node);
}

/* Before the first node of a walk. With a NULL group, the walk is not measured. */
void perfmon_counters_start_walk(struct perfmon_counters *counters,
				 struct perfmon_probe_group *group, bool chains);

/* Before each node of a walk that is measured. Only a gap needs a reading. */
PERFMON_INLINE void perfmon_counters_begin(struct perfmon_counters *counters, bool starts_walk)
{
	if (starts_walk && counters->gap_row != PERFMON_EMPTY_POLLS)
		counters->gap_row = PERFMON_OUTSIDE;
	if (counters->gap_row != PERFMON_NO_GAP)
		counters->begin_node(counters);
}

/* After a node or burst. Unless the readings chain, what follows is our own work. */
PERFMON_INLINE void perfmon_counters_end(struct perfmon_counters *counters, size_t node,
					 uint64_t packets)
{
	counters->end_node(counters, node, packets);
	if (!counters->chains)
		counters->gap_row = PERFMON_DISCARDED;
}

/* Before a span of a poll loop. A call that is resumed gets back the counts that it had. */
void perfmon_counters_begin_span(struct perfmon_counters *counters, enum perfmon_span_kind kind,
				 const struct perfmon_reading *had);

/* Gives the counts of an app call so far. */
void perfmon_counters_pause(struct perfmon_counters *counters, struct perfmon_reading *had);

/* Adds a part of those counts to a row, as one call. */
void perfmon_counters_add_share(const struct perfmon_probe_group *group, size_t node,
				uint64_t packets, const struct perfmon_reading *had, double share);

/* Adds the difference of two readings to a row, as one call. */
void perfmon_counters_add(const struct perfmon_probe_group *group, size_t node, uint64_t packets,
			  const struct perfmon_reading *from, const struct perfmon_reading *to);
