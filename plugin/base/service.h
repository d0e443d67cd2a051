/* Our own threads. They take no signal, and keep off the workers' cores where they can. */
#pragma once

#include "base/error.h"

#include <pthread.h>
#include <sched.h>

/* Starts a thread with every signal blocked. `cpus` may be NULL, to inherit the caller's. */
int perfmon_spawn(pthread_t *thread, const cpu_set_t *cpus, void *(*body)(void *), void *argument);

/* Starts a thread that lives as long as the process and follows perfmon_service_move(). */
int perfmon_service_start(const char *name, void *(*body)(void *), void *argument,
			  struct perfmon_error *err);

/* Moves all service threads, present and future, to `cpus`. */
void perfmon_service_move(const cpu_set_t *cpus);
