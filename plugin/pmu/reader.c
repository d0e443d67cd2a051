#include "pmu/reader.h"

#include "pmu/simulator.h"

enum {
	ATTEMPTS = 3,
	FIXED_COUNTER = 1 << 30
};

static void next_epoch(struct perfmon_group *group)
{
	if (++group->epoch == PERFMON_NO_EPOCH)
		group->epoch++;
}

static void break_epoch(struct perfmon_group *group, enum perfmon_break cause)
{
	group->last_break = cause;
	next_epoch(group);
}

/*
 * A thread can be moved to a hybrid's other core type between the check and the rdpmc, and a
 * counter that is missing there would fault. Both types have these.
 */
static bool on_both_core_types(uint32_t selector)
{
	return selector < 6 || (selector >= FIXED_COUNTER && selector < FIXED_COUNTER + 3);
}

bool perfmon_group_resync(struct perfmon_group *group)
{
	bool on_pmu = true, moved = false;

	group->locks = 0;
	for (size_t i = 0; i < group->count; i++) {
		struct perfmon_counter *counter = &group->counters[i];

		group->locks += counter->page->lock;
		PERFMON_COMPILER_BARRIER();
		uint32_t index = counter->page->index, width = counter->page->pmc_width;

		on_pmu &= index && counter->page->cap_user_rdpmc &&
			  (!group->hybrid || on_both_core_types(index - 1));
		moved |= index - 1 != counter->selector;
		counter->selector = index - 1;
		counter->offset = (uint64_t)counter->page->offset;
		counter->shift = counter->metric_byte < 0 ? (64 - width) & 63 : 0;
	}
	break_epoch(group, !on_pmu || !group->on_pmu ? PERFMON_LOST
			   : moved		     ? PERFMON_MOVED
						     : PERFMON_PREEMPTED);
	group->on_pmu = on_pmu;
	group->last_slots = 0;
	return on_pmu;
}

/* Each byte of PERF_METRICS is a fraction of all slots since the last reset, which SLOTS gives. */
static bool read_metrics(struct perfmon_group *group, uint64_t *values)
{
	uint64_t shares = 0;
	bool have_shares = false;

	perfmon_drain_pipeline();
	if (!group->on_pmu || !perfmon_group_unchanged(group, group->count))
		return false;
	for (size_t i = 0; i < group->count; i++) {
		const struct perfmon_counter *counter = &group->counters[i];

		if (counter->metric_byte < 0) {
			values[i] = perfmon_read_counter(counter->selector);
			continue;
		}
		if (!have_shares)
			shares = perfmon_read_counter(counter->selector);
		have_shares = true;
		values[i] = (shares >> (8 * counter->metric_byte) & 0xff) * values[0];
	}
	/* The kernel zeroes both registers at an overflow, and leaves the lock alone. */
	if (values[0] < group->last_slots)
		break_epoch(group, PERFMON_MOVED);
	group->last_slots = values[0];
	return perfmon_group_unchanged(group, group->count);
}

void perfmon_group_zero_metrics(struct perfmon_group *group)
{
	struct perfmon_counts ignored;

	perfmon_group_counts(group, &ignored);
	group->last_slots = 0;
	next_epoch(group);
}

static bool read_in_user_space(struct perfmon_group *group, uint64_t *values)
{
	for (int attempt = 0; attempt < ATTEMPTS; attempt++) {
		if (group->method == PERFMON_READ_METRICS
			    ? read_metrics(group, values)
			    : perfmon_group_read_counters(group, group->count, values))
			return true;
		if (!perfmon_group_resync(group))
			break;
	}
	return false;
}

bool perfmon_group_own_counts(struct perfmon_group *group, struct perfmon_counts *totals)
{
	if (group->method != PERFMON_READ_COUNTERS || !read_in_user_space(group, totals->values))
		return false;
	for (size_t i = 0; i < group->count; i++)
		totals->values[i] =
			group->counters[i].offset +
			perfmon_counter_delta(&group->counters[i], 0, totals->values[i]);
	totals->enabled = group->counters[0].page->time_enabled;
	totals->running = group->counters[0].page->time_running;
	return perfmon_group_unchanged(group, group->count);
}

static bool read_by_system_call(struct perfmon_group *group, uint64_t *values)
{
	struct perfmon_counts totals;
	int host_errno = errno;
	bool counting =
		perfmon_group_counts(group, &totals) && totals.running != group->last_running;
	uint32_t switches = PERFMON_LOAD(group->switches);

	errno = host_errno;
	if (!counting) {
		break_epoch(group, PERFMON_LOST);
		return false;
	}
	if (totals.enabled - totals.running != group->time_off_pmu ||
	    switches != group->switches_seen)
		break_epoch(group, PERFMON_LOST);
	group->time_off_pmu = totals.enabled - totals.running;
	group->last_running = totals.running;
	group->switches_seen = switches;
	for (size_t i = 0; i < group->count; i++)
		values[i] = totals.values[i];
	return true;
}

/* Of what a word has moved by, as much as the control side has announced is our own doing. */
static void read_words(struct perfmon_group *group, uint64_t *values)
{
	for (size_t i = 0; i < group->count; i++) {
		struct perfmon_counter *counter = &group->counters[i];
		struct perfmon_own_effect *own = &group->own[i];
		uint64_t word = *counter->word;
		int64_t owed = (int64_t)(PERFMON_LOAD(own->announced) - counter->offset);

		if (owed > 0)
			counter->offset += PERFMON_MIN((uint64_t)owed, word - own->seen);
		own->seen = word;
		values[i] = word - counter->offset;
	}
}

uint32_t perfmon_group_read(struct perfmon_group *group, uint64_t *values)
{
	bool taken = true;

	switch (group->method) {
	case PERFMON_READ_WORDS:
		read_words(group, values);
		break;
	case PERFMON_READ_CLOCK:
		values[0] = perfmon_ticks();
		break;
	case PERFMON_READ_COUNTERS:
	case PERFMON_READ_METRICS:
		taken = read_in_user_space(group, values);
		break;
	case PERFMON_READ_SYSCALL:
		taken = read_by_system_call(group, values);
		break;
	case PERFMON_READ_SIMULATOR:
		taken = perfmon_simulator_read(group->simulated, group->count, values);
		break;
	case PERFMON_READ_NOTHING:
		taken = false;
		break;
	}
	return taken ? group->epoch : PERFMON_NO_EPOCH;
}
