#include "table/table.h"

#include "base/text.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

const char *const perfmon_row_kind_names[PERFMON_ROW_KINDS] = {
	"node", "region", "empty-polls", "outside-nodes", "thread", "unit",
};

static const char *keep(struct perfmon_table *table, const char *text)
{
	struct perfmon_buffer valid = { 0 };

	if (!text || perfmon_is_plain_ascii(text))
		return perfmon_arena_copy(&table->arena, text);
	perfmon_escape(&valid, text, PERFMON_ESCAPE_INVALID);
	const char *kept = perfmon_arena_copy(&table->arena, perfmon_buffer_text(&valid));

	table->arena.failed |= valid.failed;
	perfmon_buffer_free(&valid);
	return kept;
}

static bool made(struct perfmon_table *table, const void *element)
{
	table->arena.failed |= !element;
	return element;
}

void perfmon_table_add_part(struct perfmon_table *table, struct perfmon_part part)
{
	struct perfmon_part *added = PERFMON_APPEND(table->parts, table->part_count);

	if (made(table, added))
		*added = (struct perfmon_part){ keep(table, part.name), keep(table, part.title),
						keep(table, part.legend), part.shows_remainder };
}

void perfmon_table_add_column(struct perfmon_table *table, struct perfmon_column column)
{
	struct perfmon_column *added = PERFMON_APPEND(table->columns, table->column_count);

	if (!made(table, added))
		return;
	*added = column;
	added->key = keep(table, column.key);
	added->header = keep(table, column.header);
	added->unit = keep(table, column.unit);
	added->help = keep(table, column.help);
}

void perfmon_table_add_field(struct perfmon_table *table, const char *key, const char *header)
{
	perfmon_table_add_column(
		table, (struct perfmon_column){ .key = key, .header = header, .decimals = 2 });
}

struct perfmon_cell *perfmon_table_add_row(struct perfmon_table *table)
{
	/* After a failure the columns may be fewer than the caller will fill. */
	if (perfmon_table_failed(table) || !table->column_count)
		return NULL;
	struct perfmon_cell *row = perfmon_append_sized(&table->cells, &table->row_count,
							table->column_count * sizeof(*row));

	return made(table, row) ? row : NULL;
}

void perfmon_table_add_cells(struct perfmon_table *table, const struct perfmon_cell *cells)
{
	struct perfmon_cell *row = perfmon_table_add_row(table);

	if (row)
		memcpy(row, cells, table->column_count * sizeof(*row));
}

void perfmon_table_set(struct perfmon_table *table, const char *key, struct perfmon_cell value)
{
	for (size_t i = 0; i < table->property_count; i++) {
		if (!strcmp(table->properties[i].key, key)) {
			table->properties[i].value = value;
			return;
		}
	}
	struct perfmon_property *added = PERFMON_APPEND(table->properties, table->property_count);

	if (made(table, added))
		*added = (struct perfmon_property){ keep(table, key), value };
}

void perfmon_table_note(struct perfmon_table *table, const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	const char *text = keep(table, perfmon_arena_vprintf(&table->arena, format, arguments));

	va_end(arguments);
	for (size_t i = 0; i < table->note_count; i++)
		if (!strcmp(table->notes[i], text))
			return;
	const char **added = PERFMON_APPEND(table->notes, table->note_count);

	if (made(table, added))
		*added = text;
}

int perfmon_table_next_page(struct perfmon_table *table, struct perfmon_error *err)
{
	struct perfmon_table_source *source = table->rest;

	table->rest = NULL;
	table->row_count = 0;
	int rc = source->add_page(source, table, err);

	if (!rc && perfmon_table_failed(table))
		rc = perfmon_fail_memory(err);
	return rc;
}

void perfmon_table_free(struct perfmon_table *table)
{
	if (table->rest)
		table->rest->free(table->rest);
	free(table->parts);
	free(table->columns);
	free(table->cells);
	free(table->properties);
	free(table->notes);
	perfmon_arena_free(&table->arena);
	*table = (struct perfmon_table){ 0 };
}

struct perfmon_cell perfmon_text_cell(struct perfmon_table *table, const char *text)
{
	return text ? perfmon_literal(keep(table, text)) : perfmon_absent();
}

struct perfmon_cell perfmon_buffer_cell(struct perfmon_table *table, struct perfmon_buffer *text)
{
	struct perfmon_cell cell = perfmon_text_cell(table, text->bytes);

	table->arena.failed |= text->failed;
	perfmon_buffer_free(text);
	return cell;
}

struct perfmon_cell perfmon_table_get(const struct perfmon_table *table, const char *property)
{
	for (size_t i = 0; i < table->property_count; i++)
		if (!strcmp(table->properties[i].key, property))
			return table->properties[i].value;
	return perfmon_absent();
}

int perfmon_table_find(const struct perfmon_table *table, enum perfmon_role role, const char *key)
{
	for (size_t i = 0; i < table->column_count; i++)
		if (table->columns[i].role == role && !strcmp(table->columns[i].key, key))
			return (int)i;
	return -1;
}

struct perfmon_cell perfmon_table_field(const struct perfmon_table *table, size_t row,
					const char *key)
{
	int column = perfmon_table_find(table, PERFMON_ROLE_FIELD, key);

	return column < 0 ? perfmon_absent() : perfmon_table_row(table, row)[column];
}

enum perfmon_row_kind perfmon_row_kind(const struct perfmon_cell *row)
{
	for (enum perfmon_row_kind kind = 0; kind < PERFMON_ROW_KINDS; kind++)
		if (!strcmp(perfmon_cell_text(row[PERFMON_COLUMN_KIND]),
			    perfmon_row_kind_names[kind]))
			return kind;
	return PERFMON_ROW_NODE;
}

bool perfmon_row_is_remainder(const struct perfmon_cell *row)
{
	enum perfmon_row_kind kind = perfmon_row_kind(row);

	return kind == PERFMON_ROW_EMPTY_POLLS || kind == PERFMON_ROW_OUTSIDE;
}

static int compare_rows(const void *left, const void *right, void *column)
{
	struct perfmon_cell a = ((const struct perfmon_cell *)left)[*(size_t *)column];
	struct perfmon_cell b = ((const struct perfmon_cell *)right)[*(size_t *)column];
	double x = perfmon_cell_number(a), y = perfmon_cell_number(b);

	if (a.kind == PERFMON_CELL_ABSENT || b.kind == PERFMON_CELL_ABSENT)
		return (a.kind == PERFMON_CELL_ABSENT) - (b.kind == PERFMON_CELL_ABSENT);
	if (isnan(x) || isnan(y))
		return strverscmp(perfmon_cell_text(a), perfmon_cell_text(b));
	return (x < y) - (x > y);
}

void perfmon_table_sort(struct perfmon_table *table, size_t first, size_t count, size_t column)
{
	if (count > 1)
		qsort_r(perfmon_table_row(table, first), count,
			table->column_count * sizeof(struct perfmon_cell), compare_rows, &column);
}
