#include "base/system.h"

#include "base/text.h"

#include <stdlib.h>
#include <string.h>

static struct {
	const char *name;
	char *value, *own; /* the second is what the program was started with */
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

		variables[i].value = variables[i].own = value ? strdup(value) : NULL;
	}
	PERFMON_RELEASE(copied, true);
}

void perfmon_environment_override(const char *assignments)
{
	perfmon_environment_copy();
	for (size_t i = 0; i < PERFMON_COUNT_OF(variables); i++) {
		size_t length = strlen(variables[i].name);
		const char *found = assignments;

		while (*found &&
		       (strncmp(found, variables[i].name, length) != 0 || found[length] != '='))
			found += strlen(found) + 1;
		if (variables[i].value != variables[i].own)
			free(variables[i].value);
		if (*found)
			variables[i].value = found[length + 1] ? strdup(found + length + 1) : NULL;
		else
			variables[i].value = variables[i].own;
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
