#include "cli/perfmonctl/symbols/file.h"

#include "cli/perfmonctl/process/process.h"
#include "profile/modules.h"

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static int open_plain_file(const char *path)
{
	struct stat about;

	return !stat(path, &about) && S_ISREG(about.st_mode) ? open(path, O_RDONLY | O_CLOEXEC)
							     : -1;
}

static bool is_deleted(const char *mapped, const char *path)
{
	return !strncmp(mapped, path, strlen(path)) &&
	       !strcmp(mapped + strlen(path), PERFMON_DELETED);
}

/* Root can open any mapping, and the process's user only the program's own. */
static int open_deleted(pid_t pid, const struct mapping *mapping)
{
	char link[96], program[PATH_MAX] = "";

	snprintf(link, sizeof(link), "/proc/%d/map_files/%lx-%lx", pid, mapping->start,
		 mapping->end);
	int fd = open_plain_file(link);

	snprintf(link, sizeof(link), "/proc/%d/exe", pid);
	if (fd < 0 && readlink(link, program, sizeof(program) - 1) > 0 &&
	    !strcmp(program, mapping->path))
		fd = open_plain_file(link);
	return fd;
}

static int open_mapped(pid_t pid, const char *path, const char *found)
{
	const struct mapping *deleted = NULL;
	struct perfmon_error ignored;
	struct process process = { pid, .memory = -1 };

	process_refresh(&process, &ignored);
	for (size_t i = 0; i < process.mapping_count && !deleted; i++)
		deleted = is_deleted(process.mappings[i].path, path) ? &process.mappings[i] : NULL;
	int fd = deleted ? open_deleted(pid, deleted) : open_plain_file(found);

	process_close(&process);
	return fd;
}

void symbol_file_open(struct symbol_file *file, pid_t pid)
{
	/* These take separate debug information only if its build ID or checksum is the file's. */
	static const Dwfl_Callbacks callbacks = { .find_elf = dwfl_build_id_find_elf,
						  .find_debuginfo = dwfl_standard_find_debuginfo,
						  .section_address = dwfl_offline_section_address };
	char in_its_root[PATH_MAX];

	snprintf(in_its_root, sizeof(in_its_root), "/proc/%d/root%s", pid, file->path);
	const char *found = access(in_its_root, F_OK) ? file->path : in_its_root;
	int fd = open_mapped(pid, file->path, found);

	if (fd < 0)
		return;
	file->session = dwfl_begin(&callbacks);
	if (file->session) {
		file->module = dwfl_report_elf(file->session, file->path, found, fd, 0, true);
		dwfl_report_end(file->session, NULL, NULL);
	}
	if (!file->module)
		close(fd);
}

void symbol_file_close(struct symbol_file *file)
{
	dwfl_end(file->session);
	free(file->ranges);
}

/* libdw would look in .debug_aranges, which clang does not write. */
static void read_ranges(struct symbol_file *file)
{
	Dwarf_Addr bias, base, start, end;

	file->has_ranges = true;
	for (Dwarf_Die *unit = NULL; (unit = dwfl_module_nextcu(file->module, unit, &bias));) {
		for (ptrdiff_t at = 0; (at = dwarf_ranges(unit, at, &base, &start, &end)) > 0;) {
			/* The linker moves code that it has dropped to address 0. */
			struct unit_range *range =
				start ? PERFMON_APPEND(file->ranges, file->range_count) : NULL;

			if (range)
				*range = (struct unit_range){ start, end, unit };
		}
	}
}

Dwarf_Die *symbol_file_unit(struct symbol_file *file, uint64_t address)
{
	if (!file->has_ranges)
		read_ranges(file);
	for (size_t i = 0; i < file->range_count; i++)
		if (address >= file->ranges[i].start && address < file->ranges[i].end)
			return file->ranges[i].unit;
	return NULL;
}
