#include "base/system.h"
#include "cli/perfmonctl/verify/verify.h"
#include "pmu/cpu.h"

#include <string.h>
#include <sys/utsname.h>
#ifdef __x86_64__
#include <cpuid.h>
#endif

/* Absent on arm64, which has no sure way to tell. */
static struct perfmon_cell hypervisor(struct perfmon_table *report)
{
#ifdef __x86_64__
	unsigned unused, features, name[4] = { 0 };

	__cpuid(1, unused, unused, features, unused);
	if (!(features >> 31))
		return perfmon_literal("none");
	__cpuid(0x40000000, unused, name[0], name[1], name[2]);
	return perfmon_text_cell(report, (const char *)name);
#else
	(void)report;
	return perfmon_absent();
#endif
}

static struct perfmon_cell line_of(struct perfmon_table *report, const char *root, const char *file)
{
	char line[128];

	return perfmon_text_cell(
		report, perfmon_read_line(line, sizeof(line), "%s/%s", root, file) ? line : NULL);
}

void describe_for_report(struct perfmon_table *report)
{
	const struct perfmon_cpu *cpu = perfmon_cpu();
	const char *pmu = perfmon_arena_printf(&report->arena, "%s/bus/event_source/devices/%s",
					       perfmon_sysfs(), cpu->cores[0].pmu);
	struct perfmon_buffer note = { 0 };
	struct utsname system = { 0 };

	uname(&system);
	const struct perfmon_property facts[] = {
		{ "version", perfmon_literal(PERFMON_VERSION) },
		{ "cpu", perfmon_text_cell(report, cpu->name) },
		{ "cpu_id", perfmon_text_cell(report, cpu->identifier) },
		{ "kernel", perfmon_text_cell(report, system.release) },
		{ "pmu_name", line_of(report, pmu, "caps/pmu_name") },
		{ "hypervisor", hypervisor(report) },
		{ "product", line_of(report, perfmon_sysfs(), "class/dmi/id/product_name") },
		{ "smt", line_of(report, perfmon_sysfs(), "devices/system/cpu/smt/active") },
		{ "nmi_watchdog", line_of(report, "/proc/sys/kernel", "nmi_watchdog") },
		{ "perf_event_paranoid",
		  line_of(report, "/proc/sys/kernel", "perf_event_paranoid") },
		{ "huge_pages",
		  line_of(report, perfmon_sysfs(), "kernel/mm/transparent_hugepage/enabled") },
	};

	for (size_t i = 0; i < PERFMON_COUNT_OF(facts); i++) {
		perfmon_table_set(report, facts[i].key, facts[i].value);
		perfmon_buffer_printf(&note, "%s%s ", i ? ", " : "", facts[i].key);
		perfmon_cell_format(&note, facts[i].value, 0);
	}
	perfmon_table_note(report, "This machine: %s.", perfmon_buffer_text(&note));
	perfmon_buffer_free(&note);
}
