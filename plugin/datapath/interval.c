/* Checking the time that counting has let pass, and recording overruns. */
#include "datapath/probe.h"

enum {
	/* The credit after an overrun is this power of two below the most. */
	LEAST_CREDIT_SHIFT = 8,
	/* The CPU clock and ours are read apart, so this part of the margin is noise. */
	NOISE_SHIFT = 3,
	/* The last quarter of the ring is kept for overruns of this many margins. */
	LONG_OVERRUN = 32,
	/* Timing ends after this many walks if no empty poll comes, as when the load has risen. */
	MOST_WALKS_TO_A_POLL = 64,
};

static uint64_t empty_polls(const struct perfmon_tracker *tracker)
{
	const uint64_t *banks = tracker->stages[PERFMON_EMPTY_POLLS].banks;

	return banks[0] + banks[1];
}

/*
 * Returns how much of `ticks` the thread was off its CPU. The engine keeps a recent baseline for
 * us, so that clock drift and tiny switches do not pile up between two overruns. What exceeds
 * `ticks` belongs to the stage around this one, and is left for it.
 */
static uint64_t claim_off_cpu(struct perfmon_tracker *tracker, uint64_t cpu_ns, uint64_t ticks)
{
	const struct perfmon_tracker_settings *settings = &tracker->settings;

	if (!cpu_ns)
		return 0;
	uint64_t before = PERFMON_ACQUIRE(settings->off_cpu_at) > tracker->off_cpu_at
				  ? PERFMON_LOAD(settings->off_cpu)
				  : tracker->off_cpu;

	tracker->off_cpu_at = perfmon_now();
	tracker->off_cpu =
		tracker->off_cpu_at - (uint64_t)((double)cpu_ns * settings->ticks_per_ns);
	int64_t added = (int64_t)(tracker->off_cpu - before);

	if (added > (int64_t)(PERFMON_LOAD(settings->margin) >> NOISE_SHIFT))
		tracker->unclaimed_off_cpu += (uint64_t)added;
	uint64_t claimed = PERFMON_MIN(tracker->unclaimed_off_cpu, ticks);

	tracker->unclaimed_off_cpu -= claimed;
	tracker->timed_off_cpu += claimed;
	return claimed;
}

uint64_t perfmon_find_off_cpu(struct perfmon_tracker *tracker, uint64_t ticks)
{
	uint64_t claimed =
		claim_off_cpu(tracker, perfmon_ask_kernel(&tracker->settings).cpu_ns, ticks);

	if (tracker->timer.is_on)
		tracker->timer.off_cpu += claimed;
	else
		tracker->interval_off_cpu += claimed;
	return claimed;
}

void perfmon_restart_off_cpu(struct perfmon_tracker *tracker)
{
	claim_off_cpu(tracker, perfmon_ask_kernel(&tracker->settings).cpu_ns, 0);
}

void perfmon_restart_usage(struct perfmon_tracker *tracker)
{
	tracker->usage = perfmon_ask_kernel(&tracker->settings).usage;
	tracker->has_usage = PERFMON_LOAD(tracker->settings.may_read_usage);
	PERFMON_STORE(tracker->walks_at_sleep, tracker->walks);
}

static void add_usage(struct perfmon_tracker *tracker, struct perfmon_overrun *overrun,
		      struct perfmon_usage now)
{
	overrun->knows_usage = true;
	overrun->usage = (struct perfmon_usage){
		.sleeps = now.sleeps - tracker->usage.sleeps,
		.preemptions = now.preemptions - tracker->usage.preemptions,
		.faults = now.faults - tracker->usage.faults,
	};
	overrun->all_faults = now.faults;
	overrun->walks_awake =
		(uint32_t)PERFMON_MIN(tracker->walks - tracker->walks_at_sleep, UINT32_MAX);
	tracker->usage = now;
	if (overrun->usage.sleeps)
		PERFMON_STORE(tracker->walks_at_sleep, tracker->walks);
}

static void write_record(struct perfmon_tracker *tracker, const struct perfmon_overrun *overrun)
{
	uint32_t used =
		tracker->overruns_written - PERFMON_ACQUIRE(tracker->settings.overruns_read);
	bool is_long = overrun->ticks >= LONG_OVERRUN * PERFMON_LOAD(tracker->settings.margin);

	if (used < (is_long ? PERFMON_OVERRUN_RECORDS : PERFMON_OVERRUN_RECORDS / 4 * 3)) {
		tracker->overruns[tracker->overruns_written % PERFMON_OVERRUN_RECORDS] = *overrun;
		PERFMON_RELEASE(tracker->overruns_written, tracker->overruns_written + 1);
		return;
	}
	uint64_t on_cpu = overrun->ticks - overrun->off_cpu;
	/* Sleeps after empty polls would swell the count of stalls that were lost. */
	uint64_t ticks = overrun->had_empty_poll ? on_cpu : overrun->ticks;

	if (ticks > overrun->expected + PERFMON_LOAD(tracker->settings.stall_threshold))
		PERFMON_ADD(tracker->overruns_lost, 1);
}

void perfmon_grant_least(struct perfmon_tracker *tracker)
{
	tracker->granted = 1 + (PERFMON_LOAD(tracker->settings.margin) >> LEAST_CREDIT_SHIFT);
}

void perfmon_record_overrun(struct perfmon_tracker *tracker, struct perfmon_overrun overrun)
{
	struct perfmon_kernel_counts kernel = perfmon_ask_kernel(&tracker->settings);

	overrun.changes_graph = tracker->changes_graph;
	overrun.off_cpu = PERFMON_MIN(overrun.off_cpu, overrun.ticks);
	overrun.off_cpu += claim_off_cpu(tracker, kernel.cpu_ns, overrun.ticks - overrun.off_cpu);
	if (kernel.knows_usage && tracker->has_usage)
		add_usage(tracker, &overrun, kernel.usage);
	write_record(tracker, &overrun);
	/* Short intervals keep the next overrun apart from this one, in a loop that sleeps. */
	perfmon_grant_least(tracker);
	/* The loop may pause after each empty poll, and only a sample of that gap shows it. */
	tracker->walks_to_time = overrun.had_empty_poll ? MOST_WALKS_TO_A_POLL : 1;
}

static void reset_interval(struct perfmon_tracker *tracker, uint64_t now)
{
	PERFMON_RELEASE(tracker->checked_at, now);
	PERFMON_STORE(tracker->spent, 0);
	tracker->polls_at_check = empty_polls(tracker);
	tracker->interval_off_cpu = tracker->unclaimed_off_cpu = tracker->nested_ticks = 0;
	tracker->deferred_polls = 0;
}

void perfmon_interval_start(struct perfmon_tracker *tracker, uint64_t now)
{
	reset_interval(tracker, now);
	tracker->site = &perfmon_no_site;
}

static void grant_more(struct perfmon_tracker *tracker)
{
	tracker->granted =
		PERFMON_MIN(2 * tracker->granted, PERFMON_LOAD(tracker->settings.margin));
}

bool perfmon_interval_renew(struct perfmon_tracker *tracker)
{
	bool may_be_gathering = tracker->round_start && tracker->place.outer >= PERFMON_FIRST_NODE;

	if (tracker->generation != PERFMON_LOAD(tracker->settings.generation) ||
	    perfmon_is_in_hook(tracker->place) || may_be_gathering)
		return false;
	uint64_t now = perfmon_now();

	if (tracker->is_timing && perfmon_is_overrun(now - tracker->checked_at, tracker->spent,
						     PERFMON_LOAD(tracker->settings.margin)))
		return false;
	reset_interval(tracker, now);
	grant_more(tracker);
	tracker->credit = tracker->granted;
	return true;
}

/* What the dataplane measured for the latest node, if that was an overrun. Else `ticks` is 0. */
static struct perfmon_overrun latest_node(const struct perfmon_tracker *tracker, uint64_t now)
{
	/* This is negative if the dataplane has cleared its total. */
	int64_t added = (int64_t)(*tracker->site->host_cycles - tracker->site_cycles -
				  tracker->nested_ticks);
	/* The total also has the node's hook, in which the interval may have begun. */
	uint64_t ticks = PERFMON_MIN((uint64_t)PERFMON_MAX(added, 0), now - tracker->checked_at);
	uint16_t node = (uint16_t)PERFMON_LOAD(tracker->site->node);
	const struct perfmon_stage *stage = &tracker->stages[perfmon_stage_of(tracker, node)];
	bool was_poll = !tracker->site_packets;
	uint64_t expected =
		was_poll ? PERFMON_LOAD(stage->expected.poll)
			 : perfmon_expected_ticks(&stage->expected, tracker->site_packets);

	if (!perfmon_is_overrun(ticks, expected, PERFMON_LOAD(tracker->settings.margin)))
		return (struct perfmon_overrun){ 0 };
	return (struct perfmon_overrun){ .start = tracker->checked_at,
					 .end = now,
					 .ticks = ticks,
					 .expected = expected,
					 .packets = tracker->site_packets,
					 .node = node,
					 .part = was_poll ? PERFMON_IN_POLL : PERFMON_IN_CALL,
					 .had_empty_poll = was_poll };
}

void perfmon_interval_check(struct perfmon_tracker *tracker, const struct perfmon_site *site)
{
	uint64_t now = tracker->clock_runs ? tracker->clock_stopped : perfmon_now();
	bool has_site = tracker->site != &perfmon_no_site;
	bool is_same_graph = site && !tracker->changes_graph &&
			     PERFMON_ACQUIRE(tracker->site->graph) == site->graph;
	/* A total of 0 means that the dataplane keeps none. */
	bool has_host_cycles = is_same_graph && *tracker->site->host_cycles;
	struct perfmon_overrun call =
		has_host_cycles ? latest_node(tracker, now) : (struct perfmon_overrun){ 0 };
	/* Every other node's total was seen to be short, so the rest of the time was in none. */
	bool knows_nodes = has_host_cycles && !tracker->has_bursts;
	struct perfmon_overrun rest = {
		.start = tracker->checked_at,
		.end = now,
		.ticks = now - tracker->checked_at - call.ticks,
		.expected = tracker->spent - PERFMON_MIN(call.expected, tracker->spent),
		.off_cpu = call.ticks ? 0 : tracker->interval_off_cpu,
		.node = knows_nodes ? PERFMON_OUTSIDE : PERFMON_UNKNOWN_STAGE,
		.had_empty_poll = empty_polls(tracker) != tracker->polls_at_check,
	};

	if (tracker->spent && !has_host_cycles && (has_site || !site))
		PERFMON_STORE(tracker->needs_watchdog, true);
	if (tracker->spent >= tracker->granted)
		grant_more(tracker);
	/* Loops sleep between walks, so the gaps are the first to get the time off the CPU. */
	if (perfmon_is_overrun(rest.ticks, rest.expected, PERFMON_LOAD(tracker->settings.margin)))
		perfmon_record_overrun(tracker, rest);
	call.off_cpu = tracker->interval_off_cpu;
	if (call.ticks)
		perfmon_record_overrun(tracker, call);
	perfmon_interval_start(tracker, now);
}
