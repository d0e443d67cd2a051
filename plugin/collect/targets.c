#include "collect/internal.h"

#include <stdlib.h>

struct perfmon_target *perfmon_targets[PERFMON_MAX_THREADS];

/* The memory is written here, or a worker would take the page faults and `noise` blame its nodes.
 */
static void *alloc_zeroed(size_t bytes)
{
	bytes = (bytes + PERFMON_CACHE_LINE - 1) / PERFMON_CACHE_LINE * PERFMON_CACHE_LINE;
	void *memory = aligned_alloc(PERFMON_CACHE_LINE, bytes);

	return memory ? memset(memory, 0, bytes) : NULL;
}

static bool grow_array(struct perfmon_node_array *array, size_t nodes)
{
	for (size_t i = 0; i * PERFMON_CHUNK_NODES < nodes; i++)
		if (!array->chunks[i] &&
		    !(array->chunks[i] = alloc_zeroed(PERFMON_CHUNK_NODES * array->element_bytes)))
			return false;
	return true;
}

static void free_array(struct perfmon_node_array *array)
{
	for (size_t i = 0; i < PERFMON_COUNT_OF(array->chunks); i++)
		free(array->chunks[i]);
}

struct perfmon_target *perfmon_target_create(struct perfmon_thread *thread)
{
	struct perfmon_target *target = alloc_zeroed(sizeof(*target));

	if (!target)
		return NULL;
	target->thread = thread;
	target->counted.element_bytes = sizeof(union perfmon_batches);
	perfmon_target_next_round(target, false);
	target->probe.random = perfmon_ticks();
	target->probe.ticks_per_second = perfmon_ticks_in(1);
	target->probe.stats.element_bytes = sizeof(struct perfmon_node_stats);
	perfmon_loop_init(&target->probe.loop);
	perfmon_timing_init(&target->probe.timing, &thread->fast, &target->probe.stats,
			    &target->probe.walks);
	return target;
}

bool perfmon_target_grow(struct perfmon_target *target, size_t nodes, bool timing)
{
	struct perfmon_node_array *times = &target->probe.timing.rows;

	if (!timing && nodes <= target->node_count)
		return true;
	bool grown = grow_array(&target->probe.stats, nodes);

	if (grown)
		grown = grow_array(&target->counted, nodes);

	if (grown && (timing || times->chunks[0]))
		grown = grow_array(times, nodes);
	for (size_t id = 0; grown && id < PERFMON_MAX_GROUPS; id++)
		if (target->groups[id])
			grown = grow_array(&target->groups[id]->group.rows, nodes);
	if (grown)
		target->node_count = nodes;
	return grown;
}

static void set_period(struct perfmon_target *target, uint64_t period)
{
	__atomic_store_n(&target->probe.period, period, __ATOMIC_SEQ_CST);
	__atomic_store_n(&target->thread->fast.key, 0, __ATOMIC_SEQ_CST);
}

void perfmon_target_next_period(struct perfmon_target *target, bool swap_banks)
{
	static uint64_t periods;

	set_period(target, ++periods << 1 | ((target->probe.period & 1) ^ swap_banks));
}

void perfmon_target_next_round(struct perfmon_target *target, bool swap_banks)
{
	PERFMON_ADD(target->probe.round, 1);
	perfmon_target_next_period(target, swap_banks);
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
	free_array(&target->probe.timing.rows);
	free_array(&target->probe.stats);
	free_array(&target->counted);
	free(target);
}

static void destroy_retired(struct perfmon_rcu_head *head)
{
	perfmon_target_destroy((struct perfmon_target *)head);
}

void perfmon_target_retire(struct perfmon_target *target)
{
	PERFMON_STORE(target->thread->probe, NULL);
	set_period(target, PERFMON_RETIRED);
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

	added->group.rows.element_bytes =
		(1 + perfmon_group_sums_words(spec->count)) * sizeof(uint64_t);
	if (!rc && !grow_array(&added->group.rows, target->node_count))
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
	uint32_t generation = target->probe.wanted_generation + 1;

	if (group == turn->wanted)
		return;
	switch_counters(target, turn->wanted, false);
	switch_counters(target, group, true);
	if (group)
		PERFMON_STORE(group->turn, generation);
	PERFMON_RELEASE(turn->wanted, group);
	PERFMON_RELEASE(target->probe.wanted_generation, generation);
	perfmon_target_next_period(target, false);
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
