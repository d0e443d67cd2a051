#include "profile/stacks.h"

#include <stdlib.h>

/* A new array has `size` bytes, and starts with the key. */
static struct perfmon_word_array *find_or_add(struct perfmon_word_set *set,
					      struct perfmon_arena *arena, const void *key,
					      size_t key_size, size_t size, bool may_add)
{
	struct perfmon_word_array **bucket =
		&set->buckets[perfmon_hash(key, key_size) % PERFMON_COUNT_OF(set->buckets)];

	for (struct perfmon_word_array *array = *bucket; array; array = array->next_in_bucket)
		if (array->key_words * sizeof(uint64_t) == key_size &&
		    !memcmp(array->words, key, key_size))
			return array;
	struct perfmon_word_array *added =
		may_add ? perfmon_arena_alloc(arena, sizeof(*added) + size) : NULL;
	struct perfmon_word_array **listed = added ? PERFMON_APPEND(set->all, set->count) : NULL;

	if (!listed)
		return NULL;
	*added = (struct perfmon_word_array){ *bucket, (uint32_t)set->count,
					      (uint32_t)(key_size / sizeof(uint64_t)) };
	memcpy(added->words, key, key_size);
	set->bytes += sizeof(*added) + size;
	*bucket = *listed = added;
	return added;
}

uint32_t perfmon_stacks_number(struct perfmon_stacks *stacks, const perfmon_packed *words,
			       size_t count)
{
	const struct perfmon_word_array *array =
		find_or_add(&stacks->packed, &stacks->arena, words, count * sizeof(*words),
			    count * sizeof(*words),
			    stacks->packed.bytes < PERFMON_MAX_PROFILE_STACK_BYTES &&
				    stacks->sums.count < PERFMON_MAX_PROFILE_STACKS);

	return array ? array->number : 0;
}

struct perfmon_sample_sums *perfmon_stacks_sums(struct perfmon_stacks *stacks,
						struct perfmon_sample_key key)
{
	size_t limit = (size_t)PERFMON_MAX_PROFILE_STACKS * (key.stack ? 1 : 2);
	struct perfmon_word_array *array =
		find_or_add(&stacks->sums, &stacks->arena, &key, sizeof(key),
			    sizeof(struct perfmon_sample_sums), stacks->sums.count < limit);

	if (!array && key.stack)
		return perfmon_stacks_sums(
			stacks, (struct perfmon_sample_key){ key.thread, key.context, key.code });
	return array ? (struct perfmon_sample_sums *)array->words : NULL;
}

void perfmon_stacks_free(struct perfmon_stacks *stacks)
{
	free(stacks->packed.all);
	free(stacks->sums.all);
	perfmon_modules_free(&stacks->modules);
	perfmon_arena_free(&stacks->arena);
}
