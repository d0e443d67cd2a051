/* The one place that calls perf_event_open, and explains its refusals. */
#pragma once

#include "pmu/event.h"

#include <linux/perf_event.h>

/* A thread on any CPU (cpu is -1; tid 0 is the caller), or all threads on one CPU (tid is -1). */
struct perfmon_event_target {
	pid_t tid;
	int cpu;
};

#define PERFMON_THIS_THREAD ((struct perfmon_event_target){ 0, -1 })

/* The attributes for plain counting, to be adjusted before perfmon_kernel_open(). */
struct perf_event_attr perfmon_kernel_attributes(const struct perfmon_event *event);

/* A descriptor. -ENOSPC means that the event does not fit into the group of `leader`. */
int perfmon_kernel_open(const char *name, struct perf_event_attr *attr,
			struct perfmon_event_target target, int leader, struct perfmon_error *err);

/*
 * The kernel's number for an open event. A host may close all descriptors and use their numbers
 * again, so we compare this before we read or close one.
 */
uint64_t perfmon_kernel_id(int fd);

/* Maps an event's page and `ring_pages` more. A read-only ring overwrites its oldest records. */
struct perf_event_mmap_page *perfmon_kernel_map(int fd, size_t ring_pages, bool writable,
						struct perfmon_error *err);
void perfmon_kernel_unmap(struct perf_event_mmap_page *page, size_t ring_pages);

/* kernel.perf_event_paranoid, or INT_MAX if the kernel has no perf events. */
int perfmon_kernel_paranoia(void);

/* How to allow user-space reads of counters on this architecture. */
extern const char perfmon_user_reads_remedy[];
