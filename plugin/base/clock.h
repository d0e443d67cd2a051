/* Time: the CPU's tick counter for workers, seconds for the control side. */
#pragma once

#include "base/common.h"

#include <time.h>

/* The clock that dataplanes time their nodes with: the TSC, or arm64's virtual timer. */
PERFMON_INLINE uint64_t perfmon_ticks(void)
{
#if defined(__x86_64__)
	return __builtin_ia32_rdtsc();
#elif defined(__aarch64__)
	uint64_t ticks;

	__asm__ volatile("mrs %0, cntvct_el0" : "=r"(ticks));
	return ticks;
#else
#error "perfmon supports x86-64 and arm64"
#endif
}

uint64_t perfmon_nanoseconds(clockid_t clock);
double perfmon_seconds(void);
double perfmon_ticks_per_second(void);

/* From 0 to 1, unrelated for nearby times: for keeping out of step with a periodic load. */
static inline double perfmon_scatter(double seconds)
{
	return (double)(perfmon_hash(&seconds, sizeof(seconds)) >> 16) / 65536;
}
