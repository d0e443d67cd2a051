/* What can be measured: show perfmon bundle, active-bundle, source and events. */
#include "base/text.h"
#include "bundle/registry.h"
#include "command/handlers.h"

#include <stdio.h>

enum {
	MOST_SOURCES = 8
};

static void list_events(struct perfmon_buffer *out, const struct perfmon_compiled_bundle *compiled)
{
	for (size_t i = 0; i < compiled->event_count; i++) {
		const struct perfmon_event *event = &compiled->events[i].event;

		perfmon_buffer_printf(out, "%sevent %zu: %s = %s", out->length ? "\n" : "", i,
				      compiled->events[i].key, event->name);
		if (event->class == PERFMON_EVENT_HARDWARE && event->type >= PERF_TYPE_RAW &&
		    compiled->events[i].code != -ENOENT && event->config)
			perfmon_buffer_printf(out, " (r%llx)", (unsigned long long)event->config);
	}
}

static void list_metrics(struct perfmon_buffer *out, const struct perfmon_bundle *bundle)
{
	for (size_t i = 0; i < bundle->metric_count; i++)
		if (bundle->metrics[i].help)
			perfmon_buffer_printf(out, "%smetric %s: %s", out->length ? "\n" : "",
					      bundle->metrics[i].key, bundle->metrics[i].help);
}

static void add_bundle_columns(struct perfmon_table *table, bool detail)
{
	table->layout = detail ? PERFMON_LAYOUT_DETAIL : PERFMON_LAYOUT_LIST;
	perfmon_table_add_field(table, "name", detail ? "name" : "Name");
	perfmon_table_add_field(table, "types", detail ? "types" : "Type(s)");
	perfmon_table_add_field(table, "source", detail ? "source" : "Source");
	perfmon_table_add_field(table, "description", detail ? "description" : "Description");
	perfmon_table_add_field(table, "available", detail ? "available" : "Available");
	perfmon_table_add_field(table, "reason", detail ? "reason" : NULL);
	perfmon_table_add_field(table, "aliases", detail ? "aliases" : NULL);
	perfmon_table_add_field(table, "events", detail ? "" : NULL);
	perfmon_table_add_field(table, "metrics", detail ? "" : NULL);
}

static void add_bundle_row(struct perfmon_table *table, const struct perfmon_core *core,
			   const struct perfmon_compiled_bundle *compiled, const char *reason)
{
	const struct perfmon_bundle *bundle = compiled->bundle;
	struct perfmon_buffer types = { 0 }, events = { 0 }, metrics = { 0 };
	struct perfmon_cell source = compiled->event_count
					     ? perfmon_literal(perfmon_event_source(
						       core, compiled->events[0].event.class))
					     : perfmon_absent();

	perfmon_bundle_list_types(bundle, ",", &types);
	list_events(&events, compiled);
	list_metrics(&metrics, bundle);
	PERFMON_ADD_ROW(table, perfmon_text_cell(table, bundle->name),
			perfmon_buffer_cell(table, &types), source,
			perfmon_text_cell(table, bundle->summary), perfmon_flag(!reason),
			perfmon_text_cell(table, reason), perfmon_text_cell(table, bundle->aliases),
			perfmon_buffer_cell(table, &events), perfmon_buffer_cell(table, &metrics));
}

static int add_bundle(struct perfmon_table *table, struct perfmon_bundle *bundle,
		      struct perfmon_error *err)
{
	const struct perfmon_core *core = perfmon_cpu()->cores;
	struct perfmon_compiled_bundle *compiled =
		bundle ? perfmon_bundle_compile(bundle, core, false, err) : NULL;
	struct perfmon_error problem;

	if (!compiled)
		return err->code;
	add_bundle_row(table, core, compiled,
		       perfmon_plan_check(bundle, bundle->default_type, &problem) ? problem.text
										  : NULL);
	perfmon_compiled_free(compiled);
	return 0;
}

/* One note for each reason, with all the bundles that have it. */
static void note_reasons(struct perfmon_table *table)
{
	for (size_t row = 0; row < table->row_count; row++) {
		const char *reason = perfmon_cell_text(perfmon_table_field(table, row, "reason"));
		struct perfmon_buffer names = { 0 };

		for (size_t other = 0; *reason && other < table->row_count; other++)
			if (!strcmp(reason,
				    perfmon_cell_text(perfmon_table_field(table, other, "reason"))))
				perfmon_buffer_join(&names, ", ",
						    perfmon_table_row(table, other)->text);
		if (names.length)
			perfmon_table_note(table, "%s: %s.", names.bytes, reason);
		perfmon_buffer_free(&names);
	}
}

int perfmon_show_bundle(const struct perfmon_request *request, struct perfmon_table *table,
			struct perfmon_error *err)
{
	char *names = (char *)perfmon_arena_copy(&table->arena, request->names);
	bool detail = names || request->verbose;
	int rc = 0;

	add_bundle_columns(table, detail);
	for (size_t i = 0; !request->names && i < perfmon_registry_count() && !rc; i++)
		rc = add_bundle(table, perfmon_registry_at(i), err);
	while (names && !rc)
		rc = add_bundle(table, perfmon_registry_find(strsep(&names, ","), err), err);
	if (!detail) {
		note_reasons(table);
		perfmon_note_restriction(table);
	}
	if (*perfmon_registry_problems())
		perfmon_table_note(table, "Refused at start-up:\n%s", perfmon_registry_problems());
	perfmon_note_simulation(table);
	return rc;
}

int perfmon_show_active_bundle(const struct perfmon_request *request, struct perfmon_table *table,
			       struct perfmon_error *err)
{
	const struct perfmon_run_plan *run =
		request->reader->run ? &request->reader->run->plan : NULL;

	(void)err;
	add_bundle_columns(table, true);
	if (!run)
		perfmon_table_note(table, "no bundle selected");
	for (size_t core = 0; run && core < run->core_count; core++) {
		PERFMON_EACH_BIT(i, run->shown) {
			const struct perfmon_planned_bundle *planned = &run->cores[core].bundles[i];

			add_bundle_row(table, run->cores[core].core, planned->compiled,
				       planned->problem.code ? planned->problem.text : NULL);
		}
	}
	perfmon_note_simulation(table);
	return 0;
}

struct sources {
	size_t count;
	struct source {
		const char *name;
		uint64_t events;
		struct perfmon_buffer lines;
	} all[MOST_SOURCES];
};

static struct source *source_named(struct sources *sources, const char *name)
{
	size_t at = 0;

	while (at < sources->count && strcmp(sources->all[at].name, name) != 0)
		at++;
	sources->all[at].name = name;
	sources->count = PERFMON_MAX(sources->count, at + 1);
	return &sources->all[at];
}

static void count_event(void *context, const char *name, const char *source_name,
			const char *description)
{
	struct source *source = source_named(context, source_name);

	perfmon_buffer_printf(&source->lines, "%s  %s: %s", source->events++ ? "\n" : "", name,
			      description);
}

static int check_source_names(struct perfmon_table *table, const struct sources *sources,
			      const char *given, struct perfmon_error *err)
{
	for (char *names = (char *)perfmon_arena_copy(&table->arena, given); names;) {
		struct perfmon_suggestion suggestion = { .word = strsep(&names, ",") };
		bool known = false;

		for (size_t i = 0; i < sources->count; i++) {
			known |= !strcasecmp(sources->all[i].name, suggestion.word);
			perfmon_suggest(&suggestion, sources->all[i].name);
		}
		if (!known)
			return perfmon_fail(
				err, -ENOENT, "unknown input '%.60s': no such source here%s",
				suggestion.word,
				perfmon_suggestion_text(&suggestion,
							"; `show perfmon source` lists them"));
	}
	return 0;
}

int perfmon_show_source(const struct perfmon_request *request, struct perfmon_table *table,
			struct perfmon_error *err)
{
	const struct perfmon_core *core = perfmon_cpu()->cores;
	bool detail = request->names || request->verbose;
	struct sources sources = { 0 };

	perfmon_events_list(core, count_event, &sources);
	table->layout = detail ? PERFMON_LAYOUT_DETAIL : PERFMON_LAYOUT_LIST;
	perfmon_table_add_field(table, "name", detail ? "name" : "Name");
	perfmon_table_add_field(table, "event_count", detail ? "events" : "NumEvents");
	perfmon_table_add_field(table, "description", detail ? "description" : "Description");
	perfmon_table_add_field(table, "events", request->verbose ? "" : NULL);
	for (struct source *source = sources.all; source < sources.all + sources.count; source++) {
		if (!request->verbose)
			perfmon_buffer_free(&source->lines);
		if (!request->names || perfmon_list_has(request->names, source->name))
			PERFMON_ADD_ROW(
				table, perfmon_literal(source->name),
				perfmon_integer(source->events),
				perfmon_text_cell(table, perfmon_source_description(source->name)),
				perfmon_buffer_cell(table, &source->lines));
		perfmon_buffer_free(&source->lines);
	}
	perfmon_table_sort(table, 0, table->row_count, 0);
	return check_source_names(table, &sources, request->names, err);
}

struct event_search {
	struct perfmon_table *table;
	const char *pattern;
	const struct perfmon_core *core;
};

static void add_event(void *context, const char *name, const char *source, const char *description)
{
	struct event_search *search = context;
	struct perfmon_table *table = search->table;

	if (perfmon_matches(search->pattern, name) || strcasestr(name, search->pattern))
		PERFMON_ADD_ROW(table, perfmon_text_cell(table, name), perfmon_literal(source),
				perfmon_literal(search->core->uarch->name),
				perfmon_text_cell(table, description));
}

int perfmon_show_events(const struct perfmon_request *request, struct perfmon_table *table,
			struct perfmon_error *err)
{
	const struct perfmon_cpu *cpu = perfmon_cpu();

	(void)err;
	perfmon_table_add_field(table, "name", "Name");
	perfmon_table_add_field(table, "source", "Source");
	perfmon_table_add_field(table, "core", cpu->core_count > 1 ? "Core" : NULL);
	perfmon_table_add_field(table, "description", "Description");
	for (size_t i = 0; i < cpu->core_count; i++)
		perfmon_events_list(
			&cpu->cores[i], add_event,
			&(struct event_search){ table, request->names, &cpu->cores[i] });
	if (!table->row_count)
		perfmon_table_note(table, "No event of %s matches.", cpu->name);
	perfmon_note_restriction(table);
	perfmon_note_simulation(table);
	return 0;
}
