/* One sample of a thread or a CPU, on demand. In between, the event is off and interrupts nobody.
 */
#pragma once

#include "pmu/kernel.h"

struct perfmon_one_shot {
	struct perf_event_mmap_page *page; /* NULL unless it is open */
	int fd;
	uint64_t id;
	bool is_armed;
	bool has_credit; /* the kernel still owes the sample that was last asked for */
};

struct perfmon_shot {
	pid_t pid, tid;
	bool in_kernel, in_syscall;
	uintptr_t address; /* in user space, also if the sample fell in the kernel */
};

/* It also samples the kernel, where that is allowed. */
int perfmon_one_shot_open(struct perfmon_one_shot *sampler, struct perfmon_event_target target,
			  struct perfmon_error *err);
void perfmon_one_shot_close(struct perfmon_one_shot *sampler);

/* The sample comes once the target has run for 20 microseconds more. */
void perfmon_one_shot_arm(struct perfmon_one_shot *sampler);

/* False if it has not come yet. */
bool perfmon_one_shot_take(struct perfmon_one_shot *sampler, struct perfmon_shot *shot);

/* Gives up on it. */
void perfmon_one_shot_disarm(struct perfmon_one_shot *sampler);
