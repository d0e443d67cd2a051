#include "base/clock.h"

#include <pthread.h>

static double ticks_per_second;

uint64_t perfmon_nanoseconds(clockid_t clock)
{
	struct timespec now = { 0 };

	clock_gettime(clock, &now);
	return (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
}

double perfmon_seconds(void)
{
	return (double)perfmon_nanoseconds(CLOCK_MONOTONIC) / 1e9;
}

/* Both clocks at one instant: the tightest of a few tries, since any one may be preempted. */
static void read_both(double *seconds, uint64_t *ticks)
{
	uint64_t tightest = UINT64_MAX;

	for (int attempt = 0; attempt < 5; attempt++) {
		uint64_t before = perfmon_ticks();
		double now = perfmon_seconds();
		uint64_t spread = perfmon_ticks() - before;

		if (spread < tightest) {
			tightest = spread;
			*seconds = now;
			*ticks = before + spread / 2;
		}
	}
}

static void measure_tick_rate(void)
{
	double start = 0, end = 0;
	uint64_t start_ticks = 0, end_ticks = 0;

	read_both(&start, &start_ticks);
	nanosleep(&(struct timespec){ .tv_nsec = 2000000 }, NULL);
	read_both(&end, &end_ticks);
	ticks_per_second = (double)(end_ticks - start_ticks) / (end - start);
}

double perfmon_ticks_per_second(void)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	pthread_once(&once, measure_tick_rate);
	return ticks_per_second;
}
