/* What each stage is expected to take, and which stages want a sample (datapath/tracker.h). */
#pragma once

#include "analysis/overrun.h"

/* What has been learnt of one part of a stage's time. */
struct perfmon_part_model {
	float ticks, packets; /* the means of a call */
	uint16_t long_streak; /* long calls, for as long as they have been the rule */
	bool is_known;
};

/* What was measured of that part since the engine last looked. */
struct perfmon_part_evidence {
	double calls, mean_packets;
	struct perfmon_weighted_sums sampled;
	double long_calls, long_ticks; /* overruns that the worker itself has placed here */
	bool is_rare;		       /* it had had no call for a while before these */
	double ticks_per_second;
};

void perfmon_learn(struct perfmon_part_model *model, const struct perfmon_part_evidence *evidence);

/* `app` is NULL unless one follows the stage. `hook_ticks` is what our hook adds to a call. */
struct perfmon_expected perfmon_expect(const struct perfmon_part_model parts[PERFMON_PARTS],
				       const struct perfmon_part_model *app, double hook_ticks,
				       double ticks_per_second);

/*
 * The worker compared an overrun with what was expected before it. That was too little if its
 * stages have just become slower for good, as at the start of a run. `rise` is the factor by which
 * all the thread's expected time has risen since, and `slowest` the most for any one call.
 */
uint64_t perfmon_expected_in_hindsight(const struct perfmon_overrun *overrun,
				       const struct perfmon_part_model *model, double rise,
				       uint64_t slowest);

/* What a stage and its thread did since the engine last looked. */
struct perfmon_want_evidence {
	bool is_source, was_sampled;
	bool has_had_batch; /* at any time */
	double batches, seconds_unsampled;

	double thread_batches, empty_polls, sources;
	bool thread_has_had_batch;
	double unplaced_share; /* of the thread's time, in overruns of no known stage */
};

struct perfmon_want {
	const char *rule; /* its name, by which tests tell which one applied */
	uint32_t batches;
};

/* How many of the stage's next batches should be timed. */
struct perfmon_want perfmon_want(const struct perfmon_want_evidence *evidence);
