#include "profile/stacks.h"

#include <limits.h>
#include <link.h>
#include <linux/perf_event.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static size_t module_at(const struct perfmon_stacks *stacks, uint64_t address)
{
	/* The newest first, in case a file was unloaded and its place reused. */
	for (size_t i = stacks->module_count; i--;)
		if (address >= stacks->modules[i].start && address < stacks->modules[i].end)
			return i;
	return PERFMON_NO_MODULE;
}

/* A library that was loaded from a memfd has no real path, but its descriptor names it. */
static const char *path_of(const struct dl_phdr_info *file, char path[PATH_MAX])
{
	if (realpath(*file->dlpi_name ? file->dlpi_name : "/proc/self/exe", path))
		return path;
	memset(path, 0, PATH_MAX);
	return readlink(file->dlpi_name, path, PATH_MAX - 1) > 0 ? path : file->dlpi_name;
}

static int note_module(struct dl_phdr_info *file, size_t size, void *context)
{
	struct perfmon_stacks *stacks = context;
	char path[PATH_MAX];

	(void)size;
	for (size_t i = 0; i < file->dlpi_phnum && stacks->module_count < PERFMON_NO_MODULE; i++) {
		const ElfW(Phdr) *segment = &file->dlpi_phdr[i];
		uintptr_t start = file->dlpi_addr + segment->p_vaddr;

		if (segment->p_type != PT_LOAD || !(segment->p_flags & PF_X))
			continue;
		size_t known = module_at(stacks, start);

		if (known != PERFMON_NO_MODULE && stacks->modules[known].start == start)
			continue;
		const char *name = path_of(file, path);
		struct perfmon_module *module =
			PERFMON_APPEND(stacks->modules, stacks->module_count);

		if (module)
			*module = (struct perfmon_module){
				perfmon_arena_copy(&stacks->arena, name), file->dlpi_addr, start,
				start + segment->p_memsz,
				strstr(name, "/libperfmon") || strstr(name, ":libperfmon") ||
					strstr(name, "/perfmon_plugin.so")
			};
	}
	return 0;
}

void perfmon_stacks_find_modules(struct perfmon_stacks *stacks)
{
	dl_iterate_phdr(note_module, stacks);
}

/* Code without frame pointers gives a chain that runs off into data; it is cut there. */
static void translate(const struct perfmon_stacks *stacks, const uint64_t *chain, size_t length,
		      struct perfmon_stack *stack, struct perfmon_stack_quality *quality)
{
	bool whole = false;

	for (size_t i = 0; i < length && stack->depth < PERFMON_MAX_FRAMES; i++) {
		if (chain[i] >= PERF_CONTEXT_MAX)
			continue;
		size_t module = module_at(stacks, chain[i]);

		if (module == PERFMON_NO_MODULE) {
			quality->unresolved = !stack->depth;
			break;
		}
		whole |= stack->depth && (stacks->modules[module].ours ||
					  strstr(stacks->modules[module].path, "/libc.so"));
		/* Our own frames stand between every node and its caller, and say nothing. */
		if (stack->depth && stacks->modules[module].ours)
			continue;
		/* A return address lies after its call, perhaps on another line. */
		stack->frames[stack->depth] =
			(uint64_t)module << 48 |
			perfmon_frame_address(chain[i] - stacks->modules[module].base -
					      (stack->depth > 0));
		stack->depth++;
	}
	quality->depth = stack->depth;
	quality->partial = !whole;
}

bool perfmon_stacks_add(struct perfmon_stacks *stacks, uint32_t thread, uint32_t context,
			const uint64_t *chain, size_t length, struct perfmon_stack_quality *quality)
{
	union {
		struct perfmon_stack stack;
		char room[sizeof(struct perfmon_stack) +
			  PERFMON_MAX_FRAMES * sizeof(perfmon_frame)];
	} wanted = { .stack = { .samples = 1, .thread = thread, .context = context } };

	*quality = (struct perfmon_stack_quality){ 0 };
	translate(stacks, chain, length, &wanted.stack, quality);
	size_t size = sizeof(wanted.stack) + wanted.stack.depth * sizeof(perfmon_frame);
	size_t key_at = offsetof(struct perfmon_stack, thread);
	struct perfmon_stack **bucket =
		&stacks->buckets[perfmon_hash(wanted.room + key_at, size - key_at) %
				 PERFMON_COUNT_OF(stacks->buckets)];

	for (struct perfmon_stack *stack = *bucket; stack; stack = stack->next_in_bucket) {
		if (stack->depth == wanted.stack.depth &&
		    !memcmp((char *)stack + key_at, wanted.room + key_at, size - key_at)) {
			stack->samples++;
			return true;
		}
	}
	struct perfmon_stack *added = stacks->count < PERFMON_MAX_PROFILE_STACKS
					      ? perfmon_arena_alloc(&stacks->arena, size)
					      : NULL;
	struct perfmon_stack **listed = added ? PERFMON_APPEND(stacks->all, stacks->count) : NULL;

	if (!listed)
		return false;
	wanted.stack.next_in_bucket = *bucket;
	*bucket = *listed = memcpy(added, wanted.room, size);
	return true;
}

void perfmon_stacks_free(struct perfmon_stacks *stacks)
{
	free(stacks->all);
	free(stacks->modules);
	perfmon_arena_free(&stacks->arena);
}
