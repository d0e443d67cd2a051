#include "profile/stacks.h"

#include <linux/perf_event.h>
#include <stdlib.h>
#include <string.h>

/* Code without frame pointers gives a chain that runs off into data; it is cut there. */
static void translate(const struct perfmon_stacks *stacks, const uint64_t *chain, size_t length,
		      struct perfmon_stack *stack, struct perfmon_stack_quality *quality)
{
	bool whole = false;

	for (size_t i = 0; i < length && stack->depth < PERFMON_MAX_FRAMES; i++) {
		if (chain[i] >= PERF_CONTEXT_MAX)
			continue;
		size_t module = perfmon_module_at(&stacks->modules, chain[i]);

		if (module == PERFMON_NO_MODULE) {
			quality->unresolved = !stack->depth;
			break;
		}
		whole |= stack->depth && (stacks->modules.all[module].ours ||
					  strstr(stacks->modules.all[module].path, "/libc.so"));
		/* Our own frames stand between every node and its caller, and say nothing. */
		if (stack->depth && stacks->modules.all[module].ours)
			continue;
		/* A return address lies after its call, perhaps on another line. */
		stack->frames[stack->depth] =
			(uint64_t)module << 48 |
			perfmon_frame_address(chain[i] - stacks->modules.all[module].base -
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
	perfmon_modules_free(&stacks->modules);
	perfmon_arena_free(&stacks->arena);
}
