/* One thread, as the watchdog knows it. Under the watchdog's lock; nothing here allocates. */
#pragma once

#include "analysis/recurrence.h"
#include "watchdog/inspect.h"

enum {
	PERFMON_OBSERVATIONS = 32
};

/* All times are in ticks. */
struct perfmon_watch_pace {
	uint64_t stall_threshold; /* 0 without a monitor */
	uint64_t period;
};

struct perfmon_watched {
	const struct perfmon_tracker *tracker; /* NULL unless the thread is watched */
	struct perfmon_thread *thread;
	const struct perfmon_watch_pace *pace;
	struct perfmon_one_shot sampler;
	bool wants_sampler;
	unsigned index; /* the host's, as in its name */
	bool (*has_returned)(unsigned index, size_t read_bytes);
	uint64_t first_walk;
	uint64_t slept_idle_at;

	/* The present standstill. */
	uint64_t progress, still_since;
	uint64_t due;		  /* of its next inspection */
	bool is_observed;	  /* the latest observation is of this standstill */
	unsigned samples;	  /* in a row that did not do */
	uint64_t cpu_nanoseconds; /* when it was first observed */

	struct perfmon_observation observations[PERFMON_OBSERVATIONS]; /* a ring */
	uint32_t observation_count;

	struct perfmon_recurrence short_stalls;
	uint32_t overruns_seen;
	uint64_t next_stall; /* when the next of those should begin, or 0 */
};

static inline struct perfmon_observation *
perfmon_latest_observation(struct perfmon_watched *watched)
{
	return &watched->observations[(watched->observation_count - 1) % PERFMON_OBSERVATIONS];
}

/* Whether it has entered or left a stage since this was last asked. That ends its standstill. */
bool perfmon_has_moved(struct perfmon_watched *watched, uint64_t now);

/* The ticks within which a healthy worker reads its clock again, and when those are over. */
uint64_t perfmon_timeout(const struct perfmon_watched *watched);
uint64_t perfmon_late_at(const struct perfmon_watched *watched);

bool perfmon_has_slept_idle(const struct perfmon_watched *watched, uint64_t now);

/* One step in finding out what a thread that stands still is doing. It sets `due` for the next. */
void perfmon_inspect(struct perfmon_watched *watched, uint64_t now);
