/* perfmonctl's own subcommands. */
#pragma once

#include "cli/perfmonctl/client/ctl.h"

#include <jansson.h>

/* A subcommand's command line. A text that was not given is NULL, and a number is NaN. */
struct arguments {
	const char *output, *baseline, *bundle, *node, *listen, *caches;
	double seconds, delay, fail_above;
	bool force, all, folded, simulate, bundles, verify;
	char **operands;
	int operand_count;
};

/* Returns the exit status. */
typedef int subcommand_fn(struct ctl *ctl, const struct arguments *given);

subcommand_fn attach_process, detach_process, run_program, await_dataplane, load_bundles, doctor,
	serve_metrics, show_top, record_run, diff_runs, write_report, write_flamegraph;

/* preload.c */
void warn_if_preload_is_ignored(const char *program);

/* The dataplane's profile as folded stacks, or NULL. `node` may be NULL. */
json_t *fold_profile(struct ctl *ctl, const char *node, struct perfmon_error *err);
