/* The command table. The CLI, the binary API and telemetry only translate to and from it. */
#pragma once

#include "engine/engine.h"

/* The arguments of every command. 0 and NULL mean "not given". */
struct perfmon_request {
	struct perfmon_reader
		*reader; /* whose run and profile are meant; by default the shared one */
	struct perfmon_settings run;
	struct perfmon_profile_settings profile;
	struct perfmon_monitor_settings monitor;
	const char *names; /* the words that follow a command by themselves, comma-separated */
	const char *sort, *node, *thread;
	bool is_for_people; /* clones are then folded by default */
	bool fold, unfold;
	bool raw, verbose, sum, stacks, functions, history, if_idle;
	uint64_t after_stall,
		last_stall; /* of stalls: only the numbers between, and none that still lasts */
	uint32_t last;
	uint32_t interval_number; /* of history: that one alone */
	const char *file, *text;  /* a bundle file: its name for messages, and its content */
	size_t text_length;
};

enum perfmon_value_kind {
	PERFMON_VALUE_NONE,
	PERFMON_VALUE_TEXT,
	PERFMON_VALUE_COUNT,
	PERFMON_VALUE_REAL
};

typedef void perfmon_word_fn(void *context, const char *word);

struct perfmon_option {
	const char *word; /* NULL for the words that follow a command by themselves */
	enum perfmon_value_kind kind;
	size_t offset; /* in struct perfmon_request */
	const char *value_name, *help;
	void (*list_values)(perfmon_word_fn *found,
			    void *context); /* for completion; under the lock */
};

enum perfmon_command_id {
	PERFMON_START,
	PERFMON_STOP,
	PERFMON_RESET,
	PERFMON_PROFILE_START,
	PERFMON_PROFILE_STOP,
	PERFMON_SHOW_STATISTICS,
	PERFMON_SHOW_HISTORY,
	PERFMON_SHOW_FINDINGS,
	PERFMON_SHOW_PROFILE,
	PERFMON_SHOW_HEALTH,
	PERFMON_SHOW_STATUS,
	PERFMON_SHOW_BUNDLE,
	PERFMON_SHOW_ACTIVE_BUNDLE,
	PERFMON_SHOW_SOURCE,
	PERFMON_SHOW_EVENTS,
	PERFMON_SHOW_GRAPH,
	PERFMON_MONITOR_START,
	PERFMON_MONITOR_STOP,
	PERFMON_SHOW_LOAD,
	PERFMON_SHOW_STALLS,
	PERFMON_SHOW_DROPS,
	PERFMON_SHOW_COUNTERS,
	PERFMON_SHOW_PLACEMENT,
	PERFMON_LOAD_BUNDLE,
	PERFMON_COMMANDS,
};

typedef int perfmon_handler(const struct perfmon_request *request, struct perfmon_table *table,
			    struct perfmon_error *err);

struct perfmon_command {
	const char *words; /* NULL if it cannot be typed */
	const char *help;
	const struct perfmon_option *options; /* NULL, or ending with a NULL help */
	perfmon_handler *handler;
};

extern const struct perfmon_command perfmon_commands[PERFMON_COMMANDS];

/* Any thread; takes the engine's lock. Free `table` whatever the result. `err` is not NULL. */
int perfmon_execute(const struct perfmon_command *command, const struct perfmon_request *request,
		    struct perfmon_table *table, struct perfmon_error *err);

/* Reads the bundles. Takes the lock. */
void perfmon_commands_init(void);

/* The option that has `word`, in any letter case; with NULL, the one for words by themselves. */
const struct perfmon_option *perfmon_option_named(const struct perfmon_option *options,
						  const char *word);
