/*
 * perfmonctl record. The bundles take turns in one run, so that they all see the same traffic. The
 * runs are private, so they end if we are killed, and they leave other users' runs alone.
 */
#include "api/wire.h"
#include "base/capacity.h"
#include "base/clock.h"
#include "base/text.h"
#include "bundle/bundle.h"
#include "cli/perfmonctl/cmd/cmd.h"
#include "cli/perfmonctl/process/process.h"
#include "cli/perfmonctl/render/render.h"
#include "cli/perfmonctl/symbols/profile.h"

#include <math.h>
#include <string.h>
#include <sys/utsname.h>
#include <unistd.h>

enum {
	INTERVALS = 10,
	MONITOR_INTERVALS = 100,
	HOT_LINES = 15,
	/* A run of more rows than this keeps fewer intervals, with only what `diff` reads. */
	LARGE_RUN_ROWS = 1000,
	INTERVALS_OF_LARGE_RUN = 5
};

static const double DEFAULT_SECONDS = 10;
/* Of the time, each other type of bundle and the profile get these shares. Nodes get the rest. */
static const double SIDE_SHARE = 0.1, PROFILE_SHARE = 0.2;
/* The percent of a worker that all its bundles may take, unless the user has chosen them. */
static const double BUDGET = 0.3;
static const double SHORTEST_MONITOR_INTERVAL = 0.05;

struct recording {
	struct ctl *ctl;
	double seconds, started;
	struct perfmon_buffer bundles[PERFMON_TYPES];
	const struct arguments *given;
	struct perfmon_buffer text;	 /* the saved run so far */
	struct perfmon_table statistics; /* of the latest measurement */
	struct perfmon_error err;
};

static int pass_time(struct recording *recording, double seconds, const char *what)
{
	double done = (perfmon_seconds() - recording->started) / recording->seconds;

	return pass_seconds(seconds, done, done + seconds / recording->seconds, what,
			    &recording->err);
}

static bool is_read_from_history(const struct perfmon_column *column)
{
	return column->cost || (column->role == PERFMON_ROLE_FIELD &&
				perfmon_list_has("thread node kind packets interval", column->key));
}

static int save_rows(struct recording *recording, const char *key, const char *command,
		     column_filter *wanted, size_t most_rows)
{
	struct perfmon_table table;
	int rc = ctl_ask(recording->ctl, &table, &recording->err, "%s", command);

	if (!rc && table.row_count <= most_rows) {
		symbols_fill_in(&table, perfmon_client_pid(recording->ctl->client));
		add_json_key(&recording->text, key);
		add_json_rows(&recording->text, &table, wanted);
	}
	perfmon_table_free(&table);
	return rc;
}

/* A summary that folds nothing would only repeat the rows. */
static int save_summary_and_history(struct recording *recording)
{
	size_t rows = recording->statistics.row_count;
	bool is_large = rows > LARGE_RUN_ROWS;
	char command[64];
	int rc =
		save_rows(recording, "summary", "show perfmon statistics sum fold", NULL, rows - 1);

	snprintf(command, sizeof(command), "show perfmon history last %d",
		 is_large ? INTERVALS_OF_LARGE_RUN : PERFMON_MAX_INTERVALS);
	return rc ? rc
		  : save_rows(recording, "history", command, is_large ? is_read_from_history : NULL,
			      SIZE_MAX);
}

static void save_new(struct recording *recording, const char *key, json_t *json)
{
	add_json_key(&recording->text, key);
	add_json(&recording->text, json);
	json_decref(json);
}

/* Adds the members of its statistics. */
static int measure(struct recording *recording, enum perfmon_type type, double seconds,
		   bool is_on_budget)
{
	char budget[32] = "";

	if (is_on_budget && type == PERFMON_TYPE_NODE)
		snprintf(budget, sizeof(budget), " budget %g", BUDGET);
	int rc = ctl_ask(recording->ctl, NULL, &recording->err,
			 "perfmon start bundle %s type %s interval %g duration %g%s",
			 recording->bundles[type].bytes, perfmon_type_names[type],
			 fmax(0.01, seconds / INTERVALS), seconds, budget);

	if (!rc)
		rc = pass_time(recording, seconds, perfmon_type_names[type]);
	if (!rc)
		rc = await_run_end(recording->ctl, &recording->err);
	perfmon_table_free(&recording->statistics);
	if (!rc)
		rc = ctl_ask(recording->ctl, &recording->statistics, &recording->err,
			     "show perfmon statistics");
	if (!rc)
		add_json_members(&recording->text, &recording->statistics);
	return rc;
}

/* The source is saved now, because it will have been edited by the time of a report. */
static void save_hot_lines(struct recording *recording, struct perfmon_table *lines)
{
	lines->row_count = PERFMON_MIN(lines->row_count, (size_t)HOT_LINES);
	json_t *json = table_to_json(lines), *rows = json_object_get(json, "rows");
	json_t *costs = json_object();

	for (size_t i = 0; i < json_array_size(rows); i++)
		json_object_set_new(
			json_array_get(rows, i), "text",
			read_source_line(
				perfmon_cell_text(perfmon_table_field(lines, i, "path")),
				perfmon_cell_text(perfmon_table_field(lines, i, "source"))));
	for (size_t i = 0; i < lines->column_count; i++)
		if (strstr(lines->columns[i].key, "_per_packet"))
			json_object_set_new(costs, lines->columns[i].key,
					    json_string(lines->columns[i].header));
	json_object_set_new(json, "costs", costs);
	save_new(recording, "hot_lines", json);
}

/* Where sampling is not allowed, or somebody else is at it, the run has no profile. */
static int take_profile(struct recording *recording, double *left)
{
	double seconds = PROFILE_SHARE * recording->seconds;
	struct perfmon_table lines = { 0 };
	json_t *folded = NULL;

	if (ctl_ask(recording->ctl, NULL, &(struct perfmon_error){ 0 }, "perfmon profile start"))
		return 0;
	*left -= seconds;
	int rc = pass_time(recording, seconds, "profile");

	if (!rc)
		rc = ctl_ask(recording->ctl, NULL, &recording->err, "perfmon profile stop");
	if (!rc)
		rc = fetch_profile(recording->ctl, "show perfmon profile node * fold", &lines,
				   &folded, &recording->err);
	if (!rc) {
		save_new(recording, "profile", folded);
		save_hot_lines(recording, &lines);
	}
	perfmon_table_free(&lines);
	return rc;
}

static int choose_bundles(struct recording *recording, const char *wanted)
{
	size_t counts[PERFMON_TYPES] = { 0 };
	struct perfmon_table list;
	int rc = ctl_ask(recording->ctl, &list, &recording->err, "show perfmon bundle %s",
			 wanted ?: "");

	/* `clocks` goes first, so that clocks_per_packet means the same with a PMU as without. */
	for (size_t i = 0; i < 2 * list.row_count && !rc; i++) {
		size_t row = i < list.row_count ? i : i - list.row_count;
		const char *name = perfmon_cell_text(perfmon_table_field(&list, row, "name")),
			   *types = perfmon_cell_text(perfmon_table_field(&list, row, "types"));
		enum perfmon_type type = 0;

		while (type < PERFMON_TYPE_SYSTEM &&
		       !perfmon_list_has(types, perfmon_type_names[type]))
			type++;
		if ((i < list.row_count) != !strcmp(name, "clocks") ||
		    !(wanted || perfmon_cell_integer(perfmon_table_field(&list, row, "available"))))
			continue;
		if (++counts[type] > PERFMON_MAX_RUN_BUNDLES)
			rc = perfmon_fail(
				&recording->err, -E2BIG,
				"more than %d bundles are available; choose some with --bundle",
				PERFMON_MAX_RUN_BUNDLES);
		perfmon_buffer_join(&recording->bundles[type], ",", name);
	}
	perfmon_table_free(&list);
	return rc;
}

/* Under simulation, the process's name and file are Valgrind's. */
static json_t *describe_machine(pid_t pid)
{
	char date[32] = "", program[64], build_id[BUILD_ID_SIZE];
	struct utsname system = { 0 };

	bool is_simulated =
		perfmon_matches("callgrind-*", process_name(pid, program, sizeof(program)));

	uname(&system);
	strftime(date, sizeof(date), "%Y-%m-%dT%H:%M:%SZ", gmtime(&(time_t){ time(NULL) }));
	return json_pack("{s:s, s:s, s:s, s:o?, s:s*, s:s*}", "date", date, "kernel",
			 system.release, "architecture", system.machine, "host",
			 json_string(system.nodename), "program", is_simulated ? NULL : program,
			 "build_id", is_simulated ? NULL : program_build_id(pid, build_id));
}

static int measure_other_types(struct recording *recording, enum perfmon_type main_type,
			       double *left)
{
	const char *opening = "{";
	int rc = 0;

	add_json_key(&recording->text, "other_runs");
	perfmon_buffer_add_text(&recording->text, "[");
	for (enum perfmon_type type = main_type + 1; type < PERFMON_TYPES && !rc; type++) {
		if (!recording->bundles[type].length)
			continue;
		perfmon_buffer_add_text(&recording->text, opening);
		rc = measure(recording, type, SIDE_SHARE * recording->seconds, false);
		perfmon_buffer_add_text(&recording->text, "}");
		*left -= SIDE_SHARE * recording->seconds;
		opening = ", {";
	}
	perfmon_buffer_add_text(&recording->text, "]");
	return rc;
}

/* A simulated dataplane refuses. */
static bool start_monitor(struct recording *recording, double seconds)
{
	return !ctl_ask(recording->ctl, NULL, &(struct perfmon_error){ 0 },
			"perfmon monitor start interval %g%s",
			fmax(SHORTEST_MONITOR_INTERVAL, seconds / MONITOR_INTERVALS),
			recording->given->no_ports ? " no-ports" : "");
}

static int save_tables(struct recording *recording, bool has_monitor)
{
	static const struct {
		const char *key, *command;
		bool is_of_monitor;
	} tables[] = {

		{ "findings", "show perfmon findings" },
		{ "edges", "show perfmon graph" },
		{ "load", "show perfmon load", true },
		{ "load_history", "show perfmon load history", true },
		{ "drops_history", "show perfmon drops history", true },
		{ "stalls", "show perfmon stalls", true },
	};
	int rc = has_monitor
			 ? ctl_ask(recording->ctl, NULL, &recording->err, "perfmon monitor stop")
			 : 0;

	if (!rc)
		rc = save_summary_and_history(recording);
	for (size_t i = 0; i < PERFMON_COUNT_OF(tables) && !rc; i++)
		if (has_monitor || !tables[i].is_of_monitor)
			rc = save_rows(recording, tables[i].key, tables[i].command, NULL, SIZE_MAX);
	return rc;
}

/* The main run comes last, so that it is the one that the dataplane may keep. */
static int record(struct recording *recording)
{
	bool wants_all = !recording->given->bundle;
	double left = recording->seconds;
	enum perfmon_type main_type = 0;

	while (main_type < PERFMON_TYPE_SYSTEM && !recording->bundles[main_type].length)
		main_type++;
	recording->started = perfmon_seconds();
	perfmon_buffer_add_text(&recording->text, "{");
	save_new(recording, "machine",
		 describe_machine(perfmon_client_pid(recording->ctl->client)));
	int rc = measure_other_types(recording, main_type, &left);

	if (!rc && wants_all)
		rc = take_profile(recording, &left);
	bool has_monitor = !rc && wants_all && start_monitor(recording, left);

	/* A simulated dataplane has no monitor or live traffic, and its counts must be whole. */
	if (!rc)
		rc = measure(recording, main_type, left, has_monitor);
	if (!rc)
		rc = save_tables(recording, has_monitor);
	perfmon_buffer_add_text(&recording->text, "}\n");
	return rc;
}

static bool has_rows(const struct perfmon_table *statistics)
{
	for (size_t i = 0; i < statistics->row_count; i++)
		if (!perfmon_row_is_remainder(perfmon_table_row(statistics, i)))
			return true;
	return false;
}

int record_run(struct ctl *ctl, const struct arguments *given)
{
	struct recording recording = { .ctl = ctl,
				       .given = given,
				       .seconds = isnan(given->seconds) ? DEFAULT_SECONDS
									: given->seconds };
	const char *path = given->output;

	ctl_set_private(ctl, true);
	catch_interrupts(true);
	int rc = check_destination(path, given->force, &recording.err);

	if (!rc)
		rc = choose_bundles(&recording, given->bundle);
	if (!rc)
		rc = record(&recording);

	catch_interrupts(false);
	if (!rc)
		rc = ctl_ask(ctl, NULL, &recording.err, PERFMON_LINE_KEEP_READER);
	ctl_set_private(ctl, false);
	if (!rc && !has_rows(&recording.statistics))
		rc = perfmon_fail(&recording.err, -ENODATA,
				  "no packet came in %g s, so nothing was saved; send traffic "
				  "while recording",
				  recording.seconds);
	if (!rc)
		rc = save_file(path, given->force, &recording.text, &recording.err);
	if (!rc && strcmp(path, "-") != 0)
		printf("Saved %s%s to %s.\n",
		       perfmon_cell_integer(perfmon_table_get(&recording.statistics, "simulated"))
			       ? "simulated "
			       : "",
		       perfmon_cell_text(perfmon_table_get(&recording.statistics, "bundle")), path);
	for (size_t i = 0; i < PERFMON_TYPES; i++)
		perfmon_buffer_free(&recording.bundles[i]);
	perfmon_buffer_free(&recording.text);
	perfmon_table_free(&recording.statistics);
	return rc ? ctl_complain(&recording.err) : EXIT_SUCCESS;
}
