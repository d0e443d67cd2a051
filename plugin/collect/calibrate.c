#include "collect/internal.h"

#include "pmu/simulator.h"

#include <math.h>
#include <perfmon/region.h>
#include <stdlib.h>

enum {
	WARM_UP = 3,
	FEWEST_ROUNDS = 9,
	MOST_ROUNDS = 256,
	WALKS_TO_TIME = 32,
	INNER_REGION_NODE = PERFMON_DUMMY_END,
	OUTER_REGION_NODE,
	DUMMY_ROWS
};

static const double SECONDS_FOR_ROUNDS = 0.0005;

/* What is measured in each round. The outer region holds nothing but the inner one. */
enum subject {
	FIRST_NODE,
	LATER_NODE,
	INNER_REGION,
	OUTER_REGION,
	FIRST_SPAN,
	SUBJECTS = FIRST_SPAN + PERFMON_SPAN_KINDS
};

static const size_t subject_nodes[SUBJECTS] = {
	PERFMON_DUMMY_SOURCE,
	PERFMON_DUMMY_LAST,
	INNER_REGION_NODE,
	OUTER_REGION_NODE,
	[FIRST_SPAN + PERFMON_SPAN_RX] = PERFMON_DUMMY_RX,
	[FIRST_SPAN + PERFMON_SPAN_APP] = PERFMON_DUMMY_APP,
	[FIRST_SPAN + PERFMON_SPAN_TX] = PERFMON_DUMMY_TX,
	[FIRST_SPAN + PERFMON_SPAN_LONE_TX] = PERFMON_DUMMY_LONE_TX,
	[FIRST_SPAN + PERFMON_SPAN_APP_RESUMED] = PERFMON_DUMMY_SECOND_APP,
};

struct calibration {
	struct perfmon_thread dummy;
	struct perfmon_target *target;
	struct perfmon_conditions conditions;
	const struct perfmon_group_spec *spec; /* NULL to calibrate the clock */
	struct perfmon_error *err;
	uint64_t ring_head;
	struct perfmon_context_log context_log;
	size_t sample_count[SUBJECTS];
	double samples[SUBJECTS][PERFMON_MAX_GROUP_EVENTS][MOST_ROUNDS];
};

/*
 * The mean without its outliers: interrupts above, and below, readings that took the slow path
 * after a preemption. Some clocks are too coarse for a median.
 */
static double typical(double *samples, size_t count)
{
	double sum = 0, kept = 0;

	if (!count)
		return 0;
	qsort(samples, count, sizeof(*samples), perfmon_compare_reals);
	double upper = samples[3 * count / 4], lower = samples[count / 4];
	double highest = upper + 2 * (upper - samples[count / 8]),
	       lowest = lower - 2 * (samples[count - 1 - count / 8] - lower);

	for (size_t i = 0; i < count; i++) {
		sum += samples[i] >= lowest && samples[i] <= highest ? samples[i] : 0;
		kept += samples[i] >= lowest && samples[i] <= highest;
	}
	return sum / kept;
}

static double cost_of(struct calibration *calibration, enum subject subject, size_t event)
{
	return typical(calibration->samples[subject][event], calibration->sample_count[subject]);
}

static void run_regions(void)
{
	struct perfmon_region outer = { OUTER_REGION_NODE }, inner = { INNER_REGION_NODE };
	/* Through pointers, as a program calls them. */
	void (*volatile enter)(struct perfmon_region *) = perfmon_region_enter_on;
	void (*volatile leave)(struct perfmon_region *, uint64_t) = perfmon_region_leave_on;

	enter(&outer);
	enter(&inner);
	leave(&inner, 1);
	leave(&outer, 1);
}

static void sample_counters(struct calibration *calibration)
{
	const struct perfmon_probe_group *group =
		calibration->target->probe.turns[PERFMON_ON_PMU].wanted;
	size_t events = calibration->spec->count;

	for (const struct perfmon_hook_ops *ops = perfmon_host()->hooks; ops->sync; ops++)
		ops->calibrate(calibration->conditions.hook_mode, 1);
	run_regions();
	for (size_t subject = 0; subject < SUBJECTS; subject++) {
		struct perfmon_counter_row *row =
			perfmon_counter_row(group, subject_nodes[subject]);

		for (size_t replicate = 0; replicate < PERFMON_REPLICATES; replicate++) {
			const struct perfmon_sums *sums =
				perfmon_replicate(&row->sums, events, replicate);

			for (size_t i = 0; sums->calls && i < events; i++)
				calibration
					->samples[subject][i][calibration->sample_count[subject]] =
					(double)(int64_t)sums->values[i];
			calibration->sample_count[subject] += sums->calls;
		}
		memset(row, 0, group->rows.row_bytes);
	}
}

static void sample_clock(struct calibration *calibration)
{
	const struct perfmon_hook_ops *hooks = perfmon_host()->hooks;
	size_t round = calibration->sample_count[LATER_NODE]++;
	uint64_t start = perfmon_fenced_ticks();

	hooks->calibrate(calibration->conditions.hook_mode, WALKS_TO_TIME);
	calibration->samples[LATER_NODE][0][round] =
		(double)(perfmon_fenced_ticks() - start) / (WALKS_TO_TIME * PERFMON_DUMMY_NODES);
}

static int add_group(struct calibration *calibration, const struct perfmon_group_spec *spec,
		     bool on_budget)
{
	struct perfmon_target *target = calibration->target;
	enum perfmon_group_kind kind = perfmon_group_kind(spec->method);
	int rc = perfmon_target_open_group(target, kind, spec, 0, calibration->err);

	if (rc)
		return rc;
	target->groups[kind]->group.rate = perfmon_rate_of(1, on_budget ? 100 : 0);
	perfmon_target_switch(target, kind, &target->groups[kind]->group);
	return 0;
}

/* All words cost the same to read. */
static int add_words(struct calibration *calibration)
{
	static const struct perfmon_event any = { "context-switches", PERFMON_EVENT_SWITCHES,
						  .type = PERF_TYPE_SOFTWARE };
	struct perfmon_group_spec spec = { .method = PERFMON_READ_WORDS };

	while (spec.count < calibration->conditions.words)
		spec.events[spec.count++] = &any;
	return spec.count ? add_group(calibration, &spec, calibration->conditions.words_on_budget)
			  : 0;
}

static int prepare_probe(struct calibration *calibration)
{
	struct perfmon_target *target = calibration->target;

	if (!target || !perfmon_target_grow(target, DUMMY_ROWS, calibration->conditions.timing))
		return perfmon_fail_memory(calibration->err);
	if (calibration->conditions.timing)
		target->probe.clock_rate.every = UINT32_MAX;
	/* No dummy is an overrun or gathers, and each has the stage of its node's number. */
	target->tracker->settings.margin = INT64_MAX;
	target->tracker->settings.shortest_work = 0;
	for (uint32_t node = PERFMON_FIRST_NODE; node < DUMMY_ROWS; node++)
		perfmon_find_stage(target->tracker, node);
	perfmon_own_tracker = target->tracker;
	if (!calibration->spec)
		return 0;
	struct perfmon_group_spec pinned = *calibration->spec;

	pinned.pinned = true;
	int rc = add_group(calibration, &pinned, calibration->conditions.on_budget);

	return rc ? rc : add_words(calibration);
}

static int run_rounds(void *argument)
{
	struct calibration *calibration = argument;
	struct perfmon_thread *self = perfmon_self;
	struct perfmon_tracker *own_tracker = perfmon_own_tracker;

	perfmon_tracker_clear(PERFMON_MAX_THREADS);
	calibration->target = perfmon_target_create(&calibration->dummy,
						    perfmon_tracker_get(PERFMON_MAX_THREADS));
	int rc = prepare_probe(calibration);
	/* Simulated counts repeat, and each reading is slow. */
	size_t fewest = perfmon_simulating() ? 1 : FEWEST_ROUNDS;
	double end = perfmon_seconds() + SECONDS_FOR_ROUNDS;

	calibration->context_log.head = &calibration->ring_head;
	calibration->dummy.probe = rc ? NULL : &calibration->target->probe;
	if (calibration->conditions.hook_mode & PERFMON_HOOK_PROFILE)
		calibration->dummy.context_log = &calibration->context_log;
	perfmon_self = &calibration->dummy;
	for (size_t round = 0;
	     !rc && round < MOST_ROUNDS && (round < WARM_UP + fewest || perfmon_seconds() < end);
	     round++) {
		if (round == WARM_UP)
			memset(calibration->sample_count, 0, sizeof(calibration->sample_count));
		(calibration->spec ? sample_counters : sample_clock)(calibration);
	}
	perfmon_self = self;
	perfmon_own_tracker = own_tracker;
	perfmon_target_destroy(calibration->target);
	return rc;
}

/* NULL on failure. */
static struct calibration *calibrate(const struct perfmon_group_spec *spec,
				     const struct perfmon_core *core,
				     struct perfmon_conditions conditions,
				     struct perfmon_error *err)
{
	struct calibration *calibration = aligned_alloc(PERFMON_CACHE_LINE, sizeof(*calibration));

	if (!calibration) {
		perfmon_fail_memory(err);
		return NULL;
	}
	memset(calibration, 0, offsetof(struct calibration, samples));
	calibration->conditions = conditions;
	calibration->spec = spec;
	calibration->err = err;
	if (!(core ? perfmon_on_core(core, run_rounds, calibration) : run_rounds(calibration)))
		return calibration;
	free(calibration);
	return NULL;
}

int perfmon_calibrate_group(const struct perfmon_group_spec *spec, const struct perfmon_core *core,
			    struct perfmon_conditions conditions, struct perfmon_overhead *overhead,
			    struct perfmon_error *err)
{
	/* The probe causes no page fault or context switch. */
	if (spec->method == PERFMON_READ_WORDS)
		return 0;
	struct calibration *calibration = calibrate(spec, core, conditions, err);

	if (!calibration)
		return err->code;
	for (size_t i = 0; i < spec->count; i++) {
		/*
		 * Callgrind has one cache for all threads, and workers flush it between our
		 * readings. On a worker, the probe stays in the cache.
		 */
		if (spec->method == PERFMON_READ_SIMULATOR &&
		    spec->events[i]->config & PERFMON_SIM_CACHE_MISSES)
			continue;
		int64_t inner = llround(cost_of(calibration, INNER_REGION, i));

		overhead->batch[i] = llround(cost_of(calibration, LATER_NODE, i));
		overhead->first[i] =
			llround(cost_of(calibration, FIRST_NODE, i)) - overhead->batch[i];
		overhead->region[i] = inner - overhead->batch[i];
		overhead->region_cost[i] = llround(cost_of(calibration, OUTER_REGION, i)) - inner;
		/* A call that is resumed had `batch` and an app span's overhead in its first part.
		 */
		for (size_t kind = 0; kind < PERFMON_SPAN_KINDS; kind++)
			overhead->spans[kind][i] =
				llround(cost_of(calibration, FIRST_SPAN + kind, i)) -
				overhead->batch[i];
		overhead->spans[PERFMON_SPAN_APP_RESUMED][i] -=
			overhead->spans[PERFMON_SPAN_APP][i];
	}
	free(calibration);
	return 0;
}

int perfmon_calibrate_dispatch(unsigned hook_mode, double *ticks, struct perfmon_error *err)
{
	struct calibration *calibration = calibrate(
		NULL, NULL, (struct perfmon_conditions){ hook_mode, .timing = true }, err);

	if (!calibration)
		return err->code;
	*ticks = cost_of(calibration, LATER_NODE, 0);
	free(calibration);
	return 0;
}
