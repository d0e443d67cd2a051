/* A table as text. The threads layout is VPP's, which CSIT parses line by line. */
#include "base/capacity.h"
#include "base/text.h"
#include "table/table.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

/* Cells are written here first, because a column is as wide as its widest. */
struct grid {
	struct perfmon_buffer cells; /* each is an alignment byte, its text and a NUL */
	size_t *widths;
	size_t columns, next_column, cell_start;
};

enum {
	LEFT = '<',
	RIGHT = '>'
};

void perfmon_cell_format(struct perfmon_buffer *out, struct perfmon_cell cell, unsigned decimals)
{
	switch (cell.kind) {
	case PERFMON_CELL_ABSENT:
		perfmon_buffer_add_text(out, "-");
		break;
	case PERFMON_CELL_INTEGER:
		perfmon_format_integer(out, cell.integer);
		break;
	case PERFMON_CELL_REAL:
		perfmon_format_real(out, cell.real, decimals);
		break;
	case PERFMON_CELL_TEXT:
		perfmon_escape(out, cell.text, PERFMON_ESCAPE_CONTROLS);
		break;
	case PERFMON_CELL_FLAG:
		perfmon_buffer_add_text(out, cell.integer ? "yes" : "no");
		break;
	}
}

static size_t characters(const char *text)
{
	size_t count = 0;

	for (; *text; text++)
		count += (*text & 0xc0) != 0x80;
	return count;
}

static void begin_cell(struct grid *grid, char alignment)
{
	perfmon_buffer_add(&grid->cells, &alignment, 1);
	grid->cell_start = grid->cells.length;
}

static void end_cell(struct grid *grid)
{
	size_t *width = &grid->widths[grid->next_column];

	if (!grid->cells.failed)
		*width = PERFMON_MAX(*width, characters(grid->cells.bytes + grid->cell_start));
	perfmon_buffer_add(&grid->cells, "", 1);
	grid->next_column = (grid->next_column + 1) % grid->columns;
}

static void add_cell(struct grid *grid, char alignment, struct perfmon_cell cell, unsigned decimals)
{
	begin_cell(grid, alignment);
	perfmon_cell_format(&grid->cells, cell, decimals);
	end_cell(grid);
}

/* A space in a name would make a parser take the row for another. */
static void add_name(struct grid *grid, char alignment, struct perfmon_cell name,
		     struct perfmon_cell index)
{
	begin_cell(grid, alignment);
	perfmon_cell_format(&grid->cells, name, 0);
	for (size_t i = grid->cell_start; i < grid->cells.length; i++)
		if (grid->cells.bytes[i] == ' ')
			grid->cells.bytes[i] = '_';
	if (index.kind == PERFMON_CELL_INTEGER)
		perfmon_buffer_printf(&grid->cells, " (%" PRIu64 ")", index.integer);
	end_cell(grid);
}

static void end_line(struct perfmon_buffer *out)
{
	while (out->length && out->bytes[out->length - 1] == ' ')
		out->length--;
	perfmon_buffer_add_text(out, "\n");
}

static void add_line(struct perfmon_buffer *out, const char *text)
{
	perfmon_escape_lines(out, text, PERFMON_ESCAPE_CONTROLS);
	end_line(out);
}

static void write_grid(struct perfmon_buffer *out, const struct grid *grid, const char *title,
		       size_t gap)
{
	size_t column = 0, total = 0;

	for (size_t i = 0; i < grid->columns; i++)
		total += grid->widths[i] + (i ? gap : 0);
	if (title) {
		perfmon_buffer_add_spaces(out, (total - PERFMON_MIN(total, characters(title))) / 2);
		add_line(out, title);
	}
	for (size_t at = 0; at < grid->cells.length;
	     column = column + 1 < grid->columns ? column + 1 : 0) {
		const char *text = grid->cells.bytes + at + 1;
		size_t padding = grid->widths[column] - characters(text);
		bool right = text[-1] == RIGHT;

		perfmon_buffer_add_spaces(out, right ? padding : 0);
		perfmon_buffer_add_text(out, text);
		if (column == grid->columns - 1)
			end_line(out);
		else
			perfmon_buffer_add_spaces(out, gap + (right ? 0 : padding));
		at += strlen(text) + 2;
	}
}

static bool shown(const struct perfmon_table *table, size_t column, size_t part)
{
	const struct perfmon_column *candidate = &table->columns[column];

	return candidate->header &&
	       (candidate->part == part || candidate->role == PERFMON_ROLE_FIELD);
}

static char alignment_of(const struct perfmon_table *table, size_t column)
{
	for (size_t row = 0; row < table->row_count; row++) {
		enum perfmon_cell_kind kind = perfmon_table_row(table, row)[column].kind;

		if (kind != PERFMON_CELL_ABSENT)
			return kind == PERFMON_CELL_INTEGER || kind == PERFMON_CELL_REAL ? RIGHT
											 : LEFT;
	}
	return LEFT;
}

static void fill_list(struct grid *grid, const struct perfmon_table *table, size_t part)
{
	char alignments[table->column_count];

	for (size_t column = 0; column < table->column_count; column++) {
		alignments[column] = alignment_of(table, column);
		if (shown(table, column, part))
			add_cell(grid, alignments[column],
				 perfmon_literal(table->columns[column].header), 0);
	}
	for (size_t row = 0; row < table->row_count; row++)
		for (size_t column = 0; column < table->column_count; column++)
			if (shown(table, column, part))
				add_cell(grid, alignments[column],
					 perfmon_table_row(table, row)[column],
					 table->columns[column].decimals);
}

static void add_thread_line(struct grid *grid, const struct perfmon_cell *row)
{
	add_name(grid, LEFT, row[PERFMON_COLUMN_THREAD], row[PERFMON_COLUMN_THREAD_INDEX]);
}

/* A row with no calls, such as a worker's sleep, belongs only to the bundles that count in it. */
static bool shows_row(const struct perfmon_table *table, const struct perfmon_cell *row,
		      size_t part)
{
	if (!perfmon_row_is_remainder(row))
		return true;
	bool has_content = perfmon_cell_integer(row[PERFMON_COLUMN_CALLS]);

	for (size_t i = 0; i < table->column_count; i++)
		has_content |= table->columns[i].role == PERFMON_ROLE_COUNT &&
			       table->columns[i].part == part && row[i].kind;
	return has_content && table->parts[part].shows_remainder;
}

static void fill_threads(struct grid *grid, const struct perfmon_table *table, size_t part)
{
	int clones = perfmon_table_find(table, PERFMON_ROLE_FIELD, "clones");
	const char *thread = NULL;

	add_cell(grid, LEFT, perfmon_literal(""), 0);
	for (size_t column = 0; column < table->column_count; column++)
		if (shown(table, column, part))
			add_cell(grid, RIGHT, perfmon_literal(table->columns[column].header), 0);
	for (size_t i = 0; i < table->row_count; i++) {
		const struct perfmon_cell *row = perfmon_table_row(table, i);

		if (!shows_row(table, row, part))
			continue;
		if (row[PERFMON_COLUMN_NODE].kind == PERFMON_CELL_ABSENT) {
			add_thread_line(grid, row);
		} else {
			if (!thread ||
			    strcmp(thread, perfmon_cell_text(row[PERFMON_COLUMN_THREAD])) != 0) {
				add_thread_line(grid, row);
				while (grid->next_column)
					add_cell(grid, LEFT, perfmon_literal(""), 0);
			}
			thread = perfmon_cell_text(row[PERFMON_COLUMN_THREAD]);
			if (clones >= 0 && row[clones].kind)
				add_cell(grid, RIGHT, row[PERFMON_COLUMN_NODE], 0);
			else
				add_name(grid, RIGHT, row[PERFMON_COLUMN_NODE], perfmon_absent());
		}
		for (size_t column = 0; column < table->column_count; column++)
			if (shown(table, column, part))
				add_cell(grid, RIGHT, row[column], table->columns[column].decimals);
	}
}

static void write_part(struct perfmon_buffer *out, const struct perfmon_table *table, size_t part)
{
	bool threads = table->layout == PERFMON_LAYOUT_THREADS;
	struct perfmon_part about =
		part < table->part_count ? table->parts[part] : (struct perfmon_part){ 0 };
	struct grid grid = { .columns = threads };

	for (size_t column = 0; column < table->column_count; column++)
		grid.columns += shown(table, column, part);
	if (!grid.columns)
		return;
	grid.widths = calloc(grid.columns, sizeof(*grid.widths));
	if (grid.widths)
		(threads ? fill_threads : fill_list)(&grid, table, part);
	if (!grid.widths || grid.cells.failed)
		out->failed = true;
	else
		write_grid(out, &grid, about.title, threads ? 1 : 2);
	if (about.legend) {
		end_line(out);
		add_line(out, about.legend);
	}
	free(grid.widths);
	perfmon_buffer_free(&grid.cells);
}

static void write_details(struct perfmon_buffer *out, const struct perfmon_table *table)
{
	for (size_t row = 0; row < table->row_count; row++) {
		if (row)
			end_line(out);
		for (size_t column = 0; column < table->column_count; column++) {
			const struct perfmon_column *about = &table->columns[column];
			struct perfmon_cell cell = perfmon_table_row(table, row)[column];

			if (!about->header || cell.kind == PERFMON_CELL_ABSENT)
				continue;
			/* An empty header stands for lines that carry their own labels. */
			if (*about->header) {
				perfmon_escape(out, about->header, PERFMON_ESCAPE_CONTROLS);
				perfmon_buffer_add_text(out, ": ");
				perfmon_cell_format(out, cell, about->decimals);
				end_line(out);
			} else {
				add_line(out, perfmon_cell_text(cell));
			}
		}
	}
}

void perfmon_table_format(struct perfmon_buffer *out, const struct perfmon_table *table)
{
	size_t start = out->length;

	if (table->layout == PERFMON_LAYOUT_DETAIL) {
		write_details(out, table);
	} else {
		size_t parts = table->layout == PERFMON_LAYOUT_THREADS ? table->part_count : 1;

		for (size_t part = 0; part < parts; part++) {
			if (part)
				end_line(out);
			write_part(out, table, part);
		}
	}
	if ((table->rest || table->note_count) && out->length > start)
		end_line(out);
	for (size_t i = 0; !table->rest && i < table->note_count; i++)
		add_line(out, table->notes[i]);
}

int perfmon_table_format_all(struct perfmon_buffer *out, struct perfmon_table *table,
			     struct perfmon_error *err)
{
	int rc = 0;

	perfmon_table_format(out, table);
	while (table->rest && !rc && !out->failed) {
		if (out->length > PERFMON_MAX_TEXT_BYTES)
			return perfmon_fail(
				err, -E2BIG,
				"the answer is longer than the limit of %d bytes; narrow it with "
				"last, node, thread or sum, or ask with perfmonctl",
				PERFMON_MAX_TEXT_BYTES);
		rc = perfmon_table_next_page(table, err);
		if (!rc)
			perfmon_table_format(out, table);
	}
	if (!rc && out->failed)
		rc = perfmon_fail_memory(err);
	return rc;
}

void perfmon_format_error(struct perfmon_buffer *out, const struct perfmon_error *err)
{
	add_line(out, err->text);
}
