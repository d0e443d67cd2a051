/* perfmonctl's own subcommands. */
#pragma once

#include "cli/perfmonctl/client/ctl.h"
#include "cli/perfmonctl/compare/compare.h"

/* A subcommand's command line. A text that was not given is NULL, and a number is NaN. */
struct arguments {
	const char *output, *baseline, *bundle, *node, *listen, *caches, *metric, *thread, *only;
	double seconds, delay, fail_above;
	bool force, all, folded, simulate, bundles, verify, no_ports, attach;
	char **operands;
	int operand_count;
};

/* Returns the exit status. */
typedef int subcommand_fn(struct ctl *ctl, const struct arguments *given);

subcommand_fn attach_process, detach_process, run_program, await_dataplane, load_bundles, doctor,
	serve_metrics, show_top, record_run, diff_runs, write_report, write_flamegraph, diagnose,
	write_trace;

/* serve_attach.c. `only` has patterns of the programs' names, or is NULL. */
int start_attaching(const char *only, struct perfmon_error *err);

/* attach.c: to the process `ctl->pid`. */
int attach_plugin(struct ctl *ctl, bool *was_attached, struct perfmon_error *err);

/* A visit attaches to the process that is given, if need be, and leaves it as it was. */
struct visit {
	bool has_attached;
	int turn; /* a descriptor that keeps other visitors out, or -1 */
};

int visit_begin(struct visit *visit, struct ctl *ctl, const struct arguments *given,
		struct perfmon_error *err);
void visit_end(struct visit *visit, struct ctl *ctl);

/* wait.c. From this call on, SIGINT, SIGTERM and SIGHUP only end pass_seconds(). */
void catch_interrupts(bool catches);

/* A terminal is shown a bar that goes from `done` to `done_after`, both shares of 1. */
int pass_seconds(double seconds, double done, double done_after, const char *what,
		 struct perfmon_error *err);

/* Until the run of this connection's reader has ended. */
int await_run_end(struct ctl *ctl, struct perfmon_error *err);

/* fetch.c. The answer to a command, with its functions and lines named; or NULL. */
json_t *fetch_json(struct ctl *ctl, const char *command, struct perfmon_error *err);

/* The answer to a `show perfmon profile` in either form or both. `summary` starts as { 0 }. */
int fetch_profile(struct ctl *ctl, const char *command, struct perfmon_table *summary,
		  json_t **folded, struct perfmon_error *err);

/* diff.c. Free the sides whatever the result. */
int read_side(struct side *side, char **paths, size_t count, const char *threads,
	      struct perfmon_error *err);
void free_side(struct side *side);

/* Two files are the two sides. More have the word "vs" between the sides. */
int read_sides(struct side *old, struct side *new, const struct arguments *given,
	       struct perfmon_error *err);

/* preload.c */
void warn_if_preload_is_ignored(const char *program);
