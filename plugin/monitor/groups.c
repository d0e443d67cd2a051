#include "monitor/stall.h"

#include <math.h>
#include <stdlib.h>

enum {
	/* The example is chosen among this many of the longest. */
	MOST_EXAMPLES = 64,
	/* Addresses that are this near are likely to be in one function. */
	NEAR_BYTES = 256,
	FEWEST_FOR_PERIOD = 3
};

/* Stalls are regular if this share of the times between them is that near to the median. */
static const double REGULAR_SHARE = 0.7, REGULAR_WITHIN = 0.1;
/*
 * A group's period and example come from its longer stalls: those with this share of the median
 * length, where each stall counts by the time that it took.
 */
static const double SHORTEST_SHARE = 0.5;

static int compare_keys(const struct perfmon_stall *a, const struct perfmon_stall *b)
{
	if (a->cause != b->cause)
		return a->cause > b->cause ? 1 : -1;
	int order = strcmp(a->thread.name, b->thread.name);

	return order || !perfmon_is_programs_own(a->cause) ? order : strcmp(a->node, b->node);
}

static int by_key_then_longest(const void *left, const void *right)
{
	const struct perfmon_stall *const *a = left, *const *b = right;

	return compare_keys(*a, *b)
		       ?: ((*a)->seconds < (*b)->seconds) - ((*a)->seconds > (*b)->seconds);
}

static double find_period(struct perfmon_stall_list list, double *times)
{
	size_t gaps = list.count - 1, regular = 0;

	if (list.count < FEWEST_FOR_PERIOD)
		return NAN;
	for (size_t i = 0; i < list.count; i++)
		times[i] = list.stalls[i]->start;
	qsort(times, list.count, sizeof(*times), perfmon_compare_reals);
	for (size_t i = 0; i < gaps; i++)
		times[i] = times[i + 1] - times[i];
	qsort(times, gaps, sizeof(*times), perfmon_compare_reals);
	double median = times[gaps / 2];

	for (size_t i = 0; i < gaps; i++)
		regular += fabs(times[i] - median) <= REGULAR_WITHIN * median;
	return (double)regular >= REGULAR_SHARE * (double)gaps ? median : NAN;
}

static bool are_alike(const struct perfmon_stall *a, const struct perfmon_stall *b)
{
	if (a->address)
		return a->address - b->address + NEAR_BYTES <= 2 * (uintptr_t)NEAR_BYTES;
	return *a->detail && !strcmp(a->detail, b->detail);
}

static const struct perfmon_stall *choose_example(struct perfmon_stall_list list)
{
	const struct perfmon_stall *telling[MOST_EXAMPLES], *best = list.stalls[0];
	size_t count = 0, most_alike = 0;

	for (size_t i = 0; i < list.count && count < MOST_EXAMPLES; i++)
		if (list.stalls[i]->address ||
		    (*list.stalls[i]->detail && list.stalls[i]->cause == PERFMON_CAUSE_PREEMPTED))
			telling[count++] = list.stalls[i];
	for (size_t i = 0; i < count; i++) {
		size_t alike = 0;

		for (size_t other = 0; other < count; other++)
			alike += are_alike(telling[i], telling[other]);
		best = alike > most_alike ? telling[i] : best;
		most_alike = PERFMON_MAX(alike, most_alike);
	}
	return best;
}

/* The list has the longest first.  */
static struct perfmon_stall_group sum_up(struct perfmon_stall_list list, double *scratch)
{
	struct perfmon_stall_group group = { .node = list.stalls[0]->node,
					     .count = list.count,
					     .longest = list.stalls[0]->seconds,
					     .members = list };
	struct perfmon_stall_list longer = { list.stalls };
	double so_far = 0;

	for (size_t i = 0; i < list.count; i++) {
		group.total += list.stalls[i]->seconds;
		group.earliest = fmin(i ? group.earliest : INFINITY, list.stalls[i]->start);
		if (group.node && strcmp(group.node, list.stalls[i]->node) != 0)
			group.node = NULL;
	}
	while (longer.count < list.count && so_far <= group.total / 2)
		so_far += list.stalls[longer.count++]->seconds;
	double shortest = SHORTEST_SHARE * list.stalls[longer.count - 1]->seconds;

	while (longer.count < list.count && list.stalls[longer.count]->seconds >= shortest)
		longer.count++;
	group.period = find_period(longer, scratch);
	group.example = choose_example(longer);
	return group;
}

static int by_total(const void *left, const void *right)
{
	const struct perfmon_stall_group *a = left, *b = right;

	return perfmon_compare_reals(&b->total, &a->total);
}

size_t perfmon_group_stalls(struct perfmon_stall_list list, struct perfmon_stall_group **groups,
			    struct perfmon_arena *arena)
{
	double *scratch = perfmon_arena_alloc(arena, (list.count + 1) * sizeof(*scratch));
	size_t count = 0;

	*groups = perfmon_arena_alloc(arena, (list.count + 1) * sizeof(**groups));
	if (!scratch || !*groups || !list.count)
		return 0;
	qsort((void *)list.stalls, list.count, sizeof(void *), by_key_then_longest);
	for (size_t first = 0, end = 0; first < list.count; first = end) {
		while (end < list.count && !compare_keys(list.stalls[first], list.stalls[end]))
			end++;
		(*groups)[count++] = sum_up(
			(struct perfmon_stall_list){ list.stalls + first, end - first }, scratch);
	}
	qsort(*groups, count, sizeof(**groups), by_total);
	return count;
}
