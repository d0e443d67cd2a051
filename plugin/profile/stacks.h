/* The samples of a profile, added up by thread, context, address and stack. */
#pragma once

#include "base/capacity.h"
#include "profile/modules.h"
#include "profile/packed.h"

enum {
	/* The sampled event's count, and under simulation those of five more events. */
	PERFMON_PROFILE_COUNTS = 6
};

/* What samples must have in common to be added up. */
struct perfmon_sample_key {
	uint32_t thread, context;
	perfmon_packed code;
	/* Unwinding starts here. After a precise sample, that is a little later than `code`. */
	perfmon_packed program_counter;
	uint64_t stack; /* its number among the packed stacks, or 0 */
};

struct perfmon_sample_sums {
	struct perfmon_sample_key key;
	uint64_t samples, counts[PERFMON_PROFILE_COUNTS];
};

/* A hash set of arrays of words, which are numbered from 1. */
struct perfmon_word_set {
	struct perfmon_word_array {
		struct perfmon_word_array *next_in_bucket;
		uint32_t number, key_words;
		uint64_t words[];
	} * buckets[16384], **all;
	size_t count, bytes;
};

struct perfmon_stacks {
	struct perfmon_word_set packed, sums;
	struct perfmon_modules modules;
	struct perfmon_arena arena;
};

/* The number of a packed stack, or 0 if there is no room for another. */
uint32_t perfmon_stacks_number(struct perfmon_stacks *stacks, const perfmon_packed *words,
			       size_t count);

/* With no room for the key, the sums of the same key with no stack; with none for that, NULL. */
struct perfmon_sample_sums *perfmon_stacks_sums(struct perfmon_stacks *stacks,
						struct perfmon_sample_key key);

void perfmon_stacks_free(struct perfmon_stacks *stacks);
