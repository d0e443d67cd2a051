/* Loading the plugin into a running program. docs/attaching.md says what that does to it. */
#pragma once

#include "cli/perfmonctl/process/process.h"

/* A detach ends in fewer seconds than this. */
enum {
	LONGEST_DETACH = 1
};

struct target {
	struct process process;
	pid_t thread;	  /* EAL's interrupt thread, the only one that we ever stop */
	uintptr_t config; /* EAL's */

	uintptr_t restorer; /* code of the process's own that calls rt_sigreturn */
	double deadline;
};

/* examine.c. Each refusal leaves the process as it was. */

/* Whether the pid names a process. */
int check_pid(pid_t pid, struct perfmon_error *err);

/* Whether it is a DPDK program that we may and can attach to. Close its process whatever the
 * result. */
int target_examine(struct target *target, pid_t pid, struct perfmon_error *err);

/* seccomp.c: whether the thread's filters let the plugin live. The thread must be seized. */
int target_check_seccomp(const struct target *target, struct perfmon_error *err);

/* call.c */

uintptr_t target_find_restorer(const struct process *process);

/* Stops the thread in its wait for interrupts, and lets it go on. */
int target_seize(const struct target *target, struct perfmon_error *err);
void target_release(const struct target *target);

/* Has the thread call function(copy of data, number), and waits until it is back in its wait. */
int target_call(const struct target *target, uintptr_t function, const void *data, size_t bytes,
		uintptr_t number, struct perfmon_error *err);

/* load.c */

/* The installed plugin's path, in PATH_MAX bytes. */
int find_plugin(char *path, struct perfmon_error *err);

/* Loads what is missing, and starts the plugin. */
int target_start_plugin(struct target *target, struct perfmon_error *err);
