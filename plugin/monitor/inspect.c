#include "monitor/inspect.h"

#include "base/system.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

static const double BETWEEN_CLOCK_READS = 2e-6;

enum {
	INTRUDER_MICROSECONDS = 50
};

/* The worker writes these with plain stores, for speed. Any value will do here. */
__attribute__((no_sanitize("thread"))) uint64_t
perfmon_progress_of(const struct perfmon_thread *thread)
{
	return (uint64_t) * (const volatile uint32_t *)&thread->rcu_sequence << 32 ^
	       *(const volatile uint64_t *)&thread->fast.short_ticks;
}

__attribute__((no_sanitize("thread"))) static uint32_t row_of_tag(const struct perfmon_loop *loop,
								  uint32_t tag)
{
	bool is_tx = tag & PERFMON_TAG_OF_TX;

	for (size_t i = 0; i < PERFMON_QUEUE_ENTRIES; i++)
		if (loop->queues[is_tx][i].queue &&
		    perfmon_queue_tag(loop->queues[is_tx][i].queue, is_tx) >> 16 == tag >> 16)
			return loop->queues[is_tx][i].node;
	return 0;
}

__attribute__((no_sanitize("thread"))) void
perfmon_inspect_place(struct perfmon_sighting *sighting, const struct perfmon_thread *thread,
		      const struct perfmon_probe *probe)
{
	uint64_t word = *(const volatile uint64_t *)&thread->sequence_and_place;

	sighting->place = (uint32_t)(word >> 32);
	sighting->in_hook = word & 1;
	sighting->in_poll_loop = probe->timing.stalls.in_poll_loop;
	if (sighting->in_poll_loop && sighting->in_hook) {
		sighting->place = row_of_tag(&probe->loop, sighting->place);
		return;
	}
	sighting->pending =
		sighting->place == PERFMON_AT_PENDING_CALL ? thread->fast.pending : NULL;
	sighting->rests = sighting->pending ? !sighting->pending->packets
					    : !(sighting->place & ~PERFMON_HAS_SENT);
}

void perfmon_spin(double seconds)
{
	for (uint64_t end = perfmon_ticks() + perfmon_ticks_in(seconds); perfmon_ticks() < end;)
		;
}

bool perfmon_is_on_a_cpu(const struct perfmon_thread *thread)
{
	uint64_t before = perfmon_nanoseconds(thread->cpu_clock);

	perfmon_spin(BETWEEN_CLOCK_READS);
	return perfmon_nanoseconds(thread->cpu_clock) != before;
}

/* An address and a system call belong to one activity. */
static void set_activity(struct perfmon_sighting *sighting, enum perfmon_task_state activity)
{
	if (sighting->activity == activity)
		return;
	sighting->activity = activity;
	sighting->address = 0;
	sighting->syscall = PERFMON_UNKNOWN_SYSCALL;
	sighting->has_returned = false;
}

void perfmon_inspect_running(struct perfmon_sighting *sighting, const struct perfmon_thread *thread)
{
	struct perfmon_task_stat stat;

	if (sighting->activity != PERFMON_ON_A_CPU && perfmon_read_task_stat(&stat, 0, thread->tid))
		sighting->faults = stat.faults;
	set_activity(sighting, PERFMON_ON_A_CPU);
}

/* They stay open, because unmapping a ring would interrupt every worker to flush its TLB. */
static struct perfmon_one_shot cpu_samplers[CPU_SETSIZE];

void perfmon_inspect_end(bool closes)
{
	for (size_t cpu = 0; cpu < CPU_SETSIZE; cpu++) {
		if (closes && cpu_samplers[cpu].page)
			perfmon_one_shot_close(&cpu_samplers[cpu]);
		else if (cpu_samplers[cpu].page)
			cpu_samplers[cpu].page = NULL;
	}
}

/* A sample of the whole CPU needs privileges. It interrupts the intruder, and not the worker. */
static void name_intruder(struct perfmon_sighting *sighting, pid_t worker, int cpu)
{
	struct perfmon_task_stat stat;
	struct perfmon_error err;
	struct perfmon_shot shot;
	static bool is_denied;

	if (is_denied || cpu == sched_getcpu() || cpu >= CPU_SETSIZE)
		return;
	struct perfmon_one_shot *sampler = &cpu_samplers[cpu];
	int rc = sampler->page ? 0
			       : perfmon_one_shot_open(
					 sampler, (struct perfmon_event_target){ -1, cpu }, &err);

	is_denied = rc == -EACCES;
	if (rc)
		return;
	perfmon_one_shot_arm(sampler);
	usleep(INTRUDER_MICROSECONDS);
	if (perfmon_one_shot_take(sampler, &shot) && shot.tid && shot.tid != worker &&
	    perfmon_read_task_stat(&stat, shot.pid, shot.tid))
		snprintf(sighting->intruder, sizeof(sighting->intruder), "%.24s (pid %d)",
			 stat.name, shot.pid);
	perfmon_one_shot_disarm(sampler);
}

enum perfmon_task_state perfmon_inspect_waiting(struct perfmon_sighting *sighting,
						const struct perfmon_thread *thread,
						bool may_sample)
{
	struct perfmon_task_stat stat;
	char line[256], bytes[20];

	if (!perfmon_read_task_stat(&stat, 0, thread->tid))
		return PERFMON_NOT_SEEN;
	if (stat.state == 'R') {
		if (sighting->activity != PERFMON_ON_A_CPU)
			set_activity(sighting, PERFMON_RUNNABLE);
		if (may_sample && !*sighting->intruder)
			name_intruder(sighting, thread->tid, stat.cpu);
		return PERFMON_RUNNABLE;
	}
	set_activity(sighting, PERFMON_SLEEPING);
	/* The line starts with the call's number, and ends with the program counter. */
	if (perfmon_read_line(line, sizeof(line), "/proc/self/task/%d/syscall", thread->tid) &&
	    strrchr(line, ' ')) {
		sighting->syscall = strtol(line, NULL, 10);
		sighting->address = strtoull(strrchr(line, ' '), NULL, 16);
		/* EAL reads one byte from a pipe. */
		sighting->has_returned = sighting->syscall == SYS_read &&
					 sscanf(line, "%*s %*s %*s %19s", bytes) == 1 &&
					 !strcmp(bytes, "0x1");
	}
	return PERFMON_SLEEPING;
}
