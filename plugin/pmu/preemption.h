/*
 * Noticing preemption without perf_event_open. The kernel clears the rseq_cs field of a thread
 * that it preempts, so the field is pointed at an empty critical section and watched.
 */
#pragma once

#include "base/common.h"

#include <sys/rseq.h>

/* Whether this works here. The first call tests it, which takes about a millisecond. */
bool perfmon_preemption_detectable(void);

/* The calling thread's field. Where there is none, a word that is never cleared. */
volatile uint64_t *perfmon_preemption_flag(void);

/* Sets the flag. Returns whether it had been cleared. */
bool perfmon_preemption_rearm(volatile uint64_t *flag);
