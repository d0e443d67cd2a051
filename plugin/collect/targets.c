#include "collect/internal.h"

#include <stdlib.h>

/* The margin of an overrun, and the most credit. A check costs about a thousandth of this. */
static const double INTERVAL_SECONDS = 20e-6;
static const double SHORTEST_WORK_SECONDS = 250e-9;

struct perfmon_target *perfmon_targets[PERFMON_MAX_THREADS];

/* The memory is written here, or a worker would take the page faults and `noise` blame its nodes.
 */
static void *alloc_zeroed(size_t bytes)
{
	bytes = (bytes + PERFMON_CACHE_LINE - 1) / PERFMON_CACHE_LINE * PERFMON_CACHE_LINE;
	void *memory = aligned_alloc(PERFMON_CACHE_LINE, bytes);

	return memory ? memset(memory, 0, bytes) : NULL;
}

static bool grow_array(struct perfmon_row_array *array, size_t rows)
{
	for (size_t i = 0; i * PERFMON_CHUNK_ROWS < rows; i++)
		if (!array->chunks[i] &&
		    !(array->chunks[i] = alloc_zeroed(PERFMON_CHUNK_ROWS * array->row_bytes)))
			return false;
	return true;
}

static void free_array(struct perfmon_row_array *array)
{
	for (size_t i = 0; i < PERFMON_COUNT_OF(array->chunks); i++)
		free(array->chunks[i]);
}

struct perfmon_target *perfmon_target_create(struct perfmon_thread *thread,
					     struct perfmon_tracker *tracker)
{
	struct perfmon_target *target = tracker ? alloc_zeroed(sizeof(*target)) : NULL;

	if (!target)
		return NULL;
	target->thread = thread;
	target->tracker = target->probe.tracker = tracker;
	target->ticks_per_second = perfmon_ticks_per_second();
	target->created_at = target->learnt_at = target->wanted_at = target->probe.random =
		perfmon_now();
	target->overruns_lost = PERFMON_LOAD(tracker->overruns_lost);
	target->earlier_walks = PERFMON_LOAD(tracker->walks);
	target->rise = 1;
	target->probe.ticks_per_second = perfmon_ticks_in(1);
	target->probe.times.row_bytes = sizeof(struct perfmon_time_row);
	PERFMON_RELEASE(tracker->settings.overruns_read, PERFMON_LOAD(tracker->overruns_written));
	PERFMON_STORE(tracker->settings.slowest, 0);
	PERFMON_STORE(tracker->settings.is_generator, false);
	perfmon_target_set_limits(target, 0);
	perfmon_target_next_generation(target);
	if (!perfmon_target_follow(target)) {
		perfmon_target_destroy(target);
		return NULL;
	}
	/* What the tracker counted in earlier runs is no part of this target's totals. */
	for (size_t stage = 0; stage < target->stage_count; stage++) {
		const struct perfmon_stage *earlier = &tracker->stages[stage];

		target->notes[stage] = (struct perfmon_stage_notes){
			.banks = { PERFMON_LOAD(earlier->banks[0]),
				   PERFMON_LOAD(earlier->banks[1]) },
			.more_packets = PERFMON_LOAD(earlier->more_packets),
			.earlier_refused = PERFMON_LOAD(earlier->refused),
			.earlier_region_ticks = PERFMON_LOAD(earlier->region_ticks),
		};
	}
	return target;
}

void perfmon_target_set_limits(struct perfmon_target *target, uint64_t stall_threshold)
{
	struct perfmon_tracker_settings *settings = &target->tracker->settings;
	uint64_t interval = perfmon_ticks_in(INTERVAL_SECONDS);

	if (stall_threshold)
		interval = PERFMON_MIN(interval, stall_threshold);
	PERFMON_STORE(settings->margin, interval);
	PERFMON_STORE(settings->shortest_work, perfmon_ticks_in(SHORTEST_WORK_SECONDS));
	PERFMON_STORE(settings->stall_threshold, stall_threshold);
}

/* This also takes the page faults of stages that the worker has yet to add. */
static void guess_expected(struct perfmon_target *target, size_t from, size_t to)
{
	struct perfmon_expected guess = perfmon_expect(
		(struct perfmon_part_model[PERFMON_PARTS]){ 0 }, NULL, 0, target->ticks_per_second);

	for (size_t stage = from; stage < to; stage++) {
		struct perfmon_expected *expected = &target->tracker->stages[stage].expected;

		PERFMON_STORE(expected->call, guess.call);
		PERFMON_STORE(expected->packet, guess.packet);
		PERFMON_STORE(expected->poll, guess.poll);
	}
}

bool perfmon_target_grow(struct perfmon_target *target, size_t stages, bool timing)
{
	struct perfmon_probe *probe = &target->probe;

	if (!timing && stages <= probe->row_count)
		return true;
	stages = PERFMON_MAX(stages, probe->row_count);
	if ((timing || probe->times.chunks[0]) && !grow_array(&probe->times, stages))
		return false;
	for (size_t id = 0; id < PERFMON_MAX_GROUPS; id++)
		if (target->groups[id] && !grow_array(&target->groups[id]->group.rows, stages))
			return false;
	guess_expected(target, probe->row_count, stages);
	PERFMON_RELEASE(probe->row_count, (uint32_t)stages);
	return true;
}

bool perfmon_target_follow(struct perfmon_target *target)
{
	size_t stages = PERFMON_ACQUIRE(target->tracker->stage_count);

	if (stages == target->stage_count)
		return true;
	struct perfmon_stage_notes *notes = reallocarray(target->notes, stages, sizeof(*notes));

	if (!notes)
		return false;
	memset(notes + target->stage_count, 0, (stages - target->stage_count) * sizeof(*notes));
	target->notes = notes;
	target->stage_count = stages;
	return perfmon_target_grow(target, stages, false);
}

void perfmon_target_next_generation(struct perfmon_target *target)
{
	static uint64_t generations;

	PERFMON_RELEASE(target->tracker->settings.generation, ++generations);
}

static void destroy_group(struct perfmon_rcu_head *head)
{
	struct perfmon_target_group *group = (struct perfmon_target_group *)head;

	perfmon_group_close(&group->group.group);
	free_array(&group->group.rows);
	free(group);
}

void perfmon_target_destroy(struct perfmon_target *target)
{
	if (!target)
		return;
	for (size_t id = 0; id < PERFMON_MAX_GROUPS; id++)
		if (target->groups[id])
			destroy_group(&target->groups[id]->rcu);
	for (size_t stage = 0; stage < target->stage_count; stage++)
		free(target->notes[stage].long_times);
	free(target->notes);
	free_array(&target->probe.times);
	free(target);
}

static void destroy_retired(struct perfmon_rcu_head *head)
{
	perfmon_target_destroy((struct perfmon_target *)head);
}

void perfmon_target_retire(struct perfmon_target *target)
{
	PERFMON_STORE(target->thread->probe, NULL);
	perfmon_target_next_generation(target);
	perfmon_rcu_defer(&target->rcu, target->thread, destroy_retired);
}

int perfmon_target_open_group(struct perfmon_target *target, size_t id,
			      const struct perfmon_group_spec *spec, pid_t tid,
			      struct perfmon_error *err)
{
	struct perfmon_target_group *added = alloc_zeroed(sizeof(*added));

	if (!added)
		return perfmon_fail_memory(err);
	int rc = perfmon_group_open(&added->group.group, spec,
				    (struct perfmon_event_target){ tid, -1 }, err);

	added->group.rows.row_bytes =
		(1 + perfmon_group_sums_words(spec->count)) * sizeof(uint64_t);
	if (!rc && !grow_array(&added->group.rows, target->probe.row_count))
		rc = perfmon_fail_memory(err);
	if (rc)
		destroy_group(&added->rcu);
	else
		target->groups[id] = added;
	return rc;
}

static void each_group_of_words(struct perfmon_target *target, void (*call)(struct perfmon_group *))
{
	for (size_t id = 0; id < PERFMON_MAX_GROUPS; id++)
		if (target->groups[id] &&
		    target->groups[id]->group.group.method == PERFMON_READ_WORDS)
			call(&target->groups[id]->group.group);
}

/* The kernel interrupts the worker to do it, which `noise` must not blame on the machine. */
static void switch_counters(struct perfmon_target *target, struct perfmon_probe_group *group,
			    bool on)
{
	if (!group || group->group.method == PERFMON_READ_WORDS)
		return;
	each_group_of_words(target, perfmon_group_announce_interrupt);
	perfmon_group_switch(&group->group, on);
	each_group_of_words(target, perfmon_group_confirm_interrupt);
}

void perfmon_target_switch(struct perfmon_target *target, enum perfmon_group_kind kind,
			   struct perfmon_probe_group *group)
{
	struct perfmon_turn *turn = &target->probe.turns[kind];
	uint32_t generation = target->probe.turn_generation + 1;

	if (group == turn->wanted)
		return;
	switch_counters(target, turn->wanted, false);
	switch_counters(target, group, true);
	if (group)
		PERFMON_STORE(group->turn, generation);
	PERFMON_RELEASE(turn->wanted, group);
	PERFMON_RELEASE(target->probe.turn_generation, generation);
	perfmon_target_next_generation(target);
}

void perfmon_target_close_group(struct perfmon_target *target, size_t id)
{
	struct perfmon_target_group *closed = target->groups[id];

	if (!closed)
		return;
	PERFMON_EACH_KIND(kind)
		if (target->probe.turns[kind].wanted == &closed->group)
			perfmon_target_switch(target, kind, NULL);
	target->groups[id] = NULL;
	perfmon_rcu_defer(&closed->rcu, target->thread, destroy_group);
}
