/* The slow path of a call: it decides what measures the call, and then counts as usual. */
#include "datapath/dispatch.h"

enum {
	/* More polls than any round has. The loop then no longer polls the queue that began one. */
	MOST_DEFERRED_POLLS = 4096,
	/* More tx bursts than any batch needs. The thread has then stopped polling. */
	MOST_NESTED_SENDS = 4096
};

const struct perfmon_site perfmon_no_site;

inline struct perfmon_stage *perfmon_find_stage(struct perfmon_tracker *tracker, uint32_t node)
{
	if (PERFMON_UNLIKELY(!perfmon_stage_of(tracker, node))) {
		struct perfmon_stage *added = &tracker->stages[tracker->stage_count];

		added->node = (uint16_t)node;
		PERFMON_STORE(added->served, PERFMON_LOAD(added->wanted) - 1);
		PERFMON_STORE(tracker->stage_offsets[node], tracker->stage_count * sizeof(*added));
		PERFMON_RELEASE(tracker->stage_count, tracker->stage_count + 1);
	}
	return &tracker->stages[perfmon_stage_of(tracker, node)];
}

static bool is_sample(const struct perfmon_tracker *tracker)
{
	return tracker->walk_weight || tracker->is_chosen;
}

/* Makes the rest of the present walk a sample. Planning the next walk ends that. */
static void choose_walk(struct perfmon_tracker *tracker)
{
	tracker->is_chosen = true;
	tracker->next_sample = 0;
}

void perfmon_end_boundary(const struct perfmon_probe *probe)
{
	struct perfmon_tracker *tracker = probe->tracker;
	bool is_timed = tracker->timer.is_on || tracker->gap.is_open || is_sample(tracker) ||
			(tracker->is_timing && probe->counters[PERFMON_ON_PMU].group);
	bool reads_counters = perfmon_reads_counters(probe);

	tracker->credit = is_timed || reads_counters ? 0 : tracker->granted;
	tracker->credit_with_counters = tracker->is_timing ? tracker->granted : UINT64_MAX;
	if (is_timed || !reads_counters || tracker->timed_regions)
		tracker->credit_with_counters = 0;
	tracker->clock_runs = tracker->timer.is_on || tracker->timed_regions;
}

/* A loop that gathers has not yet worked on the batches that it holds when it polls again. */
static bool defer_while_gathering(struct perfmon_tracker *tracker, const struct perfmon_call *call)
{
	if (call->kind != PERFMON_RX || !tracker->round_start ||
	    call->node == tracker->round_start || tracker->place.outer < PERFMON_FIRST_NODE)
		return false;
	if (++tracker->deferred_polls > MOST_DEFERRED_POLLS)
		tracker->round_start = 0;
	return true;
}

/* Without this, all that a thread sends after its last poll would be one endless `app` call. */
static void notice_end_of_polling(const struct perfmon_call *call)
{
	struct perfmon_tracker *tracker = call->tracker;
	uint64_t bank_sum = call->stage->banks[0] + call->stage->banks[1];

	if (tracker->first_tx.walks != tracker->walks) {
		tracker->first_tx.walks = tracker->walks;
		tracker->first_tx.stage = perfmon_stage_index(call);
		tracker->first_tx.bank_sum = bank_sum;
	} else if (tracker->first_tx.stage == perfmon_stage_index(call) &&
		   (bank_sum - tracker->first_tx.bank_sum) >> PERFMON_PACKET_BITS >
			   MOST_NESTED_SENDS) {
		PERFMON_STORE(tracker->polls, false);
		PERFMON_STORE(tracker->place.outer, PERFMON_OUTSIDE);
	}
}

static enum perfmon_nesting find_nesting(const struct perfmon_call *call, int64_t segment)
{
	struct perfmon_tracker *tracker = call->tracker;

	if (perfmon_is_in_hook(tracker->place))
		return PERFMON_IN_STAGE;
	if (tracker->gap.is_open)
		return perfmon_gap_pause_or_end(call, segment) ? PERFMON_IN_APP : PERFMON_AT_TOP;
	if (perfmon_nests_in_app(tracker, call->kind) || defer_while_gathering(tracker, call))
		return PERFMON_IN_APP;
	return PERFMON_AT_TOP;
}

/* A wanted call stands for itself alone. */
static uint32_t weight_if_wanted(const struct perfmon_call *call)
{
	if (PERFMON_LIKELY(!perfmon_is_wanted(call->stage)))
		return 0;
	if (!call->tracker->is_timing)
		PERFMON_STORE(call->stage->served, PERFMON_LOAD(call->stage->wanted));
	return call->tracker->is_timing;
}

static void enter_nested(struct perfmon_call *call)
{
	struct perfmon_tracker *tracker = call->tracker;
	uint32_t weight = weight_if_wanted(call);

	call->outer_timer = tracker->timer;
	if (call->kind == PERFMON_RX)
		PERFMON_ADD(tracker->walks, 1);
	if (tracker->timer.is_on || weight)
		perfmon_start_timer(tracker, PERFMON_MAX(tracker->timer.weight, weight));
}

static void enter_at_top(struct perfmon_call *call, bool starts_walk)
{
	struct perfmon_tracker *tracker = call->tracker;
	struct perfmon_probe *probe = call->probe;

	if (starts_walk && tracker->walks >= tracker->next_sample)
		perfmon_plan_walk(probe);
	if (starts_walk)
		PERFMON_ADD(tracker->walks, 1);
	uint32_t weight = weight_if_wanted(call);

	if (!tracker->is_timing)
		return;
	/* Reading the PMU can take so long that it would be an overrun, unless the clock stops. */
	bool is_timed = weight || is_sample(tracker) || tracker->walks_to_time ||
			probe->counters[PERFMON_ON_PMU].group;

	if (is_timed || tracker->spent >= tracker->granted ||
	    (call->site && !perfmon_latest_node_was_short(tracker, call->site, tracker->granted)))
		perfmon_interval_check(tracker, call->site);
	/* The check may have just found an overrun, so this is asked again. */
	if (tracker->walks_to_time) {
		choose_walk(tracker);
		tracker->walks_to_time -= starts_walk;
	}
	if (is_timed || tracker->is_chosen)
		perfmon_start_timer(tracker, PERFMON_MAX(tracker->walk_weight, weight));
	if (starts_walk && tracker->timer.weight)
		perfmon_calibrate_clock(tracker);
}

/* The PMU's readings come nearest to the stage. */
PERFMON_INLINE void read_before(const struct perfmon_call *call, bool starts_walk)
{
	enum perfmon_span_kind span = call->nesting == PERFMON_IN_APP ? PERFMON_SPAN_TX
				      : call->kind == PERFMON_RX      ? PERFMON_SPAN_RX
								      : PERFMON_SPAN_LONE_TX;

	for (size_t kind = PERFMON_GROUP_KINDS; kind--;) {
		struct perfmon_counters *counters = &call->probe->counters[kind];

		if (counters->group && call->kind == PERFMON_NODE)
			perfmon_counters_begin(counters, starts_walk);
		else if (counters->group)
			perfmon_counters_begin_span(counters, span, NULL);
	}
}

PERFMON_INLINE void read_after(const struct perfmon_call *call, uint64_t packets)
{
	size_t row = packets || call->kind == PERFMON_TX
			     ? perfmon_row_of(call->probe, perfmon_stage_index(call))
			     : PERFMON_EMPTY_POLLS;

	PERFMON_EACH_KIND(kind)
		if (call->probe->counters[kind].group)
			perfmon_counters_end(&call->probe->counters[kind], row, packets);
}

/* NULL if the thread has none, or had none when the stage around this one began. */
PERFMON_INLINE struct perfmon_probe *find_probe(struct perfmon_call *call)
{
	call->is_outermost = perfmon_rcu_read_begin(&call->section);
	struct perfmon_probe *probe = PERFMON_ACQUIRE(call->section.thread->probe);

	if (PERFMON_LIKELY(probe &&
			   (call->is_outermost || perfmon_is_in_hook(probe->tracker->place)))) {
		call->tracker = perfmon_own_tracker = probe->tracker;
		return probe;
	}
	call->tracker = perfmon_own_tracker;
	/* The tracker of threads that have none is shared, and must not be written. */
	if (call->tracker->credit || call->tracker->clock_runs)
		call->tracker->credit = call->tracker->clock_runs = false;
	return NULL;
}

__attribute__((noinline)) static void enter_in_full(struct perfmon_call *call)
{
	struct perfmon_probe *probe = call->probe;
	struct perfmon_tracker *tracker = call->tracker;
	int64_t segment = tracker->clock_runs ? perfmon_end_segment(probe) : 0;

	PERFMON_STORE(call->section.thread->has_called_stage, true);
	if (call->is_outermost &&
	    PERFMON_UNLIKELY(perfmon_needs_refresh(probe, perfmon_starts_walk(tracker, call))))
		perfmon_probe_refresh(probe);
	tracker->changes_graph = call->site && call->site->graph != tracker->graph;
	if (tracker->changes_graph && !perfmon_is_in_hook(tracker->place))
		tracker->graph = call->site->graph;
	call->stage = perfmon_find_stage(tracker, call->node);
	call->stage->app_node = (uint16_t)call->app;
	if (call->kind == PERFMON_TX && tracker->polls)
		notice_end_of_polling(call);
	call->nesting = find_nesting(call, segment);
	call->outer_node = tracker->place.inner;
	if (call->kind != PERFMON_TX)
		PERFMON_STORE(tracker->polls, true);
	if (call->kind != PERFMON_NODE)
		PERFMON_STORE(tracker->has_bursts, true);
	if (perfmon_generates(tracker))
		PERFMON_STORE(tracker->place.outer, (uint16_t)call->app);
	if (call->kind == PERFMON_RX || !tracker->polls)
		perfmon_find_stage(tracker, call->app);
	bool starts_walk = perfmon_starts_walk(tracker, call);

	if (call->nesting == PERFMON_AT_TOP)
		enter_at_top(call, starts_walk);
	else
		enter_nested(call);
	PERFMON_STORE(tracker->place.inner, (uint16_t)call->node);
	perfmon_end_boundary(probe);
	if (call->nesting != PERFMON_IN_STAGE)
		read_before(call, starts_walk);
}

/* Most bundles read their counters at every node, and need nothing else of the slow path. */
PERFMON_INLINE bool try_only_counters(struct perfmon_call *call)
{
	struct perfmon_tracker *tracker = call->tracker;
	bool may_time = tracker->credit_with_counters != UINT64_MAX;

	if (call->kind != PERFMON_NODE || perfmon_needs_refresh(call->probe, call->starts_walk))
		return false;
	/* A node's counts include this path, so a first call or a long one must take it too. */
	if (!may_time) {
		perfmon_find_stage(tracker, call->node);
		call->site = NULL;
	}
	if (!perfmon_enter_on_credit(call, tracker->credit_with_counters, may_time))
		return false;
	call->nesting = PERFMON_AT_TOP;
	read_before(call, call->starts_walk);
	return true;
}

void perfmon_probe_enter(struct perfmon_call *call)
{
	call->probe = find_probe(call);
	if (PERFMON_LIKELY(call->probe) && !try_only_counters(call))
		enter_in_full(call);
}

static void count_batch_size(const struct perfmon_call *call, uint64_t packets, uint32_t weight)
{
	size_t class = PERFMON_MIN(63 - __builtin_clzll(packets), PERFMON_SIZE_CLASSES - 1);

	PERFMON_ADD(call->tracker->batch_sizes[class], weight);
	if (packets > call->stage->largest)
		PERFMON_STORE(call->stage->largest, (uint16_t)PERFMON_MIN(packets, UINT16_MAX));
}

static void end_timed_call(const struct perfmon_call *call, uint64_t packets, uint64_t expected)
{
	struct perfmon_tracker *tracker = call->tracker;
	bool is_poll = !packets && call->kind != PERFMON_TX;
	enum perfmon_stage_part part = is_poll ? PERFMON_IN_POLL : PERFMON_IN_CALL;
	const struct perfmon_timer *timer = &tracker->timer;

	/* A longer series of walks was waiting for this poll. A single one is for a large batch. */
	if (is_poll && is_sample(tracker) && tracker->walks_to_time > 1)
		tracker->walks_to_time = 0;
	if (perfmon_end_timer(tracker, (uint16_t)call->node, part, packets, expected))
		perfmon_add_sample(call->probe, perfmon_stage_index(call), part, packets,
				   timer->ticks, timer->weight);
	tracker->times_idle_poll = is_poll && !tracker->is_drawn;
	if (!is_poll && timer->weight && perfmon_is_wanted(call->stage))
		PERFMON_ADD(call->stage->served, 1);
	if (packets && call->is_source)
		count_batch_size(call, packets, timer->weight);
}

__attribute__((noinline)) static void leave_nested(const struct perfmon_call *call,
						   uint64_t packets)
{
	struct perfmon_tracker *tracker = call->tracker;
	uint64_t expected = perfmon_count_call(call, packets), spent = tracker->spent;

	/*
	 * A call that was timed has had its own check, so the interval must not find it long again.
	 * What is expected of rx also has its `app` call, which is still to come.
	 */
	if (tracker->timer.is_on)
		PERFMON_ADD(tracker->spent, (uint64_t)PERFMON_MAX(tracker->timer.ticks, 0));
	if (!tracker->timer.is_on || call->kind == PERFMON_RX)
		PERFMON_ADD(tracker->spent, expected);
	if (call->nesting == PERFMON_IN_STAGE)
		tracker->nested_ticks += tracker->spent - spent;
	if (tracker->timer.is_on)
		end_timed_call(call, packets, expected);
	tracker->timer = call->outer_timer;
	if (call->nesting == PERFMON_IN_APP)
		perfmon_move_on(call, packets);
	else
		PERFMON_STORE(tracker->place.inner, call->outer_node);
	perfmon_end_boundary(call->probe);
	if (call->nesting == PERFMON_IN_APP && tracker->gap.is_open)
		perfmon_gap_resume(call, packets, expected);
}

/* What perfmon_leave() does, for a call that is on the slow path. Returns the expected ticks. */
PERFMON_INLINE uint64_t count_and_move_on(const struct perfmon_call *call, uint64_t packets)
{
	struct perfmon_tracker *tracker = call->tracker;
	uint64_t expected = perfmon_charge(call, packets);

	perfmon_move_on(call, packets);
	if (!perfmon_is_large_batch(call, packets))
		return expected;
	tracker->recent_largest = (uint32_t)packets;
	if (tracker->is_timing) {
		tracker->walks_to_time = PERFMON_MAX(tracker->walks_to_time, 1);
		tracker->credit = tracker->credit_with_counters = 0;
	}
	return expected;
}

/* No hook runs at the start of an `app` call, so its timer must start as the rx burst ends. */
static bool must_time_app(const struct perfmon_call *call, uint64_t packets)
{
	const struct perfmon_tracker *tracker = call->tracker;

	if (call->kind != PERFMON_RX || !perfmon_is_large_batch(call, packets))
		return false;
	/* In a loop that gathers, a sample must begin with the first queue. */
	return tracker->is_timing && !tracker->clock_runs && !tracker->round_start;
}

__attribute__((noinline)) static void leave_at_top(const struct perfmon_call *call,
						   uint64_t packets)
{
	struct perfmon_tracker *tracker = call->tracker;
	struct perfmon_timer timer = tracker->timer;
	bool times_app = must_time_app(call, packets);
	uint64_t expected = count_and_move_on(call, packets);

	if (timer.is_on) {
		end_timed_call(call, packets, expected);
		perfmon_start_timer(tracker, timer.weight);
	} else if (times_app) {
		perfmon_interval_check(tracker, NULL);
		choose_walk(tracker);
		perfmon_start_timer(tracker, 0);
		perfmon_end_boundary(call->probe);
	}
	perfmon_gap_open(call, packets, expected);
}

void perfmon_probe_leave(struct perfmon_call *call, uint64_t packets)
{
	if (PERFMON_LIKELY(call->probe)) {
		if (call->nesting != PERFMON_IN_STAGE)
			read_after(call, packets);
		if (call->tracker->clock_runs)
			perfmon_end_segment(call->probe);
		if (call->nesting != PERFMON_AT_TOP)
			leave_nested(call, packets);
		else if (call->kind != PERFMON_NODE || call->tracker->clock_runs)
			leave_at_top(call, packets);
		else
			count_and_move_on(call, packets);
	} else if (packets && (call->is_outermost || call->kind == PERFMON_NODE)) {
		__atomic_add_fetch(&call->section.thread->missed_batches, 1, __ATOMIC_RELAXED);
	}
	if (call->is_outermost)
		perfmon_rcu_read_end(&call->section);
}

uint64_t perfmon_leave_large_batch(enum perfmon_stage_kind kind, struct perfmon_stage *stage,
				   const struct perfmon_site *site, uint64_t packets)
{
	struct perfmon_call call = { .kind = kind,
				     .node = stage->node,
				     .app = stage->app_node,
				     .is_source = true,
				     .site = site,
				     .stage = stage };

	call.probe = find_probe(&call);
	bool clock_ran = call.tracker->clock_runs;

	if (call.probe && call.probe->seen_generation)
		leave_at_top(&call, packets);
	else
		count_and_move_on(&call, packets);
	if (call.is_outermost)
		perfmon_rcu_read_end(&call.section);
	if (!clock_ran)
		perfmon_start_clock(call.tracker);
	return packets;
}
