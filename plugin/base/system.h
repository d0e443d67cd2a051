/* What we need from the operating system, in ways that are safe inside another program. */
#pragma once

#include "base/arena.h"
#include "base/buffer.h"
#include "base/error.h"

#include <pthread.h>
#include <sched.h>

/* file.c */

/* A file that the build put into the binary. */
struct perfmon_embedded_file {
	const char *name, *text;
};

/* Adds a file of at most `limit` bytes to `out`. */
int perfmon_read_file(const char *path, size_t limit, struct perfmon_buffer *out,
		      struct perfmon_error *err);

/* The first line of a small kernel file, without its line end. False if it cannot be read. */
PERFMON_PRINTF(3) bool perfmon_read_line(char *line, size_t size, const char *path_format, ...);

/* The number in a small kernel file, or `otherwise`. */
PERFMON_PRINTF(2) long perfmon_read_number(long otherwise, const char *path_format, ...);

/* /proc/self/task/TID/status. It is empty if the thread has gone. */
struct perfmon_thread_status {
	char text[4096];
};

void perfmon_read_thread_status(struct perfmon_thread_status *status, pid_t tid);

/* What follows "NAME:" and its spaces; "" if there is no such line. */
const char *perfmon_status_text(const struct perfmon_thread_status *status, const char *name);
long perfmon_status_number(const struct perfmon_thread_status *status, const char *name);

/* How often a thread has gone to sleep; -1 unless it is running now. */
long perfmon_status_sleeps(const struct perfmon_thread_status *status);

/* What a task's `stat` file says. */
struct perfmon_task_stat {
	char name[32], state;

	uint32_t faults;
	int cpu;		     /* that it last ran on */
	double cpu_seconds, started; /* the second is in seconds since boot */
};

/* A pid of 0 means this process. False if the task has gone. */
bool perfmon_read_task_stat(struct perfmon_task_stat *stat, pid_t pid, pid_t tid);

/* Calls `found` for each number in a folder such as /proc. False if it cannot be listed. */
bool perfmon_each_id(const char *path, void (*found)(pid_t id, void *context), void *context);

/* Calls `found` for each thread of this process. False if they cannot be listed. */
bool perfmon_each_thread(void (*found)(pid_t tid, void *context), void *context);

/* environment.c */

/* Copies the PERFMON_ variables, because getenv() races with a setenv() of the host. */
void perfmon_environment_copy(void);

/*
 * Lays a list of NAME=VALUE, which ends with an empty string, over the copy, in place of any
 * earlier list. Not while our threads run.
 */
void perfmon_environment_override(const char *assignments);

/* A variable from the copy, if there is one. NULL if it is unset or empty. */
const char *perfmon_getenv(const char *name);

/* The command that PERFMON_MONITOR stands for, by "1" or by the monitor's options; or NULL. */
const char *perfmon_monitor_line(struct perfmon_arena *arena);

/* seccomp.c */

/* How many seccomp filters a thread is under. */
long perfmon_seccomp_filters(pid_t tid);

/* System calls that we can do without, and that hardened services often forbid. */
enum perfmon_risky_call {
	PERFMON_PERF_EVENT_OPEN,
	PERFMON_SCHED_SETSCHEDULER,
	PERFMON_GETRUSAGE,
	PERFMON_CHOWN,
	PERFMON_RISKY_CALLS
};

/* Whether a filter would kill the process if this thread made the call. */
bool perfmon_seccomp_kills(enum perfmon_risky_call call);

/* service.c: our own threads. They take no signal, and keep off the workers' CPUs. */

#define PERFMON_TIMER_THREAD "perfmon-tick"
#define PERFMON_SERVER_THREAD "perfmon-serve"
#define PERFMON_WATCHDOG_THREAD "perfmon-watch"

bool perfmon_is_service(pid_t tid);

/* The CPU time that the services have used, in seconds. */
double perfmon_services_cpu_seconds(void);

/* Starts a thread on the caller's CPUs. A `stack_bytes` of 0 gives the default stack. */
int perfmon_spawn(pthread_t *thread, size_t stack_bytes, void *(*body)(void *), void *argument);

/* Starts a thread that follows perfmon_service_move(). */
int perfmon_service_start(const char *name, void *(*body)(void *), void *argument,
			  struct perfmon_error *err);

/* A service calls this last, if it ever ends. */
void perfmon_service_leave(void);
bool perfmon_services_run(void);

/* Moves all service threads, present and future, to `cpus`. */
void perfmon_service_move(const cpu_set_t *cpus);

/* In the child of a fork, which has none of them. */
void perfmon_services_forget(void);

/* Under mlockall(), unlocks the 64 MiB that glibc reserves for the calling service's allocations.
 */
void perfmon_service_unlock_reserve(void);

/* A mutex with priority inheritance, for one that a real-time thread of the host may wait for. */
void perfmon_mutex_init(pthread_mutex_t *mutex);
