#include "base/buffer.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

char *perfmon_buffer_reserve(struct perfmon_buffer *buffer, size_t size)
{
	if (buffer->failed)
		return NULL;
	if (buffer->capacity - buffer->length <= size) {
		size_t capacity = PERFMON_MAX(2 * buffer->capacity, buffer->length + size + 256);
		char *bytes = realloc(buffer->bytes, capacity);

		if (!bytes) {
			buffer->failed = true;
			return NULL;
		}
		buffer->bytes = bytes;
		buffer->capacity = capacity;
	}
	buffer->length += size;
	buffer->bytes[buffer->length] = '\0';
	return buffer->bytes + buffer->length - size;
}

void *perfmon_buffer_extend(struct perfmon_buffer *buffer, size_t size)
{
	char *room = perfmon_buffer_reserve(buffer, size);

	return room ? memset(room, 0, size) : NULL;
}

void perfmon_buffer_add(struct perfmon_buffer *buffer, const void *bytes, size_t size)
{
	char *room = perfmon_buffer_reserve(buffer, size);

	if (room && size)
		memcpy(room, bytes, size);
}

void perfmon_buffer_add_text(struct perfmon_buffer *buffer, const char *text)
{
	perfmon_buffer_add(buffer, text, strlen(text));
}

void perfmon_buffer_add_spaces(struct perfmon_buffer *buffer, size_t count)
{
	char *room = perfmon_buffer_reserve(buffer, count);

	if (room)
		memset(room, ' ', count);
}

void perfmon_buffer_add_number(struct perfmon_buffer *buffer, uint64_t value)
{
	unsigned char bytes[10];
	size_t length = 0;

	for (; value > 0x7f; value >>= 7)
		bytes[length++] = (unsigned char)(value | 0x80);
	bytes[length++] = (unsigned char)value;
	perfmon_buffer_add(buffer, bytes, length);
}

bool perfmon_take_number(const unsigned char **at, const unsigned char *end, uint64_t *value)
{
	*value = 0;
	for (unsigned shift = 0; shift < 64 && *at < end; shift += 7) {
		unsigned char byte = *(*at)++;

		*value |= (uint64_t)(byte & 0x7f) << shift;
		if (!(byte & 0x80))
			return true;
	}
	return false;
}

void perfmon_buffer_printf(struct perfmon_buffer *buffer, const char *format, ...)
{
	char short_text[256];
	va_list arguments;

	va_start(arguments, format);
	size_t length = (size_t)vsnprintf(short_text, sizeof(short_text), format, arguments);

	va_end(arguments);
	char *room = perfmon_buffer_reserve(buffer, length);

	if (room && length < sizeof(short_text)) {
		memcpy(room, short_text, length);
	} else if (room) {
		va_start(arguments, format);
		vsnprintf(room, length + 1, format, arguments);
		va_end(arguments);
	}
}

void perfmon_buffer_join(struct perfmon_buffer *buffer, const char *separator, const char *item)
{
	if (buffer->length)
		perfmon_buffer_add_text(buffer, separator);
	perfmon_buffer_add_text(buffer, item);
}

void perfmon_buffer_drop_front(struct perfmon_buffer *buffer, size_t size)
{
	if (!size)
		return;
	buffer->length -= size;
	memmove(buffer->bytes, buffer->bytes + size, buffer->length + 1);
}

void perfmon_buffer_free(struct perfmon_buffer *buffer)
{
	free(buffer->bytes);
	*buffer = (struct perfmon_buffer){ 0 };
}
