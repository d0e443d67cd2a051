#include "base/buffer.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

bool perfmon_buffer_grow(struct perfmon_buffer *buffer, size_t size)
{
	size_t capacity = PERFMON_MAX(2 * buffer->capacity, buffer->length + size + 256);
	char *bytes = realloc(buffer->bytes, capacity);

	buffer->failed = !bytes;
	if (!bytes)
		return false;
	buffer->bytes = bytes;
	buffer->capacity = capacity;
	return true;
}

void *perfmon_buffer_extend(struct perfmon_buffer *buffer, size_t size)
{
	char *room = perfmon_buffer_reserve(buffer, size);

	return room ? memset(room, 0, size) : NULL;
}

void perfmon_buffer_add_spaces(struct perfmon_buffer *buffer, size_t count)
{
	char *room = perfmon_buffer_reserve(buffer, count);

	if (room)
		memset(room, ' ', count);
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
