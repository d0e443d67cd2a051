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

/* Lets earlier instructions finish, so that a node's work is not counted as the next node's. */
PERFMON_INLINE void perfmon_drain_pipeline(void)
{
#ifdef __x86_64__
	__asm__ volatile("lfence" ::: "memory");
#else
	__asm__ volatile("isb" ::: "memory");
#endif
}

/* A tick count that neither earlier nor later instructions overlap. */
PERFMON_INLINE uint64_t perfmon_fenced_ticks(void)
{
	perfmon_drain_pipeline();
	uint64_t ticks = perfmon_ticks();

	perfmon_drain_pipeline();
	return ticks;
}

/* 0 if the clock cannot be read, such as the CPU clock of a thread that has exited. */
uint64_t perfmon_nanoseconds(clockid_t clock);
double perfmon_seconds(void);
double perfmon_ticks_per_second(void);

static inline uint64_t perfmon_ticks_in(double seconds)
{
	return (uint64_t)(seconds * perfmon_ticks_per_second());
}

/* From 0 to 1, unrelated for nearby times: for keeping out of step with a periodic load. */
static inline double perfmon_scatter(double seconds)
{
	return (double)(perfmon_hash(&seconds, sizeof(seconds)) >> 16) / 65536;
}
