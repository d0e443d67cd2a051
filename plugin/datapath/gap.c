/*
 * Measuring what follows a call. After an rx burst that brought packets, this gap is the call of
 * the queue's `app` stage. Tx bursts nest in it, and the next rx burst ends it.
 *
 * Some loops *gather*: they poll several queues first, and then work on all that came. So an rx
 * burst also nests in the gap if the loop has neither worked nor sent since its batch. The gap is
 * then shared among the batches by their packets. The tracker remembers the queue that such a loop
 * polls first, so that later samples begin there and have all of the batches.
 */
#include "datapath/dispatch.h"

static void hold_batch(struct perfmon_tracker *tracker, uint32_t app, uint64_t packets)
{
	struct perfmon_gap *gap = &tracker->gap;

	gap->batches[gap->batch_count++] =
		(struct perfmon_held_batch){ perfmon_stage_of(tracker, app), (uint16_t)packets };
	gap->packets += (uint32_t)packets;
}

static void begin_span(struct perfmon_probe *probe, enum perfmon_span_kind span)
{
	struct perfmon_tracker *tracker = probe->tracker;

	for (size_t kind = PERFMON_GROUP_KINDS; kind--;)
		if (probe->counters[kind].group)
			perfmon_counters_begin_span(&probe->counters[kind], span,
						    &probe->app_counts[kind]);
	if (!tracker->timer.is_on && !tracker->gap.has_sent)
		tracker->gap.resumed_at = perfmon_now();
}

void perfmon_gap_open(const struct perfmon_call *call, uint64_t packets, uint64_t expected)
{
	struct perfmon_tracker *tracker = call->tracker;
	struct perfmon_gap *gap = &tracker->gap;
	bool is_app = packets && (call->kind == PERFMON_RX || perfmon_generates(tracker));

	if (!tracker->timer.is_on && !(is_app && perfmon_reads_counters(call->probe)))
		return;
	gap->is_open = true;
	gap->is_after_poll = !packets && call->kind != PERFMON_TX;
	gap->has_sent = gap->has_worked = gap->has_gathered = false;
	gap->stage = perfmon_stage_index(call);
	gap->expected = expected;
	gap->batch_count = gap->packets = 0;
	if (!is_app)
		return;
	hold_batch(tracker, call->app, packets);
	begin_span(call->probe, PERFMON_SPAN_APP);
}

void perfmon_gap_resume(const struct perfmon_call *call, uint64_t packets, uint64_t expected)
{
	struct perfmon_gap *gap = &call->tracker->gap;

	gap->has_sent |= call->kind == PERFMON_TX;
	gap->has_gathered |= call->kind == PERFMON_RX;
	gap->is_after_poll = call->kind == PERFMON_RX && !packets;
	if (call->kind == PERFMON_RX && packets) {
		hold_batch(call->tracker, call->app, packets);
		gap->expected += expected;
	}
	begin_span(call->probe, PERFMON_SPAN_APP_RESUMED);
}

static void pause_counters(struct perfmon_probe *probe)
{
	PERFMON_EACH_KIND(kind)
		if (probe->counters[kind].group)
			perfmon_counters_pause(&probe->counters[kind], &probe->app_counts[kind]);
}

static void share_out(const struct perfmon_probe *probe, struct perfmon_held_batch batch,
		      const struct perfmon_timer *sample)
{
	const struct perfmon_gap *gap = &probe->tracker->gap;
	double share = gap->batch_count > 1 ? (double)batch.packets / gap->packets : 1;

	PERFMON_EACH_KIND(kind)
		if (probe->counters[kind].group)
			perfmon_counters_add_share(probe->counters[kind].group,
						   perfmon_row_of(probe, batch.app_stage),
						   batch.packets, &probe->app_counts[kind], share);
	if (sample)
		perfmon_add_sample(probe, batch.app_stage, PERFMON_IN_CALL, batch.packets,
				   (int64_t)((double)sample->ticks * share), sample->weight);
}

static void end_app(struct perfmon_probe *probe)
{
	struct perfmon_tracker *tracker = probe->tracker;
	const struct perfmon_gap *gap = &tracker->gap;
	/* A generator may wait anywhere between its bursts, so an overrun is only its tx's gap. */
	uint16_t stage = tracker->polls ? gap->batches[gap->batch_count - 1].app_stage : gap->stage;
	enum perfmon_stage_part part = tracker->polls ? PERFMON_IN_CALL : PERFMON_AFTER_CALL;
	uint16_t node = tracker->stages[stage].node;

	pause_counters(probe);
	bool is_sample = tracker->timer.is_on &&
			 perfmon_end_timer(tracker, node, part, gap->packets, gap->expected);

	for (size_t i = 0; i < gap->batch_count; i++)
		share_out(probe, gap->batches[i], is_sample ? &tracker->timer : NULL);
}

/*
 * An overrun after the last tx burst is the loop's own housekeeping or sleep, and no batch's cost.
 * So that segment has a check of its own, and counts as `app` only if it passes.
 */
static void check_after_last_tx(struct perfmon_probe *probe, int64_t segment)
{
	struct perfmon_tracker *tracker = probe->tracker;
	struct perfmon_timer app = tracker->timer;
	const struct perfmon_gap *gap = &tracker->gap;

	tracker->timer.start = tracker->clock_started;
	tracker->timer.ticks = segment;
	if (perfmon_end_timer(tracker, tracker->stages[gap->stage].node, PERFMON_AFTER_CALL, 0,
			      gap->expected)) {
		perfmon_add_sample(probe, gap->stage, PERFMON_AFTER_CALL, 0, segment, app.weight);
	} else {
		app.ticks -= segment;
		app.off_cpu = 0;
	}
	tracker->timer = app;
}

static void end_gap(const struct perfmon_call *call)
{
	struct perfmon_tracker *tracker = call->tracker;
	struct perfmon_gap *gap = &tracker->gap;
	enum perfmon_stage_part part = gap->is_after_poll ? PERFMON_AFTER_POLL : PERFMON_AFTER_CALL;
	bool was_timed = tracker->timer.is_on;

	if (gap->batch_count)
		end_app(call->probe);
	else if (perfmon_end_timer(tracker, tracker->stages[gap->stage].node, part, 0,
				   gap->expected))
		perfmon_add_sample(call->probe, gap->stage, part, 0, tracker->timer.ticks,
				   tracker->timer.weight);
	gap->is_open = false;
	tracker->timer = (struct perfmon_timer){ 0 };
	if (was_timed)
		perfmon_interval_start(tracker, tracker->clock_stopped);
}

static bool holds_batch_of(const struct perfmon_tracker *tracker, uint32_t app)
{
	for (size_t i = 0; i < tracker->gap.batch_count; i++)
		if (tracker->gap.batches[i].app_stage == perfmon_stage_of(tracker, app))
			return true;
	return false;
}

static bool may_gather(const struct perfmon_call *call)
{
	const struct perfmon_tracker *tracker = call->tracker;
	const struct perfmon_gap *gap = &tracker->gap;

	if (gap->has_sent || gap->batch_count == PERFMON_MOST_GATHERED ||
	    holds_batch_of(tracker, call->app))
		return false;
	return tracker->round_start ? call->node != tracker->round_start : !gap->has_worked;
}

/* `call` is the rx burst that ends an `app` call. */
static void learn_round_start(const struct perfmon_call *call)
{
	struct perfmon_tracker *tracker = call->tracker;

	if (tracker->gap.has_gathered && tracker->gap.has_worked)
		tracker->round_start = (uint16_t)call->node;
	else if (call->node != tracker->round_start)
		tracker->round_start = 0;
}

bool perfmon_gap_pause_or_end(const struct perfmon_call *call, int64_t segment)
{
	struct perfmon_tracker *tracker = call->tracker;
	struct perfmon_gap *gap = &tracker->gap;

	if (!gap->batch_count || call->kind == PERFMON_NODE || !tracker->polls) {
		end_gap(call);
		return false;
	}
	if (!tracker->timer.is_on && !gap->has_sent &&
	    (gap->has_gathered || call->kind == PERFMON_RX))
		segment = (int64_t)(perfmon_now() - gap->resumed_at);
	bool is_work = segment >= (int64_t)PERFMON_LOAD(tracker->settings.shortest_work);

	gap->has_worked |= is_work;
	/* The step from one empty poll to the next is the loop's, and no packet's cost. */
	if (gap->is_after_poll && !is_work && call->kind == PERFMON_RX)
		tracker->timer.ticks -= segment;
	if (call->kind == PERFMON_TX || may_gather(call)) {
		pause_counters(call->probe);
		return true;
	}
	if (gap->has_sent && tracker->timer.is_on)
		check_after_last_tx(call->probe, segment);
	end_gap(call);
	learn_round_start(call);
	return false;
}
