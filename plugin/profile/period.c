/*
 * How often a thread is sampled. The kernel could keep to a frequency for us, but except on its
 * timers that restarts the tick on every nohz_full CPU. So we set periods.
 */
#include "profile/profile.h"

#include "base/clock.h"

#include <math.h>

enum {
	/* A timer keeps one period for this part of the samples so far, within these limits. */
	PERIODS = 600,
	FEWEST_OF_A_PERIOD = 8,
	MOST_OF_A_PERIOD = 100,
	/* Enough to tell that the rate is far off, and that it is off by a factor of two. */
	FEW_SAMPLES = 10,
	ENOUGH_SAMPLES = 100,
	/* A shorter one would flood a worker with interrupts if its event became frequent. */
	SHORTEST_HARDWARE_PERIOD = 100
};

/* Arm's tick counter is a timer that says nothing about the core's speed. */
static double cycles_per_second(void)
{
	return perfmon_ticks_per_second() > 1.1e9 ? perfmon_ticks_per_second() : 2.5e9;
}

uint64_t perfmon_first_period(const struct perfmon_profile *profile,
			      const struct perfmon_event *event)
{
	double rate = event->class == PERFMON_EVENT_TIMER      ? 1e9
		      : event->class == PERFMON_EVENT_HARDWARE ? cycles_per_second()
							       : 1e6;

	return (uint64_t)(rate / profile->frequency);
}

/*
 * A timer's fixed period can fall into step with a steady loop, and then always hits the same
 * nodes. Changing it interrupts the worker, so that is done less often as the profile grows.
 */
static double samples_of_one_period(const struct perfmon_profile *profile)
{
	return fmax(FEWEST_OF_A_PERIOD,
		    fmin(profile->seconds * profile->frequency / PERIODS, MOST_OF_A_PERIOD));
}

double perfmon_period_seconds(const struct perfmon_profile *profile)
{
	if (!perfmon_profile_running(profile) || profile->events[0].class != PERFMON_EVENT_TIMER)
		return INFINITY;
	return (samples_of_one_period(profile) + 1) / profile->frequency;
}

static uint64_t varied(const struct perfmon_profiled_thread *thread, double wanted)
{
	if (wanted < samples_of_one_period(thread->profile))
		return 0;
	return (uint64_t)((double)perfmon_first_period(thread->profile, thread->event) *
			  (0.75 + 0.5 * perfmon_scatter(thread->profile->seconds)));
}

static uint64_t adapted(const struct perfmon_profiled_thread *thread, double wanted)
{
	double taken = (double)thread->samples_of_period,
	       tolerance = wanted < ENOUGH_SAMPLES ? 4 : 2;
	double shortest =
		thread->event->class == PERFMON_EVENT_HARDWARE ? SHORTEST_HARDWARE_PERIOD : 1;

	if (taken > 2 * wanted + FEW_SAMPLES ||
	    (wanted >= FEW_SAMPLES && tolerance * taken < wanted))
		return (uint64_t)fmax(shortest,
				      (double)thread->period * fmax(taken, 1) / fmax(wanted, 1));
	return wanted < ENOUGH_SAMPLES ? 0 : thread->period;
}

bool perfmon_period_update(struct perfmon_profiled_thread *thread, uint64_t cpu_ns)
{
	double wanted = (double)(int64_t)(cpu_ns - thread->cpu_ns_at_period) / 1e9 *
			thread->profile->frequency;
	uint64_t before = thread->period,
		 period = (thread->event->class == PERFMON_EVENT_TIMER ? varied : adapted)(thread,
											   wanted);

	if (!period)
		return false;
	/*
	 * The kernel starts the new period afresh, and on average half of the old one had passed.
	 * That does not hold for an event so rare that it gave no sample.
	 */
	if (period != before &&
	    (thread->samples_of_period || thread->event->class == PERFMON_EVENT_TIMER))
		thread->forfeited += before / 2;
	thread->period = period;
	thread->samples_of_period = 0;
	thread->cpu_ns_at_period = cpu_ns;
	return period != before;
}
