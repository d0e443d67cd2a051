/* Going through the rows of a snapshot. */
#include "stats/figures.h"

#include "base/text.h"

#include <math.h>

/* A saturated worker finds packets in nearly every walk, and mostly stays awake. */
static const double SATURATED_FULL_WALKS = 0.95, SATURATED_AWAKE = 0.5;

/*
 * The time that a share of the batches stay under, or NaN. The histogram has all long calls, at its
 * top, and below them samples that stand for the `usual` others, however many or few those are.
 */
static double quantile(const struct perfmon_histogram *histogram, double share, double usual,
		       double long_calls)
{
	double rank = share * (usual + long_calls), sampled = -long_calls, below = 0;

	for (size_t i = 0; i < histogram->count; i++)
		sampled += (double)PERFMON_MAX(histogram->buckets[i], 0);
	if (sampled > 0)
		rank = rank < usual ? rank / usual * sampled : sampled + rank - usual;
	else
		rank = share * (sampled + long_calls);
	for (size_t i = 0; i < histogram->count; i++) {
		double calls = (double)PERFMON_MAX(histogram->buckets[i], 0);
		size_t bucket = histogram->first + i;

		/* The last bucket has no upper end. */
		if (calls > 0 && below + calls >= rank && bucket < PERFMON_BUCKETS - 1)
			return perfmon_bucket_start(bucket) +
			       (perfmon_bucket_start(bucket + 1) - perfmon_bucket_start(bucket)) *
				       (rank - below) / calls;
		below += calls;
	}
	return NAN;
}

static void find_quantiles(struct perfmon_row *row, const struct perfmon_histogram *histogram)
{
	row->p50 = row->p99 = row->longest = NAN;
	if (!histogram || !perfmon_timed_calls(perfmon_time_sums(row->totals, row->view->plan)))
		return;
	double long_calls =
		(double)perfmon_time_sums(row->totals, row->view->plan)->long_calls.calls;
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
	double waiting = perfmon_waiting_ticks(row->view);
	double asleep = perfmon_off_cpu_ticks(row->view) - waiting;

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
	PERFMON_EACH_KIND(kind)
		row.thinned[kind] = walk->run->rates[kind].every != 1 ||
				    walk->run->takes_slices[kind] ||
				    walk->snapshot->lent_slices[kind];
	row.workers = walk->snapshot->workers;
	row.load_share = view->only_sends ? NAN
					  : (double)view->brought_in.packets /
						    (double)walk->snapshot->packets;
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

/* How well an event stands for time: the clock best, then cycles or slots. */
static int rank_as_cost(const struct perfmon_event *event)
{
	return event->class == PERFMON_EVENT_CLOCK ? 2 : event->activity == PERFMON_TIMELIKE;
}

/* A node's weight, by the first of the events that stand best for time. */
static double cost_of(const struct perfmon_run_plan *run, const struct perfmon_row *row)
{
	const struct perfmon_plan *plan = row->view->plan;
	size_t bundle = 0, event = 0, place = 0;
	struct perfmon_figures figures;
	int best = -1;

	/* A descent is judged by its root throughout, so that the costly nodes stay the same. */
	for (size_t i = 0; i < (run->descends ? 1 : plan->bundle_count); i++) {
		const struct perfmon_planned_bundle *planned = &plan->bundles[i];

		for (size_t use = planned->first_use; use < planned->first_use + planned->use_count;
		     use++) {
			PERFMON_EACH_BIT(counted, plan->uses[use].events) {
				int rank = rank_as_cost(&planned->compiled->events[counted].event);

				if (rank <= best)
					continue;
				best = rank;
				bundle = i;
				event = counted;
			}
		}
	}
	perfmon_figures_load(&figures, row, bundle, PERFMON_ALL_REPLICATES);
	const struct perfmon_group_figures *sums = perfmon_figures_count(&figures, event, &place);

	return sums && sums->calls ? (double)sums->values[place] * (double)row->totals->calls /
					     (double)sums->calls
				   : 0;
}

struct weighing {
	const struct perfmon_row_walk *walk;
	double all_cost;
};

static void add_cost(void *context, const struct perfmon_row *row)
{
	struct weighing *weighing = context;

	if (row->node && row->node->kind == PERFMON_ROW_NODE)
		weighing->all_cost += cost_of(weighing->walk->run, row);
}

static void pass_on_weighed(void *context, const struct perfmon_row *row)
{
	const struct weighing *weighing = context;
	struct perfmon_row weighed = *row;

	if (!row->node || row->node->index < PERFMON_FIRST_NODE)
		return;
	if (weighing->all_cost > 0)
		weighed.cost_share =
			fmin(1, cost_of(weighing->walk->run, row) / weighing->all_cost);
	weighing->walk->on_row(weighing->walk->context, &weighed);
}

bool perfmon_rows_of_total(const struct perfmon_row_walk *walk)
{
	struct perfmon_snapshot total = { 0 };
	struct weighing weighing = { walk, 0 };
	bool added = perfmon_snapshot_add(&total, walk->snapshot, 1, true) &&
		     perfmon_snapshot_add_up(&total, false);

	if (added) {
		perfmon_rows_of_all(
			&(struct perfmon_row_walk){ walk->run, &total, NULL, add_cost, &weighing });
		perfmon_rows_of_all(&(struct perfmon_row_walk){ walk->run, &total, walk->nodes,
								pass_on_weighed, &weighing });
	}
	perfmon_snapshot_free(&total);
	return added;
}
