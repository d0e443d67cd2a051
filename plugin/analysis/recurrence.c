#include "analysis/recurrence.h"

enum {
	/* A series may have ended, or this many of its stalls may not have been recorded yet. */
	MOST_PERIODS_AHEAD = 4
};

void perfmon_recurrence_add(struct perfmon_recurrence *recurrence, uint64_t start)
{
	recurrence->starts[recurrence->count++ % PERFMON_RECURRENCES] = start;
}

/* 0 is the latest. */
static uint64_t start_at(const struct perfmon_recurrence *recurrence, size_t age)
{
	return recurrence->starts[(recurrence->count - 1 - age) % PERFMON_RECURRENCES];
}

/* The period of three stalls that are evenly spaced and end with the one at `age`; or 0. */
static uint64_t period_up_to(const struct perfmon_recurrence *recurrence, size_t age,
			     uint64_t tolerance)
{
	size_t known = PERFMON_MIN(recurrence->count, (uint32_t)PERFMON_RECURRENCES);

	for (size_t middle = age + 1; middle < known; middle++) {
		uint64_t later = start_at(recurrence, age) - start_at(recurrence, middle);

		for (size_t first = middle + 1; first < known; first++) {
			uint64_t earlier =
				start_at(recurrence, middle) - start_at(recurrence, first);

			if (PERFMON_MAX(later, earlier) - PERFMON_MIN(later, earlier) <= tolerance)
				return (later + earlier) / 2;
		}
	}
	return 0;
}

/* The machine's own pauses come in between, so the latest stall need not be one of the series. */
uint64_t perfmon_next_recurrence(const struct perfmon_recurrence *recurrence, uint64_t now,
				 uint64_t tolerance)
{
	for (size_t age = 0; age < PERFMON_RECURRENCES; age++) {
		uint64_t period = period_up_to(recurrence, age, tolerance);

		if (!period)
			continue;
		uint64_t latest = start_at(recurrence, age);
		uint64_t periods = (now - PERFMON_MIN(latest, now)) / period + 1;

		return periods <= MOST_PERIODS_AHEAD ? latest + periods * period : 0;
	}
	return 0;
}
