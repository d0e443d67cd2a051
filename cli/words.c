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
	/* From three letters on, the first match wins, so that "stat" is statistics, as in VPP. */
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
