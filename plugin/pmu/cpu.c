#include "pmu/cpu.h"

#include "base/system.h"
#include "base/text.h"
#include "pmu/simulator.h"

#include <linux/perf_event.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

const struct perfmon_uarch perfmon_uarchs[] = {
	{ "bdx", PERFMON_BDX, "intel core", "bdw_ep" },
	{ "skx", PERFMON_SKX, "intel core skylake", "skx" },
	{ "clx", PERFMON_SKX, "intel core skylake", "clx" },
	{ "icx", PERFMON_ICX, "intel core", "icx" },
	{ "spr", PERFMON_SPR, "intel core rapids", "spr" },
	{ "emr", PERFMON_SPR, "intel core rapids", "spr" },
	{ "gnr", PERFMON_SPR, "intel core rapids", NULL },
	{ "glm", PERFMON_GLM, "intel atom", "glm" },
	{ "snr", PERFMON_SNR, "intel atom", "tmt" },
	{ "grt", PERFMON_GRT, "intel atom", NULL },
	{ "srf", PERFMON_SRF, "intel atom", NULL },
	{ "cwf", PERFMON_CWF, "intel atom", NULL },
	{ "zen1", PERFMON_ZEN1, "amd", "amd64_fam17h_zen1" },
	{ "zen2", PERFMON_ZEN2, "amd", "amd64_fam17h_zen2" },
	{ "zen3", PERFMON_ZEN3, "amd", "amd64_fam19h_zen3" },
	{ "zen4", PERFMON_ZEN4, "amd", "amd64_fam19h_zen4" },
	{ "zen5", PERFMON_ZEN5, "amd", NULL },
	{ "zen6", PERFMON_ZEN6, "amd", NULL },
	{ "neoverse-n1", PERFMON_N1, "arm neoverse", "arm_n1" },
	{ "neoverse-n2", PERFMON_N2, "arm neoverse", "arm_n2" },
	{ "neoverse-n3", PERFMON_N3, "arm neoverse", NULL },
	{ "neoverse-v1", PERFMON_N2, "arm neoverse", "arm_v1" },
	{ "neoverse-v2", PERFMON_N2, "arm neoverse", "arm_v2" },
	{ "neoverse-v3", PERFMON_V3, "arm neoverse", NULL },
	{ "cortex-a72", PERFMON_A72, "arm cortex", NULL },
	{ "cortex-a78", PERFMON_N2, "arm cortex", NULL },
	{ "cortex-a78ae", PERFMON_N2, "arm cortex", NULL, true },
	{ "ampereone", PERFMON_AMPERE, "arm", NULL },
	{ "armv8", PERFMON_ARMV8, "arm generic", NULL, true },
	{ "callgrind", PERFMON_CALLGRIND, "", NULL },
	{ "generic", 0, "", NULL, true },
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

static const struct perfmon_uarch *find_uarch(const char *name)
{
	for (const struct perfmon_uarch *uarch = perfmon_uarchs; name && uarch->name; uarch++)
		if (!strcasecmp(uarch->name, name))
			return uarch;
	return NULL;
}

static void note_arm_event(void *context, const char *name)
{
	struct perfmon_core *core = context;
	uint64_t config[PERFMON_CONFIG_WORDS] = { 0 };

	if (!perfmon_sysfs_encode(core->pmu, name, config, NULL) && !(config[0] & ~0x403fULL))
		core->unimplemented[config[0] >> 14] &= ~(1ULL << (config[0] & 63));
}

static void note_arm_pmu(void *context, const char *name)
{
	struct perfmon_core *core = context;

	if (strncmp(name, "armv", 4) != 0 || strcmp(core->pmu, "cpu") != 0)
		return;
	perfmon_copy_text(core->pmu, sizeof(core->pmu), name);
	/* The kernel opens any raw code, but lists only the common events that the core has. */
	memset(core->unimplemented, 0xff, sizeof(core->unimplemented));
	if (!perfmon_sysfs_list(core->pmu, "events", note_arm_event, core))
		memset(core->unimplemented, 0, sizeof(core->unimplemented));
}

static void add_core(struct perfmon_cpu *cpu, const struct perfmon_uarch *uarch,
		     const char *hybrid_pmu, const char *given)
{
	struct perfmon_core *core = &cpu->cores[cpu->core_count++];
	bool smt = perfmon_read_number(0, "%s/devices/system/cpu/smt/active", perfmon_sysfs());

	*core = (struct perfmon_core){
		.uarch = uarch, .pfm = uarch->pfm, .pmu_type = PERF_TYPE_RAW, .hybrid = hybrid_pmu
	};
	perfmon_copy_text(core->pmu, sizeof(core->pmu), hybrid_pmu ?: "cpu");
	perfmon_sysfs_list("", "", note_arm_pmu, core);
	/* Without the register, the kernel still opens its events, and they read zero. */
	core->has_metrics = uarch->events & (PERFMON_ICX | PERFMON_SPR) && !hybrid_pmu &&
			    (perfmon_sysfs_pmu_has("cpu", "events/topdown-retiring") ||
			     !perfmon_sysfs_pmu_has("cpu", "events"));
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
	return perfmon_fail(
		err, -EINVAL, "unknown CPU '%s'%s", name,
		perfmon_suggestion_text(&suggestion, "; docs/bundles.md lists the names"));
}

/* Intel's driver then opens any raw code, but knows no counter constraints and no core types. */
static bool kernel_lacks_cpu(void)
{
	char driver[64] = "";

	perfmon_sysfs_pmu_read("cpu", "caps/pmu_name", driver, sizeof(driver));
	return !strncmp(driver, "generic_arch", strlen("generic_arch"));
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
	cpu->old_kernel = perfmon_list_has(first->families, "intel") && kernel_lacks_cpu() &&
			  !strcasestr(given, "+anykernel");
	if (cpu->old_kernel) {
		add_core(cpu, find_uarch("generic"), NULL, given);
		return 0;
	}
	add_core(cpu, first, hybrid && second ? "cpu_core" : NULL, given);
	if (hybrid && second)
		add_core(cpu, second, "cpu_atom", given);
	if (pfm)
		cpu->cores[0].pfm = pfm;
	return 0;
}

const char *perfmon_cpu_restriction(const struct perfmon_cpu *cpu)
{
	if (cpu->old_kernel)
		return "the kernel is older than this CPU, so only architectural events can be "
		       "trusted; a newer kernel gives the rest";
	if (cpu->cores[0].uarch->unpublished)
		return "perfmon has no event table for this CPU, so it offers only architectural "
		       "events; if a hypervisor hides the model, set PERFMON_CPU";
	return NULL;
}

static struct perfmon_cpu this_cpu;

static void identify(void)
{
	char identifier[sizeof(this_cpu.identifier)];
	const char *detected = perfmon_cpu_detect(identifier, sizeof(identifier));
	const char *name = perfmon_getenv("PERFMON_CPU") ?: detected;
	struct perfmon_error problem = { 0 };

	if (perfmon_cpu_describe(&this_cpu, perfmon_simulating() ? "callgrind" : name, &problem)) {
		perfmon_cpu_describe(&this_cpu, "generic", NULL);
		perfmon_error_prefix(&problem, "PERFMON_CPU: ");
		this_cpu.problem = problem;
	}
	memcpy(this_cpu.identifier, identifier, sizeof(identifier));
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
