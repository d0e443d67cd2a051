/* The table of subcommands and their options. Parsing and usage texts both come from it. */
#include "base/text.h"
#include "cli/perfmonctl/perfmonctl.h"

#include <getopt.h>
#include <limits.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

enum value_kind {
	FLAG,
	TEXT,
	NUMBER,
	NUMBER_OR_ZERO
};

#define FIELD(name) offsetof(struct arguments, name)

static const struct known_option {
	const char *name, *usage; /* an alias has no usage */
	enum value_kind kind;
	size_t offset;
	char letter;
} options[] = {
	{ "output", "-o FILE", TEXT, FIELD(output), 'o' },
	{ "force", "--force", FLAG, FIELD(force) },
	{ "seconds", "--seconds N", NUMBER, FIELD(seconds) },
	{ "duration", NULL, NUMBER, FIELD(seconds) },
	{ "bundle", "--bundle NAME,...", TEXT, FIELD(bundle) },
	{ "bundles", "--bundles", FLAG, FIELD(bundles) },
	{ "no-ports", "--no-ports", FLAG, FIELD(no_ports) },
	{ "verify", "--verify", FLAG, FIELD(verify) },
	{ "delay", "--delay SECONDS", NUMBER, FIELD(delay) },
	{ "fail-above", "--fail-above PERCENT", NUMBER_OR_ZERO, FIELD(fail_above) },
	{ "metric", "--metric KEY,...", TEXT, FIELD(metric) },
	{ "thread", "--thread NAME,...", TEXT, FIELD(thread) },
	{ "all", "--all", FLAG, FIELD(all) },
	{ "baseline", "--baseline OLD.json", TEXT, FIELD(baseline) },
	{ "folded", "--folded", FLAG, FIELD(folded) },
	{ "node", "--node NAME", TEXT, FIELD(node) },
	{ "listen", "--listen ADDRESS:PORT", TEXT, FIELD(listen), 'l' },
	{ "attach", "--attach", FLAG, FIELD(attach) },
	{ "only", "--only PROGRAM,...", TEXT, FIELD(only) },
	{ "simulate", "--simulate", FLAG, FIELD(simulate) },
	{ "caches", "--caches I1:D1:LL", TEXT, FIELD(caches) },
};

static const struct subcommand {
	const char *name, *help;
	subcommand_fn *run;
	const char *options, *operands;
	int fewest_operands, most_operands;
	bool needs_output;
} subcommands[] = {
	{ "diagnose", "Watch a running DPDK program for 5 s, and say what is wrong with it",
	  diagnose, "seconds no-ports", "[PID]", 0, 1 },
	{ "attach", "Load the plugin into a running DPDK program; with no pid, list them",
	  attach_process, "", "[PID]", 0, 1 },
	{ "detach", "Take the hooks, threads and sockets out of it again", detach_process, "",
	  "PID", 0, 1 },
	{ "run", "Run a dataplane with the plugin loaded", run_program, "simulate caches",
	  "-- PROGRAM ARGS...", 1, INT_MAX },
	{ "ready", "Wait until a dataplane answers and polls, at most --timeout", await_dataplane,
	  "" },
	{ "doctor", "Say what this machine can measure; with --verify, check that it counts right",
	  doctor, "bundles verify" },
	{ "load", "Add or replace bundles", load_bundles, "", "FILE...", 1, INT_MAX },
	{ "top", "Watch the nodes live", show_top, "bundle delay" },
	{ "record", "Measure every available per-node bundle and save the run", record_run,
	  "output force seconds duration bundle no-ports", .needs_output = true },
	{ "diff", "Compare saved runs; with several on a side, put `vs` between the sides",
	  diff_runs, "fail-above all metric thread", "OLD.json... [vs] NEW.json...", 2, INT_MAX },
	{ "report", "Make a page of a saved run; with several, compare them as diff does",
	  write_report, "output force baseline fail-above metric thread",
	  "[OLD.json... vs] RUN.json...", 1, INT_MAX, .needs_output = true },
	{ "flamegraph", "Draw the profile", write_flamegraph, "output force folded node" },
	{ "trace", "Write stalls, load and drops as a timeline for Perfetto", write_trace,
	  "output force seconds no-ports", "[PID]", 0, 1, .needs_output = true },
	{ "serve", "Export all dataplanes to Prometheus", serve_metrics, "listen attach only",
	  "[SOCKET...]", 0, INT_MAX },
};

const char *subcommand_name(size_t index)
{
	return index < PERFMON_COUNT_OF(subcommands) ? subcommands[index].name : NULL;
}

static void print_usage(size_t index, FILE *out, const char *prefix)
{
	const struct subcommand *subcommand = &subcommands[index];

	fprintf(out, "%s%s", prefix, subcommand->name);
	for (const struct known_option *option = options;
	     option < options + PERFMON_COUNT_OF(options); option++)
		if (option->usage && perfmon_list_has(subcommand->options, option->name))
			fprintf(out,
				subcommand->needs_output && option->letter == 'o' ? " %s" : " [%s]",
				option->usage);
	if (subcommand->operands)
		fprintf(out, " %s", subcommand->operands);
	fprintf(out, "\n      %s\n", subcommand->help);
}

void subcommands_print_usage(void)
{
	for (size_t i = 0; i < PERFMON_COUNT_OF(subcommands); i++)
		print_usage(i, stdout, "  ");
}

/* What getopt_long() returns for an option. */
static int code_of(size_t option)
{
	return options[option].letter ?: UCHAR_MAX + 1 + (int)option;
}

/* False after a complaint. */
static bool store(const struct known_option *option, const char *text, struct arguments *given)
{
	void *field = (char *)given + option->offset;

	if (field == &given->baseline && given->baseline) {
		fputs("perfmonctl: for several runs on a side, write report OLD... vs NEW...\n",
		      stderr);
		return false;
	}
	if (option->kind == FLAG)
		*(bool *)field = true;
	else if (option->kind == TEXT)
		*(const char **)field = text;
	else if (option->kind == NUMBER_OR_ZERO && !strcmp(text, "0"))
		*(double *)field = 0;
	else
		*(double *)field = ctl_number(option->name, text);
	return option->kind < NUMBER || !isnan(*(double *)field);
}

/* Returns 0, 'h' if help was asked for, or '?' for a mistake. */
static int read_options(const struct subcommand *subcommand, int argc, char **argv,
			struct arguments *given)
{
	struct option accepted[PERFMON_COUNT_OF(options) + 2] = { { "help", no_argument, NULL,
								    'h' } };
	char letters[2 * PERFMON_COUNT_OF(options) + 3];
	/* The options after a program's name are the program's own. */
	char *end = stpcpy(letters, subcommand->run == run_program ? "+h" : "h");

	for (size_t i = 0, count = 1; i < PERFMON_COUNT_OF(options); i++) {
		if (!perfmon_list_has(subcommand->options, options[i].name))
			continue;
		accepted[count++] = (struct option){ options[i].name, options[i].kind != FLAG, NULL,
						     code_of(i) };
		if (options[i].letter)
			end += sprintf(end, "%c:", options[i].letter);
	}
	optind = 0;
	for (int code; (code = getopt_long(argc, argv, letters, accepted, NULL)) != -1;) {
		if (code == 'h' || code == '?')
			return code;
		for (size_t i = 0; i < PERFMON_COUNT_OF(options); i++)
			if (code_of(i) == code && !store(&options[i], optarg, given))
				return '?';
	}
	given->operands = argv + optind;
	given->operand_count = argc - optind;
	if (given->operand_count < subcommand->fewest_operands ||
	    given->operand_count > subcommand->most_operands ||
	    (subcommand->needs_output && !given->output))
		return '?';
	return 0;
}

/* In the shell, only `attach` changes the dataplane that later lines go to. */
static int run_in_place(struct ctl *ctl, const struct subcommand *subcommand,
			const struct arguments *given)
{
	struct ctl before = *ctl;
	int status = subcommand->run(ctl, given);

	if (subcommand->run == attach_process && !status)
		return status;
	if (ctl->pid != before.pid || ctl->timeout != before.timeout)
		ctl_disconnect(ctl);
	ctl->pid = before.pid;
	ctl->timeout = before.timeout;
	return status;
}

int subcommand_run(struct ctl *ctl, size_t index, int argc, char **argv)
{
	struct arguments given = { .seconds = NAN, .delay = NAN, .fail_above = NAN };
	int outcome = read_options(&subcommands[index], argc, argv, &given);

	if (!outcome)
		return run_in_place(ctl, &subcommands[index], &given);
	print_usage(index, outcome == 'h' ? stdout : stderr, "Usage: perfmonctl ");
	return outcome == 'h' ? EXIT_SUCCESS : EXIT_USAGE;
}
