/* Which overruns are stalls, and why they happened. docs/monitor.md explains the causes. */
#pragma once

#include "analysis/overrun.h"

/* In the order of the API's enum. The first three are the program's own doing. */
enum perfmon_cause {
	PERFMON_CAUSE_RUNNING,
	PERFMON_CAUSE_BLOCKED,
	PERFMON_CAUSE_PAGE_FAULTS,
	PERFMON_CAUSE_PREEMPTED,
	PERFMON_CAUSE_INTERRUPTS,
	PERFMON_CAUSE_UNKNOWN,
	PERFMON_CAUSES,
	PERFMON_NO_STALL = PERFMON_CAUSES
};

static inline bool perfmon_is_programs_own(enum perfmon_cause cause)
{
	return cause <= PERFMON_CAUSE_PAGE_FAULTS;
}

struct perfmon_stall_evidence {
	struct perfmon_overrun overrun;
	struct perfmon_observation seen;
	uint16_t node; /* by perfmon_node_of_overrun() */
	uint64_t threshold;
	double ticks_per_second;

	bool has_walked; /* since measuring began */
	bool only_sends, is_main;
	bool has_nothing_to_poll; /* it then enters no hook while it is idle */
	bool had_traffic;	  /* just before */
	bool sleeps_when_idle;	  /* the watchdog has seen that of late */
	bool was_unhooked;	  /* it ended as the graph or port in use got its hooks */
	bool can_sample;	  /* the watchdog may interrupt a worker for its address */
};

struct perfmon_verdict {
	const char *rule; /* its name, by which tests tell which one applied */
	enum perfmon_cause cause;
};

struct perfmon_verdict perfmon_judge_overrun(const struct perfmon_stall_evidence *evidence);

/* For a worker that still stands still. Of the overrun, only `walks_awake` is known. */
struct perfmon_verdict perfmon_judge_standstill(const struct perfmon_stall_evidence *evidence);

/* Which of several observations of an overrun tells most. */
enum perfmon_task_state perfmon_main_activity(const struct perfmon_overrun *overrun);

/* syscalls.c */

/* NULL for one that a dataplane is unlikely to block in. */
const char *perfmon_syscall_name(long number);

/* Whether programs use it to wait for work. */
bool perfmon_syscall_waits(long number);
