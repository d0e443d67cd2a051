#include "stats/history.h"

#include "run/run.h"

static size_t place_of(uint32_t number)
{
	return number % (PERFMON_MAX_INTERVALS + 1);
}

static void forget_oldest(struct perfmon_history *history)
{
	struct perfmon_snapshot *start = &history->ends[place_of(history->oldest++ - 1)];

	history->bytes -= perfmon_snapshot_bytes(start);
	perfmon_snapshot_free(start);
}

void perfmon_history_add(struct perfmon_run *run)
{
	struct perfmon_history *history = &run->history;
	struct perfmon_snapshot end;

	/* Without memory, this interval becomes a part of the next. */
	if (perfmon_snapshot_take(run, &end, NULL))
		return;
	history->oldest = history->oldest ?: 1;
	history->ended++;
	history->bytes += perfmon_snapshot_bytes(&end);
	while (history->ended - history->oldest >= PERFMON_MAX_INTERVALS ||
	       (history->bytes > PERFMON_MAX_HISTORY_BYTES && history->oldest < history->ended))
		forget_oldest(history);
	history->ends[place_of(history->ended)] = end;
}

int perfmon_history_interval(const struct perfmon_history *history, uint32_t number,
			     struct perfmon_snapshot *interval, struct perfmon_error *err)
{
	return perfmon_snapshot_between(&history->ends[place_of(number - 1)],
					&history->ends[place_of(number)], interval, err);
}

void perfmon_history_free(struct perfmon_history *history)
{
	for (size_t i = 0; i < PERFMON_COUNT_OF(history->ends); i++)
		perfmon_snapshot_free(&history->ends[i]);
}
