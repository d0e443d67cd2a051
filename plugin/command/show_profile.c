#include "base/text.h"
#include "command/handlers.h"
#include "profile/hotspots.h"

#include <inttypes.h>
#include <stdlib.h>

static void add_stack(struct perfmon_table *table, const struct perfmon_profile *profile,
		      const struct perfmon_stack *stack, const char *nodes, bool *modules_used)
{
	const char *name = perfmon_node(stack->context & UINT16_MAX)->name;
	const char *within = stack->context >> 16 ? perfmon_node(stack->context >> 16)->name : NULL;
	struct perfmon_buffer frames = { 0 };

	if (!perfmon_matches(nodes, name) && !(within && perfmon_matches(nodes, within)))
		return;
	for (size_t i = 0; i < stack->depth; i++) {
		perfmon_buffer_printf(&frames, "%s%zu+%" PRIx64, i ? " " : "",
				      perfmon_frame_module(stack->frames[i]),
				      perfmon_frame_address(stack->frames[i]));
		modules_used[perfmon_frame_module(stack->frames[i])] = true;
	}
	PERFMON_ADD_ROW(table, perfmon_text_cell(table, profile->thread_names[stack->thread]),
			perfmon_text_cell(table, name), perfmon_text_cell(table, within),
			perfmon_integer(stack->samples), perfmon_buffer_cell(table, &frames));
}

static void list_stacks(struct perfmon_table *table, const struct perfmon_profile *profile,
			const char *nodes)
{
	const struct perfmon_stacks *stacks = &profile->stacks;
	bool *modules_used = perfmon_arena_alloc(&table->arena, stacks->modules.count);

	if (!modules_used)
		return;
	perfmon_table_add_field(table, "thread", "Thread");
	perfmon_table_add_field(table, "node", "Node");
	perfmon_table_add_field(table, "within", "Within");
	perfmon_table_add_field(table, "samples", "Samples");
	perfmon_table_add_field(table, "frames", "Frames (module+address, the innermost first)");
	perfmon_table_set(table, "event", perfmon_text_cell(table, profile->events[0].name));
	perfmon_table_set(table, "frequency", perfmon_integer(profile->frequency));
	perfmon_table_set(table, "running", perfmon_flag(profile->running));
	perfmon_table_set(table, "seconds", perfmon_real(profile->seconds));
	for (size_t i = 0; i < stacks->count; i++)
		add_stack(table, profile, stacks->all[i], nodes, modules_used);
	for (size_t i = 0; i < stacks->modules.count; i++)
		if (modules_used[i])
			perfmon_table_set(table,
					  perfmon_arena_printf(&table->arena, "module_%zu", i),
					  perfmon_text_cell(table, stacks->modules.all[i].path));
	perfmon_table_note(table, "%" PRIu64 " samples of %s at %u Hz in %.1f s.",
			   profile->counts.recorded, profile->events[0].name, profile->frequency,
			   profile->seconds);
	if (nodes && !table->row_count)
		perfmon_table_note(
			table, "No sample fell in '%s'; `show perfmon profile` lists the nodes.",
			nodes);
	if (profile->counts.lost || profile->counts.filtered || profile->counts.throttled)
		perfmon_table_note(table,
				   "Some samples are missing; `show perfmon health` counts them.");
	if (profile->join_problem.code)
		perfmon_table_note(table, "A new thread is not covered: %s.",
				   profile->join_problem.text);
}

int perfmon_show_profile(const struct perfmon_request *request, struct perfmon_table *table,
			 struct perfmon_error *err)
{
	struct perfmon_profile *profile = request->reader->profile;
	struct perfmon_table stacks = { 0 };

	if (!profile)
		return perfmon_fail(err, -ENODATA,
				    "there is no profile; `perfmon profile start` takes one");
	perfmon_profile_tick(profile);
	if (request->stacks) {
		list_stacks(table, profile, request->node);
		return 0;
	}
	list_stacks(&stacks, profile, request->node);
	table->arena.failed |= perfmon_table_failed(&stacks);
	perfmon_hotspots(&stacks, request->node, perfmon_resolve_to_offset, NULL, table);
	perfmon_table_set(table, "by_line", perfmon_flag(request->node));
	perfmon_table_note(table,
			   "perfmonctl shows functions and lines in place of these offsets.");
	perfmon_table_free(&stacks);
	return 0;
}
