#include "collect/internal.h"

#include "base/system.h"

#include <stdlib.h>
#include <unistd.h>

/* If reading both clocks took longer, we were preempted in between. */
static const double SLOWEST_READ = 20e-6;

static int64_t ticks_of(int64_t nanoseconds)
{
	return (int64_t)((double)nanoseconds * (perfmon_ticks_per_second() / 1e9));
}

static bool has_exited(const struct perfmon_thread *thread)
{
	return PERFMON_ACQUIRE(thread->state) == PERFMON_EXITED;
}

/* `cpu_ns` is 0 where it cannot be told. */
static struct perfmon_thread_clocks read_clocks(const struct perfmon_thread *thread)
{
	if (has_exited(thread))
		return thread->exited;
	for (int attempt = 0; attempt < 3; attempt++) {
		uint64_t before = perfmon_ticks(), cpu_ns = perfmon_nanoseconds(thread->cpu_clock);

		if (perfmon_ticks() - before < perfmon_ticks_in(SLOWEST_READ))
			return (struct perfmon_thread_clocks){ before, cpu_ns };
	}
	return (struct perfmon_thread_clocks){ perfmon_ticks(), 0 };
}

static void publish_baseline(struct perfmon_target *target)
{
	struct perfmon_tracker_settings *settings = &target->tracker->settings;

	if (!target->baseline.cpu_ns)
		return;
	PERFMON_STORE(settings->off_cpu,
		      target->baseline.ticks -
			      (uint64_t)ticks_of((int64_t)target->baseline.cpu_ns));
	PERFMON_RELEASE(settings->off_cpu_at, target->baseline.ticks);
	PERFMON_RELEASE(settings->may_read_cpu_clock, !target->thread->is_sandboxed);
}

/* Returns the ticks that the thread has waited for a CPU, out of `off_cpu` since the last call. */
static int64_t read_waiting(struct perfmon_target *target, int64_t off_cpu)
{
	pid_t tid = target->thread->tid;
	struct perfmon_thread_status status;
	char line[96], *second = NULL;

	if (has_exited(target->thread))
		return 0;
	perfmon_read_thread_status(&status, tid);
	if (perfmon_read_line(line, sizeof(line), "/proc/self/task/%d/schedstat", tid))
		second = strchr(line, ' ');
	uint64_t waited_ns = second ? strtoull(second, NULL, 10) : target->waited_ns;
	long sleeps = perfmon_status_sleeps(&status);
	/* The scheduler's figure lacks a wait in progress, and time that a hypervisor stole. */
	bool never_slept = sleeps >= 0 && sleeps == target->sleeps;
	int64_t waiting =
		never_slept ? off_cpu : ticks_of((int64_t)(waited_ns - target->waited_ns));

	target->sleeps = sleeps;
	target->waited_ns = waited_ns;
	return waiting;
}

void perfmon_cpu_time_start(struct perfmon_target *target)
{
	struct perfmon_thread *thread = target->thread;

	PERFMON_STORE(thread->is_sandboxed,
		      !has_exited(thread) && perfmon_seccomp_filters(thread->tid) >
						     perfmon_seccomp_filters(gettid()));
	target->started = target->is_spare ? thread->registered : read_clocks(thread);
	target->last = target->baseline = target->started;
	publish_baseline(target);
	read_waiting(target, 0);
}

void perfmon_cpu_time_tick(struct perfmon_target *target)
{
	/* A baseline from the middle of a call would hide the time that the call lost before it. */
	if (PERFMON_ACQUIRE(target->tracker->checked_at) <= target->baseline.ticks)
		return;
	publish_baseline(target);
	target->baseline = read_clocks(target->thread);
}

void perfmon_cpu_time_read(struct perfmon_target *target, bool off_cpu, struct perfmon_view *view)
{
	struct perfmon_thread_clocks now = read_clocks(target->thread);

	view->counts[PERFMON_ELAPSED] = now.ticks - PERFMON_MIN(target->started.ticks, now.ticks);
	view->seconds = view->worker_seconds =
		(double)view->counts[PERFMON_ELAPSED] / perfmon_ticks_per_second();
	view->is_sandboxed = target->thread->is_sandboxed;
	target->cpu_ns = PERFMON_MAX(target->cpu_ns, now.cpu_ns);
	if (target->started.cpu_ns && target->cpu_ns)
		view->counts[PERFMON_ON_CPU] =
			(uint64_t)ticks_of((int64_t)(target->cpu_ns - target->started.cpu_ns));
	if (!off_cpu)
		return;
	if (now.cpu_ns && target->last.cpu_ns) {
		int64_t added = (int64_t)(now.ticks - target->last.ticks) -
				ticks_of((int64_t)(now.cpu_ns - target->last.cpu_ns));

		target->off_cpu += added;
		target->waiting += read_waiting(target, added);
	}
	if (now.cpu_ns)
		target->last = now;
	view->counts[PERFMON_OFF_CPU] = (uint64_t)target->off_cpu;
	view->counts[PERFMON_WAITING_TICKS] = (uint64_t)target->waiting;
}
