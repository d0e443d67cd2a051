/* Reading a worker's stages while it runs. docs/concurrency.md says why this never waits. */
#include "collect/internal.h"

/* Every thread that polls has done so within this time of the start. */
static const double SECONDS_TO_BE_SEEN = 0.05;

enum {
	SEQLOCK_ATTEMPTS = 1000,
	BANK_ATTEMPTS = 4
};

/*
 * A worker that lost its CPU while writing would keep `version` odd for long. Its sums are then
 * taken as they are, which puts them out by one batch at most.
 */
void perfmon_copy_under_seqlock(const uint64_t *version, const void *from, void *to, size_t words)
{
	for (int attempt = 0; attempt < SEQLOCK_ATTEMPTS; attempt++) {
		uint64_t before = PERFMON_ACQUIRE(*version);

		for (size_t i = 0; i < words; i++)
			((uint64_t *)to)[i] = PERFMON_LOAD(((const uint64_t *)from)[i]);
		__atomic_thread_fence(__ATOMIC_ACQUIRE);
		if (!(before & 1) && before == PERFMON_LOAD(*version))
			return;
	}
}

const struct perfmon_time_row *perfmon_target_time_row(const struct perfmon_target *target,
						       size_t stage)
{
	bool exists = stage < target->probe.row_count && target->probe.times.chunks[0];

	return exists ? perfmon_row_at(&target->probe.times, stage) : NULL;
}

struct perfmon_sample_totals perfmon_target_samples(const struct perfmon_target *target,
						    size_t stage)
{
	const struct perfmon_time_row *row = perfmon_target_time_row(target, stage);
	struct perfmon_sample_totals sums = { 0 };

	if (row)
		perfmon_copy_under_seqlock(&row->version, &row->sums, &sums,
					   sizeof(sums) / sizeof(uint64_t));
	return sums;
}

size_t perfmon_target_stage_of(const struct perfmon_target *target, size_t node)
{
	size_t stage = perfmon_stage_of(target->tracker, node);

	return stage < target->stage_count ? stage : 0;
}

struct perfmon_habits perfmon_target_habits(const struct perfmon_target *target)
{
	return (struct perfmon_habits){
		.only_sends = PERFMON_LOAD(target->tracker->has_bursts) &&
			      !PERFMON_LOAD(target->tracker->polls),
		.sends_once = target->sends_once,
	};
}

/* The tracker also has the stages of earlier runs. One that is polled now has had a sample. */
bool perfmon_is_polled(const struct perfmon_target *target, size_t stage)
{
	const struct perfmon_node *node = perfmon_node(target->tracker->stages[stage].node);
	const struct perfmon_part_model *model = target->notes[stage].model;

	return node->source && node->users &&
	       (model[PERFMON_IN_CALL].is_known || model[PERFMON_IN_POLL].is_known);
}

size_t perfmon_target_app_of(const struct perfmon_target *target, size_t stage)
{
	const struct perfmon_node *node = perfmon_node(target->tracker->stages[stage].node);

	if (node->is_tx_queue && !target->tracker->settings.is_generator)
		return 0;
	return perfmon_target_stage_of(target, node->app);
}

void perfmon_target_want(struct perfmon_target *target, size_t stage, uint32_t batches)
{
	struct perfmon_stage *wanted = &target->tracker->stages[stage];
	uint16_t served = (uint16_t)(PERFMON_LOAD(wanted->served) + batches);

	/* No store without a change: the line is hot in the worker's cache. */
	if (wanted->wanted != served)
		PERFMON_STORE(wanted->wanted, served);
}

/* Adds what a bank has gained to each stage's `step`. Returns whether any has. */
static bool copy_bank(struct perfmon_target *target, size_t bank)
{
	bool changed = false;

	for (size_t stage = 0; stage < target->stage_count; stage++) {
		struct perfmon_stage_notes *notes = &target->notes[stage];
		uint64_t gain = PERFMON_LOAD(target->tracker->stages[stage].banks[bank]) -
				notes->banks[bank];

		notes->banks[bank] += gain;
		changed |= gain != 0;
		if (stage == PERFMON_EMPTY_POLLS) {
			notes->step.calls += gain;
			continue;
		}
		notes->step.calls += gain >> PERFMON_PACKET_BITS;
		notes->step.packets += gain & ((1ULL << PERFMON_PACKET_BITS) - 1);
	}
	return changed;
}

static void add_batches(struct perfmon_batches *to, struct perfmon_batches added)
{
	to->calls += added.calls;
	to->packets += added.packets;
}

static bool is_young(const struct perfmon_target *target)
{
	return perfmon_now() < target->created_at + perfmon_ticks_in(SECONDS_TO_BE_SEEN);
}

/* A thread that sends what another has received waits for it between its bursts. */
static bool is_generator(const struct perfmon_target *target)
{
	if (!perfmon_target_habits(target).only_sends || is_young(target))
		return false;
	for (size_t record = 0; record < PERFMON_MAX_THREADS; record++)
		if (perfmon_targets[record] &&
		    PERFMON_LOAD(perfmon_targets[record]->probe.seen_generation) &&
		    PERFMON_LOAD(perfmon_targets[record]->tracker->polls))
			return false;
	return true;
}

/* By steps, because an index can pass from one node to another, and the totals must only rise. */
static void add_step(struct perfmon_target *target, size_t stage)
{
	struct perfmon_stage_notes *notes = &target->notes[stage];
	struct perfmon_batches step = notes->step;
	uint64_t more_packets = PERFMON_LOAD(target->tracker->stages[stage].more_packets);
	const struct perfmon_node *node = perfmon_node(target->tracker->stages[stage].node);
	size_t app = perfmon_target_app_of(target, stage);

	step.packets += more_packets - notes->more_packets;
	notes->more_packets = more_packets;
	notes->step = (struct perfmon_batches){ 0 };
	add_batches(&notes->total, step);
	if (node->source || (node->is_tx_queue && perfmon_target_habits(target).only_sends))
		add_batches(&target->brought_in, step);
	if (app)
		add_batches(&target->notes[app].total, step);
}

void perfmon_target_count(struct perfmon_target *target, bool at_one_instant)
{
	size_t in_use = target->tracker->bank;

	target->counted_at = perfmon_now();
	copy_bank(target, !in_use);
	if (at_one_instant)
		__atomic_store_n(&target->tracker->bank, !in_use, __ATOMIC_SEQ_CST);
	copy_bank(target, in_use);
	/* The worker's last store to the old bank may still be on its way. */
	for (int attempt = 0; at_one_instant && attempt < BANK_ATTEMPTS; attempt++)
		if (!copy_bank(target, in_use))
			break;
	if (target->tracker->settings.is_generator != is_generator(target))
		PERFMON_STORE(target->tracker->settings.is_generator, is_generator(target));
	for (size_t stage = 0; stage < target->stage_count; stage++)
		add_step(target, stage);
}
