#include "api/translate.h"

#include "base/text.h"

#include <endian.h>
#include <string.h>

/* Fields that have no word in the CLI, or another one. */
static const struct perfmon_option other_options[] = {
	{ "names", PERFMON_VALUE_TEXT, offsetof(struct perfmon_request, names), NULL, "", NULL },
	{ "event_names", PERFMON_VALUE_TEXT, offsetof(struct perfmon_request, run.events), NULL, "",
	  NULL },
	{ "interval_number", PERFMON_VALUE_COUNT, offsetof(struct perfmon_request, interval_number),
	  NULL, "", NULL },
	{ "no_ports", PERFMON_VALUE_NONE,
	  offsetof(struct perfmon_request, monitor.leaves_ports_alone), NULL, "", NULL },
	{ "file", PERFMON_VALUE_TEXT, offsetof(struct perfmon_request, file), NULL, "", NULL },
	{ 0 },
};

static const char *copy_text(struct perfmon_arena *arena, const char *bytes, size_t size)
{
	char *copy = perfmon_arena_alloc(arena, size + 1);

	return copy ? memcpy(copy, bytes, size) : "";
}

static int read_field(const void *bytes, const struct perfmon_field *field, void *to,
		      struct perfmon_arena *arena, struct perfmon_error *err)
{
	const char *from = (const char *)bytes + field->offset;
	size_t choices = 0;

	switch (field->kind) {
	case PERFMON_FIELD_TEXT:
		*(const char **)to = *from ? copy_text(arena, from, field->size) : NULL;
		break;
	case PERFMON_FIELD_CHOICE:
		while (field->choices[choices])
			choices++;
		if ((uint8_t)*from >= choices)
			return perfmon_fail(err, -EINVAL, "please specify a valid %s: %u is none",
					    field->name, (uint8_t)*from);
		*(const char **)to = *from ? field->choices[(uint8_t)*from] : NULL;
		break;
	case PERFMON_FIELD_REAL:
		memcpy(to, from, sizeof(double));
		break;
	default:
		if (field->size == sizeof(bool))
			*(bool *)to = *from;
		else
			*(uint32_t *)to = (uint32_t)perfmon_field_number(bytes, field);
	}
	return 0;
}

int perfmon_read_request(enum perfmon_message message, const struct perfmon_command *command,
			 const void *bytes, struct perfmon_request *request,
			 struct perfmon_arena *arena, struct perfmon_error *err)
{
	const struct perfmon_message_shape *shape = &perfmon_messages[message];
	int rc = 0;

	for (const struct perfmon_field *field = shape->fields;
	     field < shape->fields + shape->field_count && !rc; field++) {
		const struct perfmon_option *option =
			perfmon_option_named(command->options, field->name)
				?: perfmon_option_named(other_options, field->name);

		if (field->kind == PERFMON_FIELD_LONG_TEXT) {
			request->text = (const char *)bytes + field->offset;
			request->text_length = perfmon_field_number(bytes, field);
		} else if (option) {
			rc = read_field(bytes, field, (char *)request + option->offset, arena, err);
		}
	}
	if (!rc && arena->failed)
		rc = perfmon_fail_memory(err);
	return rc;
}

/* Adds a message whose last field is a long text, or has no variable length if `text` is "". */
static void *add_with_text(struct perfmon_buffer *out, enum perfmon_message message,
			   uint32_t context, const char *text)
{
	struct perfmon_buffer ascii = { 0 };

	perfmon_escape_lines(&ascii, text, PERFMON_ESCAPE_NON_ASCII);
	char *bytes = perfmon_frame_add(out, message, context, ascii.length);

	if (bytes && ascii.length)
		memcpy(bytes + perfmon_messages[message].size, ascii.bytes, ascii.length);
	out->failed |= ascii.failed;
	perfmon_buffer_free(&ascii);
	return bytes;
}

void perfmon_add_reply(struct perfmon_buffer *out, enum perfmon_message reply, uint32_t context,
		       int rc, const char *text, const struct perfmon_table *table)
{
	void *bytes = add_with_text(out, reply, context, text);

	if (!bytes)
		return;
	perfmon_field_store(bytes, perfmon_field_named(reply, "retval"),
			    perfmon_integer((uint32_t)rc));
	for (size_t i = 0; table && i < table->property_count; i++)
		if (perfmon_field_named(reply, table->properties[i].key))
			perfmon_field_store(bytes,
					    perfmon_field_named(reply, table->properties[i].key),
					    table->properties[i].value);
}

static void add_values(const struct perfmon_table *table, const struct perfmon_cell *row,
		       struct perfmon_msg_value *value)
{
	for (size_t i = 0; i < table->column_count; i++) {
		enum perfmon_role role = table->columns[i].role;

		if (role != PERFMON_ROLE_COUNT && role != PERFMON_ROLE_METRIC)
			continue;
		perfmon_copy_text(value->key, sizeof(value->key), table->columns[i].key);
		value->valid = row[i].kind != PERFMON_CELL_ABSENT;
		if (role == PERFMON_ROLE_COUNT) {
			value->count = htobe64(perfmon_cell_integer(row[i]));
			value->packets = htobe64(perfmon_cell_integer(row[i + 1]));
		} else {
			value->kind = PERFMON_API_VALUE_METRIC;
			value->has_error = row[i + 1].kind != PERFMON_CELL_ABSENT;
			value->value = value->valid ? row[i].real : 0;
			value->error = value->has_error ? row[i + 1].real : 0;
		}
		value++;
	}
}

static const char HAS[] = "has_";

static bool is_flag_of_presence(const struct perfmon_field *field)
{
	return !strncmp(field->name, HAS, strlen(HAS));
}

static struct perfmon_cell cell_for(const struct perfmon_row_format *format,
				    const struct perfmon_cell *row, size_t field)
{
	struct perfmon_cell cell = format->columns[field] < 0 ? format->properties[field]
							      : row[format->columns[field]];

	return is_flag_of_presence(&perfmon_messages[format->message].fields[field])
		       ? perfmon_flag(cell.kind)
		       : cell;
}

void *perfmon_add_details(struct perfmon_buffer *out, const struct perfmon_row_format *format,
			  const struct perfmon_table *table, size_t index)
{
	const struct perfmon_message_shape *shape = &perfmon_messages[format->message];
	const struct perfmon_cell *row = perfmon_table_row(table, index);
	size_t last = shape->field_count - 1;
	char *bytes =
		shape->fields[last].kind == PERFMON_FIELD_LONG_TEXT
			? add_with_text(out, format->message, format->context,
					perfmon_cell_text(cell_for(format, row, last)))
			: perfmon_frame_add(out, format->message, format->context,
					    format->value_count * sizeof(struct perfmon_msg_value));

	for (size_t i = 0; bytes && i <= last; i++) {
		struct perfmon_cell cell = cell_for(format, row, i);

		if (cell.kind != PERFMON_CELL_ABSENT)
			perfmon_field_store(bytes, &shape->fields[i], cell);
	}
	if (bytes && format->value_count)
		add_values(table, row, (struct perfmon_msg_value *)(bytes + shape->size));
	return bytes;
}

struct perfmon_row_format perfmon_row_format_for(enum perfmon_message message, uint32_t context,
						 const struct perfmon_table *table)
{
	const struct perfmon_message_shape *shape = &perfmon_messages[message];
	struct perfmon_row_format format = { message, context };

	for (size_t i = 0; i < shape->field_count; i++) {
		const char *key = shape->fields[i].name +
				  (is_flag_of_presence(&shape->fields[i]) ? strlen(HAS) : 0);

		/* Health has one value, which fills both an exact and a fractional field. */
		if (message == PERFMON_MSG_HEALTH_DETAILS && !strcmp(key, "count"))
			key = "value";
		format.columns[i] = perfmon_table_find(table, PERFMON_ROLE_FIELD, key);
		format.properties[i] = perfmon_table_get(table, key);
	}
	for (size_t i = 0; i < table->column_count; i++)
		format.value_count += table->columns[i].role == PERFMON_ROLE_COUNT ||
				      table->columns[i].role == PERFMON_ROLE_METRIC;
	return format;
}
