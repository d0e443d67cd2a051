#include "pmu/sysfs.h"

#include "base/system.h"
#include "base/text.h"

#include <dirent.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define DEVICES "%s/bus/event_source/devices"

const char *perfmon_sysfs(void)
{
	return perfmon_getenv("PERFMON_SYSFS") ?: "/sys";
}

long perfmon_sysfs_pmu_type(const char *pmu)
{
	return perfmon_read_number(-1, DEVICES "/%s/type", perfmon_sysfs(), pmu);
}

bool perfmon_sysfs_pmu_has(const char *pmu, const char *file)
{
	char path[PATH_MAX];

	snprintf(path, sizeof(path), DEVICES "/%s/%s", perfmon_sysfs(), pmu, file);
	return !access(path, F_OK);
}

bool perfmon_sysfs_pmu_read(const char *pmu, const char *file, char *line, size_t size)
{
	return perfmon_read_line(line, size, DEVICES "/%s/%s", perfmon_sysfs(), pmu, file);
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

bool perfmon_parse_cpus(const char *list, cpu_set_t *cpus)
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

	perfmon_sysfs_pmu_read(pmu, file, list, sizeof(list));
	return perfmon_parse_cpus(list, cpus);
}

bool perfmon_sysfs_online_cpus(cpu_set_t *cpus)
{
	char list[1024] = "";

	perfmon_read_line(list, sizeof(list), "%s/devices/system/cpu/online", perfmon_sysfs());
	return perfmon_parse_cpus(list, cpus);
}

static int compare_names(const void *a, const void *b)
{
	return strverscmp(a, b);
}

long perfmon_sysfs_socket(int cpu)
{
	return perfmon_read_number(-1, "%s/devices/system/cpu/cpu%d/topology/physical_package_id",
				   perfmon_sysfs(), cpu);
}

size_t perfmon_sysfs_list(const char *pmu, const char *folder,
			  void (*found)(void *context, const char *name), void *context)
{
	char path[PATH_MAX];
	size_t count = 0;

	snprintf(path, sizeof(path), DEVICES "/%s/%s", perfmon_sysfs(), pmu, folder);
	DIR *entries = opendir(path);

	if (!entries)
		return 0;
	for (struct dirent *entry; (entry = readdir(entries));) {
		/* The names with a dot are "." and "..", and an event's scale and unit. */
		if (strchr(entry->d_name, '.'))
			continue;
		found(context, entry->d_name);
		count++;
	}
	closedir(entries);
	return count;
}

/* Without the number of an instance. uncore_imc_free_running_0 is not one of uncore_imc's. */
static size_t family_length(const char *pmu)
{
	const char *suffix = strrchr(pmu, '_');

	return suffix && suffix[1] && !suffix[1 + strspn(suffix + 1, "0123456789")]
		       ? (size_t)(suffix - pmu)
		       : strlen(pmu);
}

struct instances {
	const char *family;
	char (*names)[PERFMON_PMU_NAME_SIZE];
	size_t count;
};

static void add_instance(void *context, const char *pmu)
{
	struct instances *instances = context;
	size_t length = strlen(instances->family);

	if (instances->count < PERFMON_MAX_PMU_INSTANCES &&
	    !strncmp(pmu, instances->family, length) &&
	    (!pmu[length] || family_length(pmu) == length))
		perfmon_copy_text(instances->names[instances->count++], PERFMON_PMU_NAME_SIZE, pmu);
}

size_t perfmon_sysfs_pmu_instances(const char *name, char instances[][PERFMON_PMU_NAME_SIZE])
{
	struct instances found = { name, instances };

	perfmon_sysfs_list("", "", add_instance, &found);
	qsort(instances, found.count, PERFMON_PMU_NAME_SIZE, compare_names);
	return found.count;
}

static void suggest_name(void *suggestion, const char *name)
{
	perfmon_suggest(suggestion, name);
}

static void suggest_family(void *suggestion, const char *pmu)
{
	char family[PERFMON_PMU_NAME_SIZE];

	perfmon_copy_text(family, PERFMON_MIN(sizeof(family), family_length(pmu) + 1), pmu);
	perfmon_suggest(suggestion, family);
}

int perfmon_sysfs_check_pmu(const char *name, struct perfmon_error *err)
{
	char instances[PERFMON_MAX_PMU_INSTANCES][PERFMON_PMU_NAME_SIZE];
	struct perfmon_suggestion suggestion = { .word = name };
	const char *module = !strncmp(name, "amd_", 4)	    ? "amd-uncore"
			     : !strncmp(name, "uncore_", 7) ? "intel-uncore"
							    : NULL;

	if (perfmon_sysfs_pmu_instances(name, instances))
		return 0;
	perfmon_sysfs_list("", "", suggest_family, &suggestion);
	if (module)
		return perfmon_fail(err, -ENODEV,
				    "the kernel has no %s PMU%s try `modprobe %s`. VMs have none, "
				    "and new CPUs need a new kernel",
				    name, perfmon_suggestion_text(&suggestion, ";"), module);
	return perfmon_fail(
		err, -ENODEV, "the kernel has no %s PMU%s", name,
		perfmon_suggestion_text(&suggestion,
					"; /sys/bus/event_source/devices has those that it knows"));
}

/* Spreads a value over the bits of a format such as "config:0-7,32-35". False if it does not fit.
 */
static bool place_value(const char *bits, uint64_t value, uint64_t *word)
{
	for (unsigned long bit, last; next_range(&bits, &bit, &last);)
		for (; bit <= last && bit < 64; bit++, value >>= 1)
			*word = (*word & ~(1ULL << bit)) | (value & 1) << bit;
	return !value;
}

static int word_named(const char *name)
{
	static const char *const words[PERFMON_CONFIG_WORDS] = { "config", "config1", "config2" };

	for (int i = 0; i < PERFMON_CONFIG_WORDS; i++)
		if (!strcmp(words[i], name))
			return i;
	return -1;
}

static int fail_term(const char *pmu, const char *name, struct perfmon_error *err)
{
	struct perfmon_suggestion suggestion = { .word = name };

	perfmon_sysfs_list(pmu, "format", suggest_name, &suggestion);
	perfmon_sysfs_list(pmu, "events", suggest_name, &suggestion);
	return perfmon_fail(
		err, -ENODEV, "the kernel's %s PMU has no field or event '%s'%s", pmu, name,
		perfmon_suggestion_text(&suggestion, "; its format and events folders in "
						     "/sys/bus/event_source/devices list them"));
}

static int place_field(const char *pmu, char *term, uint64_t *config, struct perfmon_error *err)
{
	const char *name = perfmon_trim(strsep(&term, "="));
	char format[128], *bits = format, *end = "";

	/* These say how perf labels and samples an event, not what it counts. */
	if (!*name || perfmon_list_has("name metric-id period", name))
		return 0;
	if (word_named(name) >= 0)
		snprintf(format, sizeof(format), "%s:0-63", name);
	else if (!perfmon_read_line(format, sizeof(format), DEVICES "/%s/format/%s",
				    perfmon_sysfs(), pmu, name))
		return fail_term(pmu, name, err);
	uint64_t value = term ? strtoull(term = perfmon_trim(term), &end, 0) : 1;
	int word = word_named(strsep(&bits, ":"));

	if (word < 0 || !bits)
		return perfmon_fail(
			err, -ENODEV,
			"the field '%s' of %s is in %s, which perfmon cannot set; leave it out",
			name, pmu, format);
	if (*end || end == term || !place_value(bits, value, &config[word]))
		return perfmon_fail(err, -EINVAL,
				    "'%s' is no value for the field '%s' of %s, which has bits %s",
				    term ? term : "", name, pmu, bits);
	return 0;
}

int perfmon_sysfs_encode(const char *pmu, const char *terms, uint64_t *config,
			 struct perfmon_error *err)
{
	char copy[256], named[256];
	int rc = 0;

	perfmon_copy_text(copy, sizeof(copy), terms);
	for (char *rest = copy; rest && !rc;) {
		char *fields = perfmon_trim(strsep(&rest, ","));

		if (!strchr(fields, '=') &&
		    perfmon_read_line(named, sizeof(named), DEVICES "/%s/events/%s",
				      perfmon_sysfs(), pmu, fields))
			fields = named;
		while (fields && !rc)
			rc = place_field(pmu, strsep(&fields, ","), config, err);
	}
	return rc;
}

long perfmon_sysfs_tracepoint(const char *name)
{
	return perfmon_read_number(-1, "%s/kernel/tracing/events/%s/id", perfmon_sysfs(), name);
}
