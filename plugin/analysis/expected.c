#include "analysis/expected.h"

#include <math.h>

/* Until a stage has had a sample. A small guess only makes the worker read its clock too often. */
static const double FIRST_GUESS_SECONDS = 100e-9;
/* A rare stage that takes longer for each packet is housekeeping, even if it always does. */
static const double MOST_RARE_SECONDS = 25e-6;
/* Too little expected time makes overruns, and too much only hides short ones for a moment. */
static const float FALLING_STEP = 0.25F;
/* A loop is idle if at most one poll in this many brings packets. */
static const double IDLE_POLLS = 16;
static const double LONGEST_UNSAMPLED = 1, MUCH_UNPLACED = 0.1, LARGE_RISE = 1.5;

enum {
	LONG_STREAK = 3,
	BATCHES_WHEN_IDLE = 4
};

static bool long_calls_are_the_rule(const struct perfmon_part_evidence *evidence)
{
	/* In a poll loop most overruns have no known stage, so a lack of samples counts too. */
	return evidence->long_calls > 0 &&
	       (3 * evidence->long_calls >= evidence->calls || !evidence->sampled.samples);
}

static void move_to(struct perfmon_part_model *model, const struct perfmon_part_evidence *evidence,
		    double ticks, double packets)
{
	double most_if_rare = MOST_RARE_SECONDS * evidence->ticks_per_second * fmax(packets, 1);
	float step = model->is_known && ticks < model->ticks ? FALLING_STEP : 1;

	if (evidence->is_rare)
		ticks = fmin(ticks, fmax(most_if_rare, model->ticks));
	model->ticks += step * ((float)fmax(ticks, 0) - model->ticks);
	model->packets += step * ((float)packets - model->packets);
	model->is_known = true;
}

void perfmon_learn(struct perfmon_part_model *model, const struct perfmon_part_evidence *evidence)
{
	const struct perfmon_weighted_sums *sampled = &evidence->sampled;
	bool is_long = long_calls_are_the_rule(evidence);

	if (is_long)
		model->long_streak =
			(uint16_t)fmin(model->long_streak + evidence->long_calls, LONG_STREAK);
	else if (sampled->samples)
		model->long_streak = 0;
	if (is_long && (!model->is_known || model->long_streak == LONG_STREAK))
		move_to(model, evidence, evidence->long_ticks / evidence->long_calls,
			evidence->mean_packets);
	else if (sampled->samples)
		move_to(model, evidence, (double)(int64_t)sampled->ticks / (double)sampled->calls,
			(double)sampled->packets / (double)sampled->calls);
}

static uint32_t whole_ticks(double ticks)
{
	return (uint32_t)fmin(ceil(ticks), INT32_MAX);
}

/*
 * A batch that is larger than the mean may cost all the more, and a smaller one no less. So neither
 * a rise nor a fall of the load makes an overrun, whatever the stage's true line is.
 */
struct perfmon_expected perfmon_expect(const struct perfmon_part_model parts[PERFMON_PARTS],
				       const struct perfmon_part_model *app, double hook_ticks,
				       double ticks_per_second)
{
	const struct perfmon_part_model *own = &parts[PERFMON_IN_CALL];
	double guess = FIRST_GUESS_SECONDS * ticks_per_second;
	/* What follows the last tx burst is also a part of the `app` call. */
	double after = fmaxf(parts[PERFMON_AFTER_CALL].ticks, app ? app->ticks : 0);
	double call = (own->is_known ? own->ticks : guess) + after;
	double poll = parts[PERFMON_IN_POLL].is_known ? parts[PERFMON_IN_POLL].ticks : guess;

	return (struct perfmon_expected){
		.call = whole_ticks(call + hook_ticks),
		.packet = own->packets >= 1 ? whole_ticks(call / own->packets) : 0,
		.poll = whole_ticks(poll + parts[PERFMON_AFTER_POLL].ticks + hook_ticks),
	};
}

uint64_t perfmon_expected_in_hindsight(const struct perfmon_overrun *overrun,
				       const struct perfmon_part_model *model, double rise,
				       uint64_t slowest)
{
	if (perfmon_worker_knows_stage(overrun))
		return PERFMON_MAX(overrun->expected, (uint64_t)model->ticks);
	uint64_t scaled = (uint64_t)((double)overrun->expected * rise);

	/* A short interval may have had just the one call that has risen most. */
	return rise >= LARGE_RISE ? PERFMON_MAX(scaled, slowest) : scaled;
}

static bool has_unplaced_time(const struct perfmon_want_evidence *evidence)
{
	return evidence->unplaced_share >= MUCH_UNPLACED;
}

static bool is_idle_with_traffic(const struct perfmon_want_evidence *evidence)
{
	return evidence->is_source && evidence->batches > 0 &&
	       evidence->empty_polls >= IDLE_POLLS * evidence->thread_batches;
}

static bool was_sampled(const struct perfmon_want_evidence *evidence)
{
	return evidence->was_sampled;
}

static bool is_no_source(const struct perfmon_want_evidence *evidence)
{
	return !evidence->is_source;
}

static bool waits_for_traffic(const struct perfmon_want_evidence *evidence)
{
	return evidence->thread_batches <= 0 &&
	       (evidence->has_had_batch || !evidence->thread_has_had_batch);
}

static bool mostly_finds_packets(const struct perfmon_want_evidence *evidence)
{
	return evidence->batches > 0 && evidence->batches * IDLE_POLLS * evidence->sources >=
						evidence->thread_batches + evidence->empty_polls;
}

static bool is_long_unsampled(const struct perfmon_want_evidence *evidence)
{
	return evidence->batches > 0 && evidence->seconds_unsampled >= LONGEST_UNSAMPLED;
}

/*
 * The first rule that holds decides. Nobody knows whether a poll will bring packets, so a source
 * that is wanted has all its polls timed. That is free in an idle loop, and dear in a busy one.
 */
static const struct {
	bool (*holds)(const struct perfmon_want_evidence *);
	struct perfmon_want want;
} want_rules[] = {
	{ has_unplaced_time, { "unplaced time", 1 } },
	{ is_idle_with_traffic, { "light traffic", BATCHES_WHEN_IDLE } },
	{ was_sampled, { "has a sample", 0 } },
	{ is_no_source, { "no sample", 1 } },
	{ waits_for_traffic, { "no traffic", 1 } },
	{ mostly_finds_packets, { "busy source", 1 } },
	{ is_long_unsampled, { "quiet source", 1 } },
};

struct perfmon_want perfmon_want(const struct perfmon_want_evidence *evidence)
{
	for (size_t i = 0; i < PERFMON_COUNT_OF(want_rules); i++)
		if (want_rules[i].holds(evidence))
			return want_rules[i].want;
	return (struct perfmon_want){ "too dear", 0 };
}
