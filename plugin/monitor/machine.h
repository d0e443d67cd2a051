/* What /proc and /sys say of the machine around the workers. */
#pragma once

#include "base/arena.h"
#include "base/system.h"

/* These are -1, or false, where the kernel does not say. */
int perfmon_numa_node_of(int cpu);
bool perfmon_siblings_of(int cpu, cpu_set_t *siblings);
bool perfmon_governor_of(int cpu, char *name, size_t size);

/* A task or an interrupt that has used a CPU. */
struct perfmon_neighbour {
	int cpu;
	const char *name;
	double weight; /* of a task, its share of a CPU over its life; of an interrupt, its rate */
};

struct perfmon_neighbours {
	struct perfmon_neighbour *all; /* the heaviest first; free it */
	size_t count;
};

/* The tasks that last ran on one of `cpus`, but for those of this process that `ignores` accepts.
 */
struct perfmon_neighbours perfmon_tasks_on(const cpu_set_t *cpus, bool (*ignores)(pid_t tid),
					   struct perfmon_arena *arena);

/* The interrupts of devices that are sent to one of `cpus`, with their mean rate there since boot.
 */
struct perfmon_neighbours perfmon_interrupts_on(const cpu_set_t *cpus, struct perfmon_arena *arena);

/* The tightest limit on CPU time among the cgroups above this process. */
struct perfmon_quota {
	double cpus; /* infinite if there is none */
	long throttled_periods;
	char folder[512];
};

struct perfmon_quota perfmon_cpu_quota(void);
