/* show perfmon counters: the monitor's figures as the series that exporters publish. */
#include "base/text.h"
#include "command/handlers.h"

#include <math.h>

/* A label that is NULL is left out. */
struct series {
	const char *name, *thread, *node, *port, *cause, *state, *le;
};

static void add(struct perfmon_table *table, struct series series, double value)
{
	if (isfinite(value))
		PERFMON_ADD_ROW(
			table, perfmon_text_cell(table, series.name),
			perfmon_text_cell(table, series.thread),
			perfmon_text_cell(table, series.node),
			perfmon_text_cell(table, series.port),
			perfmon_text_cell(table, series.cause),
			perfmon_text_cell(table, series.state), perfmon_text_cell(table, series.le),
			value >= 0 && value == floor(value) ? perfmon_integer((uint64_t)value)
							    : perfmon_real(value));
}

static void add_histogram(struct perfmon_table *table, struct series series, const double *bounds,
			  size_t bound_count, const double *buckets, double sum)
{
	struct perfmon_arena *arena = &table->arena;
	struct perfmon_buffer bound = { 0 };
	const char *name = series.name;
	double count = 0;

	series.name = perfmon_arena_printf(arena, "%s_bucket", name);
	for (size_t i = 0; i <= bound_count; i++) {
		bound.length = 0;
		if (i < bound_count)
			perfmon_format_precise(&bound, bounds[i]);
		series.le = i < bound_count ? perfmon_buffer_text(&bound) : "+Inf";
		count += buckets[i];
		add(table, series, round(count));
	}
	arena->failed |= bound.failed;
	perfmon_buffer_free(&bound);
	series.le = NULL;
	series.name = perfmon_arena_printf(arena, "%s_sum", name);
	add(table, series, sum);
	series.name = perfmon_arena_printf(arena, "%s_count", name);
	add(table, series, round(count));
}

static void add_worker(struct perfmon_table *table, const struct perfmon_worker_counters *worker)
{
	const char *thread = worker->name;

	add(table, (struct series){ "worker_packets_total", thread }, worker->packets);
	add(table, (struct series){ "worker_seconds_total", thread, .state = "busy" },
	    worker->busy);
	add(table, (struct series){ "worker_seconds_total", thread, .state = "idle" },
	    worker->idle);
	add(table, (struct series){ "worker_seconds_total", thread, .state = "off_cpu" },
	    worker->off_cpu);
	for (size_t cause = 0; cause < PERFMON_CAUSES; cause++)
		add(table,
		    (struct series){ "worker_stalls_total", thread,
				     .cause = perfmon_cause_names[cause] },
		    (double)worker->stalls[cause]);
}

static void add_gauges(struct perfmon_table *table, const struct perfmon_monitor *monitor,
		       const struct perfmon_load *load)
{
	const char *thread = load->thread.name;
	struct perfmon_stall present;
	bool is_stuck = perfmon_worker_now(monitor, &load->thread, &present) == PERFMON_STUCK;

	add(table, (struct series){ "worker_stuck_seconds", thread },
	    is_stuck ? present.seconds : 0);
	add(table, (struct series){ "worker_capacity_packets_per_second", thread },
	    round(load->capacity));
	add(table, (struct series){ "worker_headroom_ratio", thread },
	    1 - load->packets_per_second / load->capacity);
	add(table, (struct series){ "worker_most_headroom_ratio", thread },
	    1 - load->packets_per_second / load->most_capacity);
}

static void add_port(struct perfmon_table *table, const struct perfmon_port *port)
{
	static const char *const causes[PERFMON_PORT_COUNTS] = { NULL, "missed", "no_buffer",
								 "tx_refused" };

	for (size_t i = 0; i < PERFMON_PORT_COUNTS; i++)
		if (port->was_asked || i == PERFMON_REFUSED)
			add(table,
			    (struct series){
				    causes[i] ? "port_drops_total" : "port_packets_total",
				    .port = perfmon_arena_printf(&table->arena, "%u", port->id),
				    .cause = causes[i] },
			    (double)port->counts[i]);
}

int perfmon_show_counters(const struct perfmon_request *request, struct perfmon_table *table,
			  struct perfmon_error *err)
{
	static const char *const keys[][2] = { { "series", "Series" }, { "thread", "Thread" },
					       { "node", "Node" },     { "port", "Port" },
					       { "cause", "Cause" },   { "state", "State" },
					       { "le", "Up to" },      { "value", "Value" } };
	const struct perfmon_monitor *monitor = perfmon_updated_monitor(request, table, err);

	if (!monitor || perfmon_monitor_count_nodes(request->reader->monitor, err))
		return err->code;
	const struct perfmon_monitor_counters *counters = &monitor->counters;

	for (size_t i = 0; i < PERFMON_COUNT_OF(keys); i++)
		perfmon_table_add_field(table, keys[i][0], keys[i][1]);
	for (size_t i = 0; i < counters->worker_count; i++)
		add_worker(table, &counters->workers[i]);
	for (size_t i = 0; monitor->running && i < monitor->recent.load_count; i++)
		add_gauges(table, monitor, &monitor->recent.loads[i]);
	for (size_t i = 0; i < PERFMON_CAUSES; i++)
		add_histogram(table,
			      (struct series){ "stall_seconds", .cause = perfmon_cause_names[i] },
			      perfmon_stall_bounds, PERFMON_STALL_BOUNDS,
			      counters->causes[i].stalls, counters->causes[i].seconds);
	for (size_t i = 0; i < monitor->now.port_count; i++)
		add_port(table, &monitor->now.ports[i]);
	for (const struct perfmon_node_counters *node = counters->nodes;
	     node < counters->nodes + counters->node_count; node++) {
		add(table, (struct series){ "node_packets_total", .node = node->name },
		    node->packets);
		add_histogram(table, (struct series){ "node_batch_cycles", .node = node->name },
			      perfmon_batch_bounds, PERFMON_BATCH_BOUNDS, node->batches,
			      round(node->ticks));
	}
	return 0;
}
