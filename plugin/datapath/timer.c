/* Timing calls. A segment is the program's own time between two boundaries. */
#include "datapath/probe.h"

/* Whole ticks, with the fractions carried over, because arm64's ticks are coarse. */
static uint32_t overhead_of_reads(struct perfmon_tracker *tracker)
{
	uint32_t sum = tracker->rounding + tracker->overhead_x256;

	tracker->rounding = sum & 255;
	return sum >> 8;
}

/* The program has lost the time all the same if it was our code that was preempted or stalled. */
static uint64_t lost_in_own_code(const struct perfmon_probe *probe, uint64_t own)
{
	const struct perfmon_tracker_settings *settings = &probe->tracker->settings;
	uint64_t off_cpu = perfmon_find_off_cpu(probe->tracker, own);
	uint64_t threshold = PERFMON_LOAD(settings->stall_threshold);
	/* A hypervisor can make every reading of the counters that slow. */
	bool has_stalled = threshold && own - off_cpu > threshold && !perfmon_reads_counters(probe);

	return has_stalled ? own : off_cpu;
}

int64_t perfmon_end_segment(struct perfmon_probe *probe)
{
	struct perfmon_tracker *tracker = probe->tracker;
	uint32_t overhead = overhead_of_reads(tracker);
	int64_t segment = (int64_t)(tracker->clock_stopped - tracker->clock_started) - overhead;
	uint64_t own = tracker->clock_started - tracker->previous_stop + overhead;
	uint64_t margin = PERFMON_LOAD(tracker->settings.margin);

	if (PERFMON_UNLIKELY(own > margin)) {
		uint64_t lost = lost_in_own_code(probe, own);

		own -= lost;
		segment += (int64_t)lost;
	}
	tracker->previous_stop = tracker->clock_stopped;
	tracker->timer.ticks += segment;
	tracker->timed_ticks += (uint64_t)segment;
	PERFMON_ADD(tracker->spent, own);
	if (tracker->times_idle_poll)
		PERFMON_ADD(tracker->idle_own_ticks, own);
	else
		PERFMON_ADD(tracker->own_ticks, own);
	/* Counters that are read at the same boundary have a budget of their own. */
	if (tracker->is_drawn)
		probe->clock_sampler.spent += PERFMON_MIN(own, margin >> 5);
	return segment;
}

void perfmon_calibrate_clock(struct perfmon_tracker *tracker)
{
	uint64_t mean = tracker->overhead_x256;
	uint64_t start = perfmon_fenced_now();
	uint64_t x256 = (perfmon_fenced_now() - start) << 8;

	/* An interrupt may have come in between, so one reading can only double the mean. */
	mean = (15 * mean + PERFMON_MIN(x256, 2 * mean + 512)) >> 4;
	PERFMON_STORE(tracker->overhead_x256, (uint32_t)mean);
}

void perfmon_prepare_clock(struct perfmon_tracker *tracker)
{
	enum {
		READINGS_FOR_A_MEAN = 128
	};

	if (tracker->clock_runs)
		return;
	for (; tracker->calibrations < READINGS_FOR_A_MEAN; tracker->calibrations++)
		perfmon_calibrate_clock(tracker);
	tracker->clock_stopped = tracker->previous_stop = perfmon_now();
}

void perfmon_start_timer(struct perfmon_tracker *tracker, uint32_t weight)
{
	perfmon_prepare_clock(tracker);
	tracker->timer = (struct perfmon_timer){ .is_on = true,
						 .weight = weight,
						 .start = tracker->clock_stopped };
}

bool perfmon_end_timer(struct perfmon_tracker *tracker, uint16_t node, enum perfmon_stage_part part,
		       uint64_t packets, uint64_t expected)
{
	struct perfmon_timer *timer = &tracker->timer;
	uint64_t ticks = (uint64_t)PERFMON_MAX(timer->ticks, 0);
	uint64_t margin = PERFMON_LOAD(tracker->settings.margin);

	if (!perfmon_is_overrun(ticks, expected, margin)) {
		/* A very long call can hide a preemption without being longer by half. */
		if (ticks > expected + margin + timer->off_cpu)
			perfmon_find_off_cpu(tracker, ticks - timer->off_cpu);
		timer->is_on = false;
		timer->ticks -= (int64_t)timer->off_cpu;
		return true;
	}
	timer->is_on = false;
	perfmon_record_overrun(tracker, (struct perfmon_overrun){
						.start = timer->start,
						.end = tracker->clock_stopped,
						.ticks = ticks,
						.expected = expected,
						.off_cpu = timer->off_cpu,
						.packets = (uint32_t)packets,
						.node = node,
						.part = (uint8_t)part,
						.had_empty_poll = part >= PERFMON_IN_POLL,
					});
	return false;
}

static void add_to_histogram(struct perfmon_time_row *row, int64_t ticks, uint32_t weight)
{
	uint32_t *bucket = &row->histogram[perfmon_bucket_of(ticks)];

	row->carry += weight;
	PERFMON_ADD(*bucket, row->carry >> row->scale);
	row->carry &= (1U << row->scale) - 1;
	if (PERFMON_LIKELY(*bucket <= INT32_MAX))
		return;
	for (size_t i = 0; i < PERFMON_BUCKETS; i++)
		PERFMON_STORE(row->histogram[i], row->histogram[i] >> 1);
	PERFMON_ADD(row->scale, 1);
}

static void note_longest(struct perfmon_time_row *row, uint64_t ticks, uint64_t epoch)
{
	if (ticks <= row->longest && row->longest_epoch == epoch)
		return;
	PERFMON_STORE(row->longest, ticks);
	PERFMON_RELEASE(row->longest_epoch, epoch);
}

static void add_to_fit(struct perfmon_fit_sums *fit, uint64_t packets, uint64_t ticks)
{
	PERFMON_ADD(fit->samples, 1);
	PERFMON_ADD(fit->packets, packets);
	PERFMON_ADD(fit->packets_squared, packets * packets);
	PERFMON_ADD(fit->ticks, ticks);
	PERFMON_ADD(fit->ticks_squared, ticks * ticks);
	PERFMON_ADD(fit->products, packets * ticks);
}

static void add_weighted(struct perfmon_weighted_sums *sums, uint64_t packets, int64_t ticks,
			 uint32_t weight)
{
	PERFMON_ADD(sums->samples, 1);
	PERFMON_ADD(sums->calls, weight);
	PERFMON_ADD(sums->packets, weight * packets);
	PERFMON_ADD(sums->ticks, weight * (uint64_t)ticks);
}

static void add_call(const struct perfmon_probe *probe, size_t stage, uint64_t packets,
		     int64_t ticks, uint32_t weight)
{
	struct perfmon_time_row *row = perfmon_row_at(&probe->times, perfmon_row_of(probe, stage));
	uint64_t positive = (uint64_t)PERFMON_MAX(ticks, 0);

	perfmon_seqlock_write_begin(&row->version);
	if (weight) {
		add_weighted(&row->sums.in_call[(row->version >> 1) % PERFMON_REPLICATES], packets,
			     ticks, weight);
		add_to_histogram(row, ticks, weight);
	}
	if (packets)
		add_to_fit(&row->sums.fit, packets, positive);
	note_longest(row, positive, PERFMON_LOAD(probe->tracker->settings.maxima_epoch));
	perfmon_seqlock_write_end(&row->version);
}

void perfmon_add_sample(const struct perfmon_probe *probe, size_t stage,
			enum perfmon_stage_part part, uint64_t packets, int64_t ticks,
			uint32_t weight)
{
	if (!weight && !probe->tracker->is_chosen)
		return;
	if (part == PERFMON_IN_CALL) {
		add_call(probe, stage, packets, ticks, weight);
		return;
	}
	struct perfmon_time_row *row = perfmon_row_at(&probe->times, perfmon_row_of(probe, stage));

	/* A walk is chosen for its batches, so its polls and gaps are still fair samples. */
	weight = weight ?: 1;
	perfmon_seqlock_write_begin(&row->version);
	add_weighted(&row->sums.other_parts[part - PERFMON_AFTER_CALL], packets, ticks, weight);
	perfmon_seqlock_write_end(&row->version);
	if (part == PERFMON_IN_POLL)
		add_call(probe, PERFMON_EMPTY_POLLS, 0, ticks, weight);
}
