/* Going through the rows of a snapshot. */
#include "stats/figures.h"

#include "base/text.h"

#include <math.h>

/* A saturated worker finds packets in nearly every walk, and mostly stays awake. */
static const double SATURATED_FULL_WALKS = 0.95, SATURATED_AWAKE = 0.5;

static double bucket_start(size_t bucket)
{
	uint32_t bits = (uint32_t)(bucket + PERFMON_FIRST_BUCKET_BITS) << 20;
	float start;

	memcpy(&start, &bits, sizeof(start));
	return start - PERFMON_BUCKET_BIAS;
}

/*
 * The time that a share of the batches stay under, or NaN. The histogram has all long calls, at its
 * top, and below them samples that stand for the `usual` others, however many or few those are.
 */
static double quantile(const struct perfmon_histogram *histogram, double share, double usual,
		       double long_calls)
{
	double rank = share * (usual + long_calls), sampled = -long_calls, below = 0;

	for (size_t i = 0; i < histogram->count; i++)
		sampled += fmax(0, (double)histogram->buckets[i]);
	if (sampled > 0)
		rank = rank < usual ? rank / usual * sampled : sampled + rank - usual;
	else
		rank = share * (sampled + long_calls);
	for (size_t i = 0; i < histogram->count; i++) {
		double calls = fmax(0, (double)histogram->buckets[i]);
		size_t bucket = histogram->first + i;

		/* The last bucket has no upper end. */
		if (calls > 0 && below + calls >= rank && bucket < PERFMON_BUCKETS - 1)
			return bucket_start(bucket) +
			       (bucket_start(bucket + 1) - bucket_start(bucket)) * (rank - below) /
				       calls;
		below += calls;
	}
	return NAN;
}

static void find_quantiles(struct perfmon_row *row, const struct perfmon_histogram *histogram)
{
	row->p50 = row->p99 = row->longest = NAN;
	if (!histogram || !perfmon_timed_calls(perfmon_time_sums(row->totals, row->view->plan)))
		return;
	double long_calls = (double)perfmon_time_sums(row->totals, row->view->plan)->full.calls;
	double usual = fmax(0, (double)row->totals->calls - long_calls);
	double p50 = quantile(histogram, 0.5, usual, long_calls);
	double p99 = quantile(histogram, 0.99, usual, long_calls);

	row->longest = (double)row->totals->longest;
	row->p50 = isnan(p50) ? NAN : fmin(row->longest, p50);
	row->p99 = isnan(p99) ? NAN : fmin(row->longest, p99);
}

/* A walk may have batches of several sources, so this is the fewest walks that can have had any. */
static uint64_t calls_of_busiest_source(const struct perfmon_view *view)
{
	uint64_t most = 0;

	for (size_t node = PERFMON_FIRST_NODE; node < view->row_count; node++)
		if (perfmon_node(node)->source)
			most = PERFMON_MAX(most, perfmon_view_row(view, node)->calls);
	return most;
}

static void find_idleness(struct perfmon_row *row)
{
	const uint64_t *counts = row->view->counts;
	double elapsed = (double)counts[PERFMON_ELAPSED];
	double waiting = fmax(0, (double)(int64_t)counts[PERFMON_WAITING_TICKS]);
	double asleep = (double)(int64_t)counts[PERFMON_OFF_CPU] - waiting;

	row->waiting_share = row->view->plan->clock ? waiting / elapsed : NAN;
	row->saturated = counts[PERFMON_WALKS] &&
			 (double)calls_of_busiest_source(row->view) >=
				 SATURATED_FULL_WALKS * (double)counts[PERFMON_WALKS] &&
			 elapsed - asleep >= SATURATED_AWAKE * elapsed;
}

static bool has_row(const struct perfmon_view *view, size_t node)
{
	if (perfmon_node(node)->kind != PERFMON_ROW_OUTSIDE)
		return perfmon_view_row(view, node)->calls;
	return node == PERFMON_OUTSIDE || view->plan->clock;
}

void perfmon_rows_of_view(const struct perfmon_row_walk *walk, size_t index)
{
	const struct perfmon_view *view = &walk->snapshot->views[index];
	struct perfmon_row row = { .view = view, .p50 = NAN, .p99 = NAN, .longest = NAN };

	if (view->kind == PERFMON_ROW_NODE && !perfmon_view_has_calls(view))
		return;
	row.thinned =
		walk->run->every != 1 || walk->run->takes_slices || walk->snapshot->lent_slices;
	row.workers = walk->snapshot->workers;
	row.load_share = (double)view->brought_in.packets / (double)walk->snapshot->packets;
	find_idleness(&row);
	if (view->kind != PERFMON_ROW_NODE) {
		row.totals = perfmon_view_row(view, 0);
		walk->on_row(walk->context, &row);
		return;
	}
	for (size_t i = 0; i < view->row_count; i++) {
		size_t node = (PERFMON_FIRST_NODE + i) % view->row_count;

		if (!has_row(view, node) || !perfmon_matches(walk->nodes, perfmon_node(node)->name))
			continue;
		row.node = perfmon_node(node);
		row.totals = perfmon_view_row(view, node);
		find_quantiles(&row, view->histograms ? view->histograms[node] : NULL);
		walk->on_row(walk->context, &row);
	}
}

void perfmon_rows_of_all(const struct perfmon_row_walk *walk)
{
	for (size_t i = 0; i < walk->snapshot->view_count; i++)
		perfmon_rows_of_view(walk, i);
}
