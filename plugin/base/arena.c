#include "base/arena.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
	BLOCK_BYTES = 8192,
	ALIGNMENT = 8
};

struct perfmon_arena_block {
	struct perfmon_arena_block *older;
	size_t used, size;
	char bytes[];
};

void *perfmon_arena_alloc(struct perfmon_arena *arena, size_t size)
{
	struct perfmon_arena_block *block = arena->newest;

	size = (size + ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT;
	if (!block || block->size - block->used < size) {
		size_t room = PERFMON_MAX(size, (size_t)BLOCK_BYTES);

		block = calloc(1, sizeof(*block) + room);
		if (!block) {
			arena->failed = true;
			return NULL;
		}
		block->older = arena->newest;
		block->size = room;
		arena->newest = block;
	}
	block->used += size;
	return block->bytes + block->used - size;
}

const char *perfmon_arena_copy(struct perfmon_arena *arena, const char *text)
{
	if (!text)
		return NULL;
	size_t size = strlen(text) + 1;
	char *copy = perfmon_arena_alloc(arena, size);

	return copy ? memcpy(copy, text, size) : "";
}

const char *perfmon_arena_vprintf(struct perfmon_arena *arena, const char *format,
				  va_list arguments)
{
	va_list again;

	va_copy(again, arguments);
	size_t size = (size_t)vsnprintf(NULL, 0, format, arguments) + 1;
	char *text = perfmon_arena_alloc(arena, size);

	if (text)
		vsnprintf(text, size, format, again);
	va_end(again);
	return text ? text : "";
}

const char *perfmon_arena_printf(struct perfmon_arena *arena, const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	const char *text = perfmon_arena_vprintf(arena, format, arguments);

	va_end(arguments);
	return text;
}

void perfmon_arena_free(struct perfmon_arena *arena)
{
	while (arena->newest) {
		struct perfmon_arena_block *block = arena->newest;

		arena->newest = block->older;
		free(block);
	}
}

void *perfmon_append_sized(void *array_address, size_t *count, size_t size)
{
	char *array;

	memcpy(&array, array_address, sizeof(array));
	/* The capacity is implied: the next power of two. */
	if ((*count & (*count - 1)) == 0) {
		array = reallocarray(array, *count ? 2 * *count : 1, size);
		if (!array)
			return NULL;
		memcpy(array_address, &array, sizeof(array));
	}
	return memset(array + (*count)++ * size, 0, size);
}
