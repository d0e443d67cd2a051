/* A growing run of bytes. Once an allocation fails, it takes no more and says so in `failed`. */
#pragma once

#include "base/common.h"

#include <string.h>

struct perfmon_buffer {
	char *bytes; /* followed by a NUL, once anything was added */
	size_t length, capacity;
	bool failed;
};

/* The slow path of the next function. */
bool perfmon_buffer_grow(struct perfmon_buffer *buffer, size_t size);

/* Adds `size` bytes and returns them, or NULL. It is inline, since a large table makes millions of
 * calls. */
PERFMON_INLINE char *perfmon_buffer_reserve(struct perfmon_buffer *buffer, size_t size)
{
	if (PERFMON_UNLIKELY(buffer->failed || (buffer->capacity - buffer->length <= size &&
						!perfmon_buffer_grow(buffer, size))))
		return NULL;
	char *room = buffer->bytes + buffer->length;

	buffer->length += size;
	room[size] = '\0';
	return room;
}

static inline void perfmon_buffer_add(struct perfmon_buffer *buffer, const void *bytes, size_t size)
{
	char *room = perfmon_buffer_reserve(buffer, size);

	if (room && size)
		memcpy(room, bytes, size);
}

static inline void perfmon_buffer_add_text(struct perfmon_buffer *buffer, const char *text)
{
	perfmon_buffer_add(buffer, text, strlen(text));
}

/* In LEB128: seven bits to a byte, the lowest first. */
static inline void perfmon_buffer_add_number(struct perfmon_buffer *buffer, uint64_t value)
{
	for (; value > 0x7f; value >>= 7)
		perfmon_buffer_add(buffer, &(unsigned char){ (unsigned char)(value | 0x80) }, 1);
	perfmon_buffer_add(buffer, &(unsigned char){ (unsigned char)value }, 1);
}

/* Reads such a number and moves `at` past it. False if it does not end before `end`. */
static inline bool perfmon_take_number(const unsigned char **at, const unsigned char *end,
				       uint64_t *value)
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

/* Adds `size` zero bytes and returns them, or NULL. */
void *perfmon_buffer_extend(struct perfmon_buffer *buffer, size_t size);
void perfmon_buffer_add_spaces(struct perfmon_buffer *buffer, size_t count);
PERFMON_PRINTF(2)
void perfmon_buffer_printf(struct perfmon_buffer *buffer, const char *format, ...);
/* Adds an item to a list, after `separator` unless it is the first. */
void perfmon_buffer_join(struct perfmon_buffer *buffer, const char *separator, const char *item);
void perfmon_buffer_drop_front(struct perfmon_buffer *buffer, size_t size);
void perfmon_buffer_free(struct perfmon_buffer *buffer);

static inline const char *perfmon_buffer_text(const struct perfmon_buffer *buffer)
{
	return buffer->bytes ? buffer->bytes : "";
}
