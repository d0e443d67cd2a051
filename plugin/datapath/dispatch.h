/*
 * What a host's hook does around a node. It is all inline, and the usual call only counts:
 *
 *	struct perfmon_call call;
 *
 *	perfmon_call_begin(&call, instance, mode, starts_walk);
 *	packets = original(...);
 *	perfmon_call_end(&call, packets);
 */
#pragma once

#include "base/clock.h"
#include "datapath/context_log.h"
#include "datapath/probe.h"
#include "datapath/thread.h"

/* What hooks must do. Pass it as a constant, so that the rest is compiled away. */
enum perfmon_hook_mode {
	PERFMON_HOOK_PROBE = 1 << 0,	/* count and measure */
	PERFMON_HOOK_COUNTERS = 1 << 1, /* a hint: every walk reads counters */
	PERFMON_HOOK_PROFILE = 1 << 2,	/* tell the profile which node is running */
};

/* For a hook that serves the profile: without a frame pointer, call chains would end in it. */
#define PERFMON_KEEP_FRAME_POINTER() __asm__ volatile("" ::"r"(__builtin_frame_address(0)))

struct perfmon_call {
	struct perfmon_rcu_read section;
	struct perfmon_probe *probe;
	struct perfmon_context_log *context_log;
	enum perfmon_call_kind kind;
	uint32_t node;
	unsigned mode;
};

/* Whether a call can take the fast path. If so, it has become the pending call. */
PERFMON_INLINE bool perfmon_call_try_fast(struct perfmon_probe *probe,
					  struct perfmon_instance *instance,
					  const struct perfmon_node_stats *stats, uint32_t period)
{
	return PERFMON_LIKELY(probe->fast_graph == PERFMON_LOAD(instance->graph)) &&
	       PERFMON_LIKELY(stats->period == period) &&
	       perfmon_timing_try_begin(&probe->timing, instance);
}

PERFMON_INLINE void perfmon_call_set_packets(struct perfmon_probe *probe,
					     const struct perfmon_node_stats *stats,
					     uint64_t packets)
{
	probe->timing.pending_packets = (uint32_t)packets;
	probe->timing.pending_long_above = stats->long_above;
}

/*
 * All that a node inside a walk needs, if its packets are known beforehand. If this returns true,
 * the hook can jump to the node. If not, nothing has been done.
 */
PERFMON_INLINE bool perfmon_call_count(struct perfmon_instance *instance, uint64_t packets)
{
	struct perfmon_rcu_read section;
	bool counted = false;

	if (!perfmon_rcu_try_read(&section))
		return false;
	struct perfmon_probe *probe = PERFMON_ACQUIRE(section.thread->probe);

	if (PERFMON_LIKELY(probe && packets && !probe->counters.group)) {
		struct perfmon_node_stats *stats =
			perfmon_node_stats(&probe->stats, PERFMON_ACQUIRE(instance->node));
		uint32_t period = PERFMON_LOAD(probe->period);

		counted = perfmon_call_try_fast(probe, instance, stats, period);
		if (PERFMON_LIKELY(counted)) {
			perfmon_call_set_packets(probe, stats, packets);
			perfmon_count_batch(stats, period, packets);
		}
	}
	perfmon_rcu_read_end(&section);
	return counted;
}

/* Draws for a new walk. True if it is no sample, and the clock need not be read. */
PERFMON_INLINE bool perfmon_call_skips_walk(struct perfmon_probe *probe)
{
	PERFMON_ADD(probe->walks, 1);
	return PERFMON_LIKELY(perfmon_draw(&probe->random) >= probe->threshold) &&
	       PERFMON_LIKELY(probe->timing.explained <= probe->timing.allowance);
}

/* Whether the call needs counters and nothing else. A new walk must also look at the settings. */
PERFMON_INLINE bool perfmon_call_only_reads(const struct perfmon_probe *probe, bool starts_walk)
{
	if (starts_walk)
		return probe->counters_only && probe->group_reads_all &&
		       probe->seen_period == PERFMON_LOAD(probe->period);
	return probe->counters_only &&
	       probe->group_generation == PERFMON_LOAD(probe->wanted_generation);
}

PERFMON_INLINE enum perfmon_call_kind perfmon_call_choose(struct perfmon_probe *probe,
							  struct perfmon_instance *instance,
							  uint32_t node, bool starts_walk)
{
	enum perfmon_call_kind kind = PERFMON_CALL_HOST_TIMED;

	if (starts_walk && !perfmon_call_skips_walk(probe))
		return perfmon_probe_begin(probe, instance, starts_walk);
	if (perfmon_call_only_reads(probe, starts_walk))
		kind = PERFMON_CALL_UNTIMED;
	else if (!perfmon_call_try_fast(probe, instance, perfmon_node_stats(&probe->stats, node),
					PERFMON_LOAD(probe->period)))
		return perfmon_probe_begin(probe, instance, starts_walk);
	if (probe->counters.group)
		perfmon_counters_begin(&probe->counters, starts_walk);
	return kind;
}

/* `starts_walk` marks the first node of each turn of the dataplane's loop. */
PERFMON_INLINE void perfmon_call_begin(struct perfmon_call *call, struct perfmon_instance *instance,
				       unsigned mode, bool starts_walk)
{
	bool outermost = perfmon_rcu_read_begin(&call->section);
	struct perfmon_thread *thread = call->section.thread;

	call->mode = mode;
	call->node = PERFMON_ACQUIRE(instance->node);
	call->probe = mode & PERFMON_HOOK_PROBE ? PERFMON_ACQUIRE(thread->probe) : NULL;
	call->context_log = mode & PERFMON_HOOK_PROFILE && outermost
				    ? PERFMON_ACQUIRE(thread->context_log)
				    : NULL;
	call->kind = outermost ? PERFMON_CALL_UNTIMED : PERFMON_CALL_NESTED;
	if (call->context_log)
		perfmon_context_log_enter_node(call->context_log, call->node);
	if (call->probe && outermost)
		call->kind = perfmon_call_choose(call->probe, instance, call->node, starts_walk);
	if (PERFMON_UNLIKELY(call->kind == PERFMON_CALL_FENCED))
		call->probe->timing.call.start = perfmon_fenced_ticks();
}

/*
 * A cheaper perfmon_call_begin() for a node inside a walk, whose counters start from the reading
 * that ended the last node. If this returns false, nothing has been done.
 */
PERFMON_INLINE bool perfmon_call_try_chain(struct perfmon_call *call,
					   const struct perfmon_instance *instance)
{
	*call = (struct perfmon_call){ .kind = PERFMON_CALL_UNTIMED, .mode = PERFMON_HOOK_PROBE };
	if (!perfmon_rcu_try_read(&call->section))
		return false;
	call->node = PERFMON_ACQUIRE(instance->node);
	call->probe = PERFMON_ACQUIRE(call->section.thread->probe);
	if (PERFMON_LIKELY(call->probe && perfmon_call_only_reads(call->probe, false) &&
			   call->probe->counters.gap == PERFMON_NO_GAP))
		return true;
	perfmon_rcu_read_end(&call->section);
	return false;
}

PERFMON_INLINE void perfmon_call_finish(const struct perfmon_call *call, uint64_t packets,
					uint64_t end)
{
	struct perfmon_probe *probe = call->probe;
	size_t node = packets ? call->node : PERFMON_EMPTY_POLLS;

	if (PERFMON_UNLIKELY(call->kind > PERFMON_CALL_HOST_TIMED))
		perfmon_probe_end(probe, call->kind, node, packets, end);
	else if (probe->counters.group)
		probe->counters.end_node(&probe->counters, node, packets);
	struct perfmon_node_stats *stats = perfmon_node_stats(&probe->stats, node);
	uint32_t period = PERFMON_LOAD(probe->period);

	perfmon_count_batch(stats, period, packets);
	if (call->kind != PERFMON_CALL_HOST_TIMED)
		return;
	perfmon_call_set_packets(probe, stats, packets);
	/* An idle source's samples are all empty polls, so one batch in each period is added. */
	if (PERFMON_UNLIKELY(stats->batch_period != period) && packets) {
		stats->batch_period = period;
		probe->timing.pending_long_above = 0;
	}
}

/* `packets` is 0 for an empty poll. */
PERFMON_INLINE void perfmon_call_end(const struct perfmon_call *call, uint64_t packets)
{
	uint64_t end =
		PERFMON_UNLIKELY(call->kind == PERFMON_CALL_FENCED) ? perfmon_fenced_ticks() : 0;

	if (PERFMON_LIKELY(call->probe))
		perfmon_call_finish(call, packets, end);
	else if (call->mode & PERFMON_HOOK_PROBE && packets)
		__atomic_add_fetch(&call->section.thread->missed_batches, 1, __ATOMIC_RELAXED);
	if (call->context_log)
		perfmon_context_log_leave_node(call->context_log);
	if (PERFMON_LIKELY(call->kind != PERFMON_CALL_NESTED))
		perfmon_rcu_read_end(&call->section);
}
