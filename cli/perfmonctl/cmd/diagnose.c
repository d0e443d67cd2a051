/* perfmonctl diagnose: it watches with a monitor and a run of its own, and reaches a verdict. */
#include "cli/perfmonctl/cmd/diagnose.h"

#include "base/text.h"
#include "cli/perfmonctl/cmd/cmd.h"
#include "cli/perfmonctl/process/process.h"
#include "cli/perfmonctl/render/render.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const double DEFAULT_SECONDS = 5, LONGEST_DESCENT = 3;

#define TEXT(...) perfmon_arena_printf(arena, __VA_ARGS__)

struct verdict {
	const char *key, *text, *next;
};

static int add_table(struct ctl *ctl, json_t *diagnosis, const char *key, const char *command,
		     struct perfmon_error *err)
{
	json_t *table = fetch_json(ctl, command, err);

	if (!table)
		return err->code;
	return json_object_set_new(diagnosis, key, table) ? perfmon_fail_memory(err) : 0;
}

/* The run is dropped before the findings, so that they are the monitor's alone. */
static int watch(struct ctl *ctl, json_t *diagnosis, double seconds, bool no_ports,
		 struct perfmon_error *err)
{
	static const char *const tables[][2] = {
		{ "nodes", "show perfmon statistics sum sort worker_share" },
		{ NULL, "perfmon reset" },
		{ "findings", "show perfmon findings" },
		{ "load", "show perfmon load" },
		{ "stalls", "show perfmon stalls sum" },
		{ "drops", "show perfmon drops" },
		{ NULL, "perfmon monitor stop" },
		{ "placement", "show perfmon placement" },
	};
	int rc = ctl_ask(ctl, NULL, err, "perfmon start bundle clocks");

	if (!rc)
		rc = ctl_ask(ctl, NULL, err, "perfmon monitor start%s",
			     no_ports ? " no-ports" : "");
	if (!rc)
		rc = pass_seconds(seconds, 0, 1, "watching", err);
	for (size_t i = 0; i < PERFMON_COUNT_OF(tables) && !rc; i++)
		rc = tables[i][0] ? add_table(ctl, diagnosis, tables[i][0], tables[i][1], err)
				  : ctl_ask(ctl, NULL, err, "%s", tables[i][1]);
	return rc;
}

/* Reading counters slows a worker, so this comes after the watch. Without a PMU it does nothing. */
static void add_bottleneck(struct ctl *ctl, json_t *diagnosis, double seconds)
{
	const char *top = text_at(json_array_get(rows_of(diagnosis, "nodes"), 0), "node");
	struct perfmon_error ignored;

	if (!top ||
	    ctl_ask(ctl, NULL, &ignored, "perfmon start bundle auto budget 1 duration %g",
		    fmin(seconds, LONGEST_DESCENT)) ||
	    await_run_end(ctl, &ignored))
		return;
	json_t *findings = fetch_json(ctl, "show perfmon findings", &ignored),
	       *rows = json_object_get(findings, "rows");

	for (size_t i = json_array_size(rows); i--;) {
		const json_t *row = json_array_get(rows, i);

		if (!strcmp(text_at(row, "subject"), top) &&
		    strcmp(text_at(row, "bundle"), "monitor") != 0)
			json_object_set(diagnosis, "bottleneck", json_object_get(row, "text"));
	}
	json_decref(findings);
}

static const char *sentence(struct perfmon_arena *arena, const char *text)
{
	bool starts_with_name = strncmp(text, "the ", 4) != 0 && strncmp(text, "port ", 5) != 0;

	return TEXT("%c%s.", starts_with_name ? *text : toupper(*text), text + 1);
}

static struct verdict judge_finding(struct perfmon_arena *arena, const json_t *finding)
{
	const char *where = culprit_text(arena, finding), *remedy = text_at(finding, "remedy");

	if (!where)
		return (struct verdict){ text_at(finding, "finding"),
					 sentence(arena, text_at(finding, "text")),
					 TEXT("%s.", remedy) };
	return (struct verdict){ text_at(finding, "finding"),
				 sentence(arena, text_at(finding, "text")),
				 TEXT("look at %s, and %s.", where, remedy) };
}

static struct verdict judge_silence(struct perfmon_arena *arena, const json_t *worker)
{
	const char *where = where_text(arena, worker);

	return (struct verdict){
		"no_polling",
		TEXT("No thread has polled a port or walked a graph, so nothing can be said of its "
		     "load.%s",
		     where ? TEXT(" %s is in %s.", text_at(worker, "thread"), where) : ""),
		"start forwarding, and try again. If it should be forwarding, its workers are "
		"stuck."
	};
}

/* A thread that was stuck before we came cannot be told from one that polls a ring. */
static const json_t *find_unseen(const json_t *loads)
{
	for (size_t i = 0; i < json_array_size(loads); i++) {
		const json_t *load = json_array_get(loads, i);

		if (isnan(number_at(load, "packets_per_second")) &&
		    strcmp(text_at(load, "thread"), "main") != 0 &&
		    strcmp(text_at(load, "state") ?: "", "unseen") == 0)
			return load;
	}
	return NULL;
}

static struct verdict judge_unseen(struct perfmon_arena *arena, const json_t *worker)
{
	const char *where = where_text(arena, worker), *name = text_at(worker, "thread");

	return (struct verdict){
		"unseen_worker",
		TEXT("The workers that poll are healthy, but %s has polled no port and walked no "
		     "graph. It is %s%s.",
		     name, number_at(worker, "off_cpu_percent") > 50 ? "asleep" : "running",
		     where ? TEXT(" in %s", where) : ""),
		TEXT("nothing, if %s has other work or none. If it should be polling, it is stuck.",
		     name)
	};
}

static struct verdict judge(struct perfmon_arena *arena, const json_t *diagnosis)
{
	const json_t *loads = rows_of(diagnosis, "load"),
		     *finding = json_array_get(rows_of(diagnosis, "findings"), 0);
	const json_t *misplaced = json_array_get(rows_of(diagnosis, "placement"), 0);
	const char *next =
		misplaced ? TEXT("for a steadier worker, %s.", text_at(misplaced, "remedy")) : NULL;
	double most_packets = NAN, headroom = NAN;

	for (size_t i = 0; i < json_array_size(loads); i++) {
		most_packets = fmax(most_packets,
				    number_at(json_array_get(loads, i), "packets_per_second"));
		headroom = fmin(headroom, number_at(json_array_get(loads, i), "headroom_percent"));
	}
	if (finding)
		return judge_finding(arena, finding);
	if (isnan(most_packets))
		return judge_silence(arena, json_array_get(loads, 0));
	if (find_unseen(loads))
		return judge_unseen(arena, find_unseen(loads));
	if (most_packets == 0)
		return (struct verdict){
			"no_traffic",
			"The workers poll without a stall, but no packet has come in.",
			"send traffic, and try again."
		};
	return (struct verdict){
		"healthy",
		TEXT("Healthy: %sno stall that matters%s.",
		     text_at(json_object_get(diagnosis, "drops"), "loss_cause")
			     ? "no missed packet, "
			     : "",
		     isnan(headroom)
			     ? ""
			     : TEXT(", and at least %.0f%% headroom on each worker", headroom)),
		next
			?: "nothing. To catch rarer trouble, attach and leave `perfmon monitor "
			   "start` on."
	};
}

static int examine(struct ctl *ctl, json_t *diagnosis, const struct arguments *given,
		   struct perfmon_error *err)
{
	double seconds = isnan(given->seconds) ? DEFAULT_SECONDS : given->seconds;
	struct perfmon_arena arena = { 0 };
	char name[64];

	ctl_set_private(ctl, true);
	int rc = watch(ctl, diagnosis, seconds, given->no_ports, err);

	if (rc)
		return rc;
	pid_t pid = perfmon_client_pid(ctl->client);
	struct verdict verdict = judge(&arena, diagnosis);

	add_bottleneck(ctl, diagnosis, seconds);
	if (json_object_update_new(
		    diagnosis,
		    json_pack("{s:s, s:i, s:s?, s:f, s:s, s:s, s:s}", "program",
			      process_name(pid, name, sizeof(name)), "pid", pid, "dataplane",
			      text_at(json_object_get(diagnosis, "nodes"), "dataplane"), "seconds",
			      seconds, "finding", verdict.key, "verdict", verdict.text, "next",
			      verdict.next)) ||
	    arena.failed)
		rc = perfmon_fail_memory(err);
	perfmon_arena_free(&arena);
	return rc;
}

int diagnose(struct ctl *ctl, const struct arguments *given)
{
	json_t *diagnosis = json_pack("{s:i}", "schema", RUN_SCHEMA);
	struct visit visit = { .turn = -1 };
	struct perfmon_buffer out = { 0 };
	struct perfmon_error err;
	int rc = ctl->format > FORMAT_JSON
			 ? perfmon_fail(&err, -EINVAL,
					"diagnose prints text or JSON; choose one of those")
			 : visit_begin(&visit, ctl, given, &err);

	if (!rc)
		rc = examine(ctl, diagnosis, given, &err);
	visit_end(&visit, ctl);
	if (!rc) {
		(ctl->format == FORMAT_JSON ? write_json : draw_diagnosis)(&out, diagnosis);
		rc = save_file("-", false, &out, &err);
	}
	perfmon_buffer_free(&out);
	json_decref(diagnosis);
	return rc ? ctl_complain(&err) : EXIT_SUCCESS;
}
