/* Two tables of rules, at the end of this file. In each, the first rule that holds decides. */
#include "analysis/stall.h"

/* Faults explain a stall if it has one for each this many seconds. */
static const double SLOW_FAULT = 50e-6;
static const double LONG_SLEEP = 0.001;
/* A loop that sleeps when idle polls each queue a few times in between; any other, far more. */
static const uint64_t WALKS_FOR_A_SLEEP = 256, WALKS_WITHOUT_SLEEP = 20000;

typedef const struct perfmon_stall_evidence evidence_t;

struct rule {
	bool (*holds)(evidence_t *);
	struct perfmon_verdict verdict;
};

static double seconds_of(evidence_t *evidence)
{
	return (double)perfmon_excess(&evidence->overrun) / evidence->ticks_per_second;
}

static bool was_in_stage(evidence_t *evidence)
{
	return evidence->node >= PERFMON_FIRST_NODE;
}

static bool was_seen(evidence_t *evidence, enum perfmon_task_state activity)
{
	return evidence->seen.activity == activity;
}

/* The expected time varies by itself, and more so the longer it is. */
static bool is_stall(evidence_t *evidence, uint64_t ticks)
{
	uint64_t expected = evidence->overrun.expected;

	return ticks > evidence->threshold + expected + expected / 2;
}

static bool is_short(evidence_t *evidence)
{
	return !is_stall(evidence, evidence->overrun.ticks);
}

static bool was_unhooked(evidence_t *evidence)
{
	return evidence->was_unhooked;
}

static bool has_nothing_to_do(evidence_t *evidence)
{
	return (evidence->has_nothing_to_poll || evidence->only_sends) && !was_in_stage(evidence);
}

/* On a shared CPU, long housekeeping is preempted for half of its time. It is still the cause. */
static bool was_off_cpu(evidence_t *evidence)
{
	const struct perfmon_overrun *overrun = &evidence->overrun;
	bool is_housekeeping = is_stall(evidence, perfmon_on_cpu(overrun)) &&
			       was_seen(evidence, PERFMON_ON_A_CPU) && !overrun->usage.sleeps;

	if (!overrun->knows_usage && evidence->seen.activity > PERFMON_ON_A_CPU)
		return true;
	return (double)overrun->off_cpu >=
	       (double)perfmon_excess(overrun) * (is_housekeeping ? 0.75 : 0.5);
}

static bool was_preempted(evidence_t *evidence)
{
	if (!evidence->overrun.knows_usage)
		return was_seen(evidence, PERFMON_RUNNABLE);
	return was_off_cpu(evidence) && evidence->overrun.usage.preemptions;
}

static bool has_slept(evidence_t *evidence)
{
	if (!evidence->overrun.knows_usage)
		return was_seen(evidence, PERFMON_SLEEPING);
	if (was_preempted(evidence) && was_seen(evidence, PERFMON_RUNNABLE))
		return false;
	return was_off_cpu(evidence) && evidence->overrun.usage.sleeps;
}

/* Without the kernel's counts, what nobody saw may have been a sleep too. */
static bool may_have_slept(evidence_t *evidence)
{
	return has_slept(evidence) ||
	       (!evidence->overrun.knows_usage && was_seen(evidence, PERFMON_NOT_SEEN));
}

/* Only a page fault puts a thread to sleep outside a system call. */
static bool sleeps_in_fault(evidence_t *evidence)
{
	return has_slept(evidence) && was_seen(evidence, PERFMON_SLEEPING) &&
	       evidence->seen.syscall == PERFMON_NO_SYSCALL;
}

/* Nobody waits for work in write() or mmap(). */
static bool sleeps_at_work(evidence_t *evidence)
{
	return has_slept(evidence) && was_seen(evidence, PERFMON_SLEEPING) &&
	       evidence->seen.syscall >= 0 && !perfmon_syscall_waits(evidence->seen.syscall);
}

static bool has_returned(evidence_t *evidence)
{
	return has_slept(evidence) && evidence->seen.has_returned && !was_in_stage(evidence);
}

/* A loop that sleeps when idle does so often, or after its traffic has ended. */
static bool was_wide_awake(evidence_t *evidence)
{
	return evidence->overrun.walks_awake >= WALKS_WITHOUT_SLEEP && evidence->had_traffic;
}

static bool sleeps_amid_traffic(evidence_t *evidence)
{
	return has_slept(evidence) && seconds_of(evidence) >= LONG_SLEEP &&
	       was_wide_awake(evidence);
}

/* An interval's record only says whether any poll was empty, and the watchdog which came last. */
static bool sleeps_after_empty_poll(evidence_t *evidence)
{
	bool asks_watchdog = !perfmon_worker_knows_stage(&evidence->overrun) && evidence->seen.at;

	return may_have_slept(evidence) && (asks_watchdog ? perfmon_is_idle_at(evidence->seen.place)
							  : evidence->overrun.had_empty_poll);
}

/* Such a loop may also sleep after a small batch. */
static bool sleeps_as_usual(evidence_t *evidence)
{
	return may_have_slept(evidence) && evidence->sleeps_when_idle && !was_in_stage(evidence);
}

/* The sleeps that the kernel has counted may be idle ones that were too short to be overruns. */
static bool has_slept_earlier(evidence_t *evidence)
{
	const struct perfmon_overrun *overrun = &evidence->overrun;
	bool is_idle_loop = overrun->had_empty_poll || evidence->sleeps_when_idle;

	return has_slept(evidence) && !was_seen(evidence, PERFMON_SLEEPING) && is_idle_loop &&
	       overrun->walks_awake > 1 &&
	       overrun->walks_awake <= overrun->usage.sleeps * WALKS_FOR_A_SLEEP &&
	       overrun->usage.preemptions;
}

/* The thread neither slept nor was switched out, so the kernel or a hypervisor took its time. */
static bool lost_cpu_without_switch(evidence_t *evidence)
{
	return was_off_cpu(evidence) && evidence->overrun.knows_usage;
}

static bool was_faulting(evidence_t *evidence)
{
	const struct perfmon_overrun *overrun = &evidence->overrun;
	const struct perfmon_observation *seen = &evidence->seen;
	bool are_dense = overrun->usage.faults * SLOW_FAULT >= seconds_of(evidence);
	bool in_kernel = seen->was_sampled && (!seen->address || seen->in_kernel);

	if (!was_seen(evidence, PERFMON_ON_A_CPU))
		return are_dense;
	/* The count may include faults from before the stall, but not from before it was seen. */
	return overrun->usage.faults && overrun->all_faults != seen->faults &&
	       (are_dense || in_kernel);
}

static bool was_in_interrupt(evidence_t *evidence)
{
	return was_seen(evidence, PERFMON_ON_A_CPU) && evidence->seen.address &&
	       evidence->seen.in_kernel && evidence->seen.syscall == PERFMON_NO_SYSCALL;
}

/* A hypervisor's pause looks like running, so that cause needs a sample where one can be had. */
static bool was_running(evidence_t *evidence)
{
	return was_seen(evidence, PERFMON_ON_A_CPU) &&
	       (evidence->seen.address || !evidence->can_sample);
}

static bool is_waiting_for_cpu(evidence_t *evidence)
{
	return was_seen(evidence, PERFMON_RUNNABLE);
}

static bool is_on_a_cpu(evidence_t *evidence)
{
	return was_seen(evidence, PERFMON_ON_A_CPU);
}

static bool is_idle_asleep(evidence_t *evidence)
{
	return perfmon_is_idle_at(evidence->seen.place) && !was_wide_awake(evidence);
}

/* A main thread may wait anywhere. */
static bool has_ended(evidence_t *evidence)
{
	return (evidence->is_main || evidence->seen.has_returned) && !was_in_stage(evidence);
}

static const struct rule overrun_rules[] = {
	{ is_short, { "short", PERFMON_NO_STALL } },
	{ was_unhooked, { "not yet hooked", PERFMON_NO_STALL } },
	{ has_nothing_to_do, { "nothing to do", PERFMON_NO_STALL } },
	{ sleeps_in_fault, { "asleep in a fault", PERFMON_CAUSE_PAGE_FAULTS } },
	{ sleeps_at_work, { "asleep at work", PERFMON_CAUSE_BLOCKED } },
	{ has_returned, { "returned", PERFMON_NO_STALL } },
	{ sleeps_amid_traffic, { "asleep amid traffic", PERFMON_CAUSE_BLOCKED } },
	{ sleeps_after_empty_poll, { "idle sleep", PERFMON_NO_STALL } },
	{ sleeps_as_usual, { "usual sleep", PERFMON_NO_STALL } },
	{ has_slept_earlier, { "earlier sleeps", PERFMON_CAUSE_PREEMPTED } },
	{ has_slept, { "asleep", PERFMON_CAUSE_BLOCKED } },
	{ was_preempted, { "preempted", PERFMON_CAUSE_PREEMPTED } },
	{ lost_cpu_without_switch, { "no switch", PERFMON_CAUSE_INTERRUPTS } },
	{ was_off_cpu, { "off the CPU", PERFMON_CAUSE_UNKNOWN } },
	{ was_faulting, { "faults", PERFMON_CAUSE_PAGE_FAULTS } },
	{ was_in_interrupt, { "in an interrupt", PERFMON_CAUSE_INTERRUPTS } },
	{ was_running, { "running", PERFMON_CAUSE_RUNNING } },
	{ NULL, { "not seen", PERFMON_CAUSE_UNKNOWN } },
};

static const struct rule standstill_rules[] = {
	{ has_nothing_to_do, { "nothing to do", PERFMON_NO_STALL } },
	{ is_waiting_for_cpu, { "preempted", PERFMON_CAUSE_PREEMPTED } },
	{ is_on_a_cpu, { "running", PERFMON_CAUSE_RUNNING } },
	{ sleeps_in_fault, { "asleep in a fault", PERFMON_CAUSE_PAGE_FAULTS } },
	{ sleeps_at_work, { "asleep at work", PERFMON_CAUSE_BLOCKED } },
	{ is_idle_asleep, { "idle sleep", PERFMON_NO_STALL } },
	{ has_ended, { "returned", PERFMON_NO_STALL } },
	{ NULL, { "asleep", PERFMON_CAUSE_BLOCKED } },
};

static struct perfmon_verdict judge(const struct rule *rule, evidence_t *evidence)
{
	while (rule->holds && !rule->holds(evidence))
		rule++;
	return rule->verdict;
}

struct perfmon_verdict perfmon_judge_overrun(evidence_t *evidence)
{
	return judge(overrun_rules, evidence);
}

struct perfmon_verdict perfmon_judge_standstill(evidence_t *evidence)
{
	return judge(standstill_rules, evidence);
}

enum perfmon_task_state perfmon_main_activity(const struct perfmon_overrun *overrun)
{
	bool has_mostly_slept = 2 * overrun->off_cpu >= perfmon_excess(overrun) &&
				(overrun->usage.sleeps || !overrun->knows_usage);

	return has_mostly_slept ? PERFMON_SLEEPING : PERFMON_ON_A_CPU;
}
