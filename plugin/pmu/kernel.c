#include "pmu/kernel.h"

#include "base/system.h"

#include <limits.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#ifdef __x86_64__
const char perfmon_user_reads_remedy[] = "echo 1 > /sys/bus/event_source/devices/cpu/rdpmc";
#else
const char perfmon_user_reads_remedy[] = "sysctl kernel.perf_user_access=1";
#endif

struct perf_event_attr perfmon_kernel_attributes(const struct perfmon_event *event)
{
	/* These happen in the kernel by nature, and uncore PMUs refuse any exclusion. */
	bool everywhere =
		event->class == PERFMON_EVENT_UNCORE || event->class == PERFMON_EVENT_SWITCHES ||
		event->class == PERFMON_EVENT_INTERRUPTS || event->type == PERF_TYPE_TRACEPOINT ||
		(event->type == PERF_TYPE_SOFTWARE &&
		 event->config == PERF_COUNT_SW_CPU_MIGRATIONS);

	return (struct perf_event_attr){
		.size = sizeof(struct perf_event_attr),
		.type = event->type,
		.config = event->config,
		.config1 = event->config1,
		.config2 = event->config2,
		.exclude_user = !everywhere && !event->user,
		.exclude_kernel = !everywhere && !event->kernel,
		.exclude_hv = !everywhere,
		.read_format = PERF_FORMAT_GROUP | PERF_FORMAT_TOTAL_TIME_ENABLED |
			       PERF_FORMAT_TOTAL_TIME_RUNNING,
	};
}

int perfmon_kernel_paranoia(void)
{
	return (int)perfmon_read_number(INT_MAX, "/proc/sys/kernel/perf_event_paranoid");
}

static int explain_denial(const char *name, const struct perf_event_attr *attr,
			  struct perfmon_event_target target, struct perfmon_error *err)
{
	int needed = target.tid < 0 ? 0 : attr->exclude_kernel ? 2 : 1;
	int paranoia = perfmon_kernel_paranoia();

	if (paranoia > needed && paranoia != INT_MAX)
		return perfmon_fail(err, -EACCES,
				    "cannot count %s: kernel.perf_event_paranoid is %d; run "
				    "`sysctl kernel.perf_event_paranoid=%d`",
				    name, paranoia, needed);
	return perfmon_fail(
		err, -EACCES,
		"cannot count %s: perf_event_open is denied although kernel.perf_event_paranoid "
		"allows it; in a container add the PERFMON capability (`docker run --cap-add "
		"PERFMON`), and measure only your own processes",
		name);
}

static int explain_absence(const char *name, struct perfmon_error *err)
{
	struct perf_event_attr any = perfmon_kernel_attributes(&(struct perfmon_event){
		.type = PERF_TYPE_HARDWARE, .config = PERF_COUNT_HW_INSTRUCTIONS, .user = true });
	int fd = (int)syscall(SYS_perf_event_open, &any, 0, -1, -1, PERF_FLAG_FD_CLOEXEC);

	if (fd < 0)
		return perfmon_fail(err, -ENODEV,
				    "this machine has no PMU, as is usual in a VM; use bare metal, "
				    "a VM with a virtual PMU, or bundle `clocks`");
	close(fd);
	return perfmon_fail(
		err, -ENODEV,
		"this CPU's PMU does not count %s that way; `show perfmon events` lists others",
		name);
}

int perfmon_kernel_open(const char *name, struct perf_event_attr *attr,
			struct perfmon_event_target target, int leader, struct perfmon_error *err)
{
	if (leader < 0 && perfmon_seccomp_kills(PERFMON_PERF_EVENT_OPEN))
		return perfmon_fail(err, -EACCES,
				    "cannot count %s: a seccomp filter would kill this process for "
				    "calling perf_event_open; allow that call (in systemd, "
				    "`SystemCallFilter=perf_event_open`), or use bundle `clocks`",
				    name);
	int fd = (int)syscall(SYS_perf_event_open, attr, target.tid, target.cpu, leader,
			      PERF_FLAG_FD_CLOEXEC);
	int cause = errno;

	if (fd >= 0)
		return fd;
	if (cause == EACCES || cause == EPERM)
		return explain_denial(name, attr, target, err);
	if (cause == ENOENT || cause == ENODEV || cause == EOPNOTSUPP)
		return explain_absence(name, err);
	if (cause == ENOSYS)
		return perfmon_fail(err, -ENODEV,
				    "cannot count %s: this kernel or sandbox has no "
				    "perf_event_open; bundle `clocks` works without it",
				    name);
	if (cause == EMFILE || cause == ENFILE)
		return perfmon_fail(err, -cause,
				    "cannot count %s: %s; each event of each thread takes one, so "
				    "raise `ulimit -n`",
				    name, strerror(cause));
	if (leader >= 0 && (cause == EINVAL || cause == ENOSPC))
		return perfmon_fail(
			err, -ENOSPC,
			"cannot count %s: too few counters for its group; use fewer events", name);
	if (cause == EINVAL)
		return perfmon_fail(err, -ENODEV,
				    "cannot count %s: the kernel rejects it on this CPU (%s); "
				    "check the event and PERFMON_CPU",
				    name, strerror(cause));
	return perfmon_fail(err, -cause, "cannot count %s: perf_event_open: %s", name,
			    strerror(cause));
}

uint64_t perfmon_kernel_id(int fd)
{
	uint64_t id = 0;

	return ioctl(fd, PERF_EVENT_IOC_ID, &id) ? UINT64_MAX : id;
}

static size_t mapping_size(size_t ring_pages)
{
	return (1 + ring_pages) * (size_t)sysconf(_SC_PAGESIZE);
}

struct perf_event_mmap_page *perfmon_kernel_map(int fd, size_t ring_pages, bool writable,
						struct perfmon_error *err)
{
	struct perf_event_mmap_page *page =
		mmap(NULL, mapping_size(ring_pages), PROT_READ | (writable ? PROT_WRITE : 0),
		     MAP_SHARED, fd, 0);

	if (page == MAP_FAILED) {
		perfmon_error_set(err, -errno,
				  "cannot map a counter's page: %m; raise "
				  "kernel.perf_event_mlock_kb or `ulimit -l`");
		return NULL;
	}
	/* Take the page fault here, so that no worker does. */
	(void)*(volatile uint32_t *)&page->lock;
	return page;
}

void perfmon_kernel_unmap(struct perf_event_mmap_page *page, size_t ring_pages)
{
	if (page)
		munmap(page, mapping_size(ring_pages));
}
