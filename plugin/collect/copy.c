/* Making a thread's view for a snapshot. */
#include "collect/internal.h"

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

static void copy_groups(const struct perfmon_subscription *subscription,
			const struct perfmon_target *target, size_t stage,
			const struct perfmon_plan *plan, struct perfmon_totals *totals)
{
	struct perfmon_shared_group *const *shared =
		subscription->groups[perfmon_target_core(target, subscription)];

	for (size_t i = 0; i < plan->group_count && stage < target->probe.row_count; i++) {
		if (!shared[i] || !target->groups[shared[i]->id])
			continue;
		const struct perfmon_counter_row *row =
			perfmon_counter_row(&target->groups[shared[i]->id]->group, stage);

		perfmon_copy_under_seqlock(&row->version, &row->sums,
					   perfmon_group_sums(totals, &plan->groups[i]),
					   perfmon_group_sums_words(plan->groups[i].spec.count));
	}
}

/* The worker has the samples, and the engine the long calls. */
static bool copy_times(const struct perfmon_target *target, size_t stage, struct perfmon_view *view)
{
	const struct perfmon_time_row *row = perfmon_target_time_row(target, stage);
	const struct perfmon_stage_notes *notes = &target->notes[stage];
	const struct perfmon_histogram *long_times = notes->long_times;
	size_t node = target->tracker->stages[stage].node;
	struct perfmon_totals *totals = perfmon_view_row(view, node);

	*perfmon_time_sums(totals, view->plan) =
		(struct perfmon_time_sums){ .long_calls = notes->long_calls,
					    .samples = perfmon_target_samples(target, stage) };
	totals->longest = notes->longest;
	if (row && PERFMON_ACQUIRE(row->longest_epoch) == target->tracker->settings.maxima_epoch)
		totals->longest = PERFMON_MAX(notes->longest, PERFMON_LOAD(row->longest));
	if (!view->histograms)
		return true;
	if (row && !copy_histogram(row, &view->histograms[node]))
		return false;
	return !long_times || perfmon_histogram_add(&view->histograms[node], long_times->buckets,
						    long_times->first, long_times->count, 1);
}

static bool copy_stage(const struct perfmon_subscription *subscription,
		       const struct perfmon_target *target, size_t stage, struct perfmon_view *view)
{
	const struct perfmon_stage *counts = &target->tracker->stages[stage];
	struct perfmon_totals *totals = perfmon_view_add_row(view, counts->node);

	if (!totals)
		return false;
	totals->calls = target->notes[stage].total.calls;
	totals->packets = target->notes[stage].total.packets;
	totals->region_ticks =
		PERFMON_LOAD(counts->region_ticks) - target->notes[stage].earlier_region_ticks;
	totals->refused = PERFMON_LOAD(counts->refused) - target->notes[stage].earlier_refused;
	copy_groups(subscription, target, stage, view->plan, totals);
	return !view->plan->clock || copy_times(target, stage, view);
}

static bool copy_stages(const struct perfmon_subscription *subscription,
			struct perfmon_target *target, bool histograms, struct perfmon_view *view)
{
	const struct perfmon_tracker *tracker = target->tracker;
	size_t rows = 0;

	view->counts[PERFMON_WALKS] = PERFMON_LOAD(tracker->walks) - target->earlier_walks;
	view->counts[PERFMON_OWN_TICKS] = PERFMON_LOAD(tracker->own_ticks);
	view->counts[PERFMON_IDLE_OWN_TICKS] = PERFMON_LOAD(tracker->idle_own_ticks);
	for (size_t i = 0; i < PERFMON_SIZE_CLASSES; i++)
		view->counts[PERFMON_FIRST_SIZE_CLASS + i] = PERFMON_LOAD(tracker->batch_sizes[i]);
	for (size_t i = 0; i < PERFMON_REGION_FAULTS; i++)
		view->counts[PERFMON_FIRST_REGION_FAULT + i] =
			PERFMON_LOAD(target->probe.regions.faults[i]);
	for (size_t stage = 0; stage < target->stage_count; stage++) {
		size_t end = PERFMON_MAX(tracker->stages[stage].node + 1, PERFMON_FIRST_NODE);

		rows = target->notes[stage].total.calls ? PERFMON_MAX(rows, end) : rows;
	}
	if (!perfmon_view_grow(view, rows, histograms && view->plan->clock))
		return false;
	if (rows && !perfmon_view_reserve(view, target->stage_count + 1))
		return false;
	for (size_t stage = 0; rows && stage < target->stage_count; stage++)
		if ((target->notes[stage].total.calls || stage == PERFMON_OUTSIDE) &&
		    !copy_stage(subscription, target, stage, view))
			return false;
	perfmon_cpu_time_read(target, view->plan->clock, view);
	return true;
}

static uint32_t most_every(const struct perfmon_subscription *subscription,
			   const struct perfmon_target *target)
{
	struct perfmon_shared_group *const *shared =
		subscription->groups[perfmon_target_core(target, subscription)];
	uint32_t most = subscription->plan->clock_rate.word
				? PERFMON_LOAD(target->probe.clock_sampler.every)
				: 0;

	for (size_t i = 0; i < PERFMON_MAX_RUN_GROUPS; i++) {
		const struct perfmon_target_group *open =
			shared[i] ? target->groups[shared[i]->id] : NULL;
		uint32_t every = open ? PERFMON_LOAD(open->group.sampler.every) : 0;

		most = PERFMON_MAX(most, every);
	}
	return most;
}

static struct perfmon_polling look_at_sources(const struct perfmon_target *target, size_t record)
{
	struct perfmon_polling polling = { true, (uint32_t)record,
					   .rx_burst = PERFMON_LOAD(target->tracker->rx_burst) };

	for (size_t stage = PERFMON_FIRST_NODE; stage < target->stage_count; stage++) {
		const struct perfmon_stage *source = &target->tracker->stages[stage];

		if (!perfmon_is_polled(target, stage))
			continue;
		polling.sources++;
		polling.largest = PERFMON_MAX(polling.largest, PERFMON_LOAD(source->largest));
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

	if (!perfmon_target_follow(target))
		return false;
	perfmon_target_count(target, true);
	bool copied = by_node ? copy_stages(subscription, target, histograms, &view)
			      : perfmon_unit_copy(subscription->threads[record], &view);

	view.has_bursts = by_node && PERFMON_LOAD(target->tracker->has_bursts);
	view.only_sends = perfmon_target_habits(target).only_sends;
	view.is_generator = target->tracker->settings.is_generator;
	if (subscription->stall_threshold && snapshot != &subscription->ended)
		view.polling = look_at_sources(target, record);
	view.brought_in.calls = target->brought_in.calls;
	view.brought_in.packets = target->brought_in.packets;
	if (!copied) {
		perfmon_view_free(&view);
		return false;
	}
	if (!by_node) {
		perfmon_view_row(&view, 0)->calls = view.brought_in.calls;
		perfmon_view_row(&view, 0)->packets = view.brought_in.packets;
	}
	snapshot->most_every = PERFMON_MAX(snapshot->most_every, most_every(subscription, target));
	snapshot->sample_overhead = PERFMON_MAX(
		snapshot->sample_overhead, PERFMON_LOAD(target->tracker->overhead_x256) / 256.0);
	return perfmon_snapshot_take_view(snapshot, &view);
}
