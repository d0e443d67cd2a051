/*
 * A seccomp filter cannot be read from inside, and it may answer a system call by killing the whole
 * process, as systemd's SystemCallFilter= does. So a child process makes the call first.
 */
#include "base/system.h"

#include <linux/perf_event.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/utsname.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
	CHILD_STACK_BYTES = 32 << 10
};

long perfmon_seccomp_filters(pid_t tid)
{
	struct perfmon_thread_status status;

	perfmon_read_thread_status(&status, tid);
	/* Before Linux 5.9 there is only the mode. */
	return perfmon_status_number(&status, "Seccomp_filters")
		       ?: perfmon_status_number(&status, "Seccomp") > 0;
}

__attribute__((no_sanitize("address", "thread"))) static int make_call(void *call)
{
	struct perf_event_attr attr = { .type = PERF_TYPE_SOFTWARE,
					.size = sizeof(attr),
					.exclude_kernel = 1 };

	/* A limit of 1 byte also stops a core dump that would go to a pipe. */
	setrlimit(RLIMIT_CORE, &(struct rlimit){ 1, 1 });
	signal(SIGSYS, SIG_DFL);
	if (*(enum perfmon_risky_call *)call == PERFMON_SCHED_SETSCHEDULER) {
		syscall(SYS_sched_setscheduler, 0, SCHED_FIFO, &(struct sched_param){ 1 });
		return 0;
	}
	if (*(enum perfmon_risky_call *)call == PERFMON_GETRUSAGE) {
		syscall(SYS_getrusage, RUSAGE_THREAD, &(struct rusage){ 0 });
		return 0;
	}
	if (*(enum perfmon_risky_call *)call == PERFMON_CHOWN)
		return !chown("", (uid_t)-1, (gid_t)-1);
	long fd = syscall(SYS_perf_event_open, &attr, 0, -1, -1, PERF_FLAG_FD_CLOEXEC);

	if (fd >= 0)
		syscall(SYS_close, fd);
	return 0;
}

/* Before Linux 5.16, a fatal signal also killed every process that shared the victim's memory. */
static bool can_share_memory(void)
{
	struct utsname system;
	char *minor;

	uname(&system);
	long major = strtol(system.release, &minor, 10);

	return major > 5 || (major == 5 && strtol(minor + 1, NULL, 10) >= 16);
}

/* Sharing memory spares the workers a fork's page faults. The child sends no SIGCHLD. */
static bool child_survives(enum perfmon_risky_call call)
{
	char stack[CHILD_STACK_BYTES] __attribute__((aligned(16)));
	int flags = CLONE_FILES | CLONE_VFORK | (can_share_memory() ? CLONE_VM : 0), status = -1;
	sigset_t all, before;

	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &before);
	pid_t child = clone(make_call, stack + sizeof(stack), flags, &call);

	if (child > 0)
		waitpid(child, &status, __WCLONE);
	pthread_sigmask(SIG_SETMASK, &before, NULL);
	return status == 0;
}

bool perfmon_seccomp_kills(enum perfmon_risky_call call)
{
	/* Each thread has its own filters, and they can only be added to. */
	static __thread long filters_tried[PERFMON_RISKY_CALLS];
	static __thread bool kills[PERFMON_RISKY_CALLS];
	long filters = perfmon_seccomp_filters(gettid());

	if (filters > filters_tried[call])
		kills[call] = !child_survives(call);
	filters_tried[call] = PERFMON_MAX(filters, filters_tried[call]);
	return kills[call];
}
