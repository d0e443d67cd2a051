/* Another process, as /proc shows it. Nothing here changes it. */
#pragma once

#include "base/arena.h"
#include "base/error.h"
#include "base/system.h"

#include <sys/types.h>

/* status.c */

/* False if there is no such thread. */
bool process_status(pid_t pid, pid_t tid, struct perfmon_thread_status *status);

/* Its name as valid UTF-8, in `name`. */
const char *process_name(pid_t pid, char *name, size_t size);

/* Whether its name matches one of the comma-separated shell patterns. NULL matches all. */
bool process_matches(const char *patterns, pid_t pid);

/* EAL's interrupt thread, which every DPDK program has; or 0. */
pid_t process_interrupt_thread(pid_t pid);

/* Whether any of the plugin's threads runs there. */
bool process_has_our_threads(pid_t pid);

/* Moves the caller to the CPUs of those threads, which keep off the workers'. */
void process_keep_off_workers(pid_t pid);

/* Adds a line for each DPDK process, with the command that reaches it. */
void process_list_dpdk(struct perfmon_buffer *lines);

/* A pid can pass to another process, so this has its start too. It is { 0 } for none. */
struct process_id {
	pid_t pid;
	double started;
};

struct process_id process_identify(pid_t pid);
bool process_is_alive(struct process_id id);

/* socket.c */

/* A path by which we can reach the process's api.sock. False if it has none. */
bool process_find_socket(pid_t pid, char *path, size_t size);

/* Closes the descriptor that such a path may stand on. */
void process_forget_socket(const char *path);

/* The process that listens there, 0 if it is hidden from us, or an error. */
pid_t process_behind_socket(const char *path);

/* memory.c */

struct mapping {
	uintptr_t start, end, offset;
	bool writable, executable, shared;
	const char *path; /* "" if it has none */
};

struct process {
	pid_t pid;
	int memory;
	struct mapping *mappings;
	size_t mapping_count;
	struct perfmon_arena arena;
};

/* Close it whatever the result. */
int process_open(struct process *process, pid_t pid, struct perfmon_error *err);
void process_close(struct process *process);

/* Reads the mappings again. */
int process_refresh(struct process *process, struct perfmon_error *err);

bool process_read(const struct process *process, uintptr_t address, void *to, size_t bytes);

/* The first mapping of the file whose name starts so, be it on disk or a memfd; or NULL. */
const struct mapping *process_library(const struct process *process, const char *name);

/* The address of a library's exported symbol, or 0. */
uintptr_t process_symbol(const struct process *process, const struct mapping *library,
			 const char *name);

/* The first place in a mapping that holds these bytes and that `accept`, if given, accepts; or 0.
 */
uintptr_t process_search(const struct process *process, const struct mapping *mapping,
			 const void *bytes, size_t size,
			 bool (*accept)(const struct process *process, uintptr_t address));
