/* perfmonctl run: start a program with the plugin preloaded, natively or under callgrind. */
#include "base/arena.h"
#include "cli/perfmonctl/cmd/cmd.h"
#include "cli/perfmonctl/inject/inject.h"
#include "pmu/simulator.h"

#include <ftw.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
	CANNOT_RUN = 127,
	KILLED = 128
};

/* Bytes, ways and line size of each cache. Fixed, so that all machines give the same counts. */
static const char DEFAULT_CACHES[] = "32768,8,64:32768,8,64:8388608,16,64";

static pid_t child;

static int preload_plugin(struct perfmon_arena *arena, struct perfmon_error *err)
{
	char plugin[PATH_MAX];
	int rc = find_plugin(plugin, err);

	if (rc)
		return rc;
	/* The loader splits LD_PRELOAD at these, so then it must find the plugin by name. */
	if (strpbrk(plugin, " :")) {
		*strrchr(plugin, '/') = '\0';
		setenv("LD_LIBRARY_PATH",
		       getenv("LD_LIBRARY_PATH") ? perfmon_arena_printf(arena, "%s:%s", plugin,
									getenv("LD_LIBRARY_PATH"))
						 : plugin,
		       1);
		snprintf(plugin, sizeof(plugin), "libperfmon-dpdk.so");
	}
	setenv("LD_PRELOAD",
	       getenv("LD_PRELOAD")
		       ? perfmon_arena_printf(arena, "%s:%s", getenv("LD_PRELOAD"), plugin)
		       : plugin,
	       1);
	return 0;
}

static int become(char **command, const char *remedy)
{
	execvp(command[0], command);
	fprintf(stderr, "perfmonctl: cannot run %s: %m%s\n", command[0], remedy);
	return CANNOT_RUN;
}

static void pass_signal_on(int number)
{
	kill(child, number);
}

static int remove_entry(const char *path, const struct stat *about, int kind, struct FTW *place)
{
	(void)about, (void)kind, (void)place;
	return remove(path);
}

static int run_and_wait(char **command)
{
	int status = 0;

	child = fork();
	if (!child) {
		prctl(PR_SET_PDEATHSIG, SIGKILL);
		_exit(become(command, "; install the package valgrind"));
	}
	if (child < 0)
		return ctl_complain(
			&(struct perfmon_error){ .text = "cannot start another process" });
	signal(SIGINT, pass_signal_on);
	signal(SIGTERM, pass_signal_on);
	signal(SIGHUP, pass_signal_on);
	while (waitpid(child, &status, 0) < 0 && errno == EINTR)
		;
	return WIFSIGNALED(status) ? KILLED + WTERMSIG(status) : WEXITSTATUS(status);
}

static int simulate(struct perfmon_arena *arena, const char *caches, int argc, char **argv)
{
	char first[32], data[32], last[32], folder[] = "/dev/shm/perfmon-XXXXXX";
	struct perfmon_error err;

	if (sscanf(caches, "%31[0-9,]:%31[0-9,]:%31[0-9,]", first, data, last) != 3) {
		fprintf(stderr,
			"perfmonctl: --caches takes bytes,ways,line for three caches, such as %s\n",
			DEFAULT_CACHES);
		return EXIT_USAGE;
	}
	if (!mkdtemp(folder)) {
		perfmon_fail(&err, -errno,
			     "cannot make a folder in /dev/shm for callgrind's counts: %m");
		return ctl_complain(&err);
	}
	const char *valgrind[] = {
		"valgrind",
		"--quiet",
		"--tool=callgrind",
		"--cache-sim=yes",
		"--branch-sim=yes",
		"--fair-sched=yes",
		"--separate-threads=yes",
		"--instr-atstart=no",
		"--collect-atstart=no",
		"--combine-dumps=yes",
		"--dump-line=no",
		"--dump-instr=yes",
		"--compress-strings=no",
		"--compress-pos=no",
		"--vgdb=no",
		"--trace-children=yes", /* the program may be a script that starts the dataplane */
		perfmon_arena_printf(arena, "--I1=%s", first),
		perfmon_arena_printf(arena, "--D1=%s", data),
		perfmon_arena_printf(arena, "--LL=%s", last),
		perfmon_arena_printf(arena, "--callgrind-out-file=%s/%%p", folder),
	};
	char **command =
		perfmon_arena_alloc(arena, sizeof(valgrind) + (size_t)(argc + 1) * sizeof(*argv));
	int status = EXIT_FAILURE;

	setenv(PERFMON_SIMULATE_DIR, folder, 1);
	setenv(PERFMON_SIMULATE_CACHES,
	       perfmon_arena_printf(arena, "I1=%s D1=%s LL=%s", first, data, last), 1);
	if (command) {
		memcpy(command, valgrind, sizeof(valgrind));
		memcpy(command + PERFMON_COUNT_OF(valgrind), argv, (size_t)argc * sizeof(*argv));
		status = run_and_wait(command);
	}
	if (status == KILLED + SIGILL)
		fputs("perfmonctl: the program met an instruction that Valgrind cannot run, most "
		      "likely "
		      "AVX-512 or SVE. To simulate it, build it and its DPDK without those: with "
		      "gcc's "
		      "-march=x86-64-v3 and meson's -Dplatform=generic, for example.\n",
		      stderr);
	nftw(folder, remove_entry, 2, FTW_DEPTH | FTW_PHYS);
	return status;
}

int run_program(struct ctl *ctl, const struct arguments *given)
{
	struct perfmon_arena arena = { 0 };
	struct perfmon_error err;
	int status;

	(void)ctl;
	warn_if_preload_is_ignored(given->operands[0]);
	if (preload_plugin(&arena, &err))
		status = ctl_complain(&err);
	else if (given->simulate || given->caches)
		status = simulate(&arena, given->caches ?: DEFAULT_CACHES, given->operand_count,
				  given->operands);
	else
		status = become(given->operands, "");

	perfmon_arena_free(&arena);
	return status;
}
