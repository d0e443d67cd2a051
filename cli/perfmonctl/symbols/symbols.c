#include "cli/perfmonctl/symbols/symbols.h"

#include <elfutils/libdwfl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

struct symbol_file {
	const char *path;
	Dwfl *session;
	Dwfl_Module *module;
};

static bool is_plain_file(const char *path)
{
	struct stat about;

	return !stat(path, &about) && S_ISREG(about.st_mode);
}

static Dwfl_Module *open_module(struct symbols *symbols, const char *path)
{
	static const Dwfl_Callbacks callbacks = { .find_elf = dwfl_build_id_find_elf,
						  .find_debuginfo = dwfl_standard_find_debuginfo,
						  .section_address = dwfl_offline_section_address };
	char in_its_root[PATH_MAX];

	for (size_t i = 0; i < symbols->file_count; i++)
		if (!strcmp(symbols->files[i].path, path))
			return symbols->files[i].module;
	struct symbol_file *file = PERFMON_APPEND(symbols->files, symbols->file_count);

	if (!file)
		return NULL;
	snprintf(in_its_root, sizeof(in_its_root), "/proc/%d/root%s", symbols->pid, path);
	const char *found = is_plain_file(in_its_root) ? in_its_root : path;

	file->path = path;
	file->session = is_plain_file(found) ? dwfl_begin(&callbacks) : NULL;
	if (file->session) {
		file->module = dwfl_report_elf(file->session, path, found, -1, 0, true);
		dwfl_report_end(file->session, NULL, NULL);
	}
	return file->module;
}

struct perfmon_location symbols_resolve(void *context, const char *path, uint64_t address)
{
	struct symbols *symbols = context;
	Dwfl_Module *module = open_module(symbols, path);
	struct perfmon_location location = perfmon_resolve_to_offset(NULL, path, address);
	GElf_Off offset = 0;
	GElf_Sym symbol;
	int number = 0;

	if (!module)
		return location;
	const char *name =
		dwfl_module_addrinfo(module, address, &offset, &symbol, NULL, NULL, NULL);
	Dwfl_Line *line = dwfl_module_getsrc(module, address);
	const char *file = line ? dwfl_lineinfo(line, NULL, &number, NULL, NULL, NULL) : NULL;

	/* In a stripped file, the nearest exported name is usually another function's. */
	if (name && offset < symbol.st_size)
		location.function = name;
	if (file && number) {
		snprintf(symbols->source, sizeof(symbols->source), "%s:%d", basename(file), number);
		location.source = symbols->source;
	}
	return location;
}

void symbols_free(struct symbols *symbols)
{
	while (symbols->file_count)
		dwfl_end(symbols->files[--symbols->file_count].session);
	free(symbols->files);
	symbols->files = NULL;
}
