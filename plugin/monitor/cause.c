/* From the verdict on an overrun or a standstill to a stall that can be shown. */
#include "monitor/stall.h"

#include "base/clock.h"
#include "base/text.h"
#include "collect/collect.h"

#include <stdio.h>

const char *const perfmon_cause_names[PERFMON_CAUSES] = { "running",   "blocked",    "page-faults",
							  "preempted", "interrupts", "unknown" };

static const double STUCK_AFTER = 0.1;

static double seconds_of(uint64_t ticks)
{
	return (double)ticks / perfmon_ticks_per_second();
}

static void begin_stall(struct perfmon_stall *stall, size_t record, uint64_t start, uint64_t ticks,
			size_t node)
{
	double age = seconds_of(perfmon_ticks() - start);

	*stall = (struct perfmon_stall){ .unix_microseconds =
						 perfmon_nanoseconds(CLOCK_REALTIME) / 1000 -
						 (uint64_t)(age * 1e6),
					 .start = perfmon_seconds() - age,
					 .seconds = seconds_of(ticks),
					 .thread = *perfmon_thread_name(record) };
	if (node != PERFMON_UNKNOWN_STAGE)
		perfmon_copy_text(stall->node, sizeof(stall->node), perfmon_node(node)->name);
}

static void describe_syscall(struct perfmon_stall *stall, long syscall)
{
	const char *name = perfmon_syscall_name(syscall);

	if (name)
		perfmon_copy_text(stall->detail, sizeof(stall->detail), name);
	else if (syscall >= 0)
		snprintf(stall->detail, sizeof(stall->detail), "system call %ld", syscall);
}

/* An address is given only if the watchdog saw the activity that is the cause. */
static void describe(struct perfmon_stall *stall, const struct perfmon_stall_evidence *evidence)
{
	const struct perfmon_observation *seen = &evidence->seen;
	bool was_asleep = seen->activity == PERFMON_SLEEPING;

	switch (stall->cause) {
	case PERFMON_CAUSE_RUNNING:
		stall->address = seen->address;
		if (seen->in_kernel)
			perfmon_copy_text(stall->detail, sizeof(stall->detail), "in a system call");
		break;
	case PERFMON_CAUSE_BLOCKED:
		stall->address = was_asleep ? seen->address : 0;
		describe_syscall(stall, seen->syscall);
		break;
	case PERFMON_CAUSE_PAGE_FAULTS:
		stall->address = seen->address;
		if (!was_asleep)
			snprintf(stall->detail, sizeof(stall->detail), "%u faults",
				 evidence->overrun.usage.faults);
		break;
	case PERFMON_CAUSE_PREEMPTED:
		perfmon_copy_text(stall->detail, sizeof(stall->detail), seen->preempting_task);
		break;
	default:
		break;
	}
}

bool perfmon_explain_stall(struct perfmon_stall *stall, size_t record,
			   const struct perfmon_stall_evidence *evidence)
{
	const struct perfmon_overrun *overrun = &evidence->overrun;
	enum perfmon_cause cause = perfmon_judge_overrun(evidence).cause;
	uint64_t ticks = perfmon_excess(overrun);

	if (cause == PERFMON_NO_STALL)
		return false;
	begin_stall(stall, record, overrun->end - ticks, ticks, evidence->node);
	stall->off_cpu_seconds = seconds_of(PERFMON_MIN(overrun->off_cpu, ticks));
	stall->has_slept = overrun->usage.sleeps || cause == PERFMON_CAUSE_BLOCKED;
	stall->cause = cause;
	describe(stall, evidence);
	return true;
}

enum perfmon_worker_state perfmon_explain_present(struct perfmon_stall *stall, size_t record)
{
	struct perfmon_stall_evidence evidence = perfmon_collect_standstill(record);
	const struct perfmon_observation *seen = &evidence.seen;
	bool has_walked = evidence.has_walked;

	if (!seen->since || seen->at - seen->since <= perfmon_ticks_in(STUCK_AFTER)) {
		*stall = (struct perfmon_stall){ .cause = PERFMON_CAUSE_UNKNOWN };
		return has_walked ? PERFMON_POLLING : PERFMON_UNSEEN;
	}
	enum perfmon_cause cause = perfmon_judge_standstill(&evidence).cause;

	begin_stall(stall, record, seen->since, seen->at - seen->since,
		    has_walked ? evidence.node : PERFMON_UNKNOWN_STAGE);
	stall->cause = cause == PERFMON_NO_STALL ? PERFMON_CAUSE_BLOCKED : cause;
	describe(stall, &evidence);
	stall->address = seen->address;
	if (!has_walked)
		return PERFMON_UNSEEN;
	return cause == PERFMON_NO_STALL ? PERFMON_IS_ASLEEP : PERFMON_STUCK;
}
