/* Which words are perfmonctl's own, and which go to the dataplane. */
#include "api/wire.h"
#include "base/text.h"
#include "cli/perfmonctl/perfmonctl.h"
#include "cli/perfmonctl/symbols/symbols.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

static int ask_dataplane(struct ctl *ctl, int argc, char **argv)
{
	struct perfmon_buffer line = { 0 };
	struct perfmon_table table;
	struct perfmon_error err;

	for (int i = 0; i < argc; i++) {
		if (strncmp(argv[i], "--", 2) != 0 || !strcmp(argv[i], "--help"))
			continue;
		perfmon_error_set(
			&err, -EINVAL,
			"'%s' is not understood here; --format, --pid, --socket and --timeout "
			"go before the command",
			argv[i]);
		return ctl_complain(&err);
	}
	if (ctl->format == FORMAT_TEXT || ctl->format == FORMAT_MARKDOWN)
		perfmon_buffer_add_text(&line, PERFMON_LINE_FOR_PEOPLE);
	for (int i = 0; i < argc; i++) {
		const char *quote = argc == 1 || !strpbrk(argv[i], " \t'\"") ? ""
				    : strchr(argv[i], '"')		     ? "'"
									     : "\"";

		perfmon_buffer_printf(&line, "%s%s%s%s", i ? " " : "", quote, argv[i], quote);
	}
	int rc = ctl_ask(ctl, &table, &err, "%s", perfmon_buffer_text(&line));
	double wait = perfmon_cell_number(perfmon_table_get(&table, "wait"));

	/* The dataplane knows only modules and offsets. Its files are read here. */
	if (!rc && perfmon_table_get(&table, "by").kind &&
	    perfmon_table_find(&table, PERFMON_ROLE_FIELD, "function") >= 0) {
		perfmon_table_free(&table);
		rc = fetch_profile(ctl, perfmon_buffer_text(&line), &table, NULL, &err);
	} else if (!rc) {
		symbols_fill_in(&table, perfmon_client_pid(ctl->client));
	}
	if (!rc && wait > 0)
		nanosleep(&(struct timespec){ (time_t)wait, (long)(fmod(wait, 1) * 1e9) }, NULL);
	int status = rc ? ctl_complain(&err) : ctl_print(ctl, &table);

	perfmon_table_free(&table);
	perfmon_buffer_free(&line);
	return status;
}

static bool asks_for_help(char **two_words, const char *subcommand)
{
	for (int i = 0; i < 2; i++)
		if (!strcmp(two_words[i], subcommand) &&
		    perfmon_list_has("help ? --help", two_words[!i]))
			return true;
	return false;
}

int ctl_dispatch(struct ctl *ctl, int argc, char **argv)
{
	struct perfmon_suggestion suggestion = { .word = argv[0] };

	for (size_t i = 0; subcommand_name(i); i++) {
		if (argc == 2 && asks_for_help(argv, subcommand_name(i)))
			return subcommand_run(ctl, i, 2, (char *[]){ argv[0], "--help", NULL });
		if (!strcmp(subcommand_name(i), argv[0]))
			return subcommand_run(ctl, i, argc, argv);
		perfmon_suggest(&suggestion, subcommand_name(i));
	}
	int status = ask_dataplane(ctl, argc, argv);

	if (status && strlen(argv[0]) > 3 && *suggestion.best[0].text)
		fprintf(stderr, "perfmonctl: or did you mean `perfmonctl %s`?\n",
			suggestion.best[0].text);
	return status;
}
