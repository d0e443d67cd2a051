/* Telling DPDK programs by their threads. */
#include "cli/perfmonctl/process/process.h"

#include "base/text.h"

#include <fcntl.h>
#include <glob.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

bool process_status(pid_t pid, pid_t tid, struct perfmon_thread_status *status)
{
	char path[64];

	snprintf(path, sizeof(path), "/proc/%d/task/%d/status", pid, tid);
	int fd = open(path, O_RDONLY | O_CLOEXEC);
	ssize_t got = fd < 0 ? 0 : read(fd, status->text, sizeof(status->text) - 1);

	status->text[PERFMON_MAX(got, 0)] = '\0';
	if (fd >= 0)
		close(fd);
	return got > 0;
}

const char *process_name(pid_t pid, char *name, size_t size)
{
	struct perfmon_buffer valid = { 0 };
	char raw[32] = "";

	perfmon_read_line(raw, sizeof(raw), "/proc/%d/comm", pid);
	perfmon_escape(&valid, raw, PERFMON_ESCAPE_INVALID);
	perfmon_copy_text(name, size, perfmon_buffer_text(&valid));
	perfmon_buffer_free(&valid);
	return name;
}

/* The kernel keeps only 15 bytes of a name, so the command line's first word counts too. */
bool process_matches(const char *patterns, pid_t pid)
{
	char name[64], program[PATH_MAX] = "";

	perfmon_read_line(program, sizeof(program), "/proc/%d/cmdline", pid);
	return perfmon_matches(patterns, process_name(pid, name, sizeof(name))) ||
	       perfmon_matches(patterns, basename(program));
}

static pid_t find_thread(pid_t pid, const char *names)
{
	char pattern[64];
	pid_t tid = 0;
	glob_t found;

	int prefix = snprintf(pattern, sizeof(pattern), "/proc/%d/task/*", pid) - 1;

	if (glob(pattern, 0, NULL, &found))
		return 0;
	for (size_t i = 0; i < found.gl_pathc && !tid; i++) {
		char name[32] = "";

		perfmon_read_line(name, sizeof(name), "%s/comm", found.gl_pathv[i]);
		if (*name && perfmon_list_has(names, name))
			tid = (pid_t)strtol(found.gl_pathv[i] + prefix, NULL, 10);
	}
	globfree(&found);
	return tid;
}

pid_t process_interrupt_thread(pid_t pid)
{
	/* It was renamed in 23.11. */
	return find_thread(pid, "eal-intr-thread dpdk-intr");
}

bool process_has_our_threads(pid_t pid)
{
	return find_thread(pid, PERFMON_TIMER_THREAD " " PERFMON_SERVER_THREAD
						     " " PERFMON_WATCHDOG_THREAD);
}

void process_keep_off_workers(pid_t pid)
{
	pid_t timer = find_thread(pid, PERFMON_TIMER_THREAD);
	cpu_set_t cpus;

	if (timer && !sched_getaffinity(timer, sizeof(cpus), &cpus))
		sched_setaffinity(0, sizeof(cpus), &cpus);
}

/* The list goes into an error's text, which is short. */
enum {
	MOST_LISTED = 5
};

struct listing {
	struct perfmon_buffer *lines;
	size_t count;
};

static void list_if_dpdk(pid_t pid, void *context)
{
	struct listing *listing = context;
	char name[64];

	if (!process_interrupt_thread(pid) || listing->count++ >= MOST_LISTED)
		return;
	process_name(pid, name, sizeof(name));
	if (process_has_our_threads(pid))
		perfmon_buffer_printf(listing->lines,
				      "\n  perfmonctl --pid %d COMMAND    # %s, attached already",
				      pid, name);
	else
		perfmon_buffer_printf(listing->lines, "\n  perfmonctl attach %d    # %s", pid,
				      name);
}

void process_list_dpdk(struct perfmon_buffer *lines)
{
	struct listing listing = { lines };

	perfmon_each_id("/proc", list_if_dpdk, &listing);
	if (listing.count > MOST_LISTED)
		perfmon_buffer_printf(lines, "\n  and %zu more", listing.count - MOST_LISTED);
}

struct process_id process_identify(pid_t pid)
{
	struct perfmon_task_stat stat;

	/* A main thread that has ended is a zombie too, while the other threads go on. */
	if (!pid || !perfmon_read_task_stat(&stat, pid, pid) ||
	    (stat.state == 'Z' && !process_has_our_threads(pid)))
		return (struct process_id){ 0 };
	return (struct process_id){ pid, stat.started };
}

bool process_is_alive(struct process_id id)
{
	struct process_id now = process_identify(id.pid);

	return now.pid && now.started == id.started;
}
