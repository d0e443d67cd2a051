/* perfmonctl trace: the monitor's data in the Trace Event format, whose times are microseconds. */
#include "base/capacity.h"
#include "cli/perfmonctl/cmd/cmd.h"
#include "cli/perfmonctl/process/process.h"
#include "cli/perfmonctl/render/render.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const double DEFAULT_SECONDS = 5, SHORTEST_INTERVAL = 0.1;

struct trace {
	struct ctl *ctl;
	pid_t pid;
	json_t *events, *tracks; /* the second has the end of each thread's latest stall */
	bool failed;
	struct perfmon_error err;
};

struct counter {
	const char *key, *title;
};

static void add(struct trace *trace, json_t *event)
{
	trace->failed |= json_array_append_new(trace->events, event) != 0;
}

static void name_track(struct trace *trace, const char *kind, json_int_t tid, const char *name)
{
	add(trace, json_pack("{s:s, s:s, s:i, s:I, s:{s:s}}", "ph", "M", "name", kind, "pid",
			     trace->pid, "tid", tid, "args", "name", name));
}

static json_int_t start_of(const json_t *row)
{
	return json_integer_value(json_object_get(row, "unix_microseconds"));
}

static const char *text_of(const json_t *row, const char *key)
{
	return json_string_value(json_object_get(row, key));
}

/* A slice that began inside the one before would be taken for a part of it. */
static void add_stall(struct trace *trace, const json_t *stall)
{
	static const char *const arguments[] = { "node",     "cause",  "detail",
						 "function", "source", "stuck" };
	const char *thread = text_of(stall, "thread");
	const json_t *latest_end = json_object_get(trace->tracks, thread);
	/* Perfetto keeps thread 0 for a CPU's idle task. */
	json_int_t tid = json_integer_value(json_object_get(stall, "thread_index")) + 1;
	json_int_t start = PERFMON_MAX(start_of(stall), json_integer_value(latest_end));
	json_int_t length = llround(json_number_value(json_object_get(stall, "microseconds")));
	json_t *details = json_object();

	if (!latest_end)
		name_track(trace, "thread_name", tid, thread);
	for (size_t i = 0; i < PERFMON_COUNT_OF(arguments); i++)
		if (!json_is_null(json_object_get(stall, arguments[i])))
			trace->failed |= json_object_set(details, arguments[i],
							 json_object_get(stall, arguments[i])) != 0;
	add(trace, json_pack("{s:s, s:s, s:s++, s:i, s:I, s:I, s:I, s:o}", "ph", "X", "cat",
			     "stall", "name", text_of(stall, "node") ?: "",
			     text_of(stall, "node") ? ": " : "", text_of(stall, "cause"), "pid",
			     trace->pid, "tid", tid, "ts", start, "dur", length, "args", details));
	trace->failed |=
		json_object_set_new(trace->tracks, thread, json_integer(start + length)) != 0;
}

static void add_counters(struct trace *trace, const json_t *row, const char *subject,
			 const struct counter *counters)
{
	for (; counters->key; counters++)
		if (json_is_number(json_object_get(row, counters->key)))
			add(trace,
			    json_pack("{s:s, s:s, s:i, s:I, s:{s:O}}", "ph", "C", "name", subject,
				      "pid", trace->pid, "ts", start_of(row), "args",
				      counters->title, json_object_get(row, counters->key)));
}

static void add_load(struct trace *trace, const json_t *row)
{
	static const struct counter counters[] = { { "packets_per_second", "packets/s" },
						   { "capacity_packets_per_second",
						     "capacity in packets/s" },
						   { "busy_percent", "% busy" },
						   { "off_cpu_percent", "% off CPU" },
						   { 0 } };

	add_counters(trace, row, text_of(row, "thread"), counters);
}

static void add_drops(struct trace *trace, const json_t *row)
{
	static const struct counter counters[] = { { "missed_per_second", "missed/s" },
						   { "failed_allocations_per_second",
						     "no buffer/s" },
						   { "refused_per_second", "tx refused/s" },
						   { 0 } };
	char port[32];

	snprintf(port, sizeof(port), "port %lld", json_integer_value(json_object_get(row, "port")));
	add_counters(trace, row, port, counters);
}

static int add_all(struct trace *trace, const char *command,
		   void (*add_row)(struct trace *, const json_t *))
{
	json_t *answer = fetch_json(trace->ctl, command, &trace->err),
	       *rows = json_object_get(answer, "rows");

	for (size_t i = 0; i < json_array_size(rows); i++)
		add_row(trace, json_array_get(rows, i));
	json_decref(answer);
	return answer ? 0 : trace->err.code;
}

/* It takes the history of a monitor that is there, unless it was asked to watch for a time. */
static int watch(struct trace *trace, const struct arguments *given)
{
	double seconds = given->seconds;
	int rc = isnan(seconds)
			 ? ctl_ask(trace->ctl, NULL, &trace->err, "show perfmon stalls last 1")
			 : -ENODATA;

	if (rc != -ENODATA)
		return rc;
	seconds = isnan(seconds) ? DEFAULT_SECONDS : seconds;
	ctl_set_private(trace->ctl, true);
	rc = ctl_ask(trace->ctl, NULL, &trace->err, "perfmon monitor start interval %g%s",
		     fmax(SHORTEST_INTERVAL, seconds / (PERFMON_MAX_INTERVALS - 1)),
		     given->no_ports ? " no-ports" : "");
	if (!rc)
		rc = pass_seconds(seconds, 0, 1, "watching", &trace->err);
	return rc;
}

static int collect(struct trace *trace, const struct arguments *given)
{
	char name[64];
	int rc = watch(trace, given);

	if (rc)
		return rc;
	trace->pid = perfmon_client_pid(trace->ctl->client);
	name_track(trace, "process_name", 0, process_name(trace->pid, name, sizeof(name)));
	rc = add_all(trace, "show perfmon stalls", add_stall);
	if (!rc)
		rc = add_all(trace, "show perfmon load history", add_load);
	if (!rc)
		rc = add_all(trace, "show perfmon drops history", add_drops);
	if (!rc && trace->failed)
		rc = perfmon_fail_memory(&trace->err);
	return rc;
}

int write_trace(struct ctl *ctl, const struct arguments *given)
{
	struct trace trace = { ctl, .events = json_array(), .tracks = json_object() };
	json_t *root =
		json_pack("{s:s, s:o}", "displayTimeUnit", "ms", "traceEvents", trace.events);
	struct visit visit = { .turn = -1 };
	struct perfmon_buffer text = { 0 };
	int rc = root ? check_destination(given->output, given->force, &trace.err)
		      : perfmon_fail_memory(&trace.err);

	if (!rc)
		rc = visit_begin(&visit, ctl, given, &trace.err);
	if (!rc)
		rc = collect(&trace, given);
	visit_end(&visit, ctl);
	if (!rc) {
		write_json(&text, root);
		rc = save_file(given->output, given->force, &text, &trace.err);
	}
	if (!rc && strcmp(given->output, "-") != 0)
		printf("Saved the timeline to %s. Open it in Perfetto.\n", given->output);
	perfmon_buffer_free(&text);
	json_decref(trace.tracks);
	json_decref(root);
	return rc ? ctl_complain(&trace.err) : EXIT_SUCCESS;
}
