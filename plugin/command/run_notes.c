/* What must be said about a run as a whole. Notes follow the table, where parsers ignore them. */
#include "base/clock.h"
#include "command/handlers.h"
#include "pmu/preemption.h"
#include "pmu/simulator.h"

#include <math.h>

const char *perfmon_read_method_name(enum perfmon_read_method method)
{
	static const char *const names[] = {
		[PERFMON_READ_NOTHING] = "nothing",
		[PERFMON_READ_WORDS] = "mapped words",
		[PERFMON_READ_CLOCK] = "tick counter",
#ifdef __x86_64__
		[PERFMON_READ_COUNTERS] = "rdpmc",
#else
		[PERFMON_READ_COUNTERS] = "counter registers",
#endif
		[PERFMON_READ_METRICS] = "rdpmc with PERF_METRICS",
		[PERFMON_READ_SYSCALL] = "read()",
		[PERFMON_READ_SIMULATOR] = "callgrind (simulated)",
	};

	return names[method];
}

static struct perfmon_cell if_given(double value)
{
	return perfmon_real(value > 0 ? value : NAN);
}

void perfmon_describe_simulation(struct perfmon_table *table)
{
	perfmon_table_set(table, "simulated", perfmon_flag(perfmon_simulating()));
	perfmon_table_set(table, "simulated_caches",
			  perfmon_text_cell(table, perfmon_simulated_caches()));
}

void perfmon_describe_run(struct perfmon_table *table, const struct perfmon_run *run)
{
	perfmon_table_set(table, "bundle", perfmon_text_cell(table, run ? run->name : NULL));
	perfmon_table_set(table, "running", perfmon_flag(run && run->running));
	if (run) {
		perfmon_table_set(table, "seconds",
				  perfmon_real(run->running ? perfmon_seconds() - run->started
							    : run->seconds));
		perfmon_table_set(table, "run", perfmon_integer(run->number));
		perfmon_table_set(table, "type", perfmon_literal(perfmon_type_names[run->type]));
		perfmon_table_set(table, "every",
				  run->budget > 0 ? perfmon_absent() : perfmon_integer(run->every));
		perfmon_table_set(table, "budget", if_given(run->budget));
		perfmon_table_set(table, "interval", if_given(run->interval));
		perfmon_table_set(table, "duration", if_given(run->duration));
		perfmon_table_set(table, "intervals", perfmon_integer(run->history.ended));
	}
	perfmon_describe_simulation(table);
	perfmon_table_set(table, "cpu", perfmon_text_cell(table, perfmon_cpu()->name));
	perfmon_table_set(table, "ticks_per_second",
			  perfmon_integer((uint64_t)perfmon_ticks_per_second()));
	perfmon_table_set(table, "version", perfmon_literal(PERFMON_VERSION));
	perfmon_table_set(
		table, "dataplane",
		perfmon_text_cell(table, perfmon_engine.host ? perfmon_engine.host->name : NULL));
}

static void note_absent_metrics(struct perfmon_table *table, const struct perfmon_plan *plan,
				const struct perfmon_planned_bundle *planned)
{
	const struct perfmon_compiled_bundle *compiled = planned->compiled;
	struct perfmon_buffer undefined = { 0 };

	if (planned->problem.code) {
		perfmon_table_note(table, "%s is not measured on %s cores: %s.",
				   compiled->bundle->name, plan->core->uarch->name,
				   planned->problem.text);
		return;
	}
	for (size_t i = 0; i < compiled->bundle->metric_count; i++)
		if (compiled->metrics[i].undefined)
			perfmon_buffer_join(&undefined, ", ", compiled->bundle->metrics[i].key);
	if (undefined.length)
		perfmon_table_note(table, "Absent, because %s has no event for them: %s.",
				   plan->core->uarch->name, undefined.bytes);
	perfmon_buffer_free(&undefined);
	for (size_t i = 0; i < compiled->event_count; i++)
		if (compiled->events[i].problem)
			perfmon_table_note(table, "Absent where it needs %s: %s.",
					   compiled->events[i].key, compiled->events[i].problem);
}

static void note_groups(struct perfmon_table *table, const struct perfmon_run *run,
			const struct perfmon_plan *plan)
{
	bool by_node = run->type == PERFMON_TYPE_NODE, hardware = false, kernel = false;

	for (size_t i = 0; i < plan->group_count; i++) {
		const struct perfmon_group_spec *spec = &plan->groups[i].spec;

		for (size_t event = 0; event < spec->count; event++) {
			hardware |= spec->events[event]->class == PERFMON_EVENT_HARDWARE;
			kernel |= spec->events[event]->kernel;
		}
		if (by_node && spec->method == PERFMON_READ_SYSCALL &&
		    spec->events[0]->class == PERFMON_EVENT_HARDWARE)
			perfmon_table_note(table,
					   "User-space counter reads are off, so each reading is a "
					   "read() system call; `%s` turns them on.",
					   perfmon_user_reads_remedy);
		if (spec->method == PERFMON_READ_METRICS)
			perfmon_table_note(table,
					   "General counters are short, so these shares come from "
					   "the 8-bit PERF_METRICS register, which the worker "
					   "zeroes by a system call before each measured walk.");
		if (by_node && spec->method == PERFMON_READ_CLOCK &&
		    !perfmon_preemption_detectable())
			perfmon_table_note(table, "Preempted batches cannot be told apart here "
						  "(rseq does not work) and are included.");
	}
	if (hardware && !kernel)
		perfmon_table_note(table,
				   "Counts are for user mode; time in the kernel is left out.");
	if (by_node && plan->group_count > 1)
		perfmon_table_note(table,
				   "%zu groups of events took turns; each figure uses the packets "
				   "seen in its own turns.",
				   plan->group_count);
}

static void note_members(struct perfmon_table *table, const struct perfmon_run *run)
{
	for (size_t i = 0; i < run->member_count; i++) {
		const struct perfmon_target *member = run->members[i];

		if (member->problem.code && member->problem.code != -ESRCH)
			perfmon_table_note(table, "Not measured: %s.", member->problem.text);
		if (member->dead_groups)
			perfmon_table_note(table,
					   "On %s the counters are not counting: they open but "
					   "stand still while packets flow, as in a VM without a "
					   "working virtual PMU. Use bundle `clocks`.",
					   member->name);
	}
	if (run->join_problem.code)
		perfmon_table_note(table, "A new thread is not covered: %s.",
				   run->join_problem.text);
	if (perfmon_threads_refused())
		perfmon_table_note(table, "%u threads are not covered: the limit is %d at a time.",
				   perfmon_threads_refused(), PERFMON_MAX_THREADS);
	if (perfmon_engine.wrap_problem.code)
		perfmon_table_note(table, "Some nodes are not covered: %s.",
				   perfmon_engine.wrap_problem.text);
}

void perfmon_note_simulation(struct perfmon_table *table)
{
	if (perfmon_simulating())
		perfmon_table_note(table, "All counts are simulated by callgrind, with caches %s.",
				   perfmon_simulated_caches());
}

void perfmon_note_run(struct perfmon_table *table, const struct perfmon_run *run)
{
	perfmon_note_simulation(table);
	if (run->budget_by_default)
		perfmon_table_note(table,
				   "Counter reads are slow here (trapped, or made by system call), "
				   "so the default is budget %g; `every 1` measures every batch.",
				   run->budget);
	else if (run->budget > 0)
		perfmon_table_note(table,
				   "Sampled within a budget of %g%% of each worker's time; calls "
				   "and packets are exact.",
				   run->budget);
	else if (run->every > 1)
		perfmon_table_note(table, "Sampled: one walk in %u; calls and packets are exact.",
				   run->every);
	for (const struct perfmon_plan *plan = run->plans; plan < run->plans + run->plan_count;
	     plan++) {
		note_groups(table, run, plan);
		for (size_t i = 0; i < plan->bundle_count; i++)
			note_absent_metrics(table, plan, &plan->bundles[i]);
	}
	note_members(table, run);
}
