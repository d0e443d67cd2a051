/* Taking in a worker's overruns: each goes to its stage's row, and to the monitors. */
#include "collect/internal.h"

#include "watchdog/watchdog.h"

/* A sleep within this time of a batch came amid traffic. */
static const double RECENT_TRAFFIC = 0.02;

static const struct perfmon_overrun *overrun_at(const struct perfmon_target *target,
						uint32_t number)
{
	return &target->tracker->overruns[number % PERFMON_OVERRUN_RECORDS];
}

/* Notes the long calls to learn from. Returns the time on the CPU in overruns of no known stage. */
static uint64_t prepare_learning(struct perfmon_target *target, uint32_t end)
{
	uint64_t unplaced = 0;

	for (uint32_t number = target->tracker->settings.overruns_read; number != end; number++) {
		const struct perfmon_overrun *overrun = overrun_at(target, number);
		uint64_t on_cpu = perfmon_on_cpu(overrun);

		if (!perfmon_worker_knows_stage(overrun)) {
			unplaced += on_cpu - PERFMON_MIN(overrun->expected, on_cpu);
			continue;
		}
		struct perfmon_stage_notes *notes =
			&target->notes[perfmon_target_stage_of(target, overrun->node)];

		notes->new_long[overrun->part].calls++;
		notes->new_long[overrun->part].ticks += (float)on_cpu;
	}
	return unplaced;
}

static uint64_t expected_in_hindsight(const struct perfmon_target *target,
				      const struct perfmon_overrun *overrun, double rise)
{
	const struct perfmon_stage_notes *notes =
		&target->notes[perfmon_target_stage_of(target, overrun->node)];
	/* One that began before the last lesson may have gone by what was expected before that. */
	bool is_older = overrun->start < target->published_at;

	return perfmon_expected_in_hindsight(overrun, &notes->model[overrun->part],
					     rise * (is_older ? target->rise : 1),
					     target->tracker->settings.slowest);
}

static void add_long_calls(struct perfmon_stage_notes *notes, struct perfmon_charge charge,
			   double packets_each)
{
	int64_t calls = (int64_t)charge.calls;

	/* Without memory the percentiles lack these calls, but the cost and Max have them. */
	perfmon_histogram_add(&notes->long_times, &calls,
			      perfmon_bucket_of((int64_t)charge.ticks_each), 1, 1);
	notes->long_calls.calls += charge.calls;
	notes->long_calls.packets += (uint64_t)((double)charge.calls * packets_each);
	notes->long_calls.ticks += charge.calls * charge.ticks_each;
	notes->longest = PERFMON_MAX(notes->longest, charge.ticks_each);
}

static void charge_row(struct perfmon_target *target, const struct perfmon_overrun *overrun,
		       uint16_t node)
{
	bool was_poll = perfmon_worker_knows_stage(overrun) && overrun->part == PERFMON_IN_POLL;
	struct perfmon_stage_notes *notes =
		&target->notes[was_poll ? PERFMON_EMPTY_POLLS
					: perfmon_target_stage_of(target, node)];
	struct perfmon_charge charge = perfmon_charge_overrun(
		overrun, node, (uint64_t)notes->model[PERFMON_IN_CALL].ticks,
		target->tracker->settings.margin, perfmon_watchdog_period(), &target->unplaced);

	/* The time outside the nodes is what the rows leave over. */
	if (node < PERFMON_FIRST_NODE)
		return;
	/* A long call also gathers the few microseconds of each interrupt. */
	notes->long_calls.preempted += overrun->off_cpu > target->tracker->settings.margin / 2;
	if (charge.calls)
		add_long_calls(notes, charge,
			       perfmon_worker_knows_stage(overrun)
				       ? (double)overrun->packets
				       : notes->model[PERFMON_IN_CALL].packets);
}

struct perfmon_stall_evidence perfmon_target_evidence(const struct perfmon_target *target,
						      uint64_t at)
{
	const struct perfmon_host *host = perfmon_host();
	size_t record = (size_t)(target->thread - perfmon_threads);
	int id = target->thread->host_id;

	return (struct perfmon_stall_evidence){
		.ticks_per_second = target->ticks_per_second,
		.has_walked = PERFMON_LOAD(target->tracker->walks) != target->earlier_walks,
		.only_sends = perfmon_target_habits(target).only_sends,
		.is_main = perfmon_thread_name(record)->is_main,
		.has_nothing_to_poll = id >= 0 && host && host->has_nothing_to_poll &&
				       host->has_nothing_to_poll(id),
		.had_traffic = target->batch_at + perfmon_ticks_in(RECENT_TRAFFIC) > at,
		.sleeps_when_idle = perfmon_watchdog_saw_idle_sleep(record, at),
		.can_sample = !perfmon_watchdog_problem()->code,
	};
}

static void take_in(struct perfmon_subscription *all, struct perfmon_target *target,
		    struct perfmon_overrun overrun)
{
	size_t record = (size_t)(target->thread - perfmon_threads);
	struct perfmon_observation seen = perfmon_watchdog_observation(record, &overrun);
	uint16_t node = perfmon_node_of_overrun(&overrun, &seen, perfmon_target_habits(target));
	/* The time in a graph or port that had no hooks yet only looks like one long gap. */
	bool was_unhooked =
		(overrun.node == PERFMON_UNKNOWN_STAGE || node < PERFMON_FIRST_NODE) &&
		perfmon_hooks_were_added(overrun.start, overrun.end, overrun.changes_graph);

	if (!was_unhooked)
		charge_row(target, &overrun, node);
	for (struct perfmon_subscription *each = all; each; each = each->next) {
		if (!each->on_overrun || overrun.ticks < each->stall_threshold)
			continue;
		struct perfmon_stall_evidence evidence =
			perfmon_target_evidence(target, overrun.start);

		evidence.overrun = overrun;
		evidence.seen = seen;
		evidence.node = node;
		evidence.threshold = each->stall_threshold;
		evidence.was_unhooked = was_unhooked;
		each->on_overrun(each, record, &evidence);
	}
}

void perfmon_target_drain(struct perfmon_subscription *all, struct perfmon_target *target,
			  bool wants)
{
	struct perfmon_tracker *tracker = target->tracker;
	/* In this order, so that every stage which a record names has its notes. */
	uint32_t end = PERFMON_ACQUIRE(tracker->overruns_written);
	uint32_t lost = PERFMON_LOAD(tracker->overruns_lost);
	size_t stages_before = target->stage_count;

	if (!perfmon_target_follow(target))
		return;
	wants |= stages_before != target->stage_count;
	if (!wants && end == tracker->settings.overruns_read)
		return;
	double rise = perfmon_target_learn(target, prepare_learning(target, end), wants);

	for (uint32_t number = tracker->settings.overruns_read; number != end; number++) {
		struct perfmon_overrun overrun = *overrun_at(target, number);

		overrun.expected = expected_in_hindsight(target, &overrun, rise);
		if (overrun.end > target->created_at)
			take_in(all, target, overrun);
	}
	target->rise = rise;
	target->published_at = perfmon_now();
	PERFMON_RELEASE(tracker->settings.overruns_read, end);
	for (; all; all = all->next)
		all->lost_stalls += lost - target->overruns_lost;
	target->overruns_lost = lost;
}
