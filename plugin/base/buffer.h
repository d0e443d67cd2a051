/* A growing run of bytes. Once an allocation fails, it takes no more and says so in `failed`. */
#pragma once

#include "base/common.h"

struct perfmon_buffer {
	char *bytes; /* followed by a NUL, once anything was added */
	size_t length, capacity;
	bool failed;
};

/* These add `size` bytes and return them, or NULL. The second zeroes them. */
char *perfmon_buffer_reserve(struct perfmon_buffer *buffer, size_t size);
void *perfmon_buffer_extend(struct perfmon_buffer *buffer, size_t size);
void perfmon_buffer_add(struct perfmon_buffer *buffer, const void *bytes, size_t size);
void perfmon_buffer_add_text(struct perfmon_buffer *buffer, const char *text);
void perfmon_buffer_add_spaces(struct perfmon_buffer *buffer, size_t count);
/* In LEB128: seven bits to a byte, the lowest first. */
void perfmon_buffer_add_number(struct perfmon_buffer *buffer, uint64_t value);
/* Reads such a number and moves `at` past it. False if it does not end before `end`. */
bool perfmon_take_number(const unsigned char **at, const unsigned char *end, uint64_t *value);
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
