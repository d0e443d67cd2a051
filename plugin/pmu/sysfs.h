/* What the kernel publishes about PMUs. PERFMON_SYSFS names another root than /sys. */
#pragma once

#include "base/error.h"

#include <sched.h>

const char *perfmon_sysfs(void);

/* The number to open a PMU's events with, or -1 if there is no such PMU. */
long perfmon_sysfs_pmu_type(const char *pmu);
bool perfmon_sysfs_pmu_has(const char *pmu, const char *file);
bool perfmon_sysfs_pmu_read(const char *pmu, const char *file, char *line, size_t size);
bool perfmon_sysfs_pmu_cpus(const char *pmu, const char *file, cpu_set_t *cpus);
bool perfmon_sysfs_online_cpus(cpu_set_t *cpus);

/* A CPU's socket, or -1. */
long perfmon_sysfs_socket(int cpu);

/* Calls `found` for each name in a folder of a PMU; with "" and "", for each PMU. Returns how many.
 */
size_t perfmon_sysfs_list(const char *pmu, const char *folder,
			  void (*found)(void *context, const char *name), void *context);

/* The instances of a PMU, NAME or NAME_<number>, in order. Returns how many there are. */
enum {
	PERFMON_MAX_PMU_INSTANCES = 64,
	PERFMON_PMU_NAME_SIZE = 48
};
size_t perfmon_sysfs_pmu_instances(const char *name, char instances[][PERFMON_PMU_NAME_SIZE]);

/* Reads a list such as "0-3,8". False if it has no CPU. */
bool perfmon_parse_cpus(const char *list, cpu_set_t *cpus);

/* config, config1 and config2. */
enum {
	PERFMON_CONFIG_WORDS = 3
};

/* Writes perf's terms, such as "event=0x4,umask=0x3" or an event that the PMU names, into those. */
int perfmon_sysfs_encode(const char *pmu, const char *terms, uint64_t *config,
			 struct perfmon_error *err);

/* Fails with -ENODEV, and says what to do about it, if the kernel has no instance of the PMU. */
int perfmon_sysfs_check_pmu(const char *name, struct perfmon_error *err);

/* The id of a tracepoint such as "irq/irq_handler_entry", or -1. */
long perfmon_sysfs_tracepoint(const char *name);
