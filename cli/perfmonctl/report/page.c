/* perfmonctl report: one page, with nothing to fetch. */
#include "base/capacity.h"
#include "base/text.h"
#include "cli/perfmonctl/report/report.h"

static const char HEAD[] =
	"<!DOCTYPE html>\n<html lang=\"en\"><meta charset=\"utf-8\">\n"
	"<meta name=\"viewport\" content=\"width=device-width\">\n"
	"<meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; "
	"style-src 'unsafe-inline'; script-src 'unsafe-inline'\">\n<style>\n";

/* Of texts, or of objects that have one. */
static void add_list(struct perfmon_buffer *out, const char *heading, const char *id,
		     const json_t *items)
{
	json_t *item;
	size_t i;

	if (!json_array_size(items))
		return;
	perfmon_buffer_printf(out, "<h2>%s</h2><ul id=\"%s\">", heading, id);
	json_array_foreach(items, i, item)
		add_element(out, "li", json_string_value(item) ?: json_text(item, "text"));
	perfmon_buffer_add_text(out, "</ul>\n");
}

static void add_profile(struct perfmon_buffer *out, const json_t *run)
{
	add_hot_lines(out, json_object_get(run, "hot_lines"));
	if (!json_object_size(json_object_get(run, "profile")))
		return;
	perfmon_buffer_add_text(
		out,
		"<h2>Call stacks</h2><p>Each function stands on its caller, and is as wide as its "
		"share of the profile. Click one to zoom in, and the lowest to zoom out.</p>");
	draw_flames(out, json_object_get(run, "profile"));
}

static void add_unfolded(struct perfmon_buffer *out, const struct saved_run *run)
{
	json_t *rows = json_array();

	for (size_t i = 0; i < run->node_count; i++)
		json_array_extend(rows, run->nodes[i].rows);
	perfmon_buffer_add_text(
		out, "<details id=\"unfolded\"><summary>All workers, clones and metrics</summary>");
	add_bundle_tables(out, rows, run->columns);
	perfmon_buffer_add_text(out, "</details>\n");
	json_decref(rows);
}

static void add_nodes(struct perfmon_buffer *out, const struct saved_run *run,
		      const struct summary *summary)
{

	json_t *shown = json_array();

	perfmon_buffer_add_text(out, "<h2>Nodes</h2>");
	if (summary->left_out)
		perfmon_buffer_printf(
			out,
			"<p>These are the costliest %zu. The other %zu are folded away below.</p>",
			summary->run.node_count, summary->left_out);
	draw_graph(out, summary);
	/* A metric with no header is one that its bundle hides. */
	for (size_t i = 0; i < json_array_size(run->columns); i++)
		if (!json_is_null(json_object_get(json_array_get(run->columns, i), "header")))
			json_array_append(shown, json_array_get(run->columns, i));
	add_bundle_tables(out, summary->rows, shown);
	json_decref(shown);

	add_unfolded(out, run);
}

static void add_body(struct perfmon_buffer *out, const struct saved_run *run,
		     const struct summary *summary)
{
	const json_t *others = json_object_get(run->json, "other_runs");

	add_list(out, "Findings", "findings", json_object_get(run->json, "findings"));
	draw_timeline(out, run);
	add_nodes(out, run, summary);
	draw_stacked_shares(out, &summary->run);
	add_profile(out, run->json);
	draw_batch_spread(out, &summary->run);
	draw_history(out, summary);
	if (json_array_size(others))
		perfmon_buffer_add_text(out, "<h2>Threads and the machine</h2>");
	for (size_t i = 0; i < json_array_size(others); i++)
		add_bundle_tables(out, json_object_get(json_array_get(others, i), "rows"),
				  json_object_get(json_array_get(others, i), "columns"));
	add_list(out, "Notes", "notes", json_object_get(run->json, "notes"));
}

int write_page(struct perfmon_buffer *out, struct side old, struct side new, struct gate gate,
	       struct perfmon_error *err)
{
	const struct saved_run *run = &new.runs[new.count - 1];
	struct perfmon_table changes = { 0 };
	struct summary summary;
	int rc = summarise(&summary, run, err);

	if (!rc && old.count)
		rc = compare_runs(old, new, gate, &changes, err);
	if (!rc) {
		perfmon_buffer_add_text(out, HEAD);
		add_page_file(out, "page.css");
		perfmon_buffer_add_text(out, "</style>\n");
		add_heading(out, run, &summary, old.count ? &changes : NULL);
		if (old.count)
			add_comparison(out, old, &changes);
		add_body(out, run, &summary);
		perfmon_buffer_add_text(out, "</html>\n");
	}
	perfmon_table_free(&changes);
	summary_free(&summary);
	if (!rc && out->length >= PERFMON_MAX_RUN_FILE_BYTES)
		rc = perfmon_fail(err, -EFBIG,
				  "the page would pass the limit of %d bytes; record fewer bundles",
				  PERFMON_MAX_RUN_FILE_BYTES);
	return rc;
}
