/*
 * A program may daemonize after EAL has started, and our threads stay with the parent. Nothing
 * tells a daemon from any other child at the fork, so a thread in the child watches for a few
 * seconds: a daemon is one that has left the session while the process that we served has exited.
 */
#include "base/system.h"
#include "hosts/dpdk/host.h"

#include <string.h>
#include <unistd.h>

enum {
	LOOKS = 100,
	MICROSECONDS_BETWEEN_LOOKS = 50000
};

static void (*resume_service)(void);
static pid_t served, first_session;
static __thread bool forks_from_main;

static bool has_exited(pid_t pid)
{
	char line[128];
	const char *name_end = perfmon_read_line(line, sizeof(line), "/proc/%d/stat", pid)
				       ? strrchr(line, ')')
				       : NULL;

	return !name_end || name_end[2] == 'Z';
}

static void *watch(void *unused)
{
	bool was_daemon = false;

	for (int look = 0; look < LOOKS; look++, usleep(MICROSECONDS_BETWEEN_LOOKS)) {
		/* One look later, because a zombie keeps its sockets until its last thread has
		 * gone. */
		if (was_daemon) {
			served = getpid();
			resume_service();
			break;
		}
		was_daemon = getsid(0) != first_session && has_exited(served);
	}
	return unused;
}

static void before_fork(void)
{
	forks_from_main = gettid() == getpid();
}

static void after_fork_in_child(void)
{
	pthread_t watcher;

	if (forks_from_main && !perfmon_spawn(&watcher, 0, watch, NULL))
		pthread_detach(watcher);
}

void perfmon_dpdk_follow_daemon(void (*resume)(void))
{
	resume_service = resume;
	served = getpid();
	first_session = getsid(0);
	pthread_atfork(before_fork, NULL, after_fork_in_child);
}
