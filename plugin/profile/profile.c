#include "profile/profile.h"

#include "base/clock.h"
#include "base/system.h"
#include "pmu/kernel.h"

#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

/* Not 1000, which would keep step with the dataplane's millisecond timers. */
enum {
	DEFAULT_FREQUENCY = 997,
	DEFAULT_RING_PAGES = 32,
	MOST_RING_PAGES = 1024
};

/* Where a sample was taken, from the first boundary after it. False if the context log overran. */
static bool context_of(struct perfmon_profiled_thread *thread, uint64_t end,
		       perfmon_context *context)
{
	const struct perfmon_context_log *context_log = &thread->context_log;

	for (; thread->read != thread->known; thread->read++) {
		const struct perfmon_context_log_entry *entry =
			&context_log->entries[thread->read % PERFMON_CONTEXT_LOG_ENTRIES];
		uint64_t head = PERFMON_LOAD(entry->head);

		*context = PERFMON_ACQUIRE(entry->context);
		if (PERFMON_ACQUIRE(context_log->written) - thread->read >=
		    PERFMON_CONTEXT_LOG_ENTRIES)
			return false;
		if (head >= end)
			return true;
	}
	*context = thread->latest_context;
	return true;
}

void perfmon_profile_record(void *profiled_thread, const struct perfmon_record *record)
{
	struct perfmon_profiled_thread *thread = profiled_thread;
	struct perfmon_profile_counts *counts = &thread->profile->counts;
	struct perfmon_stack_quality quality;
	perfmon_context context = PERFMON_OUTSIDE;

	counts->throttled += record->type == PERF_RECORD_THROTTLE;
	if (record->type == PERF_RECORD_LOST && record->word_count >= 2)
		counts->lost += record->words[1];
	if (record->type != PERF_RECORD_SAMPLE)
		return;
	counts->attempted++;
	thread->samples_of_period++;
	/* A hardware sample can skid into the kernel. The words are a length and the call chain. */
	if ((record->misc & PERF_RECORD_MISC_CPUMODE_MASK) != PERF_RECORD_MISC_USER ||
	    !record->word_count || !context_of(thread, record->end, &context) ||
	    !perfmon_stacks_add(&thread->profile->stacks, thread->name, context, record->words + 1,
				PERFMON_MIN(record->words[0], record->word_count - 1), &quality)) {
		counts->filtered++;
		return;
	}
	counts->recorded++;
	counts->outside += context == PERFMON_OUTSIDE;
	counts->partial += quality.partial;
	counts->unresolved += quality.unresolved;
	counts->frames += quality.depth;
}

static void drain(struct perfmon_profiled_thread *thread)
{
	/* In this order: a later change of context leaves an entry first. */
	uint64_t head = perfmon_ring_head(thread->page);

	thread->latest_context = PERFMON_ACQUIRE(thread->context_log.context);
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

	attr.disabled = attr.exclude_callchain_kernel = attr.watermark = 1;
	attr.sample_period = perfmon_first_period(profile, event);
	attr.sample_type = PERF_SAMPLE_CALLCHAIN;
	/* Nobody waits on the ring, so the worker should never be made to wake anybody. */
	attr.wakeup_watermark = UINT32_MAX;
	int fd = -EINVAL;

	/* As perf's :P does, it takes the highest precision that the PMU has. */
	for (int precise = event->precise; precise >= 0 && fd < 0; precise--) {
		attr.precise_ip = precise & 3;
		fd = perfmon_kernel_open(event->name, &attr,
					 (struct perfmon_event_target){ tid, -1 }, -1, err);
	}
	return fd;
}

static int name_index(struct perfmon_profile *profile, const char *name)
{
	for (size_t i = 0; i < profile->thread_name_count; i++)
		if (!strcmp(profile->thread_names[i], name))
			return (int)i;
	const char **added = PERFMON_APPEND(profile->thread_names, profile->thread_name_count);

	if (added)
		*added = perfmon_arena_copy(&profile->stacks.arena, name);
	return added ? (int)profile->thread_name_count - 1 : -1;
}

static int add_thread(struct perfmon_profile *profile, size_t record, struct perfmon_error *err)
{
	pid_t tid = perfmon_threads[record].tid;
	const char *name = perfmon_thread_name(record)->name;
	int named = name_index(profile, name),
	    core = PERFMON_MAX(perfmon_cpu_core_of(tid, NULL), 0);
	struct perfmon_profiled_thread *thread =
		named < 0 ? NULL : aligned_alloc(PERFMON_CACHE_LINE, sizeof(*thread));

	if (!thread)
		return perfmon_fail_memory(err);
	*thread = (struct perfmon_profiled_thread){
		.profile = profile,
		.event = &profile->events[core],
		.period = perfmon_first_period(profile, &profile->events[core]),
		.cpu_ns_at_period = perfmon_nanoseconds(perfmon_threads[record].cpu_clock),
		.ring_pages = profile->ring_pages,
		.name = (uint32_t)named,
		.context_log = { .context = PERFMON_OUTSIDE, .stack = { PERFMON_OUTSIDE } }
	};
	thread->fd = open_ring(profile, thread->event, tid, err);
	thread->id = perfmon_kernel_id(thread->fd);
	thread->page = thread->fd < 0
			       ? NULL
			       : perfmon_kernel_map(thread->fd, thread->ring_pages, true, err);
	if (!thread->page) {
		destroy_thread(&thread->rcu);
		perfmon_error_prefix(err, "%s: ", name);
		return err->code;
	}
	thread->context_log.head = (const volatile uint64_t *)&thread->page->data_head;
	profile->threads[record] = thread;
	return 0;
}

static void publish(struct perfmon_profile *profile, size_t record)
{
	PERFMON_RELEASE(perfmon_threads[record].context_log,
			&profile->threads[record]->context_log);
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

	ioctl(fd_of(thread), PERF_EVENT_IOC_DISABLE, 0);
	drain(thread);
	PERFMON_STORE(perfmon_threads[record].context_log, NULL);
	perfmon_rcu_defer(&thread->rcu, &perfmon_threads[record], destroy_thread);
	profile->threads[record] = NULL;
}

void perfmon_profile_tick(struct perfmon_profile *profile)
{
	if (!perfmon_profile_running(profile))
		return;
	uint64_t unresolved = profile->counts.unresolved;

	profile->seconds = perfmon_seconds() - profile->started;
	for (size_t i = 0; i < PERFMON_MAX_THREADS; i++) {
		struct perfmon_profiled_thread *thread = profile->threads[i];

		if (!thread)
			continue;
		drain(thread);
		if (perfmon_period_update(thread,
					  perfmon_nanoseconds(perfmon_threads[i].cpu_clock)))
			ioctl(fd_of(thread), PERF_EVENT_IOC_PERIOD, &thread->period);
	}
	if (profile->counts.unresolved != unresolved)
		perfmon_modules_find(&profile->stacks.modules);
}

static int try_event(struct perfmon_profile *profile, const char *name, struct perfmon_error *err)
{
	const struct perfmon_cpu *cpu = perfmon_cpu();

	for (size_t i = 0; i < cpu->core_count; i++) {
		struct perfmon_event *event = &profile->events[i];
		int rc = perfmon_event_resolve(&cpu->cores[i], name, event, err);

		if (rc)
			return rc;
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

static int configure(struct perfmon_profile *profile,
		     const struct perfmon_profile_settings *settings, struct perfmon_error *err)
{
	long kernel_limit = perfmon_read_number(PERFMON_MAX_PROFILE_FREQUENCY,
						"/proc/sys/kernel/perf_event_max_sample_rate");

	profile->frequency = settings->frequency ?: DEFAULT_FREQUENCY;
	profile->ring_pages = settings->ring_pages ?: DEFAULT_RING_PAGES;
	if (profile->frequency > PERFMON_MAX_PROFILE_FREQUENCY)
		return perfmon_fail(err, -EINVAL, "frequency must be 1 to %d Hz",
				    PERFMON_MAX_PROFILE_FREQUENCY);
	if (profile->frequency > kernel_limit)
		return perfmon_fail(err, -EINVAL,
				    "the kernel allows %ld Hz; ask for less, or raise "
				    "kernel.perf_event_max_sample_rate",
				    kernel_limit);
	if (profile->ring_pages > MOST_RING_PAGES ||
	    profile->ring_pages & (profile->ring_pages - 1))
		return perfmon_fail(err, -EINVAL, "pages must be a power of two, 1 to %d",
				    MOST_RING_PAGES);
	if (settings->event && *settings->event)
		return try_event(profile, settings->event, err);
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
	for (size_t i = 0; i < PERFMON_MAX_THREADS; i++)
		if (profile->threads[i])
			publish(profile, i);
	profile->running = true;
	profile->started = perfmon_seconds();
}

void perfmon_profile_stop(struct perfmon_profile *profile)
{
	for (size_t i = 0; i < PERFMON_MAX_THREADS; i++)
		perfmon_profile_thread_exited(profile, i);
	profile->running = false;
	profile->seconds = perfmon_seconds() - profile->started;
}
