/* Functions and source lines of a dataplane's files, through libdw. */
#pragma once

#include "profile/hotspots.h"

#include <sys/types.h>

/* Start with { .pid = ... }. The files are looked for in that process's own root first. */
struct symbols {
	pid_t pid;
	struct symbol_file *files;
	size_t file_count;
	char function[1024], source[320];
};

/* The context is a struct symbols. A stripped file gives module and offset. */
perfmon_resolver symbols_resolve;

/* Where a table has a module and an address, this names the function and the line. */
void symbols_fill_in(struct perfmon_table *table, pid_t pid);

void symbols_free(struct symbols *symbols);
