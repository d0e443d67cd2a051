/* Running a typed line: reading its options, or saying what is wrong with it. */
#include "cli/words.h"

#include "api/wire.h"
#include "base/system.h"
#include "base/text.h"

#include <math.h>
#include <string.h>

static void guess_word(void *suggestion, const char *word)
{
	perfmon_suggest(suggestion, word);
}

static int fail_unknown(const struct perfmon_match *match, const char *word,
			struct perfmon_error *err)
{
	struct perfmon_suggestion guess = { .word = word };

	perfmon_cli_next_words(match->path, guess_word, &guess);
	for (const struct perfmon_option *option = match->command ? match->command->options : NULL;
	     option && option->help; option++)
		guess_word(&guess, option->word ?: "");

	return perfmon_fail(
		err, -EINVAL, "%s%sunknown input '%.60s'%s `%s%s?` shows what may follow",
		match->path, *match->path ? ": " : "", word, perfmon_suggestion_text(&guess, ";"),
		match->path, *match->path ? " " : "");
}

/* What may follow a number. */
static const char *unit_of(const struct perfmon_option *option)
{
	if (!strcmp(option->value_name, "PERCENT"))
		return "%";
	return strcmp(option->value_name, "MICROSECONDS") ? "s" : "us";
}

static int set_option(const struct perfmon_option *option, const char *value,
		      struct perfmon_request *request, struct perfmon_arena *arena,
		      struct perfmon_error *err)
{
	void *field = (char *)request + option->offset;
	char *end;

	if (option->kind == PERFMON_VALUE_TEXT) {
		const char **text = field;

		/* Given again, or as "a, b", it adds to a list. */
		*text = *text ? perfmon_arena_printf(arena, "%s,%s", *text, value) : value;
		return 0;
	}
	double number = perfmon_parse_real(value, &end);
	bool whole = option->kind == PERFMON_VALUE_COUNT;

	if (!whole && !strcasecmp(end, unit_of(option)))
		end += strlen(end);
	if (*end || !(number > 0) || (whole && (number > UINT32_MAX || number != floor(number))))
		return perfmon_fail(err, -EINVAL, "%s takes a %snumber above 0, not '%.40s'",
				    option->word, whole ? "whole " : "", value);
	if (whole)
		*(uint32_t *)field = (uint32_t)number;
	else
		*(double *)field = number;
	return 0;
}

static int read_options(const struct perfmon_match *match, const struct perfmon_words *words,
			struct perfmon_request *request, struct perfmon_arena *arena,
			struct perfmon_error *err)
{
	const struct perfmon_option *by_themselves =
					    perfmon_option_named(match->command->options, NULL),
				    *list = NULL;
	int rc = 0;

	for (size_t at = match->used; at < words->count && !rc; at++) {
		const char *word = words->all[at], *previous = words->all[at - 1];
		bool continues = list && (*word == ',' ||
					  (*previous && previous[strlen(previous) - 1] == ','));
		const struct perfmon_option *option =
			continues ? NULL : perfmon_cli_option(match->command, word);

		if (!option && !continues && !by_themselves)
			return fail_unknown(match, word, err);
		if (!option) {
			rc = set_option(continues ? list : by_themselves, word, request, arena,
					err);
		} else if (option->kind == PERFMON_VALUE_NONE) {
			*(bool *)((char *)request + option->offset) = true;
		} else if (++at == words->count) {
			rc = perfmon_fail(err, -EINVAL, "please specify %s%s: %s %s",
					  strcmp(option->word, "type") ? "" : "a valid ",
					  strcmp(option->word, "bundle") ? option->word
									 : "bundle name",
					  option->word, option->value_name);
		} else {
			list = option->kind == PERFMON_VALUE_TEXT ? option : NULL;
			rc = set_option(option, words->all[at], request, arena, err);
		}
	}
	if (!rc && arena->failed)
		rc = perfmon_fail_memory(err);
	return rc;
}

static int run_words(struct perfmon_words *words, struct perfmon_request request,
		     struct perfmon_arena *arena, struct perfmon_table *table,
		     struct perfmon_error *err)
{
	bool help_first = !strcasecmp(words->all[0], "help"),
	     help_last = perfmon_list_has("? help --help", words->all[words->count - 1]);
	size_t count = words->count - (help_first || help_last);
	struct perfmon_match match = perfmon_cli_match(words->all + help_first, count);

	if (!match.command && match.used < count)
		return fail_unknown(&match, words->all[help_first + match.used], err);
	if (help_first || help_last) {
		perfmon_cli_help(&match, table);
		return perfmon_table_failed(table) ? perfmon_fail_memory(err) : 0;
	}
	if (!match.command)
		return perfmon_fail(err, -EINVAL,
				    "'%s' is not a whole command; `%s ?` shows what may follow",
				    match.path, match.path);
	int rc = read_options(&match, words, &request, arena, err);

	if (rc)
		return rc;
	return perfmon_execute(match.command, &request, table, err);
}

int perfmon_cli_run(const char *line, struct perfmon_reader *reader, struct perfmon_table *table,
		    struct perfmon_error *err)
{
	static const char complete[] = "complete ";
	struct perfmon_arena arena = { 0 };
	struct perfmon_words words;

	*table = (struct perfmon_table){ 0 };
	struct perfmon_request request = { reader, .is_for_people = !strncmp(
							   line, PERFMON_LINE_FOR_PEOPLE,
							   strlen(PERFMON_LINE_FOR_PEOPLE)) };

	line += request.is_for_people ? strlen(PERFMON_LINE_FOR_PEOPLE) : 0;
	if (!strncmp(line, complete, strlen(complete)))
		return perfmon_cli_complete(line + strlen(complete), table, err);
	int rc = perfmon_words_split(&words, line, err);

	if (!rc && words.count && *words.all[0] != '#')
		rc = run_words(&words, request, &arena, table, err);
	perfmon_arena_free(&arena);
	return rc;
}

int perfmon_cli_obey_environment(struct perfmon_error *err)
{
	struct perfmon_arena arena = { 0 };
	struct perfmon_table table = { 0 };
	const char *line = perfmon_monitor_line(&arena);
	int rc = line ? perfmon_cli_run(line, NULL, &table, err) : 0;

	perfmon_arena_free(&arena);

	perfmon_table_free(&table);
	if (rc)
		perfmon_error_prefix(
			err, rc == -EINVAL
				     ? "PERFMON_MONITOR must be 1, 0 or the monitor's options: "
				     : "PERFMON_MONITOR cannot start the monitor: ");
	return rc;
}
