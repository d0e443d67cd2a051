/* Functions and source lines of a dataplane's files, through libdw. */
#pragma once

#include "profile/hotspots.h"

#include <sys/types.h>

/* Start with { .pid = ... }. The files are looked for in that process's own root first. */
struct symbols {
	pid_t pid;
	struct symbol_file *files;
	size_t file_count;
	char source[320];
};

/* The context is a struct symbols. A stripped file gives module and offset. */
perfmon_resolver symbols_resolve;

void symbols_free(struct symbols *symbols);
