/* From the difference of two raw snapshots to figures that can be shown. */
#include "stats/snapshot.h"

#include "base/clock.h"

#include <math.h>
#include <stdlib.h>

/* Counters that open but do not count are common in VMs. Their zeros are not data. */
static bool stands_still(const struct perfmon_planned_group *group,
			 const struct perfmon_group_use *use, const uint64_t *totals,
			 uint64_t batches)
{
	bool any_moved = false, any_usual = false;

	PERFMON_EACH_BIT(i, use->events) {
		const struct perfmon_event *event = group->spec.events[use->places[i]];
		bool moved = (int64_t)totals[use->places[i]] >= (int64_t)batches;

		if (event->user && event->activity >= PERFMON_CONSTANT && !moved)
			return true;
		any_moved |= moved;
		any_usual |= event->user && event->activity == PERFMON_USUAL;
	}
	return any_usual && !any_moved;
}

static bool is_dead(const struct perfmon_view *view, const struct perfmon_group_use *use)
{
	const struct perfmon_planned_group *group = &view->plan->groups[use->group];
	uint64_t batches = 0, totals[PERFMON_MAX_GROUP_EVENTS] = { 0 };

	if (view->kind != PERFMON_ROW_NODE) {
		const struct perfmon_totals *row = perfmon_view_row(view, 0);
		const struct perfmon_sums *sums = perfmon_sums(row, group, 0);

		return view->kind == PERFMON_ROW_THREAD && row->calls && sums->running &&
		       stands_still(group, use, sums->values, row->calls);
	}
	for (size_t node = 0; node < view->row_count; node++) {
		for (size_t i = 0; i < PERFMON_REPLICATES; i++) {
			const struct perfmon_sums *sums =
				perfmon_sums(perfmon_view_row(view, node), group, i);

			batches += node >= PERFMON_FIRST_NODE ? sums->calls : 0;
			for (size_t event = 0; event < group->spec.count; event++)
				totals[event] += sums->values[event] +
						 (uint64_t)group->overhead[event] * sums->calls;
		}
	}
	return batches && stands_still(group, use, totals, batches);
}

/*
 * The probe's share is only an average, so the sums of a node that does almost nothing can fall.
 * What is shown must not, or Prometheus would take it for a restart.
 */
static void finish_row(const struct perfmon_plan *plan, struct perfmon_totals *row,
		       const struct perfmon_totals *before)
{
	for (const struct perfmon_planned_group *group = plan->groups;
	     group < plan->groups + plan->group_count; group++) {
		for (size_t i = 0; !perfmon_times_nodes(plan, group) && i < PERFMON_REPLICATES;
		     i++) {
			uint64_t *values = perfmon_sums(row, group, i)->values;

			for (size_t event = 0; event < group->spec.count; event++) {
				uint64_t least =
					before ? perfmon_sums(before, group, i)->values[event] : 0;
				uint64_t count =
					(int64_t)values[event] > 0
						? values[event] / perfmon_group_units(
									  group->spec.method,
									  group->spec.events[event])
						: 0;

				values[event] = PERFMON_MAX(count, least);
			}
		}
	}
	if (!plan->clock || !before)
		return;
	struct perfmon_time_sums *time = perfmon_time_sums(row, plan);

	time->estimate = PERFMON_MAX(time->estimate, perfmon_time_sums(before, plan)->estimate);
}

/* A region's time is also in the row around it. */
static bool takes_own_time(const struct perfmon_view *view, size_t node)
{
	return perfmon_view_row(view, node)->calls &&
	       perfmon_node(node)->kind != PERFMON_ROW_REGION;
}

static struct perfmon_cost_row cost_row(const struct perfmon_view *view, size_t node)
{
	const struct perfmon_totals *row = perfmon_view_row(view, node);

	return (struct perfmon_cost_row){ row->calls, perfmon_time_sums(row, view->plan),
					  perfmon_node(node)->is_app, node == PERFMON_EMPTY_POLLS };
}

/* A thread has sent for a while before it is known to be a generator. That was `app` work too. */
static void complete_app_rows(struct perfmon_view *view)
{
	for (size_t node = PERFMON_FIRST_NODE; view->is_generator && node < view->row_count;
	     node++) {
		const struct perfmon_totals *sent = perfmon_view_row(view, node);
		size_t app = perfmon_node(node)->app;

		if (!perfmon_node(node)->is_tx_queue || app >= view->row_count ||
		    !view->places[app])
			continue;
		struct perfmon_totals *made = perfmon_view_row(view, app);

		made->calls = PERFMON_MAX(made->calls, sent->calls);
		made->packets = PERFMON_MAX(made->packets, sent->packets);
	}
}

static void estimate_times(struct perfmon_view *view)
{
	const uint64_t *counts = view->counts;
	struct perfmon_cost_fit fit = {
		.available = (double)counts[PERFMON_ELAPSED] - perfmon_off_cpu_ticks(view) -
			     (double)(counts[PERFMON_OWN_TICKS] + counts[PERFMON_IDLE_OWN_TICKS]),
		.ticks_per_second = perfmon_ticks_per_second(),
	};

	for (size_t node = 0; node < view->row_count; node++) {
		const struct perfmon_totals *row = perfmon_view_row(view, node);
		struct perfmon_time_sums *time = perfmon_time_sums(row, view->plan);

		if (!view->places[node])
			continue;
		time->estimate =
			(uint64_t)fmax(0, perfmon_estimate_ticks(row->calls, row->packets, time,
								 PERFMON_ALL_REPLICATES));
		if (takes_own_time(view, node))
			perfmon_cost_fit_add(&fit, cost_row(view, node));
	}
	for (size_t node = 0; node < view->row_count; node++) {
		const struct perfmon_totals *row = perfmon_view_row(view, node);
		struct perfmon_time_sums *time = perfmon_time_sums(row, view->plan);

		if (takes_own_time(view, node))
			time->estimate =
				(uint64_t)perfmon_cost_fit_ticks(&fit, cost_row(view, node));
	}
}

void perfmon_view_estimate(struct perfmon_view *view)
{
	complete_app_rows(view);
	if (view->plan->clock)
		estimate_times(view);
}

/* The parts of a worker's time that are no node's. The program's loop gets what is left. */
static void split_time(struct perfmon_view *view, double dispatch_ticks)
{
	double elapsed = (double)view->counts[PERFMON_ELAPSED], in_nodes = 0;
	double off_cpu = perfmon_off_cpu_ticks(view);
	double timing = (double)view->counts[PERFMON_OWN_TICKS], parts[PERFMON_FIRST_NODE];

	for (size_t node = 0; node < view->row_count; node++) {
		const struct perfmon_totals *row = perfmon_view_row(view, node);
		bool is_burst =
			node ? perfmon_is_of_poll_loop(perfmon_node(node)) : view->has_bursts;

		if (!takes_own_time(view, node))
			continue;
		in_nodes += (double)perfmon_time_sums(row, view->plan)->estimate;
		timing += is_burst ? 0 : (double)row->calls * dispatch_ticks;
	}
	/* A CPU overlaps the clock reads with the nodes' work, so they may take less than alone. */
	parts[PERFMON_TIMING] = perfmon_clamp(timing, elapsed - off_cpu - in_nodes);
	parts[PERFMON_OUTSIDE] = fmax(0, elapsed - off_cpu - in_nodes - parts[PERFMON_TIMING]);
	parts[PERFMON_WAITING_FOR_CPU] = perfmon_waiting_ticks(view);
	parts[PERFMON_ASLEEP] = off_cpu - parts[PERFMON_WAITING_FOR_CPU];
	for (size_t node = PERFMON_OUTSIDE; node < PERFMON_FIRST_NODE; node++)
		perfmon_time_sums(perfmon_view_row(view, node), view->plan)->estimate =
			(uint64_t)parts[node];
	/* Estimates can exceed the time, as can a long call that began before it. */
	view->worker_seconds = fmax(elapsed, off_cpu + in_nodes) / perfmon_ticks_per_second();
}

static void finish_view(struct perfmon_view *view, const struct perfmon_run_plan *run,
			const struct perfmon_view *before)
{
	const struct perfmon_plan *plan = view->plan;

	for (size_t i = 0; view->row_count && i < plan->use_count; i++)
		if (!perfmon_times_nodes(plan, &plan->groups[plan->uses[i].group]) &&
		    is_dead(view, &plan->uses[i]))
			view->dead_uses |= 1ULL << i;
	if (view->kind != PERFMON_ROW_NODE || !view->row_count)
		return;
	perfmon_view_estimate(view);
	/* The time spent on timing idle polls would have gone to other empty polls. */
	if (plan->clock)
		perfmon_time_sums(perfmon_view_row(view, PERFMON_EMPTY_POLLS), plan)->estimate +=
			view->counts[PERFMON_IDLE_OWN_TICKS];
	for (size_t node = 0; node < view->row_count; node++)
		if (view->places[node])
			finish_row(plan, perfmon_view_row(view, node),
				   before && node < before->row_count
					   ? perfmon_view_row(before, node)
					   : NULL);
	if (plan->clock)
		split_time(view, run->dispatch_ticks);
}

/* The packets of a thread that only sends are another thread's too, unless none receives any. */
static uint64_t count_packets(const struct perfmon_snapshot *snapshot)
{
	uint64_t received = 0, only_sent = 0;

	for (size_t i = 0; i < snapshot->view_count; i++)
		*(snapshot->views[i].only_sends ? &only_sent : &received) +=
			snapshot->views[i].brought_in.packets;
	return received ?: only_sent;
}

/* The main thread often polls a control queue. It is a worker only if it takes a worker's load. */
static void count_workers(struct perfmon_snapshot *snapshot)
{
	const struct perfmon_view *main_thread = NULL;

	snapshot->packets = count_packets(snapshot);
	for (size_t i = 0; i < snapshot->view_count; i++) {
		const struct perfmon_view *view = &snapshot->views[i];

		if (!perfmon_view_has_calls(view))
			continue;
		snapshot->workers++;
		main_thread = view->id.is_main ? view : main_thread;
	}
	if (main_thread && snapshot->workers > 1 &&
	    2 * main_thread->brought_in.packets * snapshot->workers <= snapshot->packets)
		snapshot->workers--;
}

static int compare_views(const void *left, const void *right)
{
	const struct perfmon_view *a = left, *b = right;

	if (a->kind != b->kind)
		return a->kind < b->kind ? 1 : -1;
	if (a->id.index != b->id.index)
		return a->id.index > b->id.index ? 1 : -1;
	return strverscmp(a->id.name, b->id.name);
}

void perfmon_snapshot_finish(struct perfmon_snapshot *snapshot, const struct perfmon_run_plan *run,
			     const struct perfmon_snapshot *shown_before)
{
	for (size_t i = 0; i < snapshot->view_count; i++) {
		struct perfmon_view *view = &snapshot->views[i];

		finish_view(view, run,
			    shown_before ? perfmon_snapshot_find(shown_before, view) : NULL);
	}
	count_workers(snapshot);
	if (snapshot->view_count)
		qsort(snapshot->views, snapshot->view_count, sizeof(*snapshot->views),
		      compare_views);
}
