#include "profile/modules.h"

#include <limits.h>
#include <link.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

size_t perfmon_module_at(const struct perfmon_modules *modules, uint64_t address)
{
	/* The newest first, in case a file was unloaded and its place reused. */
	for (size_t i = modules->count; i--;)
		if (address >= modules->all[i].start && address < modules->all[i].end)
			return i;
	return PERFMON_NO_MODULE;
}

/*
 * A library that was loaded from a memfd has no real path, but its descriptor names it. A program
 * that was replaced on disk keeps the name that it had.
 */
static const char *path_of(const struct dl_phdr_info *file, char path[PATH_MAX])
{
	const char *name = *file->dlpi_name ? file->dlpi_name : "/proc/self/exe";

	if (realpath(name, path))
		return path;
	memset(path, 0, PATH_MAX);
	if (readlink(name, path, PATH_MAX - 1) <= 0)
		return name;
	char *deleted = strstr(path, PERFMON_DELETED);

	if (deleted)
		*deleted = '\0';
	return path;
}

static int note_module(struct dl_phdr_info *file, size_t size, void *context)
{
	struct perfmon_modules *modules = context;
	char path[PATH_MAX];

	(void)size;
	for (size_t i = 0; i < file->dlpi_phnum && modules->count < PERFMON_NO_MODULE; i++) {
		const ElfW(Phdr) *segment = &file->dlpi_phdr[i];
		uintptr_t start = file->dlpi_addr + segment->p_vaddr;

		if (segment->p_type != PT_LOAD || !(segment->p_flags & PF_X))
			continue;
		size_t known = perfmon_module_at(modules, start);

		if (known != PERFMON_NO_MODULE && modules->all[known].start == start)
			continue;
		const char *name = path_of(file, path);
		struct perfmon_module *module = PERFMON_APPEND(modules->all, modules->count);

		if (module)
			*module = (struct perfmon_module){
				perfmon_arena_copy(&modules->arena, name), file->dlpi_addr, start,
				start + segment->p_memsz,
				strstr(name, "/libperfmon") || strstr(name, ":libperfmon") ||
					strstr(name, "/perfmon_plugin.so")
			};
	}
	return 0;
}

void perfmon_modules_find(struct perfmon_modules *modules)
{
	dl_iterate_phdr(note_module, modules);
}

void perfmon_modules_free(struct perfmon_modules *modules)
{
	free(modules->all);
	perfmon_arena_free(&modules->arena);
}
