/* Finding the file whose code is mapped. */
#include "cli/perfmonctl/symbols/file.h"

#include "cli/perfmonctl/process/process.h"
#include "profile/modules.h"

#include <dlfcn.h>
#include <elfutils/libdwelf.h>
#include <fcntl.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

static const char MEMFD[] = "/memfd:";

static const char *read_build_id(int fd, char text[BUILD_ID_SIZE])
{
	elf_version(EV_CURRENT);
	Elf *elf = elf_begin(fd, ELF_C_READ_MMAP, NULL);
	const unsigned char *id;
	ssize_t size = elf ? dwelf_elf_gnu_build_id(elf, (const void **)&id) : 0;

	*text = '\0';
	for (ssize_t i = 0; i < size && size <= BUILD_ID_SIZE / 2; i++)
		sprintf(text + 2 * i, "%02x", id[i]);
	elf_end(elf);
	return text;
}

const char *program_build_id(pid_t pid, char text[BUILD_ID_SIZE])
{
	snprintf(text, BUILD_ID_SIZE, "/proc/%d/exe", pid);
	int fd = open(text, O_RDONLY | O_CLOEXEC);

	if (fd < 0)
		return NULL;
	read_build_id(fd, text);
	close(fd);
	return *text ? text : NULL;
}

/* Closes a descriptor of the wrong file, and then returns -1. */
static int checked(int fd, const struct symbol_file *file)
{
	char id[BUILD_ID_SIZE];

	if (fd < 0 || !*file->build_id || !strcmp(read_build_id(fd, id), file->build_id))
		return fd;
	close(fd);
	return -1;
}

PERFMON_PRINTF(3)
static int try_path(const struct symbol_file *file, char *path, const char *format, ...)
{
	struct stat about;
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(path, PATH_MAX, format, arguments);
	va_end(arguments);
	if (stat(path, &about) || !S_ISREG(about.st_mode))
		return -1;
	return checked(open(path, O_RDONLY | O_CLOEXEC), file);
}

static bool is_deleted(const char *mapped, const char *path)
{
	return !strncmp(mapped, path, strlen(path)) &&
	       !strcmp(mapped + strlen(path), PERFMON_DELETED);
}

/* Root can open any mapping, and the process's user only the program's own. */
static int try_mapping(pid_t pid, const struct symbol_file *file, const struct mapping *mapping)
{
	char link[PATH_MAX], program[PATH_MAX] = "";
	int fd = try_path(file, link, "/proc/%d/map_files/%lx-%lx", pid, mapping->start,
			  mapping->end);

	snprintf(link, sizeof(link), "/proc/%d/exe", pid);
	if (fd < 0 && readlink(link, program, sizeof(program) - 1) > 0 &&
	    !strcmp(program, mapping->path))
		fd = try_path(file, link, "/proc/%d/exe", pid);
	if (fd < 0 && *file->build_id)
		fd = try_path(file, link, "/proc/%d/root%s", pid, mapping->path);
	return fd;
}

/* `replaced` tells whether the file at the path is known to be another. */
static int try_mappings(pid_t pid, const struct symbol_file *file, bool *replaced)
{
	struct process process = { pid, .memory = -1 };
	struct perfmon_error ignored;
	int fd = -1;

	process_refresh(&process, &ignored);
	for (size_t i = 0; i < process.mapping_count && fd < 0; i++) {
		const struct mapping *mapping = &process.mappings[i];
		bool is_it = is_deleted(mapping->path, file->path);

		*replaced |= is_it;
		if (mapping->executable && *mapping->path == '/' && (is_it || *file->build_id))
			fd = try_mapping(pid, file, mapping);
	}
	process_close(&process);
	return fd;
}

/* The kernel gives every process the same one. */
static int try_own_vdso(const struct symbol_file *file)
{
	/* NOLINTNEXTLINE(performance-no-int-to-ptr) */
	const Elf64_Ehdr *vdso = (const Elf64_Ehdr *)getauxval(AT_SYSINFO_EHDR);
	int fd = vdso ? memfd_create("vdso", MFD_CLOEXEC) : -1;

	if (fd >= 0 &&
	    write(fd, vdso, vdso->e_shoff + (size_t)vdso->e_shnum * vdso->e_shentsize) > 0)
		return checked(fd, file);
	close(fd);
	return -1;
}

/* What `attach` has put in a memfd lacks its symbols. The whole files are installed beside ours. */
static int try_own_library(const struct symbol_file *file, char *found)
{
	Dl_info ours;

	if (!dladdr((void *)perfmon_arena_free, &ours))
		return -1;
	return try_path(file, found, "%.*s%s", (int)(basename(ours.dli_fname) - ours.dli_fname),
			ours.dli_fname, file->path + strlen(MEMFD));
}

static int try_by_name(pid_t pid, const struct symbol_file *file, char *found)
{
	if (!strncmp(file->path, MEMFD, strlen(MEMFD)))
		return try_own_library(file, found);
	int fd = try_path(file, found, "/proc/%d/root%s", pid, file->path);

	return fd < 0 ? try_path(file, found, "%s", file->path) : fd;
}

/* perf's cache has whole files. Debug information alone gives names, but cannot be unwound. */
static int try_by_build_id(pid_t pid, const struct symbol_file *file, char *found)
{
	const char *id = file->build_id;
	int fd = try_path(file, found, "%s/.debug/.build-id/%.2s/%s/elf", getenv("HOME") ?: "", id,
			  id + 2);

	if (fd < 0)
		fd = try_path(file, found, "/proc/%d/root/usr/lib/debug/.build-id/%.2s/%s.debug",
			      pid, id, id + 2);
	if (fd < 0)
		fd = try_path(file, found, "/usr/lib/debug/.build-id/%.2s/%s.debug", id, id + 2);
	return fd;
}

int open_mapped_file(pid_t pid, const struct symbol_file *file, char *found)
{
	bool has_id = strlen(file->build_id) > 2, replaced = false;
	int fd = has_id ? try_by_name(pid, file, found) : -1;

	if (fd >= 0)
		return fd;
	/* Debug information is looked for beside the path, whichever way the code is opened. */
	snprintf(found, PATH_MAX, "/proc/%d/root%s", pid, file->path);
	if (!strcmp(file->path, "linux-vdso.so.1"))
		return try_own_vdso(file);
	fd = try_mappings(pid, file, &replaced);
	if (fd < 0 && has_id)
		fd = try_by_build_id(pid, file, found);
	if (fd < 0 && !has_id && !replaced)
		fd = try_by_name(pid, file, found);
	return fd;
}
