/* What a page opens with: the verdict, and what was measured where and when. */
#include "base/text.h"
#include "cli/perfmonctl/report/report.h"

#include <math.h>
#include <string.h>

static void add_title(struct perfmon_buffer *out, const struct saved_run *run)
{
	const json_t *machine = json_object_get(run->json, "machine");
	struct perfmon_buffer title = { 0 };

	perfmon_buffer_printf(&title, "perfmon: %s",
			      *json_text(machine, "program") ? json_text(machine, "program")
							     : basename(run->path));
	if (*json_text(machine, "host"))
		perfmon_buffer_join(&title, " on ", json_text(machine, "host"));
	add_element(out, "title", perfmon_buffer_text(&title));
	add_element(out, "h1", perfmon_buffer_text(&title));
	perfmon_buffer_free(&title);
}

static void say_change(struct perfmon_buffer *text, const struct perfmon_table *changes)
{
	uint64_t regressions = perfmon_cell_integer(perfmon_table_get(changes, "regressions"));
	double limit = perfmon_cell_number(perfmon_table_get(changes, "limit_percent"));

	if (regressions)
		perfmon_buffer_printf(text, "Regression: a cost rose by more than %g%%.", limit);
	else if (perfmon_cell_integer(perfmon_table_get(changes, "undecided")))
		perfmon_buffer_printf(
			text, "Undecided: these runs cannot tell a rise of %g%% from noise.",
			limit);
	else
		perfmon_buffer_printf(text, "No regression of more than %g%%.", limit);
	if (changes->row_count && perfmon_table_field(changes, 0, "change_percent").kind)
		perfmon_buffer_printf(
			text, " %s: %s went from %.1f to %.1f (%+.1f%%).",
			perfmon_cell_text(perfmon_table_field(changes, 0, "node")),
			perfmon_cell_text(perfmon_table_field(changes, 0, "metric")),
			perfmon_cell_number(perfmon_table_field(changes, 0, "old")),
			perfmon_cell_number(perfmon_table_field(changes, 0, "new")),
			perfmon_cell_number(perfmon_table_field(changes, 0, "change_percent")));
}

static void say_cost(struct perfmon_buffer *text, const struct saved_run *run,
		     const struct summary *summary)
{
	const struct run_node *costliest = summary->run.nodes;

	if (!summary->cost)
		return;
	double whole =
		estimate_cost((struct side){ (struct saved_run *)run, 1 }, NULL, summary->cost)
			.value;

	perfmon_buffer_printf(text, "A packet costs %.*f %s. ", whole < 100, whole,
			      *json_text(summary->cost, "unit") ? json_text(summary->cost, "unit")
								: column_label(summary->cost));
	perfmon_buffer_printf(text, "The costliest part is %s, with %.1f%% of %s. ",
			      costliest->name, 100 * costliest->share,
			      summary->shares_are_of_time ? "the workers' time" : "that");
	if (ticks_of_chores(run) > 0)
		perfmon_buffer_printf(
			text, "Another %.1f%% goes to work in polls that bring no packet. ",
			100 * ticks_of_chores(run) / json_real_at(run->json, "worker_ticks"));
}

static void say_load(struct perfmon_buffer *text, const struct saved_run *run)
{
	const json_t *loads = json_object_get(run->json, "load"), *tightest = NULL;

	for (size_t i = 0; i < json_array_size(loads); i++) {
		const json_t *load = json_array_get(loads, i);

		if (perfmon_matches(run->threads, json_text(load, "thread")) &&
		    json_real_at(load, "headroom_percent") <
			    fmin(INFINITY, json_real_at(tightest, "headroom_percent")))
			tightest = load;
	}
	if (tightest)
		perfmon_buffer_printf(text,
				      "%s has the least headroom: %.0f%% of its capacity is free.",
				      json_text(tightest, "thread"),
				      fmax(0, json_real_at(tightest, "headroom_percent")));
}

static void add_verdict(struct perfmon_buffer *out, const struct saved_run *run,
			const struct summary *summary, const struct perfmon_table *changes)
{
	bool is_worse = changes && perfmon_cell_integer(perfmon_table_get(changes, "regressions"));
	struct perfmon_buffer text = { 0 };

	if (changes) {
		say_change(&text, changes);
	} else {
		say_cost(&text, run, summary);
		say_load(&text, run);
	}
	if (text.length)
		add_element(out,
			    is_worse ? "p id=\"verdict\" class=\"REGRESSION\"" : "p id=\"verdict\"",
			    perfmon_trim(text.bytes));
	perfmon_buffer_free(&text);
}

static void add_facts(struct perfmon_buffer *out, const struct saved_run *run)
{
	const json_t *machine = json_object_get(run->json, "machine");
	char length[32] = "";

	if (json_real_at(run->json, "seconds") > 0)
		snprintf(length, sizeof(length), "%.1f s", json_real_at(run->json, "seconds"));
	const char *facts[][2] = { { "Recorded", json_text(machine, "date") },
				   { "Measured for", length },
				   { "Build ID", json_text(machine, "build_id") },
				   { "Dataplane", json_text(run->json, "dataplane") },
				   { "CPU", json_text(run->json, "cpu") },
				   { "Kernel", json_text(machine, "kernel") },
				   { "Threads", run->threads ?: "" },
				   { "File", basename(run->path) } };

	perfmon_buffer_add_text(out, "<dl>");
	for (size_t i = 0; i < PERFMON_COUNT_OF(facts); i++) {
		if (!*facts[i][1])
			continue;
		perfmon_buffer_printf(out, "<div><dt>%s</dt>", facts[i][0]);
		add_element(out, "dd", facts[i][1]);
		perfmon_buffer_add_text(out, "</div>");
	}
	perfmon_buffer_add_text(out, "</dl>\n");
}

void add_heading(struct perfmon_buffer *out, const struct saved_run *run,
		 const struct summary *summary, const struct perfmon_table *changes)
{
	add_title(out, run);
	add_verdict(out, run, summary, changes);
	if (json_is_true(json_object_get(run->json, "simulated"))) {
		perfmon_buffer_add_text(out, "<p class=\"simulated\">All figures are simulated by "
					     "callgrind, with caches ");
		add_markup_text(out, json_text(run->json, "simulated_caches"));
		perfmon_buffer_add_text(out, ".</p>\n");
	}
	add_facts(out, run);
}
