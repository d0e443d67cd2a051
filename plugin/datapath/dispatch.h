/*
 * What a hook does around a stage (tracker.h). The usual call only counts, and all of that is
 * inline. Pass `kind` as a constant, so that the other kinds are compiled away.
 *
 *	struct perfmon_call call = { .kind = ..., .node = ..., .starts_walk = ... };
 *
 *	if (perfmon_try_enter(&call)) {
 *		packets = original(...);
 *		perfmon_leave(&call, packets);
 *	} else {
 *		perfmon_enter_slowly(&call);
 *		packets = original(...);
 *		perfmon_leave_slowly(&call, packets);
 *	}
 */
#pragma once

#include "datapath/context_log.h"
#include "datapath/probe.h"

/* What hooks must do. */
enum perfmon_hook_mode {
	PERFMON_HOOK_PROBE = 1 << 0,   /* count and measure */
	PERFMON_HOOK_PROFILE = 1 << 1, /* also call perfmon_profile_boundary() */
	PERFMON_HOOK_MONITOR = 1 << 2, /* the ports will be asked for their counts */
};

/* For a hook's entry, whose place in the cache lines shows in the packet rate. */
#define PERFMON_FAST_PATH __attribute__((noinline, hot, aligned(PERFMON_CACHE_LINE)))

/* For a hook that serves the profile: perfmonctl can then unwind it even without our file. */
#define PERFMON_KEEP_FRAME_POINTER() __asm__ volatile("" ::"r"(__builtin_frame_address(0)))

PERFMON_INLINE bool perfmon_is_wanted(const struct perfmon_stage *stage)
{
	return (int16_t)(stage->served - PERFMON_LOAD(stage->wanted)) < 0;
}

/* rte_graph adds a call's ticks to the node's total after our hook, so the next hook checks it. */
PERFMON_INLINE bool perfmon_latest_node_was_short(const struct perfmon_tracker *tracker,
						  const struct perfmon_site *site, uint64_t limit)
{
	const struct perfmon_site *latest = tracker->site;

	return PERFMON_LIKELY(PERFMON_ACQUIRE(latest->graph) == site->graph) &&
	       PERFMON_LIKELY(*latest->host_cycles - tracker->site_cycles <= limit);
}

PERFMON_INLINE bool perfmon_nests_in_app(const struct perfmon_tracker *tracker,
					 enum perfmon_stage_kind kind)
{
	return kind == PERFMON_TX && PERFMON_LIKELY(tracker->polls) &&
	       PERFMON_LIKELY(tracker->place.outer >= PERFMON_FIRST_NODE);
}

PERFMON_INLINE bool perfmon_generates(const struct perfmon_tracker *tracker)
{
	return !tracker->polls && PERFMON_LOAD(tracker->settings.is_generator);
}

PERFMON_INLINE bool perfmon_starts_walk(const struct perfmon_tracker *tracker,
					const struct perfmon_call *call)
{
	return call->kind == PERFMON_TX ? !tracker->polls : call->starts_walk;
}

/* Without `may_time`, the stage must exist already, and it does not matter if it is wanted. */
PERFMON_INLINE bool perfmon_enter_on_credit(struct perfmon_call *call, uint64_t credit,
					    bool may_time)
{
	struct perfmon_tracker *tracker = call->tracker;

	/* The whole `app` call is in `spent` already, so no interval may end inside it. */
	if (PERFMON_UNLIKELY(perfmon_nests_in_app(tracker, call->kind) ? !credit
								       : tracker->spent >= credit))
		return false;
	call->stage = (void *)((char *)tracker->stages + tracker->stage_offsets[call->node]);
	PERFMON_OPAQUE(call->stage);
	if (PERFMON_UNLIKELY(tracker->place.inner > PERFMON_HAS_SENT ||
			     (may_time && perfmon_is_wanted(call->stage))))
		return false;
	if (call->site &&
	    PERFMON_UNLIKELY(!perfmon_latest_node_was_short(tracker, call->site, credit)))
		return false;
	if (perfmon_starts_walk(tracker, call)) {
		if (PERFMON_UNLIKELY(tracker->walks >= tracker->next_sample))
			return false;
		PERFMON_ADD(tracker->walks, 1);
		if (call->kind == PERFMON_TX && perfmon_generates(tracker))
			PERFMON_STORE(tracker->place.outer, call->stage->app_node);
	}
	PERFMON_STORE(tracker->place.inner, (uint16_t)call->node);
	return true;
}

/* False, with nothing done, if the call needs the slow path. */
PERFMON_INLINE bool perfmon_try_enter(struct perfmon_call *call)
{
	call->tracker = perfmon_own_tracker;
	return perfmon_enter_on_credit(call, call->tracker->credit, true);
}

PERFMON_INLINE uint64_t *perfmon_bank_of(const struct perfmon_tracker *tracker,
					 struct perfmon_stage *stage)
{
	return &stage->banks[PERFMON_LOAD(tracker->bank)];
}

PERFMON_INLINE void perfmon_count_batch(uint64_t *bank, uint64_t packets)
{
	PERFMON_ADD(*bank, (1ULL << PERFMON_PACKET_BITS) + packets);
}

/* Returns the ticks that the call and the gap after it are expected to take. */
PERFMON_INLINE uint64_t perfmon_count_call(const struct perfmon_call *call, uint64_t packets)
{
	struct perfmon_tracker *tracker = call->tracker;

	if (call->kind != PERFMON_TX && PERFMON_UNLIKELY(!packets)) {
		uint64_t *polls = perfmon_bank_of(tracker, &tracker->stages[PERFMON_EMPTY_POLLS]);

		PERFMON_ADD(*polls, 1);
		return PERFMON_LOAD(call->stage->expected.poll);
	}
	perfmon_count_batch(perfmon_bank_of(tracker, call->stage), packets);
	return perfmon_expected_ticks(&call->stage->expected, packets);
}

/* Says where the worker is after a call that nests in no node or burst. */
PERFMON_INLINE void perfmon_move_on(const struct perfmon_call *call, uint64_t packets)
{
	struct perfmon_tracker *tracker = call->tracker;
	union perfmon_place place = { .outer = call->kind == PERFMON_RX ? call->stage->app_node
									: PERFMON_OUTSIDE };

	if (call->kind == PERFMON_TX) {
		PERFMON_STORE(tracker->place.inner, PERFMON_HAS_SENT);
		return;
	}
	if (PERFMON_UNLIKELY(!packets)) {
		bool is_gathering = call->kind == PERFMON_RX && tracker->round_start &&
				    call->stage->node != tracker->round_start;

		place.outer = is_gathering ? tracker->place.outer : PERFMON_EMPTY_POLLS;
	}
	PERFMON_STORE(tracker->place.word, place.word);
}

/*
 * The first half of leaving. A hook that knows the packets beforehand can do it before the call.
 * Returns the expected ticks.
 */
PERFMON_INLINE uint64_t perfmon_charge(const struct perfmon_call *call, uint64_t packets)
{
	struct perfmon_tracker *tracker = call->tracker;
	uint64_t expected = perfmon_count_call(call, packets);

	PERFMON_ADD(tracker->spent, expected);
	if (call->site) {
		tracker->site = call->site;
		tracker->site_cycles = *call->site->host_cycles;
		tracker->site_packets = (uint16_t)packets;
	}
	return expected;
}

PERFMON_INLINE bool perfmon_is_large_batch(const struct perfmon_call *call, uint64_t packets)
{
	return call->is_source && PERFMON_UNLIKELY(packets > call->tracker->recent_largest);
}

/* `packets` is 0 for an empty poll. Returns it, so that a hook need not keep it in a register. */
PERFMON_INLINE uint64_t perfmon_leave(const struct perfmon_call *call, uint64_t packets)
{
	if (perfmon_is_large_batch(call, packets))
		return perfmon_leave_large_batch(call->kind, call->stage, call->site, packets);
	perfmon_charge(call, packets);
	perfmon_move_on(call, packets);
	return packets;
}

/*
 * A short cut for the commonest reason to leave the fast path: the credit ran out, and the interval
 * was no overrun. If this returns true, perfmon_try_enter() is worth another try.
 */
PERFMON_INLINE bool perfmon_try_renew(const struct perfmon_site *site)
{
	struct perfmon_tracker *tracker = perfmon_own_tracker;

	return tracker->credit && tracker->spent >= tracker->credit &&
	       (!site || perfmon_latest_node_was_short(tracker, site, tracker->credit)) &&
	       perfmon_interval_renew(tracker);
}

/* First and last at a boundary, so that our own work there is in no stage's time. */
PERFMON_INLINE void perfmon_stop_clock(struct perfmon_tracker *tracker)
{
	if (tracker->clock_runs)
		tracker->clock_stopped = perfmon_fenced_now();
}

PERFMON_INLINE void perfmon_start_clock(struct perfmon_tracker *tracker)
{
	if (tracker->clock_runs)
		tracker->clock_started = perfmon_fenced_now();
}

PERFMON_INLINE void perfmon_enter_slowly(struct perfmon_call *call)
{
	perfmon_stop_clock(perfmon_own_tracker);
	perfmon_probe_enter(call);
	perfmon_start_clock(call->tracker);
}

PERFMON_INLINE void perfmon_leave_slowly(struct perfmon_call *call, uint64_t packets)
{
	perfmon_stop_clock(call->tracker);
	perfmon_probe_leave(call, packets);
	perfmon_start_clock(call->tracker);
}

/* For a host that needs no code of its own for the usual call. */
PERFMON_INLINE void perfmon_call_begin(struct perfmon_call *call)
{
	call->is_slow = !perfmon_try_enter(call) &&
			!(perfmon_try_renew(call->site) && perfmon_try_enter(call));
	if (PERFMON_UNLIKELY(call->is_slow))
		perfmon_enter_slowly(call);
}

PERFMON_INLINE void perfmon_call_end(struct perfmon_call *call, uint64_t packets)
{
	if (PERFMON_UNLIKELY(call->is_slow))
		perfmon_leave_slowly(call, packets);
	else
		perfmon_leave(call, packets);
}
