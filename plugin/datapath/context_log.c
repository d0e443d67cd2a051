#include "datapath/context_log.h"

#include "pmu/simulator.h"

void perfmon_context_log_append(struct perfmon_context_log *log)
{
	struct perfmon_context_log_entry *entry =
		&log->entries[log->written % PERFMON_CONTEXT_LOG_ENTRIES];

	if (log->is_simulated) {
		perfmon_simulator_read(NULL, 0, NULL);
		return;
	}
	log->seen_head = *log->head;
	PERFMON_STORE(entry->head, log->seen_head);
	PERFMON_STORE(entry->context, log->context);
	PERFMON_RELEASE(log->written, log->written + 1);
}
