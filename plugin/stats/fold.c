#include "stats/snapshot.h"

#include <stdlib.h>

enum {
	/* Two rows, as for the two ports of a bridge, say more than one. */
	FEWEST_FOLDED = 3
};

static int compare_parents(size_t left, size_t right)
{
	const struct perfmon_node *a = perfmon_node(left), *b = perfmon_node(right);

	return a->parent_length - b->parent_length ?: memcmp(a->name, b->name, a->parent_length);
}

static int compare_clones(const void *left, const void *right)
{
	uint16_t a = *(const uint16_t *)left, b = *(const uint16_t *)right;

	return compare_parents(a, b) ?: a - b;
}

bool perfmon_each_family(uint16_t *clones, size_t count, perfmon_family_fn *found, void *context)
{
	qsort(clones, count, sizeof(*clones), compare_clones);
	for (size_t first = 0, end = 0; first < count; first = end) {
		while (end < count && !compare_parents(clones[first], clones[end]))
			end++;
		if (end - first >= FEWEST_FOLDED && !found(context, clones + first, end - first))
			return false;
	}
	return true;
}

const char *perfmon_folded_name(struct perfmon_arena *arena, const struct perfmon_node *clone,
				size_t count)
{
	return perfmon_arena_printf(arena, "%.*s x%zu", clone->parent_length, clone->name, count);
}

static bool fold_rows(void *context, const uint16_t *rows, size_t count)
{
	struct perfmon_view *view = context;
	view->clones[rows[0]] = (uint16_t)count;
	for (size_t i = 1; i < count; i++) {

		const struct perfmon_histogram *times =
			view->histograms ? view->histograms[rows[i]] : NULL;

		perfmon_totals_add(perfmon_view_row(view, rows[0]), perfmon_view_row(view, rows[i]),
				   view->plan, 1);
		if (times && !perfmon_histogram_add(&view->histograms[rows[0]], times->buckets,
						    times->first, times->count, 1))
			return false;
		perfmon_view_clear_row(view, rows[i]);
	}
	return true;
}

static bool fold_view(struct perfmon_view *view)
{
	uint16_t rows[PERFMON_MAX_NODES];
	size_t count = 0;

	for (size_t row = PERFMON_FIRST_NODE; row < view->row_count; row++)
		if (perfmon_node(row)->parent_length && perfmon_view_row(view, row)->calls)
			rows[count++] = (uint16_t)row;
	if (count < FEWEST_FOLDED)
		return true;
	view->clones = calloc(view->row_count, sizeof(*view->clones));
	return view->clones && perfmon_each_family(rows, count, fold_rows, view);
}

bool perfmon_snapshot_fold(struct perfmon_snapshot *snapshot)
{
	for (size_t i = 0; i < snapshot->view_count; i++)
		if (!fold_view(&snapshot->views[i]))
			return false;
	return true;
}
