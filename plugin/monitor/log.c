#include "monitor/stall.h"

#include <stdlib.h>

static const double LONGEST[PERFMON_STALL_LENGTHS - 1] = { 0.0003, 0.001, 0.01 };

void perfmon_stall_log_add(struct perfmon_stall_log *log, const struct perfmon_stall *stall)
{
	size_t range = 0;

	while (range < PERFMON_COUNT_OF(LONGEST) && stall->seconds >= LONGEST[range])
		range++;
	struct perfmon_stall *entry =
		&log->stalls[range][log->counts[range]++ % PERFMON_MAX_STALLS_OF_A_LENGTH];

	*entry = *stall;
	entry->number = ++log->count;
}

static int compare_numbers(const void *left, const void *right)
{
	const struct perfmon_stall *const *a = left, *const *b = right;

	return (*a)->number > (*b)->number ? 1 : -1;
}

struct perfmon_stall_list perfmon_stall_log_list(const struct perfmon_stall_log *log,
						 uint64_t after_number, struct perfmon_arena *arena)
{
	size_t most = PERFMON_MIN(log->count - PERFMON_MIN(after_number, log->count),
				  sizeof(log->stalls) / sizeof(log->stalls[0][0]));
	struct perfmon_stall_list list = { perfmon_arena_alloc(arena,
							       (most + 1) * sizeof(void *)) };

	if (!list.stalls)
		return list;
	for (size_t range = 0; range < PERFMON_STALL_LENGTHS; range++) {
		uint64_t count = log->counts[range];

		for (uint64_t age = 1; age <= PERFMON_MIN(count, PERFMON_MAX_STALLS_OF_A_LENGTH);
		     age++) {
			const struct perfmon_stall *stall =
				&log->stalls[range][(count - age) % PERFMON_MAX_STALLS_OF_A_LENGTH];

			if (stall->number <= after_number)
				break;
			list.stalls[list.count++] = stall;
		}
	}
	qsort((void *)list.stalls, list.count, sizeof(void *), compare_numbers);
	return list;
}
