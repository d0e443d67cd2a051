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
	PERFMON_HOOK_MONITOR = 1 << 3,	/* bursts must also watch for stalls */
};

/* For a hook that serves the profile: perfmonctl can then unwind it even without our file. */
#define PERFMON_KEEP_FRAME_POINTER() __asm__ volatile("" ::"r"(__builtin_frame_address(0)))

struct perfmon_call {
	struct perfmon_rcu_read section;
	struct perfmon_instance *instance;
	struct perfmon_probe *probe;
	struct perfmon_context_log *context_log;
	enum perfmon_call_kind kind;
	uint32_t node;
	unsigned mode;
	struct perfmon_span nested;
};

PERFMON_INLINE bool perfmon_next_walk_is_drawn(const struct perfmon_probe *probe)
{
	uint64_t random = probe->random;

	return perfmon_draw(&random) < probe->threshold;
}

/* Whether the next walk is no sample, and the clock need not be read before it. */
PERFMON_INLINE bool perfmon_next_walk_is_plain(const struct perfmon_probe *probe)
{
	return PERFMON_LIKELY(!perfmon_next_walk_is_drawn(probe)) &&
	       PERFMON_LIKELY(probe->timing.fast->short_ticks <= probe->timing.stretch);
}

PERFMON_INLINE void perfmon_count_walk(struct perfmon_probe *probe)
{
	perfmon_draw(&probe->random);
	PERFMON_ADD(probe->walks, 1);
}

/* Whether the call needs counters and nothing else. A new walk must also look at the settings. */
PERFMON_INLINE bool perfmon_call_only_reads(const struct perfmon_probe *probe, bool starts_walk)
{
	if (starts_walk)
		return probe->counters_only && probe->usual_groups &&
		       probe->seen_period == PERFMON_LOAD(probe->period);
	return probe->counters_only &&
	       probe->group_generation == PERFMON_LOAD(probe->wanted_generation);
}

PERFMON_INLINE enum perfmon_call_kind perfmon_call_choose(struct perfmon_probe *probe,
							  struct perfmon_instance *instance,
							  bool starts_walk)
{
	bool plain = !starts_walk || perfmon_next_walk_is_plain(probe);

	if (starts_walk)
		perfmon_count_walk(probe);
	if (plain && perfmon_call_only_reads(probe, starts_walk))
		return PERFMON_CALL_UNTIMED;
	if (plain && probe->seen_period == PERFMON_LOAD(probe->period) &&
	    perfmon_fast_path_try(probe->timing.fast, probe->key, instance))
		return PERFMON_CALL_HOST_TIMED;
	return perfmon_probe_begin(probe, instance, starts_walk);
}

/* `starts_walk` marks the first node of each turn of the dataplane's loop. */
PERFMON_INLINE void perfmon_call_begin(struct perfmon_call *call, struct perfmon_instance *instance,
				       unsigned mode, bool starts_walk)
{
	bool outermost = perfmon_rcu_read_begin(&call->section);
	struct perfmon_thread *thread = call->section.thread;

	call->mode = mode;
	call->instance = instance;
	call->nested = (struct perfmon_span){ 0 };
	call->node = PERFMON_ACQUIRE(instance->node);
	call->probe = mode & PERFMON_HOOK_PROBE ? PERFMON_ACQUIRE(thread->probe) : NULL;
	call->context_log = mode & PERFMON_HOOK_PROFILE && outermost
				    ? PERFMON_ACQUIRE(thread->context_log)
				    : NULL;
	call->kind = outermost ? PERFMON_CALL_UNTIMED : PERFMON_CALL_NESTED;
	if (call->context_log)
		perfmon_context_log_enter_node(call->context_log, call->node);
	if (call->probe && outermost) {
		call->kind = perfmon_call_choose(call->probe, instance, starts_walk);
		/* Last, so that the node's counts do not depend on which path was taken. */
		perfmon_probe_read_before(call->probe, starts_walk);
	} else if (call->probe) {
		call->nested = perfmon_probe_begin_nested(call->probe);
	}
	if (PERFMON_UNLIKELY(call->kind == PERFMON_CALL_FENCED))
		call->probe->timing.call.start = perfmon_fenced_ticks();
}

PERFMON_INLINE void perfmon_call_finish(const struct perfmon_call *call, uint64_t packets,
					uint64_t end)
{
	struct perfmon_probe *probe = call->probe;
	size_t node = packets ? call->node : PERFMON_EMPTY_POLLS;

	if (PERFMON_UNLIKELY(call->kind == PERFMON_CALL_NESTED))
		perfmon_probe_end_nested(probe, call->nested, node, packets);
	else if (PERFMON_UNLIKELY(call->kind > PERFMON_CALL_HOST_TIMED))
		perfmon_probe_end(probe, call->instance, call->kind, node, packets, end);
	else
		perfmon_probe_read_after(probe, node, packets);
	struct perfmon_node_stats *stats = perfmon_node_stats(&probe->stats, node);
	/*
	 * The period changes just before the key is cleared, and until then other nodes go by the
	 * key. A walk that reads counters has no key.
	 */
	uint64_t key = call->kind == PERFMON_CALL_UNTIMED
			       ? 0
			       : PERFMON_LOAD(call->section.thread->fast.key);

	perfmon_count_batch(
		perfmon_bank(stats, key ? key >> PERFMON_GRAPH_BITS : PERFMON_LOAD(probe->period)),
		packets);
	if (call->kind != PERFMON_CALL_HOST_TIMED)
		return;
	call->instance->packets = (uint32_t)packets;
	call->instance->long_above = stats->long_above;
	/* A source's samples may all be empty polls. Its first batch in a round is then taken as
	 * one. */
	if (PERFMON_UNLIKELY(stats->batch_round != probe->seen_round) && packets) {
		stats->batch_round = probe->seen_round;
		call->instance->long_above = 0;
	}
	if (PERFMON_UNLIKELY(packets > stats->largest_in_round))
		perfmon_probe_sample_large_batch(probe, call->instance);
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
	if (call->context_log) {
		perfmon_context_log_count(call->context_log, call->node, packets);
		perfmon_context_log_leave_node(call->context_log);
	}
	if (PERFMON_LIKELY(call->kind != PERFMON_CALL_NESTED))
		perfmon_rcu_read_end(&call->section);
}

/*
 * Shortcuts for the usual calls; all but the last are for mode PERFMON_HOOK_PROBE. Each does what
 * the pair above would, in fewer instructions. If one returns false, it has done nothing: use the
 * pair.
 */

/* A node inside a walk, whose packets are known beforehand. The hook can then jump to the node. */
PERFMON_INLINE bool perfmon_call_try_count(struct perfmon_instance *instance, uint64_t packets)
{
	struct perfmon_thread *thread = perfmon_rcu_leaf_begin();
	bool counts =
		PERFMON_LIKELY(packets) &&
		perfmon_fast_path_try(&thread->fast, PERFMON_LOAD(thread->fast.key), instance);

	if (counts) {
		instance->packets = (uint32_t)packets;
		perfmon_count_batch(instance->bank, packets);
	}
	perfmon_rcu_leaf_end(thread);
	return counts;
}

/* Starts the read section for the next two. If it returns true, `probe` may still be NULL. */
PERFMON_INLINE bool perfmon_call_try_open(struct perfmon_call *call,
					  struct perfmon_instance *instance,
					  enum perfmon_call_kind kind)
{
	*call = (struct perfmon_call){ .instance = instance,
				       .kind = kind,
				       .mode = PERFMON_HOOK_PROBE };
	if (!perfmon_rcu_try_read(&call->section))
		return false;
	call->node = PERFMON_ACQUIRE(instance->node);
	call->probe = PERFMON_ACQUIRE(call->section.thread->probe);
	return true;
}

/* In place of perfmon_call_begin(), for a source in a walk that is not measured. */
PERFMON_INLINE bool perfmon_call_try_source(struct perfmon_call *call,
					    struct perfmon_instance *instance, bool starts_walk)
{
	if (!perfmon_call_try_open(call, instance, PERFMON_CALL_HOST_TIMED))
		return false;
	struct perfmon_fast_path *fast = &call->section.thread->fast;
	struct perfmon_probe *probe = call->probe;

	if (PERFMON_UNLIKELY(!probe || (starts_walk && !perfmon_next_walk_is_plain(probe)) ||
			     !perfmon_fast_path_try(fast, PERFMON_LOAD(fast->key), instance))) {
		perfmon_rcu_read_end(&call->section);
		return false;
	}
	if (starts_walk)
		perfmon_count_walk(probe);
	return true;
}

/* The same, for a node whose counters start from the reading that ended the last one. */
PERFMON_INLINE bool perfmon_call_try_chain(struct perfmon_call *call,
					   struct perfmon_instance *instance)
{
	if (!perfmon_call_try_open(call, instance, PERFMON_CALL_UNTIMED))
		return false;
	if (PERFMON_LIKELY(call->probe && perfmon_call_only_reads(call->probe, false) &&
			   call->probe->counters[PERFMON_ON_PMU].gap_row == PERFMON_NO_GAP))
		return true;
	perfmon_rcu_read_end(&call->section);
	return false;
}

/* In place of perfmon_call_begin(), in mode PERFMON_HOOK_PROFILE, if no sample has come. */
PERFMON_INLINE bool perfmon_call_try_profile(struct perfmon_call *call,
					     struct perfmon_instance *instance)
{
	*call = (struct perfmon_call){ .kind = PERFMON_CALL_UNTIMED, .mode = PERFMON_HOOK_PROFILE };
	if (!perfmon_rcu_try_read(&call->section))
		return false;
	call->node = PERFMON_ACQUIRE(instance->node);
	call->context_log = PERFMON_ACQUIRE(call->section.thread->context_log);
	if (PERFMON_UNLIKELY(!call->context_log ||
			     perfmon_context_log_is_behind(call->context_log))) {
		perfmon_rcu_read_end(&call->section);
		return false;
	}
	perfmon_context_log_set_node(call->context_log, call->node);
	return true;
}
