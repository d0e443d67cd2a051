/* One ELF file of a process, with its debug information. */
#pragma once

#include <elfutils/libdwfl.h>
#include <stdbool.h>

struct symbol_file {
	const char *path, *build_id; /* the second is "" if it is not known */
	Dwfl_Module *module;	     /* NULL if the code that is mapped cannot be read */
	uint64_t bias;		     /* from the file's own addresses to libdw's */
	time_t modified;

	/* The compilation units by address, once they are needed. */
	bool has_units;
	struct die_ranges {
		struct die_range {
			uint64_t start, end;
			Dwarf_Die die;
			struct die_ranges *functions; /* of a unit, once they are needed */
		} * all;
		size_t count;
	} units;
	void *codes; /* a tree of what has been looked up */
};

/* file.c */

enum {
	BUILD_ID_SIZE = 129
};

/* That of the process's program, in `text`; or NULL. */
const char *program_build_id(pid_t pid, char text[BUILD_ID_SIZE]);

/* Opens the code that the process has mapped, even if another file is at its path by now.
 */
int open_mapped_file(pid_t pid, const struct symbol_file *file, char *found);

/* dwarf.c */

struct source_frame {
	const char *name;  /* perhaps mangled, and NULL for a function that is not inlined */
	const char *owner; /* the class of a C++ function whose name is not mangled, or NULL */
	const char *file, *folder; /* the second is what a relative file starts from */
	int line;
};

enum {
	MOST_INLINED = 64
};

/* The functions that are inlined at an address, the innermost first, and then the one around them.
 */
size_t symbol_file_frames(struct symbol_file *file, uint64_t address,
			  struct source_frame frames[MOST_INLINED]);
void symbol_file_free_units(struct symbol_file *file);

/* elf.c. All addresses are the file's own. */

/* The function that has an address, or NULL. */
const char *symbol_file_symbol(const struct symbol_file *file, uint64_t address);

/* The function that the PLT entry at an address jumps to, or NULL. */
const char *symbol_file_plt_target(const struct symbol_file *file, uint64_t address);

/* The start of the function that has an address, also in a stripped file; else the address. */
uint64_t symbol_file_function_start(const struct symbol_file *file, uint64_t address);
