#include "datapath/timing.h"

#include "base/clock.h"
#include "datapath/thread.h"

#include <sys/rseq.h>

/* From here on, an unfenced read is wrong by a percent at most. */
static const double SHORTEST_LONG_CALL = 2e-6;
/* A call or gap that is this much longer than usual may have lost the CPU. */
static const double SUSPECT_ABOVE = 40e-6;
/* A longer call is never usual: asking the kernel then costs under a thousandth of it. */
static const double LONGEST_USUAL = 500e-6;
/*
 * Time off the CPU goes first to the gaps between calls, so those must not pile up unseen. The
 * clock is read after this much work, or, while a loop shows no such gaps, after up to the longest.
 */
static const double CLOCK_INTERVAL = 20e-6, LONGEST_CLOCK_INTERVAL = 500e-6;

/* Where long calls are only sampled, one of them stands for at most this much time. */
static const double HEAVIEST_SAMPLE = 0.01;

enum {
	LONG_CALL_FACTOR = 4
};

/*
 * The kernel clears a thread's rseq_cs when it preempts user code, which shows even the shortest
 * preemptions for free. The field is pointed at an empty critical section, whose abort address
 * needs the signature before it although the kernel never jumps there.
 */
static const uint32_t signed_address[2] = { RSEQ_SIG, 0 };
static const struct rseq_cs empty_section = {
	.start_ip = (uintptr_t)&signed_address[1],
	.abort_ip = (uintptr_t)&signed_address[1],
};

static volatile uint64_t *own_preemption_flag(void)
{
	static uint64_t never_cleared = 1;
	struct rseq *area = (struct rseq *)((char *)__builtin_thread_pointer() + __rseq_offset);

	return __rseq_size ? (volatile uint64_t *)&area->rseq_cs : &never_cleared;
}

static bool take_preemption_flag(const struct perfmon_timing *timing)
{
	if (*timing->preemption_flag)
		return false;
	*timing->preemption_flag = (uintptr_t)&empty_section;
	return true;
}

void perfmon_timing_init(struct perfmon_timing *timing, struct perfmon_fast_path *fast,
			 const struct perfmon_node_array *stats, const uint64_t *walks)
{
	timing->fast = fast;
	timing->walks = walks;
	timing->stretch = UINT64_MAX;
	timing->shortest_long_call = (uint32_t)perfmon_ticks_in(SHORTEST_LONG_CALL);
	timing->suspect_above = (uint32_t)perfmon_ticks_in(SUSPECT_ABOVE);
	timing->longest_usual = (uint32_t)perfmon_ticks_in(LONGEST_USUAL);
	timing->clock_interval = (uint32_t)perfmon_ticks_in(CLOCK_INTERVAL);
	timing->longest_clock_interval = (uint32_t)perfmon_ticks_in(LONGEST_CLOCK_INTERVAL);
	timing->heaviest_sample = (int64_t)perfmon_ticks_in(HEAVIEST_SAMPLE);
	timing->ticks_per_ns = perfmon_ticks_per_second() / 1e9;
	timing->stats = timing->stalls.stats = stats;
	timing->rows.element_bytes = sizeof(struct perfmon_time_row);
}

void perfmon_timing_start_period(struct perfmon_timing *timing, bool on)
{
	timing->usual_gap -= timing->usual_gap >> 3;
	timing->longest_stretch = PERFMON_MIN(2 * timing->longest_stretch + timing->clock_interval,
					      timing->longest_clock_interval);
	if (on != timing->on) {
		timing->pending_graph = 0;
		timing->fast->short_ticks = 0;
		timing->stretch = on ? 0 : UINT64_MAX;
		timing->preemption_flag = own_preemption_flag();
		PERFMON_STORE(timing->read_at, perfmon_ticks());
	}
	timing->on = on;
	if (!timing->stalls.threshold)
		timing->stalls.off_cpu = timing->found_off_cpu;
	perfmon_stalls_start_period(&timing->stalls,
				    on ? PERFMON_LOAD(timing->settings.stall_threshold) : 0,
				    PERFMON_LOAD(timing->settings.may_read_usage), *timing->walks);
	perfmon_timing_set_long_above(timing,
				      perfmon_node_stats(timing->stats, PERFMON_EMPTY_POLLS));
}

void perfmon_timing_set_long_above(const struct perfmon_timing *timing,
				   struct perfmon_node_stats *stats)
{
	uint32_t limit = PERFMON_MIN(LONG_CALL_FACTOR * stats->usual_ticks,
				     stats->usual_ticks + timing->suspect_above);

	stats->long_above =
		timing->on ? PERFMON_MAX(limit, timing->shortest_long_call) : UINT32_MAX;
}

/*
 * The time off the CPU since this was last asked, by one system call. The control side keeps a
 * recent baseline for us, so that clock drift and tiny switches do not pile up in between.
 */
static uint64_t ask_time_off_cpu(struct perfmon_timing *timing, uint64_t now)
{
	const struct perfmon_timing_settings *settings = &timing->settings;

	if (!PERFMON_ACQUIRE(settings->may_read_cpu_clock))
		return 0;
	uint64_t before = PERFMON_ACQUIRE(settings->off_cpu_at) > timing->off_cpu_at
				  ? PERFMON_LOAD(settings->off_cpu)
				  : timing->off_cpu;
	uint64_t cpu_ns = perfmon_nanoseconds(CLOCK_THREAD_CPUTIME_ID);

	if (!cpu_ns)
		return 0;
	timing->off_cpu = now - (uint64_t)((double)cpu_ns * timing->ticks_per_ns);
	timing->off_cpu_at = now;
	int64_t added = (int64_t)(timing->off_cpu - before);

	/* The two clocks are not read at quite the same moment. */
	if (added <= (int64_t)timing->shortest_long_call)
		return 0;
	timing->found_off_cpu += (uint64_t)added;
	perfmon_stalls_read_usage(&timing->stalls, now);
	return (uint64_t)added;
}

struct interval {
	uint64_t call_off_cpu, gap_on_cpu;
};

/*
 * Accounts for the time since the clock was last read: short host-timed calls, one call of
 * `call_ticks`, and the gaps between them. Loops sleep between walks, so a long gap is the first
 * to be given the time off the CPU.
 */
static struct interval end_interval(struct perfmon_timing *timing, uint64_t now,
				    uint64_t call_ticks, uint64_t usual_ticks)
{
	int64_t unexplained =
		(int64_t)(now - timing->read_at - timing->fast->short_ticks - call_ticks);
	uint64_t gap = (uint64_t)PERFMON_MAX(unexplained, 0), off_cpu = 0, gap_off_cpu = 0;
	bool long_gap = gap > timing->usual_gap + timing->suspect_above;
	bool watches = timing->stalls.threshold && !timing->stalls.in_poll_loop;

	if (take_preemption_flag(timing) || long_gap ||
	    call_ticks > usual_ticks + timing->suspect_above ||
	    (watches && PERFMON_MAX(gap, call_ticks - PERFMON_MIN(usual_ticks, call_ticks)) >
				timing->stalls.threshold))
		off_cpu = ask_time_off_cpu(timing, now);
	if (gap > timing->suspect_above || gap > call_ticks)
		gap_off_cpu = PERFMON_MIN(off_cpu, gap);
	if (long_gap)
		timing->usual_gap = PERFMON_MIN(gap - gap_off_cpu, timing->longest_usual);
	if (gap - gap_off_cpu > timing->clock_interval) {
		timing->longest_stretch = timing->clock_interval;
		timing->stretch = PERFMON_MIN(timing->stretch, timing->longest_stretch);
	}
	if (watches)
		perfmon_stalls_check_gaps(
			&timing->stalls, *timing->walks,
			(struct perfmon_lapse){ timing->read_at, now, gap, gap_off_cpu });
	PERFMON_STORE(timing->fast->short_ticks, 0);
	PERFMON_RELEASE(timing->read_at, now);
	return (struct interval){ PERFMON_MIN(off_cpu - gap_off_cpu, call_ticks),
				  gap - gap_off_cpu };
}

void perfmon_timing_check_gap(struct perfmon_timing *timing)
{
	uint64_t now = perfmon_ticks();

	/* The more of its time a loop spends outside nodes, the sooner the clock must be read. */
	if (now - timing->read_at > 2 * timing->longest_stretch)
		timing->stretch -= (timing->stretch + 3) >> 2;
	else
		timing->stretch = PERFMON_MIN(timing->stretch + (timing->stretch >> 3) + 1,
					      timing->longest_stretch);
	end_interval(timing, now, 0, 0);
}

void perfmon_timing_learn_gap(struct perfmon_timing *timing)
{
	perfmon_stalls_learn_gap(&timing->stalls,
				 end_interval(timing, perfmon_ticks(), 0, 0).gap_on_cpu);
}

void perfmon_timing_check_loop(struct perfmon_timing *timing, bool learns)
{
	struct perfmon_stall_watch *watch = &timing->stalls;
	uint64_t now = perfmon_ticks();

	if (learns)
		perfmon_stalls_learn(watch, perfmon_node_stats(timing->stats, PERFMON_OUTSIDE), 1,
				     (int64_t)end_interval(timing, now, 0, 0).gap_on_cpu);
	if (perfmon_stalls_loop_is_late(watch, now) && timing->off_cpu_at != now)
		ask_time_off_cpu(timing, now);
	perfmon_stalls_check_loop(watch, now, timing->found_off_cpu);
}

/* A float's exponent and first three bits of mantissa are a log-linear bucket for free. */
static void add_to_histogram(struct perfmon_time_row *row, int64_t ticks, uint32_t weight)
{
	float biased = (float)(PERFMON_MAX(ticks, 0) + PERFMON_BUCKET_BIAS);
	uint32_t bucket;

	memcpy(&bucket, &biased, sizeof(bucket));
	bucket = PERFMON_MIN((bucket >> 20) - PERFMON_FIRST_BUCKET_BITS, PERFMON_BUCKETS - 1U);
	row->carry += weight;
	PERFMON_ADD(row->histogram[bucket], row->carry >> row->scale);
	row->carry &= (1U << row->scale) - 1;
	if (PERFMON_UNLIKELY(row->histogram[bucket] > INT32_MAX)) {
		for (size_t i = 0; i < PERFMON_BUCKETS; i++)
			PERFMON_STORE(row->histogram[i], row->histogram[i] >> 1);
		PERFMON_ADD(row->scale, 1);
	}
	if (ticks > (int64_t)PERFMON_LOAD(row->longest))
		PERFMON_STORE(row->longest, (uint64_t)ticks);
}

/* With a weight of 0 the call is added in full. `ticks` may be negative, so that noise cancels. */
static void add_call(struct perfmon_timing *timing, size_t node, uint64_t packets, int64_t ticks,
		     uint32_t weight, bool preempted)
{
	struct perfmon_time_row *row = perfmon_time_row(timing, node);
	struct perfmon_time_sums *sums = &row->sums;

	perfmon_seqlock_write_begin(&row->version);
	if (weight) {
		struct perfmon_weighted_sums *part =
			&sums->sampled[(row->version >> 1) % PERFMON_REPLICATES];

		PERFMON_ADD(part->samples, 1);
		PERFMON_ADD(part->calls, weight);
		PERFMON_ADD(part->packets, weight * packets);
		PERFMON_ADD(part->ticks, weight * (uint64_t)ticks);
	} else {
		PERFMON_ADD(sums->full.calls, 1);
		PERFMON_ADD(sums->full.packets, packets);
		PERFMON_ADD(sums->full.ticks, (uint64_t)ticks);
	}
	PERFMON_ADD(sums->preempted, preempted);
	if (timing->stalls.threshold)
		perfmon_stalls_fit(&timing->stalls, perfmon_node_stats(timing->stats, node),
				   &sums->fit, packets, ticks, weight ?: 1);
	add_to_histogram(row, ticks, weight ?: 1);
	perfmon_seqlock_write_end(&row->version);
}

static void learn_usual(struct perfmon_timing *timing, struct perfmon_node_stats *stats,
			uint64_t packets, int64_t ticks)
{
	int64_t limit = PERFMON_MIN(stats->long_above, timing->longest_usual);

	stats->usual_ticks = (uint32_t)(3 * (int64_t)stats->usual_ticks +
					PERFMON_MAX(0, PERFMON_MIN(ticks, limit))) >>
			     2;
	perfmon_timing_set_long_above(timing, stats);
	if (timing->stalls.threshold)
		perfmon_stalls_learn(&timing->stalls, stats, packets, ticks);
}

static void add_host_timed(struct perfmon_timing *timing, uint64_t ticks)
{
	struct perfmon_instance *pending = timing->fast->pending;
	size_t node = pending->packets ? PERFMON_LOAD(pending->node) : PERFMON_EMPTY_POLLS;
	const struct perfmon_node_stats *stats = perfmon_node_stats(timing->stats, node);
	uint64_t now = perfmon_ticks();

	pending->long_above = stats->long_above;
	/* The dataplane has cleared its totals. */
	if (ticks > now - timing->read_at)
		return;
	uint64_t off_cpu = end_interval(timing, now, ticks, stats->usual_ticks).call_off_cpu;
	bool is_long = ticks > stats->long_above;
	int64_t net = (int64_t)(ticks - off_cpu - PERFMON_LOAD(timing->settings.host_overhead));

	add_call(timing, node, pending->packets, PERFMON_MAX(net, 0), !is_long, off_cpu);
	if (timing->stalls.threshold)
		perfmon_stalls_check_call(
			&timing->stalls, PERFMON_LOAD(pending->node), pending->packets,
			(struct perfmon_lapse){ now - ticks, now, ticks, off_cpu });
}

/* Its hook may serve another graph by now, and is then left alone. */
static void make_self_timed(struct perfmon_instance *instance, uint32_t graph)
{
	if (__atomic_compare_exchange_n(&instance->graph, &graph, graph | PERFMON_SELF_TIMED, false,
					__ATOMIC_RELAXED, __ATOMIC_RELAXED))
		PERFMON_STORE(instance->key, PERFMON_STALE_KEY);
}

void perfmon_timing_settle_pending(struct perfmon_timing *timing, uint32_t graph)
{
	struct perfmon_instance *pending = timing->fast->pending;
	uint32_t pending_graph = timing->pending_graph;

	timing->pending_graph = 0;
	if (!pending_graph)
		return;
	/* The pending call's graph may be freed once the thread has left it. */
	if (pending_graph != (graph & ~PERFMON_SELF_TIMED)) {
		make_self_timed(pending, pending_graph);
		return;
	}
	uint64_t ticks = perfmon_latest_ticks(pending);

	if (ticks <= pending->long_above)
		timing->fast->short_ticks += ticks;
	else if (timing->on)
		add_host_timed(timing, ticks);
	else
		pending->long_above = UINT32_MAX;
}

/* Whole ticks, with the fractions carried over, because arm64's ticks are coarse. */
static uint32_t round_x256(struct perfmon_timing *timing, uint32_t x256)
{
	uint32_t sum = timing->rounding + x256;

	timing->rounding = sum & 255;
	return sum >> 8;
}

/* Two fenced reads are timed beside each sample, so this holds for any core, load and hook mode. */
static void calibrate(struct perfmon_timing *timing)
{
	uint64_t start = perfmon_fenced_ticks(), ticks = perfmon_fenced_ticks() - start;
	uint64_t mean = timing->overhead_x256;

	/* An interrupt may have come in between. */
	if (!mean && ticks < timing->shortest_long_call)
		mean = ticks << 8;
	else
		mean = (15 * mean + PERFMON_MIN(ticks << 8, 2 * mean + 512)) >> 4;
	PERFMON_STORE(timing->overhead_x256, (uint32_t)mean);
}

static void open_span(const struct perfmon_timing *timing, struct perfmon_span *span,
		      uint64_t start)
{
	*span = (struct perfmon_span){ start, timing->excluded, timing->preemptions };
}

/* Ends an interval that lies inside all open spans. */
static struct interval end_inner_interval(struct perfmon_timing *timing, uint64_t now,
					  uint64_t ticks, uint64_t usual_ticks)
{
	struct interval interval = end_interval(timing, now, ticks, usual_ticks);

	timing->excluded += interval.call_off_cpu;
	timing->preemptions += interval.call_off_cpu > 0;
	return interval;
}

static int64_t span_ticks(const struct perfmon_timing *timing, const struct perfmon_span *span,
			  uint64_t end)
{
	return (int64_t)(end - span->start - (timing->excluded - span->excluded));
}

void perfmon_timing_begin(struct perfmon_timing *timing, uint32_t weight, bool fenced)
{
	uint64_t now = perfmon_ticks();

	end_interval(timing, now, 0, 0);
	timing->weight = weight;
	timing->found_before_call = timing->found_off_cpu;
	open_span(timing, &timing->call, now);
	if (fenced)
		calibrate(timing);
}

int64_t perfmon_timing_stop(struct perfmon_timing *timing, size_t node, uint64_t end, bool fenced,
			    bool *preempted)
{
	const struct perfmon_span *call = &timing->call;
	/* A region inside the call has already accounted for the time before it. */
	uint64_t rest = end - PERFMON_MAX(call->start, timing->read_at);
	struct interval interval =
		end_inner_interval(timing, fenced ? perfmon_ticks() : end, rest,
				   perfmon_node_stats(timing->stats, node)->usual_ticks);
	uint32_t overhead = fenced ? round_x256(timing, timing->overhead_x256) : 0;
	uint64_t own = fenced ? interval.gap_on_cpu + 2 * (uint64_t)overhead : 0;

	*preempted |= timing->preemptions != call->preemptions;
	PERFMON_ADD(timing->own_ticks, own);
	/* Counters that are read around the same call have a budget of their own. */
	if (timing->weight)
		timing->sampler.spent += PERFMON_MIN(own, timing->shortest_long_call >> 2);
	return span_ticks(timing, call, end) - overhead;
}

/* The place says which node it is, even if its call was an empty poll. */
static void watch_self_timed(struct perfmon_timing *timing, uint64_t packets, int64_t ticks,
			     uint64_t end)
{
	struct perfmon_stall_watch *watch = &timing->stalls;
	uint64_t off_cpu = timing->found_off_cpu - timing->found_before_call;
	struct perfmon_lapse call = { timing->call.start, end,
				      PERFMON_MIN((uint64_t)PERFMON_MAX(ticks, 0) + off_cpu,
						  end - timing->call.start),
				      off_cpu };

	if (perfmon_self->place >= PERFMON_FIRST_NODE)
		perfmon_stalls_check_call(watch, perfmon_self->place, packets, call);
	watch->rested = !packets;
	PERFMON_STORE(perfmon_self->place,
		      packets ? PERFMON_AFTER_BATCH : PERFMON_AFTER_EMPTY_POLL);
}

void perfmon_timing_end(struct perfmon_timing *timing, size_t node, uint64_t packets, uint64_t end,
			bool fenced)
{
	struct perfmon_node_stats *stats = perfmon_node_stats(timing->stats, node);
	bool preempted = false;
	int64_t ticks = perfmon_timing_stop(timing, node, end, fenced, &preempted);

	if (end - timing->call.start > stats->long_above)
		add_call(timing, node, packets, PERFMON_MAX(ticks, 0), 0, preempted);
	else if (timing->weight)
		add_call(timing, node, packets, ticks, timing->weight, preempted);
	if (timing->stalls.threshold)
		watch_self_timed(timing, packets, ticks, end);
	if (timing->weight)
		learn_usual(timing, stats, packets, ticks);
}

void perfmon_timing_add_sample(struct perfmon_timing *timing, size_t node, uint64_t packets,
			       int64_t ticks, uint32_t weight, bool preempted)
{
	struct perfmon_node_stats *stats = perfmon_node_stats(timing->stats, node);

	if (!weight)
		return;
	/* A very long call that stood for many others could exceed the length of the run. */
	while (weight > 1 && ticks * weight > timing->heaviest_sample &&
	       ticks > LONG_CALL_FACTOR * (int64_t)stats->usual_ticks + timing->shortest_long_call)
		weight >>= 1;
	add_call(timing, node, packets, ticks, weight, preempted);
	learn_usual(timing, stats, packets, ticks);
}

void perfmon_timing_enter(struct perfmon_timing *timing, struct perfmon_span *span)
{
	uint64_t now = perfmon_fenced_ticks(),
		 since = now - timing->read_at - timing->fast->short_ticks;
	uint64_t off_cpu = end_inner_interval(timing, now, since, timing->usual_gap).call_off_cpu;

	if (since > timing->usual_gap + timing->suspect_above)
		timing->usual_gap = PERFMON_MIN(since - off_cpu, timing->longest_usual);
	/* The system call of a check is not the region's work. */
	open_span(timing, span, timing->off_cpu_at == now ? perfmon_fenced_ticks() : now);
}

int64_t perfmon_timing_leave(struct perfmon_timing *timing, const struct perfmon_span *span,
			     size_t node, uint64_t packets, uint64_t end)
{
	struct perfmon_node_stats *stats = perfmon_node_stats(timing->stats, node);

	end_inner_interval(timing, end, end - timing->read_at - timing->fast->short_ticks,
			   stats->usual_ticks);
	int64_t ticks = span_ticks(timing, span, end) -
			round_x256(timing, PERFMON_LOAD(timing->settings.region_overhead_x256));
	uint32_t cost = round_x256(timing, PERFMON_LOAD(timing->settings.region_cost_x256));

	add_call(timing, node, packets, ticks, 0, timing->preemptions != span->preemptions);
	learn_usual(timing, stats, packets, ticks);
	timing->excluded += cost;
	PERFMON_ADD(timing->own_ticks, cost);
	return ticks;
}

void perfmon_timing_exclude(struct perfmon_timing *timing)
{
	uint64_t now = perfmon_ticks();

	timing->excluded += now - timing->read_at;
	PERFMON_ADD(timing->own_ticks, end_interval(timing, now, 0, 0).gap_on_cpu);
}
