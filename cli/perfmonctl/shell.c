/* The interactive shell. Completion asks the dataplane, so it knows the bundles and nodes there. */
#include "base/text.h"
#include "cli/perfmonctl/perfmonctl.h"

#include <editline/readline.h>
#include <histedit.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
	HISTORY_LINES = 1000
};

static struct ctl *shell;
static struct perfmon_table candidates;

static char *next_candidate(const char *typed, int state)
{
	static size_t row, subcommand;

	if (!state)
		row = subcommand = 0;
	if (row < candidates.row_count)
		return strdup(perfmon_cell_text(*perfmon_table_row(&candidates, row++)));
	for (const char *name;
	     (size_t)rl_point == strlen(typed) && (name = subcommand_name(subcommand++));)
		if (!strncmp(name, typed, strlen(typed)))
			return strdup(name);
	return NULL;
}

static char **complete(const char *typed, int start, int end)
{
	struct perfmon_error ignored;

	/* After one of our own subcommands, libedit completes file names. */
	for (size_t i = 0; start && subcommand_name(i); i++)
		if (!strncmp(rl_line_buffer, subcommand_name(i), strlen(subcommand_name(i))))
			return NULL;
	rl_attempted_completion_over = 1;
	ctl_ask(shell, &candidates, &ignored, "complete %.*s", end, rl_line_buffer);
	char **matches = rl_completion_matches(typed, next_candidate);

	perfmon_table_free(&candidates);
	return matches;
}

static int run_line(const char *line)
{
	Tokenizer *tokenizer = tok_init(NULL);
	const char **words;
	int count = 0, status = EXIT_SUCCESS;

	if (!tokenizer || tok_str(tokenizer, line, &count, &words))
		status = ctl_complain(&(struct perfmon_error){ .text = "a quote is not closed" });
	else if (count)
		status = ctl_dispatch(shell, count, (char **)words);
	if (count == 1 && perfmon_list_has("help ?", words[0])) {
		puts("\nperfmonctl's own (and quit):");
		subcommands_print_usage();
	}
	if (tokenizer)
		tok_end(tokenizer);
	return status;
}

/* Commands from a pipe. The status is that of the last one that failed. */
static int run_script(void)
{
	int status = EXIT_SUCCESS;
	char *line = NULL;

	for (size_t size = 0; getline(&line, &size, stdin) > 0;) {
		const char *command =
			perfmon_trim(line + (strncmp(line, "\xef\xbb\xbf", 3) ? 0 : 3));

		if (perfmon_list_has("q quit exit", command))
			break;
		int result = *command == '#' ? EXIT_SUCCESS : run_line(command);

		if (result != EXIT_SUCCESS)
			status = result;
	}
	free(line);
	return status;
}

int ctl_shell(struct ctl *ctl)
{
	char history_path[PATH_MAX];
	struct perfmon_error err;

	shell = ctl;
	if (ctl_connect(ctl, &err))
		return ctl_complain(&err);
	if (!isatty(STDIN_FILENO))
		return run_script();
	snprintf(history_path, sizeof(history_path), "%s/.perfmonctl_history",
		 getenv("HOME") ?: ".");
	rl_readline_name = "perfmonctl";
	rl_attempted_completion_function = complete;
	using_history();
	stifle_history(HISTORY_LINES);
	read_history(history_path);
	puts("Type help, or quit. Tab completes.");
	for (char *line; (line = readline("perfmon# ")); free(line)) {
		const char *command = perfmon_trim(line);

		if (perfmon_list_has("q quit exit", command)) {
			free(line);
			break;
		}
		if (*command) {
			add_history(command);
			write_history(history_path);
		}
		run_line(command);
	}
	return EXIT_SUCCESS;
}
