#include "collect/member.h"

#include "base/clock.h"

#include <math.h>
#include <stdlib.h>

bool perfmon_totals_grow(struct perfmon_totals *tallies, size_t rows)
{
	size_t row_bytes = tallies->row_words * sizeof(uint64_t);

	if (rows <= tallies->rows)
		return true;
	uint64_t *words = reallocarray(tallies->words, rows, row_bytes);

	if (!words)
		return false;
	memset(words + tallies->rows * tallies->row_words, 0, (rows - tallies->rows) * row_bytes);
	tallies->words = words;
	tallies->rows = rows;
	return true;
}

void perfmon_totals_add(struct perfmon_totals *to, const struct perfmon_totals *from, int sign)
{
	for (size_t row = 0; row < from->rows; row++) {
		uint64_t longest = PERFMON_MAX(perfmon_tally(to, row)->longest,
					       perfmon_tally(from, row)->longest);

		for (size_t i = row * to->row_words; i < (row + 1) * to->row_words; i++)
			to->words[i] += (uint64_t)sign * from->words[i];
		perfmon_tally(to, row)->longest = longest;
	}
}

static int open_timed_group(struct perfmon_group *group, const struct perfmon_group_spec *spec,
			    struct perfmon_event_target target, const struct perfmon_unit *unit,
			    struct perfmon_error *err)
{
	const struct perfmon_event *first = spec->events[0];

	if (first->class != PERFMON_EVENT_UNCORE)
		return unit ? 0 : perfmon_group_open(group, spec, target, err);
	return unit && perfmon_unit_counts(unit, first)
		       ? perfmon_uncore_open(group, first, unit, err)
		       : 0;
}

static void close_timed(struct perfmon_target *member)
{
	for (size_t i = 0; member->timed && i < member->plan->group_count; i++)
		perfmon_group_close(&member->timed[i].group);
	free(member->timed);
	member->timed = NULL;
}

int perfmon_target_open_timed(struct perfmon_target *member, struct perfmon_event_target target,
			      const struct perfmon_unit *unit, struct perfmon_error *err)
{
	const struct perfmon_plan *plan = member->plan;
	int rc = 0;

	member->timed = calloc(plan->group_count + 1, sizeof(*member->timed));
	if (!member->timed)
		return perfmon_fail_memory(err);
	for (size_t i = 0; i < plan->group_count && !rc; i++) {
		struct perfmon_timed_group *timed = &member->timed[i];

		rc = open_timed_group(&timed->group, &plan->groups[i].spec, target, unit, err);
		perfmon_group_switch(&timed->group, true);
		/* The kernel's counts begin at 0, but words and clocks do not. */
		if (timed->group.count && timed->group.method != PERFMON_READ_SYSCALL)
			perfmon_group_counts(&timed->group, &timed->last);
	}
	if (rc)
		close_timed(member);
	return rc;
}

void perfmon_timed_advance(const struct perfmon_planned_group *planned,
			   const struct perfmon_group *group, struct perfmon_counts *last,
			   struct perfmon_sums *sums)
{
	struct perfmon_counts now;

	if (!group->count || !perfmon_group_counts(group, &now))
		return;
	/* A thread that slept throughout never wanted the PMU: its zeros are measured. */
	if (!now.enabled && !sums->enabled)
		sums->enabled = sums->running = 1;
	if (now.running == last->running)
		return;
	uint64_t enabled = now.enabled - last->enabled, running = now.running - last->running;

	for (size_t i = 0; i < group->count; i++) {
		uint64_t count = (now.values[i] - last->values[i]) /
				 perfmon_group_units(group->method, planned->spec.events[i]);

		sums->values[i] += perfmon_scale_count(count, enabled, running);
	}
	sums->enabled += enabled;
	sums->running += running;
	*last = now;
}

/* Counters that open but do not count are common in VMs. Their zeros are not data. */
static bool stands_still(const struct perfmon_planned_group *group, const uint64_t *totals,
			 uint64_t batches)
{
	bool any_moved = false, any_usual = false;

	for (size_t i = 0; i < group->spec.count; i++) {
		const struct perfmon_event *event = group->spec.events[i];
		bool moved = (int64_t)totals[i] >= (int64_t)batches;

		if (event->user && event->activity == PERFMON_CONSTANT && !moved)
			return true;
		any_moved |= moved;
		any_usual |= event->user && event->activity == PERFMON_USUAL;
	}
	return any_usual && !any_moved;
}

static void fold_timed(struct perfmon_target *member)
{
	struct perfmon_node_stats *tally = perfmon_tally(&member->tallies, 0), copy;
	uint64_t calls = 0, packets = 0;

	/* A thread's packets are those that its source nodes brought in. */
	size_t nodes = member->probe ? perfmon_probe_room(member->probe, perfmon_node_count()) : 0;

	for (size_t node = PERFMON_FIRST_NODE; node < nodes; node++) {
		if (perfmon_node(node)->source &&
		    perfmon_probe_copy_slot(member->probe, node, &copy)) {
			calls += copy.calls;
			packets += copy.packets;
		}
	}
	tally->calls = PERFMON_MAX(tally->calls, calls);
	tally->packets = PERFMON_MAX(tally->packets, packets);
	member->dead_groups = 0;
	for (size_t i = 0; member->timed && i < member->plan->group_count; i++) {
		const struct perfmon_planned_group *group = &member->plan->groups[i];
		struct perfmon_sums *sums = perfmon_sums_at(tally, group->sums_at);
		struct perfmon_timed_group *timed = &member->timed[i];

		perfmon_timed_advance(group, &timed->group, &timed->last, sums);
		if (tally->calls && sums->running &&
		    stands_still(group, sums->values, tally->calls))
			member->dead_groups |= 1ULL << i;
	}
}

/* The probe's cost comes out here. A count never falls, though the cost is only an average. */
static void correct_sums(const struct perfmon_planned_group *group, const struct perfmon_sums *raw,
			 struct perfmon_sums *sums)
{
	sums->calls = raw->calls;
	sums->packets = raw->packets;
	for (size_t i = 0; i < group->spec.count; i++) {
		uint64_t units = perfmon_group_units(group->spec.method, group->spec.events[i]);
		int64_t net = (int64_t)(raw->values[i] -
					(uint64_t)llround(group->calibration.overhead[i] *
							  (double)raw->calls));

		if (net > 0)
			sums->values[i] = PERFMON_MAX(sums->values[i], (uint64_t)net / units);
	}
}

static void fold_nodes(struct perfmon_target *member)
{
	const struct perfmon_plan *plan = member->plan;
	const struct perfmon_probe *probe = member->probe;
	uint64_t words[member->tallies.row_words], batches[PERFMON_MAX_RUN_GROUPS] = { 0 };
	uint64_t totals[PERFMON_MAX_RUN_GROUPS][PERFMON_MAX_GROUP_EVENTS] = { 0 };
	struct perfmon_node_stats *raw = (struct perfmon_node_stats *)words;

	for (size_t node = 0; node < member->tallies.rows; node++) {
		struct perfmon_node_stats *tally = perfmon_tally(&member->tallies, node);

		if (!perfmon_probe_copy_slot(probe, node, raw) || !raw->version)
			continue;
		*tally = *raw;
		for (size_t i = 0; i < plan->group_count; i++) {
			const struct perfmon_planned_group *group = &plan->groups[i];

			for (size_t replicate = 0; replicate < probe->layout.replicates;
			     replicate++) {
				size_t at = perfmon_planned_sums(group, replicate);
				const struct perfmon_sums *sums = perfmon_sums_at(raw, at);

				correct_sums(group, sums, perfmon_sums_at(tally, at));
				batches[i] += node >= PERFMON_FIRST_NODE ? sums->calls : 0;
				for (size_t event = 0; event < group->spec.count; event++)
					totals[i][event] += sums->values[event];
			}
		}
	}
	member->dead_groups = 0;
	for (size_t i = 0; i < plan->group_count; i++)
		if (batches[i] && stands_still(&plan->groups[i], totals[i], batches[i]))
			member->dead_groups |= 1ULL << i;
}

bool perfmon_target_fold(struct perfmon_target *member)
{
	const struct perfmon_probe *probe = member->probe;

	if (!member->plan || (member->kind == PERFMON_ROW_NODE ? !probe : !probe && !member->timed))
		return true;
	size_t rows = member->kind == PERFMON_ROW_NODE
			      ? perfmon_probe_room(probe, perfmon_node_count())
			      : 1;

	if (!perfmon_totals_grow(&member->tallies, rows))
		return false;
	member->seconds = perfmon_seconds() - member->started;
	if (probe) {
		member->every = (double)PERFMON_LOAD(probe->sampler.every) / PERFMON_EVERY_UNIT;
		for (size_t i = 0; i < PERFMON_REGION_FAULTS; i++)
			member->region_faults[i] = PERFMON_LOAD(probe->regions.faults[i]);
	}
	if (member->kind == PERFMON_ROW_NODE)
		fold_nodes(member);
	else
		fold_timed(member);
	return true;
}

static const uint32_t *histogram_of(const struct perfmon_target *member, size_t node)
{
	const struct perfmon_probe *probe = member->probe;

	if (node >= member->tallies.rows)
		return NULL;
	if (probe && probe->layout.histogram)
		return (const uint32_t *)&perfmon_slot_of(probe, node)->words[probe->layout.words];
	return member->histograms ? member->histograms + node * PERFMON_BUCKETS : NULL;
}

void perfmon_target_add_histogram(const struct perfmon_target *member, size_t node,
				  uint64_t *buckets)
{
	const uint32_t *histogram = histogram_of(member, node);

	for (size_t i = 0; histogram && i < PERFMON_BUCKETS; i++)
		buckets[i] += PERFMON_LOAD(histogram[i]);
}

/* The histograms of two members added up, for `rows` nodes. */
static uint32_t *join_histograms(const struct perfmon_target *one,
				 const struct perfmon_target *other, size_t rows)
{
	uint32_t *joined = calloc(rows + 1, PERFMON_BUCKETS * sizeof(*joined));

	for (size_t node = 0; joined && node < rows; node++) {
		uint64_t buckets[PERFMON_BUCKETS] = { 0 }, fullest = 0;

		perfmon_target_add_histogram(one, node, buckets);
		if (other)
			perfmon_target_add_histogram(other, node, buckets);
		for (size_t i = 0; i < PERFMON_BUCKETS; i++)
			fullest = PERFMON_MAX(fullest, buckets[i]);
		for (size_t i = 0; fullest && i < PERFMON_BUCKETS; i++)
			joined[node * PERFMON_BUCKETS + i] =
				(uint32_t)(buckets[i] >> (fullest > UINT32_MAX));
	}
	return joined;
}

void perfmon_target_end(struct perfmon_target *member)
{
	if (member->probe)
		perfmon_probe_retire(member->probe, member->thread);
	perfmon_target_fold(member);
	if (member->probe && member->probe->layout.histogram && member->plan)
		member->histograms = join_histograms(member, NULL, member->tallies.rows);
	/* The next run needs the PMU now, though this probe may live a little longer. */
	if (member->probe)
		perfmon_group_switch(&member->probe->wanted->group, false);
	close_timed(member);
	member->probe = NULL;
	member->thread = NULL;
}

bool perfmon_target_merge(struct perfmon_target *into, const struct perfmon_target *from)
{
	size_t rows = PERFMON_MAX(into->tallies.rows, from->tallies.rows);
	uint32_t *joined =
		into->histograms || from->histograms ? join_histograms(into, from, rows) : NULL;

	if ((!joined && (into->histograms || from->histograms)) ||
	    !perfmon_totals_grow(&into->tallies, rows)) {
		free(joined);
		return false;
	}
	free(into->histograms);
	into->histograms = joined;
	perfmon_totals_add(&into->tallies, &from->tallies, 1);
	into->seconds += from->seconds;
	into->dead_groups |= from->dead_groups;
	for (size_t i = 0; i < PERFMON_REGION_FAULTS; i++)
		into->region_faults[i] += from->region_faults[i];
	return true;
}

void perfmon_target_free(struct perfmon_target *member)
{
	close_timed(member);
	perfmon_probe_destroy(member->probe);
	free(member->tallies.words);
	free(member->histograms);
	free(member);
}
