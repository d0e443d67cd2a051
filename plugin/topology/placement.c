/*
 * Where our own threads run. Every pinned thread of the process is looked at, because workers need
 * not be known to us: they may be plain pthreads or service cores that have run no hook.
 */
#include "topology/topology.h"

#include "base/system.h"

#include <unistd.h>

/* How much it would disturb a thread to share its CPU. */
enum harm {
	NO_THREAD,
	SLEEPING_MAIN, /* also the control threads that share its CPUs */
	SLEEPING_THREAD,
	RUNNING_MAIN,
	IDLE_WORKER, /* asleep, and never seen in a hook */
	POLLING_MAIN,
	WORKER
};

static cpu_set_t process_cpus;
static bool shares_cpu;

static void add_cpus_of(pid_t tid, void *unused)
{
	cpu_set_t cpus;

	(void)unused;
	if (!sched_getaffinity(tid, sizeof(cpus), &cpus))
		CPU_OR(&process_cpus, &process_cpus, &cpus);
}

/* After an attach, the caller's own CPU may be that of a main thread that polls. */
void perfmon_placement_add_own_cpus(void)
{
	add_cpus_of(0, NULL);
	perfmon_each_thread(add_cpus_of, NULL);
}

/* What the thread's record says, if it has one. */
static enum harm known_harm(pid_t tid)
{
	for (size_t record = 0; record < PERFMON_MAX_THREADS; record++) {
		const struct perfmon_thread *thread = &perfmon_threads[record];

		if (!perfmon_thread_name(record) || thread->tid != tid)
			continue;
		if (!perfmon_thread_name(record)->is_main)
			return PERFMON_LOAD(thread->is_adopted) ? IDLE_WORKER : WORKER;
		return PERFMON_LOAD(thread->has_called_stage) ? POLLING_MAIN : NO_THREAD;
	}
	return NO_THREAD;
}

static enum harm harm_to(pid_t tid, const cpu_set_t *cpus, const cpu_set_t *main_cpus)
{
	struct perfmon_thread_status status;
	cpu_set_t common;

	CPU_AND(&common, cpus, &process_cpus);
	if (CPU_EQUAL(&common, &process_cpus) || perfmon_is_service(tid))
		return NO_THREAD;
	enum harm known = known_harm(tid);

	if (known == WORKER)
		return WORKER;
	perfmon_read_thread_status(&status, tid);
	if (*perfmon_status_text(&status, "State") == 'R' && tid != gettid())
		return tid == getpid() ? PERFMON_MAX(known, RUNNING_MAIN) : WORKER;
	if (known == IDLE_WORKER)
		return known;
	return CPU_EQUAL(cpus, main_cpus) ? SLEEPING_MAIN : SLEEPING_THREAD;
}

struct survey {
	cpu_set_t main_cpus;
	uint8_t harms[CPU_SETSIZE];
};

static void add_thread(pid_t tid, void *context)
{
	struct survey *survey = context;
	cpu_set_t cpus;

	if (sched_getaffinity(tid, sizeof(cpus), &cpus))
		return;
	enum harm harm = harm_to(tid, &cpus, &survey->main_cpus);

	for (int cpu = 0; cpu < CPU_SETSIZE; cpu++)
		if (CPU_ISSET(cpu, &cpus))
			survey->harms[cpu] = PERFMON_MAX(survey->harms[cpu], harm);
}

static void add_all_threads(struct survey *survey)
{
	sched_getaffinity(getpid(), sizeof(survey->main_cpus), &survey->main_cpus);
	if (perfmon_each_thread(add_thread, survey))
		return;
	for (size_t record = 0; record < PERFMON_MAX_THREADS; record++)
		if (perfmon_thread_name(record))
			add_thread(perfmon_threads[record].tid, survey);
}

void perfmon_keep_off_workers(void)
{
	struct survey survey = { process_cpus };
	cpu_set_t chosen;

	add_all_threads(&survey);
	CPU_ZERO(&chosen);
	for (enum harm harm = NO_THREAD; harm <= WORKER && !CPU_COUNT(&chosen); harm++) {
		shares_cpu = harm >= POLLING_MAIN;
		for (int cpu = 0; cpu < CPU_SETSIZE; cpu++)
			if (CPU_ISSET(cpu, &process_cpus) && survey.harms[cpu] == harm)
				CPU_SET(cpu, &chosen);
	}
	perfmon_service_move(&chosen);
}

bool perfmon_shares_a_workers_cpu(void)
{
	return shares_cpu;
}
