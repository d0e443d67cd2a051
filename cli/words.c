#include "cli/words.h"

#include "base/text.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

static const double LONGEST_WAIT = 86400;

static const struct perfmon_command *host_commands;

static int wait_for(const struct perfmon_request *request, struct perfmon_table *table,
		    struct perfmon_error *err)
{
	char *end = NULL;
	double seconds = request->names ? perfmon_parse_real(request->names, &end) : 1;

	if ((end && *end) || !(seconds > 0 && seconds <= LONGEST_WAIT))
		return perfmon_fail(err, -EINVAL,
				    "wait takes a number of seconds, above 0 and at most %g",
				    LONGEST_WAIT);
	perfmon_table_set(table, "wait", perfmon_real(seconds));
	return 0;
}

static const struct perfmon_option wait_options[] = {
	{ NULL, PERFMON_VALUE_TEXT, offsetof(struct perfmon_request, names), "SECONDS",
	  "how long; by default 1", NULL },
	{ 0 },
};

static const struct perfmon_command wait_command = { "wait", "Answer after a pause, for scripts",
						     wait_options, wait_for };

void perfmon_cli_extend(const struct perfmon_command *commands)
{
	host_commands = commands;
}

const struct perfmon_command *perfmon_cli_command(size_t index)
{
	for (const struct perfmon_command *command = perfmon_commands;
	     command < perfmon_commands + PERFMON_COMMANDS; command++)
		if (command->words && !index--)
			return command;
	for (const struct perfmon_command *command = host_commands; command && command->words;
	     command++)
		if (!index--)
			return command;
	return index ? NULL : &wait_command;
}

int perfmon_words_split(struct perfmon_words *words, const char *line, struct perfmon_error *err)
{
	static const char spaces[] = " \t\r\n";
	char *to = words->text;

	words->count = 0;
	if (strlen(line) > PERFMON_MAX_COMMAND_BYTES)
		return perfmon_fail(err, -E2BIG, "the command is longer than the limit of %d bytes",
				    PERFMON_MAX_COMMAND_BYTES);
	while (*(line += strspn(line, spaces))) {
		char quote = 0;

		if (words->count == PERFMON_MOST_WORDS)
			return perfmon_fail(err, -E2BIG,
					    "the command has more than the limit of %d words",
					    PERFMON_MOST_WORDS);
		words->all[words->count++] = to;
		for (; *line && (quote || !strchr(spaces, *line)); line++) {
			if (*line == quote || (!quote && strchr("'\"", *line)))
				quote ^= *line;
			else
				*to++ = *line;
		}
		*to++ = '\0';
	}
	return 0;
}

void perfmon_cli_next_words(const char *path, void (*found)(void *context, const char *word),
			    void *context)
{
	const struct perfmon_command *command;
	size_t length = strlen(path);

	for (size_t i = 0; (command = perfmon_cli_command(i)); i++) {
		char word[32];

		if (strncmp(command->words, path, length) != 0 ||
		    (length && command->words[length] != ' '))
			continue;
		const char *next = command->words + length + (length > 0);

		perfmon_copy_text(word, PERFMON_MIN(sizeof(word), strcspn(next, " ") + 1), next);
		found(context, word);
	}
}

/* Finds the one word that a typed one is, or is the start of. */
struct expansion {
	const char *typed;
	char word[32];
	bool exact, ambiguous;
};

static void try_word(void *context, const char *word)
{
	struct expansion *expansion = context;

	if (expansion->exact || !*expansion->typed ||
	    strncasecmp(word, expansion->typed, strlen(expansion->typed)) != 0)
		return;
	expansion->exact = !strcasecmp(word, expansion->typed);
	if (expansion->exact || !*expansion->word)
		perfmon_copy_text(expansion->word, sizeof(expansion->word), word);
	/* From three letters on the table's order decides, so that "stat" is statistics, as in VPP.
	 */
	expansion->ambiguous = !expansion->exact && strlen(expansion->typed) < 3 &&
			       (expansion->ambiguous || strcmp(expansion->word, word) != 0);
}

struct perfmon_match perfmon_cli_match(char *const *words, size_t count)
{
	struct perfmon_match match = { 0 };

	for (; match.used < count && !match.command; match.used++) {
		struct expansion expansion = { .typed = words[match.used] };
		size_t length = strlen(match.path);

		perfmon_cli_next_words(match.path, try_word, &expansion);
		if (!*expansion.word || expansion.ambiguous)
			break;
		snprintf(match.path + length, sizeof(match.path) - length, "%s%s",
			 length ? " " : "", expansion.word);
		for (size_t i = 0; perfmon_cli_command(i); i++)
			if (!strcmp(perfmon_cli_command(i)->words, match.path))
				match.command = perfmon_cli_command(i);
	}
	return match;
}

const struct perfmon_option *perfmon_cli_option(const struct perfmon_command *command,
						const char *word)
{
	struct expansion expansion = { .typed = word };

	for (const struct perfmon_option *option = command->options; option && option->help;
	     option++)
		if (option->word)
			try_word(&expansion, option->word);
	/* Where names may stand by themselves, the start of an option could be one. */
	if (expansion.ambiguous ||
	    (!expansion.exact && perfmon_option_named(command->options, NULL)))
		return NULL;
	return perfmon_option_named(command->options, expansion.word);
}

struct guess {
	struct perfmon_suggestion suggestion;
	struct perfmon_arena *arena;
};

static void guess_word(void *context, const char *word)
{
	struct guess *guess = context;

	perfmon_suggest(&guess->suggestion, perfmon_arena_copy(guess->arena, word));
}

static int fail_unknown(const struct perfmon_match *match, const char *word,
			struct perfmon_arena *arena, struct perfmon_error *err)
{
	struct guess guess = { { .word = word }, arena };

	perfmon_cli_next_words(match->path, guess_word, &guess);
	for (const struct perfmon_option *option = match->command ? match->command->options : NULL;
	     option && option->help; option++)
		guess_word(&guess, option->word ?: "");
	const char *nearest = perfmon_suggestion_text(&guess.suggestion);

	return perfmon_fail(err, -EINVAL,
			    "%s%sunknown input '%.60s'%s `%s%s?` shows what may follow",
			    match->path, *match->path ? ": " : "", word, *nearest ? nearest : ";",
			    match->path, *match->path ? " " : "");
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

	end += *end == (whole ? '\0' : strcmp(option->value_name, "PERCENT") ? 's' : '%') && *end;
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
			return fail_unknown(match, word, arena, err);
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

static int run_words(struct perfmon_words *words, struct perfmon_arena *arena,
		     struct perfmon_table *table, struct perfmon_error *err)
{
	bool help_first = !strcasecmp(words->all[0], "help"),
	     help_last = perfmon_list_has("? help --help", words->all[words->count - 1]);
	size_t count = words->count - (help_first || help_last);
	struct perfmon_match match = perfmon_cli_match(words->all + help_first, count);
	struct perfmon_request request = { 0 };

	if (!match.command && match.used < count)
		return fail_unknown(&match, words->all[help_first + match.used], arena, err);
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

int perfmon_cli_run(const char *line, struct perfmon_table *table, struct perfmon_error *err)
{
	static const char complete[] = "complete ";
	struct perfmon_arena arena = { 0 };
	struct perfmon_words words;

	*table = (struct perfmon_table){ 0 };
	if (!strncmp(line, complete, strlen(complete)))
		return perfmon_cli_complete(line + strlen(complete), table, err);
	int rc = perfmon_words_split(&words, line, err);

	if (!rc && words.count && *words.all[0] != '#')
		rc = run_words(&words, &arena, table, err);
	perfmon_arena_free(&arena);
	return rc;
}
