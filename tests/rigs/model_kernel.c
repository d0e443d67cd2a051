/* The kernel's side of the modelled PMU. */
#include "model_state.h"

static struct event *by_fd[MOST_FDS];
static void *mappings[MOST_FDS];
static size_t mapping_count;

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
	if (gone->page != &gone->unmapped_page)
		syscall(SYS_munmap, gone->page, PAGE);
	free(gone);
}

static void log_open(const struct perf_event_attr *attr, int cpu)
{
	FILE *log = getenv("PMU_MODEL_LOG") ? fopen(getenv("PMU_MODEL_LOG"), "ae") : NULL;

	if (log) {
		fprintf(log, "%u %#llx %d %#llx %#llx %s\n", attr->type, attr->config, cpu,
			attr->config1, attr->config2,
			attr->freq	      ? "freq"
			: attr->precise_ip    ? "precise"
			: attr->sample_period ? "period"
					      : "count");
		fclose(log);
	}
}

/* The kernel changes or reads a running thread's counters on that thread's CPU. */
static void interrupt_owner(const struct event *event)
{
	knob.ipis += event->tid > 0 && event->tid != self();
}

static uint64_t key_of(const struct perf_event_attr *attr)
{
	int64_t key = (int64_t)(attr->config | attr->config1 << 48);

	if (knob.swap && (key == knob.swap || key == knob.swap_with))
		key ^= knob.swap ^ knob.swap_with;
	return (uint64_t)key;
}

static long open_event(const struct perf_event_attr *attr, pid_t tid, int cpu, int leader)
{

	int fd = memfd_create("pmu-model", MFD_CLOEXEC),
	    problem = fd < 0 || fd >= MOST_FDS ? EMFILE : 0;
	struct event *event = problem || ftruncate(fd, PAGE) ? NULL : calloc(1, sizeof(*event)),
		     **end = &events;

	if (event) {
		*event = (struct event){ fd,
					 tid ?: self(),
					 self(),
					 *attr,
					 .cpu = cpu_of_pmu(attr->type),
					 .cpu_number = cpu,
					 .key = key_of(attr),
					 .enabled = !attr->disabled,
					 .opened_ns = now_ns() };
		event->page = &event->unmapped_page;

		lock();
		event->leader = leader < 0 ? event : by_fd[leader];
		while (*end)
			end = &(*end)->next;
		*end = by_fd[fd] = event;
		knob.reservations += !knob.open_events++;
		problem = knob.fail_open && !--knob.fail_open ? EMFILE
			  : is_valid(event)		      ? 0
							      : EINVAL;
		if (problem)
			remove_event(event);
		else
			interrupt_owner(event);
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
	if (!knob.quiet_system)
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
	if (first->on_pmu)
		interrupt_owner(first);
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
	bool in_error = first->in_error;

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
	event->in_error &= request != PERF_EVENT_IOC_ENABLE;
	interrupt_owner(event);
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
	void *mapped = (void *)syscall(SYS_mmap, address, size, protection, flags, fd, offset);

	if (!event_of(fd) || mapped == MAP_FAILED)
		return mapped;
	lock();
	struct event *event = event_of(fd);

	/* Not before, or the model would itself cause a TLB shootdown for each event. */
	if (event->page == &event->unmapped_page)
		event->page = memcpy((void *)syscall(SYS_mmap, NULL, PAGE, PROT_READ | PROT_WRITE,
						     MAP_SHARED, fd, 0),
				     event->page, sizeof(*event->page));
	/* The first mapping allows rdpmc on each CPU of the process. */
	knob.ipis += !mapping_count;
	mappings[mapping_count++] = mapped;
	unlock();
	return mapped;
}

/* Each costs a TLB shootdown, and the last also forbids rdpmc again. */
int munmap(void *address, size_t size)
{
	lock();
	for (size_t i = 0; i < mapping_count; i++) {
		if (mappings[i] != address)
			continue;
		mappings[i] = mappings[--mapping_count];
		knob.ipis += 1 + !mapping_count;
	}
	unlock();
	return (int)syscall(SYS_munmap, address, size);
}

int close(int fd)
{
	if (event_of(fd)) {
		lock();
		interrupt_owner(by_fd[fd]);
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

/* So does cmocka. */
sighandler_t signal(int number, sighandler_t handler)
{
	return number == SIGSEGV ? SIG_DFL : REAL(signal)(number, handler);
}
