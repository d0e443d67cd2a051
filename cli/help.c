/* Help and completion, both read off the command table. */
#include "cli/words.h"

#include <string.h>

static void describe_options(const struct perfmon_command *command, struct perfmon_table *table)
{
	struct perfmon_buffer usage = { 0 };

	perfmon_buffer_add_text(&usage, command->words);
	for (const struct perfmon_option *option = command->options; option && option->help;
	     option++) {
		struct perfmon_buffer form = { 0 };

		perfmon_buffer_add_text(&form, option->word ?: "");
		if (option->value_name)
			perfmon_buffer_join(&form, " ", option->value_name);
		perfmon_buffer_printf(&usage, " [%s]", perfmon_buffer_text(&form));
		PERFMON_ADD_ROW(table, perfmon_buffer_cell(table, &form),
				perfmon_literal(option->help));
	}
	perfmon_table_note(table, "%s", perfmon_buffer_text(&usage));
	perfmon_table_note(table, "%s.", command->help);
	perfmon_buffer_free(&usage);
}

void perfmon_cli_help(const struct perfmon_match *match, struct perfmon_table *table)
{
	const struct perfmon_command *command;

	if (!match->command || match->command->options) {
		perfmon_table_add_field(table, "words", match->command ? "Option" : "Command");
		perfmon_table_add_field(table, "help", "Meaning");
	}
	if (match->command) {
		describe_options(match->command, table);
		return;
	}
	for (size_t i = 0; (command = perfmon_cli_command(i)); i++)
		if (!strncmp(command->words, match->path, strlen(match->path)))
			PERFMON_ADD_ROW(table, perfmon_literal(command->words),
					perfmon_literal(command->help));
	perfmon_table_note(table, "`COMMAND ?` shows a command's options.");
}

struct completion {
	struct perfmon_table *table;
	const char *typed;
	size_t kept; /* in "a,b", only what follows the last comma is completed */
};

static void offer(void *context, const char *word)
{
	struct completion *completion = context;
	struct perfmon_table *table = completion->table;
	const char *start = completion->typed + completion->kept;

	if (strncasecmp(word, start, strlen(start)) != 0)
		return;
	const char *whole = perfmon_arena_printf(&table->arena, "%.*s%s", (int)completion->kept,
						 completion->typed, word);

	PERFMON_ADD_ROW(table, perfmon_text_cell(table, whole));
}

static void offer_options(const struct perfmon_command *command, const char *previous,
			  struct completion *completion)
{
	const struct perfmon_option *option =
		previous ? perfmon_cli_option(command, previous) : NULL;

	if (!option || option->kind == PERFMON_VALUE_NONE) {
		for (option = command->options; option && option->help; option++)
			if (option->word)
				offer(completion, option->word);
		option = perfmon_option_named(command->options, NULL);
	}
	if (!option || !option->list_values)
		return;
	const char *comma = strrchr(completion->typed, ',');

	completion->kept = comma ? (size_t)(comma + 1 - completion->typed) : 0;
	perfmon_engine_lock();
	option->list_values(offer, completion);
	perfmon_engine_unlock();
}

static void drop_repeats(struct perfmon_table *table)
{
	size_t kept = 0;

	perfmon_table_sort(table, 0, table->row_count, 0);
	for (size_t i = 0; i < table->row_count; i++)
		if (!kept || strcmp(table->cells[kept - 1].text, table->cells[i].text) != 0)
			table->cells[kept++] = table->cells[i];
	table->row_count = kept;
}

int perfmon_cli_complete(const char *line, struct perfmon_table *table, struct perfmon_error *err)
{
	struct completion completion = { table, "", 0 };
	struct perfmon_words words;
	int rc = perfmon_words_split(&words, line, err);

	if (rc)
		return rc;
	if (words.count && line[strlen(line) - 1] != ' ')
		completion.typed = words.all[--words.count];
	struct perfmon_match match = perfmon_cli_match(words.all, words.count);

	perfmon_table_add_field(table, "word", "Word");
	if (match.command)
		offer_options(match.command,
			      match.used < words.count ? words.all[words.count - 1] : NULL,
			      &completion);
	else if (match.used == words.count)
		perfmon_cli_next_words(match.path, offer, &completion);
	drop_repeats(table);
	return perfmon_table_failed(table) ? perfmon_fail_memory(err) : 0;
}
