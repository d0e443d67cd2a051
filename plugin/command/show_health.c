/* show perfmon health: the profiler accounts for itself. */
#include "command/handlers.h"
#include "datapath/regions.h"
#include "stats/figures.h"

struct batches {
	uint64_t seen, measured, not_counting, empty_polls;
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

static void count_member(const struct perfmon_run *run, const struct perfmon_target *member,
			 struct batches *batches)
{
	for (size_t i = 0; i < PERFMON_REGION_FAULTS; i++)
		batches->region_faults[i] += member->region_faults[i];
	if (member->tallies.rows)
		batches->empty_polls += perfmon_tally(&member->tallies, PERFMON_EMPTY_POLLS)->calls;
	for (size_t node = PERFMON_FIRST_NODE; node < member->tallies.rows; node++) {
		const struct perfmon_node_stats *tally = perfmon_tally(&member->tallies, node);

		batches->seen += tally->calls;
		for (size_t i = 0; i < PERFMON_BREAKS; i++)
			batches->dropped[i] += tally->dropped[i];
		for (size_t group = 0; group < member->plan->group_count; group++)
			for (size_t replicate = 0; replicate < run->layout.replicates; replicate++)
				*(member->dead_groups >> group & 1 ? &batches->not_counting
								   : &batches->measured) +=
					perfmon_sums_at(tally, perfmon_planned_sums(
								       &member->plan->groups[group],
								       replicate))
						->calls;
	}
}

static void add_batches(struct perfmon_table *table, const struct perfmon_run *run)
{
	struct batches batches = { 0 };

	for (size_t i = 0; run && run->type == PERFMON_TYPE_NODE && i < run->member_count; i++)
		count_member(run, run->members[i], &batches);
	uint64_t dropped = batches.not_counting + batches.dropped[PERFMON_PREEMPTED] +
			   batches.dropped[PERFMON_LOST] + batches.dropped[PERFMON_MOVED];
	uint64_t rest = batches.seen - PERFMON_MIN(batches.seen, batches.measured + dropped);
	/* A run that borrows thins nothing out, but learns a call's time only at the next. */
	uint64_t unsettled = run && run->borrows ? rest : 0,
		 gone = run ? PERFMON_MIN(unsettled, run->calls_lost_with_graphs) : 0;

	add_count(table, "batches_seen", "batches seen", batches.seen);
	add_count(table, "thinned", "  thinned out", rest - unsettled);
	add_count(table, "attempted", "  attempted", batches.seen - (rest - unsettled));
	add_count(table, "measured", "    measured", batches.measured);
	add_count(table, "dropped_preempted", "    dropped: preempted",
		  batches.dropped[PERFMON_PREEMPTED]);
	add_count(table, "dropped_counter_lost", "    dropped: counter lost",
		  batches.dropped[PERFMON_LOST]);
	add_count(table, "dropped_counter_moved", "    dropped: counter moved",
		  batches.dropped[PERFMON_MOVED]);
	add_count(table, "dropped_not_counting", "    dropped: not counting", batches.not_counting);
	add_count(table, "dropped_graph_gone", "    dropped: graph gone", gone);
	add_count(table, "pending", "    pending: a node's latest call", unsettled - gone);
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

static void add_costs(struct perfmon_table *table, const struct perfmon_run *run,
		      const struct perfmon_plan *plan)
{
	struct perfmon_arena *arena = &table->arena;

	for (size_t bundle = 0; bundle < plan->bundle_count; bundle++) {
		const struct perfmon_planned_bundle *planned = &plan->bundles[bundle];

		for (size_t i = planned->first_group;
		     i < planned->first_group + planned->group_count; i++) {
			const struct perfmon_planned_group *group = &plan->groups[i];
			size_t number =
				i + 1 + (plan == run->plans ? 0 : run->plans[0].group_count);
			const char *suffix =
				number == 1 ? "" : perfmon_arena_printf(arena, "_%zu", number);

			add(table, perfmon_arena_printf(arena, "reading_ticks%s", suffix),
			    perfmon_arena_printf(arena, "ticks for a reading of %s, by %s",
						 planned->compiled->bundle->name,
						 perfmon_read_method_name(group->spec.method)),
			    perfmon_real(group->calibration.reading_ticks));
			for (size_t event = 0; event < group->spec.count; event++) {
				const char *key =
					planned->compiled->events[group->variables[event]].key;

				add(table,
				    perfmon_arena_printf(arena, "subtracted_%s%s", key, suffix),
				    perfmon_arena_printf(arena, "  %s subtracted from each batch",
							 key),
				    perfmon_real(group->calibration.overhead[event] /
						 (double)perfmon_group_units(
							 group->spec.method,
							 group->spec.events[event])));
			}
		}
	}
}

static void add_rate(struct perfmon_table *table, const struct perfmon_run *run)
{
	double every = 1;

	for (size_t i = 0; i < run->member_count; i++)
		every = PERFMON_MAX(every, run->members[i]->every);
	add(table, "walks_per_sample", "walks for each measured one, at most", perfmon_real(every));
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
	add_count(table, "samples_partial_stack", "      of them with a partial stack",
		  counts->partial);
	add_count(table, "samples_unresolved", "      of them unresolved", counts->unresolved);
	add_count(table, "times_throttled", "times throttled by the kernel", counts->throttled);
	add_count(table, "frames_total", "frames in total", counts->frames);
}

int perfmon_show_health(const struct perfmon_request *request, struct perfmon_table *table,
			struct perfmon_error *err)
{
	struct perfmon_run *run = perfmon_engine.run;

	(void)request;
	if (run && perfmon_run_fold(run, err))
		return err->code;
	perfmon_table_add_field(table, "name", NULL);
	perfmon_table_add_field(table, "description", "What");
	perfmon_table_add_field(table, "value", "Value");
	perfmon_describe_simulation(table);
	add_batches(table, run);
	if (run && run->type == PERFMON_TYPE_NODE) {
		add_rate(table, run);
		for (size_t i = 0; i < run->plan_count; i++)
			add_costs(table, run, &run->plans[i]);
	}
	perfmon_profile_tick(perfmon_engine.profile);
	if (perfmon_engine.profile)
		add_samples(table, &perfmon_engine.profile->counts);
	if (run)
		perfmon_note_run(table, run);
	return 0;
}
