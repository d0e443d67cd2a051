/* Finding out what a thread that stands still is doing. On the watchdog; nothing here allocates. */
#pragma once

#include "pmu/one_shot.h"
#include "watchdog/watchdog.h"

/* Whether the thread's CPU clock runs. It takes a few microseconds. */
bool perfmon_is_on_a_cpu(const struct perfmon_thread *thread);

/* For a thread that is on a CPU: its page faults so far. */
void perfmon_inspect_running(struct perfmon_observation *observation,
			     const struct perfmon_thread *thread);

/*
 * For one that is not: its system call, or with `may_sample` the task that has its CPU. Returns its
 * state now. In the observation, a wait for a CPU does not replace having run.
 */
enum perfmon_task_state perfmon_inspect_waiting(struct perfmon_observation *observation,
						const struct perfmon_thread *thread,
						bool may_sample);

/* Closes what was opened for that. The child of a fork only forgets it. */
void perfmon_inspect_end(bool closes);

void perfmon_spin(double seconds);
