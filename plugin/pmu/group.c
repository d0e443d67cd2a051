#include "pmu/group.h"

#include "base/clock.h"
#include "pmu/sysfs.h"

#include <sys/ioctl.h>
#include <unistd.h>

enum {
	LOCK_STEP = 2,		 /* what a page's lock rises by when its thread is scheduled in */
	METRIC_FULL_SCALE = 255, /* a byte of PERF_METRICS is a share of this */
	ARM_USER_ACCESS = 1 << 1,
	OVERFLOW_RING_PAGES = 8,
};

static const char *const interrupt_tracepoints[PERFMON_MAX_TRACEPOINTS] = {
	"irq/irq_handler_entry",
	"irq_vectors/local_timer_entry",
	"irq_vectors/reschedule_entry",
	"irq_vectors/call_function_entry",
	"irq_vectors/call_function_single_entry",
};

static int map(struct perfmon_counter *counter, bool writable, struct perfmon_error *err)
{
	struct perfmon_error cause;

	counter->page = perfmon_kernel_map(counter->fd, counter->ring_pages, writable, &cause);
	return counter->page ? 0 : perfmon_fail(err, cause.code, "%s", cause.text);
}

/* Every occurrence leaves an empty record in a ring, so the ring's head is the count. */
static int open_ring(struct perfmon_counter *counter, const char *name,
		     struct perf_event_attr *attr, struct perfmon_event_target target,
		     struct perfmon_error *err)
{
	attr->sample_period = 1;
	counter->ring_pages = 1;
	counter->fd = perfmon_kernel_open(name, attr, target, -1, err);
	return PERFMON_MIN(counter->fd, 0);
}

/* The first tracepoint that the kernel has gets the ring, and the others follow it there. */
static int open_interrupts(struct perfmon_group *group, struct perfmon_counter *counter,
			   struct perf_event_attr *attr, struct perfmon_event_target target,
			   struct perfmon_error *err)
{
	if (group->tracepoint_count)
		return perfmon_fail(err, -ENOSPC, "a group can count interrupts only once");
	attr->type = PERF_TYPE_TRACEPOINT;
	for (size_t i = 0; i < PERFMON_MAX_TRACEPOINTS; i++) {
		long id = perfmon_sysfs_tracepoint(interrupt_tracepoints[i]);
		struct perfmon_counter follower;
		struct perfmon_counter *opened = counter->fd < 0 ? counter : &follower;

		if (id < 0)
			continue;
		attr->config = (uint64_t)id;
		int rc = open_ring(opened, "interrupts", attr, target, err);

		if (rc)
			return rc;
		if (opened == &follower)
			group->tracepoints[group->tracepoint_count++] = follower.fd;
	}
	if (counter->fd < 0)
		return perfmon_fail(
			err, -EACCES,
			"cannot count interrupts: /sys/kernel/tracing is not readable; run as root "
			"after `mount -t tracefs tracefs /sys/kernel/tracing`");
	return 0;
}

static int map_word(struct perfmon_group *group, size_t position, enum perfmon_event_class class,
		    struct perfmon_error *err)
{
	struct perfmon_counter *counter = &group->counters[position];
	int rc = map(counter, false, err);

	if (rc)
		return rc;
	/* The index that shares the lock's word is always 0 for a software event. */
	counter->word = counter->ring_pages ? (const volatile uint64_t *)&counter->page->data_head
					    : (const volatile uint64_t *)&counter->page->lock;
	/* Some kernels schedule all of a thread's events anew when one is switched on. */
	group->own[position].possible =
		class == PERFMON_EVENT_INTERRUPTS || class == PERFMON_EVENT_SWITCHES;
	for (int i = 0; class == PERFMON_EVENT_INTERRUPTS && i < group->tracepoint_count; i++)
		if (ioctl(group->tracepoints[i], PERF_EVENT_IOC_SET_OUTPUT, counter->fd))
			return perfmon_fail(err, -errno,
					    "cannot count interrupts into one ring: %m");
	return 0;
}

static int open_word(struct perfmon_group *group, const struct perfmon_group_spec *spec,
		     size_t position, struct perfmon_event_target target, struct perfmon_error *err)
{
	const struct perfmon_event *event = spec->events[position];
	struct perfmon_counter *counter = &group->counters[position];
	struct perf_event_attr attr = perfmon_kernel_attributes(event);
	int rc;

	if (event->class == PERFMON_EVENT_INTERRUPTS) {
		rc = open_interrupts(group, counter, &attr, target, err);
	} else if (event->class == PERFMON_EVENT_SWITCHES) {
		/* The kernel's own count needs privilege; the lock of any event's page does not. */
		attr.config = PERF_COUNT_SW_DUMMY;
		attr.exclude_kernel = attr.exclude_hv = 1;
		counter->fd = perfmon_kernel_open(event->name, &attr, target, -1, err);
		rc = PERFMON_MIN(counter->fd, 0);
	} else {
		rc = open_ring(counter, event->name, &attr, target, err);
	}
	return rc || spec->trial ? rc : map_word(group, position, event->class, err);
}

static int open_counter(struct perfmon_group *group, const struct perfmon_group_spec *spec,
			size_t position, struct perfmon_event_target target,
			struct perfmon_error *err)
{
	const struct perfmon_event *event = spec->events[position];
	struct perfmon_counter *counter = &group->counters[position];
	struct perf_event_attr attr = perfmon_kernel_attributes(event);
	bool user_read = spec->method != PERFMON_READ_SYSCALL,
	     sampled = !position && spec->sample_period;

	attr.disabled = !position;
	attr.pinned = !position && spec->pinned;
	if (sampled) {
		attr.sample_period = spec->sample_period;
		attr.sample_type = PERF_SAMPLE_IP;
		attr.wakeup_events = 1;
		counter->ring_pages = OVERFLOW_RING_PAGES;
	}
#ifdef __aarch64__
	attr.config1 |= user_read ? ARM_USER_ACCESS : 0;
#endif
	if (spec->method == PERFMON_READ_METRICS)
		counter->metric_byte = (int8_t)perfmon_event_metric_byte(event);
	counter->fd = perfmon_kernel_open(event->name, &attr, target,
					  position ? group->counters[0].fd : -1, err);
	if (counter->fd < 0)
		return counter->fd;
	return (user_read || sampled) && !spec->trial ? map(counter, sampled, err) : 0;
}

enum perfmon_read_method perfmon_read_method_for(const struct perfmon_event *event,
						 bool in_user_space, bool whole_cpu)
{
	switch (event->class) {
	case PERFMON_EVENT_CLOCK:
		return PERFMON_READ_CLOCK;
	case PERFMON_EVENT_SIMULATED:
		return in_user_space ? PERFMON_READ_SIMULATOR : PERFMON_READ_NOTHING;
	case PERFMON_EVENT_UNCORE:
		return whole_cpu ? PERFMON_READ_SYSCALL : PERFMON_READ_NOTHING;
	case PERFMON_EVENT_INTERRUPTS:
		return PERFMON_READ_WORDS;
	case PERFMON_EVENT_SWITCHES:
		return whole_cpu ? PERFMON_READ_SYSCALL : PERFMON_READ_WORDS;
	case PERFMON_EVENT_SOFTWARE:
		return in_user_space ? PERFMON_READ_WORDS : PERFMON_READ_SYSCALL;
	case PERFMON_EVENT_HARDWARE:
		return in_user_space ? PERFMON_READ_COUNTERS : PERFMON_READ_SYSCALL;
	default:
		return PERFMON_READ_SYSCALL;
	}
}

int perfmon_group_open(struct perfmon_group *group, const struct perfmon_group_spec *spec,
		       struct perfmon_event_target target, struct perfmon_error *err)
{
	int rc = 0;

	*group = (struct perfmon_group){ .method = spec->method,
					 .epoch = 1,
					 .hybrid = spec->hybrid,
					 .last_break = PERFMON_LOST };
	for (size_t i = 0; i < spec->count && !rc; i++) {
		group->counters[group->count++] = (struct perfmon_counter){
			.fd = -1,
			.metric_byte = -1,
			.units = (uint8_t)perfmon_group_units(spec->method, spec->events[i])
		};
		if (spec->method == PERFMON_READ_SIMULATOR)
			group->simulated[i] = spec->events[i]->config;
		else if (spec->method == PERFMON_READ_WORDS)
			rc = open_word(group, spec, i, target, err);
		else if (spec->method != PERFMON_READ_CLOCK)
			rc = open_counter(group, spec, i, target, err);
	}
	if (group->count && group->counters[0].fd >= 0)
		group->id = perfmon_kernel_id(group->counters[0].fd);
	if (rc)
		perfmon_group_close(group);
	return rc;
}

bool perfmon_group_is_open(const struct perfmon_group *group)
{
	return group->count &&
	       (group->counters[0].fd < 0 || perfmon_kernel_id(group->counters[0].fd) == group->id);
}

void perfmon_group_switch(struct perfmon_group *group, bool on)
{
	/* Words take no counter from anybody, so they stay on. */
	if (!group->count || group->counters[0].fd < 0 || group->method == PERFMON_READ_WORDS ||
	    !perfmon_group_is_open(group))
		return;
	PERFMON_ADD(group->switches, 1);
	ioctl(group->counters[0].fd, on ? PERF_EVENT_IOC_ENABLE : PERF_EVENT_IOC_DISABLE, 0);
	PERFMON_ADD(group->switches, 1);
}

void perfmon_group_announce_interrupt(struct perfmon_group *group)
{
	for (size_t i = 0; i < group->count; i++) {
		if (!group->own[i].possible)
			continue;
		group->own[i].before = *group->counters[i].word;
		PERFMON_ADD(group->own[i].announced, group->counters[i].units);
	}
}

/* A word that has not moved was not touched: its thread was not running, or this kernel is gentler.
 */
void perfmon_group_confirm_interrupt(struct perfmon_group *group)
{
	for (size_t i = 0; i < group->count; i++)
		if (group->own[i].possible && *group->counters[i].word == group->own[i].before)
			PERFMON_ADD(group->own[i].announced, -(uint64_t)group->counters[i].units);
}

void perfmon_group_start(struct perfmon_group *group, struct perfmon_counts *baseline)
{
	*baseline = (struct perfmon_counts){ 0 };
	/* The kernel's counts begin at 0, but words and clocks do not. */
	if (group->method == PERFMON_READ_CLOCK || group->method == PERFMON_READ_WORDS)
		perfmon_group_counts(group, baseline);
	perfmon_group_switch(group, true);
}

void perfmon_group_close(struct perfmon_group *group)
{
	bool is_open = perfmon_group_is_open(group);

	for (; group->tracepoint_count; group->tracepoint_count--)
		if (is_open)
			close(group->tracepoints[group->tracepoint_count - 1]);
	while (group->count) {
		struct perfmon_counter *counter = &group->counters[--group->count];

		perfmon_kernel_unmap((void *)counter->page, counter->ring_pages);
		if (is_open && counter->fd >= 0)
			close(counter->fd);
	}
}

bool perfmon_group_counts(const struct perfmon_group *group, struct perfmon_counts *totals)
{
	size_t size = offsetof(struct perfmon_counts, values) + group->count * sizeof(uint64_t);

	if (group->method != PERFMON_READ_WORDS && group->method != PERFMON_READ_CLOCK)
		return read(group->counters[0].fd, totals, size) == (ssize_t)size;
	totals->enabled = totals->running = perfmon_nanoseconds(CLOCK_MONOTONIC);
	for (size_t i = 0; i < group->count; i++)
		totals->values[i] =
			group->counters[i].word ? *group->counters[i].word : perfmon_ticks();
	return true;
}

uint64_t perfmon_group_scaled(const struct perfmon_group *group, size_t event,
			      const struct perfmon_counts *from, const struct perfmon_counts *to)
{
	uint64_t count = to->values[event] - from->values[event],
		 units = group->counters[event].units;
	uint64_t enabled = to->enabled - from->enabled, running = to->running - from->running;

	count = units > 1 ? count / units : count;
	return enabled == running ? count
				  : (uint64_t)((double)count * (double)enabled / (double)running);
}

uint64_t perfmon_group_units(enum perfmon_read_method method, const struct perfmon_event *event)
{
	if (method == PERFMON_READ_WORDS)
		return event->class == PERFMON_EVENT_SWITCHES ? LOCK_STEP
							      : sizeof(struct perf_event_header);
	return method == PERFMON_READ_METRICS && perfmon_event_metric_byte(event) >= 0
		       ? METRIC_FULL_SCALE
		       : 1;
}

/*
 * To open a software event or tracepoint, the kernel patches its own code, which interrupts every
 * CPU. The dummy event needs no patch, and the same permission.
 */
static struct perfmon_event stand_in_for(const struct perfmon_event *event)
{
	struct perfmon_event dummy = *event;

	if (event->class == PERFMON_EVENT_HARDWARE || event->class == PERFMON_EVENT_CLOCK ||
	    event->class == PERFMON_EVENT_SIMULATED ||
	    (event->class == PERFMON_EVENT_INTERRUPTS &&
	     perfmon_sysfs_tracepoint(interrupt_tracepoints[0]) < 0))
		return dummy;
	dummy.class =
		event->class == PERFMON_EVENT_SWITCHES ? event->class : PERFMON_EVENT_SOFTWARE;
	dummy.kernel = !perfmon_kernel_attributes(event).exclude_kernel;
	dummy.type = PERF_TYPE_SOFTWARE;
	dummy.config = PERF_COUNT_SW_DUMMY;
	return dummy;
}

static struct {
	bool is_open;
	struct perfmon_group group;
} reservation;
static __thread bool may_reserve;

void perfmon_trials_begin(void)
{
	may_reserve = true;
}

void perfmon_trials_end(void)
{
	if (reservation.is_open)
		perfmon_group_close(&reservation.group);
	may_reserve = reservation.is_open = false;
}

/* The event stays disabled, so it takes no counter. */
static int reserve_pmu(const struct perfmon_event *event, struct perfmon_error *err)
{
	struct perfmon_group_spec spec = { { event }, 1, PERFMON_READ_SYSCALL, .trial = true };

	if (!may_reserve || reservation.is_open || event->class != PERFMON_EVENT_HARDWARE)
		return 0;
	int rc = perfmon_group_open(&reservation.group, &spec, PERFMON_THIS_THREAD, err);

	reservation.is_open = !rc;
	return rc;
}

int perfmon_group_try(const struct perfmon_group_spec *spec, struct perfmon_error *err)
{
	struct perfmon_event stand_ins[PERFMON_MAX_GROUP_EVENTS];
	struct perfmon_group_spec pinned = *spec;
	struct perfmon_counts totals;
	struct perfmon_group group;

	/* Pinned, so that another profiler's turn on the PMU is not taken for a shortage. */
	pinned.pinned = pinned.trial = true;
	for (size_t i = 0; i < spec->count; i++) {
		stand_ins[i] = stand_in_for(spec->events[i]);
		pinned.events[i] = &stand_ins[i];
	}
	int rc = perfmon_group_open(&group, &pinned, PERFMON_THIS_THREAD, err);

	if (rc)
		return rc;
	rc = reserve_pmu(spec->events[0], err);
	if (!rc && spec->events[0]->class == PERFMON_EVENT_HARDWARE) {
		perfmon_group_switch(&group, true);
		if (!perfmon_group_counts(&group, &totals) || !totals.running)
			rc = perfmon_fail(
				err, -ENOSPC,
				"cannot count %s: too few counters are free; stop other profilers, "
				"or free the NMI watchdog's with `sysctl kernel.nmi_watchdog=0`",
				spec->events[spec->count - 1]->name);
	}
	perfmon_group_close(&group);
	return rc;
}

int perfmon_user_reads_work(const struct perfmon_event *event, struct perfmon_error *err)
{
	struct perfmon_group_spec spec = { { event }, 1, PERFMON_READ_COUNTERS, .pinned = true };
	struct perfmon_group group;

	int rc = perfmon_group_open(&group, &spec, PERFMON_THIS_THREAD, err);

	if (rc)
		return rc;
	perfmon_group_switch(&group, true);
	bool allowed = group.counters[0].page->cap_user_rdpmc && group.counters[0].page->index;

	perfmon_group_close(&group);
	return allowed;
}
