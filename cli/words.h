/* From a typed line to a command, with help and completion at every level. */
#pragma once

#include "api/server.h"

/* Commands that a host adds to the table's. Ends with NULL words. Call before serving. */
void perfmon_cli_extend(const struct perfmon_command *commands);

/*
 * Runs a line. Besides the table's commands: "help [WORDS]" or "WORDS ?", "wait SECONDS", and
 * "complete LINE", whose rows are the words that could end LINE. A NULL reader is the shared one.
 */
int perfmon_cli_run(const char *line, struct perfmon_reader *reader, struct perfmon_table *table,
		    struct perfmon_error *err);

/* Starts the monitor if the variable PERFMON_MONITOR asks for it. */
int perfmon_cli_obey_environment(struct perfmon_error *err);

/* cli_socket.c: for VPP's vppctl, one-shot or interactive, and for plain socat or nc. */
extern const struct perfmon_protocol perfmon_cli_protocol;

/* The rest is shared by the files of this folder. */

enum {
	PERFMON_MOST_WORDS = 128
};

struct perfmon_words {
	size_t count;
	char *all[PERFMON_MOST_WORDS];
	char text[PERFMON_MAX_COMMAND_BYTES + 1];
};

/* Splits at white space. Quotes keep spaces in a word. */
int perfmon_words_split(struct perfmon_words *words, const char *line, struct perfmon_error *err);

/* Every command that can be typed, by index, until NULL. */
const struct perfmon_command *perfmon_cli_command(size_t index);

/* How far typed words lead. A word may be cut short if only one continues it. */
struct perfmon_match {
	const struct perfmon_command *command; /* if they name a whole one */
	char path[128];			       /* the full words that were recognised */
	size_t used;
};

struct perfmon_match perfmon_cli_match(char *const *words, size_t count);

/* Calls `found` with each word that can follow `path`, once for each command that has it. */
void perfmon_cli_next_words(const char *path, void (*found)(void *context, const char *word),
			    void *context);

/* An option by its word or the unique start of it. */
const struct perfmon_option *perfmon_cli_option(const struct perfmon_command *command,
						const char *word);

/* help.c */
void perfmon_cli_help(const struct perfmon_match *match, struct perfmon_table *table);
int perfmon_cli_complete(const char *line, struct perfmon_table *table, struct perfmon_error *err);
