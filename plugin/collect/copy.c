/* Copying a probe's sums while its thread runs. docs/concurrency.md says why this never waits. */
#include "collect/internal.h"

#include <stdlib.h>

enum {
	SEQLOCK_ATTEMPTS = 1000,
	BANK_ATTEMPTS = 4
};

/*
 * A worker that lost its CPU while writing would keep `version` odd for long. Its sums are then
 * taken as they are, which puts them out by one batch at most.
 */
static void copy_under_seqlock(const uint64_t *version, const void *from, void *to, size_t words)
{
	for (int attempt = 0; attempt < SEQLOCK_ATTEMPTS; attempt++) {
		uint64_t before = PERFMON_ACQUIRE(*version);

		for (size_t i = 0; i < words; i++)
			((uint64_t *)to)[i] = PERFMON_LOAD(((const uint64_t *)from)[i]);
		__atomic_thread_fence(__ATOMIC_ACQUIRE);
		if (!(before & 1) && before == PERFMON_LOAD(*version))
			return;
	}
}

/* Returns whether the bank differs from the copy that `to` held. */
static bool copy_bank(const struct perfmon_target *target, size_t bank, union perfmon_batches *to)
{
	bool changed = false;

	for (size_t node = 0; node < target->node_count; node++) {
		union perfmon_batches now = {
			.pair = PERFMON_LOAD(
				perfmon_node_stats(&target->probe.stats, node)->banks[bank].pair)
		};

		changed |= now.calls != to[node].calls || now.packets != to[node].packets;
		to[node] = now;
	}
	return changed;
}

/* The counts of all nodes at one instant: that of the swap. Returns `node_count` of them, or NULL.
 */
static union perfmon_batches *copy_counts(struct perfmon_target *target)
{
	union perfmon_batches *counts = calloc(2 * target->node_count, sizeof(*counts));
	size_t in_use = target->probe.period & 1;

	if (!counts)
		return NULL;
	union perfmon_batches *latest = counts + target->node_count;

	copy_bank(target, !in_use, counts);
	perfmon_target_next_round(target, true);
	/* The worker's last stores to the old bank may still be on their way. */
	copy_bank(target, in_use, latest);
	for (int attempt = 0; attempt < BANK_ATTEMPTS && copy_bank(target, in_use, latest);)
		attempt++;
	for (size_t node = 0; node < target->node_count; node++) {
		counts[node].calls += latest[node].calls;
		counts[node].packets += latest[node].packets;
	}
	return counts;
}

static bool copy_histogram(const struct perfmon_time_row *row, struct perfmon_histogram **to)
{
	size_t first = PERFMON_BUCKETS, end = 0;
	int64_t buckets[PERFMON_BUCKETS];
	uint32_t scale;

	do {
		scale = PERFMON_ACQUIRE(row->scale);
		for (size_t i = 0; i < PERFMON_BUCKETS; i++)
			buckets[i] = (int64_t)PERFMON_LOAD(row->histogram[i]) << scale;
	} while (scale != PERFMON_LOAD(row->scale));
	for (size_t i = 0; i < PERFMON_BUCKETS; i++) {
		first = buckets[i] ? PERFMON_MIN(first, i) : first;
		end = buckets[i] ? i + 1 : end;
	}
	return !end || perfmon_histogram_add(to, buckets + first, first, end - first, 1);
}

static bool copy_sums(const struct perfmon_subscription *subscription,
		      const struct perfmon_target *target, size_t node, struct perfmon_view *view)
{
	struct perfmon_shared_group *const *shared =
		subscription->groups[perfmon_target_core(target, subscription)];
	struct perfmon_totals *totals = perfmon_view_row(view, node);
	const struct perfmon_plan *plan = view->plan;

	totals->region_ticks =
		PERFMON_LOAD(perfmon_node_stats(&target->probe.stats, node)->region_ticks);
	totals->refused = PERFMON_LOAD(perfmon_node_stats(&target->probe.stats, node)->refused);
	for (size_t i = 0; i < plan->group_count; i++) {
		if (!shared[i] || !target->groups[shared[i]->id])
			continue;
		const struct perfmon_counter_row *row =
			perfmon_counter_row(&target->groups[shared[i]->id]->group, node);

		copy_under_seqlock(&row->version, &row->sums,
				   perfmon_group_sums(totals, &plan->groups[i]),
				   perfmon_group_sums_words(plan->groups[i].spec.count));
	}
	if (!plan->clock)
		return true;
	const struct perfmon_time_row *row = perfmon_time_row(&target->probe.timing, node);

	copy_under_seqlock(&row->version, &row->sums, perfmon_time_sums(totals, plan),
			   sizeof(row->sums) / sizeof(uint64_t));
	totals->longest = PERFMON_LOAD(row->longest);
	return !view->histograms || copy_histogram(row, &view->histograms[node]);
}

static bool copy_nodes(const struct perfmon_subscription *subscription,
		       struct perfmon_target *target, const union perfmon_batches *counts,
		       bool histograms, struct perfmon_view *view)
{
	const struct perfmon_probe *probe = &target->probe;
	size_t rows = 0;

	view->counts[PERFMON_WALKS] = PERFMON_LOAD(probe->walks);
	view->counts[PERFMON_SLOW_BURSTS] = PERFMON_LOAD(probe->loop.slow_bursts);
	view->counts[PERFMON_OWN_TICKS] = PERFMON_LOAD(probe->timing.own_ticks);
	for (size_t i = 0; i < PERFMON_SIZE_CLASSES; i++)
		view->counts[PERFMON_FIRST_SIZE_CLASS + i] =
			PERFMON_LOAD(probe->timing.stalls.batch_sizes[i]);
	for (size_t i = 0; i < PERFMON_REGION_FAULTS; i++)
		view->counts[PERFMON_FIRST_REGION_FAULT + i] =
			PERFMON_LOAD(probe->regions.faults[i]);
	for (size_t node = 0; node < target->node_count; node++)
		rows = counts[node].calls ? PERFMON_MAX(node + 1, PERFMON_FIRST_NODE) : rows;
	if (!perfmon_view_grow(view, rows, histograms && view->plan->clock))
		return false;
	for (size_t node = 0; node < rows; node++) {
		perfmon_view_row(view, node)->calls = counts[node].calls;
		perfmon_view_row(view, node)->packets = counts[node].packets;
		if ((counts[node].calls || node == PERFMON_OUTSIDE) &&
		    !copy_sums(subscription, target, node, view))
			return false;
	}
	perfmon_cpu_time_read(target, view->plan->clock, view);
	return true;
}

static uint32_t most_every(const struct perfmon_subscription *subscription,
			   const struct perfmon_target *target)
{
	struct perfmon_shared_group *const *shared =
		subscription->groups[perfmon_target_core(target, subscription)];
	uint32_t most = subscription->plan->clock_rate.word
				? PERFMON_LOAD(target->probe.timing.sampler.every)
				: 0;

	for (size_t i = 0; i < PERFMON_MAX_RUN_GROUPS; i++) {
		const struct perfmon_target_group *open =
			shared[i] ? target->groups[shared[i]->id] : NULL;
		uint32_t every = open ? PERFMON_LOAD(open->group.sampler.every) : 0;

		most = PERFMON_MAX(most, every);
	}
	return most;
}

/* By steps, because an index can pass from a source to another node, and the total must only rise.
 */
static void add_brought_in(struct perfmon_target *target, const union perfmon_batches *counts)
{
	for (size_t node = PERFMON_FIRST_NODE; node < target->node_count; node++) {
		union perfmon_batches *before =
			perfmon_node_element(&target->counted, node, sizeof(*before));

		if (perfmon_node(node)->source) {
			target->brought_in.calls += counts[node].calls - before->calls;
			target->brought_in.packets += counts[node].packets - before->packets;
		}
		*before = counts[node];
	}
}

/* It also tells the worker which nodes are sources. */
static struct perfmon_polling look_at_sources(struct perfmon_target *target, size_t record)
{
	struct perfmon_polling polling = {
		true, (uint32_t)record, .rx_burst = PERFMON_LOAD(target->thread->fast.rx_burst),
		.busy_gap = PERFMON_LOAD(target->probe.timing.stalls.gaps_x256[false]) >> 8
	};

	for (size_t node = PERFMON_FIRST_NODE; node < target->node_count; node++) {
		struct perfmon_node_stats *stats = perfmon_node_stats(&target->probe.stats, node);
		bool is_source = perfmon_node(node)->source;

		if (stats->is_source != is_source)
			PERFMON_STORE(stats->is_source, is_source);
		if (!is_source || !perfmon_node(node)->users || !PERFMON_LOAD(stats->round))
			continue;
		polling.sources++;
		polling.largest = PERFMON_MAX(polling.largest, PERFMON_LOAD(stats->largest));
	}
	return polling;
}

bool perfmon_copy_thread(struct perfmon_subscription *subscription, size_t record, bool histograms,
			 struct perfmon_snapshot *snapshot)
{
	struct perfmon_target *target = perfmon_targets[record];
	bool by_node = subscription->plan->type == PERFMON_TYPE_NODE;

	if (!target || target->is_spare || !(by_node || subscription->threads[record]))
		return true;
	struct perfmon_view view = {
		*perfmon_thread_name(record), true, PERFMON_ROW_NODE,
		&subscription->plan->cores[perfmon_target_core(target, subscription)]
	};
	union perfmon_batches *counts = copy_counts(target);
	bool copied =
		counts && (by_node ? copy_nodes(subscription, target, counts, histograms, &view)
				   : perfmon_unit_copy(subscription->threads[record], &view));

	if (counts)
		add_brought_in(target, counts);
	if (subscription->stall_threshold && snapshot != &subscription->ended)
		view.polling = look_at_sources(target, record);
	view.brought_in.calls = target->brought_in.calls;
	view.brought_in.packets = target->brought_in.packets;
	free(counts);
	if (!copied) {
		perfmon_view_free(&view);
		return false;
	}
	if (!by_node) {
		perfmon_view_row(&view, 0)->calls = view.brought_in.calls;
		perfmon_view_row(&view, 0)->packets = view.brought_in.packets;
	}
	snapshot->most_every = PERFMON_MAX(snapshot->most_every, most_every(subscription, target));
	snapshot->sample_overhead =
		PERFMON_MAX(snapshot->sample_overhead,
			    PERFMON_LOAD(target->probe.timing.overhead_x256) / 256.0);
	return perfmon_snapshot_take_view(snapshot, &view);
}
