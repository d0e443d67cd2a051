/* The samples of a profile, added up by thread, context and call chain. */
#pragma once

#include "base/capacity.h"
#include "profile/modules.h"

enum {
	PERFMON_MAX_FRAMES = 127
};

/* A module's index in the top 16 bits, and below them an address as its ELF file counts. */
typedef uint64_t perfmon_frame;

struct perfmon_stack {
	struct perfmon_stack *next_in_bucket;
	uint64_t samples;
	uint32_t thread, context, depth, unused;
	perfmon_frame frames[]; /* the innermost first */
};

struct perfmon_stacks {
	struct perfmon_stack *buckets[16384], **all;
	size_t count;
	struct perfmon_modules modules;
	struct perfmon_arena arena;
};

struct perfmon_stack_quality {
	bool unresolved; /* the sampled address is in no loaded file */
	bool partial;	 /* the chain reaches neither the node's call nor the thread's start */
	size_t depth;
};

/* Adds a sample with the kernel's call chain. False if there is no room for another stack. */
bool perfmon_stacks_add(struct perfmon_stacks *stacks, uint32_t thread, uint32_t context,
			const uint64_t *chain, size_t length,
			struct perfmon_stack_quality *quality);

void perfmon_stacks_free(struct perfmon_stacks *stacks);

static inline size_t perfmon_frame_module(perfmon_frame frame)
{
	return frame >> 48;
}

static inline uint64_t perfmon_frame_address(perfmon_frame frame)
{
	return frame & ((1ULL << 48) - 1);
}
