#include "command/handlers.h"
#include "profile/hotspots.h"

#include <time.h>

const struct perfmon_monitor *perfmon_updated_monitor(const struct perfmon_request *request,
						      struct perfmon_table *table,
						      struct perfmon_error *err)
{
	struct perfmon_monitor *monitor = request->reader->monitor;

	if (!monitor) {
		perfmon_fail(err, -ENODATA,
			     "the monitor is off; `perfmon monitor start` starts it");
		return NULL;
	}
	if (perfmon_monitor_update(monitor, err))
		return NULL;
	perfmon_table_set(table, "monitoring", perfmon_flag(monitor->running));
	perfmon_table_set(table, "monitored_seconds",
			  perfmon_real(perfmon_monitored_seconds(monitor)));
	perfmon_table_set(table, "recent_seconds", perfmon_real(monitor->recent.seconds));
	perfmon_table_set(table, "stall_microseconds",
			  perfmon_real(monitor->settings.stall_microseconds));
	perfmon_table_set(table, "own_cpu_percent",
			  perfmon_real(100 * monitor->recent.own_cpu_share));
	if (!monitor->running)
		perfmon_table_note(table,
				   "The monitor has stopped. This is what it had found by then.");
	else if (perfmon_lacks_hooks())
		perfmon_table_note(table, "Some nodes are not watched: %s.",
				   perfmon_hook_problem()->text);
	for (size_t i = 0; i < monitor->subscription.problem_count; i++)
		perfmon_table_note(table, "Not watched: %s.",
				   monitor->subscription.problems[i].text);
	return monitor;
}

size_t perfmon_summary_count(const struct perfmon_monitor *monitor,
			     const struct perfmon_request *request)
{
	size_t kept = PERFMON_MIN(monitor->interval_count, PERFMON_MAX_INTERVALS);

	if (request->last)
		return PERFMON_MIN(request->last, kept);
	return request->history ? kept : 1;
}

const struct perfmon_summary *perfmon_summary_at(const struct perfmon_monitor *monitor,
						 const struct perfmon_request *request,
						 size_t index)
{
	uint64_t first = monitor->interval_count - perfmon_summary_count(monitor, request);

	if (!request->history && !request->last)
		return &monitor->recent;
	return &monitor->intervals[(first + index) % PERFMON_MAX_INTERVALS];
}

enum perfmon_worker_state perfmon_worker_now(const struct perfmon_monitor *monitor,
					     const struct perfmon_thread_name *thread,
					     struct perfmon_stall *stall)
{
	*stall = (struct perfmon_stall){ 0 };
	for (size_t record = 0; monitor->running && record < PERFMON_MAX_THREADS; record++)
		if (perfmon_collect_tracker(record) &&
		    perfmon_is_same_thread(perfmon_thread_name(record), thread))
			return perfmon_explain_present(stall, record);
	return PERFMON_WORKER_STATES;
}

void perfmon_add_real_field(struct perfmon_table *table, const char *key, const char *header,
			    uint8_t decimals)
{
	perfmon_table_add_column(table,
				 (struct perfmon_column){ key, header, .decimals = decimals });
}

void perfmon_add_display(struct perfmon_table *table, const char *header, uint8_t decimals)
{
	perfmon_table_add_column(table,
				 (struct perfmon_column){ "", header, .role = PERFMON_ROLE_DISPLAY,
							  .decimals = decimals });
}

void perfmon_add_time_columns(struct perfmon_table *table, bool shown)
{
	perfmon_table_add_field(table, "time", NULL);
	perfmon_table_add_field(table, "unix_microseconds", NULL);
	perfmon_add_display(table, shown ? "Time (UTC)" : NULL, 0);
}

struct perfmon_cell *perfmon_put_time(struct perfmon_table *table, struct perfmon_cell *cell,
				      uint64_t unix_microseconds)
{
	time_t seconds = (time_t)(unix_microseconds / 1000000);
	unsigned fraction = (unsigned)(unix_microseconds % 1000000);
	char date[32] = "", clock[32] = "";
	struct tm parts;

	if (gmtime_r(&seconds, &parts)) {
		strftime(date, sizeof(date), "%F", &parts);
		strftime(clock, sizeof(clock), "%T", &parts);
	}
	*cell++ = perfmon_literal(
		perfmon_arena_printf(&table->arena, "%sT%s.%06uZ", date, clock, fraction));
	*cell++ = perfmon_integer(unix_microseconds);
	*cell++ = perfmon_literal(perfmon_arena_printf(
		&table->arena, "%s %s.%03u", date + strlen("YYYY-"), clock, fraction / 1000));
	return cell;
}

/* perfmonctl fills in the function and the source line from the module and the address. */
void perfmon_add_code_columns(struct perfmon_table *table, bool shown)
{
	perfmon_table_add_field(table, "function", shown ? "Function" : NULL);
	perfmon_table_add_field(table, "source", shown ? "Source" : NULL);
	perfmon_table_add_field(table, "module", NULL);
	perfmon_table_add_field(table, "address", NULL);
	perfmon_table_add_field(table, "build_id", NULL);
}

struct perfmon_cell *perfmon_put_code(struct perfmon_table *table, struct perfmon_cell *cell,
				      struct perfmon_modules *modules, uintptr_t address)
{
	if (address && !modules->count)
		perfmon_modules_find(modules);
	size_t index = perfmon_module_at(modules, address);

	if (index != PERFMON_NO_MODULE) {
		const struct perfmon_module *module = &modules->all[index];
		uint64_t offset = address - module->base;

		cell[0] = perfmon_text_cell(
			table, perfmon_offset_name(&table->arena, module->path, offset));
		cell[2] = perfmon_text_cell(table, module->path);
		cell[3] = perfmon_integer(offset);
		cell[4] = perfmon_text_cell(table, module->build_id);
	}
	return cell + 5;
}
