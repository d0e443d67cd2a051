/* Counting for a monitor, and the figures between two of its marks. */
#include "monitor/monitor.h"

#include "base/system.h"

#include <stdlib.h>

/* A count that has fallen was cleared by the dataplane, or belongs to a new port. */
static void add_port(struct perfmon_monitor *monitor, const struct perfmon_port *port)
{
	struct perfmon_totals_mark *now = &monitor->now;
	size_t at = 0;

	while (at < now->port_count && now->ports[at].id != port->id)
		at++;
	if (at == PERFMON_MAX_PORTS)
		return;
	struct perfmon_port *total = &now->ports[at], *before = &monitor->as_read[at], sum = *port;

	now->port_count += at == now->port_count;
	for (size_t i = 0; i < PERFMON_PORT_COUNTS; i++) {
		bool is_known = i == PERFMON_REFUSED || port->was_asked;
		bool was_known = i == PERFMON_REFUSED ? *before->name : before->was_asked;

		sum.counts[i] = total->counts[i];
		if (is_known && was_known)
			sum.counts[i] +=
				port->counts[i] -
				(port->counts[i] >= before->counts[i] ? before->counts[i] : 0);
	}
	*total = sum;
	*before = *port;
}

int perfmon_monitor_count(struct perfmon_monitor *monitor, struct perfmon_error *err)
{
	struct perfmon_port ports[PERFMON_MAX_PORTS];
	struct perfmon_snapshot snapshot;
	int rc = perfmon_collect_snapshot(&monitor->subscription, false, &snapshot, err);

	perfmon_snapshot_free(rc ? &snapshot : &monitor->now.snapshot);
	if (rc)
		return rc;
	monitor->now.snapshot = snapshot;
	monitor->now.own_cpu_seconds = perfmon_services_cpu_seconds();
	size_t count =
		perfmon_host() && perfmon_host()->read_ports
			? perfmon_host()->read_ports(ports, !monitor->settings.leaves_ports_alone)
			: 0;

	for (size_t i = 0; i < count; i++)
		add_port(monitor, &ports[i]);
	return 0;
}

bool perfmon_mark_copy(struct perfmon_totals_mark *to, const struct perfmon_totals_mark *from)
{
	struct perfmon_snapshot copy = { 0 };
	bool copied = perfmon_snapshot_add(&copy, &from->snapshot, 1, false);

	perfmon_snapshot_free(copied ? &to->snapshot : &copy);
	if (copied) {
		*to = *from;
		to->snapshot = copy;
	}
	return copied;
}

static struct perfmon_stalled stalled_between(const struct perfmon_stalled *from,
					      const struct perfmon_stalled *to)
{
	return (struct perfmon_stalled){ to->on_cpu - from->on_cpu, to->asleep - from->asleep,
					 to->waiting - from->waiting };
}

/* A thread that neither polls nor runs, such as a main thread that sleeps, is no worker. */
static bool is_worker(const struct perfmon_view *difference, const struct perfmon_view *total)
{
	if (!difference->counts[PERFMON_ELAPSED])
		return false;
	return total->counts[PERFMON_WALKS] || !total->id.is_main ||
	       2 * difference->counts[PERFMON_ON_CPU] > difference->counts[PERFMON_ELAPSED];
}

static int compare_loads(const void *left, const void *right)
{
	const struct perfmon_load *a = left, *b = right;

	return (a->thread.index > b->thread.index) - (a->thread.index < b->thread.index);
}

/* Returns the number of stages that had batches. */
static size_t list_stages(const struct perfmon_view *view, struct perfmon_loaded_stage *stages)
{
	size_t count = 0;

	for (size_t index = PERFMON_FIRST_NODE; index < view->row_count; index++) {
		const struct perfmon_totals *row = perfmon_view_row(view, index);
		const struct perfmon_node *node = perfmon_node(index);

		if (!row->calls || node->kind != PERFMON_ROW_NODE)
			continue;
		stages[count++] = (struct perfmon_loaded_stage){
			.calls = (double)row->calls,
			.packets = (double)row->packets,
			.time = perfmon_time_sums(row, view->plan),
			.is_source = node->source,
			.is_burst = perfmon_is_of_poll_loop(node),
		};
	}
	return count;
}

/* `polling` comes from the later snapshot. False if memory ran out. */
static bool add_load(struct perfmon_summary *summary, struct perfmon_view *view,
		     struct perfmon_polling polling, struct perfmon_stalled stalled)
{
	struct perfmon_loaded_stage *stages = calloc(view->used_rows + 1, sizeof(*stages));

	if (!stages)
		return false;
	perfmon_view_estimate(view);
	struct perfmon_load_evidence evidence = {
		.thread = view->id,
		.ticks_per_second = perfmon_ticks_per_second(),
		.elapsed = (double)view->counts[PERFMON_ELAPSED],
		.off_cpu = perfmon_off_cpu_ticks(view),
		.waiting = perfmon_waiting_ticks(view),
		.stalled = stalled,
		.batches = (double)view->brought_in.calls,
		.packets = (double)view->brought_in.packets,
		.walks = (double)view->counts[PERFMON_WALKS],
		.sources = polling.sources,
		.largest = polling.largest,
		.rx_burst = polling.rx_burst,
		.has_bursts = view->has_bursts,
		.only_sends = view->only_sends,
		.is_generator = view->is_generator,
		.batch_sizes = &view->counts[PERFMON_FIRST_SIZE_CLASS],
		.stages = stages,
		.stage_count = list_stages(view, stages),
	};

	if (view->row_count) {
		const struct perfmon_totals *empty = perfmon_view_row(view, PERFMON_EMPTY_POLLS);

		evidence.empty_polls = (double)empty->calls;
		evidence.in_empty_polls = (double)perfmon_time_sums(empty, view->plan)->estimate;
	}
	summary->loads[summary->load_count++] = perfmon_judge_load(&evidence);
	free(stages);
	return true;
}

static bool add_loads(struct perfmon_summary *summary, const struct perfmon_snapshot *difference,
		      const struct perfmon_totals_mark *from, const struct perfmon_totals_mark *to)
{
	for (size_t i = 0; i < to->snapshot.view_count; i++) {
		const struct perfmon_view *total = &to->snapshot.views[i];
		struct perfmon_view *view = perfmon_snapshot_find(difference, total);
		uint32_t record = total->polling.record;

		if (total->polling.is_live && is_worker(view, total) &&
		    !add_load(summary, view, total->polling,
			      stalled_between(&from->stalled[record], &to->stalled[record])))
			return false;
	}
	qsort(summary->loads, summary->load_count, sizeof(*summary->loads), compare_loads);
	return true;
}

bool perfmon_summarise(struct perfmon_summary *summary, const struct perfmon_totals_mark *from,
		       const struct perfmon_totals_mark *to)
{
	double start = from->snapshot.seconds, seconds = to->snapshot.seconds - start;
	struct perfmon_summary made = { perfmon_nanoseconds(CLOCK_REALTIME) / 1000 -
						(uint64_t)((perfmon_seconds() - start) * 1e6),
					start,
					seconds,
					(to->own_cpu_seconds - from->own_cpu_seconds) / seconds,
					calloc(to->snapshot.view_count + 1, sizeof(*made.loads)),
					calloc(to->port_count + 1, sizeof(*made.ports)),
					.port_count = to->port_count };
	struct perfmon_snapshot difference = { 0 };
	bool is_made = made.loads && made.ports &&
		       perfmon_snapshot_add(&difference, &to->snapshot, 1, false) &&
		       perfmon_snapshot_add(&difference, &from->snapshot, -1, false);

	if (is_made)
		is_made = add_loads(&made, &difference, from, to);
	for (size_t port = 0; is_made && port < to->port_count; port++) {
		made.ports[port] = to->ports[port];
		for (size_t i = 0; i < PERFMON_PORT_COUNTS; i++)
			made.ports[port].counts[i] -= from->ports[port].counts[i];
	}
	perfmon_snapshot_free(&difference);
	perfmon_summary_free(is_made ? summary : &made);
	if (is_made)
		*summary = made;
	return is_made;
}

void perfmon_summary_free(struct perfmon_summary *summary)
{
	free(summary->loads);
	free(summary->ports);
	*summary = (struct perfmon_summary){ 0 };
}
