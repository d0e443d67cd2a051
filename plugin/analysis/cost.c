#include "analysis/cost.h"

#include <math.h>

/*
 * A sample may be too long by these seconds for its fences, and by this share by chance. An `app`
 * call lies between hooks, so it also has their way into and out of the slow path.
 */
static const double FENCE_SECONDS = 10e-9, APP_SECONDS = 150e-9, CHANCE_SHARE = 0.02;
/* No stage is free. */
static const double MOST_DOUBT = 0.75;

uint64_t perfmon_timed_calls(const struct perfmon_time_sums *time)
{
	uint64_t calls = time->long_calls.calls;

	for (size_t i = 0; i < PERFMON_REPLICATES; i++)
		calls += time->samples.in_call[i].samples;
	return calls;
}

double perfmon_estimate_ticks(uint64_t calls, uint64_t packets,
			      const struct perfmon_time_sums *time, int replicate)
{
	double long_calls = (double)time->long_calls.calls;
	double long_ticks = (double)time->long_calls.ticks;
	double usual_calls = fmax(0, (double)calls - long_calls);
	double usual_packets = fmax(0, (double)packets - (double)time->long_calls.packets);
	double sampled_calls = 0, sampled_packets = 0, ticks = 0;

	for (int i = 0; i < PERFMON_REPLICATES; i++) {
		if (replicate != PERFMON_ALL_REPLICATES && replicate != i)
			continue;
		sampled_calls += (double)time->samples.in_call[i].calls;
		sampled_packets += (double)time->samples.in_call[i].packets;
		ticks += (double)(int64_t)time->samples.in_call[i].ticks;
	}
	if (sampled_packets > 0)
		return long_ticks + fmax(0, ticks) * usual_packets / sampled_packets;
	if (sampled_calls > 0)
		return long_ticks + fmax(0, ticks) * usual_calls / sampled_calls;
	if (replicate != PERFMON_ALL_REPLICATES || !time->long_calls.calls)
		return NAN;
	/* With no sample, the long calls stand for the rest only if they are most of the calls. */
	return usual_calls <= long_calls ? long_ticks * (1 + usual_calls / long_calls) : long_ticks;
}

static double sampled_ticks(const struct perfmon_time_sums *time)
{
	return fmax(0, (double)time->estimate - (double)time->long_calls.ticks);
}

/* By how much a row's estimate may be too high. */
static double doubt_of(const struct perfmon_cost_fit *fit, struct perfmon_cost_row row)
{
	double sampled = sampled_ticks(row.time);
	double seconds = row.is_app ? APP_SECONDS : FENCE_SECONDS;

	return fmin(MOST_DOUBT * sampled,
		    (double)row.calls * seconds * fit->ticks_per_second + CHANCE_SHARE * sampled);
}

void perfmon_cost_fit_add(struct perfmon_cost_fit *fit, struct perfmon_cost_row row)
{
	double sampled = sampled_ticks(row.time);

	if (row.is_empty_polls) {
		fit->fixed += (double)row.time->estimate - MOST_DOUBT * sampled;
		return;
	}
	fit->sampled += sampled;
	fit->fixed += (double)row.time->estimate - sampled;
	fit->doubt += doubt_of(fit, row);
}

double perfmon_cost_fit_ticks(const struct perfmon_cost_fit *fit, struct perfmon_cost_row row)
{
	double excess = fit->sampled + fit->fixed - fit->available;
	double sampled = sampled_ticks(row.time);

	if (row.is_empty_polls)
		return (double)row.time->estimate - fmax(0, MOST_DOUBT * sampled + fmin(excess, 0));
	/* Long calls that exceed the time began before it, and are no reason to doubt samples. */
	if (excess <= 0 || sampled <= 0 || fit->fixed >= fit->available)
		return (double)row.time->estimate;
	double doubt = doubt_of(fit, row);

	if (excess <= fit->doubt)
		return (double)row.time->estimate - doubt * excess / fit->doubt;
	/* What exceeds all doubt comes off every row alike. */
	return (double)row.time->estimate - doubt -
	       (sampled - doubt) * (excess - fit->doubt) / (fit->sampled - fit->doubt);
}
