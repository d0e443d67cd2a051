/* When a stall that recurs will next begin, so that the watchdog can be there in time. */
#pragma once

#include "base/common.h"

enum {
	PERFMON_RECURRENCES = 8
};

/* The starts of the latest stalls, as a ring. */
struct perfmon_recurrence {
	uint64_t starts[PERFMON_RECURRENCES];
	uint32_t count;
};

void perfmon_recurrence_add(struct perfmon_recurrence *recurrence, uint64_t start);

/* The first start after `now`; 0 unless the stalls keep a period to within `tolerance`. */
uint64_t perfmon_next_recurrence(const struct perfmon_recurrence *recurrence, uint64_t now,
				 uint64_t tolerance);
