#include "hosts/dpdk/abi/layouts.h"

#include <stdio.h>
#include <string.h>

#define NEWEST_KNOWN PERFMON_RELEASE_OF(26, 7)

/* The compiler gave these for each release's headers. */
/* clang-format off */
static const struct perfmon_dpdk_layout layouts[] = {
	/* The columns are the fields of struct perfmon_dpdk_layout, in their order. */
	{ PERFMON_RELEASE_OF(21, 11), 32, 40,  0, 24, 6976,  36, 104, 208, 24,   0, 74, false, false },
	{ PERFMON_RELEASE_OF(22, 11), 32, 40,  0, 24, 6144,  36, 104, 208, 24, 136, 90, false, true },
	{ PERFMON_RELEASE_OF(23, 3),  32, 40,  0, 24, 6144,  36, 184, 208, 24, 136, 90, false, true },
	{ PERFMON_RELEASE_OF(23, 7),  32, 40,  0, 24, 6144, 144, 296, 208, 24, 136, 90, true,  true },
	{ PERFMON_RELEASE_OF(23, 11), 36, 48, 16,  0, 6144, 144, 296, 208, 24, 136, 90, true,  true },
	{ PERFMON_RELEASE_OF(24, 11), 36, 48, 16,  0, 6144, 144, 296, 336, 24, 136, 90, true,  true },
	{ PERFMON_RELEASE_OF(26, 7),  36, 48, 16,  0, 6144, 144, 296, 336, 32, 168, 90, true,  true },
};
/* clang-format on */

void perfmon_release_name(uint32_t release, char *name, size_t size)
{
	snprintf(name, size, "DPDK %u.%02u.%u", release >> 24, release >> 16 & 0xff,
		 release >> 8 & 0xff);
}

bool perfmon_release_is_newer(uint32_t release)
{
	return release >> 16 > NEWEST_KNOWN >> 16;
}

const struct perfmon_dpdk_layout *perfmon_layout_of(uint32_t release, struct perfmon_error *err)
{
	char name[32];

	for (size_t i = PERFMON_COUNT_OF(layouts); i--;)
		if (release >= layouts[i].since)
			return &layouts[i];
	perfmon_release_name(release, name, sizeof(name));
	perfmon_fail(err, -ENOTSUP,
		     "the program runs %s, and perfmon needs 21.11 or later; upgrade its DPDK",
		     name);
	return NULL;
}

/*
 * The ports follow a header of one cache line, and each is a whole number of lines. On arm64 a
 * line may have 128 bytes, and a port's larger mutex may push it into one more line.
 */
struct perfmon_port_array perfmon_find_port_array(const struct perfmon_dpdk_layout *layout,
						  size_t zone_bytes)
{
	static const struct {
		size_t line, more_bytes;
	} builds[] = { { 64, 0 }, { 128, 0 }, { 64, 64 }, { 128, 64 } };

	for (size_t i = 0; i < PERFMON_COUNT_OF(builds); i++) {
		size_t line = builds[i].line;
		size_t stride =
			(layout->port_bytes + builds[i].more_bytes + line - 1) / line * line;

		if (zone_bytes % stride == line)
			return (struct perfmon_port_array){ line, stride, zone_bytes / stride };
	}
	return (struct perfmon_port_array){ 0 };
}

int perfmon_fail_layout(uint32_t release, const char *what, struct perfmon_error *err)
{
	char name[32];

	perfmon_release_name(release, name, sizeof(name));
	return perfmon_fail(
		err, -ENOTSUP,
		"the layout of %s in this build of %s is not known, so they were left alone; %s",
		what, name,
		perfmon_release_is_newer(release)
			? "upgrade perfmon"
			: "use a DPDK with its default structures, or report this one");
}

int perfmon_check_config(const struct perfmon_eal_config *config, struct perfmon_error *err)
{
	const struct perfmon_dpdk_layout *layout = perfmon_layout_of(config->release, err);

	if (!layout)
		return -ENOTSUP;
	const struct perfmon_eal_array *array =
		(const void *)((const char *)config + layout->memzones);

	if (strncmp(array->name, "memzone", sizeof(array->name)) != 0 ||
	    array->element_bytes != sizeof(struct perfmon_zone))
		return perfmon_fail_layout(config->release, "the memzones", err);
	return 0;
}
