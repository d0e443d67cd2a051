/* What every target needs while it measures: rows for new stages, the watchdog, and learning. */
#include "collect/internal.h"

#include "pmu/simulator.h"
#include "watchdog/watchdog.h"

#include <math.h>

enum {
	/* All threads together get this much in rows for stages that they have not called yet. */
	PREALLOCATED_BYTES = 6 << 20,
	FEWEST_PREALLOCATED_ROWS = 32
};

/* A bank must not overflow between two counts (datapath/tracker.h). */
static const double LONGEST_UNCOUNTED = 0.1;
/* Each stage may want a sample after each pause, so a thread that has many gets longer pauses. */
static const double PAUSE_FOR_A_STAGE = 0.00025, LONGEST_PAUSE = 0.5;

/* Nobody knows beforehand which nodes a thread will call, and a worker cannot allocate. */
size_t perfmon_preallocated_rows(void)
{
	size_t threads = 1;

	for (size_t record = 0; record < PERFMON_MAX_THREADS; record++)
		threads += perfmon_thread_name(record) && !perfmon_thread_name(record)->is_main;
	size_t share = PREALLOCATED_BYTES / sizeof(struct perfmon_time_row) / threads;

	return PERFMON_MIN(perfmon_node_count(), share);
}

static size_t rows_for(const struct perfmon_target *target, size_t preallocated)
{
	size_t in_use = PERFMON_LOAD(target->tracker->stage_count);
	size_t rows = PERFMON_MAX(preallocated, in_use + FEWEST_PREALLOCATED_ROWS);

	return PERFMON_MIN(rows, PERFMON_MAX(perfmon_node_count(), in_use));
}

size_t perfmon_target_rows(const struct perfmon_target *target)
{
	return rows_for(target, perfmon_preallocated_rows());
}

int perfmon_targets_grow(bool timing, struct perfmon_error *err)
{
	size_t preallocated = perfmon_preallocated_rows();

	for (size_t record = 0; record < PERFMON_MAX_THREADS; record++) {
		struct perfmon_target *target = perfmon_targets[record];

		if (target && !perfmon_target_grow(target, rows_for(target, preallocated), timing))
			return perfmon_fail_memory(err);
	}
	return 0;
}

/* A run needs the watchdog only for threads whose overruns nothing else can place. */
static bool needs_watchdog(size_t record, struct perfmon_timing_needs needs)
{
	if (!perfmon_live_target(record) || !needs.clock_rate.word)
		return false;
	return needs.stall_threshold ||
	       (PERFMON_LOAD(perfmon_live_target(record)->tracker->needs_watchdog) &&
		!perfmon_simulating());
}

int perfmon_follow_watchdog(struct perfmon_timing_needs needs, struct perfmon_error *err)
{
	bool is_needed = needs.stall_threshold;
	struct perfmon_error ignored;

	perfmon_watchdog_configure(needs.stall_threshold, perfmon_shares_a_workers_cpu());
	for (size_t record = 0; record < PERFMON_MAX_THREADS; record++) {
		if (needs_watchdog(record, needs)) {
			perfmon_watchdog_add(record, perfmon_live_target(record)->tracker);
			is_needed = true;
		} else {
			perfmon_watchdog_remove(record);
		}
	}
	if (!is_needed) {
		perfmon_watchdog_stop();
		return 0;
	}
	int rc = perfmon_watchdog_start(err ?: &ignored);

	return needs.stall_threshold && err ? rc : 0;
}

static bool is_due_to_want(const struct perfmon_target *target)
{
	double pause = fmin((double)target->stage_count * PAUSE_FOR_A_STAGE, LONGEST_PAUSE);

	return perfmon_now() >= target->wanted_at + perfmon_ticks_in(pause);
}

static void tick(struct perfmon_subscription *all, struct perfmon_target *target, bool is_timing)
{
	if (is_timing) {
		perfmon_cpu_time_tick(target);
		perfmon_target_drain(all, target, is_due_to_want(target));
	}
	if (perfmon_now() > target->counted_at + perfmon_ticks_in(LONGEST_UNCOUNTED) &&
	    perfmon_target_follow(target))
		perfmon_target_count(target, false);
	/* The worker then fits its samples to the budget, however seldom they come. */
	perfmon_target_next_generation(target);
}

void perfmon_targets_tick(struct perfmon_subscription *all, struct perfmon_timing_needs needs)
{
	perfmon_targets_grow(false, NULL);
	perfmon_follow_watchdog(needs, NULL);
	for (size_t record = 0; record < PERFMON_MAX_THREADS; record++)
		if (perfmon_live_target(record))
			tick(all, perfmon_live_target(record), needs.clock_rate.word);
}

const struct perfmon_tracker *perfmon_collect_tracker(size_t record)
{
	return perfmon_live_target(record) ? perfmon_live_target(record)->tracker : NULL;
}

struct perfmon_stall_evidence perfmon_collect_standstill(size_t record)
{
	const struct perfmon_target *target = perfmon_live_target(record);
	struct perfmon_observation seen = perfmon_watchdog_present(record);
	struct perfmon_stall_evidence evidence = perfmon_target_evidence(target, seen.since);
	uint64_t walks = PERFMON_LOAD(target->tracker->walks);

	evidence.seen = seen;
	evidence.node = perfmon_node_at(seen.place, perfmon_target_habits(target));
	evidence.overrun.walks_awake = (uint32_t)PERFMON_MIN(
		walks - PERFMON_LOAD(target->tracker->walks_at_sleep), UINT32_MAX);
	return evidence;
}

uint64_t perfmon_collect_add_packets(size_t record, uint64_t *packets, int sign)
{
	struct perfmon_target *target = perfmon_live_target(record);
	uint64_t all = 0;

	if (!target)
		return 0;
	perfmon_target_follow(target);
	perfmon_target_count(target, false);
	for (size_t stage = PERFMON_FIRST_NODE; stage < target->stage_count; stage++) {
		uint64_t total = target->notes[stage].total.packets;

		packets[target->tracker->stages[stage].node] += (uint64_t)sign * total;
		all += total;
	}
	return all;
}
