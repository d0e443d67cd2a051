#include "profile/modules.h"

#include <limits.h>
#include <link.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
	LONGEST_BUILD_ID = 64
};

size_t perfmon_module_at(const struct perfmon_modules *modules, uint64_t address)
{
	for (size_t low = 0, high = modules->loaded_count; low < high;) {
		size_t middle = (low + high) / 2;
		const struct perfmon_module *module = &modules->all[modules->loaded[middle]];

		if (address < module->start)
			high = middle;
		else if (address >= module->end)
			low = middle + 1;
		else
			return modules->loaded[middle];
	}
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

static size_t padded(size_t size, size_t alignment)
{
	return (size + alignment - 1) & -alignment;
}

static void read_build_id(const struct dl_phdr_info *file, const ElfW(Phdr) * notes, char *text)
{
	/* NOLINTNEXTLINE(performance-no-int-to-ptr) */
	const unsigned char *start = (const unsigned char *)(file->dlpi_addr + notes->p_vaddr);
	size_t alignment = notes->p_align == 8 ? 8 : 4;

	for (size_t at = 0; at + sizeof(ElfW(Nhdr)) < notes->p_memsz;) {
		const ElfW(Nhdr) *note = (const void *)(start + at);
		size_t content = padded(at + sizeof(*note) + note->n_namesz, alignment);

		at = padded(content + note->n_descsz, alignment);
		if (at > notes->p_memsz || note->n_type != NT_GNU_BUILD_ID ||
		    note->n_namesz != sizeof("GNU") || note->n_descsz > LONGEST_BUILD_ID ||
		    memcmp(note + 1, "GNU", sizeof("GNU")) != 0)
			continue;
		for (size_t i = 0; i < note->n_descsz; i++)
			sprintf(text + 2 * i, "%02x", start[content + i]);
	}
}

static void add_code(struct perfmon_modules *modules, const struct dl_phdr_info *file,
		     const ElfW(Phdr) * segment, const char *build_id)
{
	uintptr_t start = file->dlpi_addr + segment->p_vaddr, end = start + segment->p_memsz;
	char path[PATH_MAX];
	size_t index = 0;

	while (index < modules->count &&
	       (modules->all[index].start != start || modules->all[index].end != end ||
		strcmp(modules->all[index].build_id, build_id) != 0))
		index++;
	if (index == modules->count) {
		if (index == PERFMON_NO_MODULE || !PERFMON_APPEND(modules->all, modules->count))
			return;
		modules->all[index] = (struct perfmon_module){
			perfmon_arena_copy(&modules->arena, path_of(file, path)),
			perfmon_arena_copy(&modules->arena, build_id), file->dlpi_addr, start, end
		};
	}
	uint16_t *at = PERFMON_APPEND(modules->loaded, modules->loaded_count);

	if (!at)
		return;
	for (; at > modules->loaded && modules->all[at[-1]].start > start; at--)
		*at = at[-1];
	*at = (uint16_t)index;
}

static int add_file(struct dl_phdr_info *file, size_t size, void *context)
{
	struct perfmon_modules *modules = context;
	char build_id[2 * LONGEST_BUILD_ID + 1] = "";

	(void)size;
	for (size_t i = 0; i < file->dlpi_phnum; i++)
		if (file->dlpi_phdr[i].p_type == PT_NOTE)
			read_build_id(file, &file->dlpi_phdr[i], build_id);
	for (size_t i = 0; i < file->dlpi_phnum; i++)
		if (file->dlpi_phdr[i].p_type == PT_LOAD && file->dlpi_phdr[i].p_flags & PF_X)
			add_code(modules, file, &file->dlpi_phdr[i], build_id);
	return 0;
}

static int count_changes(struct dl_phdr_info *file, size_t size, void *changes)
{
	(void)size;
	*(unsigned long long *)changes = file->dlpi_adds + file->dlpi_subs;
	return 1;
}

void perfmon_modules_find(struct perfmon_modules *modules)
{
	unsigned long long before = modules->changes;

	dl_iterate_phdr(count_changes, &modules->changes);
	if (modules->changes == before)
		return;
	free(modules->loaded);
	modules->loaded = NULL;
	modules->loaded_count = 0;
	dl_iterate_phdr(add_file, modules);
}

void perfmon_modules_free(struct perfmon_modules *modules)
{
	free(modules->all);
	free(modules->loaded);
	perfmon_arena_free(&modules->arena);
}
