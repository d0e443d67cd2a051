/* A process's memory. Symbols come from there too: its files may be hidden from us, or replaced. */
#include "cli/perfmonctl/process/process.h"

#include <fcntl.h>
#include <limits.h>
#include <link.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
	CHUNK_BYTES = 1 << 20,
	LONGEST_SYMBOL = 64,
	MOST_DYNAMIC_ENTRIES = 1024
};

static bool add_mapping(struct process *process, char *line)
{
	struct mapping *mapping = PERFMON_APPEND(process->mappings, process->mapping_count);
	char *rest;

	if (!mapping)
		return false;
	line[strcspn(line, "\n")] = '\0';
	mapping->start = strtoul(line, &rest, 16);
	mapping->end = strtoul(rest + 1, &rest, 16);
	mapping->writable = rest[2] == 'w';
	mapping->executable = rest[3] == 'x';
	mapping->shared = rest[4] == 's';
	mapping->offset = strtoul(rest + 5, &rest, 16);
	mapping->path = perfmon_arena_copy(&process->arena, strpbrk(rest, "/[") ?: "");
	return !process->arena.failed;
}

int process_refresh(struct process *process, struct perfmon_error *err)
{
	char line[PATH_MAX + 128];
	bool added = true;

	snprintf(line, sizeof(line), "/proc/%d/maps", process->pid);
	FILE *maps = fopen(line, "re");

	if (!maps)
		return perfmon_fail(err, -errno, "cannot read %s: %m", line);
	free(process->mappings);
	process->mappings = NULL;
	process->mapping_count = 0;
	while (added && fgets(line, sizeof(line), maps))
		added = add_mapping(process, line);
	fclose(maps);
	return added ? 0 : perfmon_fail_memory(err);
}

int process_open(struct process *process, pid_t pid, struct perfmon_error *err)
{
	char path[64];

	snprintf(path, sizeof(path), "/proc/%d/mem", pid);
	*process = (struct process){ pid, open(path, O_RDWR | O_CLOEXEC) };
	if (process->memory < 0)
		return perfmon_fail(err, -errno, "cannot open %s: %m", path);
	return process_refresh(process, err);
}

void process_close(struct process *process)
{
	if (process->memory >= 0)
		close(process->memory);
	free(process->mappings);
	perfmon_arena_free(&process->arena);
}

bool process_read(const struct process *process, uintptr_t address, void *to, size_t bytes)
{
	return pread(process->memory, to, bytes, (off_t)address) == (ssize_t)bytes;
}

const struct mapping *process_library(const struct process *process, const char *name)
{
	for (const struct mapping *mapping = process->mappings;
	     mapping < process->mappings + process->mapping_count; mapping++) {
		const char *file = strrchr(mapping->path, '/') ? strrchr(mapping->path, '/') + 1
							       : mapping->path;

		file += strncmp(file, "memfd:", strlen("memfd:")) ? 0 : strlen("memfd:");
		if (!mapping->offset && !strncmp(file, name, strlen(name)))
			return mapping;
	}
	return NULL;
}

static uintptr_t find_dynamic_section(const struct process *process, uintptr_t base)
{
	ElfW(Ehdr) header;
	ElfW(Phdr) part;

	if (!process_read(process, base, &header, sizeof(header)))
		return 0;
	for (size_t i = 0; i < header.e_phnum; i++)
		if (process_read(process, base + header.e_phoff + i * sizeof(part), &part,
				 sizeof(part)) &&
		    part.p_type == PT_DYNAMIC)
			return base + part.p_vaddr;
	return 0;
}

/* glibc's loader has made these addresses absolute. */
static uintptr_t find_table(const struct process *process, uintptr_t dynamic, ElfW(Sxword) tag)
{
	ElfW(Dyn) entry;

	for (size_t i = 0;
	     dynamic && i < MOST_DYNAMIC_ENTRIES &&
	     process_read(process, dynamic + i * sizeof(entry), &entry, sizeof(entry)) &&
	     entry.d_tag != DT_NULL;
	     i++)
		if (entry.d_tag == tag)
			return entry.d_un.d_ptr;
	return 0;
}

uintptr_t process_symbol(const struct process *process, const struct mapping *library,
			 const char *name)
{
	uintptr_t dynamic = library ? find_dynamic_section(process, library->start) : 0;
	uintptr_t table = find_table(process, dynamic, DT_GNU_HASH),
		  symbols = find_table(process, dynamic, DT_SYMTAB),
		  strings = find_table(process, dynamic, DT_STRTAB);
	struct {
		uint32_t buckets, first_symbol, bloom_words, bloom_shift;
	} head;
	uint32_t hash = 5381, index, link = 0;

	if (!table || !process_read(process, table, &head, sizeof(head)) || !head.buckets)
		return 0;
	for (const char *letter = name; *letter; letter++)
		hash = hash * 33 + (unsigned char)*letter;
	uintptr_t buckets = table + sizeof(head) + head.bloom_words * sizeof(uintptr_t),
		  chains = buckets + head.buckets * sizeof(link);

	if (!process_read(process, buckets + hash % head.buckets * sizeof(index), &index,
			  sizeof(index)))
		return 0;
	/* The lowest bit marks the last symbol of a chain. */
	for (; index >= head.first_symbol && !(link & 1); index++) {
		char found[LONGEST_SYMBOL] = "";
		ElfW(Sym) symbol;

		if (!process_read(process, chains + (index - head.first_symbol) * sizeof(link),
				  &link, sizeof(link)) ||
		    !process_read(process, symbols + index * sizeof(symbol), &symbol,
				  sizeof(symbol)))
			return 0;
		process_read(process, strings + symbol.st_name, found, sizeof(found) - 1);
		if (!strcmp(found, name))
			return library->start + symbol.st_value;
	}
	return 0;
}

uintptr_t process_search(const struct process *process, const struct mapping *mapping,
			 const void *bytes, size_t size,
			 bool (*accept)(const struct process *process, uintptr_t address))
{
	static char chunk[CHUNK_BYTES];

	/* Chunks overlap, so that no match is cut in two. */
	for (uintptr_t start = mapping->start; start + size <= mapping->end;
	     start += sizeof(chunk) - size) {
		size_t length = PERFMON_MIN(sizeof(chunk), mapping->end - start);

		if (!process_read(process, start, chunk, length))
			return 0;
		for (const char *at = chunk;
		     (at = memmem(at, length - (size_t)(at - chunk), bytes, size)); at++)
			if (!accept || accept(process, start + (size_t)(at - chunk)))
				return start + (size_t)(at - chunk);
	}
	return 0;
}
