#include "pmu/cpu.h"

#include "base/system.h"
#include "base/text.h"
#include "pmu/simulator.h"
#include "pmu/sysfs.h"

#include <linux/perf_event.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#ifdef __x86_64__
#include <cpuid.h>
#endif

const struct perfmon_uarch perfmon_uarchs[] = {
	{ "skx", PERFMON_SKX, "intel core skylake", "skx" },
	{ "clx", PERFMON_SKX, "intel core skylake", "clx" },
	{ "icx", PERFMON_ICX, "intel core", "icx" },
	{ "spr", PERFMON_SPR, "intel core rapids", "spr" },
	{ "emr", PERFMON_SPR, "intel core rapids", "spr" },
	{ "gnr", PERFMON_SPR, "intel core rapids", NULL },
	{ "snr", PERFMON_SNR, "intel atom", "tmt" },
	{ "grt", PERFMON_GRT, "intel atom", NULL },
	{ "srf", PERFMON_SRF, "intel atom", NULL },
	{ "zen2", PERFMON_ZEN2, "amd", "amd64_fam17h_zen2" },
	{ "zen3", PERFMON_ZEN3, "amd", "amd64_fam19h_zen3" },
	{ "zen4", PERFMON_ZEN4, "amd", "amd64_fam19h_zen4" },
	{ "zen5", PERFMON_ZEN5, "amd", NULL },
	{ "neoverse-n1", PERFMON_N1, "neoverse", "arm_n1" },
	{ "neoverse-n2", PERFMON_N2, "neoverse", "arm_n2" },
	{ "neoverse-v1", PERFMON_N2, "neoverse", "arm_v1" },
	{ "neoverse-v2", PERFMON_N2, "neoverse", "arm_v2" },
	{ "callgrind", PERFMON_CALLGRIND, "", NULL },
	{ "generic", 0, "", NULL },
	{ 0 },
};

/* Client parts, by the server cores they share. The second core is a hybrid's efficient one. */
static const struct {
	const char *name, *cores[PERFMON_MAX_CORE_TYPES], *pfm;
} clients[] = {
	{ "skl", { "skx" }, "skl" },
	{ "icl", { "icx" }, "icl" },
	{ "adl", { "spr", "grt" }, "spr" },
	{ "mtl", { "gnr", "srf" }, NULL },
};

static const char *const conditions[] = { "smt", "hybrid", "metrics", "early", "umc" };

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
	{ false, 0x17, 0x30, 0xff, "zen2" }, { false, 0x19, 0x00, 0x0f, "zen3" },
	{ false, 0x19, 0x20, 0x2f, "zen3" }, { false, 0x19, 0x40, 0x5f, "zen3" },
	{ false, 0x19, 0x00, 0xff, "zen4" }, { false, 0x1a, 0x00, 0x4f, "zen5" },
	{ false, 0x1a, 0x60, 0x7f, "zen5" },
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

	switch (midr & 0xff00fff0) {
	case 0x4100d0c0:
		return "neoverse-n1";
	case 0x4100d490: /* before r0p3, the slot stall events count a slot too many each cycle */
		return !variant && revision < 3 ? "neoverse-n2+early" : "neoverse-n2";
	case 0x4100d400:
		return "neoverse-v1";
	case 0x4100d4f0:
		return "neoverse-v2";
	default:
		return "generic";
	}
}

static const char *detect(void)
{
#ifdef __x86_64__
	unsigned eax = 0, vendor = 0, unused, signature = 0;

	__get_cpuid(0, &eax, &vendor, &unused, &unused);
	__get_cpuid(1, &signature, &unused, &unused, &unused);
	if (vendor != signature_INTEL_ebx && vendor != signature_AMD_ebx)
		return "generic";
	return perfmon_cpu_name_x86(
		vendor == signature_INTEL_ebx, (signature >> 8 & 0xf) + (signature >> 20 & 0xff),
		(signature >> 4 & 0xf) | (signature >> 12 & 0xf0), signature & 0xf);
#else
	return perfmon_cpu_name_arm((uint64_t)perfmon_read_number(
		0, "%s/devices/system/cpu/cpu0/regs/identification/midr_el1", perfmon_sysfs()));
#endif
}

static const struct perfmon_uarch *find_uarch(const char *name)
{
	for (const struct perfmon_uarch *uarch = perfmon_uarchs; name && uarch->name; uarch++)
		if (!strcasecmp(uarch->name, name))
			return uarch;
	return NULL;
}

static void add_core(struct perfmon_cpu *cpu, const struct perfmon_uarch *uarch,
		     const char *hybrid_pmu, const char *given)
{
	struct perfmon_core *core = &cpu->cores[cpu->core_count++];
	bool smt = perfmon_read_number(0, "%s/devices/system/cpu/smt/active", perfmon_sysfs());

	*core = (struct perfmon_core){
		.uarch = uarch, .pfm = uarch->pfm, .pmu_type = PERF_TYPE_RAW, .hybrid = hybrid_pmu
	};
	if (hybrid_pmu) {
		core->pmu_type = (uint32_t)perfmon_sysfs_pmu_type(hybrid_pmu);
		perfmon_sysfs_pmu_cpus(hybrid_pmu, "cpus", &core->cpus);
	}
	snprintf(core->tags, sizeof(core->tags), "%s %s%s%s%s %.30s", uarch->name, uarch->families,
		 smt ? " smt" : "", hybrid_pmu ? " hybrid" : "",
		 perfmon_sysfs_pmu_type("amd_umc_0") >= 0 ? " umc" : "", given);
	for (char *plus; (plus = strchr(core->tags, '+'));)
		*plus = ' ';
}

static int fail_unknown(const char *name, struct perfmon_error *err)
{
	struct perfmon_suggestion suggestion = { .word = name };

	for (const struct perfmon_uarch *uarch = perfmon_uarchs; uarch->name; uarch++)
		perfmon_suggest(&suggestion, uarch->name);
	return perfmon_fail(err, -EINVAL, "unknown CPU '%s'%s", name,
			    perfmon_suggestion_text(&suggestion));
}

int perfmon_cpu_describe(struct perfmon_cpu *cpu, const char *name, struct perfmon_error *err)
{
	const char *given = strchrnul(name, '+'), *pfm = NULL;
	bool hybrid =
		perfmon_sysfs_pmu_type("cpu_core") >= 0 && perfmon_sysfs_pmu_type("cpu_atom") >= 0;
	char base[32];

	*cpu = (struct perfmon_cpu){ 0 };
	perfmon_copy_text(cpu->name, sizeof(cpu->name), name);
	perfmon_copy_text(base, PERFMON_MIN(sizeof(base), (size_t)(given - name) + 1), name);
	const struct perfmon_uarch *first = find_uarch(base);
	const struct perfmon_uarch *second = first && !first->events ? first : NULL;

	for (size_t i = 0; i < PERFMON_COUNT_OF(clients); i++) {
		if (strcasecmp(clients[i].name, base) != 0)
			continue;
		first = find_uarch(clients[i].cores[0]);
		second = find_uarch(clients[i].cores[1]);
		pfm = clients[i].pfm;
	}
	if (!first)
		return fail_unknown(base, err);
	add_core(cpu, first, hybrid && second ? "cpu_core" : NULL, given);
	if (hybrid && second)
		add_core(cpu, second, "cpu_atom", given);
	if (pfm)
		cpu->cores[0].pfm = pfm;
	return 0;
}

static struct perfmon_cpu this_cpu;

static void identify(void)
{
	const char *name = perfmon_getenv("PERFMON_CPU") ?: detect();
	struct perfmon_error problem = { 0 };

	if (perfmon_cpu_describe(&this_cpu, perfmon_simulating() ? "callgrind" : name, &problem)) {
		perfmon_cpu_describe(&this_cpu, "generic", NULL);
		perfmon_error_prefix(&problem, "PERFMON_CPU: ");
		this_cpu.problem = problem;
	}
}

const struct perfmon_cpu *perfmon_cpu(void)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	pthread_once(&once, identify);
	return &this_cpu;
}

int perfmon_cpu_check_tag(const char *tag, struct perfmon_error *err)
{
	for (const struct perfmon_uarch *uarch = perfmon_uarchs; uarch->name; uarch++)
		if (!strcasecmp(uarch->name, tag) || perfmon_list_has(uarch->families, tag))
			return 0;
	for (size_t i = 0; i < PERFMON_COUNT_OF(conditions); i++)
		if (!strcasecmp(conditions[i], tag))
			return 0;
	return fail_unknown(tag, err);
}

int perfmon_cpu_core_of(pid_t tid, struct perfmon_error *err)
{
	const struct perfmon_cpu *cpu = perfmon_cpu();
	cpu_set_t allowed, common;

	if (cpu->core_count == 1)
		return 0;
	if (sched_getaffinity(tid, sizeof(allowed), &allowed))
		return perfmon_fail(err, -errno, "cannot tell where thread %d runs: %m", tid);
	for (size_t i = 0; i < cpu->core_count; i++) {
		CPU_AND(&common, &allowed, &cpu->cores[i].cpus);
		if (CPU_EQUAL(&common, &allowed))
			return (int)i;
	}
	return perfmon_fail(err, -EXDEV,
			    "the thread may run on both core types of this hybrid CPU, which count "
			    "differently; pin it to one type");
}

size_t perfmon_cpu_core_at(int cpu_number)
{
	const struct perfmon_cpu *cpu = perfmon_cpu();

	return cpu->core_count > 1 && CPU_ISSET(cpu_number, &cpu->cores[1].cpus);
}
