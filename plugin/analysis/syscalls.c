#include "analysis/stall.h"

#include <sys/syscall.h>

#define WAITS(name)                                                                                \
	{                                                                                          \
		SYS_##name, #name, true                                                            \
	}
#define WORKS(name)                                                                                \
	{                                                                                          \
		SYS_##name, #name, false                                                           \
	}

/* clang-format off */
static const struct syscall {
	long number;
	const char *name;
	bool waits;
} syscalls[] = {
	WAITS(nanosleep), WAITS(clock_nanosleep), WAITS(restart_syscall), WAITS(futex),
	WAITS(epoll_pwait), WAITS(epoll_pwait2), WAITS(ppoll), WAITS(pselect6), WAITS(read),
	WAITS(rt_sigtimedwait), WAITS(rt_sigsuspend), WAITS(io_uring_enter),
#ifdef SYS_epoll_wait
	WAITS(epoll_wait), WAITS(poll), WAITS(select), WAITS(pause),
#endif
	WORKS(write), WORKS(writev), WORKS(pwrite64), WORKS(readv), WORKS(pread64), WORKS(openat),
	WORKS(close), WORKS(fsync), WORKS(fdatasync), WORKS(flock), WORKS(fcntl), WORKS(ioctl),
	WORKS(newfstatat), WORKS(fallocate), WORKS(ftruncate), WORKS(unlinkat), WORKS(sendto),
	WORKS(sendmsg), WORKS(sendmmsg), WORKS(recvfrom), WORKS(recvmsg), WORKS(recvmmsg),
	WORKS(connect), WORKS(accept4), WORKS(mmap), WORKS(munmap), WORKS(mprotect), WORKS(madvise),
	WORKS(mlock), WORKS(brk), WORKS(clone), WORKS(clone3), WORKS(wait4), WORKS(membarrier),
	WORKS(sched_setaffinity), WORKS(semop), WORKS(bpf),
};
/* clang-format on */

static struct syscall find(long number)
{
	for (size_t i = 0; i < PERFMON_COUNT_OF(syscalls); i++)
		if (syscalls[i].number == number)
			return syscalls[i];
	return (struct syscall){ number };
}

const char *perfmon_syscall_name(long number)
{
	return find(number).name;
}

bool perfmon_syscall_waits(long number)
{
	return find(number).waits;
}
