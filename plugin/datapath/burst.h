/*
 * The fast path of a host's burst hook (loop.h). It lies inside a read section, which also
 * tells a burst that is nested in a node or in another burst. Pass the direction as a constant.
 */
#pragma once

#include "datapath/dispatch.h"

/*
 * Starts the read section, unless the thread is in one. With `watches`, the same store says where
 * the thread is. `before` is for perfmon_burst_close().
 */
PERFMON_INLINE bool perfmon_burst_open(struct perfmon_thread *thread, uint64_t *before,
				       enum perfmon_direction direction, const void *queue,
				       bool watches)
{
	*before = watches ? thread->sequence_and_place : thread->rcu_sequence;
	uint32_t sequence = (uint32_t)*before + 1;

	if (PERFMON_UNLIKELY(*before & 1))
		return false;
	if (watches)
		PERFMON_STORE(thread->sequence_and_place,
			      (uint64_t)perfmon_queue_tag(queue, direction) << 32 | sequence);
	else
		PERFMON_STORE(thread->rcu_sequence, sequence);
	PERFMON_COMPILER_BARRIER();
	return true;
}

PERFMON_INLINE void perfmon_burst_close(struct perfmon_thread *thread, uint64_t before,
					uint32_t place, bool watches)
{
	uint32_t sequence = (uint32_t)before + 2;

	if (watches)
		PERFMON_RELEASE(thread->sequence_and_place, (uint64_t)place << 32 | sequence);
	else
		PERFMON_RELEASE(thread->rcu_sequence, sequence);
}

/*
 * What the monitor adds to an rx burst, on either path. Returns the place after it. A batch that is
 * the largest of the round sends the queue's next burst to the slow path, to be a sample.
 */
PERFMON_INLINE uint32_t perfmon_watch_rx(struct perfmon_probe *probe,
					 struct perfmon_queue_entry *entry, uint16_t packets)
{
	struct perfmon_stall_watch *watch = &probe->timing.stalls;

	if (!packets) {
		watch->expected += entry->poll_ticks;
		return PERFMON_AFTER_EMPTY_POLL;
	}
	watch->expected += perfmon_expected_ticks(entry->typical, packets);
	if (PERFMON_UNLIKELY(packets > entry->largest_in_round)) {
		entry->largest_in_round = packets;
		entry->key = PERFMON_STALE_KEY;
	}
	return entry->app;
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
