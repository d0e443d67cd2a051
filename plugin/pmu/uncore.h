/* Events of PMUs outside the cores, written "pmu/terms/". They count for a whole socket. */
#pragma once

#include "pmu/group.h"
#include "pmu/sysfs.h"

/* One instance of a PMU, as seen from one socket. */
struct perfmon_unit {
	char family[PERFMON_PMU_NAME_SIZE],
		pmu[PERFMON_PMU_NAME_SIZE]; /* uncore_imc, uncore_imc_2 */
	unsigned instance, socket;
	unsigned die; /* where a numbered instance has several CPUs in one socket */
	int cpu;
};

typedef int perfmon_unit_fn(void *context, const struct perfmon_unit *unit,
			    struct perfmon_error *err);

/* Calls `found` for each unit that can count `event`, until one call returns non-zero. */
int perfmon_uncore_units(const struct perfmon_event *event, perfmon_unit_fn *found, void *context,
			 struct perfmon_error *err);

bool perfmon_unit_counts(const struct perfmon_unit *unit, const struct perfmon_event *event);
int perfmon_uncore_open(struct perfmon_group *group, const struct perfmon_event *event,
			const struct perfmon_unit *unit, struct perfmon_error *err);

/* Whether the event opens on its first unit. */
int perfmon_uncore_try(const struct perfmon_event *event, struct perfmon_error *err);
