#include "cli/perfmonctl/render/render.h"

enum {
	SIGNIFICANT_DIGITS = 12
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

static json_t *cell_to_json(struct perfmon_cell cell)
{
	switch (cell.kind) {
	case PERFMON_CELL_INTEGER:
		return cell.integer > INT64_MAX ? json_real((double)cell.integer)
						: json_integer((json_int_t)cell.integer);
	case PERFMON_CELL_REAL:
		return json_real(cell.real);
	case PERFMON_CELL_TEXT:
		return json_string_nocheck(cell.text);
	case PERFMON_CELL_FLAG:
		return json_boolean(cell.integer);
	default:
		return json_null();
	}
}

/* Returns non-zero on failure, as jansson does. */
static int add_row(json_t *rows, const struct perfmon_table *table,
		   const struct perfmon_cell *cells)
{
	json_t *sections[PERFMON_ROLE_DISPLAY] = { [PERFMON_ROLE_FIELD] = json_object() };
	int failed = json_array_append_new(rows, sections[PERFMON_ROLE_FIELD]);

	for (size_t i = 0; i < table->column_count && !failed; i++) {
		enum perfmon_role role = table->columns[i].role;

		/* An error exists only where sampling made one. */
		if (role == PERFMON_ROLE_DISPLAY || (role == PERFMON_ROLE_ERROR && !cells[i].kind))
			continue;
		if (!sections[role]) {
			sections[role] = json_object();
			failed = json_object_set_new_nocheck(sections[PERFMON_ROLE_FIELD],
							     json_section(role), sections[role]);
		}
		if (!failed)
			failed = json_object_set_new_nocheck(sections[role], table->columns[i].key,
							     cell_to_json(cells[i]));
	}
	return failed;
}

static int describe_columns(json_t *root, const struct perfmon_table *table)
{
	json_t *bundles = json_array(), *columns = json_array();
	int failed = json_object_set_new(root, "bundles", bundles) |
		     json_object_set_new(root, "columns", columns);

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
	return failed;
}

json_t *table_to_json(const struct perfmon_table *table)
{
	bool by_thread = table->layout == PERFMON_LAYOUT_THREADS;
	json_t *root = json_pack("{s:i}", "schema", RUN_SCHEMA), *rows = json_array(),
	       *remainder = json_array(), *notes = json_array();
	int failed = 0;

	for (size_t i = 0; i < table->property_count; i++)
		failed |= json_object_set_new(root, table->properties[i].key,
					      cell_to_json(table->properties[i].value));
	for (size_t i = 0; i < table->row_count && !failed; i++)
		failed = add_row(by_thread && perfmon_row_is_remainder(perfmon_table_row(table, i))
					 ? remainder
					 : rows,
				 table, perfmon_table_row(table, i));
	for (size_t i = 0; i < table->note_count; i++)
		failed |= json_array_append_new(notes, json_string(table->notes[i]));
	failed |= json_object_set_new(root, "rows", rows);
	if (by_thread)
		failed |= json_object_set(root, "remainder", remainder) |
			  describe_columns(root, table);
	failed |= json_object_set_new(root, "notes", notes);
	json_decref(remainder);
	if (!failed)
		return root;
	json_decref(root);
	return NULL;
}

static int append(const char *bytes, size_t size, void *out)
{
	perfmon_buffer_add(out, bytes, size);
	return 0;
}

void write_json(struct perfmon_buffer *out, const json_t *json)
{
	/* ASCII only, so that no character of a name can act on a terminal. */
	out->failed |= !json || json_dump_callback(json, append, out,
						   JSON_ENSURE_ASCII |
							   JSON_REAL_PRECISION(SIGNIFICANT_DIGITS));
	perfmon_buffer_add_text(out, "\n");
}

void render_json(struct perfmon_buffer *out, const struct perfmon_table *table)
{
	json_t *json = table_to_json(table);

	write_json(out, json);
	json_decref(json);
}
