/* The slow path of a poll loop's bursts. Each rx burst, tx burst and part of an app call is a span.
 */
#include "datapath/burst.h"

enum {
	/* A loop is idle if at most one poll in this many brings packets. */
	IDLE_POLLS = 16,
	BATCHES_WHEN_IDLE = 4,
	/* A tx burst is slow if it takes this part of the threshold of a stall. */
	SLOW_TX_SHIFT = 5
};

static void begin_span(struct perfmon_probe *probe, enum perfmon_span_kind kind, bool timed,
		       uint32_t weight)
{
	if (timed)
		perfmon_timing_begin(&probe->timing, weight, true);
	for (size_t i = PERFMON_GROUP_KINDS; i--;)
		if (probe->counters[i].group)
			perfmon_counters_begin_span(&probe->counters[i], kind,
						    &probe->loop.counts[i]);
	if (timed && (kind == PERFMON_SPAN_APP || kind == PERFMON_SPAN_APP_RESUMED))
		perfmon_self->loop_kind = PERFMON_LOOP_TIMING_APP;
	else if (timed)
		probe->timing.call.start = perfmon_fenced_ticks();
}

static void read_after(struct perfmon_probe *probe, size_t node, uint64_t packets)
{
	struct perfmon_counters *pmu = &probe->counters[PERFMON_ON_PMU];

	perfmon_probe_read_after(probe, node, packets);
	if (pmu->group && !pmu->chains)
		pmu->gap_row = PERFMON_TIMING;
}

static void time_burst(struct perfmon_timing *timing, size_t node, uint64_t packets, uint64_t end)
{
	bool preempted = false;
	int64_t ticks = perfmon_timing_stop(timing, node, end, true, &preempted);

	perfmon_timing_add_sample(timing, node, packets, ticks, timing->weight, preempted);
}

/* The time of this poll, our own included, would have gone to other empty polls anyway. */
static void time_idle_poll(struct perfmon_timing *timing, uint64_t end)
{
	uint64_t own_ticks = timing->own_ticks, spent = timing->sampler.spent;
	bool preempted = false;
	int64_t ticks = perfmon_timing_stop(timing, PERFMON_EMPTY_POLLS, end, true, &preempted);

	perfmon_timing_add_sample(timing, PERFMON_EMPTY_POLLS, 0,
				  ticks + (int64_t)(timing->own_ticks - own_ticks), 1, preempted);
	PERFMON_STORE(timing->own_ticks, own_ticks);
	timing->sampler.spent = spent;
}

/* The groups that the call began with may have been closed since, so it looks at the settings. */
static void pause_app(struct perfmon_probe *probe, bool ends)
{
	struct perfmon_loop *loop = &probe->loop;

	perfmon_probe_refresh(probe);
	if (!loop->app)
		return;
	if (ends)
		read_after(probe, loop->app, loop->packets);
	PERFMON_EACH_KIND(kind)
		if (!ends && probe->counters[kind].group)
			perfmon_counters_pause(&probe->counters[kind], &loop->counts[kind]);
	loop->timed &= probe->timing.on;
	probe->timing.call.start = perfmon_self->app_resumed;
	if (loop->timed)
		loop->ticks +=
			perfmon_timing_stop(&probe->timing, loop->app, perfmon_self->app_paused,
					    true, &loop->preempted);
	if (!ends)
		return;
	if (loop->timed)
		perfmon_timing_add_sample(&probe->timing, loop->app, loop->packets, loop->ticks,
					  loop->weight, loop->preempted);
	loop->app = 0;
}

static union perfmon_batches *bank_of(struct perfmon_probe *probe, size_t node)
{
	return perfmon_bank(perfmon_node_stats(&probe->stats, node), probe->seen_period);
}

static void follow_round(struct perfmon_probe *probe)
{
	const union perfmon_batches *empty =
		perfmon_node_stats(&probe->stats, PERFMON_EMPTY_POLLS)->banks;
	struct perfmon_loop *loop = &probe->loop;

	if (loop->round == probe->seen_round)
		return;
	uint64_t empty_polls = empty[0].calls + empty[1].calls,
		 polls = probe->walks - loop->walks_at_round,
		 batches = polls - (empty_polls - loop->empty_polls_at_round);

	loop->wanted_batches = batches * IDLE_POLLS <= polls ? BATCHES_WHEN_IDLE : 0;
	loop->round = probe->seen_round;
	loop->walks_at_round = probe->walks;
	loop->empty_polls_at_round = empty_polls;
}

/* Each round has a sample of each queue, so that those which are seldom used have a time too. */
static bool is_first_in_round(struct perfmon_probe *probe, size_t node)
{
	return perfmon_probe_starts_round(probe, perfmon_node_stats(&probe->stats, node));
}

/* A large batch takes long, so the queue's next one is large too. */
static bool follows_largest_batch(struct perfmon_probe *probe, const struct perfmon_burst *burst)
{
	struct perfmon_node_stats *stats = perfmon_node_stats(&probe->stats, burst->node);
	const struct perfmon_queue_entry *entry = perfmon_queue_entry(
		&probe->loop, PERFMON_RX, burst->queue, perfmon_key(probe->seen_period, 0));
	bool follows = entry->queue == burst->queue && entry->key == PERFMON_STALE_KEY &&
		       entry->largest_in_round > stats->largest_in_round;

	if (follows)
		perfmon_note_largest(stats, entry->largest_in_round);
	return follows;
}

void perfmon_loop_init(struct perfmon_loop *loop)
{
	for (size_t i = 0; i < PERFMON_QUEUE_ENTRIES; i++)
		loop->queues[PERFMON_RX][i].key = loop->queues[PERFMON_TX][i].key =
			PERFMON_STALE_KEY;
}

static struct perfmon_typical typical_of(const struct perfmon_probe *probe, size_t node)
{
	return perfmon_typical_of(perfmon_node_stats(&probe->stats, node));
}

static struct perfmon_queue_entry *fill_entry(struct perfmon_probe *probe,
					      enum perfmon_direction direction,
					      const struct perfmon_burst *burst)
{
	uint64_t key = perfmon_key(probe->seen_period, 0);
	struct perfmon_node_stats *stats = perfmon_node_stats(&probe->stats, burst->node);
	struct perfmon_queue_entry *entry =
		perfmon_queue_entry(&probe->loop, direction, burst->queue, key);

	PERFMON_ADD(probe->loop.slow_bursts, 1);
	PERFMON_STORE(probe->timing.stalls.in_poll_loop, true);
	*entry = (struct perfmon_queue_entry){ burst->queue,
					       key,
					       bank_of(probe, burst->node),
					       bank_of(probe, burst->app),
					       bank_of(probe, PERFMON_EMPTY_POLLS),
					       &stats->refused,
					       !probe->loop.receives,
					       (uint16_t)burst->node,
					       (uint16_t)burst->app,
					       (uint16_t)PERFMON_MIN(stats->largest_in_round,
								     UINT16_MAX),
					       typical_of(probe, burst->node),
					       .port_refused = burst->port_refused };
	if (direction == PERFMON_RX) {
		entry->expected = &probe->timing.stalls.expected;
		entry->typical.batch += typical_of(probe, burst->app).batch;
		entry->typical.packet += typical_of(probe, burst->app).packet;
		entry->poll_ticks = typical_of(probe, PERFMON_EMPTY_POLLS).batch +
				    typical_of(probe, PERFMON_OUTSIDE).batch;
	}
	return entry;
}

static uint16_t receive(struct perfmon_probe *probe, const struct perfmon_burst *burst,
			struct perfmon_context_log *log)
{
	struct perfmon_loop *loop = &probe->loop;
	struct perfmon_timing *timing = &probe->timing;

	PERFMON_STORE(timing->stalls.in_poll_loop, true);
	if (timing->stalls.threshold && loop->receives)
		perfmon_timing_check_loop(timing, loop->timed_empty_poll);
	follow_round(probe);
	perfmon_count_walk(probe);
	perfmon_probe_start_walk(probe);
	bool is_large = follows_largest_batch(probe, burst);
	bool first = is_first_in_round(probe, burst->node) || is_large,
	     idle = timing->on && loop->wanted_batches;
	uint32_t weight = probe->walk_weight;

	/* A walk that is timed without having been drawn stands for itself alone. */
	if (idle || (first && !weight))
		weight = 1;
	bool timed = timing->on && (weight || probe->counters[PERFMON_ON_PMU].group);

	probe->walk_weight = weight;
	if (!loop->receives)
		perfmon_stalls_restart_loop(&timing->stalls, perfmon_ticks(), 0);
	PERFMON_STORE(loop->receives, true);
	struct perfmon_queue_entry *entry = fill_entry(probe, PERFMON_RX, burst);

	PERFMON_STORE(timing->fast->rx_burst, burst->count);
	PERFMON_STORE(perfmon_self->place, perfmon_queue_tag(burst->queue, false));
	if (timed || log)
		perfmon_probe_close_fast_path(probe);
	else
		perfmon_probe_open_fast_path(probe, perfmon_key(probe->seen_period, 0));
	begin_span(probe, PERFMON_SPAN_RX, timed, weight);
	uint16_t count = burst->function(burst->queue, burst->packets, burst->count);
	uint64_t end = timed ? perfmon_fenced_ticks() : 0;
	size_t node = count ? burst->node : PERFMON_EMPTY_POLLS;

	read_after(probe, node, count);
	if (idle && !count)
		time_idle_poll(timing, end);
	else if (timed)
		time_burst(timing, node, count, end);
	perfmon_count_batch(bank_of(probe, node), count);
	loop->timed_empty_poll = timed && !count;
	PERFMON_STORE(perfmon_self->place, perfmon_watch_rx(entry, count));
	if (!count)
		return 0;
	perfmon_count_batch(bank_of(probe, burst->app), count);
	loop->wanted_batches -= idle;
	if (!timed && !perfmon_probe_reads_counters(probe))
		return count;
	loop->app = burst->app;
	loop->packets = count;
	loop->weight = weight;
	loop->timed = timed;
	loop->preempted = false;
	loop->ticks = 0;
	begin_span(probe, PERFMON_SPAN_APP, timed, weight);
	return count;
}

/* Only a run looks at this count, so it may rise during a profile too. */
static void miss_batch(uint16_t count)
{
	if (count)
		__atomic_add_fetch(&perfmon_self->missed_batches, 1, __ATOMIC_RELAXED);
}

uint16_t perfmon_loop_receive(const struct perfmon_burst *burst)
{
	struct perfmon_probe *probe = PERFMON_ACQUIRE(perfmon_self->probe);
	struct perfmon_context_log *log = PERFMON_ACQUIRE(perfmon_self->context_log);
	uint16_t count;

	perfmon_self->loop_kind = PERFMON_LOOP_POLL;
	if (probe)
		pause_app(probe, true);
	if (log && log->node)
		perfmon_context_log_leave_node(log);
	if (log && burst->node)
		perfmon_context_log_enter_node(log, burst->node);
	if (probe && burst->node) {
		count = receive(probe, burst, log);
	} else {
		count = burst->function(burst->queue, burst->packets, burst->count);
		miss_batch(count);
	}
	if (log && burst->node) {
		perfmon_context_log_count(log, burst->node, count);
		PERFMON_ADD(log->packets[burst->app], count);
	}
	if (log && count && burst->node)
		perfmon_context_log_enter_node(log, burst->app);
	else if (log && log->node)
		perfmon_context_log_leave_node(log);
	return count;
}

/* The fast path expects a tx burst to take no time, so a slow queue must always come here. */
static void watch_tx(struct perfmon_stall_watch *watch, struct perfmon_queue_entry *entry,
		     uint16_t packets)
{
	watch->sent_at = perfmon_ticks();
	watch->expected += perfmon_expected_ticks(entry->typical, packets);
	if (perfmon_expected_ticks(entry->typical, packets) > watch->threshold >> SLOW_TX_SHIFT)
		entry->key = PERFMON_STALE_KEY;
}

static uint16_t send(struct perfmon_probe *probe, const struct perfmon_burst *burst)
{
	struct perfmon_node_stats *stats = perfmon_node_stats(&probe->stats, burst->node);
	struct perfmon_loop *loop = &probe->loop;

	/* A thread that only sends has no rx burst to start its walks. */
	if (!loop->receives) {
		perfmon_count_walk(probe);
		perfmon_probe_start_walk(probe);
		perfmon_probe_open_fast_path(probe, perfmon_key(probe->seen_period, 0));
	}
	uint32_t weight = probe->walk_weight ?: is_first_in_round(probe, burst->node);
	bool timed = probe->timing.on && (weight || probe->counters[PERFMON_ON_PMU].group);

	struct perfmon_queue_entry *entry = fill_entry(probe, PERFMON_TX, burst);

	uint32_t place = (uint16_t)perfmon_self->place;

	if (probe->timing.stalls.threshold)
		watch_tx(&probe->timing.stalls, entry, burst->count);
	PERFMON_STORE(perfmon_self->place, perfmon_queue_tag(burst->queue, true));
	begin_span(probe, loop->app ? PERFMON_SPAN_TX : PERFMON_SPAN_LONE_TX, timed, weight);
	uint16_t count = burst->function(burst->queue, burst->packets, burst->count);
	uint64_t end = timed ? perfmon_fenced_ticks() : 0;

	read_after(probe, burst->node, count);
	if (timed)
		time_burst(&probe->timing, burst->node, count, end);
	perfmon_count_batch(bank_of(probe, burst->node), count);
	PERFMON_STORE(perfmon_self->place, place | PERFMON_HAS_SENT);
	PERFMON_ADD(stats->refused, burst->count - PERFMON_MIN(count, burst->count));
	return count;
}

uint16_t perfmon_loop_send(const struct perfmon_burst *burst)
{
	struct perfmon_probe *probe = PERFMON_ACQUIRE(perfmon_self->probe);
	struct perfmon_context_log *log =
		burst->node ? PERFMON_ACQUIRE(perfmon_self->context_log) : NULL;
	perfmon_context outer = log ? log->context : 0;
	uint16_t count;

	perfmon_self->loop_kind = PERFMON_LOOP_POLL;
	if (probe)
		pause_app(probe, false);
	if (log)
		perfmon_context_log_move(log, burst->node);
	if (probe && burst->node) {
		count = send(probe, burst);
	} else {
		count = burst->function(burst->queue, burst->packets, burst->count);
		miss_batch(count);
	}
	if (log) {
		PERFMON_ADD(log->packets[burst->node], count);
		perfmon_context_log_move(log, outer);
	}
	if (probe && probe->loop.app)
		begin_span(probe, PERFMON_SPAN_APP_RESUMED, probe->loop.timed, probe->loop.weight);
	return count;
}
