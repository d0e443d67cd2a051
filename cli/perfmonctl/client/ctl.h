/* perfmonctl's connection to a dataplane, and its output. */
#pragma once

#include "table/table.h"

#include <perfmon/client.h>
#include <sys/types.h>

enum format {
	FORMAT_TEXT,
	FORMAT_JSON,
	FORMAT_CSV,
	FORMAT_PROMETHEUS,
	FORMAT_MARKDOWN
};

/* 2 is for a mistake in the command line, and for any error of `diff`, whose 1 is a regression. */
enum {
	EXIT_USAGE = 2
};

struct ctl {
	enum format format;
	const char *socket; /* NULL: find it */
	pid_t pid;	    /* of the dataplane, or 0; it overrides `socket` */
	double timeout;
	bool private_reader; /* its runs and profiles are its own, and end with the connection */
	struct perfmon_client *client; /* NULL until it is needed */
};

/* Sets `pid` from what a user typed. */
bool ctl_choose_pid(struct ctl *ctl, const char *text, struct perfmon_error *err);

int ctl_find_socket(pid_t pid, char *path, size_t size, struct perfmon_error *err);

int ctl_connect(struct ctl *ctl, struct perfmon_error *err);
void ctl_disconnect(struct ctl *ctl);

/* Takes effect with the next connection, which this brings about. */
void ctl_set_private(struct ctl *ctl, bool private_reader);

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

/* Finds out early what save_file() would refuse. */
int check_destination(const char *path, bool replace, struct perfmon_error *err);

/* Writes a file whole or not at all. "-" is standard output. */
int save_file(const char *path, bool replace, const struct perfmon_buffer *content,
	      struct perfmon_error *err);
