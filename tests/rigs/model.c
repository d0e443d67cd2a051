/*
 * An x86 PMU, modelled from outside. Preloaded, it answers hardware perf_event_open calls with a
 * memfd that holds the kernel's page, and the real rdpmc instruction from the fault that it raises.
 * Programs declare their work, so the truth is known. PMU_MODEL="knob=value,..." sets the knobs.
 */
#include "model.h"

#include <dlfcn.h>
#include <errno.h>
#include <linux/perf_event.h>
#include <sched.h>
#include <signal.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <time.h>
#include <ucontext.h>
#include <unistd.h>

enum {
	MOST_FDS = 4096,
	FIXED = 1 << 30,
	METRICS = 1 << 29,
	SLOTS = 0x400,
	FIRST_UNCORE_TYPE = 20,
	TICK_NS = 1000,
	PAGE = 4096
};

#define KNOBS(X)                                                                                   \
	X(counters, 8) /* general ones */                                                          \
	X(intel, 1)    /* fixed counters, and PERF_METRICS unless no_metrics */                    \
	X(no_metrics, 0)                                                                           \
	X(watchdog, 0) /* the NMI watchdog holds a cycle counter */                                \
	X(taken, 0)    /* general counters that somebody else holds */                             \
	X(width, 48)                                                                               \
	X(headroom, 1000) /* counters start this far below a wrap, or below the sign bit */        \
	X(read_cost, 0)	  /* what an rdpmc adds to every counter */                                \
	X(move_every, 0)  /* rdpmcs between shuffles of the counters, in mid-reading */            \
	X(lose_every, 0)  /* declarations of work between times off the PMU */                     \
	X(off, 0)	  /* nothing gets on the PMU, for threads other than the opener */         \
	X(no_rdpmc, 0)                                                                             \
	X(dead, 0)	/* counters open and never move */                                         \
	X(fail_open, 0) /* the Nth open from now fails */                                          \
	X(fail_mmap, 0)                                                                            \
	X(reads, 0) /* results: rdpmcs, those of no assigned counter, open events */               \
	X(stray_reads, 0)                                                                          \
	X(open_events, 0)

#define DECLARE(name, initial) int64_t name;
#define INITIALISE(name, initial) .name = (initial),
static struct {
	KNOBS(DECLARE)
} knob = { KNOBS(INITIALISE) };

struct event {
	int fd;
	pid_t tid, opener;
	struct perf_event_attr attr;
	struct event *leader, *next;
	struct perf_event_mmap_page *page;
	bool enabled, on_pmu, low;
	uint32_t selector;
	uint64_t count, base, since_reset, enabled_ns, running_ns, opened_ns;
};

static struct event *events, *by_fd[MOST_FDS];
static unsigned shuffles, works;
static bool busy;
static __thread pid_t own_tid;

static pid_t self(void)
{
	return own_tid = own_tid ?: gettid();
}

static void lock(void)
{
	while (__atomic_test_and_set(&busy, __ATOMIC_ACQUIRE))
		sched_yield();
}

static void unlock(void)
{
	__atomic_clear(&busy, __ATOMIC_RELEASE);
}

#define REAL(name) ((__typeof__(&name))dlsym(RTLD_NEXT, #name))
#define EACH(each, condition)                                                                      \
	for (struct event * (each) = events; (each); (each) = (each)->next)                        \
		if (condition)

static bool is_metric(const struct event *event)
{
	return knob.intel && (event->attr.config & ~0x700ULL) == 0x8000;
}

/* Its fixed counter, or -1. */
static int fixed_for(const struct event *event)
{
	uint64_t config = event->attr.config;

	return !knob.intel	 ? -1
	       : config == 0xc0	 ? 0
	       : config == 0x3c	 ? 1
	       : config == 0x300 ? 2
	       : config == SLOTS ? 3
				 : -1;
}

/* Gives a group counters out of those that are left. */
static bool assign(struct event *leader, unsigned *fixed_used, int64_t *general_used,
		   int64_t general, bool commit)
{
	unsigned fixed = *fixed_used;
	int64_t used = *general_used, low = 0;

	EACH(event, event->leader == leader)
	{
		uint32_t selector = METRICS;

		if (fixed_for(event) >= 0 && !(fixed >> fixed_for(event) & 1)) {
			fixed |= 1U << fixed_for(event);
			selector = FIXED | (uint32_t)fixed_for(event);
		} else if (!is_metric(event)) {
			selector = (uint32_t)((used++ + shuffles) % (general > 0 ? general : 1));
			low += event->low;
		}
		event->selector = commit ? selector : event->selector;
	}
	if (used > general || low > 4)
		return false;
	*fixed_used = fixed;
	*general_used = used;
	return true;
}

static void publish(struct event *event, bool on_pmu)
{
	uint64_t top = 1ULL << (knob.width - (shuffles & 1)), start = top - (uint64_t)knob.headroom;
	int shift = 64 - (int)knob.width;

	event->page->lock++;
	event->on_pmu = on_pmu;
	event->base = start - event->count;
	event->since_reset = 0;
	event->page->index = on_pmu && !knob.no_rdpmc ? event->selector + 1 : 0;
	event->page->offset = (int64_t)event->count - ((int64_t)(start << shift) >> shift);
	event->page->pmc_width = (uint16_t)knob.width;
	event->page->cap_user_rdpmc = !knob.no_rdpmc;
	event->page->time_enabled = event->enabled_ns;
	event->page->time_running = event->running_ns;
	__atomic_store_n(&event->page->lock, event->page->lock + 1, __ATOMIC_RELEASE);
}

/* As the kernel does: groups get on the PMU in turn while they fit. */
static void schedule(pid_t tid, bool all_off)
{
	int64_t general = knob.counters - knob.taken - (knob.watchdog && !knob.intel), used = 0;
	unsigned fixed = knob.watchdog ? 1U << 1 : 0, groups = 0;

	EACH(leader, leader->tid == tid && leader->leader == leader)
	groups++;
	for (unsigned turn = 0; turn < groups; turn++) {
		unsigned position = 0;

		EACH(leader, leader->tid == tid && leader->leader == leader &&
				     position++ == (turn + shuffles) % groups)
		{
			bool on = leader->enabled && !all_off &&
				  !(knob.off && tid != leader->opener) &&
				  assign(leader, &fixed, &used, general, true);

			EACH(event, event->leader == leader && (on || event->on_pmu))
			publish(event, on);
		}
	}
}

static void pass_time(pid_t tid)
{
	EACH(event, event->tid == tid && event->leader->enabled)
	{
		event->enabled_ns += TICK_NS;
		event->running_ns += event->on_pmu ? TICK_NS : 0;
	}
}

static void add(struct event *event, uint64_t count)
{
	event->since_reset += knob.dead ? 0 : count;
	event->count += knob.dead || is_metric(event) ? 0 : count;
}

void pmu_model_work(uint64_t config, uint64_t count, int in_kernel)
{
	pid_t tid = self();
	bool crowded = false, loses;

	lock();
	loses = knob.lose_every && ++works % knob.lose_every == 0;
	if (loses)
		schedule(tid, true);
	pass_time(tid);
	EACH(event, event->tid == tid)
	{
		crowded |= event->leader->enabled && !event->on_pmu && !knob.off;
		if (event->on_pmu && event->attr.config == config &&
		    !(in_kernel ? event->attr.exclude_kernel : event->attr.exclude_user))
			add(event, count);
	}
	/* At random, so that the turns do not keep step with the work. */
	if (loses || (crowded && random() % 64 == 0)) {
		shuffles += !loses;
		schedule(tid, false);
	}
	unlock();
}

static uint64_t metric_byte(const struct event *metric)
{
	uint64_t slots = metric->leader->since_reset;

	return slots ? (255 * metric->since_reset + slots / 2) / slots : 0;
}

static uint64_t read_counter(pid_t tid, uint32_t selector)
{
	uint64_t value = 0;
	bool assigned = false, with_metrics = false;

	EACH(event, event->tid == tid && event->on_pmu && is_metric(event))
	with_metrics = true;
	EACH(event, event->tid == tid && event->on_pmu && event->selector == selector)
	{
		assigned = true;
		if (is_metric(event))
			value |= metric_byte(event) << 8 * (event->attr.config >> 8 & 7);
		else if (with_metrics && event->attr.config == SLOTS)
			value = event->since_reset;
		else
			value = (event->base + event->count) & (UINT64_MAX >> (64 - knob.width));
	}
	knob.stray_reads += !assigned;
	return value;
}

static void on_fault(int number, siginfo_t *info, void *context)
{
	greg_t *registers = ((ucontext_t *)context)->uc_mcontext.gregs;
	pid_t tid = self();

	/* NOLINTNEXTLINE(performance-no-int-to-ptr) */
	if (info->si_code != SI_KERNEL ||
	    memcmp((const void *)registers[REG_RIP], "\x0f\x33", 2) != 0) {
		signal(number, SIG_DFL);
		return;
	}
	lock();
	if (knob.move_every && (knob.reads + 1) % knob.move_every == 0) {
		shuffles++;
		schedule(tid, false);
	}
	uint64_t value = read_counter(tid, (uint32_t)registers[REG_RCX]);

	knob.reads++;
	EACH(event, event->tid == tid && event->on_pmu && !is_metric(event))
	add(event, (uint64_t)knob.read_cost);
	unlock();
	registers[REG_RAX] = (greg_t)(value & UINT32_MAX);
	registers[REG_RDX] = (greg_t)(value >> 32);
	registers[REG_RIP] += 2;
}

static uint64_t now_ns(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
}

static void remove_event(struct event *gone)
{
	struct event **link = &events;

	while (*link != gone)
		link = &(*link)->next;
	*link = gone->next;
	EACH(event, event->leader == gone)
	event->leader = event;
	by_fd[gone->fd] = NULL;
	knob.open_events--;
	munmap(gone->page, PAGE);
	free(gone);
}

static void log_open(const struct perf_event_attr *attr, int cpu)
{
	FILE *log = getenv("PMU_MODEL_LOG") ? fopen(getenv("PMU_MODEL_LOG"), "ae") : NULL;

	if (log) {
		fprintf(log, "%u %#llx %d\n", attr->type, attr->config, cpu);
		fclose(log);
	}
}

/* Like x86, it checks a group against an empty PMU. */
static bool is_valid(struct event *event)
{
	unsigned fixed = 0;
	int64_t used = 0;

	if (is_metric(event) && (knob.no_metrics || event->leader->attr.config != SLOTS))
		return false;
	if (event->attr.type >= FIRST_UNCORE_TYPE)
		return event->tid < 0 && !event->attr.exclude_kernel && !event->attr.exclude_user &&
		       !event->attr.exclude_hv;
	return assign(event->leader, &fixed, &used, knob.counters, false);
}

static long open_event(const struct perf_event_attr *attr, pid_t tid, int cpu, int leader)
{
	static const char low_counters_only[] = "\xd1\x79\x80\xe6\x60\x61\xab\x28\x47\x48";
	int fd = memfd_create("pmu-model", MFD_CLOEXEC),
	    problem = fd < 0 || fd >= MOST_FDS ? EMFILE : 0;
	struct event *event = problem || ftruncate(fd, PAGE) ? NULL : calloc(1, sizeof(*event)),
		     **end = &events;

	if (event) {
		*event = (struct event){ fd,
					 tid ?: self(),
					 self(),
					 *attr,
					 .enabled = !attr->disabled,
					 .opened_ns = now_ns() };
		event->page = REAL(mmap)(NULL, PAGE, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
		event->low = knob.intel && memchr(low_counters_only, (int)(attr->config & 0xff),
						  strlen(low_counters_only));
		lock();
		event->leader = leader < 0 ? event : by_fd[leader];
		while (*end)
			end = &(*end)->next;
		*end = by_fd[fd] = event;
		knob.open_events++;
		problem = knob.fail_open && !--knob.fail_open ? EMFILE
			  : is_valid(event)		      ? 0
							      : EINVAL;
		if (problem)
			remove_event(event);
		unlock();
	}
	if (event && !problem) {
		log_open(attr, cpu);
		return fd;
	}
	close(fd);
	errno = problem ?: ENOMEM;
	return -1;
}

long syscall(long number, ...)
{
	static long (*real)(long, ...);
	va_list list;
	long a[6];

	va_start(list, number);
	for (int i = 0; i < 6; i++)
		a[i] = va_arg(list, long);
	va_end(list);
	const struct perf_event_attr *attr = (void *)a[0]; /* NOLINT(performance-no-int-to-ptr) */

	if (number == SYS_perf_event_open && attr->type != PERF_TYPE_SOFTWARE &&
	    attr->type != PERF_TYPE_TRACEPOINT)
		return open_event(attr, (pid_t)a[1], (int)a[2], (int)a[3]);
	real = real ?: REAL(syscall);
	return real(number, a[0], a[1], a[2], a[3], a[4], a[5]);
}

static struct event *event_of(int fd)
{
	return fd >= 0 && fd < MOST_FDS ? by_fd[fd] : NULL;
}

/* A whole CPU or socket runs at a rate that its config gives, in events a microsecond. */
static void advance_system_wide(struct event *event)
{
	event->enabled_ns = event->running_ns = now_ns() - event->opened_ns;
	event->count = (event->attr.config & 0xffff) * event->running_ns / 1000;
}

ssize_t read(int fd, void *to, size_t size)
{
	static ssize_t (*real)(int, void *, size_t);
	struct event *first = event_of(fd);
	uint64_t words[3 + 64], *at = words, members = 0;

	real = real ?: REAL(read);
	if (!first)
		return real(fd, to, size);
	uint64_t format = first->attr.read_format;

	lock();
	pass_time(first->tid);
	EACH(event, event->leader == first->leader)
	{
		members++;
		event->count += is_metric(event)
					? metric_byte(event) * event->leader->since_reset / 255
					: 0;
		if (event->tid < 0)
			advance_system_wide(event);
	}
	*at++ = format & PERF_FORMAT_GROUP ? members : first->count;
	if (format & PERF_FORMAT_TOTAL_TIME_ENABLED)
		*at++ = first->enabled_ns;
	if (format & PERF_FORMAT_TOTAL_TIME_RUNNING)
		*at++ = first->running_ns;
	EACH(event, event->leader == first->leader)
	{
		event->since_reset = 0;
		if (format & PERF_FORMAT_GROUP)
			*at++ = event->count;
	}
	bool in_error = first->attr.pinned && first->enabled && !first->on_pmu;

	unlock();
	size_t length = in_error ? 0 : (size_t)(at - words) * sizeof(*at);

	memcpy(to, words, length < size ? length : size);
	return (ssize_t)length;
}

int ioctl(int fd, unsigned long request, ...)
{
	struct event *event = event_of(fd);
	va_list list;

	va_start(list, request);
	void *argument = va_arg(list, void *);

	va_end(list);
	if (!event)
		return REAL(ioctl)(fd, request, argument);
	lock();
	if (request == PERF_EVENT_IOC_ENABLE || request == PERF_EVENT_IOC_DISABLE)
		event->enabled = request == PERF_EVENT_IOC_ENABLE;
	schedule(event->tid, false);
	unlock();
	return 0;
}

void *mmap(void *address, size_t size, int protection, int flags, int fd, off_t offset)
{
	if (event_of(fd) && knob.fail_mmap && !--knob.fail_mmap) {
		errno = EPERM;
		return MAP_FAILED;
	}
	return (void *)syscall(SYS_mmap, address, size, protection, flags, fd,
			       offset); /* NOLINT(performance-no-int-to-ptr) */
}

int close(int fd)
{
	if (event_of(fd)) {
		lock();
		remove_event(by_fd[fd]);
		unlock();
	}
	return (int)syscall(SYS_close, fd);
}

int64_t pmu_model_knob(const char *wanted, int64_t value)
{
	int64_t *found = NULL;

#define FIND(name, initial) found = strcmp(#name, wanted) ? found : &knob.name;
	KNOBS(FIND)
	if (!found)
		abort();
	lock();
	*found = value < 0 ? *found : value;
	EACH(event,
	     value >= 0 && (found == &knob.off || found == &knob.taken) && event->leader == event)
	schedule(event->tid, false);
	value = *found;
	unlock();
	return value;
}

__attribute__((constructor)) static void switch_on(void)
{
	char settings[512], *rest = settings;

	snprintf(settings, sizeof(settings), "%s", getenv("PMU_MODEL") ?: "");
	for (char *value; (value = strsep(&rest, ",")) && *value;) {
		const char *name = strsep(&value, "=");

		pmu_model_knob(name, value ? strtoll(value, NULL, 0) : 1);
	}
	sigaction(SIGSEGV, &(struct sigaction){ .sa_sigaction = on_fault, .sa_flags = SA_SIGINFO },
		  NULL);
}
