#include "profile/profile.h"

#include "base/clock.h"
#include "base/system.h"
#include "collect/collect.h"
#include "pmu/kernel.h"
#include "pmu/simulator.h"

#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

enum {
	/* Not 1000, which would keep step with the dataplane's millisecond timers. */
	DEFAULT_FREQUENCY = 997,
	DEFAULT_STACK_BYTES = 8192,
	FEWEST_RING_PAGES = 16,
	MOST_RING_PAGES = 1024,
	MOST_PRECISE = 3
};

/* By default a ring holds the samples of this long, which is several ticks. */
static const double RING_SECONDS = 0.06;

static void drain(struct perfmon_profiled_thread *thread)
{
	if (!thread->page)
		return;
	/* In this order: a later change of context leaves an entry first. */
	uint64_t head = perfmon_ring_head(thread->page);

	thread->latest_context =
		thread->tracker ? perfmon_context_of(thread->tracker) : PERFMON_OUTSIDE;
	__atomic_thread_fence(__ATOMIC_ACQUIRE);
	thread->known = PERFMON_ACQUIRE(thread->context_log.written);
	perfmon_ring_drain(thread->page, thread->ring_pages, head, perfmon_profile_record, thread);
	if (thread->known - thread->read >= PERFMON_CONTEXT_LOG_ENTRIES)
		thread->read = thread->known;
}

/* The ring's descriptor, or -1 if the host has closed it. */
static int fd_of(const struct perfmon_profiled_thread *thread)
{
	return thread->fd >= 0 && perfmon_kernel_id(thread->fd) == thread->id ? thread->fd : -1;
}

static void destroy_thread(struct perfmon_rcu_head *rcu)
{
	struct perfmon_profiled_thread *thread = (struct perfmon_profiled_thread *)rcu;

	perfmon_kernel_unmap(thread->page, thread->ring_pages);
	if (fd_of(thread) >= 0)
		close(thread->fd);
	free(thread);
}

static int open_ring(const struct perfmon_profile *profile, const struct perfmon_event *event,
		     pid_t tid, struct perfmon_error *err)
{
	struct perf_event_attr attr = perfmon_kernel_attributes(event);

	attr.disabled = attr.watermark = 1;
	attr.sample_period = perfmon_first_period(profile, event);
	perfmon_sample_describe(&attr, profile->stack_bytes);
	/* Nobody waits on the ring, so the worker should never be made to wake anybody. */
	attr.wakeup_watermark = UINT32_MAX;
	int fd = -EINVAL, most = event->class == PERFMON_EVENT_HARDWARE ? MOST_PRECISE : 0;

	/* As perf's :P does, it takes the highest precision that the PMU has. */
	for (int precise = event->precise ?: most; precise >= 0 && fd < 0; precise--) {
		attr.precise_ip = precise & MOST_PRECISE;
		fd = perfmon_kernel_open(event->name, &attr,
					 (struct perfmon_event_target){ tid, -1 }, -1, err);
	}
	return fd;
}

static int name_index(struct perfmon_profile *profile, const char *name)
{
	for (size_t i = 0; i < profile->thread_name_count; i++)
		if (!strcmp(profile->thread_names[i].name, name))
			return (int)i;
	struct perfmon_profiled_name *added =
		PERFMON_APPEND(profile->thread_names, profile->thread_name_count);

	if (added)
		*added = (struct perfmon_profiled_name){ perfmon_arena_copy(&profile->stacks.arena,
									    name) };
	return added ? (int)profile->thread_name_count - 1 : -1;
}

/* A ring is locked memory, of which a user may have little. */
static int map_ring(struct perfmon_profiled_thread *thread, pid_t tid, struct perfmon_error *err)
{
	thread->fd = open_ring(thread->profile, thread->event, tid, err);
	if (thread->fd < 0)
		return thread->fd;
	thread->id = perfmon_kernel_id(thread->fd);
	while (!(thread->page = perfmon_kernel_map(thread->fd, thread->ring_pages, true, err))) {
		if (!thread->profile->ring_may_shrink || thread->ring_pages <= FEWEST_RING_PAGES)
			return err->code;
		thread->ring_pages /= 2;
	}
	thread->context_log.head = (const volatile uint64_t *)&thread->page->data_head;
	return 0;
}

static int add_thread(struct perfmon_profile *profile, size_t record, struct perfmon_error *err)
{
	static const uint64_t never_seen = 1;
	pid_t tid = perfmon_threads[record].tid;
	const char *name = perfmon_thread_name(record)->name;
	int named = name_index(profile, name),
	    core = PERFMON_MAX(perfmon_cpu_core_of(tid, NULL), 0);
	struct perfmon_profiled_thread *thread =
		named < 0 ? NULL : aligned_alloc(PERFMON_CACHE_LINE, sizeof(*thread));

	if (!thread)
		return perfmon_fail_memory(err);
	memset(thread, 0, sizeof(*thread));
	thread->profile = profile;
	thread->event = &profile->events[core];
	thread->period = perfmon_first_period(profile, thread->event);
	thread->cpu_ns_at_period = perfmon_nanoseconds(perfmon_threads[record].cpu_clock);
	thread->ring_pages = profile->ring_pages;
	thread->fd = -1;
	thread->name = (uint32_t)named;
	thread->context_log.head = &never_seen;
	thread->context_log.context = PERFMON_OUTSIDE;
	thread->context_log.is_simulated = profile->is_simulated;
	if (!profile->is_simulated && map_ring(thread, tid, err)) {
		destroy_thread(&thread->rcu);
		perfmon_error_prefix(err, "%s: ", name);
		return err->code;
	}
	profile->threads[record] = thread;
	return 0;
}

static void publish(struct perfmon_profile *profile, size_t record)
{
	profile->threads[record]->tracker = perfmon_collect_tracker(record);
	profile->threads[record]->packets_at_start =
		perfmon_collect_add_packets(record, profile->packets, -1);
	PERFMON_RELEASE(perfmon_threads[record].context_log,
			&profile->threads[record]->context_log);
	if (!profile->is_simulated)
		ioctl(profile->threads[record]->fd, PERF_EVENT_IOC_ENABLE, 0);
}

void perfmon_profile_thread_started(struct perfmon_profile *profile, size_t record)
{
	struct perfmon_error problem;

	if (!add_thread(profile, record, &problem))
		publish(profile, record);
	else if (problem.code != -ESRCH)
		profile->join_problem = problem;
}

void perfmon_profile_thread_exited(struct perfmon_profile *profile, size_t record)
{
	struct perfmon_profiled_thread *thread = profile->threads[record];

	if (!thread)
		return;

	if (!profile->is_simulated)
		ioctl(fd_of(thread), PERF_EVENT_IOC_DISABLE, 0);
	drain(thread);
	PERFMON_STORE(perfmon_threads[record].context_log, NULL);
	profile->thread_names[thread->name].has_handled_packets |=
		perfmon_collect_add_packets(record, profile->packets, 1) > thread->packets_at_start;
	perfmon_rcu_defer(&thread->rcu, &perfmon_threads[record], destroy_thread);
	profile->threads[record] = NULL;
}

void perfmon_profile_packets(const struct perfmon_profile *profile, uint64_t *packets,
			     bool *has_handled_packets)
{
	memcpy(packets, profile->packets, perfmon_node_count() * sizeof(*packets));
	for (size_t i = 0; i < profile->thread_name_count; i++)
		has_handled_packets[i] = profile->thread_names[i].has_handled_packets;
	for (size_t record = 0; record < PERFMON_MAX_THREADS; record++) {
		const struct perfmon_profiled_thread *thread = profile->threads[record];

		if (thread &&
		    perfmon_collect_add_packets(record, packets, 1) > thread->packets_at_start)
			has_handled_packets[thread->name] = true;
	}
}

void perfmon_profile_tick(struct perfmon_profile *profile)
{
	if (!perfmon_profile_running(profile))
		return;
	profile->seconds = perfmon_seconds() - profile->started;
	if (profile->is_simulated)
		return;
	perfmon_modules_find(&profile->stacks.modules);
	for (size_t i = 0; i < PERFMON_MAX_THREADS; i++) {
		struct perfmon_profiled_thread *thread = profile->threads[i];

		if (!thread)
			continue;
		drain(thread);
		if (perfmon_period_update(thread,
					  perfmon_nanoseconds(perfmon_threads[i].cpu_clock)))
			ioctl(fd_of(thread), PERF_EVENT_IOC_PERIOD, &thread->period);
	}
}

static int try_event(struct perfmon_profile *profile, const char *name, struct perfmon_error *err)
{
	const struct perfmon_cpu *cpu = perfmon_cpu();

	for (size_t i = 0; i < cpu->core_count; i++) {
		struct perfmon_event *event = &profile->events[i];
		int rc = perfmon_event_resolve(&cpu->cores[i], name, event, err);

		if (rc)
			return rc;
		if (profile->is_simulated)
			return event->class == PERFMON_EVENT_SIMULATED
				       ? 0
				       : perfmon_fail(err, -EINVAL,
						      "callgrind does not simulate %s; use an "
						      "event such as instructions, cache-misses or "
						      "branch-misses",
						      name);
		if (event->class != PERFMON_EVENT_HARDWARE && event->class != PERFMON_EVENT_TIMER &&
		    event->class != PERFMON_EVENT_SOFTWARE)
			return perfmon_fail(err, -EINVAL,
					    "%s cannot be sampled; use a hardware event, "
					    "page-faults or cpu-clock",
					    name);
	}
	int fd = open_ring(profile, profile->events, 0, err);

	return fd < 0 ? fd : close(fd);
}

static int size_ring(struct perfmon_profile *profile,
		     const struct perfmon_profile_settings *settings, struct perfmon_error *err)
{
	uint32_t page = (uint32_t)getpagesize(), pages = settings->ring_pages,
		 stack = settings->stack_bytes ?: DEFAULT_STACK_BYTES;

	if (pages > MOST_RING_PAGES || pages & (pages - 1))
		return perfmon_fail(err, -EINVAL, "pages must be a power of two, 1 to %d",
				    MOST_RING_PAGES);
	if (stack > PERFMON_MAX_SAMPLED_STACK)
		return perfmon_fail(err, -EINVAL, "stack must be at most %d bytes",
				    PERFMON_MAX_SAMPLED_STACK);
	profile->ring_may_shrink = !pages;
	profile->ring_pages = pages ?: FEWEST_RING_PAGES;
	while (!pages && profile->ring_pages < MOST_RING_PAGES &&
	       profile->ring_pages * page < RING_SECONDS * profile->frequency * stack)
		profile->ring_pages *= 2;
	/* A ring must have room for a few samples. */
	profile->stack_bytes = PERFMON_MIN(stack, profile->ring_pages * page / 4) & -8U;
	return 0;
}

static int configure(struct perfmon_profile *profile,
		     const struct perfmon_profile_settings *settings, struct perfmon_error *err)
{
	long kernel_limit = perfmon_read_number(PERFMON_MAX_PROFILE_FREQUENCY,
						"/proc/sys/kernel/perf_event_max_sample_rate");

	profile->frequency = settings->frequency ?: DEFAULT_FREQUENCY;
	profile->is_simulated = perfmon_simulating();
	if (profile->frequency > PERFMON_MAX_PROFILE_FREQUENCY)
		return perfmon_fail(err, -EINVAL, "frequency must be 1 to %d Hz",
				    PERFMON_MAX_PROFILE_FREQUENCY);
	if (profile->frequency > kernel_limit)
		return perfmon_fail(err, -EINVAL,
				    "the kernel allows %ld Hz; ask for less, or raise "
				    "kernel.perf_event_max_sample_rate",
				    kernel_limit);
	if (size_ring(profile, settings, err))
		return err->code;
	if (settings->event && *settings->event)
		return try_event(profile, settings->event, err);
	if (profile->is_simulated)
		return try_event(profile, "instructions", err);
	return try_event(profile, "cycles", err) ? try_event(profile, "cpu-clock", err) : 0;
}

void perfmon_profile_free(struct perfmon_profile *profile)
{
	if (!profile)
		return;
	for (size_t i = 0; i < PERFMON_MAX_THREADS; i++)
		if (profile->threads[i])
			destroy_thread(&profile->threads[i]->rcu);
	perfmon_stacks_free(&profile->stacks);
	free(profile->thread_names);
	free(profile);
}

struct perfmon_profile *perfmon_profile_create(const struct perfmon_profile_settings *settings,
					       struct perfmon_error *err)
{
	struct perfmon_profile *profile = calloc(1, sizeof(*profile));

	if (!profile) {
		perfmon_fail_memory(err);
		return NULL;
	}
	int rc = configure(profile, settings, err);

	for (size_t i = 0; i < PERFMON_MAX_THREADS && !rc; i++)
		if (perfmon_thread_name(i) && (rc = add_thread(profile, i, err)) == -ESRCH)
			rc = 0;
	if (!rc)
		return profile;
	perfmon_profile_free(profile);
	return NULL;
}

void perfmon_profile_start(struct perfmon_profile *profile)
{
	perfmon_modules_find(&profile->stacks.modules);
	if (profile->is_simulated)
		perfmon_profile_simulate(profile);
	for (size_t i = 0; i < PERFMON_MAX_THREADS; i++)
		if (profile->threads[i])
			publish(profile, i);
	profile->running = true;
	profile->started = perfmon_seconds();
}

void perfmon_profile_stop(struct perfmon_profile *profile)
{
	if (profile->is_simulated)
		perfmon_profile_simulate(NULL);
	for (size_t i = 0; i < PERFMON_MAX_THREADS; i++)
		perfmon_profile_thread_exited(profile, i);
	profile->running = false;
	profile->seconds = perfmon_seconds() - profile->started;
}
