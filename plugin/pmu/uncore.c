#include "pmu/uncore.h"

#include "base/text.h"

#include <stdlib.h>
#include <string.h>

enum {
	DONE = 1
};

/* The PMU's cpumask has a CPU for each socket, die or cache that it counts for. */
static int each_cpu(struct perfmon_unit unit, bool numbered, perfmon_unit_fn *found, void *context,
		    struct perfmon_error *err)
{
	unsigned sockets[CPU_SETSIZE], count = 0;
	cpu_set_t cpus;
	int rc = 0;

	if (!perfmon_sysfs_pmu_cpus(unit.pmu, "cpumask", &cpus))
		return perfmon_fail(err, -ENODEV,
				    "%s is neither the cores' PMU nor an uncore PMU, and perfmon "
				    "counts only on those",
				    unit.pmu);
	for (; unit.cpu < CPU_SETSIZE && !rc; unit.cpu++) {
		if (!CPU_ISSET(unit.cpu, &cpus))
			continue;
		long socket = perfmon_sysfs_socket(unit.cpu);
		unsigned earlier = 0;

		unit.socket = socket < 0 ? count : (unsigned)socket;
		for (unsigned i = 0; i < count; i++)
			earlier += sockets[i] == unit.socket;
		sockets[count++] = unit.socket;
		*(numbered ? &unit.die : &unit.instance) = earlier;
		rc = found(context, &unit, err);
	}
	return rc;
}

int perfmon_uncore_units(const struct perfmon_event *event, perfmon_unit_fn *found, void *context,
			 struct perfmon_error *err)
{
	char instances[PERFMON_MAX_PMU_INSTANCES][PERFMON_PMU_NAME_SIZE];
	struct perfmon_unit unit = { 0 };

	perfmon_copy_text(unit.family,
			  PERFMON_MIN(sizeof(unit.family), strcspn(event->name, "/") + 1),
			  event->name);
	size_t count = perfmon_sysfs_pmu_instances(unit.family, instances);
	int rc = count ? 0 : perfmon_sysfs_check_pmu(unit.family, err);

	for (size_t i = 0; i < count && !rc; i++) {
		const char *suffix = instances[i] + strlen(unit.family);

		unit.instance = *suffix ? (unsigned)strtoul(suffix + 1, NULL, 10) : 0;
		perfmon_copy_text(unit.pmu, sizeof(unit.pmu), instances[i]);
		rc = each_cpu(unit, *suffix, found, context, err);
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

	perfmon_copy_text(bare, strcspn(terms, "/") + 1, terms);
	int rc = perfmon_sysfs_encode(unit->pmu, bare, encoded.configs, err);

	if (rc)
		return rc;
	encoded.type = (uint32_t)perfmon_sysfs_pmu_type(unit->pmu);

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
