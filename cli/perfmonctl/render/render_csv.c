#include "base/text.h"
#include "cli/perfmonctl/render/render.h"

#include <string.h>

static void add_text(struct perfmon_buffer *out, const char *text)
{
	struct perfmon_buffer safe = { 0 };

	/* A spreadsheet would run a cell that starts like a formula. */
	if (text[strspn(text, " ")] && strchr("=+-@", text[strspn(text, " ")]))
		perfmon_buffer_add_text(&safe, "'");
	perfmon_escape_lines(&safe, text, PERFMON_ESCAPE_CONTROLS);
	bool quoted = strpbrk(perfmon_buffer_text(&safe), ",;\"\n");

	perfmon_buffer_add(out, "\"", quoted);
	for (size_t i = 0; i < safe.length; i++) {
		perfmon_buffer_add(out, &safe.bytes[i], 1);
		perfmon_buffer_add(out, "\"", safe.bytes[i] == '"');
	}
	perfmon_buffer_add(out, "\"", quoted);
	out->failed |= safe.failed;
	perfmon_buffer_free(&safe);
}

static void add_cell(struct perfmon_buffer *out, struct perfmon_cell cell)
{
	if (cell.kind == PERFMON_CELL_TEXT)
		add_text(out, cell.text);
	else if (cell.kind == PERFMON_CELL_REAL)
		perfmon_format_precise(out, cell.real);
	else if (cell.kind == PERFMON_CELL_FLAG)
		perfmon_buffer_add_text(out, cell.integer ? "true" : "false");
	else if (cell.kind == PERFMON_CELL_INTEGER)
		perfmon_cell_format(out, cell, 0);
}

void render_csv(struct perfmon_buffer *out, const struct perfmon_table *table)
{
	bool simulated = perfmon_cell_integer(perfmon_table_get(table, "simulated"));

	for (size_t row = 0; table->column_count && row <= table->row_count; row++) {
		for (size_t i = 0; i < table->column_count; i++) {
			const struct perfmon_column *column = &table->columns[i];

			if (column->role == PERFMON_ROLE_DISPLAY)
				continue;
			perfmon_buffer_add(out, ",", i > 0);
			if (!row && json_section(column->role) &&
			    column->role != PERFMON_ROLE_METRIC)
				perfmon_buffer_printf(out, "%s.", json_section(column->role));
			add_cell(out, row ? perfmon_table_row(table, row - 1)[i]
					  : perfmon_literal(column->key));
		}
		if (simulated && perfmon_table_find(table, PERFMON_ROLE_FIELD, "simulated") < 0) {
			perfmon_buffer_add_text(out, ",");
			add_cell(out, row ? perfmon_table_get(table, "simulated_caches")
					  : perfmon_literal("simulated_caches"));
		}
		perfmon_buffer_add_text(out, "\n");
	}
}
