/* show perfmon health: the profiler accounts for itself. */
#include "command/handlers.h"

struct batches {
	uint64_t seen, measured, preempted, not_counting, empty_polls;
	uint64_t dropped[PERFMON_BREAKS], region_faults[PERFMON_REGION_FAULTS];
};

/* Figures are properties too, so that JSON has them by name. */
static void add(struct perfmon_table *table, const char *key, const char *label,
		struct perfmon_cell value)
{
	PERFMON_ADD_ROW(table, perfmon_text_cell(table, key), perfmon_text_cell(table, label),
			value);
	perfmon_table_set(table, key, value);
}

static void add_count(struct perfmon_table *table, const char *key, const char *label,
		      uint64_t count)
{
	add(table, key, label, perfmon_integer(count));
}

static bool is_counting(const struct perfmon_view *view, size_t group)
{
	for (size_t use = 0; use < view->plan->use_count; use++)
		if (view->plan->uses[use].group == group && !(view->dead_uses >> use & 1))
			return true;
	return false;
}

/* The clock and both kinds of group can measure the same batch; it still counts once. */
static void count_row(const struct perfmon_view *view, const struct perfmon_totals *row,
		      struct batches *batches)
{
	const struct perfmon_plan *plan = view->plan;
	uint64_t of_kind[PERFMON_GROUP_KINDS] = { 0 }, dropped = 0;

	for (size_t i = 0; i < plan->group_count; i++) {
		const struct perfmon_planned_group *group = &plan->groups[i];
		uint64_t calls = 0;

		if (perfmon_times_nodes(plan, group))
			continue;
		for (size_t cause = 0; cause < PERFMON_BREAKS; cause++) {
			batches->dropped[cause] += perfmon_group_sums(row, group)->dropped[cause];
			dropped += perfmon_group_sums(row, group)->dropped[cause];
		}
		for (size_t replicate = 0; replicate < PERFMON_REPLICATES; replicate++)
			calls += perfmon_sums(row, group, replicate)->calls;
		if (is_counting(view, i)) {
			of_kind[perfmon_group_kind(group->spec.method)] += calls;
		} else {
			batches->not_counting += calls;
			dropped += calls;
		}
	}
	uint64_t measured = PERFMON_MAX(of_kind[PERFMON_ON_PMU], of_kind[PERFMON_IN_WORDS]);

	if (plan->clock) {
		measured += perfmon_timed_calls(perfmon_time_sums(row, plan));
		batches->preempted += perfmon_preempted_calls(perfmon_time_sums(row, plan));
	}
	batches->seen += row->calls;
	batches->measured += PERFMON_MIN(measured, row->calls - PERFMON_MIN(dropped, row->calls));
}

static void count_view(const struct perfmon_view *view, struct batches *batches)
{
	if (view->kind != PERFMON_ROW_NODE)
		return;
	for (size_t i = 0; i < PERFMON_REGION_FAULTS; i++)
		batches->region_faults[i] += view->counts[PERFMON_FIRST_REGION_FAULT + i];
	if (view->row_count)
		batches->empty_polls += perfmon_view_row(view, PERFMON_EMPTY_POLLS)->calls;
	for (size_t node = PERFMON_FIRST_NODE; node < view->row_count; node++)
		count_row(view, perfmon_view_row(view, node), batches);
}

static void add_batches(struct perfmon_table *table, const struct perfmon_run *run)
{
	struct batches batches = { 0 };

	for (size_t i = 0; run && i < run->result.view_count; i++)
		count_view(&run->result.views[i], &batches);
	uint64_t attempted = batches.measured + batches.not_counting +
			     batches.dropped[PERFMON_PREEMPTED] + batches.dropped[PERFMON_LOST] +
			     batches.dropped[PERFMON_MOVED];

	add_count(table, "batches_seen", "batches seen", batches.seen);
	add_count(table, "thinned", "  thinned out",
		  batches.seen - PERFMON_MIN(batches.seen, attempted));
	add_count(table, "attempted", "  attempted", attempted);
	add_count(table, "measured", "    measured", batches.measured);
	add_count(table, "preempted", "      of them with time off the CPU subtracted",
		  batches.preempted);
	add_count(table, "dropped_preempted", "    dropped: preempted",
		  batches.dropped[PERFMON_PREEMPTED]);
	add_count(table, "dropped_counter_lost", "    dropped: counter lost",
		  batches.dropped[PERFMON_LOST]);
	add_count(table, "dropped_counter_moved", "    dropped: counter moved",
		  batches.dropped[PERFMON_MOVED]);
	add_count(table, "dropped_not_counting", "    dropped: not counting", batches.not_counting);
	/* Released keys. The batches that they once held are now among those thinned out. */
	perfmon_table_set(table, "dropped_graph_gone", perfmon_integer(0));
	perfmon_table_set(table, "pending", perfmon_integer(0));
	add_count(table, "batches_missed", "batches missed: their thread had no probe yet",
		  run ? run->result.missed_batches : 0);
	add_count(table, "empty_polls", "empty polls", batches.empty_polls);
	if (!perfmon_regions_exist())
		return;
	add_count(table, "regions_never_left", "regions entered again without leaving",
		  batches.region_faults[PERFMON_NEVER_LEFT]);
	add_count(table, "regions_never_entered",
		  "regions left without entering (or open at the start)",
		  batches.region_faults[PERFMON_NEVER_ENTERED]);
	add_count(table, "regions_too_deep", "regions nested too deeply",
		  batches.region_faults[PERFMON_TOO_DEEP]);
}

static double subtracted(const struct perfmon_run *run, const struct perfmon_plan *plan,
			 const struct perfmon_planned_group *group, size_t event)
{
	if (perfmon_times_nodes(plan, group))
		return run->result.sample_overhead;
	return (double)group->overhead[event] /
	       (double)perfmon_group_units(group->spec.method, group->spec.events[event]);
}

static void add_costs(struct perfmon_table *table, const struct perfmon_run *run,
		      const struct perfmon_plan *plan)
{
	struct perfmon_arena *arena = &table->arena;

	PERFMON_EACH_BIT(bundle, run->plan.shown) {
		const struct perfmon_planned_bundle *planned = &plan->bundles[bundle];

		for (size_t i = planned->first_use; i < planned->first_use + planned->use_count;
		     i++) {
			const struct perfmon_planned_group *group =
				&plan->groups[plan->uses[i].group];
			size_t number =
				i + 1 +
				(plan == run->plan.cores ? 0 : run->plan.cores[0].use_count);
			const char *suffix =
				number == 1 ? "" : perfmon_arena_printf(arena, "_%zu", number);

			add(table, perfmon_arena_printf(arena, "reading_ticks%s", suffix),
			    perfmon_arena_printf(arena, "ticks for a reading of %s, by %s",
						 planned->compiled->bundle->name,
						 perfmon_read_method_name(group->spec.method)),
			    perfmon_real(group->reading_ticks));
			PERFMON_EACH_BIT(event, plan->uses[i].events) {
				const char *key = planned->compiled->events[event].key;

				add(table,
				    perfmon_arena_printf(arena, "subtracted_%s%s", key, suffix),
				    perfmon_arena_printf(arena, "  %s subtracted from each batch",
							 key),
				    perfmon_real(subtracted(run, plan, group,
							    plan->uses[i].places[event])));
			}
		}
	}
}

static void add_samples(struct perfmon_table *table, const struct perfmon_profile_counts *counts)
{
	add_count(table, "samples_total", "samples in total", counts->attempted + counts->lost);
	add_count(table, "samples_lost", "  lost by the kernel: ring full", counts->lost);
	add_count(table, "samples_attempted", "  attempted", counts->attempted);
	add_count(table, "samples_filtered", "    filtered", counts->filtered);
	add_count(table, "samples_recorded", "    recorded", counts->recorded);
	add_count(table, "samples_outside_nodes", "      of them outside any node",
		  counts->outside);
	add_count(table, "samples_partial_stack", "      of them without their stack",
		  counts->without_stack);
	add_count(table, "samples_unresolved", "      of them unresolved", counts->unresolved);
	add_count(table, "samples_precise", "      of them precise", counts->precise);
	add_count(table, "times_throttled", "times throttled by the kernel", counts->throttled);
}

int perfmon_show_health(const struct perfmon_request *request, struct perfmon_table *table,
			struct perfmon_error *err)
{
	struct perfmon_run *run = request->reader->run;
	struct perfmon_profile *profile = request->reader->profile;

	if (run && perfmon_run_update(run, err))
		return err->code;
	perfmon_table_add_field(table, "name", NULL);
	perfmon_table_add_field(table, "description", "What");
	perfmon_table_add_field(table, "value", "Value");
	perfmon_describe_simulation(table);
	add_batches(table, run);
	if (run && run->plan.type == PERFMON_TYPE_NODE) {
		add(table, "walks_per_sample", "walks for each measured one, at most",
		    perfmon_real(PERFMON_MAX(run->result.most_every, 1U)));
		for (size_t i = 0; i < run->plan.core_count; i++)
			add_costs(table, run, &run->plan.cores[i]);
		if (run->plan.clock_rate.word)
			add(table, "dispatch_ticks", "ticks of (timing) for each call",
			    perfmon_real(run->plan.dispatch_ticks));
	}
	perfmon_profile_tick(profile);
	if (profile)
		add_samples(table, &profile->counts);
	if (run)
		perfmon_note_run(table, run);
	return 0;
}
