/* From the vendors' identifiers to our names. */
#include "base/system.h"
#include "pmu/cpu.h"

#include <stdio.h>
#ifdef __x86_64__
#include <cpuid.h>
#endif

/* The first match wins. */
static const struct {
	bool intel;
	uint8_t family, first, last;
	const char *name;
} x86_models[] = {
	{ true, 6, 0x55, 0x55, "skx" },	     { true, 6, 0x4e, 0x4e, "skl" },
	{ true, 6, 0x5e, 0x5e, "skl" },	     { true, 6, 0x8e, 0x8e, "skl" },
	{ true, 6, 0x9e, 0x9e, "skl" },	     { true, 6, 0xa5, 0xa6, "skl" },
	{ true, 6, 0x6a, 0x6c, "icx" },	     { true, 6, 0x7d, 0x7e, "icl" },
	{ true, 6, 0x8c, 0x8d, "icl" },	     { true, 6, 0xa7, 0xa7, "icl" },
	{ true, 6, 0x8f, 0x8f, "spr" },	     { true, 6, 0xcf, 0xcf, "emr" },
	{ true, 6, 0xad, 0xae, "gnr" },	     { true, 6, 0x86, 0x86, "snr" },
	{ true, 6, 0x96, 0x96, "snr" },	     { true, 6, 0x9c, 0x9c, "snr" },
	{ true, 6, 0xbe, 0xbe, "grt" },	     { true, 6, 0xaf, 0xaf, "srf" },
	{ true, 6, 0xb6, 0xb6, "srf" },	     { true, 6, 0x97, 0x97, "adl" },
	{ true, 6, 0x9a, 0x9a, "adl" },	     { true, 6, 0xb7, 0xb7, "adl" },
	{ true, 6, 0xba, 0xba, "adl" },	     { true, 6, 0xbf, 0xbf, "adl" },
	{ true, 6, 0xaa, 0xac, "mtl" },	     { true, 6, 0xb5, 0xb5, "mtl" },
	{ true, 6, 0x3d, 0x3d, "bdx" },	     { true, 6, 0x47, 0x47, "bdx" },
	{ true, 6, 0x4f, 0x4f, "bdx" },	     { true, 6, 0x56, 0x56, "bdx" },
	{ true, 6, 0x5c, 0x5c, "glm" },	     { true, 6, 0x5f, 0x5f, "glm" },
	{ true, 6, 0xdd, 0xdd, "cwf" },	     { false, 0x17, 0x00, 0x2f, "zen1" },
	{ false, 0x17, 0x30, 0xff, "zen2" }, { false, 0x19, 0x00, 0x0f, "zen3" },
	{ false, 0x19, 0x20, 0x2f, "zen3" }, { false, 0x19, 0x40, 0x5f, "zen3" },
	{ false, 0x19, 0x00, 0xff, "zen4" }, { false, 0x1a, 0x00, 0x4f, "zen5" },
	{ false, 0x1a, 0x60, 0x7f, "zen5" }, { false, 0x1a, 0x00, 0xff, "zen6" },
};

/* By MIDR, without its variant, architecture and revision. */
static const struct {
	uint32_t midr;
	const char *name;
} arm_models[] = {
	{ 0x4100d080, "cortex-a72" },  { 0x4100d410, "cortex-a78" },
	{ 0x4100d4b0, "cortex-a78" },  { 0x4100d420, "cortex-a78ae" },
	{ 0x4100d0c0, "neoverse-n1" }, { 0x4100d490, "neoverse-n2" },
	{ 0x4100d8e0, "neoverse-n3" }, { 0x4100d400, "neoverse-v1" },
	{ 0x4100d4f0, "neoverse-v2" }, { 0x4100d830, "neoverse-v3" },
	{ 0x4100d840, "neoverse-v3" }, { 0xc000ac30, "ampereone" },
	{ 0xc000ac40, "ampereone" },   { 0x6d00d490, "neoverse-n2+early" }, /* Cobalt 100 */
};

const char *perfmon_cpu_name_x86(bool intel, unsigned family, unsigned model, unsigned stepping)
{
	if (intel && family == 6 && model == 0x55 && stepping >= 5)
		return "clx";
	for (size_t i = 0; i < PERFMON_COUNT_OF(x86_models); i++)
		if (x86_models[i].intel == intel && x86_models[i].family == family &&
		    model >= x86_models[i].first && model <= x86_models[i].last)
			return x86_models[i].name;
	return "generic";
}

const char *perfmon_cpu_name_arm(uint64_t midr)
{
	unsigned variant = midr >> 20 & 0xf, revision = midr & 0xf;

	midr &= 0xff00fff0;
	/* Before r0p3, N2's slot stall events count a slot too many each cycle. */
	if (midr == 0x4100d490 && !variant && revision < 3)
		return "neoverse-n2+early";
	for (size_t i = 0; i < PERFMON_COUNT_OF(arm_models); i++)
		if (arm_models[i].midr == midr)
			return arm_models[i].name;
	return "armv8";
}

const char *perfmon_cpu_detect(char *identifier, size_t size)
{
#ifdef __x86_64__
	unsigned unused, vendor[3] = { 0 }, signature = 0;

	__get_cpuid(0, &unused, &vendor[0], &vendor[2], &vendor[1]);
	__get_cpuid(1, &signature, &unused, &unused, &unused);
	unsigned family = (signature >> 8 & 0xf) + (signature >> 20 & 0xff),
		 model = (signature >> 4 & 0xf) | (signature >> 12 & 0xf0),
		 stepping = signature & 0xf;

	snprintf(identifier, size, "%.12s-%u-%X-%X", (const char *)vendor, family, model, stepping);
	if (vendor[0] != signature_INTEL_ebx && vendor[0] != signature_AMD_ebx)
		return "generic";
	return perfmon_cpu_name_x86(vendor[0] == signature_INTEL_ebx, family, model, stepping);
#else
	unsigned long midr = (unsigned long)perfmon_read_number(
		0, "%s/devices/system/cpu/cpu0/regs/identification/midr_el1", perfmon_sysfs());

	snprintf(identifier, size, "MIDR-%#lx", midr);
	return perfmon_cpu_name_arm(midr);
#endif
}
