/* Many small allocations that are freed together. */
#pragma once

#include "base/common.h"

#include <stdarg.h>

struct perfmon_arena {
	struct perfmon_arena_block *newest;
	bool failed; /* sticky, so that a builder can check once at its end */
};

/* Zeroed memory, or NULL. */
void *perfmon_arena_alloc(struct perfmon_arena *arena, size_t size);

/* These give "" when memory runs out. A NULL text stays NULL. */
const char *perfmon_arena_copy(struct perfmon_arena *arena, const char *text);
PERFMON_PRINTF(2)
const char *perfmon_arena_printf(struct perfmon_arena *arena, const char *format, ...);
const char *perfmon_arena_vprintf(struct perfmon_arena *arena, const char *format,
				  va_list arguments);

void perfmon_arena_free(struct perfmon_arena *arena);

/*
 * Appends a zeroed element to a malloc'ed array that only ever grew by this call, and returns it.
 * Returns NULL, leaving the array as it was, when memory runs out.
 */
void *perfmon_append_sized(void *array_address, size_t *count, size_t size);
#define PERFMON_APPEND(array, count)                                                               \
	((__typeof__(array))perfmon_append_sized(&(array), &(count), sizeof(*(array))))
