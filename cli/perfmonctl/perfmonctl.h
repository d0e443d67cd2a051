/* How a command line reaches a subcommand or the dataplane. */
#pragma once

#include "cli/perfmonctl/cmd/cmd.h"

/* subcommands.c. The names, by index, until NULL. */
const char *subcommand_name(size_t index);
/* Reads a subcommand's options and runs it. Returns the exit status. */
int subcommand_run(struct ctl *ctl, size_t index, int argc, char **argv);
void subcommands_print_usage(void);

/* dispatch.c. Runs the words of a command line: a subcommand's, or the dataplane's. */
int ctl_dispatch(struct ctl *ctl, int argc, char **argv);

/* shell.c */
int ctl_shell(struct ctl *ctl);
