/* perfmonctl report: one page, with no script and nothing to fetch. */
#include "base/capacity.h"
#include "base/text.h"
#include "cli/perfmonctl/compare/compare.h"
#include "cli/perfmonctl/report/report.h"

#include <math.h>
#include <string.h>

static const char HEAD[] =
	"<!DOCTYPE html>\n<html lang=\"en\"><meta charset=\"utf-8\"><meta name=\"viewport\" "
	"content=\"width=device-width\">\n"
	"<meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; style-src "
	"'unsafe-inline'\">\n"
	"<title>perfmon report</title><style>\n"
	"body{font:14px/1.45 system-ui,sans-serif;color:#222;max-width:1120px;margin:20px "
	"auto;padding:0 16px}\n"
	"h1{font-size:22px;margin:0}h2{font-size:17px;margin:24px 0 4px}p,ol,ul{margin:4px 0 8px}\n"
	"table{border-collapse:collapse;font-variant-numeric:tabular-nums}td,th{padding:2px "
	"9px;text-align:right;white-space:nowrap}\n"
	"tbody th,.chart th,.text{text-align:left;font-weight:normal}thead th{border-bottom:1px "
	"solid #999}\n"
	"thead+tbody tr:nth-child(even){background:#f4f4f4}td svg{display:block}svg "
	"text{font-size:12px}\n"
	".wide{overflow-x:auto}.muted{color:#666}.key{margin-right:14px}.REGRESSION{color:#c00;"
	"font-weight:bold}.improved{color:#070}\n"
	".simulated{background:#fff3c4;padding:6px "
	"10px}.edge{fill:none;stroke:#888}polyline{fill:none;stroke:#4e79a7;stroke-width:2}\n"
	"</style><h1>perfmon report</h1>\n";

static void add_heading(struct perfmon_buffer *out, const struct saved_run *run)
{
	const json_t *machine = json_object_get(run->json, "machine");
	const char *facts[] = { basename(run->path), json_text(run->json, "dataplane"),
				json_text(run->json, "cpu"), json_text(machine, "date") };
	struct perfmon_buffer line = { 0 };

	for (size_t i = 0; i < PERFMON_COUNT_OF(facts); i++)
		if (*facts[i])
			perfmon_buffer_join(&line, ", ", facts[i]);
	if (json_real_at(run->json, "seconds") > 0)
		perfmon_buffer_printf(&line, ", %.1f s", json_real_at(run->json, "seconds"));
	add_element(out, "p class=\"muted\"", perfmon_buffer_text(&line));
	perfmon_buffer_free(&line);
	if (!json_is_true(json_object_get(run->json, "simulated")))
		return;
	perfmon_buffer_add_text(
		out, "<p class=\"simulated\">All figures are simulated by callgrind, with caches ");
	add_markup_text(out, json_text(run->json, "simulated_caches"));
	perfmon_buffer_add_text(out, ".</p>\n");
}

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

static void add_number(struct perfmon_buffer *out, double value, double decimals)
{
	perfmon_buffer_add_text(out, "<td>");
	perfmon_cell_format(out, perfmon_real(value),
			    decimals >= 0 && decimals < 10 ? (unsigned)decimals : 2);
	perfmon_buffer_add_text(out, "</td>");
}

static void add_comparison(struct perfmon_buffer *out, const struct saved_run *old,
			   const struct perfmon_table *table)
{
	perfmon_buffer_add_text(out, "<h2>Compared with ");
	add_markup_text(out, basename(old->path));
	perfmon_buffer_add_text(out, "</h2>");
	for (size_t i = 0; i < table->note_count; i++)
		add_element(out, "p", table->notes[i]);
	perfmon_buffer_add_text(out, "<table id=\"comparison\"><thead><tr>");
	for (size_t i = 0; table->row_count && i < table->column_count; i++)
		add_element(out, "th", table->columns[i].header);
	perfmon_buffer_add_text(out, "</tr></thead><tbody>\n");
	for (size_t row = 0; row < table->row_count; row++) {
		perfmon_buffer_printf(
			out, "<tr class=\"%s\">",
			perfmon_cell_text(perfmon_table_field(table, row, "verdict")));
		for (const struct perfmon_cell *cell = perfmon_table_row(table, row);
		     cell < perfmon_table_row(table, row + 1); cell++) {
			if (cell->kind == PERFMON_CELL_TEXT)
				add_element(out, "td class=\"text\"", cell->text);
			else
				add_number(out, perfmon_cell_number(*cell), 2);
		}
		perfmon_buffer_add_text(out, "</tr>\n");
	}
	perfmon_buffer_add_text(out, "</tbody></table>\n");
}

/* The metrics of columns first..end, for every row. */
static void add_bundle_table(struct perfmon_buffer *out, const json_t *run, const json_t *columns,
			     size_t first, size_t end)
{
	const char *bundle = json_text(json_array_get(columns, first), "bundle");
	json_t *row;
	size_t i;

	add_element(out, "h2", bundle);
	perfmon_buffer_add_text(
		out,
		"<div class=\"wide\"><table "
		"class=\"bundle\"><thead><tr><th></th><th></th><th>Calls</th><th>Packets</th>");
	for (i = first; i < end; i++) {
		perfmon_buffer_add_text(out, "<th title=\"");
		add_markup_text(out, json_text(json_array_get(columns, i), "help"));
		perfmon_buffer_add_text(out, "\">");
		add_markup_text(out, column_label(json_array_get(columns, i)));
		perfmon_buffer_add_text(out, "</th>");
	}
	perfmon_buffer_add_text(out, "<th>Coverage</th></tr></thead><tbody>\n");
	json_array_foreach(json_object_get(run, "rows"), i, row) {
		const json_t *coverages = json_object_get(row, "bundle_coverage");

		perfmon_buffer_add_text(out, "<tr>");
		add_element(out, "th class=\"muted\"", json_text(row, "thread"));
		add_element(out, "th", json_text(row, "node"));
		add_number(out, json_real_at(row, "calls"), 0);
		add_number(out, json_real_at(row, "packets"), 0);
		for (size_t column = first; column < end; column++)
			add_number(out,
				   json_real_at(json_object_get(row, "metrics"),
						json_text(json_array_get(columns, column), "key")),
				   json_real_at(json_array_get(columns, column), "decimals"));
		add_number(out,
			   coverages ? json_real_at(coverages, bundle)
				     : json_real_at(row, "coverage"),
			   3);
		perfmon_buffer_add_text(out, "</tr>\n");
	}
	perfmon_buffer_add_text(out, "</tbody></table></div>\n");
}

static void add_tables(struct perfmon_buffer *out, const json_t *run, const json_t *columns)
{
	for (size_t first = 0, end = 0;
	     first < json_array_size(columns) && out->length < PERFMON_MAX_RUN_FILE_BYTES;
	     first = end) {
		while (end < json_array_size(columns) &&
		       !strcmp(json_text(json_array_get(columns, end), "bundle"),
			       json_text(json_array_get(columns, first), "bundle")))
			end++;
		add_bundle_table(out, run, columns, first, end);
	}
}

int write_page(struct perfmon_buffer *out, struct saved_run *run, struct saved_run *old,
	       struct gate gate, struct perfmon_error *err)
{
	struct perfmon_table changes = { 0 };
	int rc = old ? compare_runs((struct side){ old, 1 }, (struct side){ run, 1 }, gate,
				    &changes, err)
		     : 0;
	json_t *other;
	size_t i;

	perfmon_buffer_add_text(out, HEAD);
	add_heading(out, run);
	if (old)
		add_comparison(out, old, &changes);
	perfmon_table_free(&changes);
	add_list(out, "Findings", "findings", json_object_get(run->json, "findings"));
	draw_graph(out, run);
	draw_stacked_shares(out, run);
	draw_batch_spread(out, run);
	draw_history(out, run);
	if (json_object_size(json_object_get(run->json, "profile"))) {
		perfmon_buffer_add_text(out, "<h2>Where the samples fell</h2>");
		draw_flames(out, json_object_get(run->json, "profile"));
	}
	add_tables(out, run->json, run->columns);
	json_array_foreach(json_object_get(run->json, "other_runs"), i, other)
		add_tables(out, other, json_object_get(other, "columns"));
	add_list(out, "Notes", "notes", json_object_get(run->json, "notes"));
	perfmon_buffer_add_text(out, "</html>\n");
	if (!rc && out->length >= PERFMON_MAX_RUN_FILE_BYTES)
		rc = perfmon_fail(err, -EFBIG,
				  "the page would pass the limit of %d bytes; record fewer bundles",
				  PERFMON_MAX_RUN_FILE_BYTES);
	return rc;
}
