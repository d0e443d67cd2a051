/*
 * The fast path of a host's burst hook (loop.h). It lies inside a read section, which also
 * tells a burst that is nested in a node or in another burst. Pass the direction as a constant.
 */
#pragma once

#include "datapath/dispatch.h"

/* Starts the read section, unless the thread is in one. With `watches`, the same store has the tag.
 */
PERFMON_INLINE bool perfmon_burst_open(struct perfmon_thread *thread,
				       enum perfmon_direction direction, const void *queue,
				       bool watches)
{
	uint64_t word = watches ? thread->sequence_and_place : thread->rcu_sequence;

	if (PERFMON_UNLIKELY(word & 1))
		return false;
	if (watches)
		PERFMON_STORE(thread->sequence_and_place,
			      (word + 1) | (uint64_t)perfmon_queue_tag(queue, direction) << 32);
	else
		PERFMON_STORE(thread->rcu_sequence, (uint32_t)word + 1);
	PERFMON_COMPILER_BARRIER();
	return true;
}

/* The place from before the burst. */
PERFMON_INLINE uint32_t perfmon_burst_place(void)
{
	return (uint16_t)(perfmon_self->sequence_and_place >> 32);
}

/* It reads the thread's record again, because saving a register across the burst costs more. */
PERFMON_INLINE void perfmon_burst_close(uint32_t place, bool watches)
{
	struct perfmon_thread *thread = perfmon_self;

	if (watches)
		PERFMON_RELEASE(thread->sequence_and_place,
				(uint64_t)place << 32 | (uint32_t)(thread->sequence_and_place + 1));
	else
		PERFMON_RELEASE(thread->rcu_sequence, thread->rcu_sequence + 1);
}

/*
 * What the monitor adds to an rx burst, on either path. Returns the place after it. A batch that is
 * the largest of the round sends the queue's next burst to the slow path, to be a sample.
 */
PERFMON_INLINE uint32_t perfmon_watch_rx(struct perfmon_queue_entry *entry, uint16_t packets)
{

	if (!packets) {
		*entry->expected += entry->poll_ticks;
		return PERFMON_AFTER_EMPTY_POLL;
	}
	*entry->expected += perfmon_expected_ticks(entry->typical, packets);
	if (PERFMON_UNLIKELY(packets > entry->largest_in_round)) {
		entry->largest_in_round = packets;
		entry->key = PERFMON_STALE_KEY;
	}
	return entry->app;
}

/* NULL, with nothing done, if the burst needs the slow path. */
PERFMON_INLINE struct perfmon_queue_entry *perfmon_burst_begin(struct perfmon_thread *thread,
							       enum perfmon_direction direction,
							       const void *queue, bool watches)
{
	struct perfmon_probe *probe = PERFMON_ACQUIRE(thread->probe);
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
	if (direction == PERFMON_TX && PERFMON_UNLIKELY(packets < offered)) {
		PERFMON_ADD(*entry->refused, offered - packets);
		__atomic_add_fetch(entry->port_refused, offered - packets, __ATOMIC_RELAXED);
	}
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
