/* A table is written straight out, since a tree of its cells would take ten times as long. */
#include "base/text.h"
#include "cli/perfmonctl/render/render.h"

#include <stdlib.h>
#include <string.h>

enum {
	SIGNIFICANT_DIGITS = 12,
	PIECE_BYTES = 60 << 10
};

const char *json_section(enum perfmon_role role)
{
	static const char *const sections[PERFMON_ROLE_DISPLAY + 1] = {
		[PERFMON_ROLE_COUNT] = "counts",
		[PERFMON_ROLE_COUNT_PACKETS] = "measured_packets",
		[PERFMON_ROLE_COUNT_CALLS] = "measured_calls",
		[PERFMON_ROLE_METRIC] = "metrics",
		[PERFMON_ROLE_ERROR] = "errors",
		[PERFMON_ROLE_COVERAGE] = "bundle_coverage",
	};

	return sections[role];
}

static int append(const char *bytes, size_t size, void *out)
{
	perfmon_buffer_add(out, bytes, size);
	return 0;
}

void add_json(struct perfmon_buffer *out, const json_t *json)
{
	/* ASCII only, so that no character of a name can act on a terminal. */
	out->failed |= !json || json_dump_callback(json, append, out,
						   JSON_ENSURE_ASCII | JSON_ENCODE_ANY |
							   JSON_REAL_PRECISION(SIGNIFICANT_DIGITS));
}

void write_json(struct perfmon_buffer *out, const json_t *json)
{
	add_json(out, json);
	perfmon_buffer_add_text(out, "\n");
}

static void add_new(struct perfmon_buffer *out, json_t *json)
{
	add_json(out, json);
	json_decref(json);
}

static void add_string(struct perfmon_buffer *out, const char *text)
{
	if (!perfmon_is_plain_ascii(text) || strchr(text, '"') || strchr(text, '\\')) {
		add_new(out, json_string(text));
		return;
	}
	perfmon_buffer_add(out, "\"", 1);
	perfmon_buffer_add_text(out, text);
	perfmon_buffer_add(out, "\"", 1);
}

static void add_cell(struct perfmon_buffer *out, struct perfmon_cell cell)
{
	size_t start = out->length;

	/* A reader may have no integers of more than 63 bits. */
	if (cell.kind == PERFMON_CELL_INTEGER && cell.integer > INT64_MAX)
		cell = perfmon_real((double)cell.integer);
	if (cell.kind == PERFMON_CELL_INTEGER) {
		perfmon_format_integer(out, cell.integer);
	} else if (cell.kind == PERFMON_CELL_REAL) {
		perfmon_format_precise(out, cell.real);
		while (start < out->length && out->bytes[start] != '.' && out->bytes[start] != 'e')
			start++;
		if (start == out->length)
			perfmon_buffer_add_text(out, ".0");
	} else if (cell.kind == PERFMON_CELL_TEXT) {
		add_string(out, cell.text);
	} else {
		perfmon_buffer_add_text(out, !cell.kind ? "null" : cell.integer ? "true" : "false");
	}
}

void add_json_key(struct perfmon_buffer *out, const char *key)
{
	if (out->length && out->bytes[out->length - 1] != '{')
		perfmon_buffer_add_text(out, ", ");
	add_string(out, key);
	perfmon_buffer_add_text(out, ": ");
}

/* A column in the order of a row's JSON, with its key written out once for all rows. */
struct member {
	size_t column;
	enum perfmon_role role;
	struct perfmon_buffer key;
};

static void add_row(struct perfmon_buffer *out, const struct member *members, size_t count,
		    const struct perfmon_cell *cells)
{
	enum perfmon_role open = PERFMON_ROLE_FIELD;
	bool is_first = true;

	perfmon_buffer_add(out, "{", 1);
	for (const struct member *member = members; member < members + count; member++) {
		/* An error exists only where sampling made one. */
		if (member->role == PERFMON_ROLE_ERROR && !cells[member->column].kind)
			continue;
		if (member->role != open) {
			perfmon_buffer_add(out, "}", open != PERFMON_ROLE_FIELD);
			perfmon_buffer_add_text(out, ", \"");
			perfmon_buffer_add_text(out, json_section(member->role));
			perfmon_buffer_add_text(out, "\": {");
			open = member->role;
			is_first = true;
		}
		size_t skipped = is_first ? strlen(", ") : 0;

		perfmon_buffer_add(out, member->key.bytes + skipped, member->key.length - skipped);
		add_cell(out, cells[member->column]);
		is_first = false;
	}
	perfmon_buffer_add(out, "}}", open == PERFMON_ROLE_FIELD ? 1 : 2);
}

static size_t list_members(const struct perfmon_table *table, column_filter *wanted,
			   struct member *members)
{
	static const enum perfmon_role order[] = {
		PERFMON_ROLE_FIELD,   PERFMON_ROLE_METRIC,	  PERFMON_ROLE_ERROR,
		PERFMON_ROLE_COUNT,   PERFMON_ROLE_COUNT_PACKETS, PERFMON_ROLE_COUNT_CALLS,
		PERFMON_ROLE_COVERAGE
	};
	size_t count = 0;

	for (const enum perfmon_role *role = order; role < order + PERFMON_COUNT_OF(order);
	     role++) {
		for (size_t i = 0; i < table->column_count; i++) {
			if (table->columns[i].role != *role ||
			    (wanted && !wanted(&table->columns[i])))
				continue;
			members[count] = (struct member){ i, *role };
			perfmon_buffer_add_text(&members[count].key, ", ");
			add_string(&members[count].key, table->columns[i].key);
			perfmon_buffer_add_text(&members[count++].key, ": ");
		}
	}
	return count;
}

static void add_rows(struct perfmon_buffer *out, const struct perfmon_table *table,
		     column_filter *wanted, bool of_remainder, FILE *sink)
{
	struct member *members = calloc(table->column_count + 1, sizeof(*members));
	size_t count = members ? list_members(table, wanted, members) : 0, written = 0;

	out->failed |= !members;
	for (size_t i = 0; i < count; i++)
		out->failed |= members[i].key.failed;
	perfmon_buffer_add_text(out, "[");
	for (size_t i = 0; i < table->row_count && !out->failed; i++) {
		const struct perfmon_cell *row = perfmon_table_row(table, i);

		if (table->layout == PERFMON_LAYOUT_THREADS &&
		    perfmon_row_is_remainder(row) != of_remainder)
			continue;
		perfmon_buffer_add_text(out, written++ ? ", " : "");
		add_row(out, members, count, row);
		if (sink && out->length > PIECE_BYTES && !out->failed) {
			fwrite(out->bytes, 1, out->length, sink);
			out->length = 0;
		}
	}
	perfmon_buffer_add_text(out, "]");
	while (count)
		perfmon_buffer_free(&members[--count].key);
	free(members);
}

void add_json_rows(struct perfmon_buffer *out, const struct perfmon_table *table,
		   column_filter *wanted)
{
	add_rows(out, table, wanted, false, NULL);
}

static void describe_columns(struct perfmon_buffer *out, const struct perfmon_table *table)
{
	json_t *bundles = json_array(), *columns = json_array();
	int failed = 0;

	for (size_t i = 0; i < table->part_count && !failed; i++)
		failed = json_array_append_new(bundles, json_pack("{s:s, s:s?, s:s?}", "name",
								  table->parts[i].name, "title",
								  table->parts[i].title, "legend",
								  table->parts[i].legend));
	for (size_t i = 0; i < table->column_count && !failed; i++) {
		const struct perfmon_column *column = &table->columns[i];

		if (column->role == PERFMON_ROLE_METRIC)
			failed = json_array_append_new(
				columns,
				json_pack("{s:s, s:s, s:s?, s:s?, s:s?, s:i, s:b, s:b}", "key",
					  column->key, "bundle", table->parts[column->part].name,
					  "header", column->header, "unit", column->unit, "help",
					  column->help, "decimals", column->decimals, "cost",
					  column->cost, "stacked", column->stacked));
	}
	out->failed |= failed != 0;
	add_json_key(out, "bundles");
	add_new(out, bundles);
	add_json_key(out, "columns");
	add_new(out, columns);
}

static void add_members(struct perfmon_buffer *out, const struct perfmon_table *table, FILE *sink)
{
	add_json_key(out, "schema");
	perfmon_format_integer(out, RUN_SCHEMA);
	for (size_t i = 0; i < table->property_count; i++) {
		add_json_key(out, table->properties[i].key);
		add_cell(out, table->properties[i].value);
	}
	add_json_key(out, "rows");
	add_rows(out, table, NULL, false, sink);
	if (table->layout == PERFMON_LAYOUT_THREADS) {
		add_json_key(out, "remainder");
		add_rows(out, table, NULL, true, sink);
		describe_columns(out, table);
	}
	add_json_key(out, "notes");
	perfmon_buffer_add_text(out, "[");
	for (size_t i = 0; i < table->note_count; i++) {
		perfmon_buffer_add_text(out, i ? ", " : "");
		add_string(out, table->notes[i]);
	}
	perfmon_buffer_add_text(out, "]");
}

void add_json_members(struct perfmon_buffer *out, const struct perfmon_table *table)
{
	add_members(out, table, NULL);
}

void render_json(struct perfmon_buffer *out, const struct perfmon_table *table, FILE *sink)
{
	perfmon_buffer_add_text(out, "{");
	add_members(out, table, sink);
	perfmon_buffer_add_text(out, "}\n");
}

json_t *table_to_json(const struct perfmon_table *table)
{
	struct perfmon_buffer text = { 0 };

	render_json(&text, table, NULL);
	json_t *json = text.failed ? NULL : json_loadb(text.bytes, text.length, 0, NULL);

	perfmon_buffer_free(&text);
	return json;
}
