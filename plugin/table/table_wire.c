/*
 * A table as bytes: LEB128 numbers, little-endian doubles, and texts as a length (0 for none)
 * and that many bytes, the last a NUL.
 */
#include "table/table.h"

#include <endian.h>
#include <string.h>

enum {
	WIRE_VERSION = 2,
	MOST_DECIMALS = 17,
	MOST_COLUMNS = 16384
};

struct reader {
	const unsigned char *at, *end;
	bool broken;
};

static void put_text(struct perfmon_buffer *out, const char *text)
{
	size_t size = text ? strlen(text) + 1 : 0;

	perfmon_buffer_add_number(out, size);
	perfmon_buffer_add(out, text, size);
}

static void put_cell(struct perfmon_buffer *out, struct perfmon_cell cell)
{
	perfmon_buffer_add_number(out, cell.kind);
	if (cell.kind == PERFMON_CELL_TEXT)
		put_text(out, cell.text);
	else if (cell.kind == PERFMON_CELL_REAL)
		perfmon_buffer_add(out, &(uint64_t){ htole64(cell.integer) }, sizeof(uint64_t));
	else if (cell.kind != PERFMON_CELL_ABSENT)
		perfmon_buffer_add_number(out, cell.integer);
}

void perfmon_table_encode(struct perfmon_buffer *out, const struct perfmon_table *table)
{
	perfmon_buffer_add_number(out, WIRE_VERSION);
	perfmon_buffer_add_number(out, table->rest != NULL);
	perfmon_buffer_add_number(out, table->layout);
	perfmon_buffer_add_number(out, table->part_count);
	for (size_t i = 0; i < table->part_count; i++) {
		put_text(out, table->parts[i].name);
		put_text(out, table->parts[i].title);
		put_text(out, table->parts[i].legend);
		perfmon_buffer_add_number(out, table->parts[i].shows_remainder);
	}
	perfmon_buffer_add_number(out, table->column_count);
	for (size_t i = 0; i < table->column_count; i++) {
		const struct perfmon_column *column = &table->columns[i];

		put_text(out, column->key);
		put_text(out, column->header);
		put_text(out, column->unit);
		put_text(out, column->help);
		perfmon_buffer_add_number(out, column->role);
		perfmon_buffer_add_number(out, column->part);
		perfmon_buffer_add_number(out, column->decimals);
		perfmon_buffer_add_number(out, column->cost);
		perfmon_buffer_add_number(out, column->stacked);
	}
	perfmon_buffer_add_number(out, table->property_count);
	for (size_t i = 0; i < table->property_count; i++) {
		put_text(out, table->properties[i].key);
		put_cell(out, table->properties[i].value);
	}
	perfmon_buffer_add_number(out, table->note_count);
	for (size_t i = 0; i < table->note_count; i++)
		put_text(out, table->notes[i]);
	perfmon_buffer_add_number(out, table->row_count);
	for (size_t i = 0; i < table->row_count * table->column_count; i++)
		put_cell(out, table->cells[i]);
}

static uint64_t get_number(struct reader *in, uint64_t most)
{
	uint64_t value;

	if (perfmon_take_number(&in->at, in->end, &value) && value <= most)
		return value;
	in->broken = true;
	return 0;
}

/* Nothing takes less than a byte, so no honest count exceeds the bytes that are left. */
static size_t get_count(struct reader *in)
{
	return get_number(in, (uint64_t)(in->end - in->at));
}

static const char *get_text(struct reader *in)
{
	size_t size = get_count(in);

	if (size > (size_t)(in->end - in->at) || (size && in->at[size - 1]))
		in->broken = true;
	if (in->broken || !size)
		return NULL;
	in->at += size;
	return (const char *)in->at - size;
}

static const char *get_required_text(struct reader *in)
{
	const char *text = get_text(in);

	in->broken |= !text;
	return text ? text : "";
}

static struct perfmon_cell get_cell(struct reader *in, struct perfmon_table *table)
{
	struct perfmon_cell cell = { .kind = get_number(in, PERFMON_CELL_FLAG) };

	if (cell.kind == PERFMON_CELL_TEXT)
		return perfmon_text_cell(table, get_text(in));
	if (cell.kind == PERFMON_CELL_REAL) {
		in->broken |= in->end - in->at < (ptrdiff_t)sizeof(cell.integer);
		if (in->broken)
			return perfmon_absent();
		memcpy(&cell.integer, in->at, sizeof(cell.integer));
		in->at += sizeof(cell.integer);
		cell.integer = le64toh(cell.integer);
		return perfmon_real(cell.real);
	}
	if (cell.kind != PERFMON_CELL_ABSENT)
		cell.integer = get_number(in, UINT64_MAX);
	return cell;
}

static void get_heading(struct reader *in, struct perfmon_table *table)
{
	table->layout = get_number(in, PERFMON_LAYOUT_THREADS);
	for (size_t left = get_number(in, UINT8_MAX); left && !in->broken; left--) {
		struct perfmon_part part;

		part.name = get_required_text(in);
		part.title = get_text(in);
		part.legend = get_text(in);
		part.shows_remainder = get_number(in, 1);
		perfmon_table_add_part(table, part);
	}
	for (size_t left = get_number(in, MOST_COLUMNS); left && !in->broken; left--) {
		struct perfmon_column column;

		column.key = get_required_text(in);
		column.header = get_text(in);
		column.unit = get_text(in);
		column.help = get_text(in);
		column.role = get_number(in, PERFMON_ROLE_DISPLAY);
		column.part =
			(uint8_t)get_number(in, table->part_count ? table->part_count - 1 : 0);
		column.decimals = (uint8_t)get_number(in, MOST_DECIMALS);
		column.cost = get_number(in, 1);
		column.stacked = get_number(in, 1);
		perfmon_table_add_column(table, column);
	}
}

/* What renderers take for granted. */
static bool well_formed(const struct perfmon_table *table)
{
	const struct perfmon_column *columns = table->columns;

	for (size_t i = 0; i < table->column_count; i++) {
		size_t followers = columns[i].role == PERFMON_ROLE_COUNT
					   ? 2
					   : columns[i].role == PERFMON_ROLE_METRIC;

		if (i + followers >= table->column_count ||
		    (columns[i].role != PERFMON_ROLE_FIELD &&
		     columns[i].role != PERFMON_ROLE_DISPLAY && !table->part_count))
			return false;
	}
	return table->layout != PERFMON_LAYOUT_THREADS ||
	       table->column_count > PERFMON_COLUMN_PROBLEM;
}

int perfmon_table_decode(struct perfmon_table *table, const void *bytes, size_t size,
			 struct perfmon_error *err)
{
	struct reader in = { bytes, (const unsigned char *)bytes + size, false };

	if (get_number(&in, UINT64_MAX) != WIRE_VERSION)
		return perfmon_fail(
			err, -EPROTO,
			"the plugin is of another release; use the perfmonctl that came with it");
	int more = (int)get_number(&in, 1);
	/* Each page repeats the heading. */
	struct perfmon_table repeated = { 0 }, *heading = table->column_count ? &repeated : table;

	get_heading(&in, heading);
	for (size_t left = get_count(&in); left && !in.broken; left--) {
		const char *key = get_required_text(&in);

		perfmon_table_set(heading, key, get_cell(&in, heading));
	}
	in.broken |= heading->column_count != table->column_count;
	perfmon_table_free(&repeated);
	for (size_t left = get_count(&in); left && !in.broken; left--)
		perfmon_table_note(table, "%s", get_required_text(&in));
	for (size_t left = get_count(&in); left && !in.broken; left--) {
		struct perfmon_cell *row = perfmon_table_add_row(table);

		for (size_t i = 0; row && i < table->column_count; i++)
			row[i] = get_cell(&in, table);
	}
	if (perfmon_table_failed(table))
		return perfmon_fail_memory(err);
	if (in.broken || !well_formed(table))
		return perfmon_fail(err, -EPROTO, "the plugin sent a damaged table");
	return more;
}
