#include "base/system.h"

#include "base/text.h"

#include <stdlib.h>
#include <string.h>

static struct {
	const char *name;
	char *value;
} variables[] = {
	{ "PERFMON_RUN_DIR" },	       { "PERFMON_GROUP" },
	{ "PERFMON_BUNDLE_DIR" },      { "PERFMON_CPU" },
	{ "PERFMON_SYSFS" },	       { "PERFMON_SIMULATE_DIR" },
	{ "PERFMON_SIMULATE_CACHES" }, { "PERFMON_MONITOR" },
};
static bool copied;

void perfmon_environment_copy(void)
{
	for (size_t i = 0; i < PERFMON_COUNT_OF(variables) && !copied; i++) {
		const char *value = perfmon_getenv(variables[i].name);

		variables[i].value = value ? strdup(value) : NULL;
	}
	PERFMON_RELEASE(copied, true);
}

void perfmon_environment_set(const char *assignment)
{
	size_t length = strcspn(assignment, "=");

	perfmon_environment_copy();
	for (size_t i = 0; i < PERFMON_COUNT_OF(variables) && assignment[length]; i++) {
		if (strncmp(variables[i].name, assignment, length) != 0 ||
		    variables[i].name[length])
			continue;
		free(variables[i].value);
		variables[i].value =
			assignment[length + 1] ? strdup(assignment + length + 1) : NULL;
	}
}

const char *perfmon_getenv(const char *name)
{
	for (size_t i = 0; PERFMON_ACQUIRE(copied) && i < PERFMON_COUNT_OF(variables); i++)
		if (!strcmp(variables[i].name, name))
			return variables[i].value;
	const char *value = secure_getenv(name);

	return value && *value ? value : NULL;
}

const char *perfmon_monitor_line(struct perfmon_arena *arena)
{
	char value[256];

	perfmon_copy_text(value, sizeof(value), perfmon_getenv("PERFMON_MONITOR") ?: "");
	const char *wish = perfmon_trim(value);

	if (!*wish || perfmon_list_has("0 no off false", wish))
		return NULL;
	return perfmon_arena_printf(arena, "perfmon monitor start %s",
				    perfmon_list_has("1 yes on true", wish) ? "" : wish);
}
