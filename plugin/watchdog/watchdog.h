/*
 * The watchdog: a thread that looks at each worker every millisecond. If one is late for its next
 * read of the clock and stands still, it notes the stage. For the monitor it also finds out what
 * the worker is doing. It has a lock of its own, so that no command can delay it. Call these under
 * the engine's lock.
 */
#pragma once

#include "analysis/stall.h"
#include "topology/topology.h"

/* Starting it twice does no harm. Its thread ends within a period of the stop. */
int perfmon_watchdog_start(struct perfmon_error *err);
void perfmon_watchdog_stop(void);

/* Adding a thread twice does no harm. Remove it before its tracker is cleared. */
void perfmon_watchdog_add(size_t record, const struct perfmon_tracker *tracker);
void perfmon_watchdog_remove(size_t record);

/*
 * With a threshold of 0 there is no monitor. It looks less often while it has to share a worker's
 * CPU. Call this before adding threads.
 */
void perfmon_watchdog_configure(uint64_t stall_threshold, bool shares_cpu);

/* The ticks from one look to the next. */
uint64_t perfmon_watchdog_period(void);

/* Why stalls get no function; its code is 0 if they do. */
const struct perfmon_error *perfmon_watchdog_problem(void);

/* What it saw of a thread during an overrun. */
struct perfmon_observation perfmon_watchdog_observation(size_t record,
							const struct perfmon_overrun *overrun);

/* Whether the thread has lately been seen to sleep after an empty poll. */
bool perfmon_watchdog_saw_idle_sleep(size_t record, uint64_t at);

/* Takes a look at the thread now, as the watchdog would, and says what it has seen.
 * `since` is 0 for one that moves. */
struct perfmon_observation perfmon_watchdog_present(size_t record);

/* In the child of a fork. */
void perfmon_watchdog_forget(void);
