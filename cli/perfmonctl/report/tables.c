#include "base/capacity.h"
#include "cli/perfmonctl/report/report.h"

#include <string.h>

void add_comparison(struct perfmon_buffer *out, struct side old, const struct perfmon_table *table)
{
	perfmon_buffer_add_text(out, "<h2>Compared with ");
	for (size_t i = 0; i < old.count; i++) {
		perfmon_buffer_add_text(out, i ? ", " : "");
		add_markup_text(out, basename(old.runs[i].path));
	}
	perfmon_buffer_add_text(out, "</h2>");
	for (size_t i = 0; i < table->note_count; i++)
		add_element(out, "p", table->notes[i]);
	begin_table(out, "id=\"comparison\"", "");
	for (size_t i = 0; table->row_count && i < table->column_count; i++)
		add_element(out,
			    table->cells[i].kind == PERFMON_CELL_TEXT ? "th class=\"text\"" : "th",
			    table->columns[i].header);
	begin_table_body(out);
	for (size_t row = 0; row < table->row_count; row++) {
		perfmon_buffer_printf(
			out, "<tr class=\"%s\">",
			perfmon_cell_text(perfmon_table_field(table, row, "verdict")));
		for (const struct perfmon_cell *cell = perfmon_table_row(table, row);
		     cell < perfmon_table_row(table, row + 1); cell++) {
			if (cell->kind == PERFMON_CELL_TEXT)
				add_element(out, "td class=\"text\"", cell->text);
			else
				add_number_cell(out, perfmon_cell_number(*cell), 2);
		}
		perfmon_buffer_add_text(out, "</tr>\n");
	}
	end_table(out);
}

static void add_hot_line(struct perfmon_buffer *out, const json_t *row, json_t *costs)
{
	const char *key, *inlined = json_text(row, "inlined");
	json_t *header;

	perfmon_buffer_add_text(out, "<tr>");
	add_element(out, "th", json_text(row, "node"));
	add_element(out, "td class=\"text\"", *inlined ? inlined : json_text(row, "function"));
	add_element(out, "td class=\"text\"", json_text(row, "source"));
	add_number_cell(out, json_real_at(row, "percent"), 1);
	json_object_foreach(costs, key, header)
		add_number_cell(out, json_real_at(row, key), 2);
	add_element(out, "td class=\"source\"", json_text(row, "text"));
	perfmon_buffer_add_text(out, "</tr>\n");
}

void add_hot_lines(struct perfmon_buffer *out, const json_t *hot_lines)
{
	json_t *rows = json_object_get(hot_lines, "rows"),
	       *costs = json_object_get(hot_lines, "costs"), *header;
	const json_t *notes = json_object_get(hot_lines, "notes");
	const char *key;

	if (!json_array_size(rows))
		return;
	perfmon_buffer_add_text(out, "<h2>Hot lines</h2><p>Where the function is a library's, the "
				     "line is yours that called it. ");
	for (size_t i = 0; i < json_array_size(notes); i++) {
		add_markup_text(out, json_string_value(json_array_get(notes, i)) ?: "");
		perfmon_buffer_add_text(out, " ");
	}
	perfmon_buffer_add_text(out, "</p>");
	begin_table(out, "id=\"lines\"", "Node,Function,Line");
	add_element(out, "th", "%");
	json_object_foreach(costs, key, header)
		add_element(out, "th", json_string_value(header) ?: key);
	add_element(out, "th class=\"text\"", "Source");
	begin_table_body(out);
	for (size_t i = 0; i < json_array_size(rows) && out->length < PERFMON_MAX_RUN_FILE_BYTES;
	     i++)
		add_hot_line(out, json_array_get(rows, i), costs);
	end_table(out);
}

/* The metrics of columns first..end, for every row. */
static void add_bundle_table(struct perfmon_buffer *out, const json_t *rows, const json_t *columns,
			     size_t first, size_t end)
{
	const char *bundle = json_text(json_array_get(columns, first), "bundle");
	json_t *row;
	size_t i;

	add_element(out, "h3", bundle);
	begin_table(out, "class=\"bundle\"", "Thread,Node");
	perfmon_buffer_add_text(out, "<th>Calls</th><th>Packets</th>");
	for (i = first; i < end; i++) {
		perfmon_buffer_add_text(out, "<th title=\"");
		add_markup_text(out, json_text(json_array_get(columns, i), "help"));
		perfmon_buffer_add_text(out, "\">");
		add_markup_text(out, column_label(json_array_get(columns, i)));
		perfmon_buffer_add_text(out, "</th>");
	}
	add_element(out, "th", "Coverage");
	begin_table_body(out);
	json_array_foreach(rows, i, row) {
		const json_t *coverages = json_object_get(row, "bundle_coverage");

		perfmon_buffer_add_text(out, "<tr>");
		add_element(out, "th class=\"muted\"", json_text(row, "thread"));
		add_element(out, "th", json_text(row, "node"));
		add_number_cell(out, json_real_at(row, "calls"), 0);
		add_number_cell(out, json_real_at(row, "packets"), 0);
		for (size_t column = first; column < end; column++)
			add_number_cell(
				out,
				json_real_at(json_object_get(row, "metrics"),
					     json_text(json_array_get(columns, column), "key")),
				json_real_at(json_array_get(columns, column), "decimals"));
		add_number_cell(out,
				coverages ? json_real_at(coverages, bundle)
					  : json_real_at(row, "coverage"),
				4);
		perfmon_buffer_add_text(out, "</tr>\n");
	}
	end_table(out);
}

void add_bundle_tables(struct perfmon_buffer *out, const json_t *rows, const json_t *columns)
{
	for (size_t first = 0, end = 0;
	     first < json_array_size(columns) && out->length < PERFMON_MAX_RUN_FILE_BYTES;
	     first = end) {
		while (end < json_array_size(columns) &&
		       !strcmp(json_text(json_array_get(columns, end), "bundle"),
			       json_text(json_array_get(columns, first), "bundle")))
			end++;
		add_bundle_table(out, rows, columns, first, end);
	}
}
