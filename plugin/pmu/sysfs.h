/* What the kernel publishes about PMUs. PERFMON_SYSFS names another root than /sys. */
#pragma once

#include "base/error.h"

#include <sched.h>

const char *perfmon_sysfs(void);

/* The number to open a PMU's events with, or -1 if there is no such PMU. */
long perfmon_sysfs_pmu_type(const char *pmu);
bool perfmon_sysfs_pmu_cpus(const char *pmu, const char *file, cpu_set_t *cpus);
bool perfmon_sysfs_online_cpus(cpu_set_t *cpus);

/* The instances of a PMU, NAME or NAME_<number>, in order. Returns how many there are. */
enum {
	PERFMON_MAX_PMU_INSTANCES = 64,
	PERFMON_PMU_NAME_SIZE = 48
};
size_t perfmon_sysfs_pmu_instances(const char *name, char instances[][PERFMON_PMU_NAME_SIZE]);

/* Turns "event=0x4,umask=0x3", or an event that the PMU names, into config and config1. */
int perfmon_sysfs_encode(const char *pmu, const char *terms, uint64_t config[2],
			 struct perfmon_error *err);

/* The id of a tracepoint such as "irq/irq_handler_entry", or -1. */
long perfmon_sysfs_tracepoint(const char *name);
