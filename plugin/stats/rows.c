#include "stats/rows.h"

#include "base/clock.h"
#include "base/text.h"

#include <math.h>

static const struct perfmon_planned_group *clock_group(const struct perfmon_plan *plan)
{
	for (size_t i = 0; i < plan->group_count; i++)
		if (plan->groups[i].spec.method == PERFMON_READ_CLOCK)
			return &plan->groups[i];
	return NULL;
}

/* Adds up a clock group's replicates. Returns the ticks of all calls, measured or not. */
static double estimated_ticks(const struct perfmon_row *row,
			      const struct perfmon_planned_group *clock,
			      const struct perfmon_node_stats *tally)
{
	uint64_t calls = 0, ticks = 0;

	for (size_t i = 0; i < row->replicates; i++) {
		calls += perfmon_sums_at(tally, perfmon_planned_sums(clock, i))->calls;
		ticks += perfmon_sums_at(tally, perfmon_planned_sums(clock, i))->values[0];
	}
	return calls ? (double)ticks * (double)tally->calls / (double)calls : 0;
}

/* The clock runs on while a worker sleeps or waits, so the time outside nodes is what is left. */
static void derive_outside(const struct perfmon_row *row, const struct perfmon_planned_group *clock,
			   struct perfmon_node_stats *outside)
{
	const struct perfmon_totals *tallies = &row->view->tallies;
	double left = row->view->worker_seconds * perfmon_ticks_per_second();

	for (size_t node = 0; node < tallies->rows; node++)
		if (node != PERFMON_OUTSIDE && perfmon_node(node)->kind != PERFMON_ROW_REGION)
			left -= estimated_ticks(row, clock, perfmon_tally(tallies, node));
	memset(perfmon_sums_at(outside, clock->sums_at), 0,
	       row->replicates * (PERFMON_SUMS_WORDS + 1) * sizeof(uint64_t));
	perfmon_sums_at(outside, clock->sums_at)->calls = 1;
	perfmon_sums_at(outside, clock->sums_at)->values[0] = (uint64_t)fmax(0, left);
}

static void find_quantiles(const struct perfmon_row_walk *walk, struct perfmon_row *row,
			   const struct perfmon_planned_group *clock, size_t node)
{
	const struct perfmon_view *view = row->view;
	double overhead = clock->calibration.overhead[0];
	uint64_t buckets[PERFMON_BUCKETS] = { 0 };

	for (size_t i = 0; i < walk->run->member_count; i++) {
		const struct perfmon_target *member = walk->run->members[i];

		if (member->plan == view->plan &&
		    (view->has_index
			     ? member->index == view->index && !strcmp(member->name, view->name)
			     : perfmon_thread_matches(walk->threads, member->name, member->index)))
			perfmon_target_add_histogram(member, node, buckets);
	}
	if (!row->tally->longest)
		return;
	row->longest = fmax(0, (double)row->tally->longest - overhead);
	row->p50 = perfmon_quantile(buckets, 0.5);
	row->p99 = perfmon_quantile(buckets, 0.99);
	row->p50 = isnan(row->p50) ? NAN : fmin(row->longest, fmax(0, row->p50 - overhead));
	row->p99 = isnan(row->p99) ? NAN : fmin(row->longest, fmax(0, row->p99 - overhead));
}

static double packets_brought_in(const struct perfmon_view *view)
{
	uint64_t packets = 0;

	for (size_t node = 0; node < view->tallies.rows; node++)
		if (view->kind != PERFMON_ROW_NODE || perfmon_node(node)->source)
			packets += perfmon_tally(&view->tallies, node)->packets;
	return (double)packets;
}

static bool has_calls(const struct perfmon_view *view)
{
	for (size_t node = 0; node < view->tallies.rows; node++)
		if (perfmon_tally(&view->tallies, node)->calls)
			return true;
	return false;
}

static void walk_nodes(const struct perfmon_row_walk *walk, struct perfmon_row *row)
{
	const struct perfmon_totals *tallies = &row->view->tallies;
	const struct perfmon_planned_group *clock = clock_group(row->view->plan);
	uint64_t outside[tallies->row_words];

	for (size_t i = PERFMON_FIRST_NODE; i < tallies->rows + PERFMON_FIRST_NODE; i++) {
		size_t node = i % tallies->rows;

		row->tally = perfmon_tally(tallies, node);
		row->p50 = row->p99 = row->longest = NAN;
		if ((!row->tally->calls && node != PERFMON_OUTSIDE) ||
		    !perfmon_matches(walk->nodes, perfmon_node(node)->name))
			continue;
		if (clock && node == PERFMON_OUTSIDE) {
			row->tally = memcpy(outside, row->tally, sizeof(outside));
			derive_outside(row, clock, (struct perfmon_node_stats *)outside);
		} else if (clock && walk->quantiles) {
			find_quantiles(walk, row, clock, node);
		}
		walk->on_row(walk->context, row, perfmon_node(node));
	}
}

void perfmon_rows_walk(const struct perfmon_row_walk *walk)
{
	const struct perfmon_snapshot *snapshot = walk->snapshot;
	double workers = 0, all_packets = 0;

	for (size_t i = 0; i < snapshot->view_count; i++) {
		workers += has_calls(&snapshot->views[i]);
		all_packets += packets_brought_in(&snapshot->views[i]);
	}
	for (const struct perfmon_view *view = snapshot->views;
	     view && view < snapshot->views + snapshot->view_count; view++) {
		struct perfmon_row row = { view,
					   perfmon_tally(&view->tallies, 0),
					   walk->run->layout.replicates,
					   NAN,
					   NAN,
					   NAN,
					   workers,
					   packets_brought_in(view) / all_packets };

		if (view->kind != PERFMON_ROW_NODE)
			walk->on_row(walk->context, &row, NULL);
		else if (has_calls(view))
			walk_nodes(walk, &row);
	}
}
