/* show perfmon stalls: the log, or its groups. */
#include "base/text.h"
#include "command/handlers.h"

#include <inttypes.h>
#include <math.h>

static struct perfmon_cell text_or_absent(struct perfmon_table *table, const char *text)
{
	return perfmon_text_cell(table, *text ? text : NULL);
}

static bool is_wanted(const struct perfmon_request *request, const struct perfmon_stall *stall)
{
	return perfmon_thread_matches(request->thread, &stall->thread) &&
	       perfmon_matches(request->node, stall->node) &&
	       (!request->last_stall || stall->number <= request->last_stall);
}

static struct perfmon_stall_list choose(const struct perfmon_monitor *monitor,
					const struct perfmon_request *request,
					struct perfmon_arena *arena)
{
	struct perfmon_stall_list list =
		perfmon_stall_log_list(&monitor->log, request->after_stall, arena);
	size_t kept = 0;

	for (size_t i = 0; i < list.count; i++)
		if (is_wanted(request, list.stalls[i]))
			list.stalls[kept++] = list.stalls[i];
	list.count = request->last ? PERFMON_MIN(request->last, kept) : kept;
	if (list.count < kept)
		list.stalls += kept - list.count;
	return list;
}

static void add_stall_columns(struct perfmon_table *table)
{
	perfmon_add_time_columns(table, true);
	perfmon_table_add_field(table, "number", NULL);
	perfmon_table_add_field(table, "thread", "Thread");
	perfmon_table_add_field(table, "thread_index", NULL);
	perfmon_table_add_field(table, "node", "Node");
	perfmon_add_real_field(table, "microseconds", NULL, 0);
	perfmon_add_display(table, "ms", 2);
	perfmon_table_add_field(table, "stuck", NULL);
	perfmon_table_add_field(table, "cause", "Cause");
	perfmon_table_add_field(table, "detail", "Detail");
	perfmon_add_code_columns(table, true);
}

static void add_stall(struct perfmon_table *table, const struct perfmon_stall *stall,
		      struct perfmon_modules *modules)
{
	struct perfmon_cell *cell = perfmon_table_add_row(table);

	if (!cell)
		return;
	cell = perfmon_put_time(table, cell, stall->unix_microseconds);
	*cell++ = stall->number ? perfmon_integer(stall->number) : perfmon_absent();
	*cell++ = perfmon_text_cell(table, stall->thread.name);
	*cell++ = perfmon_integer(stall->thread.index);
	*cell++ = text_or_absent(table, stall->node);
	*cell++ = perfmon_real(round(stall->seconds * 1e6));
	*cell++ = perfmon_real(stall->seconds * 1e3);
	*cell++ = perfmon_flag(!stall->number);
	*cell++ = perfmon_literal(perfmon_cause_names[stall->cause]);
	*cell++ = text_or_absent(table, stall->detail);
	perfmon_put_code(table, cell, modules, stall->address);
}

static void add_group_columns(struct perfmon_table *table)
{
	perfmon_table_add_field(table, "thread", "Thread");
	perfmon_table_add_field(table, "node", "Node");
	perfmon_table_add_field(table, "count", "Count");
	perfmon_add_real_field(table, "longest_microseconds", NULL, 0);
	perfmon_add_display(table, "Longest", 0);
	perfmon_add_real_field(table, "total_microseconds", NULL, 0);
	perfmon_add_real_field(table, "period_microseconds", NULL, 0);
	perfmon_add_display(table, "Period", 0);
	perfmon_table_add_field(table, "notable", NULL);
	perfmon_table_add_field(table, "stuck", NULL);
	perfmon_table_add_field(table, "cause", "Cause");
	perfmon_table_add_field(table, "detail", "Detail");
	perfmon_add_code_columns(table, true);
}

static void add_group(struct perfmon_table *table, const struct perfmon_stall_group *group,
		      bool is_notable, struct perfmon_modules *modules)
{
	struct perfmon_cell *cell = perfmon_table_add_row(table);
	const struct perfmon_stall *example = group->example;
	struct perfmon_arena *arena = &table->arena;

	if (!cell)
		return;
	*cell++ = perfmon_text_cell(table, example->thread.name);
	*cell++ = text_or_absent(table, group->node ?: "(any node)");
	*cell++ = perfmon_integer(group->count);
	*cell++ = perfmon_real(round(group->longest * 1e6));
	*cell++ = perfmon_literal(perfmon_time_text(arena, group->longest));
	*cell++ = perfmon_real(round(group->total * 1e6));
	*cell++ = perfmon_real(round(group->period * 1e6));
	*cell++ = isnan(group->period)
			  ? perfmon_absent()
			  : perfmon_literal(perfmon_arena_printf(
				    arena, "every %s", perfmon_time_text(arena, group->period)));
	*cell++ = perfmon_flag(is_notable);
	*cell++ = perfmon_flag(!example->number);
	*cell++ = perfmon_literal(perfmon_cause_names[example->cause]);
	*cell++ = text_or_absent(table, example->detail);
	perfmon_put_code(table, cell, modules, example->address);
}

static void add_stuck(struct perfmon_table *table, const struct perfmon_monitor *monitor,
		      const struct perfmon_request *request, struct perfmon_modules *modules)
{
	struct perfmon_stall stall;

	for (size_t i = 0; !request->last_stall && i < monitor->recent.load_count; i++) {
		if (perfmon_worker_now(monitor, &monitor->recent.loads[i].thread, &stall) !=
			    PERFMON_STUCK ||
		    !is_wanted(request, &stall))
			continue;
		struct perfmon_stall_group alone = { &stall,	    stall.node,	   1,
						     stall.seconds, stall.seconds, .period = NAN };

		if (request->sum)
			add_group(table, &alone, true, modules);
		else
			add_stall(table, &stall, modules);
		perfmon_table_note(table, "%s is stuck right now, and has been for %s.",
				   stall.thread.name,
				   perfmon_time_text(&table->arena, stall.seconds));
	}
}

static void add_notes(struct perfmon_table *table, const struct perfmon_monitor *monitor)
{
	struct perfmon_arena *arena = &table->arena;
	uint64_t forgotten = 0;

	for (size_t i = 0; i < PERFMON_STALL_LENGTHS; i++)
		forgotten += monitor->log.counts[i] -
			     PERFMON_MIN(monitor->log.counts[i], PERFMON_MAX_STALLS_OF_A_LENGTH);
	perfmon_table_set(table, "stalls",
			  perfmon_integer(monitor->log.count + monitor->subscription.lost_stalls));
	perfmon_table_set(table, "stalls_left_out",
			  perfmon_integer(forgotten + monitor->subscription.lost_stalls));
	if (!table->row_count && !monitor->log.count)
		perfmon_table_note(
			table, "No stall of %s or more in %s s.",
			perfmon_time_text(arena, monitor->settings.stall_microseconds / 1e6),
			perfmon_short_text(arena, perfmon_monitored_seconds(monitor)));
	if (forgotten)
		perfmon_table_note(
			table, "%" PRIu64 " older stalls are left out, because the log is full.",
			forgotten);
	if (monitor->subscription.lost_stalls)
		perfmon_table_note(table,
				   "%" PRIu64 " stalls came too fast to be logged; start the "
				   "monitor with a larger `stall`.",
				   monitor->subscription.lost_stalls);
	if (monitor->problem.code)
		perfmon_table_note(table, "A stall that is running gets no function: %s.",
				   monitor->problem.text);
	if (monitor->running && perfmon_shares_a_workers_cpu())
		perfmon_table_note(table,
				   "No CPU is free of workers, so the watchdog looks only every 10 "
				   "ms, and shorter stalls "
				   "seldom get a function. Let the program run on one more CPU.");
}

int perfmon_show_stalls(const struct perfmon_request *request, struct perfmon_table *table,
			struct perfmon_error *err)
{
	const struct perfmon_monitor *monitor =
		request->last_stall && request->reader->monitor
			? request->reader->monitor
			: perfmon_updated_monitor(request, table, err);
	struct perfmon_modules modules = { 0 };
	struct perfmon_stall_group *groups = NULL;

	if (!monitor)
		return err->code;
	struct perfmon_stall_list list = choose(monitor, request, &table->arena);
	size_t group_count = request->sum ? perfmon_group_stalls(list, &groups, &table->arena) : 0;

	(request->sum ? add_group_columns : add_stall_columns)(table);
	for (size_t i = 0; !request->sum && i < list.count; i++)
		add_stall(table, list.stalls[i], &modules);
	add_stuck(table, monitor, request, &modules);
	for (size_t i = 0; i < group_count; i++)
		add_group(table, &groups[i], perfmon_group_is_notable(&groups[i], monitor),
			  &modules);
	add_notes(table, monitor);
	perfmon_modules_free(&modules);
	return 0;
}
