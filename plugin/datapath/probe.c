/* The worker's side of the probe. Nothing here locks, allocates or divides. */
#include "datapath/probe.h"

#include "datapath/sampler.h"
#include "pmu/reader.h"

/* Stands for "whatever the group has" where the templates below take a reader or a count. */
enum {
	ANY_READER = PERFMON_READ_NOTHING,
	ANY_COUNT = 0
};

PERFMON_INLINE uint32_t take_reading(struct perfmon_group *group, int reader, size_t count,
				     uint64_t *values)
{
	if (reader == PERFMON_READ_WORDS) {
		for (size_t i = 0; i < count; i++)
			values[i] = *group->counters[i].word;
		return group->epoch;
	}
	if (reader == PERFMON_READ_COUNTERS && perfmon_group_read_counters(group, count, values))
		return group->epoch;
	/* A copy, so that the usual case keeps its values in registers. */
	uint64_t slow_values[PERFMON_MAX_GROUP_EVENTS];
	uint32_t epoch = perfmon_group_read(group, slow_values);

	for (size_t i = 0; i < count; i++)
		values[i] = epoch == PERFMON_NO_EPOCH ? 0 : slow_values[i];
	return epoch;
}

PERFMON_INLINE void add_difference(const struct perfmon_probe *probe,
				   const struct perfmon_group *group, int reader, size_t count,
				   struct perfmon_node_stats *slot, size_t sums_at,
				   uint64_t packets, const uint64_t *from, const uint64_t *to)
{
	struct perfmon_sums *sums = perfmon_sums_at(slot, sums_at);

	PERFMON_ADD(sums->calls, 1);
	PERFMON_ADD(sums->packets, packets);
	for (size_t i = 0; i < count; i++) {
		if (reader != PERFMON_READ_WORDS)
			PERFMON_ADD(sums->values[i],
				    perfmon_counter_delta(&group->counters[i], from[i], to[i]));
		else if (PERFMON_UNLIKELY(to[i] != from[i]))
			PERFMON_ADD(sums->values[i], to[i] - from[i]);
	}
	if (reader == ANY_READER && count && group->method == PERFMON_READ_CLOCK)
		perfmon_slot_add_time(slot, probe->layout.words, to[0] - from[0]);
}

PERFMON_INLINE bool comparable(int reader, uint32_t from_epoch, uint32_t to_epoch)
{
	return from_epoch == to_epoch &&
	       (reader == PERFMON_READ_WORDS || to_epoch != PERFMON_NO_EPOCH);
}

PERFMON_INLINE void begin_node(struct perfmon_probe *probe, int reader, size_t count)
{
	struct perfmon_probe_group *lane = probe->lane;
	struct perfmon_node_stats *gap = probe->gap;
	uint64_t values[PERFMON_MAX_GROUP_EVENTS];

	count = count ?: lane->group.count;
	uint32_t epoch = take_reading(&lane->group, reader, count, values);

	if (comparable(reader, probe->mark.epoch, epoch)) {
		perfmon_slot_open(gap);
		add_difference(probe, &lane->group, reader, count, gap, probe->sums_at, 0,
			       probe->mark.values, values);
		perfmon_slot_close(gap);
	}
	for (size_t i = 0; i < count; i++)
		probe->mark.values[i] =
			values[i] -
			(reader == PERFMON_READ_WORDS ? 0 : (uint64_t)lane->fresh_correction[i]);
	probe->mark.epoch = epoch;
	probe->gap = NULL;
}

/* Adds what was counted since a mark, or the reason why that cannot be known. */
PERFMON_INLINE void charge(const struct perfmon_probe *probe, const struct perfmon_group *group,
			   size_t count, struct perfmon_node_stats *slot, size_t sums_at,
			   uint64_t packets, const struct perfmon_reading *from, uint32_t epoch,
			   const uint64_t *values)
{
	if (comparable(ANY_READER, from->epoch, epoch))
		add_difference(probe, group, ANY_READER, count, slot, sums_at, packets,
			       from->values, values);
	else
		PERFMON_ADD(slot->dropped[group->last_break], 1);
}

__attribute__((noinline)) static void end_any(struct perfmon_probe *probe,
					      struct perfmon_node_stats *slot, uint64_t packets)
{
	struct perfmon_group *group = &probe->lane->group;
	uint64_t values[PERFMON_MAX_GROUP_EVENTS];
	size_t count = group->count;

	/* An empty poll is not worth a second reading of the PMU: the next one will end it. */
	if (!packets && group->method > PERFMON_READ_CLOCK) {
		perfmon_slot_count(slot, 0);
		probe->gap = slot;
		return;
	}
	uint32_t epoch = take_reading(group, ANY_READER, count, values);
	perfmon_slot_open(slot);
	perfmon_slot_add_call(slot, packets);
	charge(probe, group, count, slot, probe->sums_at, packets, &probe->mark, epoch, values);
	perfmon_slot_close(slot);
	for (size_t i = 0; i < count; i++)
		probe->mark.values[i] = values[i];
	probe->mark.epoch = epoch;
}

/*
 * The usual end of a node, with no call in it: nothing has disturbed the counters, and no word has
 * moved. If it returns false, nothing has been charged.
 */
PERFMON_INLINE bool end_undisturbed(struct perfmon_probe *probe, struct perfmon_node_stats *slot,
				    uint64_t packets, int reader, size_t count)
{
	const struct perfmon_group *group = &probe->lane->group;
	uint64_t values[PERFMON_MAX_GROUP_EVENTS], moved = group->epoch ^ probe->mark.epoch;

	count = count ?: group->count;
	for (size_t i = 0; reader == PERFMON_READ_WORDS && i < count; i++)
		moved |= *group->counters[i].word ^ probe->mark.values[i];
	if (PERFMON_UNLIKELY(moved))
		return false;
	if (reader == PERFMON_READ_WORDS)
		count = 0;
	else if (PERFMON_UNLIKELY(!packets || !perfmon_group_read_counters(group, count, values)))
		return false;
	perfmon_slot_open(slot);
	perfmon_slot_add_call(slot, packets);
	add_difference(probe, group, reader, count, slot, probe->sums_at, packets,
		       probe->mark.values, values);
	perfmon_slot_close(slot);
	for (size_t i = 0; i < count; i++)
		probe->mark.values[i] = values[i];
	return true;
}

void perfmon_probe_charge(const struct perfmon_probe *probe, const struct perfmon_probe_group *lane,
			  struct perfmon_node_stats *slot, uint64_t packets,
			  const struct perfmon_reading *from, const struct perfmon_reading *to)
{
	charge(probe, &lane->group, lane->group.count, slot, perfmon_lane_sums(lane), packets, from,
	       to->epoch, to->values);
}

#define VARIANT(name, reader, count)                                                               \
	static void begin_##name(struct perfmon_probe *probe)                                      \
	{                                                                                          \
		begin_node(probe, reader, count);                                                  \
	}                                                                                          \
	static void end_##name(struct perfmon_probe *probe, struct perfmon_node_stats *slot,       \
			       uint64_t packets)                                                   \
	{                                                                                          \
		if (!end_undisturbed(probe, slot, packets, reader, count))                         \
			end_any(probe, slot, packets);                                             \
	}

static void begin_any(struct perfmon_probe *probe)
{
	begin_node(probe, ANY_READER, ANY_COUNT);
}

VARIANT(two_words, PERFMON_READ_WORDS, 2)
VARIANT(three_words, PERFMON_READ_WORDS, 3)
VARIANT(two_counters, PERFMON_READ_COUNTERS, 2)
VARIANT(counters, PERFMON_READ_COUNTERS, ANY_COUNT)

/* Under a budget, what measuring costs is itself measured. */
static void begin_on_budget(struct perfmon_probe *probe)
{
	uint64_t start = perfmon_ticks();

	begin_any(probe);
	probe->sampler.spent += perfmon_ticks() - start;
}

static void end_on_budget(struct perfmon_probe *probe, struct perfmon_node_stats *slot,
			  uint64_t packets)
{
	uint64_t start = perfmon_ticks();

	end_any(probe, slot, packets);
	probe->sampler.spent += perfmon_ticks() - start;
}

#define USE_VARIANT(probe, name)                                                                   \
	((probe)->begin_node = begin_##name, (probe)->end_node = end_##name)

static void choose_variant(struct perfmon_probe *probe)
{
	const struct perfmon_group *group = &probe->lane->group;

	if (probe->sampler.share_x65536)
		USE_VARIANT(probe, on_budget);
	else if (group->method == PERFMON_READ_WORDS && group->count == 2)
		USE_VARIANT(probe, two_words);
	else if (group->method == PERFMON_READ_WORDS && group->count == 3)
		USE_VARIANT(probe, three_words);
	else if (group->method == PERFMON_READ_COUNTERS && group->count == 2)
		USE_VARIANT(probe, two_counters);
	else if (group->method == PERFMON_READ_COUNTERS)
		USE_VARIANT(probe, counters);
	else
		USE_VARIANT(probe, any);
}

void perfmon_probe_plan_walk(struct perfmon_probe *probe)
{
	struct perfmon_probe_group *lane = PERFMON_ACQUIRE(probe->wanted);
	struct perfmon_sampler *sampler = &probe->sampler;
	bool sampled = perfmon_sampler_thins(sampler);

	if (lane != probe->lane || !probe->end_node)
		probe->mark.epoch = PERFMON_NO_EPOCH;
	if (sampled && !perfmon_sampler_admits(sampler, &probe->countdown)) {
		probe->end_node = NULL;
		return;
	}
	/* Walks of one turn on the PMU are alike, so they are one sample. */
	if (sampled || lane != probe->lane)
		lane->replicate = (lane->replicate + 1) & (probe->layout.replicates - 1);
	probe->lane = lane;
	probe->sums_at = perfmon_lane_sums(lane);
	probe->steady_lane = sampled || lane->group.method == PERFMON_READ_METRICS ? NULL : lane;
	choose_variant(probe);
	/* Its bytes are shares of all since the last zeroing, which must not dwarf one node. */
	if (lane->group.method == PERFMON_READ_METRICS) {
		uint64_t start = perfmon_ticks();

		perfmon_group_zero_metrics(&lane->group);
		sampler->spent += perfmon_ticks() - start;
	}
}
