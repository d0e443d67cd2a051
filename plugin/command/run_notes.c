/* What must be said about a run as a whole. Notes follow the table, where parsers ignore them. */
#include "base/clock.h"
#include "command/handlers.h"
#include "pmu/simulator.h"

#include <inttypes.h>
#include <math.h>

/* A thread that uses more of a CPU than this is busy, even if it shares that with others. */
static const double BUSY_SHARE = 0.1;

struct perfmon_run *perfmon_updated_run(const struct perfmon_request *request,
					struct perfmon_error *err)
{
	struct perfmon_run *run = request->reader->run;

	if (!run) {
		perfmon_fail(err, -ENODATA,
			     "no bundle selected; `perfmon start bundle NAME` starts a run");
		return NULL;
	}
	return perfmon_run_update(run, err) ? NULL : run;
}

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
	perfmon_table_set(table, "bundle", perfmon_text_cell(table, run ? run->plan.name : NULL));
	perfmon_table_set(table, "running", perfmon_flag(run && run->running));
	if (run) {
		perfmon_table_set(table, "seconds",
				  perfmon_real(run->running ? perfmon_seconds() - run->started
							    : run->result.seconds));
		perfmon_table_set(table, "run", perfmon_integer(run->number));
		perfmon_table_set(table, "type",
				  perfmon_literal(perfmon_type_names[run->plan.type]));
		perfmon_table_set(table, "every",
				  run->plan.every ? perfmon_integer(run->plan.every)
						  : perfmon_absent());
		perfmon_table_set(table, "budget", if_given(run->plan.budget));
		perfmon_table_set(table, "interval", if_given(run->interval));
		perfmon_table_set(table, "duration", if_given(run->duration));
		perfmon_table_set(table, "intervals", perfmon_integer(run->history.ended));
	}
	perfmon_describe_simulation(table);
	perfmon_table_set(table, "cpu", perfmon_text_cell(table, perfmon_cpu()->name));
	perfmon_table_set(table, "ticks_per_second",
			  perfmon_integer((uint64_t)perfmon_ticks_per_second()));
	perfmon_table_set(table, "version", perfmon_literal(PERFMON_VERSION));
	perfmon_table_set(table, "dataplane",
			  perfmon_text_cell(table, perfmon_host() ? perfmon_host()->name : NULL));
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

static void note_groups(struct perfmon_table *table, const struct perfmon_run_plan *run,
			const struct perfmon_plan *plan)
{
	bool by_node = run->type == PERFMON_TYPE_NODE, hardware = false, kernel = false;
	size_t of_kind[PERFMON_GROUP_KINDS] = { 0 };

	for (size_t i = 0; i < plan->group_count; i++) {
		const struct perfmon_group_spec *spec = &plan->groups[i].spec;

		if (!(plan->groups[i].bundles & run->shown))
			continue;
		of_kind[perfmon_group_kind(spec->method)] += spec->method != PERFMON_READ_CLOCK;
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
	}
	if (hardware && !kernel)
		perfmon_table_note(table,
				   "Counts are for user mode; time in the kernel is left out.");
	PERFMON_EACH_KIND(kind)
		if (by_node && of_kind[kind] > 1)
			perfmon_table_note(
				table,
				"%zu groups of events took turns; each figure uses the packets "
				"seen in its own turns.",
				of_kind[kind]);
}

static void note_poll_loop(struct perfmon_table *table, const struct perfmon_view *view)
{
	uint64_t refused = 0;

	for (size_t row = 0; row < view->row_count; row++)
		refused += perfmon_view_row(view, row)->refused;
	if (refused)
		perfmon_table_note(table,
				   "On %s, tx queues refused %" PRIu64 " packets. One that was "
				   "offered again counts each time.",
				   view->id.name, refused);
}

static bool is_unhooked(const struct perfmon_view *view)
{
	/* A thread on a shared CPU is no less busy for the time that it waits. */
	double free_to_run = (double)view->counts[PERFMON_ELAPSED] - perfmon_waiting_ticks(view);

	return view->kind == PERFMON_ROW_NODE && !perfmon_view_has_calls(view) && free_to_run > 0 &&
	       (double)view->counts[PERFMON_ON_CPU] > BUSY_SHARE * free_to_run;
}

static void note_threads(struct perfmon_table *table, const struct perfmon_run *run)
{
	const struct perfmon_snapshot *result = &run->result;

	for (size_t i = 0; i < run->subscription.problem_count; i++)
		perfmon_table_note(table, "Not measured: %s.", run->subscription.problems[i].text);
	for (size_t i = 0; i < result->view_count; i++) {
		const struct perfmon_view *view = &result->views[i];

		note_poll_loop(table, view);
		if (is_unhooked(view))
			perfmon_table_note(
				table,
				"%s is busy, but no hook sees it: it calls no node and no port, as "
				"a stage between rings does. Bundles of type thread and the "
				"profile measure it.",
				view->id.name);
		if (view->dead_uses)
			perfmon_table_note(table,
					   "On %s the counters are not counting: they open but "
					   "stand still while packets flow, as in a VM without a "
					   "working virtual PMU. Use bundle `clocks`.",
					   view->id.name);
		if (view->is_sandboxed && view->plan->clock && view->row_count)
			perfmon_table_note(
				table,
				"%s has a seccomp filter of its own, so we make no system call on "
				"it, and its batches include their time off the CPU.",
				view->id.name);
	}
	if (result->missed_batches)
		perfmon_table_note(table,
				   "%" PRIu64 " batches are in no row: their threads had no probe "
				   "yet, as happens when many start at once.",
				   result->missed_batches);
	if (result->lost_hooks && perfmon_has_poll_loop(run))
		perfmon_table_note(table,
				   "A port was stopped or changed by its driver %" PRIu64
				   " times. Its "
				   "bursts may have gone uncounted for about 10 ms each time.",
				   result->lost_hooks);
	if (perfmon_threads_refused())
		perfmon_table_note(table, "%u threads are not covered: the limit is %d at a time.",
				   perfmon_threads_refused(), PERFMON_MAX_THREADS);
	if (perfmon_hook_problem()->code)
		perfmon_table_note(table, "Some nodes are not covered: %s.",
				   perfmon_hook_problem()->text);
}

bool perfmon_has_poll_loop(const struct perfmon_run *run)
{
	for (size_t i = 0; i < run->result.view_count; i++)
		if (run->result.views[i].has_bursts)
			return true;
	return false;
}

static void note_rate(struct perfmon_table *table, const struct perfmon_run *run)
{
	const struct perfmon_run_plan *plan = &run->plan;

	if (plan->budget_by_default)
		perfmon_table_note(table,
				   "Counter reads are slow here (trapped, or made by system call), "
				   "so the default is budget %g; `every 1` measures every batch.",
				   plan->budget);
	else if (plan->budget > 0 &&
		 (plan->rates[PERFMON_ON_PMU].word || plan->rates[PERFMON_IN_WORDS].word))
		perfmon_table_note(table,
				   "Sampled within a budget of %g%% of each worker's time; calls "
				   "and packets are exact.",
				   plan->budget);
	else if (plan->every > 1)
		perfmon_table_note(table, "Sampled: one walk in %u; calls and packets are exact.",
				   plan->every);
	if (plan->clock_rate.word && plan->clock_rate.every != 1)
		perfmon_table_note(table, "Times come from a sample of the batches and from every "
					  "long one; calls and packets are exact.");
	if (run->result.lent_slices[PERFMON_ON_PMU] || run->result.lent_slices[PERFMON_IN_WORDS])
		perfmon_table_note(table,
				   "The counters took turns with those of `top` or `record`; each "
				   "figure uses the packets seen in its own turns.");
}

void perfmon_note_restriction(struct perfmon_table *table)
{
	const char *restriction = perfmon_cpu_restriction(perfmon_cpu());

	if (restriction)
		perfmon_table_note(table, "On %s, %s.", perfmon_cpu()->name, restriction);
}

void perfmon_note_folding(struct perfmon_table *table)
{
	perfmon_table_note(
		table, "A name that ends in xN adds up N clones of one node; `unfold` shows each.");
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
	if (run->plan.needs_pmu)
		perfmon_note_restriction(table);
	note_rate(table, run);
	for (const struct perfmon_plan *plan = run->plan.cores;
	     plan < run->plan.cores + run->plan.core_count; plan++) {
		note_groups(table, &run->plan, plan);
		PERFMON_EACH_BIT(i, run->plan.shown)
			note_absent_metrics(table, plan, &plan->bundles[i]);
	}
	note_threads(table, run);
}
