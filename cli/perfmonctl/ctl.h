/* What perfmonctl's subcommands share: the options, and the connection to a dataplane. */
#pragma once

#include "table/table.h"

#include <perfmon/client.h>

enum format {
	FORMAT_TEXT,
	FORMAT_JSON,
	FORMAT_CSV,
	FORMAT_PROMETHEUS
};

/* 2 is for a mistake in the command line, and for any error of `diff`, whose 1 is a regression. */
enum {
	EXIT_USAGE = 2
};

struct ctl {
	enum format format;
	const char *socket; /* NULL: find it */
	double timeout;
	struct perfmon_client *client; /* NULL until it is needed */
};

/* Each gets its own name as argv[0], and returns the exit status. */
typedef int subcommand_fn(struct ctl *ctl, int argc, char **argv);

subcommand_fn run_program, await_dataplane, load_bundles, doctor, serve_metrics, show_top,
	record_run, diff_runs, write_report, write_flamegraph;

/* Runs the words of a command line: a subcommand's, or the dataplane's. */
int ctl_dispatch(struct ctl *ctl, int argc, char **argv);
int ctl_shell(struct ctl *ctl);

/* The names of the subcommands, by index, until NULL. */
const char *ctl_subcommand_name(size_t index);
/* Prints a subcommand's usage. Returns the exit status for the getopt result `option`. */
int ctl_usage(const char *subcommand, int option);

int ctl_connect(struct ctl *ctl, struct perfmon_error *err);
void ctl_disconnect(struct ctl *ctl);

/* Runs a line in the dataplane. `table` may be NULL; if not, free it whatever the result. */
PERFMON_PRINTF(4)
int ctl_ask(struct ctl *ctl, struct perfmon_table *table, struct perfmon_error *err,
	    const char *format, ...);

/* Writes a table to standard output in the chosen format. Returns the exit status. */
int ctl_print(const struct ctl *ctl, const struct perfmon_table *table);

/* Writes the error to standard error. Returns EXIT_FAILURE. */
int ctl_complain(const struct perfmon_error *err);

/* A number above 0 for an option, or NaN after a complaint. */
double ctl_number(const char *option, const char *text);
