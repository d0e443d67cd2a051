#include "datapath/stalls.h"

#include <sys/resource.h>

enum {
	UNKNOWN_TICKS = 1 << 30,
	/* The last quarter of the ring is kept for stalls of this many thresholds. */
	LONG_STALL = 8,
	/* A call is an outlier of its fit above twice the typical and this part of a threshold. */
	OUTLIER_SHIFT = 8,
	PAUSE_SHIFT = 6
};

static uint64_t empty_polls(const struct perfmon_stall_watch *watch)
{
	const union perfmon_batches *banks =
		perfmon_node_stats(watch->stats, PERFMON_EMPTY_POLLS)->banks;

	return PERFMON_LOAD(banks[0].calls) + PERFMON_LOAD(banks[1].calls);
}

struct perfmon_wakefulness perfmon_stalls_wakefulness(const struct perfmon_stall_watch *watch)
{
	return (struct perfmon_wakefulness){ empty_polls(watch) -
						     PERFMON_LOAD(watch->empty_polls_at_sleep),
					     PERFMON_LOAD(watch->batch_at) };
}

void perfmon_stalls_read_usage(struct perfmon_stall_watch *watch, uint64_t now)
{
	struct rusage used;

	if (!watch->may_read_usage || getrusage(RUSAGE_THREAD, &used))
		return;
	struct perfmon_usage usage = { (uint32_t)used.ru_nvcsw, (uint32_t)used.ru_nivcsw,
				       (uint32_t)(used.ru_minflt + used.ru_majflt) };

	/*
	 * The timing and then the loop's check may both ask about one stall, and the second answer
	 * must not wipe out the first. No new stall fits between two questions that are so close.
	 */
	if (now - watch->usage_at < watch->threshold && usage.sleeps == watch->usage.sleeps &&
	    usage.preemptions == watch->usage.preemptions)
		return;
	watch->added_usage = (struct perfmon_usage){ usage.sleeps - watch->usage.sleeps,
						     usage.preemptions - watch->usage.preemptions,
						     usage.faults - watch->usage.faults };
	if (watch->added_usage.sleeps) {
		watch->polls_before_sleep = empty_polls(watch) - watch->empty_polls_at_sleep;
		PERFMON_STORE(watch->empty_polls_at_sleep, empty_polls(watch));
	}
	watch->usage = usage;
	watch->usage_at = now;
}

void perfmon_stalls_start_period(struct perfmon_stall_watch *watch, uint64_t threshold,
				 bool may_read_usage, uint64_t walks)
{
	bool starts = threshold && (!watch->threshold || may_read_usage != watch->may_read_usage);

	watch->may_read_usage = threshold && may_read_usage;
	watch->threshold = threshold;
	watch->longest_stretch = threshold ? (threshold >> 1) - (threshold >> 3) : UINT64_MAX >> 1;
	PERFMON_STORE(watch->slowest, watch->slowest - (watch->slowest >> 4));
	if (!threshold)
		watch->stretch = UINT64_MAX;
	if (!starts)
		return;
	perfmon_stalls_read_usage(watch, perfmon_ticks());
	perfmon_stalls_restart_loop(watch, perfmon_ticks(), 0);
	watch->walks = walks;
	watch->empty_polls = empty_polls(watch);
	PERFMON_STORE(watch->empty_polls_at_sleep, watch->empty_polls);
}

static uint32_t whole_ticks(uint64_t x256)
{
	return (uint32_t)PERFMON_MIN((x256 + 255) >> 8, (uint64_t)UNKNOWN_TICKS);
}

struct perfmon_typical perfmon_typical_of(const struct perfmon_node_stats *stats)
{
	if (!stats->typical_x256)
		return (struct perfmon_typical){ UNKNOWN_TICKS };
	return (struct perfmon_typical){ whole_ticks(stats->typical_x256),
					 whole_ticks(stats->per_packet_x256) };
}

/* A running median: a step of an eighth towards each sample, however far off that is. */
static uint64_t step(uint64_t median, bool up)
{
	return up ? median + (median >> 3) + 1 : median - (median >> 3);
}

void perfmon_stalls_learn(struct perfmon_stall_watch *watch, struct perfmon_node_stats *stats,
			  uint64_t packets, int64_t ticks)
{
	uint64_t x256 = (uint64_t)PERFMON_MAX(ticks, 1) << 8;

	stats->sampled_batch = (uint32_t)packets;
	packets = PERFMON_MAX(packets, 1);
	/* A chore that has a node of its own is a stall, even if all its calls are that long. */
	if (stats->is_rare)
		x256 = PERFMON_MIN(x256, packets * watch->threshold << 6);
	if (stats->typical_x256) {
		stats->typical_x256 = step(stats->typical_x256, x256 > stats->typical_x256);
		stats->per_packet_x256 =
			step(stats->per_packet_x256, x256 > stats->per_packet_x256 * packets);
	} else {
		stats->typical_x256 = x256;
		stats->per_packet_x256 = x256 / packets;
	}
	if (stats->typical_x256 >> 8 > watch->slowest)
		PERFMON_STORE(watch->slowest, stats->typical_x256 >> 8);
}

/* The typical time varies by itself, and more so the longer it is. */
static bool is_stall(const struct perfmon_stall_watch *watch, uint64_t ticks, uint64_t expected)
{
	return ticks > watch->threshold + expected + (expected >> 1);
}

void perfmon_stalls_fit(struct perfmon_stall_watch *watch, struct perfmon_node_stats *stats,
			struct perfmon_fit_sums *fit, uint64_t packets, int64_t ticks,
			uint32_t weight)
{
	if (!stats->typical_x256)
		perfmon_stalls_learn(watch, stats, packets, ticks);
	if (!packets)
		return;
	uint64_t expected = perfmon_expected_ticks(perfmon_typical_of(stats), packets);
	uint64_t time = (uint64_t)PERFMON_MAX(ticks, 0);

	if (PERFMON_LOAD(stats->is_source)) {
		PERFMON_STORE(watch->batch_at, perfmon_ticks());
		PERFMON_ADD(watch->batch_sizes[PERFMON_MIN(63 - __builtin_clzll(packets),
							   PERFMON_SIZE_CLASSES - 1)],
			    weight);
	}
	if (is_stall(watch, time, expected))
		return;
	if (time > 2 * expected + (watch->threshold >> OUTLIER_SHIFT)) {
		PERFMON_ADD(fit->excess, weight * (time - expected));
		return;
	}
	PERFMON_ADD(fit->samples, 1);
	PERFMON_ADD(fit->packets, packets);
	PERFMON_ADD(fit->packets_squared, packets * packets);
	PERFMON_ADD(fit->ticks, time);
	PERFMON_ADD(fit->ticks_squared, time * time);
	PERFMON_ADD(fit->products, packets * time);
}

static void record(struct perfmon_stall_watch *watch, size_t node, bool after_empty_poll,
		   struct perfmon_lapse lapse, uint64_t expected)
{
	uint32_t room = PERFMON_STALL_RECORDS - (watch->written - PERFMON_ACQUIRE(watch->read));
	uint64_t ticks = lapse.ticks - expected;
	uint64_t on_cpu = lapse.ticks - PERFMON_MIN(lapse.off_cpu, lapse.ticks);

	if (watch->usage_at <= lapse.start)
		perfmon_stalls_read_usage(watch, lapse.end);
	if (!room || (room < PERFMON_STALL_RECORDS / 4 && ticks < LONG_STALL * watch->threshold)) {
		/* Naps would swell this count. */
		PERFMON_ADD(watch->overflowed, !after_empty_poll || !lapse.off_cpu);
		return;
	}
	watch->records[watch->written % PERFMON_STALL_RECORDS] =
		(struct perfmon_stall_record){ lapse.start,
					       lapse.end,
					       ticks,
					       PERFMON_MIN(lapse.off_cpu, ticks),
					       watch->sent_at,
					       watch->added_usage,
					       { watch->polls_before_sleep, watch->batch_at },
					       watch->usage.faults,
					       (uint32_t)node,
					       watch->usage_at > lapse.start,
					       after_empty_poll,
					       is_stall(watch, on_cpu, expected) };
	PERFMON_RELEASE(watch->written, watch->written + 1);
}

void perfmon_stalls_check_call(struct perfmon_stall_watch *watch, size_t node, uint64_t packets,
			       struct perfmon_lapse call)
{
	if (PERFMON_LIKELY(call.ticks <= watch->threshold))
		return;
	const struct perfmon_node_stats *stats =
		perfmon_node_stats(watch->stats, packets ? node : PERFMON_EMPTY_POLLS);
	uint64_t expected = perfmon_expected_ticks(perfmon_typical_of(stats), packets);

	if (is_stall(watch, call.ticks, expected))
		record(watch, node, !packets, call, expected);
}

static uint64_t take_empty_polls(struct perfmon_stall_watch *watch)
{
	uint64_t before = watch->empty_polls;

	watch->empty_polls = empty_polls(watch);
	return watch->empty_polls - before;
}

void perfmon_stalls_learn_gap(struct perfmon_stall_watch *watch, uint64_t ticks)
{
	uint64_t *gap = &watch->gaps_x256[watch->rested], x256 = PERFMON_MAX(ticks, 1) << 8;

	PERFMON_STORE(*gap, *gap ? step(*gap, x256 > *gap) : x256);
	if (*gap >> 8 > watch->slowest)
		PERFMON_STORE(watch->slowest, *gap >> 8);
}

/* Some loops spin for a while after an empty walk. A shorter gap is mostly our own slow path. */
static uint64_t typical_pause(const struct perfmon_stall_watch *watch)
{
	uint64_t pause = watch->gaps_x256[true] >> 8;

	return pause > watch->threshold >> PAUSE_SHIFT ? pause : 0;
}

void perfmon_stalls_check_gaps(struct perfmon_stall_watch *watch, uint64_t all_walks,
			       struct perfmon_lapse gaps)
{
	struct perfmon_node_stats *stats = perfmon_node_stats(watch->stats, PERFMON_OUTSIDE);
	uint64_t walks = all_walks - watch->walks;

	/* Without a new walk, the gaps lie between the nodes of one. */
	if (!all_walks || (!walks && gaps.ticks <= watch->threshold))
		return;
	uint64_t expected =
		stats->typical_x256 ? stats->per_packet_x256 * walks >> 8 : UNKNOWN_TICKS;
	uint64_t polls = take_empty_polls(watch);

	expected += PERFMON_MIN(polls, walks + 1) * typical_pause(watch);
	if (is_stall(watch, gaps.ticks, expected))
		record(watch, PERFMON_OUTSIDE, polls, gaps, expected);
	watch->walks = all_walks;
	watch->usual_walks = PERFMON_MAX(walks, step(watch->usual_walks, false));
	/* An interval that a sample cut short is mostly our own slow path. */
	if (walks && 8 * walks >= watch->usual_walks)
		perfmon_stalls_learn(watch, stats, walks, (int64_t)(gaps.ticks - gaps.off_cpu));
}

bool perfmon_stalls_loop_is_late(const struct perfmon_stall_watch *watch, uint64_t now)
{
	return is_stall(watch, now - watch->checked_at, watch->expected);
}

void perfmon_stalls_check_loop(struct perfmon_stall_watch *watch, uint64_t now, uint64_t off_cpu)
{
	struct perfmon_lapse lapse = { watch->checked_at, now, now - watch->checked_at,
				       off_cpu - watch->off_cpu };
	uint64_t stretch = watch->stretch;
	bool after_empty_poll = take_empty_polls(watch);

	/* A loop that naps reads the clock at each poll, so that naps and stalls stay apart. */
	if (perfmon_stalls_loop_is_late(watch, now)) {
		record(watch, 0, after_empty_poll, lapse, watch->expected);
		stretch = 0;
	} else if (lapse.ticks > watch->longest_stretch + (watch->longest_stretch >> 1)) {
		stretch -= (stretch + 3) >> 2;
	}
	watch->off_cpu = off_cpu;
	perfmon_stalls_restart_loop(watch, now, stretch);
}
