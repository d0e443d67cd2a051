/*
 * Snapshots: copies of all that a run counts, under the names that it is shown with. The collector
 * gives raw ones, which only rise. The difference of two is finished before it is shown.
 */
#pragma once

#include "analysis/cost.h"
#include "plan/plan.h"
#include "topology/topology.h"

#include <math.h>

/* The totals of one node, thread or unit. */
struct perfmon_totals {
	uint64_t calls, packets, region_ticks, refused;
	uint64_t longest; /* a maximum, where all else is a sum */
	uint64_t words[]; /* each planned group's sums, at its `sums_at` */
};

/* Batch times: the buckets of datapath/rows.h, without the empty ones at both ends. */
struct perfmon_histogram {
	size_t first, count;
	int64_t buckets[];
};

/* The ticks at which a bucket starts. */
double perfmon_bucket_start(size_t bucket);

/* What is counted for a thread as a whole. Times are in ticks. */
enum perfmon_thread_count {
	PERFMON_ELAPSED,
	PERFMON_OFF_CPU,
	PERFMON_WAITING_TICKS, /* the part of that in which it could have run */
	PERFMON_OWN_TICKS,
	PERFMON_WALKS,
	PERFMON_ON_CPU,
	PERFMON_IDLE_OWN_TICKS, /* spent on timing the polls of an idle loop */
	PERFMON_FIRST_SIZE_CLASS,
	PERFMON_FIRST_REGION_FAULT = PERFMON_FIRST_SIZE_CLASS + PERFMON_SIZE_CLASSES,
	PERFMON_THREAD_COUNTS = PERFMON_FIRST_REGION_FAULT + PERFMON_REGION_FAULTS
};

/* One thread, CPU, uncore unit or team region. */
struct perfmon_view {
	struct perfmon_thread_name id;
	bool has_index;
	enum perfmon_row_kind kind; /* of its one row; PERFMON_ROW_NODE if it has a row a node */
	const struct perfmon_plan *plan;
	double seconds, worker_seconds; /* they differ when threads are added up */
	bool is_sandboxed;		/* its batches include their time off the CPU */
	bool has_bursts, only_sends;	/* of a poll loop */
	bool is_generator;		/* it only sends, and no other thread receives */
	uint64_t dead_uses; /* a bit for each use of a group whose counters stand still */
	uint64_t counts[PERFMON_THREAD_COUNTS];
	struct {
		uint64_t calls, packets;
	} brought_in; /* by its source nodes; or if it only sends, by its tx bursts */
	/* For the monitor. These are no sums, so only a view that comes from the collector has
	 * them. */
	struct perfmon_polling {
		bool is_live;
		uint32_t record;	    /* the thread's */
		uint32_t sources;	    /* that it has polled */
		uint32_t largest, rx_burst; /* batch so far; the most that rx has asked for */
	} polling;
	size_t row_count; /* one more than its highest node; 0 for a thread that has called none */
	/* A thread has few of all nodes. The others share the first row, which stays zero. */
	uint16_t *places;
	uint64_t *rows;
	size_t used_rows, room_for_rows;
	struct perfmon_histogram **histograms; /* for each row, or NULL */
	uint16_t *clones; /* once it is folded: how many each row has the totals of, or 0 */
};

struct perfmon_snapshot {
	double seconds;
	uint64_t missed_batches;		   /* of threads that had no probe */
	uint64_t lost_hooks;			   /* that the dataplane overwrote */
	uint64_t lent_slices[PERFMON_GROUP_KINDS]; /* to other runs */
	uint32_t most_every;	/* walks for each sample, on the thread that samples least */
	double sample_overhead; /* ticks subtracted from each sample, on the thread that has most */
	unsigned workers;	/* of a finished snapshot, with the packets that they brought in */
	uint64_t packets;
	struct perfmon_view *views;
	size_t view_count;
};

static inline size_t perfmon_row_words(const struct perfmon_plan *plan)
{
	return sizeof(struct perfmon_totals) / sizeof(uint64_t) + plan->row_words;
}

/* Write only to a row that the view has: one in brackets, or one from perfmon_view_add_row(). */
static inline struct perfmon_totals *perfmon_view_row(const struct perfmon_view *view, size_t row)
{
	return (struct perfmon_totals *)(view->rows +
					 view->places[row] * perfmon_row_words(view->plan));
}

static inline double perfmon_clamp(double value, double most)
{
	return fmax(0, fmin(value, most));
}

/* The kernel's clocks and ours are not read at one instant, so a part can exceed its whole. */
static inline double perfmon_off_cpu_ticks(const struct perfmon_view *view)
{
	return perfmon_clamp((double)(int64_t)view->counts[PERFMON_OFF_CPU],
			     (double)view->counts[PERFMON_ELAPSED]);
}

/* The part of that in which the thread was ready to run. */
static inline double perfmon_waiting_ticks(const struct perfmon_view *view)
{
	return perfmon_clamp((double)(int64_t)view->counts[PERFMON_WAITING_TICKS],
			     perfmon_off_cpu_ticks(view));
}

static inline struct perfmon_time_sums *perfmon_time_sums(const struct perfmon_totals *totals,
							  const struct perfmon_plan *plan)
{
	return (struct perfmon_time_sums *)&totals->words[plan->clock->sums_at];
}

static inline struct perfmon_group_sums *
perfmon_group_sums(const struct perfmon_totals *totals, const struct perfmon_planned_group *group)
{
	return (struct perfmon_group_sums *)&totals->words[group->sums_at];
}

static inline struct perfmon_sums *perfmon_sums(const struct perfmon_totals *totals,
						const struct perfmon_planned_group *group,
						size_t replicate)
{
	return perfmon_replicate(perfmon_group_sums(totals, group), group->spec.count, replicate);
}

/* snapshot.c. Those that return a bool give false when memory runs out. */

/* Makes the rows up to `rows` readable, as zeros. */
bool perfmon_view_grow(struct perfmon_view *view, size_t rows, bool histograms);

/* Room for this many rows in all. Growing row by row would waste memory in a large view. */
bool perfmon_view_reserve(struct perfmon_view *view, size_t rows);

/* Makes one of them writable, which moves the others. NULL if memory ran out. */
struct perfmon_totals *perfmon_view_add_row(struct perfmon_view *view, size_t row);
bool perfmon_view_has_calls(const struct perfmon_view *view);
void perfmon_view_clear_row(struct perfmon_view *view, size_t row);
void perfmon_view_free(struct perfmon_view *view);

/* With a sign of -1, these subtract. */
void perfmon_totals_add(struct perfmon_totals *to, const struct perfmon_totals *from,
			const struct perfmon_plan *plan, int sign);
bool perfmon_histogram_add(struct perfmon_histogram **to, const int64_t *buckets, size_t first,
			   size_t count, int sign);

/* The view of the same name, or NULL. */
struct perfmon_view *perfmon_snapshot_find(const struct perfmon_snapshot *snapshot,
					   const struct perfmon_view *like);

/* Adds a view to the one of its name, and frees it. */
bool perfmon_snapshot_take_view(struct perfmon_snapshot *snapshot, struct perfmon_view *view);

/* Adds all of `from`, or subtracts it. Without `histograms`, those are left out. */
bool perfmon_snapshot_add(struct perfmon_snapshot *to, const struct perfmon_snapshot *from,
			  int sign, bool histograms);

/* Drops the views whose names and indexes match no pattern. */
void perfmon_snapshot_filter(struct perfmon_snapshot *snapshot, const char *patterns);

/* Adds a view of all the others together, one for each core type; and drops those unless `keep`. */
bool perfmon_snapshot_add_up(struct perfmon_snapshot *snapshot, bool keep);

void perfmon_snapshot_free(struct perfmon_snapshot *snapshot);

/* fold.c */

typedef bool perfmon_family_fn(void *context, const uint16_t *clones, size_t count);

/* Sorts nodes that are clones, and calls `found` with each node's if they are many. It stops at
 * false. */
bool perfmon_each_family(uint16_t *clones, size_t count, perfmon_family_fn *found, void *context);

/* Such as "port_rx x8". */
const char *perfmon_folded_name(struct perfmon_arena *arena, const struct perfmon_node *clone,
				size_t count);

/* In each view, adds up the clones of one node in the row of the first. */
bool perfmon_snapshot_fold(struct perfmon_snapshot *snapshot);

/* finish.c */

/*
 * Makes a difference fit to show: counts in whole events, each node's time estimated, and the rest
 * of each worker's time split up. No count is left below that in `shown_before`, which may be NULL.
 */
void perfmon_snapshot_finish(struct perfmon_snapshot *snapshot, const struct perfmon_run_plan *run,
			     const struct perfmon_snapshot *shown_before);

/* The part of that which completes each row of a raw difference, and gives it its `estimate`. */
void perfmon_view_estimate(struct perfmon_view *view);

/* history.c: the latest intervals of a run. */

struct perfmon_history {
	uint32_t oldest,
		ended; /* the intervals oldest..ended can be shown; the first is number 1 */
	size_t bytes;
	/* Interval n is at n modulo the size. */
	struct perfmon_interval {
		double time;			  /* from the start of the run to its end */
		struct perfmon_snapshot snapshot; /* with its rows taken out */
		struct perfmon_buffer rows; /* packed, because most of their words are small */
	} intervals[PERFMON_MAX_INTERVALS];
};

/* Takes over a finished snapshot. If that fails, it is freed. */
bool perfmon_history_add(struct perfmon_history *history, struct perfmon_snapshot *snapshot,
			 double time);

/* A copy of an interval that is still kept. Free it whatever the result. */
bool perfmon_history_get(const struct perfmon_history *history, uint32_t number,
			 struct perfmon_snapshot *snapshot, double *time);
void perfmon_history_free(struct perfmon_history *history);
