#include "api/wire.h"

#include "base/text.h"

#include <endian.h>
#include <math.h>
#include <string.h>

enum {
	LENGTH_AT = 8
};

static uint64_t load(const void *from, size_t size)
{
	uint64_t value = 0;

	for (size_t i = 0; i < size; i++)
		value = value << 8 | ((const uint8_t *)from)[i];
	return value;
}

static void store(void *to, size_t size, uint64_t value)
{
	for (; size; value >>= 8)
		((uint8_t *)to)[--size] = (uint8_t)value;
}

size_t perfmon_frame_length(const char *header)
{
	return load(header + LENGTH_AT, sizeof(uint32_t));
}

/* The last field if it has a variable length, with the size of the count before it. */
static const struct perfmon_field *tail_of(enum perfmon_message message, size_t *count_size)
{
	const struct perfmon_field *last =
		&perfmon_messages[message].fields[perfmon_messages[message].field_count - 1];

	if (last->kind < PERFMON_FIELD_LONG_TEXT)
		return NULL;
	*count_size = last->kind == PERFMON_FIELD_ARRAY ? last[-1].size : sizeof(uint32_t);
	return last;
}

const struct perfmon_field *perfmon_field_named(enum perfmon_message message, const char *name)
{
	for (size_t i = 0; i < perfmon_messages[message].field_count; i++)
		if (!strcmp(perfmon_messages[message].fields[i].name, name))
			return &perfmon_messages[message].fields[i];
	return NULL;
}

uint32_t perfmon_message_context(enum perfmon_message message, const void *bytes)
{
	const struct perfmon_field *field = perfmon_field_named(message, "context");

	return field ? (uint32_t)perfmon_field_number(bytes, field) : 0;
}

void perfmon_message_set_context(enum perfmon_message message, void *bytes, uint32_t context)
{
	const struct perfmon_field *field = perfmon_field_named(message, "context");

	if (field)
		store((char *)bytes + field->offset, field->size, context);
}

void *perfmon_frame_add(struct perfmon_buffer *out, enum perfmon_message message, uint32_t context,
			size_t tail)
{
	size_t size = perfmon_messages[message].size + tail, count_size = 0;
	const struct perfmon_field *last = tail_of(message, &count_size);
	char *frame = perfmon_buffer_extend(out, PERFMON_FRAME_HEADER + size);

	if (!frame)
		return NULL;
	char *bytes = frame + PERFMON_FRAME_HEADER;

	store(frame + LENGTH_AT, sizeof(uint32_t), size);
	store(bytes, sizeof(uint16_t), PERFMON_FIRST_MESSAGE_ID + message);
	perfmon_message_set_context(message, bytes, context);
	if (last)
		store(bytes + last->offset - count_size, count_size, tail / last->size);
	return bytes;
}

size_t perfmon_message_size(enum perfmon_message message, const void *bytes)
{
	size_t count_size = 0;
	const struct perfmon_field *last = tail_of(message, &count_size);

	if (!last)
		return perfmon_messages[message].size;
	return last->offset +
	       last->size * load((const char *)bytes + last->offset - count_size, count_size);
}

bool perfmon_message_is_whole(enum perfmon_message message, const void *bytes, size_t size)
{
	return size >= perfmon_messages[message].size &&
	       size >= perfmon_message_size(message, bytes);
}

uint64_t perfmon_field_number(const void *message, const struct perfmon_field *field)
{
	if (field->kind == PERFMON_FIELD_LONG_TEXT)
		return load((const char *)message + field->offset - sizeof(uint32_t),
			    sizeof(uint32_t));
	return load((const char *)message + field->offset, field->size);
}

static void store_text(char *to, size_t size, const char *text)
{
	struct perfmon_buffer ascii = { 0 };

	if (!perfmon_is_plain_ascii(text)) {
		perfmon_escape(&ascii, text, PERFMON_ESCAPE_NON_ASCII);
		text = perfmon_buffer_text(&ascii);
	}
	perfmon_copy_text(to, size, text);
	perfmon_buffer_free(&ascii);
}

void perfmon_field_store(void *message, const struct perfmon_field *field, struct perfmon_cell cell)
{
	char *to = (char *)message + field->offset;
	double real = perfmon_cell_number(cell);

	if (field->kind == PERFMON_FIELD_NUMBER)
		store(to, field->size, perfmon_cell_integer(cell));
	else if (field->kind == PERFMON_FIELD_REAL && !isnan(real))
		memcpy(to, &real, sizeof(real));
	else if (field->kind == PERFMON_FIELD_TEXT)
		store_text(to, field->size, perfmon_cell_text(cell));
	for (uint8_t i = 0; field->kind == PERFMON_FIELD_CHOICE && field->choices[i]; i++)
		if (!strcmp(field->choices[i], perfmon_cell_text(cell)))
			*to = (char)i;
}
