#include "collect/calibrate.h"

#include "collect/probe_setup.h"
#include "datapath/regions.h"
#include "pmu/reader.h"

#include <math.h>
#include <stdlib.h>

enum {
	WARM_UP = 3,
	FEWEST_ROUNDS = 9,
	MOST_ROUNDS = 256,
	TIMED_READINGS = 5,
	FIRST_REGION = PERFMON_REHEARSAL_LAST + 1
};

static const double SECONDS_FOR_ROUNDS = 0.0005;

/* What is watched in a rehearsal. The outer region holds nothing but the inner one. */
enum subject {
	FRESH,
	CHAINED,
	INNER_REGION,
	OUTER_REGION,
	SUBJECTS
};

static const size_t subject_nodes[SUBJECTS] = { PERFMON_REHEARSAL_SOURCE, PERFMON_REHEARSAL_LAST,
						FIRST_REGION, FIRST_REGION + 1 };

struct stage {
	const struct perfmon_rehearsal *rehearsal;
	struct perfmon_probe *probe;
	size_t events;
	size_t sample_count[SUBJECTS];
	double samples[SUBJECTS][PERFMON_MAX_GROUP_EVENTS][MOST_ROUNDS];
	double cost[SUBJECTS][PERFMON_MAX_GROUP_EVENTS];
};

static int compare_reals(const void *a, const void *b)
{
	return (*(const double *)a > *(const double *)b) -
	       (*(const double *)a < *(const double *)b);
}

/* A mean, because some clocks tick too coarsely for a median; but without the interrupts. */
static double typical(double *samples, size_t count)
{
	double sum = 0;
	size_t kept = 0;

	if (!count)
		return 0;
	qsort(samples, count, sizeof(*samples), compare_reals);
	double upper_quartile = samples[3 * count / 4],
	       limit = upper_quartile + 2 * (upper_quartile - samples[count / 10]);

	for (; kept < count && samples[kept] <= limit; kept++)
		sum += samples[kept];
	return sum / (double)kept;
}

static void play_round(struct stage *stage)
{
	const struct perfmon_rehearsal *rehearsal = stage->rehearsal;
	struct perfmon_probe *probe = stage->probe;

	/* A sampled walk seldom follows another, and then has no gap to charge. */
	if (rehearsal->thinned)
		probe->mark.epoch = PERFMON_NO_EPOCH;
	probe->sampler.credit = probe->sampler.credit_limit = INT64_MAX / 2;
	rehearsal->host->rehearse(rehearsal->borrows ? PERFMON_WRAP_BORROW : PERFMON_WRAP_MEASURE);
	perfmon_regions_rehearse(subject_nodes[OUTER_REGION], subject_nodes[INNER_REGION]);
}

static void take_samples(struct stage *stage, bool keep)
{
	for (size_t subject = 0; subject < SUBJECTS; subject++) {
		struct perfmon_sums *sums =
			perfmon_sums_at(perfmon_slot_of(stage->probe, subject_nodes[subject]), 0);
		bool one_sample = keep && sums->calls == 1;

		for (size_t i = 0; i < stage->events; i++) {
			stage->samples[subject][i][stage->sample_count[subject]] =
				(double)(int64_t)sums->values[i];
			sums->values[i] = 0;
		}
		stage->sample_count[subject] += one_sample;
		sums->calls = 0;
	}
}

static void play(struct stage *stage, uint32_t careful_calls)
{
	struct perfmon_thread understudy = { .state = PERFMON_LIVE }, *self = perfmon_self;
	double end = perfmon_seconds() + SECONDS_FOR_ROUNDS;

	memset(stage->sample_count, 0, sizeof(stage->sample_count));
	stage->probe->careful_calls = careful_calls;
	stage->probe->serial ^= UINT32_MAX; /* so that the sites take it for a new probe */
	perfmon_probe_publish(stage->probe, &understudy, stage->rehearsal->borrows);
	perfmon_self = &understudy;
	for (size_t round = 0;
	     round < MOST_ROUNDS && (round < WARM_UP + FEWEST_ROUNDS || perfmon_seconds() < end);
	     round++) {
		play_round(stage);
		take_samples(stage, round >= WARM_UP);
	}
	perfmon_self = self;
	for (size_t subject = 0; subject < SUBJECTS; subject++)
		for (size_t i = 0; i < stage->events; i++)
			stage->cost[subject][i] =
				typical(stage->samples[subject][i], stage->sample_count[subject]);
}

static void conclude(struct stage *stage, struct perfmon_calibration *result)
{
	play(stage, 0);
	for (size_t i = 0; i < stage->events; i++) {
		result->overhead[i] = stage->cost[CHAINED][i];
		result->fresh_correction[i] = llround(result->overhead[i] - stage->cost[FRESH][i]);
		result->region_correction[i] =
			llround(result->overhead[i] - stage->cost[INNER_REGION][i]);
		result->region_cost[i] =
			llround(stage->cost[OUTER_REGION][i] - stage->cost[INNER_REGION][i]);
	}
	if (!stage->rehearsal->borrows)
		return;
	play(stage, UINT32_MAX);
	result->fresh_correction[0] = llround(result->overhead[0] - stage->cost[CHAINED][0]);
}

static int calibrate_group(const struct perfmon_rehearsal *rehearsal,
			   struct perfmon_planned_group *group)
{
	struct perfmon_planned_group alone = { .spec = group->spec };
	struct perfmon_layout_of_slots layout = { PERFMON_SUMS_WORDS + (uint32_t)group->spec.count,
						  1, true };
	struct perfmon_probe *probe =
		perfmon_probe_make(layout, 1, rehearsal->on_budget ? 100 : 0, rehearsal->err);
	struct stage *stage = calloc(1, sizeof(*stage));
	int rc = !probe ? rehearsal->err->code : !stage ? perfmon_fail_memory(rehearsal->err) : 0;

	alone.spec.pinned = true;
	if (probe && stage)
		rc = perfmon_probe_grow(probe, FIRST_REGION + 2, rehearsal->err)
			     ?: perfmon_probe_open(probe, &alone, 1, 0, rehearsal->err);
	if (probe && stage && !rc) {
		stage->rehearsal = rehearsal;
		stage->probe = probe;
		stage->events = group->spec.count;
		perfmon_probe_turn_to(probe, 0);
		conclude(stage, &group->calibration);
	}
	perfmon_probe_destroy(probe);
	free(stage);
	return rc;
}

static int calibrate_plan(void *argument)
{
	const struct perfmon_rehearsal *rehearsal = argument;
	int rc = 0;

	/* The probe causes no page fault or context switch. */
	for (size_t i = 0; i < rehearsal->plan->group_count && !rc; i++)
		if (rehearsal->plan->groups[i].spec.method != PERFMON_READ_WORDS)
			rc = calibrate_group(rehearsal, &rehearsal->plan->groups[i]);
	return rc;
}

int perfmon_calibrate(struct perfmon_rehearsal *rehearsal)
{
	return perfmon_on_core(rehearsal->plan->core, calibrate_plan, rehearsal);
}

static int time_plan(void *argument)
{
	const struct perfmon_rehearsal *rehearsal = argument;

	for (size_t i = 0; i < rehearsal->plan->group_count; i++) {
		struct perfmon_planned_group *planned = &rehearsal->plan->groups[i];
		struct perfmon_group_spec spec = planned->spec;
		uint64_t values[PERFMON_MAX_GROUP_EVENTS], fastest = UINT64_MAX;
		struct perfmon_group group;

		spec.pinned = true;
		int rc = perfmon_group_open(&group, &spec, PERFMON_THIS_THREAD, rehearsal->err);

		if (rc)
			return rc;
		perfmon_group_switch(&group, true);
		for (int attempt = 0; attempt < TIMED_READINGS; attempt++) {
			uint64_t start = perfmon_ticks();

			perfmon_group_read(&group, values);
			uint64_t took = perfmon_ticks() - start;

			fastest = PERFMON_MIN(fastest, took);
		}
		planned->calibration.reading_ticks = (double)fastest;
		perfmon_group_close(&group);
	}
	return 0;
}

int perfmon_time_readings(struct perfmon_rehearsal *rehearsal)
{
	return perfmon_on_core(rehearsal->plan->core, time_plan, rehearsal);
}
