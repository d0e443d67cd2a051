/* From a worker's record and the watchdog's sighting to a stall's node and cause. */
#include "monitor/stall.h"

#include "base/text.h"

#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

const char *const perfmon_cause_names[PERFMON_CAUSES] = { "running",   "blocked",    "page-faults",
							  "preempted", "interrupts", "unknown" };

/* Faults explain a stall if it has one for each this many seconds. */
static const double SLOW_FAULT = 50e-6;
static const double STUCK_AFTER = 0.1;
static const double RECENT_TRAFFIC = 0.02, LONG_SLEEP = 0.001;
/* A loop that naps polls each queue a few times between naps; one that never naps, far more. */
static const uint64_t POLLS_FOR_A_NAP = 256, POLLS_WITHOUT_NAP = 20000;

/* The length of each node's latest stall that a sample has caught running, or 0. */
static float caught_running[PERFMON_NODE_INDEXES];

void perfmon_causes_forget(void)
{
	memset(caught_running, 0, sizeof(caught_running));
}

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
	if (node)
		perfmon_copy_text(stall->node, sizeof(stall->node), perfmon_node(node)->name);
}

/* After its last tx burst, a poll loop is between walks. `sends_again` says that it was not the
 * last. */
static size_t node_in_poll_loop(const struct perfmon_sighting *sighting, bool sends_again)
{
	size_t row = sighting->place & ~PERFMON_HAS_SENT;
	bool has_sent_all = sighting->place & PERFMON_HAS_SENT && !sends_again;

	/* The place may be a tag, if the thread moved while it was being read. */
	if (row >= perfmon_node_count())
		return 0;
	return sighting->rests || has_sent_all ? PERFMON_OUTSIDE : row;
}

static void describe_block(struct perfmon_stall *stall, const struct perfmon_sighting *sighting)
{
	const char *name = perfmon_syscall_name(sighting->syscall);
	bool was_seen = sighting->activity == PERFMON_SLEEPING;

	stall->cause = PERFMON_CAUSE_BLOCKED;
	stall->address = was_seen ? sighting->address : 0;
	/* Only a page fault puts a thread to sleep outside a system call. */
	if (was_seen && sighting->syscall == PERFMON_NO_SYSCALL)
		stall->cause = PERFMON_CAUSE_PAGE_FAULTS;
	else if (name)
		perfmon_copy_text(stall->detail, sizeof(stall->detail), name);
	else if (sighting->syscall >= 0)
		snprintf(stall->detail, sizeof(stall->detail), "system call %ld",
			 sighting->syscall);
}

static void describe_preemption(struct perfmon_stall *stall,
				const struct perfmon_sighting *sighting)
{
	stall->cause = PERFMON_CAUSE_PREEMPTED;
	perfmon_copy_text(stall->detail, sizeof(stall->detail), sighting->intruder);
}

static void explain_off_cpu(struct perfmon_stall *stall, const struct perfmon_stall_record *raw,
			    const struct perfmon_sighting *sighting)
{
	bool slept = raw->knows_usage ? raw->usage.sleeps : sighting->activity == PERFMON_SLEEPING;
	bool was_preempted =
		raw->knows_usage ? raw->usage.preemptions : sighting->activity == PERFMON_RUNNABLE;

	if (was_preempted && (!slept || sighting->activity == PERFMON_RUNNABLE))
		describe_preemption(stall, sighting);
	else if (slept)
		describe_block(stall, sighting);
	else
		stall->cause = raw->knows_usage ? PERFMON_CAUSE_INTERRUPTS : PERFMON_CAUSE_UNKNOWN;
}

/* On a shared CPU, a long chore is preempted for half of its time or more. It is still the cause.
 */
static bool was_off_cpu(const struct perfmon_stall_record *raw,
			const struct perfmon_sighting *sighting)
{
	bool is_chore = raw->is_stall_on_cpu && sighting->activity == PERFMON_ON_A_CPU &&
			!raw->usage.sleeps;

	return (double)raw->off_cpu >= (double)raw->ticks * (is_chore ? 0.75 : 0.5);
}

static bool was_faulting(const struct perfmon_stall *stall, const struct perfmon_stall_record *raw,
			 const struct perfmon_sighting *sighting)
{
	bool are_dense = raw->usage.faults * SLOW_FAULT >= stall->seconds;

	if (!raw->knows_usage || !raw->usage.faults)
		return false;
	if (sighting->activity != PERFMON_ON_A_CPU)
		return are_dense;
	/* The count may include faults from before the stall, but not from before the sighting. */
	bool in_kernel = sighting->was_sampled && (!sighting->address || sighting->in_kernel);

	return raw->all_faults != sighting->faults && (are_dense || in_kernel);
}

/* A hypervisor's pause looks like running, so that cause needs a sample where one can be had. */
static void explain_on_cpu(struct perfmon_stall *stall, const struct perfmon_stall_record *raw,
			   const struct perfmon_sighting *sighting, size_t node)
{
	float *caught = &caught_running[node];
	bool was_seen = sighting->activity == PERFMON_ON_A_CPU;

	stall->address = was_seen ? sighting->address : 0;
	if (was_faulting(stall, raw, sighting)) {
		stall->cause = PERFMON_CAUSE_PAGE_FAULTS;
		snprintf(stall->detail, sizeof(stall->detail), "%u faults", raw->usage.faults);
	} else if (stall->address && sighting->in_kernel &&
		   sighting->syscall == PERFMON_NO_SYSCALL) {
		stall->cause = PERFMON_CAUSE_INTERRUPTS;
		stall->address = 0;
	} else if (stall->address || (was_seen && perfmon_watchdog_problem()->code)) {
		stall->cause = PERFMON_CAUSE_RUNNING;
		perfmon_copy_text(stall->detail, sizeof(stall->detail),
				  sighting->in_kernel ? "in a system call" : "");
		*caught = (float)stall->seconds;
	} else {
		/* Most short stalls end before the watchdog looks. They count if their like was
		 * caught. */
		bool is_alike =
			node && stall->seconds > *caught / 2 && stall->seconds < *caught * 2;

		stall->cause = is_alike ? PERFMON_CAUSE_RUNNING : PERFMON_CAUSE_UNKNOWN;
	}
}

/* A loop that naps when idle does so often, or after its traffic has ended. */
static bool was_wide_awake(struct perfmon_wakefulness awake, uint64_t at)
{
	return awake.empty_polls >= POLLS_WITHOUT_NAP &&
	       awake.batch_at + perfmon_ticks_in(RECENT_TRAFFIC) > at;
}

/* A sleep after an empty poll, unless it is in a call that nobody uses to wait for work. */
static bool is_nap(size_t record, const struct perfmon_stall_record *raw,
		   const struct perfmon_sighting *sighting, size_t node)
{
	if (sighting->activity == PERFMON_SLEEPING && sighting->syscall >= 0 &&
	    !perfmon_syscall_waits(sighting->syscall))
		return false;
	if (sighting->has_returned && node == PERFMON_OUTSIDE)
		return true;
	if (seconds_of(raw->ticks) >= LONG_SLEEP && was_wide_awake(raw->awake, raw->start))
		return false;
	if (raw->node >= PERFMON_FIRST_NODE)
		return raw->after_empty_poll;
	/* The record only knows whether any poll was empty, and a sighting whether the last one
	 * was. */
	bool rested = sighting->at ? sighting->rests : raw->after_empty_poll;

	return node < PERFMON_FIRST_NODE &&
	       (rested || perfmon_watchdog_saw_naps(record, raw->start));
}

/*
 * Outside a graph's calls, the sleeps that the kernel has counted may be naps from before the
 * stall. A nap needs an empty poll.
 */
static bool may_be_earlier_naps(const struct perfmon_stall_record *raw,
				const struct perfmon_sighting *sighting)
{
	return raw->node < PERFMON_FIRST_NODE && sighting->activity != PERFMON_SLEEPING &&
	       raw->awake.empty_polls &&
	       raw->awake.empty_polls <= raw->usage.sleeps * POLLS_FOR_A_NAP;
}

static bool is_idle_between_nodes(size_t record, size_t node)
{
	const struct perfmon_host *host = perfmon_host();
	int id = perfmon_threads[record].host_id;

	return node < PERFMON_FIRST_NODE && id >= 0 && host && host->has_nothing_to_poll &&
	       host->has_nothing_to_poll(id);
}

bool perfmon_explain_stall(struct perfmon_stall *stall, size_t record,
			   const struct perfmon_stall_record *raw)
{
	bool has_mostly_slept =
		2 * raw->off_cpu >= raw->ticks && (raw->usage.sleeps || !raw->knows_usage);
	struct perfmon_sighting sighting =
		perfmon_watchdog_sighting(record, raw->start, raw->end,
					  has_mostly_slept ? PERFMON_SLEEPING : PERFMON_ON_A_CPU);
	bool is_off_cpu = was_off_cpu(raw, &sighting);
	size_t node = raw->node;

	if (!node && sighting.at && sighting.in_poll_loop)
		node = node_in_poll_loop(&sighting, raw->sent_at > sighting.at);
	if (is_idle_between_nodes(record, node))
		return false;
	/* A loop that has turned slow all at once overruns its typical time without a stall. */
	if (raw->node < PERFMON_FIRST_NODE && !is_off_cpu && !sighting.at &&
	    perfmon_watchdog_saw_progress(record, raw->start, raw->end))
		return false;
	begin_stall(stall, record, raw->end - raw->ticks, raw->ticks, node);
	stall->off_cpu_seconds = seconds_of(raw->off_cpu);
	if (is_off_cpu || (!raw->knows_usage && sighting.activity > PERFMON_ON_A_CPU))
		explain_off_cpu(stall, raw, &sighting);
	else
		explain_on_cpu(stall, raw, &sighting, node);
	/* Without the kernel's counts, an unknown cause may be a nap too. */
	bool may_be_nap = stall->cause == PERFMON_CAUSE_BLOCKED ||
			  (stall->cause == PERFMON_CAUSE_UNKNOWN && !raw->knows_usage);

	if (may_be_nap && is_nap(record, raw, &sighting, node))
		return false;
	if (stall->cause == PERFMON_CAUSE_BLOCKED && may_be_earlier_naps(raw, &sighting))
		stall->cause =
			raw->usage.preemptions ? PERFMON_CAUSE_PREEMPTED : PERFMON_CAUSE_UNKNOWN;
	stall->has_slept = raw->usage.sleeps || stall->cause == PERFMON_CAUSE_BLOCKED;
	return true;
}

/* Its graph may be gone, so its total is read in a way that cannot fault. */
__attribute__((no_sanitize("thread"))) static size_t
node_of_pending(const struct perfmon_instance *pending)
{
	int memory = open("/proc/self/mem", O_RDONLY | O_CLOEXEC);
	uint64_t cycles;

	if (memory < 0)
		return 0;
	ssize_t got =
		pread(memory, &cycles, sizeof(cycles), (off_t)(uintptr_t)pending->host_cycles);

	close(memory);
	return got == sizeof(cycles) && cycles == pending->cycles_before ? pending->node
									 : PERFMON_OUTSIDE;
}

static size_t present_node(const struct perfmon_sighting *sighting)
{
	if (sighting->in_poll_loop)
		return node_in_poll_loop(sighting, false);
	if (sighting->pending)
		return node_of_pending(sighting->pending);
	return sighting->place >= PERFMON_FIRST_NODE && sighting->place < perfmon_node_count()
		       ? sighting->place
		       : PERFMON_OUTSIDE;
}

enum perfmon_worker_state perfmon_explain_present(struct perfmon_stall *stall, size_t record,
						  const struct perfmon_probe *probe)
{
	struct perfmon_sighting sighting = perfmon_watchdog_present(record);
	bool has_walked = PERFMON_LOAD(probe->walks);
	bool is_still =
		sighting.since && sighting.at - sighting.since > perfmon_ticks_in(STUCK_AFTER);

	if (!is_still) {
		*stall = (struct perfmon_stall){ .cause = PERFMON_CAUSE_UNKNOWN };
		return has_walked ? PERFMON_POLLING : PERFMON_UNSEEN;
	}
	size_t node = has_walked ? present_node(&sighting) : 0;

	begin_stall(stall, record, sighting.since, sighting.at - sighting.since, node);
	stall->address = sighting.address;
	stall->cause = PERFMON_CAUSE_RUNNING;
	if (sighting.activity == PERFMON_RUNNABLE)
		describe_preemption(stall, &sighting);
	else if (sighting.activity != PERFMON_ON_A_CPU)
		describe_block(stall, &sighting);
	if (!has_walked)
		return PERFMON_UNSEEN;
	if (is_idle_between_nodes(record, node))
		return PERFMON_IS_ASLEEP;
	if (perfmon_rests_between_sends(&sighting, probe))
		return PERFMON_IS_ASLEEP;
	bool waits = stall->cause == PERFMON_CAUSE_BLOCKED &&
		     (sighting.syscall < 0 || perfmon_syscall_waits(sighting.syscall));
	bool naps =
		sighting.rests &&
		!was_wide_awake(perfmon_stalls_wakefulness(&probe->timing.stalls), sighting.since);
	/* A main thread may wait anywhere. */
	bool has_ended =
		node == PERFMON_OUTSIDE && (stall->thread.is_main || sighting.has_returned);

	return waits && (naps || has_ended) ? PERFMON_IS_ASLEEP : PERFMON_STUCK;
}
