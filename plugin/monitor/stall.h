/* Stalls: their causes, their log, and their groups. Under the engine's lock. */
#pragma once

#include "analysis/stall.h"
#include "topology/topology.h"

extern const char *const perfmon_cause_names[PERFMON_CAUSES];

struct perfmon_stall {
	uint64_t number; /* from 1, in the order of logging; 0 for one that still lasts */
	uint64_t unix_microseconds;
	double start; /* as perfmon_seconds() counts */
	double seconds, off_cpu_seconds;
	bool has_slept; /* in or just before it */
	enum perfmon_cause cause;
	uintptr_t address; /* 0 if it is not known */
	struct perfmon_thread_name thread;
	char node[PERFMON_NAME_SIZE]; /* "" if it is not known */
	char detail[48]; /* the system call, the preempting task, or the number of faults */
};

/* cause.c */

/* False if the overrun is no stall. */
bool perfmon_explain_stall(struct perfmon_stall *stall, size_t record,
			   const struct perfmon_stall_evidence *evidence);

enum perfmon_worker_state {
	PERFMON_POLLING,
	PERFMON_IS_ASLEEP, /* between walks, with nothing to do */
	PERFMON_STUCK,
	PERFMON_UNSEEN, /* it has entered no hook */
	PERFMON_WORKER_STATES
};

/* Unless the thread is polling, `stall` says for how long it has stood still, where and why. */
enum perfmon_worker_state perfmon_explain_present(struct perfmon_stall *stall, size_t record);

/* log.c */

enum {
	PERFMON_STALL_LENGTHS = 4
};

/* Each range of length has a ring of its own, so that many short stalls push out no long one. */
struct perfmon_stall_log {
	uint64_t count; /* of all so far */
	uint64_t counts[PERFMON_STALL_LENGTHS];
	struct perfmon_stall stalls[PERFMON_STALL_LENGTHS][PERFMON_MAX_STALLS_OF_A_LENGTH];
};

void perfmon_stall_log_add(struct perfmon_stall_log *log, const struct perfmon_stall *stall);

struct perfmon_stall_list {
	const struct perfmon_stall **stalls;
	size_t count;
};

/* Those that are still in the log, the oldest first. It is empty if `arena` fails. */
struct perfmon_stall_list perfmon_stall_log_list(const struct perfmon_stall_log *log,
						 uint64_t after_number,
						 struct perfmon_arena *arena);

/* groups.c: stalls of one thread, cause and node. The machine's causes go with any node. */

struct perfmon_stall_group {
	const struct perfmon_stall *example; /* the one whose address is most typical */
	const char *node;		     /* NULL if they differ */
	size_t count;
	double longest, total, earliest;
	struct perfmon_stall_list members;
	double period; /* NaN unless they come regularly */
};

/* The most time lost first. Returns their number. It reorders the list. */
size_t perfmon_group_stalls(struct perfmon_stall_list list, struct perfmon_stall_group **groups,
			    struct perfmon_arena *arena);
