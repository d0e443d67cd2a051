/* Functions and source lines of a dataplane's files, through libdw. */
#pragma once

#include "cli/perfmonctl/symbols/file.h"
#include "profile/hotspots.h"

/* Start with { .pid = ... }. The files are looked for in that process's own root first. */
struct symbols {
	pid_t pid;
	Dwfl *session;
	Dwfl_Callbacks callbacks;
	char *debug_folders;
	struct symbol_file **files;
	size_t file_count;
	struct perfmon_arena arena;
};

/* What is at one address. */
struct code {
	uint64_t address;
	const struct symbol_file *file;
	struct perfmon_location location; /* a stripped function is named by its start */
	bool has_name;
	bool is_users; /* the line is in no library, nor in a library's header */
	size_t inlined_count;
	const char *inlined[]; /* the innermost first */
};

/* These two return NULL only if memory runs out. */
struct symbol_file *symbols_file(struct symbols *symbols, const char *path, const char *build_id);
const struct code *symbols_code(struct symbols *symbols, struct symbol_file *file,
				uint64_t address);

/* The same for an address of libdw's session. NULL if it is in no file. */
const struct code *symbols_code_in_session(struct symbols *symbols, uint64_t address);

/* Where a table has a module and an address, this names the function and the line. */
void symbols_fill_in(struct perfmon_table *table, pid_t pid);

/* A note for each file that could not be read. */
void symbols_note_missing(const struct symbols *symbols, struct perfmon_table *table);

void symbols_free(struct symbols *symbols);
