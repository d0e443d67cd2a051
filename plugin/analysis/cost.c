#include "analysis/cost.h"

#include <math.h>

/* A sample may be too long by this much for its fences and cold branches, and this share by chance.
 */
static const double FENCE_SECONDS = 60e-9, CHANCE_SHARE = 0.05;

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
	double usual_share = calls ? fmax(0, 1 - long_calls / (double)calls) : 0;
	double sampled_calls = 0, sampled_packets = 0, ticks = 0;

	for (int i = 0; i < PERFMON_REPLICATES; i++) {
		if (replicate != PERFMON_ALL_REPLICATES && replicate != i)
			continue;
		sampled_calls += (double)time->samples.in_call[i].calls;
		sampled_packets += (double)time->samples.in_call[i].packets;
		ticks += (double)(int64_t)time->samples.in_call[i].ticks;
	}
	if (sampled_packets > 0)
		return long_ticks +
		       fmax(0, ticks) * usual_share * (double)packets / sampled_packets;
	if (sampled_calls > 0)
		return long_ticks + fmax(0, ticks) * usual_share * (double)calls / sampled_calls;
	if (replicate != PERFMON_ALL_REPLICATES || !time->long_calls.calls)
		return NAN;
	/* With no sample, the long calls stand for the rest only if they are most of the calls. */
	return usual_share <= 0.5 ? long_ticks / (1 - usual_share) : long_ticks;
}

static double sampled_ticks(const struct perfmon_time_sums *time)
{
	return fmax(0, (double)time->estimate - (double)time->long_calls.ticks);
}

/* By how much a row's estimate may be too high. */
static double doubt_of(const struct perfmon_cost_fit *fit, uint64_t calls,
		       const struct perfmon_time_sums *time)
{
	double sampled = sampled_ticks(time);

	return fmin(sampled,
		    (double)calls * FENCE_SECONDS * fit->ticks_per_second + CHANCE_SHARE * sampled);
}

void perfmon_cost_fit_add(struct perfmon_cost_fit *fit, uint64_t calls,
			  const struct perfmon_time_sums *time)
{
	fit->sampled += sampled_ticks(time);
	fit->long_calls += (double)time->estimate - sampled_ticks(time);
	fit->doubt += doubt_of(fit, calls, time);
}

double perfmon_cost_fit_ticks(const struct perfmon_cost_fit *fit, uint64_t calls,
			      const struct perfmon_time_sums *time)
{
	double excess = fit->sampled + fit->long_calls - fit->available;
	double sampled = sampled_ticks(time);

	/* Long calls that exceed the time began before it, and are no reason to doubt samples. */
	if (excess <= 0 || sampled <= 0 || fit->long_calls >= fit->available)
		return (double)time->estimate;
	double doubt = doubt_of(fit, calls, time);

	if (excess <= fit->doubt)
		return (double)time->estimate - doubt * excess / fit->doubt;
	/* What exceeds all doubt comes off every row alike. */
	return (double)time->estimate - doubt -
	       (sampled - doubt) * (excess - fit->doubt) / (fit->sampled - fit->doubt);
}
