/* Waiting while a dataplane measures. */
#include "base/clock.h"
#include "cli/perfmonctl/cmd/cmd.h"

#include <math.h>
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

enum {
	BAR = 40
};

static volatile sig_atomic_t interrupted;

static void on_interrupt(int number)
{
	interrupted = number;
}

void catch_interrupts(bool catches)
{
	static const int numbers[] = { SIGINT, SIGTERM, SIGHUP };

	interrupted = 0;
	for (size_t i = 0; i < PERFMON_COUNT_OF(numbers); i++)
		if (signal(numbers[i], catches ? on_interrupt : SIG_DFL) == SIG_IGN &&
		    numbers[i] == SIGHUP)
			signal(SIGHUP, SIG_IGN);
}

int pass_seconds(double seconds, double done, double done_after, const char *what,
		 struct perfmon_error *err)
{
	for (double end = perfmon_seconds() + seconds, now;
	     !interrupted && (now = perfmon_seconds()) < end;) {
		double share = fmin(1, done_after - (done_after - done) * (end - now) / seconds);

		if (isatty(STDERR_FILENO))
			fprintf(stderr, "\r[%-*.*s] %3.0f%% %s\033[K", BAR, (int)(share * BAR),
				"########################################", 100 * share, what);
		usleep((useconds_t)(1e6 * fmin(isatty(STDERR_FILENO) ? 0.1 : 1, end - now)));
	}
	if (isatty(STDERR_FILENO))
		fputs("\r\033[K", stderr);
	return interrupted ? perfmon_fail(err, -EINTR, "interrupted; nothing was saved") : 0;
}

int await_run_end(struct ctl *ctl, struct perfmon_error *err)
{
	for (bool running = true; running; usleep(running ? 10000 : 0)) {
		struct perfmon_table status;
		int rc = ctl_ask(ctl, &status, err, "show perfmon status");

		running = perfmon_cell_integer(perfmon_table_get(&status, "running"));
		perfmon_table_free(&status);
		if (rc)
			return rc;
	}
	return 0;
}
