/* The control side's state, its lock, and the thread that keeps time for it. */
#pragma once

#include "datapath/threads.h"
#include "table/table.h"
#include "topology/host.h"

enum perfmon_notification_kind {
	PERFMON_INTERVAL_ENDED,
	PERFMON_RUN_ENDED
};

/* Called under the lock, on any thread. */
typedef void perfmon_listener(enum perfmon_notification_kind what, uint32_t run, uint32_t interval);

struct perfmon_engine {
	const struct perfmon_host *host; /* NULL before the start and after the shut-down */
	struct perfmon_run *run;	 /* the latest, running or not */
	struct perfmon_profile *profile;
	perfmon_listener *listener;
	unsigned hook_mode;
	int graphs;
	struct perfmon_error wrap_problem; /* from the latest search for new graphs */
	struct perfmon_error refusal;	   /* why nothing can be measured in this process */
};

extern struct perfmon_engine perfmon_engine;

/* All under the lock. */

/* Whether a run or a profile can start. */
int perfmon_engine_ready(struct perfmon_error *err);

/* Brings the host's hook_mode in line with what is running, plus what is about to. */
int perfmon_engine_rewrap(unsigned starting, struct perfmon_error *err);

int perfmon_engine_add_row(const char *name, enum perfmon_row_kind kind, struct perfmon_error *err);

/* The name and index that a thread has in tables. */
unsigned perfmon_engine_name_thread(const struct perfmon_thread *thread,
				    char name[PERFMON_NAME_SIZE]);

/* Any thread, with or without the lock. */
void perfmon_engine_wake(void);
