#include "cli/perfmonctl/perfmonctl.h"
#include "command/command.h"

#include <getopt.h>
#include <locale.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const double DEFAULT_TIMEOUT = 30;

static int print_help(void)
{
	puts("Usage: perfmonctl [--format text|json|csv|prometheus|markdown] [--pid PID | --socket "
	     "PATH] "
	     "[--timeout SECONDS] COMMAND\n"
	     "With no command, it is a shell.\n\nIn the dataplane (`COMMAND help` shows the "
	     "options):");
	for (const struct perfmon_command *command = perfmon_commands;
	     command < perfmon_commands + PERFMON_COMMANDS; command++)
		if (command->words)
			printf("  %-28s%s\n", command->words, command->help);
	puts("\nperfmonctl's own:");
	subcommands_print_usage();
	return EXIT_SUCCESS;
}

static bool choose_format(struct ctl *ctl, const char *name)
{
	static const char *const names[] = { "text", "json", "csv", "prometheus", "markdown" };

	for (ctl->format = 0; ctl->format < PERFMON_COUNT_OF(names); ctl->format++)
		if (!strcasecmp(name, names[ctl->format]))
			return true;
	fprintf(stderr,
		"perfmonctl: unknown format '%s'; use text, json, csv, prometheus or markdown\n",
		name);
	return false;
}

int main(int argc, char **argv)
{
	static const struct option options[] = {
		{ "format", required_argument, NULL, 'f' },
		{ "socket", required_argument, NULL, 's' },
		{ "pid", required_argument, NULL, 'p' },
		{ "timeout", required_argument, NULL, 't' },
		{ "version", no_argument, NULL, 'V' },
		{ "help", no_argument, NULL, 'h' },
		{ 0 },
	};
	struct ctl ctl = { .timeout = DEFAULT_TIMEOUT };
	struct perfmon_error err;

	setlocale(LC_CTYPE, "");
	for (int option; (option = getopt_long(argc, argv, "+f:s:p:t:Vh", options, NULL)) != -1;) {
		if (option == 'h')
			return print_help();
		if (option == 'V')
			return puts("perfmonctl " PERFMON_VERSION) < 0;
		if (option == 's')
			ctl.socket = optarg;
		if (option == 'p' && !ctl_choose_pid(&ctl, optarg, &err)) {
			ctl_complain(&err);
			return EXIT_USAGE;
		}
		if (option == 't')
			ctl.timeout = ctl_number("timeout", optarg);
		if (option == '?' || isnan(ctl.timeout) ||
		    (option == 'f' && !choose_format(&ctl, optarg)))
			return EXIT_USAGE;
	}
	if (optind == argc - 1 && !strcmp(argv[optind], "help"))
		return print_help();
	int status =
		optind == argc ? ctl_shell(&ctl) : ctl_dispatch(&ctl, argc - optind, argv + optind);

	ctl_disconnect(&ctl);
	return status;
}
