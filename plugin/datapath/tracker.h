/*
 * The tracker counts and times all that one thread does. docs/architecture.md has the reasons.
 *
 * A *stage* is a graph node, a VPP node, an rx or tx burst, the `app` work that follows an rx
 * burst, or a region. A hook calls enter(stage) and then leave(packets); each is a *boundary*.
 * Stages nest. A call that handles no packet is a *poll*, and the time from a call to the next is
 * its *gap*. A *walk* is one turn of a graph or of VPP's loop, or one rx burst and its gap:
 *
 *	a graph:	| source | gap | node | gap | node | gap | source ...
 *	a poll loop:	| rx | app [ tx ] app | rx ...		(the gap after rx is the `app` call)
 *	one that *gathers* from several queues, whose batches share that call:
 *			| rx | app [ rx ] app [ tx ] app | rx ...
 *
 * A *source* is a node or an rx burst that brings packets in. A `node` is a name's index in the
 * whole process, and a `stage` its index on this thread. Times are in *ticks* of the TSC. The
 * *engine* is all of perfmon that runs on other threads.
 *
 * Counting (dispatch.h). leave() counts the call and its packets, and adds the ticks that such a
 * call is *expected* to take to `spent`. That is the fast path. A hook leaves it in these cases:
 *
 * 1. `spent` reaches `credit`. The tracker reads the clock, which ends an *interval*, takes on any
 *    new settings, and grants twice the credit, up to 20 µs.
 * 2. `walks` reaches `next_sample`, which is drawn at random. Each call of that walk is a *sample*:
 *    its boundaries read the fenced clock or the counters, and charge the stage that they end.
 * 3. The stage is `wanted`, because the engine lacks samples of it. Its next batch is a sample.
 * 4. A source brings more than `recent_largest`. The rest of that walk and all of the next are
 *    *chosen*, since light traffic has too few large batches for any to be drawn. They are timed
 *    for the capacity and for Max, but kept out of the mean cost, which they would bias. In a loop
 *    that gathers, only a later walk is chosen.
 * 5. rte_graph's own total for the node before has grown by more than `credit`, or the worker has
 *    moved to another graph.
 * 6. The call is inside another node, or a run reads counters at every call.
 *
 * An interval or a timed call is an *overrun* if it is longer than expected by 20 µs and by half.
 * The tracker then asks the kernel for the time off the CPU, writes a record, takes back its
 * credit and chooses the next walk. If the overrun had an empty poll, it chooses the walks up to
 * the next such poll, at most 64. The record names the stage if the call was timed, or in case 5.
 * Otherwise the engine asks its watchdog.
 *
 * The tracker judges nothing. From its samples and records, the engine works out the expected
 * ticks, each stage's cost, and which overruns are stalls (plugin/analysis).
 *
 * The tracker's state is one block. Each field has one writer, and the block is never freed, so
 * counting needs no lock and no RCU. The engine clears all of it for the next thread when one has
 * ended. The rows that samples add to are in the thread's probe (probe.h).
 */
#pragma once

#include "base/capacity.h"
#include "datapath/rows.h"

enum perfmon_stage_kind {
	PERFMON_NODE,
	PERFMON_RX, /* its batch begins a call of its `app` stage */
	PERFMON_TX, /* nests in that call; on a thread that never polls, it begins a walk */
};

/* What a stage is expected to take, up to the start of the next. For rx that includes `app`. */
struct perfmon_expected {
	/* A batch takes `call` ticks, or `packet` for each of its packets if that is more. */
	uint32_t call, packet;
	uint32_t poll;
};

PERFMON_INLINE uint64_t perfmon_expected_ticks(const struct perfmon_expected *expected,
					       uint64_t packets)
{
	uint64_t call = PERFMON_LOAD(expected->call);
	uint64_t by_packet = PERFMON_LOAD(expected->packet) * packets;

	return PERFMON_MAX(call, by_packet);
}

PERFMON_INLINE bool perfmon_is_overrun(uint64_t ticks, uint64_t expected, uint64_t margin)
{
	return ticks > expected + PERFMON_MAX(margin, expected >> 1);
}

/*
 * A bank counts calls in its high bits and packets in its low ones, so that both change in one
 * store. At 30 million calls a second that overflows in 9 s; the engine reads it far more often.
 * To get all stages' counts at one instant, it switches the worker to each stage's other bank.
 */
enum {
	PERFMON_PACKET_BITS = 36
};

/* One stage on one thread. An `app` stage has the counts of its rx stage, so it keeps none. */
struct perfmon_stage {
	/* The worker writes these. */
	uint64_t banks[2];     /* those of PERFMON_EMPTY_POLLS are plain counts of calls */
	uint64_t more_packets; /* of a region, which may report any number: those not in a bank */
	uint64_t refused;      /* packets that a tx queue did not take */
	uint64_t region_ticks; /* between a region's enter and leave */
	uint16_t node, app_node;
	uint16_t served;  /* batches that were timed because the stage was wanted */
	uint16_t largest; /* of the batches that were timed */

	/* The engine writes these. */
	uint16_t wanted; /* the stage is wanted until `served` has reached this */
	struct perfmon_expected expected;
} __attribute__((aligned(PERFMON_CACHE_LINE)));

/* What the kernel counts for a thread. */
struct perfmon_usage {
	uint32_t sleeps, preemptions, faults;
};

enum {
	/* The `node` of an overrun whose stage is not known. No real overrun is in (timing). */
	PERFMON_UNKNOWN_STAGE = PERFMON_TIMING,
	PERFMON_OVERRUN_RECORDS = 512,
	PERFMON_MOST_GATHERED = 32,
	/* Batches of 1, 2 to 3, 4 to 7, and so on; the last class has those of 256 and more. */
	PERFMON_SIZE_CLASSES = 9,
};

struct perfmon_overrun {
	uint64_t start, end;		   /* it lies between these ticks */
	uint64_t ticks, expected, off_cpu; /* `ticks` includes the time off the CPU */
	struct perfmon_usage usage;	   /* since the kernel was asked before */
	uint32_t packets;		   /* of the call, if the worker knows which it was */
	uint32_t all_faults;		   /* of the thread, at the end */
	uint32_t walks_awake;		   /* between the sleep before and this overrun */
	uint16_t node; /* PERFMON_OUTSIDE if it is only known that it was in no node */
	uint8_t part;  /* an enum perfmon_stage_part */
	bool knows_usage : 1;
	bool had_empty_poll : 1;
	bool changes_graph : 1; /* it ended in another graph than it began in */
};

/* One node in one graph, as its hook knows it. The host writes it. */
struct perfmon_site {
	uint32_t node;
	uint32_t graph; /* never 0, and not used again; the host stores it last */
	/* The dataplane's own total of ticks. It can be read only while that graph is walked. */
	const uint64_t *host_cycles;
};

enum {
	/* An `inner` that is no stage: the latest burst was a tx. */
	PERFMON_HAS_SENT = 1
};

/* Where the worker is: the watchdog and the profile read this. Both halves are nodes. */
union perfmon_place {
	struct {
		uint16_t inner; /* the node or burst that is running; else 0 or PERFMON_HAS_SENT */
		/*
		 * The `app` stage that is running. If there is none, this is PERFMON_EMPTY_POLLS
		 * after an empty poll, and PERFMON_OUTSIDE after a node's batch.
		 */
		uint16_t outer;
	};
	uint32_t word;
};

PERFMON_INLINE bool perfmon_is_in_hook(union perfmon_place place)
{
	return place.inner > PERFMON_HAS_SENT;
}

/* The node, burst or `app` call that a place is in; else PERFMON_OUTSIDE. */
static inline uint16_t perfmon_running_stage(union perfmon_place place)
{
	if (perfmon_is_in_hook(place))
		return place.inner;
	return PERFMON_MAX(place.outer, (uint16_t)PERFMON_OUTSIDE);
}

/* A call, or the gap after one, that is being timed. Nested stages are not in its ticks. */
struct perfmon_timer {
	bool is_on;
	uint32_t weight; /* the walks that it stands for; 0 if it is neither drawn nor wanted */
	uint64_t start, off_cpu;
	int64_t ticks; /* negative if the cost of the reads was overestimated; that cancels out */
};

/* What is measured after a call, until the next begins (gap.c). */
struct perfmon_gap {
	bool is_open;
	bool is_after_poll, has_sent, has_worked, has_gathered;
	uint16_t stage;	     /* of the call before it */
	uint64_t expected;   /* for that call and the gap together */
	uint64_t resumed_at; /* only where no timer is on */
	/* If it has batches, the gap is a call of their `app` stages. */
	uint32_t batch_count, packets;
	struct perfmon_held_batch {
		uint16_t app_stage, packets;
	} batches[PERFMON_MOST_GATHERED];
};

/* The engine writes these. All times are in ticks. */
struct perfmon_tracker_settings {
	/* It changes after any setting here or in the probe, and every 10 ms. */
	uint64_t generation;
	uint64_t margin;	/* the least excess of an overrun, and also the most credit */
	uint64_t shortest_work; /* a loop that polls again sooner has not worked on its batch */
	uint64_t stall_threshold;
	uint64_t slowest;      /* the most that any stage is expected to take; for the watchdog */
	uint64_t maxima_epoch; /* each row's `longest` starts anew when this changes */
	uint64_t off_cpu, off_cpu_at; /* the thread's time off the CPU up to a recent moment */
	double ticks_per_ns;
	uint32_t overruns_read;
	bool may_read_cpu_clock, may_read_usage;
	/* The thread only sends, and no other receives. The gap after its tx is then `app`. */
	bool is_generator;
};

struct perfmon_tracker {
	/*
	 * These first fields are all that counting uses, besides a stage and its offset. They must
	 * share one cache line, because each further line shows in the packet rate.
	 * The worker writes every field up to `settings`, except for `bank`.
	 */
	union perfmon_place place;
	uint16_t round_start; /* of a loop that gathers: the rx node that it polls first; else 0 */
	uint16_t rx_burst;    /* the most packets that an rx burst has asked for */
	uint64_t spent, credit; /* `credit` is `granted`, or 0 to force the slow path */
	uint64_t walks, next_sample;
	/* The latest node, with its host cycles before that call and its packets. */
	const struct perfmon_site *site;
	uint64_t site_cycles;
	uint16_t site_packets;
	bool polls;		 /* the thread has called a node or an rx burst */
	uint8_t bank;		 /* that the worker adds to; the engine writes it */
	uint32_t recent_largest; /* batch of a source; each new generation halves it */

	bool clock_runs; /* a timer is on, or a timed region is open */
	bool is_timing;	 /* some run wants times */
	/* The `credit` of nodes that only read counters; UINT64_MAX if nothing is timed. */
	uint64_t credit_with_counters;

	/* The interval. */
	uint64_t generation; /* of the settings that the worker has read */
	uint64_t checked_at, interval_off_cpu, polls_at_check;
	uint64_t granted;	 /* the expected ticks that it may have */
	uint64_t nested_ticks;	 /* of stages inside nodes, whose host cycles include them */
	uint32_t deferred_polls; /* that came after the credit ran out, in a loop that gathers */
	uint32_t graph;		 /* of the latest node that took the slow path */
	bool changes_graph;	 /* at the present boundary */
	bool has_bursts, needs_watchdog;
	/* A walk's first tx on the slow path. A walk that sends on and on has stopped polling. */
	struct {
		uint64_t walks, bank_sum;
		uint16_t stage;
	} first_tx;

	/* Samples. The clock stops at each boundary, and starts again after our work there. */
	uint8_t walks_to_time; /* after an overrun or a large batch */
	bool is_drawn;	       /* this walk is a sample by chance, and so on the budget */
	bool is_chosen;	       /* this walk is timed because of `walks_to_time` */
	bool times_idle_poll;  /* the latest timed call was an empty poll that was not drawn */
	uint32_t walk_weight;
	uint64_t clock_stopped, clock_started, previous_stop;
	uint32_t overhead_x256, rounding; /* of two fenced reads; what was rounded off so far */
	uint32_t calibrations;
	struct perfmon_timer timer;
	struct perfmon_gap gap;
	uint64_t own_ticks;			    /* spent on measuring */
	uint64_t idle_own_ticks;		    /* the same, for the polls of an idle loop */
	uint64_t batch_sizes[PERFMON_SIZE_CLASSES]; /* of sources, weighted as the samples are */

	/* Regions may overlap, so each notes these two totals at its start and its end. */
	uint64_t timed_ticks, timed_off_cpu;
	uint16_t timed_regions;
	uint16_t region, region_within; /* the innermost, and the stage that it was entered in */

	/* What the kernel said when it was last asked (interval.c). */
	uint64_t off_cpu, off_cpu_at, unclaimed_off_cpu, walks_at_sleep;
	struct perfmon_usage usage;
	bool has_usage;
	uint32_t overruns_written;
	uint32_t overruns_lost; /* that were longer than `stall_threshold` */
	struct perfmon_overrun overruns[PERFMON_OVERRUN_RECORDS];

	/* A stage is added at its first call. The first few stand for (empty-polls) and its kin. */
	uint32_t stage_count;
	/* By node: the bytes from `stages` to its stage; 0 if this thread has not called it. */
	uint32_t stage_offsets[PERFMON_NODE_INDEXES];

	/* The engine writes these, and the last fields of each stage. */
	struct perfmon_tracker_settings settings __attribute__((aligned(PERFMON_CACHE_LINE)));

	struct perfmon_stage stages[];
};

_Static_assert(offsetof(struct perfmon_tracker, clock_runs) <= PERFMON_CACHE_LINE,
	       "counting must fit one cache line");

enum {
	PERFMON_TRACKER_BYTES =
		sizeof(struct perfmon_tracker) + PERFMON_NODE_INDEXES * sizeof(struct perfmon_stage)
};

static inline size_t perfmon_stage_of(const struct perfmon_tracker *tracker, size_t node)
{
	return PERFMON_LOAD(tracker->stage_offsets[node]) / sizeof(struct perfmon_stage);
}

/* The `site` of a tracker whose latest call has no host cycles to be read. */
extern const struct perfmon_site perfmon_no_site;

/* The tracker's only inputs, which tests replace at link time (inputs.c). */

uint64_t perfmon_now(void);

/* The same, but neither earlier nor later instructions overlap the read. */
uint64_t perfmon_fenced_now(void);

struct perfmon_kernel_counts {
	uint64_t cpu_ns; /* 0 if it is not known */
	bool knows_usage;
	struct perfmon_usage usage;
};

/* One system call for each of the two that `settings` allows. */
struct perfmon_kernel_counts perfmon_ask_kernel(const struct perfmon_tracker_settings *settings);
