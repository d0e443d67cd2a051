/*
 * Reading a group on the thread that it measures. A reading is a value for each event and an
 * epoch. The epoch changes whenever the kernel touched the counters, so two readings of one epoch
 * need no offsets: their difference is the count.
 */
#pragma once

#include "base/clock.h"
#include "pmu/group.h"

/* The epoch of a reading that could not be taken. */
enum {
	PERFMON_NO_EPOCH = 0
};

/* Takes note of the pages' present state and starts a new epoch. False if off the PMU. */
bool perfmon_group_resync(struct perfmon_group *group);

/* By any method, out of line. Returns the epoch. */
uint32_t perfmon_group_read(struct perfmon_group *group, uint64_t *values);

/*
 * What read() would give, but by rdpmc, and with the times of the pages' last update. False where
 * that cannot be done.
 */
bool perfmon_group_own_counts(struct perfmon_group *group, struct perfmon_counts *totals);

/* Zeroes SLOTS and PERF_METRICS, by a system call. */
void perfmon_group_zero_metrics(struct perfmon_group *group);

#ifdef __aarch64__
#define PERFMON_COUNTER_CASE(n)                                                                    \
	case n:                                                                                    \
		__asm__ volatile("mrs %0, pmevcntr" #n "_el0" : "=r"(value)::"memory");            \
		break;
/* clang-format off */
#define PERFMON_COUNTER_CASES(tens)                                                                \
	PERFMON_COUNTER_CASE(tens##0) PERFMON_COUNTER_CASE(tens##1) PERFMON_COUNTER_CASE(tens##2)  \
	PERFMON_COUNTER_CASE(tens##3) PERFMON_COUNTER_CASE(tens##4) PERFMON_COUNTER_CASE(tens##5)  \
	PERFMON_COUNTER_CASE(tens##6) PERFMON_COUNTER_CASE(tens##7) PERFMON_COUNTER_CASE(tens##8)  \
	PERFMON_COUNTER_CASE(tens##9)
/* clang-format on */
#endif

PERFMON_INLINE uint64_t perfmon_read_counter(uint32_t selector)
{
#ifdef __x86_64__
	uint64_t low, high;

	__asm__ volatile("rdpmc" : "=a"(low), "=d"(high) : "c"(selector) : "memory");
	return high << 32 | low;
#else
	uint64_t value;

	switch (selector) {
		PERFMON_COUNTER_CASES()
		PERFMON_COUNTER_CASES(1)
		PERFMON_COUNTER_CASES(2)
		PERFMON_COUNTER_CASE(30)
	default:
		__asm__ volatile("mrs %0, pmccntr_el0" : "=r"(value)::"memory");
	}
	return value;
#endif
}

/* Locks only rise, so an unchanged sum means that no page changed. */
PERFMON_INLINE bool perfmon_group_unchanged(const struct perfmon_group *group, size_t count)
{
	uint32_t locks = 0;

	for (size_t i = 0; i < count; i++)
		locks += group->counters[i].page->lock;
	return locks == group->locks;
}

/* The usual case of PERFMON_READ_COUNTERS. If it returns false, call perfmon_group_read(). */
PERFMON_INLINE bool perfmon_group_read_counters(const struct perfmon_group *group, size_t count,
						uint64_t *values)
{
	perfmon_drain_pipeline();
	if (PERFMON_UNLIKELY(!group->on_pmu || !perfmon_group_unchanged(group, count)))
		return false;
/* Unrolled, so that the values of a small group stay in registers. */
#pragma GCC unroll 2
	for (size_t i = 0; i < count; i++)
		values[i] = perfmon_read_counter(group->counters[i].selector);
	return perfmon_group_unchanged(group, count);
}

/* The count between two values, through a wrap of the counter. */
PERFMON_INLINE uint64_t perfmon_counter_delta(const struct perfmon_counter *counter, uint64_t from,
					      uint64_t to)
{
	return (uint64_t)((int64_t)((to - from) << counter->shift) >> counter->shift);
}
