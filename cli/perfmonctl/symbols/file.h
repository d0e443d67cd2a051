/* One ELF file of a process, with its debug information. */
#pragma once

#include <elfutils/libdwfl.h>
#include <stdbool.h>

struct symbol_file {
	const char *path;
	Dwfl *session;
	Dwfl_Module *module; /* NULL if the code that is mapped cannot be read */

	/* The compilation units by address, once they are needed. */
	bool has_ranges;
	struct unit_range {
		uint64_t start, end;
		Dwarf_Die *unit;
	} * ranges;
	size_t range_count;
};

/* Opens the file that the process has mapped as `file->path`, even if another is there by now. */
void symbol_file_open(struct symbol_file *file, pid_t pid);
void symbol_file_close(struct symbol_file *file);

/* The compilation unit that has an address, or NULL. */
Dwarf_Die *symbol_file_unit(struct symbol_file *file, uint64_t address);
