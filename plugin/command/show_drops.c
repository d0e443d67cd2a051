/* show perfmon drops. */
#include "base/text.h"
#include "command/handlers.h"

#include <math.h>

static const char *const cause_names[PERFMON_LOSS_CAUSES] = { NULL, "none", "stalls", "overload",
							      "neither" };

static void add_columns(struct perfmon_table *table, bool history)
{
	static const char *const keys[PERFMON_PORT_COUNTS] = { "received", "missed",
							       "failed_allocations", "refused" },
				 *const headers[PERFMON_PORT_COUNTS] = { "Received/s", "Missed/s",
									 "No buffer/s",
									 "Tx refused/s" };

	perfmon_add_time_columns(table, history);
	perfmon_add_real_field(table, "seconds", NULL, 3);
	perfmon_table_add_field(table, "port", "Port");
	perfmon_table_add_field(table, "name", history ? NULL : "Name");
	for (size_t i = 0; i < PERFMON_PORT_COUNTS; i++) {
		perfmon_table_add_field(table, keys[i], NULL);
		perfmon_add_real_field(
			table, perfmon_arena_printf(&table->arena, "%s_per_second", keys[i]),
			headers[i], 0);
	}
	perfmon_table_add_field(table, "ring_packets", NULL);
	perfmon_add_real_field(table, "ring_microseconds", NULL, 0);
	perfmon_add_display(table, history ? NULL : "Rx ring lasts", 0);
}

static void add_port(struct perfmon_table *table, const struct perfmon_summary *summary,
		     const struct perfmon_port *port)
{
	struct perfmon_cell *cell = perfmon_table_add_row(table);
	double ring_seconds = perfmon_ring_seconds(port, summary);

	if (!cell)
		return;
	cell = perfmon_put_time(table, cell, summary->unix_microseconds);
	*cell++ = perfmon_real(summary->seconds);
	*cell++ = perfmon_integer(port->id);
	*cell++ = perfmon_text_cell(table, port->name);
	for (size_t i = 0; i < PERFMON_PORT_COUNTS; i++, cell += 2) {
		if (!port->was_asked && i != PERFMON_REFUSED)
			continue;
		cell[0] = perfmon_integer(port->counts[i]);
		cell[1] = perfmon_real((double)port->counts[i] / summary->seconds);
	}
	*cell++ = port->ring_packets ? perfmon_integer(port->ring_packets) : perfmon_absent();
	*cell++ = perfmon_real(ring_seconds * 1e6);
	*cell = isnan(ring_seconds)
			? perfmon_absent()
			: perfmon_literal(perfmon_time_text(&table->arena, ring_seconds));
}

static void add_notes(struct perfmon_table *table, const struct perfmon_monitor *monitor)
{
	struct perfmon_loss loss = perfmon_explain_loss(monitor, &table->arena);
	const struct perfmon_summary *recent = &monitor->recent;

	perfmon_table_set(table, "loss_percent", perfmon_real(100 * loss.share));
	perfmon_table_set(table, "loss_cause", perfmon_text_cell(table, cause_names[loss.cause]));
	if (loss.cause != PERFMON_LOSS_NOT_KNOWN)
		perfmon_table_note(table, "Over the last %s s: %s.",
				   perfmon_short_text(&table->arena, recent->seconds),
				   perfmon_loss_text(&table->arena, &loss));
	else if (monitor->settings.leaves_ports_alone)
		perfmon_table_note(table, "The ports are not asked, because the monitor was "
					  "started with `no-ports`.");
	else if (recent->port_count)
		perfmon_table_note(table, "The ports cannot be asked: their drivers keep no "
					  "counts, or the program is linked "
					  "statically and has DPDK's telemetry off.");
	else
		perfmon_table_note(table, "This dataplane has no started port that perfmon can "
					  "ask. Use its own counters.");
	if (loss.cause != PERFMON_LOSS_NOT_KNOWN && isnan(loss.ring_seconds))
		perfmon_table_note(table, "How long the rx rings last is not known: they are idle, "
					  "or their size cannot be asked for.");
}

int perfmon_show_drops(const struct perfmon_request *request, struct perfmon_table *table,
		       struct perfmon_error *err)
{
	const struct perfmon_monitor *monitor = perfmon_updated_monitor(request, table, err);

	if (!monitor)
		return err->code;
	add_columns(table, request->history || request->last);
	for (size_t i = 0; i < perfmon_summary_count(monitor, request); i++) {
		const struct perfmon_summary *summary = perfmon_summary_at(monitor, request, i);

		for (size_t port = 0; port < summary->port_count; port++)
			add_port(table, summary, &summary->ports[port]);
	}
	add_notes(table, monitor);
	return 0;
}
