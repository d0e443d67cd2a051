/*
 * Which stage each sample of a profile belongs to. At every boundary the worker looks at the head
 * of its sample ring; if that moved, it logs the head with what was running until now.
 */
#pragma once

#include "datapath/thread.h"

enum {
	PERFMON_CONTEXT_LOG_ENTRIES = 1024
};

/* The innermost row in the low half; in the high half the node around it, if it is a region. */
typedef uint32_t perfmon_context;

struct perfmon_context_log {
	const volatile uint64_t *head;
	uint64_t seen_head;
	uint32_t written;
	/* Under simulation each boundary takes a reading, whose costs belong to `context`. */
	bool is_simulated;
	perfmon_context context;
	struct perfmon_context_log_entry {
		uint64_t head; /* the samples since the entry before were taken in `context` */
		perfmon_context context;
	} entries[PERFMON_CONTEXT_LOG_ENTRIES];
};

/* Any thread: where the tracker's thread is now. */
perfmon_context perfmon_context_of(const struct perfmon_tracker *tracker);

void perfmon_context_log_append(struct perfmon_context_log *log, bool ends_empty_poll);

/* Before each enter and leave, in a hook that serves the profile. */
PERFMON_INLINE void perfmon_profile_boundary(bool ends_empty_poll)
{
	struct perfmon_thread *thread = perfmon_rcu_leaf_begin();
	struct perfmon_context_log *log = PERFMON_ACQUIRE(thread->context_log);

	if (log && PERFMON_UNLIKELY(*log->head != log->seen_head))
		perfmon_context_log_append(log, ends_empty_poll);
	perfmon_rcu_leaf_end(thread);
}
