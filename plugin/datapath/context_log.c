#include "datapath/context_log.h"

#include "pmu/simulator.h"

perfmon_context perfmon_context_of(const struct perfmon_tracker *tracker)
{
	union perfmon_place place = { .word = PERFMON_LOAD(tracker->place.word) };
	uint32_t stage = perfmon_running_stage(place), region = PERFMON_LOAD(tracker->region);

	/* A stage that runs inside a region is the innermost. */
	if (!region || PERFMON_LOAD(tracker->region_within) != stage)
		return stage;
	return stage == PERFMON_OUTSIDE ? region : stage << 16 | region;
}

void perfmon_context_log_append(struct perfmon_context_log *log, bool ends_empty_poll)
{
	struct perfmon_context_log_entry *entry =
		&log->entries[log->written % PERFMON_CONTEXT_LOG_ENTRIES];

	log->context =
		ends_empty_poll ? PERFMON_EMPTY_POLLS : perfmon_context_of(perfmon_own_tracker);
	if (log->is_simulated) {
		perfmon_simulator_read(NULL, 0, NULL);
		return;
	}
	log->seen_head = *log->head;
	PERFMON_STORE(entry->head, log->seen_head);
	PERFMON_STORE(entry->context, log->context);
	PERFMON_RELEASE(log->written, log->written + 1);
}
