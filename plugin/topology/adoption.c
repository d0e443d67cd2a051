/* Finding the threads that poll but enter no hook, such as a stage between two rings. */
#include "topology/topology.h"

#include "base/clock.h"
#include "base/system.h"

#include <unistd.h>

/* A thread polls if it has used this much CPU time, and has not slept once. */
static const uint64_t POLLING_NANOSECONDS = 2000000;

/* Threads that were running at the latest search. */
static struct candidate {
	pid_t tid;
	long sleeps;
	uint64_t cpu_ns;
} candidates[PERFMON_MAX_THREADS];
static size_t candidate_count;

static bool has_record(pid_t tid, const struct perfmon_thread *except)
{
	for (const struct perfmon_thread *thread = perfmon_threads;
	     thread < perfmon_threads + PERFMON_MAX_THREADS; thread++)
		if (thread != except && PERFMON_ACQUIRE(thread->state) == PERFMON_LIVE &&
		    PERFMON_LOAD(thread->tid) == tid)
			return true;
	return false;
}

/* Its `sleeps` are -1 unless the thread is running. */
static struct candidate look_at(pid_t tid)
{
	struct perfmon_thread_status status;

	perfmon_read_thread_status(&status, tid);
	return (struct candidate){ tid, perfmon_status_sleeps(&status),
				   perfmon_nanoseconds(perfmon_cpu_clock_of(tid)) };
}

static void consider(pid_t tid, void *unused)
{
	char name[32] = "";

	(void)unused;
	if (has_record(tid, NULL) || perfmon_is_service(tid))
		return;
	perfmon_read_line(name, sizeof(name), "/proc/self/task/%d/comm", tid);
	int id = perfmon_host()->thread_id_by_name(tid, name);

	if (id >= 0) {
		perfmon_thread_adopt(tid, id);
	} else if (tid != gettid() && candidate_count < PERFMON_COUNT_OF(candidates)) {
		candidates[candidate_count] = look_at(tid);
		candidate_count += candidates[candidate_count].sleeps >= 0;
	}
}

void perfmon_adoption_search(void)
{
	perfmon_adoption_follow();
	candidate_count = 0;
	if (perfmon_host() && perfmon_host()->thread_id_by_name)
		perfmon_each_thread(consider, NULL);
}

void perfmon_adoption_follow(void)
{
	for (size_t i = candidate_count; i--;) {
		struct candidate now = look_at(candidates[i].tid);
		bool is_possible = now.sleeps == candidates[i].sleeps && !has_record(now.tid, NULL);

		if (is_possible && now.cpu_ns < candidates[i].cpu_ns + POLLING_NANOSECONDS)
			continue;
		if (is_possible)
			perfmon_thread_adopt(now.tid, -1);
		candidates[i] = candidates[--candidate_count];
	}
	/* A thread may have exited, or have registered while we were adopting it. */
	for (struct perfmon_thread *thread = perfmon_threads;
	     thread < perfmon_threads + PERFMON_MAX_THREADS; thread++)
		if (PERFMON_ACQUIRE(thread->is_adopted) &&
		    (!perfmon_nanoseconds(thread->cpu_clock) || has_record(thread->tid, thread)))
			perfmon_thread_disown(thread);
}
