#include "stats/snapshot.h"

#include "base/text.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

/* Like reallocarray(), but the new elements are zero. */
static bool grow_array(void *array_address, size_t old_count, size_t count, size_t size)
{
	char *old, *new = calloc(count, size);

	memcpy(&old, array_address, sizeof(old));
	if (!new)
		return false;
	if (old)
		memcpy(new, old, old_count * size);
	free(old);
	memcpy(array_address, &new, sizeof(new));
	return true;
}

bool perfmon_view_reserve(struct perfmon_view *view, size_t rows)
{
	size_t bytes = perfmon_row_words(view->plan) * sizeof(uint64_t);

	if (rows <= view->room_for_rows)
		return true;
	if (!grow_array(&view->rows, view->room_for_rows, rows, bytes))
		return false;
	view->room_for_rows = rows;
	return true;
}

static bool add_place(struct perfmon_view *view)
{
	size_t room = view->used_rows + view->used_rows / 8 + PERFMON_FIRST_NODE + 1;

	if (view->used_rows == view->room_for_rows && !perfmon_view_reserve(view, room))
		return false;
	view->used_rows++;
	return true;
}

struct perfmon_totals *perfmon_view_add_row(struct perfmon_view *view, size_t row)
{
	if (!view->places[row]) {
		if (!add_place(view))
			return NULL;
		view->places[row] = (uint16_t)(view->used_rows - 1);
	}
	return perfmon_view_row(view, row);
}

bool perfmon_view_grow(struct perfmon_view *view, size_t rows, bool histograms)
{
	rows = PERFMON_MAX(rows, view->row_count);
	bool longer = rows > view->row_count;

	if (rows && (view->histograms ? longer : histograms) &&
	    !grow_array(&view->histograms, view->row_count, rows, sizeof(view->histograms[0])))
		return false;
	if (!longer)
		return true;
	if (!view->used_rows && !add_place(view))
		return false;
	if (!grow_array(&view->places, view->row_count, rows, sizeof(view->places[0])))
		return false;
	view->row_count = rows;
	for (size_t row = 0; row < PERFMON_MIN(rows, (size_t)PERFMON_FIRST_NODE); row++)
		if (!perfmon_view_add_row(view, row))
			return false;
	return true;
}

bool perfmon_view_has_calls(const struct perfmon_view *view)
{
	for (size_t row = 0; row < view->row_count; row++)
		if (perfmon_view_row(view, row)->calls)
			return true;
	return false;
}

double perfmon_bucket_start(size_t bucket)
{
	uint32_t bits = (uint32_t)(bucket + PERFMON_FIRST_BUCKET_BITS) << 20;
	float start;

	memcpy(&start, &bits, sizeof(start));
	return start - PERFMON_BUCKET_BIAS;
}

void perfmon_view_clear_row(struct perfmon_view *view, size_t row)
{
	memset(perfmon_view_row(view, row), 0, perfmon_row_words(view->plan) * sizeof(uint64_t));
	if (!view->histograms)
		return;
	free(view->histograms[row]);
	view->histograms[row] = NULL;
}

void perfmon_view_free(struct perfmon_view *view)
{
	for (size_t row = 0; view->histograms && row < view->row_count; row++)
		free(view->histograms[row]);
	free(view->histograms);
	free(view->rows);
	free(view->places);
	free(view->clones);
	view->clones = NULL;
	view->histograms = NULL;
	view->rows = NULL;
	view->places = NULL;
	view->row_count = view->used_rows = view->room_for_rows = 0;
}

void perfmon_totals_add(struct perfmon_totals *to, const struct perfmon_totals *from,
			const struct perfmon_plan *plan, int sign)
{
	uint64_t longest = sign > 0 ? PERFMON_MAX(to->longest, from->longest) : to->longest;

	for (size_t i = 0; i < perfmon_row_words(plan); i++)
		((uint64_t *)to)[i] += (uint64_t)sign * ((const uint64_t *)from)[i];
	to->longest = longest;
}

bool perfmon_histogram_add(struct perfmon_histogram **to, const int64_t *buckets, size_t first,
			   size_t count, int sign)
{
	struct perfmon_histogram *old = *to;
	size_t start = old ? PERFMON_MIN(old->first, first) : first;
	size_t end = old ? PERFMON_MAX(old->first + old->count, first + count) : first + count;

	if (!old || end - start > old->count) {
		struct perfmon_histogram *wider =
			calloc(1, sizeof(*wider) + (end - start) * sizeof(*buckets));

		if (!wider)
			return false;
		wider->first = start;
		wider->count = end - start;
		if (old)
			memcpy(wider->buckets + old->first - start, old->buckets,
			       old->count * sizeof(*buckets));
		free(old);
		*to = wider;
	}
	for (size_t i = 0; i < count; i++)
		(*to)->buckets[first - start + i] += sign * buckets[i];
	return true;
}

struct perfmon_view *perfmon_snapshot_find(const struct perfmon_snapshot *snapshot,
					   const struct perfmon_view *like)
{
	for (size_t i = 0; i < snapshot->view_count; i++) {
		struct perfmon_view *view = &snapshot->views[i];

		if (view->id.index == like->id.index && view->plan == like->plan &&
		    view->kind == like->kind && !strcmp(view->id.name, like->id.name))
			return view;
	}
	return NULL;
}

/* Adds a view to the one of its name, which is made if there is none. */
static struct perfmon_view *add_view(struct perfmon_snapshot *snapshot,
				     const struct perfmon_view *from, int sign, bool histograms)
{
	struct perfmon_view *view = perfmon_snapshot_find(snapshot, from);

	if (!view) {
		view = PERFMON_APPEND(snapshot->views, snapshot->view_count);
		if (!view)
			return NULL;
		*view = (struct perfmon_view){ from->id, from->has_index, from->kind, from->plan };
	}
	histograms &= from->histograms != NULL;
	if (!perfmon_view_grow(view, from->row_count, histograms))
		return NULL;
	if (!perfmon_view_reserve(view, from->used_rows))
		return NULL;
	for (size_t row = 0; row < from->row_count; row++) {
		const struct perfmon_histogram *times = histograms ? from->histograms[row] : NULL;

		if (!from->places[row])
			continue;
		struct perfmon_totals *totals = perfmon_view_add_row(view, row);

		if (!totals)
			return NULL;
		perfmon_totals_add(totals, perfmon_view_row(from, row), view->plan, sign);
		if (times && !perfmon_histogram_add(&view->histograms[row], times->buckets,
						    times->first, times->count, sign))
			return NULL;
	}
	for (size_t i = 0; i < PERFMON_THREAD_COUNTS; i++)
		view->counts[i] += (uint64_t)sign * from->counts[i];
	view->brought_in.calls += (uint64_t)sign * from->brought_in.calls;
	view->brought_in.packets += (uint64_t)sign * from->brought_in.packets;
	view->seconds += sign * from->seconds;
	view->worker_seconds += sign * from->worker_seconds;
	view->dead_uses |= from->dead_uses;
	view->has_bursts |= from->has_bursts && sign > 0;
	view->only_sends |= from->only_sends && sign > 0;
	view->is_generator |= from->is_generator && sign > 0;
	return view;
}

bool perfmon_snapshot_take_view(struct perfmon_snapshot *snapshot, struct perfmon_view *view)
{
	struct perfmon_view *added = NULL;

	if (perfmon_snapshot_find(snapshot, view)) {
		added = add_view(snapshot, view, 1, true);
	} else if ((added = PERFMON_APPEND(snapshot->views, snapshot->view_count))) {
		*added = *view;
		return true;
	}
	perfmon_view_free(view);
	return added;
}

bool perfmon_snapshot_add(struct perfmon_snapshot *to, const struct perfmon_snapshot *from,
			  int sign, bool histograms)
{
	to->seconds += sign * from->seconds;
	to->workers += from->workers;
	to->packets += from->packets;
	to->missed_batches += (uint64_t)sign * from->missed_batches;
	to->lost_hooks += (uint64_t)sign * from->lost_hooks;
	PERFMON_EACH_KIND(kind)
		to->lent_slices[kind] += (uint64_t)sign * from->lent_slices[kind];
	for (size_t i = 0; i < from->view_count; i++)
		if (!add_view(to, &from->views[i], sign, histograms))
			return false;
	return true;
}

void perfmon_snapshot_filter(struct perfmon_snapshot *snapshot, const char *patterns)
{
	size_t kept = 0;

	for (size_t i = 0; i < snapshot->view_count; i++) {
		struct perfmon_view *view = &snapshot->views[i];

		if (view->has_index ? perfmon_thread_matches(patterns, &view->id)
				    : perfmon_matches(patterns, view->id.name))
			snapshot->views[kept++] = *view;
		else
			perfmon_view_free(view);
	}
	snapshot->view_count = kept;
}

bool perfmon_snapshot_add_up(struct perfmon_snapshot *snapshot, bool keep)
{
	struct perfmon_snapshot result = *snapshot;
	double longest = 0;
	bool added = true;

	result.workers = keep ? result.workers : 1;
	result.views = NULL;
	result.view_count = 0;
	for (size_t i = 0; keep && added && i < snapshot->view_count; i++)
		added = add_view(&result, &snapshot->views[i], 1, true);
	for (size_t i = 0; added && i < snapshot->view_count; i++) {
		struct perfmon_view part = snapshot->views[i];
		const struct perfmon_core *core = part.plan->core;

		/* A team region is a part of the units' counts, not an addition to them. */
		if (part.kind == PERFMON_ROW_REGION ||
		    (part.kind == PERFMON_ROW_NODE && !perfmon_view_has_calls(&part)))
			continue;
		part.id = (struct perfmon_thread_name){ 0 };
		part.has_index = false;
		snprintf(part.id.name, sizeof(part.id.name), "total%s%s", core->hybrid ? "-" : "",
			 core->hybrid ? core->uarch->name : "");
		struct perfmon_view *total = add_view(&result, &part, 1, true);

		added = total;
		if (total)
			total->seconds = longest = fmax(longest, part.seconds);
	}
	perfmon_snapshot_free(snapshot);
	*snapshot = result;
	return added;
}

void perfmon_snapshot_free(struct perfmon_snapshot *snapshot)
{
	while (snapshot->view_count)
		perfmon_view_free(&snapshot->views[--snapshot->view_count]);
	free(snapshot->views);
	*snapshot = (struct perfmon_snapshot){ 0 };
}
