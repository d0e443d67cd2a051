#include "stats/figures.h"

#include "base/clock.h"

#include <math.h>

/* `loaded`, when it is not a group's index. */
enum {
	BLENDED = PERFMON_MAX_BUNDLE_EVENTS,
	NOTHING
};

/* Student's t for 95% and PERFMON_REPLICATES - 1 degrees of freedom. */
static const double T_95 = 3.182;

/* The ticks stand for all calls, however few of them were timed. */
static void add_up_time(const struct perfmon_row *row, int replicate,
			struct perfmon_group_figures *out)
{
	const struct perfmon_totals *totals = row->totals;
	const struct perfmon_time_sums *time = perfmon_time_sums(totals, row->view->plan);
	double part =
		replicate == PERFMON_ALL_REPLICATES
			? 0
			: perfmon_estimate_ticks(totals->calls, totals->packets, time, replicate);

	out->measured = (perfmon_timed_calls(time) || !totals->calls) && !isnan(part);
	out->coverage = totals->calls
				? fmin(1, (double)perfmon_timed_calls(time) / (double)totals->calls)
				: NAN;
	out->calls = totals->calls;
	out->packets = totals->packets;
	out->preempted = perfmon_preempted_calls(time);
	out->values[0] =
		replicate == PERFMON_ALL_REPLICATES ? time->estimate : (uint64_t)fmax(0, part);
}

static void add_up_group(const struct perfmon_row *row, const struct perfmon_group_use *use,
			 int replicate, struct perfmon_group_figures *out)
{
	const struct perfmon_plan *plan = row->view->plan;
	const struct perfmon_planned_group *group = &plan->groups[use->group];
	const struct perfmon_totals *totals = row->totals;
	bool dead = row->view->dead_uses >> (use - plan->uses) & 1;

	out->calls = out->packets = 0;
	out->preempted = perfmon_group_sums(totals, group)->dropped[PERFMON_PREEMPTED];
	memset(out->values, 0, group->spec.count * sizeof(out->values[0]));
	for (int i = 0; i < PERFMON_REPLICATES && !dead; i++) {
		const struct perfmon_sums *sums = perfmon_sums(totals, group, (size_t)i);

		if (replicate != PERFMON_ALL_REPLICATES && replicate != i)
			continue;
		out->calls += sums->calls;
		out->packets += sums->packets;
		for (size_t event = 0; event < group->spec.count; event++)
			out->values[event] += sums->values[event];
	}
	out->measured = out->calls;
	if (plan->type == PERFMON_TYPE_NODE) {
		out->coverage =
			totals->calls ? fmin(1, (double)out->calls / (double)totals->calls) : NAN;
		return;
	}
	/* For a thread or unit, those two were nanoseconds, and the counts are already scaled. */
	out->coverage = out->packets ? (double)out->calls / (double)out->packets : NAN;
	out->calls = totals->calls;
	out->packets = totals->packets;
}

void perfmon_figures_load(struct perfmon_figures *figures, const struct perfmon_row *row,
			  size_t bundle, int replicate)
{
	const struct perfmon_plan *plan = row->view->plan;
	double *variables = figures->variables;

	figures->row = row;
	figures->bundle = &plan->bundles[bundle];
	figures->uses = &plan->uses[figures->bundle->first_use];
	figures->loaded = NOTHING;
	variables[PERFMON_VAR_PREEMPTED] = 0;
	for (size_t i = 0; i < figures->bundle->use_count; i++) {
		if (perfmon_times_nodes(plan, &plan->groups[figures->uses[i].group]))
			add_up_time(row, replicate, &figures->sums[i]);
		else
			add_up_group(row, &figures->uses[i], replicate, &figures->sums[i]);
		variables[PERFMON_VAR_PREEMPTED] += (double)figures->sums[i].preempted;
	}
	variables[PERFMON_VAR_ALL_CALLS] = (double)row->totals->calls;
	variables[PERFMON_VAR_ALL_PACKETS] = (double)row->totals->packets;

	variables[PERFMON_VAR_TICKS_P50] = row->p50;
	variables[PERFMON_VAR_TICKS_P99] = row->p99;
	variables[PERFMON_VAR_TICKS_MAX] = row->longest;
	variables[PERFMON_VAR_WORKERS] = row->workers;
	variables[PERFMON_VAR_LOAD_SHARE] = row->load_share;
	variables[PERFMON_VAR_SATURATED] = row->saturated;
	variables[PERFMON_VAR_WAITING_SHARE] = row->waiting_share;
}

/* Time shrinks with the measured share of the calls, so that count / seconds stays a true rate. */
static void set_basis(struct perfmon_figures *figures, uint64_t calls, uint64_t packets)
{
	const struct perfmon_row *row = figures->row;
	double share = row->totals->calls ? (double)calls / (double)row->totals->calls : 1;

	figures->variables[PERFMON_VAR_CALLS] = (double)calls;
	figures->variables[PERFMON_VAR_PACKETS] = (double)packets;
	figures->variables[PERFMON_VAR_SECONDS] = share * row->view->seconds;
	figures->variables[PERFMON_VAR_WORKER_TICKS] =
		share * row->view->worker_seconds * perfmon_ticks_per_second();
	figures->variables[PERFMON_VAR_EXTRAPOLATION] = 1 / share;
}

static void load_group(struct perfmon_figures *figures, size_t index)
{
	const struct perfmon_group_figures *sums = &figures->sums[index];
	const struct perfmon_group_use *use = &figures->uses[index];
	enum perfmon_read_method method = figures->row->view->plan->groups[use->group].spec.method;

	set_basis(figures, sums->calls, sums->packets);
	/* What lies outside nodes has no calls to scale by, so a thinned count of it has no rate.
	 */
	if (figures->row->view->kind == PERFMON_ROW_NODE && !figures->row->totals->calls) {
		figures->variables[PERFMON_VAR_CALLS] = NAN;
		if (figures->row->thinned[perfmon_group_kind(method)] &&
		    method != PERFMON_READ_CLOCK)
			figures->variables[PERFMON_VAR_SECONDS] =
				figures->variables[PERFMON_VAR_WORKER_TICKS] =
					figures->variables[PERFMON_VAR_EXTRAPOLATION] = NAN;
	}
	PERFMON_EACH_BIT(event, use->events)
		figures->variables[event] =
			sums->measured ? (double)sums->values[use->places[event]] : NAN;
}

/* For events of different groups: each is scaled from the packets that it saw to all of them. */
static void load_blend(struct perfmon_figures *figures)
{
	const struct perfmon_totals *totals = figures->row->totals;

	set_basis(figures, totals->calls, totals->packets);
	for (size_t event = 0; event < figures->bundle->compiled->event_count; event++) {
		size_t place = 0;
		const struct perfmon_group_figures *sums =
			perfmon_figures_count(figures, event, &place);
		double scale = !sums	       ? NAN
			       : sums->packets ? (double)totals->packets / (double)sums->packets
			       : sums->calls   ? (double)totals->calls / (double)sums->calls
					       : 1;

		figures->variables[event] = sums ? scale * (double)sums->values[place] : NAN;
	}
}

double perfmon_figures_evaluate(struct perfmon_figures *figures,
				const struct perfmon_compiled_formula *formula)
{
	uint32_t events = perfmon_formula_events(formula);
	size_t group = BLENDED;

	for (size_t i = figures->bundle->use_count; events && i--;)
		if (!(events & ~figures->uses[i].events))
			group = i;
	if (group != figures->loaded && group == BLENDED)
		load_blend(figures);
	else if (group != figures->loaded)
		load_group(figures, group);
	figures->loaded = group;
	return perfmon_formula_evaluate(&formula->formula, figures->variables);
}

bool perfmon_figures_inconsistent(struct perfmon_figures *figures)
{
	const struct perfmon_compiled_formula *valid = &figures->bundle->compiled->valid;

	return valid->formula.count && perfmon_figures_evaluate(figures, valid) == 0;
}

double perfmon_figures_coverage(const struct perfmon_figures *figures)
{
	double least = figures->bundle->use_count ? NAN : 0;

	for (size_t i = 0; i < figures->bundle->use_count; i++)
		least = fmin(least, figures->sums[i].coverage);
	return least;
}

bool perfmon_figures_suffice(struct perfmon_figures *figures)
{
	const struct perfmon_row *row = figures->row;
	double coverage = perfmon_figures_coverage(figures);

	return !perfmon_figures_inconsistent(figures) &&
	       (row->view->kind != PERFMON_ROW_NODE ||
		coverage * (double)row->totals->calls >= PERFMON_THIN_BATCHES);
}

bool perfmon_figures_are_times(const struct perfmon_figures *figures)
{
	const struct perfmon_plan *plan = figures->row->view->plan;

	return figures->bundle->use_count && &plan->groups[figures->uses[0].group] == plan->clock;
}

const struct perfmon_group_figures *perfmon_figures_count(const struct perfmon_figures *figures,
							  size_t event, size_t *place)
{
	for (size_t i = 0; i < figures->bundle->use_count; i++) {
		if (!(figures->uses[i].events >> event & 1))
			continue;
		*place = figures->uses[i].places[event];
		return figures->sums[i].measured ? &figures->sums[i] : NULL;
	}
	return NULL;
}

void perfmon_figures_errors(const struct perfmon_row *row, size_t bundle, double coverage,
			    double *errors)
{
	const struct perfmon_compiled_bundle *compiled = row->view->plan->bundles[bundle].compiled;
	double values[PERFMON_MAX_BUNDLE_METRICS][PERFMON_REPLICATES];
	bool replicated = row->view->kind == PERFMON_ROW_NODE && coverage < 1;
	struct perfmon_figures figures;

	for (int replicate = 0; replicated && replicate < PERFMON_REPLICATES; replicate++) {
		perfmon_figures_load(&figures, row, bundle, replicate);
		for (size_t i = 0; i < compiled->bundle->metric_count; i++)
			if (perfmon_formula_events(&compiled->metrics[i]))
				values[i][replicate] =
					perfmon_figures_evaluate(&figures, &compiled->metrics[i]);
	}
	for (size_t i = 0; i < compiled->bundle->metric_count; i++) {
		double mean = 0, squares = 0;

		errors[i] = NAN;
		if (!replicated || !perfmon_formula_events(&compiled->metrics[i]))
			continue;
		for (int replicate = 0; replicate < PERFMON_REPLICATES; replicate++)
			mean += values[i][replicate] / PERFMON_REPLICATES;
		for (int replicate = 0; replicate < PERFMON_REPLICATES; replicate++)
			squares += (values[i][replicate] - mean) * (values[i][replicate] - mean);
		/* Only the unmeasured share is uncertain. */
		errors[i] = T_95 * sqrt(squares / (PERFMON_REPLICATES - 1) / PERFMON_REPLICATES *
					(1 - coverage));
	}
}
