/*
 * The fast path of a host's burst hook (loop.h). It must lie inside a read section, which also
 * tells a burst that is nested in a node or in another burst. Pass the direction as a constant.
 */
#pragma once

#include "datapath/dispatch.h"

/* What the monitor adds to a burst, on either path. */
PERFMON_INLINE void perfmon_watch_burst_begin(struct perfmon_probe *probe,
					      const struct perfmon_queue_entry *entry,
					      enum perfmon_direction direction)
{
	struct perfmon_stall_watch *watch = &probe->timing.stalls;

	if (direction == PERFMON_RX)
		PERFMON_STORE(watch->place, entry->node);
	PERFMON_STORE(watch->tx_row, direction == PERFMON_TX ? entry->node : 0);
}

PERFMON_INLINE void perfmon_watch_burst_end(struct perfmon_probe *probe,
					    struct perfmon_queue_entry *entry,
					    enum perfmon_direction direction, uint16_t packets)
{
	struct perfmon_stall_watch *watch = &probe->timing.stalls;

	if (direction == PERFMON_RX && !packets) {
		PERFMON_STORE(watch->place, PERFMON_AFTER_EMPTY_POLL);
		watch->expected += entry->poll_ticks;
		return;
	}
	watch->expected += perfmon_expected_ticks(entry->typical, packets);
	if (direction == PERFMON_TX)
		return;
	PERFMON_STORE(watch->place, entry->app);
	if (PERFMON_UNLIKELY(packets > entry->largest_in_round))
		perfmon_loop_sample_next(probe, entry, packets);
}

/* NULL, with nothing done, if the burst needs the slow path. */
PERFMON_INLINE struct perfmon_queue_entry *perfmon_burst_begin(struct perfmon_thread *thread,
							       struct perfmon_probe *probe,
							       enum perfmon_direction direction,
							       const void *queue, bool watches)
{
	uint64_t key = PERFMON_LOAD(thread->fast.key);

	if (PERFMON_UNLIKELY(!probe))
		return NULL;
	struct perfmon_queue_entry *entry =
		perfmon_queue_entry(&probe->loop, direction, queue, key);

	if (PERFMON_UNLIKELY(entry->queue != queue || entry->key != key))
		return NULL;
	if (direction == PERFMON_RX || PERFMON_UNLIKELY(entry->starts_walk)) {
		if (PERFMON_UNLIKELY(perfmon_next_walk_is_drawn(probe)))
			return NULL;
		if (watches && direction == PERFMON_RX &&
		    !perfmon_stalls_loop_is_on_time(&probe->timing.stalls))
			return NULL;
		perfmon_count_walk(probe);
	}
	if (watches)
		perfmon_watch_burst_begin(probe, entry, direction);
	return entry;
}

PERFMON_INLINE void perfmon_burst_end(const struct perfmon_queue_entry *entry,
				      enum perfmon_direction direction, uint16_t offered,
				      uint16_t packets)
{
	if (direction == PERFMON_RX && !packets) {
		perfmon_count_batch(entry->empty_bank, 0);
		return;
	}
	perfmon_count_batch(entry->bank, packets);
	if (direction == PERFMON_RX)
		perfmon_count_batch(entry->app_bank, packets);
	else if (PERFMON_UNLIKELY(packets < offered))
		PERFMON_ADD(*entry->refused, offered - packets);
}

/*
 * First and last around the slow path. It seldom runs, so it is cold and takes hundreds of cycles,
 * which must stay outside the app's time.
 */
PERFMON_INLINE void perfmon_burst_enter(struct perfmon_thread *thread)
{
	if (thread->loop_kind == PERFMON_LOOP_TIMING_APP)
		thread->app_paused = perfmon_fenced_ticks();
}

PERFMON_INLINE void perfmon_burst_leave(struct perfmon_thread *thread)
{
	if (thread->loop_kind == PERFMON_LOOP_TIMING_APP)
		thread->app_resumed = perfmon_fenced_ticks();
}
