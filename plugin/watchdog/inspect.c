#include "watchdog/inspect.h"

#include "base/system.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

static const double BETWEEN_CLOCK_READS = 2e-6;

enum {
	SAMPLE_MICROSECONDS = 50
};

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
static void set_activity(struct perfmon_observation *observation, enum perfmon_task_state activity)
{
	if (observation->activity == activity)
		return;
	observation->activity = activity;
	observation->address = 0;
	observation->syscall = PERFMON_UNKNOWN_SYSCALL;
	observation->has_returned = false;
	observation->read_bytes = 0;
}

void perfmon_inspect_running(struct perfmon_observation *observation,
			     const struct perfmon_thread *thread)
{
	struct perfmon_task_stat stat;

	if (observation->activity != PERFMON_ON_A_CPU &&
	    perfmon_read_task_stat(&stat, 0, thread->tid))
		observation->faults = stat.faults;
	set_activity(observation, PERFMON_ON_A_CPU);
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

/* A sample of the whole CPU needs privileges. It interrupts the other task, and not the worker. */
static void name_preempting_task(struct perfmon_observation *observation, pid_t worker, int cpu)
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
	usleep(SAMPLE_MICROSECONDS);
	if (perfmon_one_shot_take(sampler, &shot) && shot.tid && shot.tid != worker &&
	    perfmon_read_task_stat(&stat, shot.pid, shot.tid))
		snprintf(observation->preempting_task, sizeof(observation->preempting_task),
			 "%.24s (pid %d)", stat.name, shot.pid);
	perfmon_one_shot_disarm(sampler);
}

enum perfmon_task_state perfmon_inspect_waiting(struct perfmon_observation *observation,
						const struct perfmon_thread *thread,
						bool may_sample)
{
	struct perfmon_task_stat stat;
	char line[256], bytes[20];

	if (!perfmon_read_task_stat(&stat, 0, thread->tid))
		return PERFMON_NOT_SEEN;
	if (stat.state == 'R') {
		if (observation->activity != PERFMON_ON_A_CPU)
			set_activity(observation, PERFMON_RUNNABLE);
		if (may_sample && !*observation->preempting_task)
			name_preempting_task(observation, thread->tid, stat.cpu);
		return PERFMON_RUNNABLE;
	}
	set_activity(observation, PERFMON_SLEEPING);
	/* The line starts with the call's number, and ends with the program counter. */
	if (perfmon_read_line(line, sizeof(line), "/proc/self/task/%d/syscall", thread->tid) &&
	    strrchr(line, ' ')) {
		observation->syscall = strtol(line, NULL, 10);
		observation->address = strtoull(strrchr(line, ' '), NULL, 16);
		if (observation->syscall == SYS_read &&
		    sscanf(line, "%*s %*s %*s %19s", bytes) == 1)
			observation->read_bytes = strtoull(bytes, NULL, 16);
	}
	return PERFMON_SLEEPING;
}
