#include "pmu/uncore.h"

#include "base/text.h"

#include <stdlib.h>
#include <string.h>

enum {
	DONE = 1
};

int perfmon_uncore_units(const struct perfmon_event *event, perfmon_unit_fn *found, void *context,
			 struct perfmon_error *err)
{
	char pmu[PERFMON_PMU_NAME_SIZE],
		instances[PERFMON_MAX_PMU_INSTANCES][PERFMON_PMU_NAME_SIZE];
	int rc = 0;

	perfmon_copy_text(pmu, PERFMON_MIN(sizeof(pmu), strcspn(event->name, "/") + 1),
			  event->name);
	size_t count = perfmon_sysfs_pmu_instances(pmu, instances);

	if (!count)
		return perfmon_fail(
			err, -ENODEV,
			"the kernel has no %s PMU; VMs have none, and new CPUs need a new kernel",
			pmu);
	for (size_t i = 0; i < count && !rc; i++) {
		const char *suffix = instances[i] + strlen(pmu);
		struct perfmon_unit unit = {
			.instance = *suffix ? (unsigned)strtoul(suffix + 1, NULL, 10) : 0
		};
		cpu_set_t cpus;

		perfmon_copy_text(unit.family, sizeof(unit.family), pmu);
		perfmon_copy_text(unit.pmu, sizeof(unit.pmu), instances[i]);
		if (!perfmon_sysfs_pmu_cpus(unit.pmu, "cpumask", &cpus))
			return perfmon_fail(
				err, -ENODEV,
				"%s is not an uncore PMU; name a core event without slashes",
				unit.pmu);
		for (; unit.cpu < CPU_SETSIZE && !rc; unit.cpu++) {
			if (!CPU_ISSET(unit.cpu, &cpus))
				continue;
			rc = found(context, &unit, err);
			unit.socket++;
		}
	}
	return rc;
}

bool perfmon_unit_counts(const struct perfmon_unit *unit, const struct perfmon_event *event)
{
	size_t length = strlen(unit->family);

	return !strncmp(event->name, unit->family, length) && event->name[length] == '/';
}

int perfmon_uncore_open(struct perfmon_group *group, const struct perfmon_event *event,
			const struct perfmon_unit *unit, struct perfmon_error *err)
{
	struct perfmon_event encoded = *event;
	struct perfmon_group_spec spec = { .events = { &encoded },
					   .count = 1,
					   .method = PERFMON_READ_SYSCALL };
	const char *terms = event->name + strcspn(event->name, "/") + 1;
	char bare[sizeof(event->name)];
	uint64_t config[2];

	perfmon_copy_text(bare, strcspn(terms, "/") + 1, terms);
	int rc = perfmon_sysfs_encode(unit->pmu, bare, config, err);

	if (rc)
		return rc;
	encoded.type = (uint32_t)perfmon_sysfs_pmu_type(unit->pmu);
	encoded.config = config[0];
	encoded.config1 = config[1];
	return perfmon_group_open(group, &spec, (struct perfmon_event_target){ -1, unit->cpu },
				  err);
}

static int try_unit(void *event, const struct perfmon_unit *unit, struct perfmon_error *err)
{
	struct perfmon_group group;
	int rc = perfmon_uncore_open(&group, event, unit, err);

	if (rc)
		return rc;
	perfmon_group_close(&group);
	return DONE;
}

int perfmon_uncore_try(const struct perfmon_event *event, struct perfmon_error *err)
{
	int rc = perfmon_uncore_units(event, try_unit, (void *)event, err);

	return rc == DONE ? 0 : rc;
}
