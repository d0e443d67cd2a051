/* The kernel's side of the modelled PMU. */
#include "model_state.h"

static struct event *by_fd[MOST_FDS];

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
		event->low = knob.intel && (attr->config & 0xff) &&
			     strchr(low_counters_only, (int)(attr->config & 0xff));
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
	if (request == PERF_EVENT_IOC_ID) {
		*(uint64_t *)argument = (uintptr_t)event;
		return 0;
	}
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

/* VPP installs a crash handler, which would take the faults of rdpmc. */
int sigaction(int number, const struct sigaction *action, struct sigaction *old)
{
	return REAL(sigaction)(number, number == SIGSEGV ? NULL : action, old);
}
