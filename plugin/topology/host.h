/* What the core needs from a dataplane. All but thread_id are called under the engine's lock. */
#pragma once

#include "base/capacity.h"
#include "base/error.h"

/* How the host should wrap its nodes. */
enum perfmon_wrapping {
	PERFMON_WRAP_MEASURE = 1 << 0, /* probe.h */
	PERFMON_WRAP_BORROW = 1 << 1,  /* borrow.h instead */
	PERFMON_WRAP_PROFILE = 1 << 2, /* context_log.h, around either or alone */
	PERFMON_WRAP_REGIONS = 1 << 3, /* no node at all; hosts never see this one */
};

/* The nodes of a rehearsal: a source, a node after it, and the one whose cost is taken. */
enum {
	PERFMON_REHEARSAL_SOURCE = 2,
	PERFMON_REHEARSAL_LAST = 4,
	PERFMON_REHEARSED = PERFMON_REHEARSAL_LAST - PERFMON_REHEARSAL_SOURCE + 1,
};

struct perfmon_host {
	const char *name; /* with its version */
	bool lends_clock;

	/*
	 * Wraps every node, or with 0 unwraps them. While it is not 0 it is called again and again,
	 * to find new graphs. Returns the number of graphs.
	 */
	int (*wrap)(unsigned hook_mode, struct perfmon_error *err);

	/* One walk of empty nodes on the calling thread, through the dataplane's own loop. */
	void (*rehearse)(unsigned hook_mode);

	/* The host's number for the calling thread, or -1. No locks, no allocation. */
	int (*thread_id)(void);

	/* Returns the index to show with the name. The main thread's core is ours to share. */
	unsigned (*name_thread)(int host_id, char name[PERFMON_NAME_SIZE], bool *is_main);
};

/* As early as can be: before the dataplane pins its main thread or starts others. */
void perfmon_engine_prepare(void);

/* Starts the engine. Once for each process. */
int perfmon_engine_start(const struct perfmon_host *host, struct perfmon_error *err);

/* Stops everything, for good: the dataplane's memory is about to go. */
void perfmon_engine_shut_down(void);

void perfmon_engine_lock(void);
void perfmon_engine_unlock(void);

/* Under the lock: the index of a node, with room for it in every probe. */
int perfmon_engine_add_node(const char *name, bool source, struct perfmon_error *err);

/* Under the lock: a borrowed call will never be settled, because its graph was destroyed. */
void perfmon_engine_note_lost_call(void);
