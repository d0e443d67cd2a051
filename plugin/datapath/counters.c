#include "datapath/counters.h"

#include "pmu/reader.h"

/* Stands for "whatever the group has" where the templates below take a method or a count. */
enum {
	ANY_METHOD = PERFMON_READ_NOTHING,
	ANY_COUNT = 0
};

PERFMON_INLINE uint32_t take_reading(struct perfmon_group *group, int method, size_t count,
				     uint64_t *values)
{
	if (method == PERFMON_READ_COUNTERS && perfmon_group_read_counters(group, count, values))
		return group->epoch;
	/* A copy, so that the usual case keeps its values in registers. */
	uint64_t slow_values[PERFMON_MAX_GROUP_EVENTS];
	uint32_t epoch = perfmon_group_read(group, slow_values);

	for (size_t i = 0; i < count; i++)
		values[i] = epoch == PERFMON_NO_EPOCH ? 0 : slow_values[i];
	return epoch;
}

PERFMON_INLINE void add_difference(const struct perfmon_probe_group *group, size_t count,
				   size_t node, uint64_t packets, const uint64_t *from,
				   const uint64_t *to)
{
	struct perfmon_counter_row *row = perfmon_counter_row(group, node);
	struct perfmon_sums *sums = perfmon_replicate(&row->sums, count, group->replicate);

	perfmon_seqlock_write_begin(&row->version);
	PERFMON_ADD(sums->calls, 1);
	PERFMON_ADD(sums->packets, packets);
	for (size_t i = 0; i < count; i++)
		PERFMON_ADD(sums->values[i],
			    perfmon_counter_delta(&group->group.counters[i], from[i], to[i]) -
				    (uint64_t)PERFMON_LOAD(group->overhead.batch[i]));
	perfmon_seqlock_write_end(&row->version);
}

PERFMON_INLINE bool comparable(uint32_t from_epoch, uint32_t to_epoch)
{
	return from_epoch == to_epoch && to_epoch != PERFMON_NO_EPOCH;
}

static void count_dropped(const struct perfmon_probe_group *group, size_t node)
{
	PERFMON_ADD(perfmon_counter_row(group, node)->sums.dropped[group->group.last_break], 1);
}

void perfmon_counters_add(const struct perfmon_probe_group *group, size_t node, uint64_t packets,
			  const struct perfmon_reading *from, const struct perfmon_reading *to)
{
	if (comparable(from->epoch, to->epoch))
		add_difference(group, group->group.count, node, packets, from->values, to->values);
	else
		count_dropped(group, node);
}

void perfmon_counters_add_share(const struct perfmon_probe_group *group, size_t node,
				uint64_t packets, const struct perfmon_reading *had, double share)
{
	static const uint64_t zeros[PERFMON_MAX_GROUP_EVENTS];
	uint64_t values[PERFMON_MAX_GROUP_EVENTS];

	if (had->epoch == PERFMON_NO_EPOCH) {
		count_dropped(group, node);
		return;
	}
	/* add_difference() takes one whole overhead off each share. */
	for (size_t i = 0; i < group->group.count; i++) {
		int64_t overhead = PERFMON_LOAD(group->overhead.batch[i]);
		int64_t net = (int64_t)had->values[i] - overhead;

		values[i] =
			(uint64_t)((share < 1 ? (int64_t)((double)net * share) : net) + overhead);
	}
	add_difference(group, group->group.count, node, packets, zeros, values);
}

PERFMON_INLINE void begin_node(struct perfmon_counters *counters, int method, size_t count)
{
	struct perfmon_probe_group *group = counters->group;
	uint64_t values[PERFMON_MAX_GROUP_EVENTS];

	count = count ?: group->group.count;
	uint32_t epoch = take_reading(&group->group, method, count, values);
	/* An unknown gap goes to a row that nobody reads, so that the same code always runs. */
	size_t payer = counters->reading.epoch == epoch ? counters->gap_row : PERFMON_DISCARDED;

	add_difference(group, count, epoch == PERFMON_NO_EPOCH ? PERFMON_DISCARDED : payer, 0,
		       counters->reading.values, values);
	for (size_t i = 0; i < count; i++)
		counters->reading.values[i] =
			values[i] + (uint64_t)PERFMON_LOAD(group->overhead.first[i]);
	counters->reading.epoch = epoch;
	counters->gap_row = PERFMON_NO_GAP;
}

__attribute__((noinline)) static void begin_any(struct perfmon_counters *counters)
{
	begin_node(counters, ANY_METHOD, ANY_COUNT);
}

__attribute__((noinline)) static void end_any(struct perfmon_counters *counters, size_t node,
					      uint64_t packets)
{
	struct perfmon_probe_group *group = counters->group;
	struct perfmon_reading now = { 0 };

	/* An empty poll is not worth a second reading of the PMU: the next one will end it. */
	if (!packets && counters->chains && group->group.method != PERFMON_READ_WORDS) {
		counters->gap_row = PERFMON_EMPTY_POLLS;
		return;
	}
	now.epoch = perfmon_group_read(&group->group, now.values);
	perfmon_counters_add(group, node, packets, &counters->reading, &now);
	counters->reading = now;
}

/* The usual end of a node: the kernel has not touched the counters. False if nothing was added. */
PERFMON_INLINE bool end_undisturbed(struct perfmon_counters *counters, size_t node,
				    uint64_t packets, size_t count)
{
	const struct perfmon_probe_group *group = counters->group;
	uint64_t values[PERFMON_MAX_GROUP_EVENTS];

	count = count ?: group->group.count;
	if (PERFMON_UNLIKELY(group->group.epoch != counters->reading.epoch || !packets ||
			     !perfmon_group_read_counters(&group->group, count, values)))
		return false;
	add_difference(group, count, node, packets, counters->reading.values, values);
	for (size_t i = 0; i < count; i++)
		counters->reading.values[i] = values[i];
	return true;
}

/* Words are events such as page faults, so nearly always none has moved since the last reading. */
PERFMON_INLINE bool words_moved(const struct perfmon_counters *counters, size_t count)
{
	const struct perfmon_group *group = &counters->group->group;
	uint64_t moved = group->epoch ^ counters->reading.epoch;

	for (size_t i = 0; i < count; i++)
		moved |= (*group->counters[i].word - group->counters[i].offset) ^
			 counters->reading.values[i];
	return PERFMON_UNLIKELY(moved);
}

/* No value changes, so the seqlock is not needed. */
PERFMON_INLINE void add_quiet_call(const struct perfmon_probe_group *group, size_t count,
				   size_t node, uint64_t packets)
{
	struct perfmon_sums *sums =
		perfmon_replicate(&perfmon_counter_row(group, node)->sums, count, group->replicate);

	PERFMON_ADD(sums->calls, 1);
	PERFMON_ADD(sums->packets, packets);
}

#define WORDS_VARIANT(name, count)                                                                 \
	static void begin_##name(struct perfmon_counters *counters)                                \
	{                                                                                          \
		if (words_moved(counters, count))                                                  \
			return begin_any(counters);                                                \
		add_quiet_call(counters->group, count, counters->gap_row, 0);                      \
		counters->gap_row = PERFMON_NO_GAP;                                                \
	}                                                                                          \
	static void end_##name(struct perfmon_counters *counters, size_t node, uint64_t packets)   \
	{                                                                                          \
		if (words_moved(counters, count))                                                  \
			return end_any(counters, node, packets);                                   \
		add_quiet_call(counters->group, count, node, packets);                             \
	}

#define COUNTERS_VARIANT(name, count)                                                              \
	static void begin_##name(struct perfmon_counters *counters)                                \
	{                                                                                          \
		begin_node(counters, PERFMON_READ_COUNTERS, count);                                \
	}                                                                                          \
	static void end_##name(struct perfmon_counters *counters, size_t node, uint64_t packets)   \
	{                                                                                          \
		if (!end_undisturbed(counters, node, packets, count))                              \
			end_any(counters, node, packets);                                          \
	}

/* Unrolled for the usual sizes of group. */
WORDS_VARIANT(two_words, 2)
WORDS_VARIANT(three_words, 3)
COUNTERS_VARIANT(two_counters, 2)
COUNTERS_VARIANT(counters, ANY_COUNT)

/* Under a budget, what measuring costs is itself measured. */
static void begin_on_budget(struct perfmon_counters *counters)
{
	uint64_t start = perfmon_ticks();

	begin_any(counters);
	counters->group->sampler.spent += perfmon_ticks() - start;
}

static void end_on_budget(struct perfmon_counters *counters, size_t node, uint64_t packets)
{
	uint64_t start = perfmon_ticks();

	end_any(counters, node, packets);
	counters->group->sampler.spent += perfmon_ticks() - start;
}

#define USE_VARIANT(counters, name)                                                                \
	((counters)->begin_node = begin_##name, (counters)->end_node = end_##name)

static void choose_variant(struct perfmon_counters *counters)
{
	const struct perfmon_group *group = &counters->group->group;

	if (counters->group->sampler.rate.share_x65536)
		USE_VARIANT(counters, on_budget);
	else if (group->method == PERFMON_READ_WORDS && group->count == 2)
		USE_VARIANT(counters, two_words);
	else if (group->method == PERFMON_READ_WORDS && group->count == 3)
		USE_VARIANT(counters, three_words);
	else if (group->method == PERFMON_READ_COUNTERS && group->count == 2)
		USE_VARIANT(counters, two_counters);
	else if (group->method == PERFMON_READ_COUNTERS)
		USE_VARIANT(counters, counters);
	else
		USE_VARIANT(counters, any);
}

void perfmon_counters_begin_span(struct perfmon_counters *counters, enum perfmon_span_kind kind,
				 const struct perfmon_reading *had)
{
	const struct perfmon_overhead *overhead = &counters->group->overhead;
	bool follows_gap = kind == PERFMON_SPAN_RX || kind == PERFMON_SPAN_LONE_TX;
	bool reads = follows_gap || counters->gap_row != PERFMON_NO_GAP;
	bool resumes = kind == PERFMON_SPAN_APP_RESUMED;

	perfmon_counters_begin(counters, follows_gap);
	/* `first` is a graph's, and a span's own overhead has all that it needs. */
	for (size_t i = 0; i < counters->group->group.count; i++)
		counters->reading.values[i] +=
			(uint64_t)(PERFMON_LOAD(overhead->spans[kind][i]) -
				   (reads ? PERFMON_LOAD(overhead->first[i]) : 0)) -
			(resumes ? had->values[i] : 0);
	if (resumes && had->epoch == PERFMON_NO_EPOCH)
		counters->reading.epoch = PERFMON_NO_EPOCH;
}

void perfmon_counters_pause(struct perfmon_counters *counters, struct perfmon_reading *had)
{
	struct perfmon_probe_group *group = counters->group;
	uint64_t start = group->sampler.rate.share_x65536 ? perfmon_ticks() : 0;
	struct perfmon_reading now = { 0 };

	now.epoch = perfmon_group_read(&group->group, now.values);
	had->epoch = comparable(counters->reading.epoch, now.epoch) ? now.epoch : PERFMON_NO_EPOCH;
	for (size_t i = 0; i < group->group.count; i++)
		had->values[i] = perfmon_counter_delta(&group->group.counters[i],
						       counters->reading.values[i], now.values[i]);
	counters->reading = now;
	if (!counters->chains)
		counters->gap_row = PERFMON_DISCARDED;
	if (start)
		group->sampler.spent += perfmon_ticks() - start;
}

void perfmon_counters_start_walk(struct perfmon_counters *counters,
				 struct perfmon_probe_group *group, bool chains)
{
	if (group != counters->group)
		counters->reading.epoch = PERFMON_NO_EPOCH;
	counters->group = group;
	if (!group) {
		counters->gap_row = PERFMON_NO_GAP;
		return;
	}
	counters->chains = chains;

	choose_variant(counters);
	/*
	 * PERF_METRICS holds 8-bit fractions of all slots since its last reset. Reset it before
	 * each walk, or rounding swamps a node's share.
	 */
	if (group->group.method == PERFMON_READ_METRICS) {
		uint64_t start = perfmon_ticks();

		perfmon_group_zero_metrics(&group->group);
		group->sampler.spent += perfmon_ticks() - start;
	}
}
