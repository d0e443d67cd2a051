/*
 * A worker's side of the monitor. It learns what each node's calls typically take, and writes a
 * record when a call, or a stretch of its loop, takes much longer. monitor/ finds the cause.
 */
#pragma once

#include "base/clock.h"
#include "datapath/node_stats.h"

enum {
	PERFMON_STALL_RECORDS = 128,
	/* Batches of 1, 2 to 3, 4 to 7, and so on; the last class has those of 256 and more. */
	PERFMON_SIZE_CLASSES = 9,
};

/* What the kernel counts for a thread. */
struct perfmon_usage {
	uint32_t sleeps, preemptions, faults;
};

/* What tells a nap from a sleep that is a stall. */
struct perfmon_wakefulness {
	uint64_t empty_polls; /* since the thread last slept */
	uint64_t batch_at;    /* the ticks of its latest batch that was sampled */
};

struct perfmon_stall_record {
	uint64_t start, end;	 /* the stall lies between these ticks */
	uint64_t ticks, off_cpu; /* its length beyond the typical; the part of that off the CPU */
	uint64_t sent_at;	 /* a poll loop's latest tx burst on the slow path */
	struct perfmon_usage usage;	  /* since the kernel was asked before */
	struct perfmon_wakefulness awake; /* before it */
	uint32_t all_faults;		  /* of the thread, at the end */
	uint32_t node;			  /* 0 in a poll loop, where only the watchdog can tell */
	bool knows_usage, after_empty_poll;
	bool is_stall_on_cpu; /* it would be one without its time off the CPU, too */
};

/* For a straight line through a node's time against its batch's size. Outliers are left out. */
struct perfmon_fit_sums {
	uint64_t samples, packets, packets_squared, ticks, ticks_squared, products;
	uint64_t excess; /* the ticks by which the outliers were slow, unless they were stalls */
};

/*
 * Where a worker is, for the watchdog. In a graph, its place is a node or one of the first three.
 * In a poll loop it is the first or an app row, and during a burst also has the queue's tag.
 */
enum {
	PERFMON_AFTER_EMPTY_POLL = PERFMON_EMPTY_POLLS,
	PERFMON_AFTER_BATCH = PERFMON_OUTSIDE,
	PERFMON_AT_PENDING_CALL = PERFMON_TIMING, /* in or after the fast path's `pending` */
	PERFMON_HAS_SENT = 1 << 15,		  /* added by each tx burst */
	PERFMON_TAG_OF_TX = 1 << 16,
};

/* Fibonacci hashing, because queues are aligned and evenly spaced. */
PERFMON_INLINE uint32_t perfmon_queue_hash(const void *queue)
{
	return (uint32_t)(uintptr_t)queue * 0x9e3779b1U;
}

/* It has only the high half of a place. */
PERFMON_INLINE uint32_t perfmon_queue_tag(const void *queue, bool is_tx)
{
	return (perfmon_queue_hash(queue) & -2U * PERFMON_TAG_OF_TX) |
	       (is_tx ? PERFMON_TAG_OF_TX : 0);
}

struct perfmon_stall_watch {

	bool in_poll_loop;
	/* A poll loop reads the clock once its bursts should have taken more than `stretch`. */
	uint64_t expected, stretch, checked_at, longest_stretch;

	uint64_t threshold; /* in ticks; 0 while no monitor is on */
	uint64_t slowest;   /* the typical ticks of the slowest node of late */
	uint64_t sent_at;
	bool may_read_usage;

	/* A graph's typical gap after a walk that had packets, and after one that had none; or 0.
	 */
	uint64_t gaps_x256[2];
	bool rested; /* its latest self-timed call was an empty poll */

	/* Totals as of the latest interval, to tell what the next one had. */
	uint64_t walks, usual_walks, empty_polls, off_cpu;
	uint64_t usage_at, batch_at, empty_polls_at_sleep, polls_before_sleep;
	struct perfmon_usage usage, added_usage;

	uint64_t batch_sizes[PERFMON_SIZE_CLASSES]; /* of sources, weighted as the samples are */
	const struct perfmon_node_array *stats;

	uint32_t written, overflowed;
	/* The control side's. */
	uint32_t read __attribute__((aligned(PERFMON_CACHE_LINE))), overflows_seen;
	struct perfmon_stall_record records[PERFMON_STALL_RECORDS];
};

/* At the start of a period. With a threshold of 0 nothing is watched. */
void perfmon_stalls_start_period(struct perfmon_stall_watch *watch, uint64_t threshold,
				 bool may_read_usage, uint64_t walks);

/* One system call, after the thread was found to have been off its CPU. */
void perfmon_stalls_read_usage(struct perfmon_stall_watch *watch, uint64_t now);

/* Any thread: as of now. */
struct perfmon_wakefulness perfmon_stalls_wakefulness(const struct perfmon_stall_watch *watch);

/* The rest is only called while a monitor is on. Ticks to learn from are those on the CPU. */

/* Moves a node's typical time towards that of a sample. */
void perfmon_stalls_learn(struct perfmon_stall_watch *watch, struct perfmon_node_stats *stats,
			  uint64_t packets, int64_t ticks);

/* A timed call that stands for `weight` calls. */
void perfmon_stalls_fit(struct perfmon_stall_watch *watch, struct perfmon_node_stats *stats,
			struct perfmon_fit_sums *fit, uint64_t packets, int64_t ticks,
			uint32_t weight);

/* A stretch of time that has just ended. `ticks` of it are in question, `off_cpu` among them. */
struct perfmon_lapse {
	uint64_t start, end, ticks, off_cpu;
};

/* A call of a graph's node; with no packets, an empty poll. */
void perfmon_stalls_check_call(struct perfmon_stall_watch *watch, size_t node, uint64_t packets,
			       struct perfmon_lapse call);

/* The gaps between a graph's calls. `walks` counts all so far. */
void perfmon_stalls_check_gaps(struct perfmon_stall_watch *watch, uint64_t walks,
			       struct perfmon_lapse gaps);

/* The one gap after a walk that was timed. */
void perfmon_stalls_learn_gap(struct perfmon_stall_watch *watch, uint64_t ticks);

/* Whether a poll loop has taken too long since it last read the clock. */
bool perfmon_stalls_loop_is_late(const struct perfmon_stall_watch *watch, uint64_t now);

/* Ends that stretch. `off_cpu` is all the thread's time off the CPU that is known so far. */
void perfmon_stalls_check_loop(struct perfmon_stall_watch *watch, uint64_t now, uint64_t off_cpu);

/* What a batch should take: its node's typical time, or more if it is larger than is typical. */
struct perfmon_typical {
	uint32_t batch, packet;
};

/* It is huge for a node that has had no sample. */
struct perfmon_typical perfmon_typical_of(const struct perfmon_node_stats *stats);

PERFMON_INLINE uint64_t perfmon_expected_ticks(struct perfmon_typical typical, uint64_t packets)
{
	return PERFMON_MAX((uint64_t)typical.batch, typical.packet * packets);
}

PERFMON_INLINE void perfmon_stalls_restart_loop(struct perfmon_stall_watch *watch, uint64_t now,
						uint64_t stretch)
{
	watch->checked_at = now;
	watch->expected = 0;
	watch->stretch = PERFMON_MIN(stretch, watch->longest_stretch);
}

/* The fast path of a poll loop's check. False, with nothing done, if it needs the slow path. */
PERFMON_INLINE bool perfmon_stalls_loop_is_on_time(struct perfmon_stall_watch *watch)
{
	if (PERFMON_LIKELY(watch->expected <= watch->stretch))
		return true;
	uint64_t now = perfmon_ticks();

	if (now - watch->checked_at > watch->longest_stretch + (watch->longest_stretch >> 1))
		return false;
	perfmon_stalls_restart_loop(watch, now, watch->stretch + (watch->stretch >> 3) + 1);
	return true;
}
