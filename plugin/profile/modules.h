/* The files whose code is loaded, to turn an address into a file and an offset. */
#pragma once

#include "base/arena.h"

#include <string.h>

enum {
	PERFMON_NO_MODULE = 4094
};

/* What the kernel puts after the path of a mapped file that has been removed or replaced. */
#define PERFMON_DELETED " (deleted)"

struct perfmon_module {
	const char *path, *build_id; /* the second is in hexadecimal, or "" */
	uintptr_t base, start, end;  /* start..end is its code */
};

/* Start with { 0 }. A file that has been unloaded keeps its index. */
struct perfmon_modules {
	struct perfmon_module *all;
	size_t count;
	uint16_t *loaded; /* indexes, by address */
	size_t loaded_count;
	unsigned long long changes; /* the loader's count of them, when we last looked */
	struct perfmon_arena arena;
};

/* Catches up with the files that are loaded now. */
void perfmon_modules_find(struct perfmon_modules *modules);

/* An index, or PERFMON_NO_MODULE. */
size_t perfmon_module_at(const struct perfmon_modules *modules, uint64_t address);

void perfmon_modules_free(struct perfmon_modules *modules);

static inline bool perfmon_module_is_ours(const char *path)
{
	return strstr(path, "/libperfmon") || strstr(path, ":libperfmon") ||
	       strstr(path, "/perfmon_plugin.so");
}
