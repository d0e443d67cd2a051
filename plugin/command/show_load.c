/* show perfmon load. */
#include "base/text.h"
#include "command/handlers.h"

#include <math.h>

static const char *const state_names[PERFMON_WORKER_STATES + 1] = { "polling", "asleep", "stuck",
								    "unseen" };

static void add_columns(struct perfmon_table *table, bool history)
{
	perfmon_add_time_columns(table, history);
	perfmon_add_real_field(table, "seconds", NULL, 3);
	perfmon_table_add_field(table, "thread", "Thread");
	perfmon_table_add_field(table, "thread_index", NULL);
	perfmon_add_real_field(table, "packets_per_second", NULL, 0);
	perfmon_add_display(table, "Mpps", 3);
	perfmon_add_real_field(table, "busy_percent", "% Busy", 1);
	perfmon_add_real_field(table, "idle_percent", "% Idle", 1);
	perfmon_add_real_field(table, "off_cpu_percent", "% Off CPU", 1);
	perfmon_add_real_field(table, "stalled_percent", NULL, 1);
	perfmon_add_real_field(table, "clocks_per_packet", "Clocks/Packet", 1);
	perfmon_add_real_field(table, "capacity_packets_per_second", NULL, 0);
	perfmon_add_real_field(table, "least_capacity_packets_per_second", NULL, 0);
	perfmon_add_real_field(table, "most_capacity_packets_per_second", NULL, 0);
	perfmon_add_display(table, "Capacity in Mpps", 0);
	perfmon_add_real_field(table, "headroom_percent", NULL, 1);
	perfmon_add_real_field(table, "mean_batch", NULL, 1);
	perfmon_add_real_field(table, "full_batch", NULL, 0);
	for (size_t i = 0; i < PERFMON_SIZE_CLASSES; i++)
		perfmon_add_real_field(
			table, perfmon_arena_printf(&table->arena, "batch_%u_percent", 1U << i),
			NULL, 1);
	perfmon_table_add_field(table, "state", NULL);
	perfmon_add_code_columns(table, false);
}

static struct perfmon_cell capacity_text(struct perfmon_arena *arena,
					 const struct perfmon_load *load)
{
	if (!isfinite(load->capacity))
		return perfmon_absent();
	return perfmon_literal(perfmon_arena_printf(
		arena, "%s (%s-%s)", perfmon_short_text(arena, load->capacity / 1e6),
		perfmon_short_text(arena, load->least_capacity / 1e6),
		perfmon_short_text(arena, load->most_capacity / 1e6)));
}

/* Returns the cell of the state, or NULL. */
static struct perfmon_cell *add_load(struct perfmon_table *table,
				     const struct perfmon_summary *summary,
				     const struct perfmon_load *load)
{
	struct perfmon_cell *cell = perfmon_table_add_row(table);

	if (!cell)
		return NULL;
	cell = perfmon_put_time(table, cell, summary->unix_microseconds);
	*cell++ = perfmon_real(summary->seconds);
	*cell++ = perfmon_text_cell(table, load->thread.name);
	*cell++ = perfmon_integer(load->thread.index);
	*cell++ = perfmon_real(load->packets_per_second);
	*cell++ = perfmon_real(load->packets_per_second / 1e6);
	*cell++ = perfmon_real(100 * load->busy);
	*cell++ = perfmon_real(100 * load->idle);
	*cell++ = perfmon_real(100 * load->off_cpu);
	*cell++ = perfmon_real(100 * load->stalled);
	*cell++ = perfmon_real(load->ticks_per_packet);
	*cell++ = perfmon_real(load->capacity);
	*cell++ = perfmon_real(load->least_capacity);
	*cell++ = perfmon_real(load->most_capacity);
	*cell++ = capacity_text(&table->arena, load);
	*cell++ = perfmon_real(100 - 100 * load->packets_per_second / load->capacity);
	*cell++ = perfmon_real(load->mean_batch);
	*cell++ = perfmon_real(load->full_batch);
	for (size_t i = 0; i < PERFMON_SIZE_CLASSES; i++)
		*cell++ = perfmon_real(100 * load->batch_shares[i]);
	return cell;
}

static void note_batches(struct perfmon_table *table, const struct perfmon_load *load)
{
	struct perfmon_buffer sizes = { 0 };

	for (unsigned i = 0; i < PERFMON_SIZE_CLASSES; i++) {
		if (!(load->batch_shares[i] >= 0.005))
			continue;
		perfmon_buffer_printf(&sizes, "%s%ld%% of %u", sizes.length ? ", " : "",
				      lround(100 * load->batch_shares[i]), 1U << i);
		if (i == PERFMON_SIZE_CLASSES - 1)
			perfmon_buffer_add_text(&sizes, " or more");
		else if (i)
			perfmon_buffer_printf(&sizes, "-%u", (2U << i) - 1);
	}
	if (sizes.length && isfinite(load->full_batch))
		perfmon_table_note(table, "Batches of %s: %s. A full one has %ld packets.",
				   load->thread.name, sizes.bytes, lround(load->full_batch));
	table->arena.failed |= sizes.failed;
	perfmon_buffer_free(&sizes);
}

static void add_state(struct perfmon_table *table, struct perfmon_cell *cell,
		      const struct perfmon_monitor *monitor, const struct perfmon_load *load,
		      struct perfmon_modules *modules)
{
	struct perfmon_stall present;
	enum perfmon_worker_state state = perfmon_worker_now(monitor, &load->thread, &present);

	*cell++ = perfmon_text_cell(table, state_names[state]);
	perfmon_put_code(table, cell, modules, present.address);
	note_batches(table, load);
	if (state == PERFMON_STUCK)
		perfmon_table_note(table,
				   "%s is stuck right now; `show perfmon stalls` says where.",
				   load->thread.name);
	else if (isnan(load->packets_per_second))
		perfmon_table_note(
			table,
			"%s has polled no port and run no source node, so its load is not known.",
			load->thread.name);
	else if (isnan(load->busy))
		perfmon_table_note(table,
				   "%s only sends. No empty poll tells its work from its waiting, "
				   "so its capacity is not known.",
				   load->thread.name);
	else if (isnan(load->capacity))
		perfmon_table_note(table,
				   "%s has had no packets to time, so its capacity is not known.",
				   load->thread.name);
}

int perfmon_show_load(const struct perfmon_request *request, struct perfmon_table *table,
		      struct perfmon_error *err)
{
	const struct perfmon_monitor *monitor = perfmon_updated_monitor(request, table, err);
	bool history = request->history || request->last;
	struct perfmon_modules modules = { 0 };

	if (!monitor)
		return err->code;
	add_columns(table, history);
	for (size_t i = 0; i < perfmon_summary_count(monitor, request); i++) {
		const struct perfmon_summary *summary = perfmon_summary_at(monitor, request, i);

		for (const struct perfmon_load *load = summary->loads;
		     load < summary->loads + summary->load_count; load++) {
			struct perfmon_cell *state =
				perfmon_thread_matches(request->thread, &load->thread)
					? add_load(table, summary, load)
					: NULL;

			if (state && !history)
				add_state(table, state, monitor, load, &modules);
		}
	}
	perfmon_modules_free(&modules);
	if (!history)
		perfmon_table_note(
			table,
			"Over the last %s s. Capacity is a prediction for the same mix of traffic.",
			perfmon_short_text(&table->arena, monitor->recent.seconds));
	else if (!monitor->interval_count)
		perfmon_table_note(table, "No interval has ended yet.");
	return 0;
}
