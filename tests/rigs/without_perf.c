/* Runs a program with perf_event_open denied, as Docker's default profile does.
 * With --kill-at-inotify or --kill-at-chown first, the filter kills it at that call instead. */
#include <errno.h>
#include <linux/filter.h>
#include <linux/perf_event.h>
#include <linux/seccomp.h>
#include <stdbool.h>
#include <stddef.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#ifndef SYS_chown
#define SYS_chown SYS_fchownat
#endif

int main(int argc, char **argv)
{
	bool kills = argc > 2 && strstr(argv[1], "--kill-at-");
	unsigned fatal = kills && strstr(argv[1], "chown") ? SYS_chown : SYS_inotify_init1;
	struct sock_filter rules[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, kills ? fatal : SYS_perf_event_open, 0, 1),
		BPF_STMT(BPF_RET | BPF_K,
			 kills ? SECCOMP_RET_KILL_PROCESS : SECCOMP_RET_ERRNO | EPERM),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
	};
	struct perf_event_attr any = { .size = sizeof(any),
				       .type = PERF_TYPE_SOFTWARE,
				       .exclude_kernel = 1 };

	/* With --check it only says whether the call is allowed without us. */
	if (argc < 2 || !strcmp(argv[1], "--check"))
		return syscall(SYS_perf_event_open, &any, 0, -1, -1, 0) < 0;
	if (!prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) &&
	    !prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER,
		   &(struct sock_fprog){ sizeof(rules) / sizeof(rules[0]), rules }))
		execv(argv[1 + kills], argv + 1 + kills);
	return 1;
}
