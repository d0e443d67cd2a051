/* The files whose code is loaded, to turn an address into a file and an offset. */
#pragma once

#include "base/arena.h"

enum {
	PERFMON_NO_MODULE = UINT16_MAX
};

/* What the kernel puts after the path of a mapped file that has been removed or replaced. */
#define PERFMON_DELETED " (deleted)"

struct perfmon_module {
	const char *path;
	uintptr_t base, start, end; /* start..end is its code */
	bool ours;
};

/* Start with { 0 }. */
struct perfmon_modules {
	struct perfmon_module *all;
	size_t count;
	struct perfmon_arena arena;
};

/* Adds the files that are loaded now. */
void perfmon_modules_find(struct perfmon_modules *modules);

/* An index, or PERFMON_NO_MODULE. */
size_t perfmon_module_at(const struct perfmon_modules *modules, uint64_t address);

void perfmon_modules_free(struct perfmon_modules *modules);
