/* serve --attach: a child process gives each new DPDK program the plugin and the monitor. */
#include "base/clock.h"
#include "base/text.h"
#include "cli/perfmonctl/cmd/cmd.h"
#include "cli/perfmonctl/process/process.h"

#include <math.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <unistd.h>

/* Searching takes at most this share of a CPU. */
static const double SEARCH_SHARE = 0.01, SHORTEST_PAUSE = 0.25;
static const double FIRST_RETRY = 0.25, LONGEST_RETRY = 300, TIMEOUT = 5;
/* DPDK's own tools only look at a dataplane. */
static const char TOOLS[] = "dpdk-dumpcap,dpdk-pdump,dpdk-proc-info";

struct attacher {
	const char *only;
	struct attempt {
		struct process_id process;
		double next; /* infinite once it is attached, so that a user's stop holds */
		double pause;
		int logged; /* the error that was last reported */
	} * attempts;
	size_t count;
};

static struct attempt *attempt_on(struct attacher *attacher, pid_t pid)
{
	for (size_t i = 0; i < attacher->count; i++)
		if (attacher->attempts[i].process.pid == pid)
			return &attacher->attempts[i];
	if (!(process_interrupt_thread(pid) || process_has_our_threads(pid)) ||
	    !process_matches(attacher->only, pid) || process_matches(TOOLS, pid))
		return NULL;
	struct attempt *attempt = PERFMON_APPEND(attacher->attempts, attacher->count);

	if (attempt)
		*attempt = (struct attempt){ process_identify(pid), .pause = FIRST_RETRY };
	return attempt;
}

/* `is_final` is set unless another try could do better. */
static int start_monitor(pid_t pid, bool *is_final, struct perfmon_error *err)
{
	struct ctl ctl = { .pid = pid, .timeout = TIMEOUT };
	struct perfmon_table status = { 0 };
	bool was_attached;
	int rc = attach_plugin(&ctl, &was_attached, err);

	if (!rc)
		rc = ctl_ask(&ctl, &status, err, "show perfmon status");
	*is_final = !rc;
	if (!rc && !perfmon_cell_integer(perfmon_table_get(&status, "monitoring"))) {
		rc = ctl_ask(&ctl, NULL, err, "%s",
			     perfmon_monitor_line(&status.arena) ?: "perfmon monitor start");
		*is_final = !rc || rc == -EINVAL;
	}
	perfmon_table_free(&status);
	ctl_disconnect(&ctl);
	return rc;
}

static void look_at(pid_t pid, void *attacher)
{
	struct attempt *attempt = attempt_on(attacher, pid);
	struct perfmon_error err;

	if (!attempt || perfmon_seconds() < attempt->next)
		return;
	bool is_final;
	int rc = start_monitor(pid, &is_final, &err);

	attempt->next = is_final ? INFINITY : perfmon_seconds() + attempt->pause;
	attempt->pause = fmin(2 * attempt->pause, LONGEST_RETRY);
	if (!rc)
		fprintf(stderr, "perfmonctl: monitoring process %d\n", pid);
	else if (rc != attempt->logged)
		ctl_complain(&err);
	attempt->logged = rc;
}

static void keep_attaching(struct attacher *attacher)
{
	for (;;) {
		uint64_t start = perfmon_nanoseconds(CLOCK_PROCESS_CPUTIME_ID);
		size_t kept = 0;

		for (size_t i = 0; i < attacher->count; i++)
			if (process_is_alive(attacher->attempts[i].process))
				attacher->attempts[kept++] = attacher->attempts[i];
		attacher->count = kept;
		perfmon_each_id("/proc", look_at, attacher);
		double used = (double)(perfmon_nanoseconds(CLOCK_PROCESS_CPUTIME_ID) - start) / 1e9;

		usleep((useconds_t)(1e6 *
				    fmin(fmax(used / SEARCH_SHARE, SHORTEST_PAUSE), TIMEOUT)));
	}
}

/* An attach can take seconds, for which no scrape should wait. */
int start_attaching(const char *only, struct perfmon_error *err)
{
	pid_t parent = getpid(), child = fork();

	if (child < 0)
		return perfmon_fail(err, -errno, "cannot start the process that attaches: %m");
	if (child)
		return 0;
	signal(SIGTERM, SIG_DFL);
	prctl(PR_SET_PDEATHSIG, SIGTERM);
	close_range(STDERR_FILENO + 1, ~0U, 0);
	if (getppid() == parent)
		keep_attaching(&(struct attacher){ only });
	_exit(0);
}
