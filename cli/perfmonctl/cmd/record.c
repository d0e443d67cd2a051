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
#include "cli/perfmonctl/render/render.h"

#include <math.h>
#include <string.h>
#include <sys/utsname.h>
#include <unistd.h>

enum {
	INTERVALS = 10
};

static const double DEFAULT_SECONDS = 10;
/* Of the time, each other type of bundle and the profile get this much. Nodes get the rest. */
static const double SIDE_SHARE = 0.1;

struct recording {
	struct ctl *ctl;
	double seconds, started;
	struct perfmon_buffer bundles[PERFMON_TYPES];
	json_t *run;
	struct perfmon_error err;
};

static int pass_time(struct recording *recording, double seconds, const char *what)
{
	double done = (perfmon_seconds() - recording->started) / recording->seconds;

	return pass_seconds(seconds, done, done + seconds / recording->seconds, what,
			    &recording->err);
}

static int attach_rows(struct recording *recording, const char *key, const char *command)
{
	json_t *answer = fetch_json(recording->ctl, command, &recording->err);
	int rc = answer ? json_object_set(recording->run, key, json_object_get(answer, "rows"))
			: recording->err.code;

	json_decref(answer);
	return rc;
}

/* Returns the statistics, or NULL. */
static json_t *measure(struct recording *recording, enum perfmon_type type, double seconds)
{
	int rc = ctl_ask(recording->ctl, NULL, &recording->err,
			 "perfmon start bundle %s type %s interval %g duration %g",
			 recording->bundles[type].bytes, perfmon_type_names[type],
			 fmax(0.01, seconds / INTERVALS), seconds);

	if (!rc)
		rc = pass_time(recording, seconds, perfmon_type_names[type]);
	if (!rc)
		rc = await_run_end(recording->ctl, &recording->err);
	return rc ? NULL : fetch_json(recording->ctl, "show perfmon statistics", &recording->err);
}

/* Where sampling is not allowed, or somebody else is at it, the run has no profile. */
static json_t *take_profile(struct recording *recording, double seconds)
{
	struct perfmon_error ignored;

	if (ctl_ask(recording->ctl, NULL, &ignored, "perfmon profile start"))
		return NULL;
	pass_time(recording, seconds, "profile");
	ctl_ask(recording->ctl, NULL, &ignored, "perfmon profile stop");
	json_t *folded = NULL;
	fetch_profile(recording->ctl, "show perfmon profile", NULL, &folded, &ignored);
	return folded;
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

static json_t *describe_machine(void)
{
	struct utsname system = { 0 };
	char date[32] = "";

	uname(&system);
	strftime(date, sizeof(date), "%Y-%m-%dT%H:%M:%SZ", gmtime(&(time_t){ time(NULL) }));
	return json_pack("{s:s, s:s, s:s}", "date", date, "kernel", system.release, "architecture",
			 system.machine);
}

/* The main run comes last, so that it is the one that the dataplane may keep. */
static int record(struct recording *recording, bool with_profile)
{
	json_t *extras = json_pack("{s:o, s:[]}", "machine", describe_machine(), "other_runs");
	double side = SIDE_SHARE * recording->seconds, left = recording->seconds;
	enum perfmon_type main_type = 0;
	int rc = 0;

	while (main_type < PERFMON_TYPE_SYSTEM && !recording->bundles[main_type].length)
		main_type++;
	recording->started = perfmon_seconds();
	for (enum perfmon_type type = main_type + 1; type < PERFMON_TYPES && !rc; type++) {
		if (!recording->bundles[type].length)
			continue;
		rc = json_array_append_new(json_object_get(extras, "other_runs"),
					   measure(recording, type, side));
		left -= side;
	}
	if (!rc && with_profile &&
	    !json_object_set_new(extras, "profile", take_profile(recording, side)))
		left -= side;
	recording->run = rc ? NULL : measure(recording, main_type, left);
	rc = recording->run ? json_object_update(recording->run, extras) : -1;
	if (!rc)
		rc = attach_rows(recording, "history", "show perfmon history");
	if (!rc)
		rc = attach_rows(recording, "findings", "show perfmon findings");
	if (!rc)
		rc = attach_rows(recording, "edges", "show perfmon graph");
	json_decref(extras);
	if (rc && !recording->err.code)
		perfmon_fail_memory(&recording->err);
	return rc ? recording->err.code : 0;
}

int record_run(struct ctl *ctl, const struct arguments *given)
{
	struct recording recording = { .ctl = ctl,
				       .seconds = isnan(given->seconds) ? DEFAULT_SECONDS
									: given->seconds };
	const char *path = given->output;
	struct perfmon_buffer text = { 0 };

	ctl_set_private(ctl, true);
	catch_interrupts(true);
	int rc = check_destination(path, given->force, &recording.err);

	if (!rc)
		rc = choose_bundles(&recording, given->bundle);
	if (!rc)
		rc = record(&recording, !given->bundle);

	catch_interrupts(false);
	if (!rc)
		rc = ctl_ask(ctl, NULL, &recording.err, PERFMON_LINE_KEEP_READER);
	ctl_set_private(ctl, false);
	if (!rc && !json_array_size(json_object_get(recording.run, "rows")))
		rc = perfmon_fail(&recording.err, -ENODATA,
				  "no packet came in %g s, so nothing was saved; send traffic "
				  "while recording",
				  recording.seconds);
	if (!rc) {
		write_json(&text, recording.run);
		rc = save_file(path, given->force, &text, &recording.err);
	}
	if (!rc && strcmp(path, "-") != 0)
		printf("Saved %s%s to %s.\n",
		       json_is_true(json_object_get(recording.run, "simulated")) ? "simulated "
										 : "",
		       json_string_value(json_object_get(recording.run, "bundle")), path);
	for (size_t i = 0; i < PERFMON_TYPES; i++)
		perfmon_buffer_free(&recording.bundles[i]);
	perfmon_buffer_free(&text);
	json_decref(recording.run);
	return rc ? ctl_complain(&recording.err) : EXIT_SUCCESS;
}
