/* A table as GitHub's and GitLab's Markdown has it, for a pull request. */
#include "base/text.h"
#include "cli/perfmonctl/render/render.h"

#include <string.h>

/* An entity also keeps a name from becoming a link, or a mention of somebody. */
static void add_text(struct perfmon_buffer *out, const char *text)
{
	struct perfmon_buffer safe = { 0 };

	perfmon_escape(&safe, text, PERFMON_ESCAPE_CONTROLS);
	for (const char *at = perfmon_buffer_text(&safe); *at; at++) {
		bool is_inside_word =
			*at == '_' && at > safe.bytes && at[-1] != ' ' && at[1] && at[1] != ' ';

		if (strchr("\\`*_[]<>|&~@#$", *at) && !is_inside_word)
			perfmon_buffer_printf(out, "&#%d;", *at);
		else
			perfmon_buffer_add(out, at, 1);
	}
	out->failed |= safe.failed;
	perfmon_buffer_free(&safe);
}

static bool is_shown(const struct perfmon_table *table, size_t column)
{
	bool names_row = table->layout == PERFMON_LAYOUT_THREADS &&
			 (column == PERFMON_COLUMN_THREAD || column == PERFMON_COLUMN_NODE);

	return table->columns[column].header || names_row;
}

static void add_row(struct perfmon_buffer *out, const struct perfmon_table *table,
		    const struct perfmon_cell *row)
{
	for (size_t i = 0; i < table->column_count; i++) {
		if (!is_shown(table, i))
			continue;
		perfmon_buffer_add_text(out, "| ");
		if (!row)
			add_text(out, table->columns[i].header ?: table->columns[i].key);
		else if (row[i].kind == PERFMON_CELL_TEXT)
			add_text(out, row[i].text);
		else
			perfmon_cell_format(out, row[i], table->columns[i].decimals);
		perfmon_buffer_add_text(out, " ");
	}
	perfmon_buffer_add_text(out, "|\n");
}

void render_markdown(struct perfmon_buffer *out, const struct perfmon_table *table)
{
	if (table->row_count) {
		add_row(out, table, NULL);
		for (size_t i = 0; i < table->column_count; i++)
			if (is_shown(table, i))
				perfmon_buffer_add_text(
					out, table->cells[i].kind == PERFMON_CELL_TEXT ? "|---"
										       : "|--:");
		perfmon_buffer_add_text(out, "|\n");
	}
	for (size_t row = 0; row < table->row_count; row++)
		add_row(out, table, perfmon_table_row(table, row));
	for (size_t i = 0; i < table->note_count; i++) {
		perfmon_buffer_add_text(out, "\n");
		add_text(out, table->notes[i]);
		perfmon_buffer_add_text(out, "\n");
	}
}
