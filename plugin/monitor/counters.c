#include "monitor/counters.h"

#include "base/text.h"

#include <math.h>

const double perfmon_stall_bounds[] = { 0.0003, 0.001, 0.003, 0.01, 0.1, 1 };
const double perfmon_batch_bounds[] = { 300, 1000, 3000, 1e4, 3e4, 1e5, 1e6, 1e7 };

static size_t bucket_of(double value, const double *bounds, size_t count)
{
	size_t bucket = 0;

	while (bucket < count && value > bounds[bucket])
		bucket++;
	return bucket;
}

/* Each entry starts with its name. */
static void *entry_named(void *entries, size_t size, size_t room, size_t *count, const char *name)
{
	char *entry = entries;

	for (size_t i = 0; i < *count; i++, entry += size)
		if (i == room - 1 || !strcmp(entry, name))
			return entry;
	perfmon_copy_text(entry, PERFMON_NAME_SIZE, ++*count == room ? "(other)" : name);
	return entry;
}

#define ENTRY_NAMED(list, count, name)                                                             \
	((__typeof__(&(list)[0]))entry_named(list, sizeof((list)[0]), PERFMON_COUNT_OF(list),      \
					     &(count), name))

void perfmon_count_stall(struct perfmon_monitor_counters *counters,
			 const struct perfmon_stall *stall)
{
	struct perfmon_cause_counters *cause = &counters->causes[stall->cause];

	ENTRY_NAMED(counters->workers, counters->worker_count, stall->thread.name)
		->stalls[stall->cause]++;
	cause->seconds += stall->seconds;
	cause->stalls[bucket_of(stall->seconds, perfmon_stall_bounds, PERFMON_STALL_BOUNDS)]++;
}

void perfmon_count_load(struct perfmon_monitor_counters *counters, const struct perfmon_load *load,
			double seconds)
{
	struct perfmon_worker_counters *worker =
		ENTRY_NAMED(counters->workers, counters->worker_count, load->thread.name);

	worker->packets += fmax(0, round(load->packets_per_second * seconds));
	worker->busy += fmax(0, load->busy * seconds);
	worker->idle += fmax(0, load->idle * seconds);
	worker->off_cpu += fmax(0, load->off_cpu * seconds);
}

/* The longest batches were all timed. The samples below them are scaled to stand for the others. */
static void add_batches(struct perfmon_node_counters *node, const struct perfmon_histogram *times,
			double calls, double long_calls)
{
	double sampled = -long_calls;

	for (size_t i = 0; i < times->count; i++)
		sampled += fmax(0, (double)times->buckets[i]);
	double scale = sampled > 0 ? fmax(0, calls - long_calls) / sampled : 0;

	for (size_t i = times->count; i--;) {
		double all = fmax(0, (double)times->buckets[i]), exact = fmin(all, long_calls),
		       middle = (perfmon_bucket_start(times->first + i) +
				 perfmon_bucket_start(times->first + i + 1)) /
				2;

		long_calls -= exact;
		node->batches[bucket_of(middle, perfmon_batch_bounds, PERFMON_BATCH_BOUNDS)] +=
			exact + (all - exact) * scale;
	}
}

/* False if none of its new calls was timed. They then wait for the next time. */
static bool add_node(struct perfmon_monitor_counters *counters, const struct perfmon_view *added,
		     size_t index)
{
	const struct perfmon_totals *row = perfmon_view_row(added, index);
	const struct perfmon_time_sums *time = perfmon_time_sums(row, added->plan);
	const struct perfmon_node *node = perfmon_node(index);
	char name[PERFMON_NAME_SIZE];

	if (!node->exists || node->kind != PERFMON_ROW_NODE)
		return true;
	bool lacks_sample = perfmon_timed_calls(time) == time->long_calls.calls &&
			    row->calls > time->long_calls.calls;

	if (!row->calls || !added->histograms || !added->histograms[index] || lacks_sample)
		return false;
	perfmon_copy_text(name, node->parent_length ? node->parent_length + 1U : sizeof(name),
			  node->name);
	struct perfmon_node_counters *sums =
		ENTRY_NAMED(counters->nodes, counters->node_count, name);

	sums->packets += (double)row->packets;
	sums->ticks += (double)time->estimate;
	add_batches(sums, added->histograms[index], (double)row->calls,
		    (double)time->long_calls.calls);
	return true;
}

bool perfmon_count_nodes(struct perfmon_monitor_counters *counters, struct perfmon_snapshot *now,
			 bool is_first)
{
	/* From here on, `now` holds only what has not been counted yet. */
	bool added = perfmon_snapshot_add_up(now, false) &&
		     perfmon_snapshot_add(now, &counters->counted, -1, true);

	for (size_t i = 0; added && !is_first && i < now->view_count; i++) {
		struct perfmon_view *view = &now->views[i];

		perfmon_view_estimate(view);
		for (size_t row = PERFMON_FIRST_NODE; row < view->row_count; row++)
			if (view->places[row] && !add_node(counters, view, row))
				perfmon_view_clear_row(view, row);
	}
	added = added && perfmon_snapshot_add(&counters->counted, now, 1, true);
	perfmon_snapshot_free(now);
	return added;
}
