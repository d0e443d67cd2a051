/*
 * A seccomp filter may answer a call of ours by killing the dataplane. So a child of perfmonctl
 * makes each call first, under a copy of the filter and one of ours that keeps it from happening.
 */
#include "cli/perfmonctl/inject/inject.h"

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
	OUR_ERRNO = 4000
};

#define CALL(name, ...)                                                                            \
	{                                                                                          \
#name, SYS_##name,                                                                 \
		{                                                                                  \
			__VA_ARGS__                                                                \
		}                                                                                  \
	}

/* What loading and serving need. The plugin itself tries those that it can do without. */
static const struct needed_call {
	const char *name;
	long number, arguments[2];
} needed[] = {
	CALL(rt_sigreturn),
	CALL(memfd_create),
	CALL(openat),
	CALL(read),
	CALL(write),
	CALL(close),
	CALL(newfstatat),
	CALL(getdents64),
	CALL(mmap),
	CALL(mprotect),
	CALL(mremap),
	CALL(munmap),
	CALL(madvise),
	CALL(futex),
	CALL(clone3),
	CALL(clone, CLONE_VM | CLONE_FS | CLONE_FILES | CLONE_SIGHAND | CLONE_THREAD |
			    CLONE_SYSVSEM | CLONE_SETTLS | CLONE_PARENT_SETTID |
			    CLONE_CHILD_CLEARTID),
	CALL(clone, CLONE_VM | CLONE_FILES | CLONE_VFORK),
	CALL(wait4),
	CALL(exit),
	CALL(ioctl),
	CALL(munlock),
	CALL(sched_getparam),
	CALL(prlimit64),
	CALL(pread64),
	CALL(rseq),
	CALL(set_robust_list),
	CALL(rt_sigprocmask),
	CALL(gettid),
	CALL(getpid),
	CALL(geteuid),
	CALL(getpgid),
	CALL(uname),
	CALL(clock_gettime),
	CALL(clock_nanosleep),
	CALL(sched_getaffinity),
	CALL(sched_setaffinity),
	CALL(sched_getscheduler),
	CALL(socket, AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK),
	CALL(socketpair, AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK),
	CALL(bind),
	CALL(listen),
	CALL(connect),
	CALL(accept4),
	CALL(getsockopt),
	CALL(getsockname),
	CALL(sendto),
	CALL(recvfrom),
	CALL(inotify_init1),
	CALL(inotify_add_watch),
#ifdef __x86_64__
	CALL(poll),
	CALL(mkdir),
	CALL(rmdir),
	CALL(chmod),
	CALL(unlink),
	CALL(access),
	CALL(readlink),
#else
	CALL(ppoll),
	CALL(mkdirat),
	CALL(fchmodat),
	CALL(unlinkat),
	CALL(faccessat),
	CALL(readlinkat),
#endif
};

static bool install(const struct sock_fprog *filter)
{
	return !syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, 0, filter);
}

/* Of two filters' answers the harsher wins, and of two errors the later filter's. */
__attribute__((no_sanitize("address", "thread"))) static void
make_calls(const struct sock_fprog *filter, volatile size_t *passed)
{
	struct sock_filter refuse_all[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_seccomp, 2, 0),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_exit_group, 1, 0),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | OUR_ERRNO),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
	};

	setrlimit(RLIMIT_CORE, &(struct rlimit){ 1, 1 });
	prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
	bool is_ready = install(&(struct sock_fprog){ PERFMON_COUNT_OF(refuse_all), refuse_all }) &&
			(!filter || install(filter));

	for (const struct needed_call *call = needed;
	     is_ready && call < needed + PERFMON_COUNT_OF(needed); call++, ++*passed) {
		syscall(call->number, call->arguments[0], call->arguments[1], 0, 0, 0, 0);
		/* The thread could not return from a call of ours. Other errors only fail that
		 * call. */
		if (call->number == SYS_rt_sigreturn && errno != OUR_ERRNO)
			break;
	}
	syscall(SYS_exit_group, 0);
}

/* With no filter, those that we are under ourselves are tried. */
static int try_filter(const struct sock_fprog *filter, pid_t pid, struct perfmon_error *err)
{
	size_t *shared = mmap(NULL, sizeof(*shared), PROT_READ | PROT_WRITE,
			      MAP_SHARED | MAP_ANONYMOUS, -1, 0);

	if (shared == MAP_FAILED)
		return perfmon_fail_memory(err);
	pid_t child = fork();

	if (!child)
		make_calls(filter, shared);
	if (child > 0)
		waitpid(child, NULL, 0);
	size_t passed = *shared;

	munmap(shared, sizeof(*shared));
	if (child < 0)
		return perfmon_fail(
			err, -EAGAIN,
			"cannot start a process to try the program's seccomp filter; try again");
	if (passed < PERFMON_COUNT_OF(needed))
		return perfmon_fail(
			err, -EPERM,
			"the seccomp filter of process %d would kill it at the system call %s; "
			"allow that call",
			pid, needed[passed].name);
	return 0;
}

/* As many filters in the same mount namespace are taken for those of a container that holds us
 * both. */
static bool shares_our_filters(pid_t pid, long filters)
{
	struct perfmon_thread_status own;
	struct stat ours, theirs;
	char path[64];

	process_status(getpid(), getpid(), &own);
	snprintf(path, sizeof(path), "/proc/%d/ns/mnt", pid);
	return filters && filters == perfmon_status_number(&own, "Seccomp_filters") &&
	       !stat("/proc/self/ns/mnt", &ours) && !stat(path, &theirs) &&
	       ours.st_ino == theirs.st_ino;
}

int target_check_seccomp(const struct target *target, struct perfmon_error *err)
{
	static struct sock_filter code[BPF_MAXINSNS];
	struct perfmon_thread_status status;
	pid_t pid = target->process.pid;
	int rc = 0;

	process_status(pid, target->thread, &status);
	if (!perfmon_status_number(&status, "Seccomp"))
		return 0;
	for (uintptr_t index = 0; !rc; index++) {
		long length = ptrace(PTRACE_SECCOMP_GET_FILTER, target->thread, index, code);

		if (length < 0 && errno == ENOENT)
			break;
		if (length < 0 &&
		    shares_our_filters(pid, perfmon_status_number(&status, "Seccomp_filters")))
			return try_filter(NULL, pid, err);
		if (length < 0)
			return perfmon_fail(
				err, -EPERM,
				"process %d has a seccomp filter that could kill it at a call of "
				"ours, and only root on the host can read that; attach from there",
				pid);
		rc = try_filter(&(struct sock_fprog){ (unsigned short)length, code }, pid, err);
	}
	return rc;
}
