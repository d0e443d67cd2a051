#include "stats/snapshot.h"

#include "base/text.h"
#include "collect/team.h"
#include "run/run.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

static struct perfmon_view *find_view(const struct perfmon_snapshot *snapshot,
				      const struct perfmon_view *like)
{
	for (size_t i = 0; i < snapshot->view_count; i++) {
		struct perfmon_view *view = &snapshot->views[i];

		if (view->index == like->index && view->plan == like->plan &&
		    view->kind == like->kind && !strcmp(view->name, like->name))
			return view;
	}
	return NULL;
}

/* Adds a view to the one of its name, which is made if there is none. */
static struct perfmon_view *add_view(struct perfmon_snapshot *snapshot,
				     const struct perfmon_view *from, int sign)
{
	struct perfmon_view *view = find_view(snapshot, from);

	if (!view) {
		view = PERFMON_APPEND(snapshot->views, snapshot->view_count);
		if (!view)
			return NULL;
		*view = *from;
		view->seconds = view->worker_seconds = 0;
		view->tallies = (struct perfmon_totals){ .row_words = from->tallies.row_words };
	}
	if (!perfmon_totals_grow(&view->tallies, from->tallies.rows))
		return NULL;
	perfmon_totals_add(&view->tallies, &from->tallies, sign);
	view->seconds += sign * from->seconds;
	view->worker_seconds += sign * from->worker_seconds;
	view->dead_groups |= sign > 0 ? from->dead_groups : 0;
	return view;
}

static int compare_views(const void *left, const void *right)
{
	const struct perfmon_view *a = left, *b = right;

	if (a->kind != b->kind)
		return a->kind < b->kind ? 1 : -1;
	return a->index != b->index ? (a->index > b->index) - (a->index < b->index)
				    : strverscmp(a->name, b->name);
}

static int fail(struct perfmon_snapshot *snapshot, struct perfmon_error *err)
{
	perfmon_snapshot_free(snapshot);
	return perfmon_fail_memory(err);
}

static bool add_member(void *snapshot, const struct perfmon_target *member)
{
	struct perfmon_view view = {
		.index = member->index,
		.has_index = member->kind == PERFMON_ROW_NODE || member->kind == PERFMON_ROW_THREAD,
		.kind = member->kind,
		.plan = member->plan,
		.seconds = member->seconds,
		.worker_seconds = member->seconds,
		.dead_groups = member->dead_groups,
		.tallies = member->tallies,
	};

	memcpy(view.name, member->name, sizeof(view.name));
	return !member->plan || !member->tallies.rows || add_view(snapshot, &view, 1);
}

int perfmon_snapshot_take(const struct perfmon_run *run, struct perfmon_snapshot *snapshot,
			  struct perfmon_error *err)
{
	*snapshot = (struct perfmon_snapshot){ .seconds = run->seconds };
	for (size_t i = 0; i < run->member_count; i++)
		if (!add_member(snapshot, run->members[i]))
			return fail(snapshot, err);
	if (!perfmon_team_each(add_member, snapshot))
		return fail(snapshot, err);
	if (snapshot->view_count)
		qsort(snapshot->views, snapshot->view_count, sizeof(*snapshot->views),
		      compare_views);
	return 0;
}

int perfmon_snapshot_between(const struct perfmon_snapshot *earlier,
			     const struct perfmon_snapshot *later,
			     struct perfmon_snapshot *difference, struct perfmon_error *err)
{
	*difference = (struct perfmon_snapshot){ .seconds = later->seconds };
	for (size_t i = 0; i < later->view_count; i++) {
		const struct perfmon_view *before =
			earlier ? find_view(earlier, &later->views[i]) : NULL;

		if (!add_view(difference, &later->views[i], 1) ||
		    (before && !add_view(difference, before, -1)))
			return fail(difference, err);
	}
	return 0;
}

bool perfmon_thread_matches(const char *patterns, const char *name, unsigned index)
{
	char digits[16];

	if (perfmon_matches(patterns, name))
		return true;
	snprintf(digits, sizeof(digits), "%u", index);
	return perfmon_matches(patterns, digits);
}

void perfmon_snapshot_filter(struct perfmon_snapshot *snapshot, const char *patterns)
{
	size_t kept = 0;

	for (size_t i = 0; i < snapshot->view_count; i++) {
		struct perfmon_view *view = &snapshot->views[i];

		if (view->has_index ? perfmon_thread_matches(patterns, view->name, view->index)
				    : perfmon_matches(patterns, view->name))
			snapshot->views[kept++] = *view;
		else
			free(view->tallies.words);
	}
	snapshot->view_count = kept;
}

int perfmon_snapshot_add_up(struct perfmon_snapshot *snapshot, bool keep, struct perfmon_error *err)
{
	struct perfmon_snapshot result = { .seconds = snapshot->seconds };
	double longest = 0;

	if (keep && perfmon_snapshot_between(NULL, snapshot, &result, err))
		return -ENOMEM;
	for (size_t i = 0; i < snapshot->view_count; i++) {
		struct perfmon_view part = snapshot->views[i];
		bool worked = part.kind != PERFMON_ROW_NODE;

		for (size_t row = 0; row < part.tallies.rows; row++)
			worked |= perfmon_tally(&part.tallies, row)->calls > 0;
		/* A team region is a part of the units' counts, not an addition to them. */
		if (!worked || part.kind == PERFMON_ROW_REGION)
			continue;
		snprintf(part.name, sizeof(part.name), "total%s%s",
			 part.plan->core->hybrid ? "-" : "",
			 part.plan->core->hybrid ? part.plan->core->uarch->name : "");
		part.index = 0;
		part.has_index = false;
		struct perfmon_view *total = add_view(&result, &part, 1);

		if (!total)
			return fail(&result, err);
		total->seconds = longest = fmax(longest, part.seconds);
	}
	perfmon_snapshot_free(snapshot);
	*snapshot = result;
	return 0;
}

size_t perfmon_snapshot_bytes(const struct perfmon_snapshot *snapshot)
{
	size_t bytes = snapshot->view_count * sizeof(*snapshot->views);

	for (size_t i = 0; i < snapshot->view_count; i++)
		bytes += snapshot->views[i].tallies.rows * snapshot->views[i].tallies.row_words *
			 sizeof(uint64_t);
	return bytes;
}

void perfmon_snapshot_free(struct perfmon_snapshot *snapshot)
{
	while (snapshot->view_count)
		free(snapshot->views[--snapshot->view_count].tallies.words);
	free(snapshot->views);
	snapshot->views = NULL;
}
