#include "pmu/sysfs.h"

#include "base/system.h"
#include "base/text.h"

#include <dirent.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define DEVICES "%s/bus/event_source/devices"

const char *perfmon_sysfs(void)
{
	return perfmon_getenv("PERFMON_SYSFS") ?: "/sys";
}

long perfmon_sysfs_pmu_type(const char *pmu)
{
	return perfmon_read_number(-1, DEVICES "/%s/type", perfmon_sysfs(), pmu);
}

/* Takes the next range off a list such as "0-3,8". */
static bool next_range(const char **list, unsigned long *first, unsigned long *last)
{
	char *end;

	*last = *first = strtoul(*list, &end, 10);
	if (end == *list)
		return false;
	if (*end == '-')
		*last = strtoul(end + 1, &end, 10);
	*list = end + (*end == ',');
	return true;
}

static bool parse_cpus(const char *list, cpu_set_t *cpus)
{
	CPU_ZERO(cpus);
	for (unsigned long cpu, last; next_range(&list, &cpu, &last);)
		for (; cpu <= last && cpu < CPU_SETSIZE; cpu++)
			CPU_SET(cpu, cpus);
	return CPU_COUNT(cpus);
}

bool perfmon_sysfs_pmu_cpus(const char *pmu, const char *file, cpu_set_t *cpus)
{
	char list[1024] = "";

	perfmon_read_line(list, sizeof(list), DEVICES "/%s/%s", perfmon_sysfs(), pmu, file);
	return parse_cpus(list, cpus);
}

bool perfmon_sysfs_online_cpus(cpu_set_t *cpus)
{
	char list[1024] = "";

	perfmon_read_line(list, sizeof(list), "%s/devices/system/cpu/online", perfmon_sysfs());
	return parse_cpus(list, cpus);
}

static int compare_names(const void *a, const void *b)
{
	return strverscmp(a, b);
}

size_t perfmon_sysfs_pmu_instances(const char *name, char instances[][PERFMON_PMU_NAME_SIZE])
{
	size_t count = 0, length = strlen(name);
	char path[PATH_MAX];

	snprintf(path, sizeof(path), DEVICES, perfmon_sysfs());
	DIR *devices = opendir(path);

	if (!devices)
		return 0;
	for (struct dirent *entry;
	     count < PERFMON_MAX_PMU_INSTANCES && (entry = readdir(devices));) {
		if (strncmp(entry->d_name, name, length) != 0)
			continue;
		const char *rest = entry->d_name + length;

		/* Digits only: uncore_imc_free_running_0 counts the same traffic again. */
		if (!*rest ||
		    (*rest == '_' && rest[1] && !rest[1 + strspn(rest + 1, "0123456789")]))
			perfmon_copy_text(instances[count++], PERFMON_PMU_NAME_SIZE, entry->d_name);
	}
	closedir(devices);
	qsort(instances, count, PERFMON_PMU_NAME_SIZE, compare_names);
	return count;
}

/* Spreads a value over the bits that the PMU's format file gives, such as "config:0-7,32-35". */
static int place_term(const char *pmu, char *term, uint64_t config[2], struct perfmon_error *err)
{
	const char *name = perfmon_trim(strsep(&term, "="));
	char format[128], *end = "";
	uint64_t value = term ? strtoull(perfmon_trim(term), &end, 0) : 1;

	if (!perfmon_read_line(format, sizeof(format), DEVICES "/%s/format/%s", perfmon_sysfs(),
			       pmu, name))
		return perfmon_fail(err, -ENODEV, "the kernel's %s PMU has no field or event '%s'",
				    pmu, name);
	uint64_t *word = &config[!strncmp(format, "config1:", 8)];
	const char *bits = strchrnul(format, ':');

	bits += *bits == ':';
	for (unsigned long bit, last; next_range(&bits, &bit, &last);)
		for (; bit <= last && bit < 64; bit++, value >>= 1)
			*word |= (value & 1) << bit;
	if (value || *end)
		return perfmon_fail(err, -EINVAL, "'%s' is no value for the field '%s' (%s) of %s",
				    term ? term : "", name, format, pmu);
	return 0;
}

int perfmon_sysfs_encode(const char *pmu, const char *terms, uint64_t config[2],
			 struct perfmon_error *err)
{
	char copy[256], *rest = copy;
	int rc = 0;

	config[0] = config[1] = 0;
	if (!perfmon_read_line(copy, sizeof(copy), DEVICES "/%s/events/%s", perfmon_sysfs(), pmu,
			       terms))
		perfmon_copy_text(copy, sizeof(copy), terms);
	while (rest && !rc)
		rc = place_term(pmu, strsep(&rest, ","), config, err);
	return rc;
}

long perfmon_sysfs_tracepoint(const char *name)
{
	return perfmon_read_number(-1, "%s/kernel/tracing/events/%s/id", perfmon_sysfs(), name);
}
