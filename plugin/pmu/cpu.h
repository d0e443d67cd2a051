/* Which CPU this is, in the terms that bundle files use. */
#pragma once

#include "pmu/sysfs.h"

/* A set of microarchitectures. */
enum {
	PERFMON_BDX = 1 << 0,
	PERFMON_SKX = 1 << 1,
	PERFMON_ICX = 1 << 2,
	PERFMON_SPR = 1 << 3,
	PERFMON_GLM = 1 << 4,
	PERFMON_SNR = 1 << 5,
	PERFMON_GRT = 1 << 6,
	PERFMON_SRF = 1 << 7,
	PERFMON_CWF = 1 << 8,
	PERFMON_ZEN1 = 1 << 9,
	PERFMON_ZEN2 = 1 << 10,
	PERFMON_ZEN3 = 1 << 11,
	PERFMON_ZEN4 = 1 << 12,
	PERFMON_ZEN5 = 1 << 13,
	PERFMON_ZEN6 = 1 << 14,
	PERFMON_N1 = 1 << 15,
	PERFMON_N2 = 1 << 16, /* also V1 and V2 and Cortex-A78: they have the same events */
	PERFMON_N3 = 1 << 17,
	PERFMON_V3 = 1 << 18,
	PERFMON_A72 = 1 << 19,
	PERFMON_AMPERE = 1 << 20,
	PERFMON_ARMV8 = 1 << 21, /* any other Arm core: the kernel says which events it has */
	PERFMON_CALLGRIND = 1 << 22,
};

struct perfmon_uarch {
	const char *name;
	uint32_t events;      /* its column in the catalogue; 0 for an unknown CPU */
	const char *families; /* the wider names that bundle sections may use */
	const char *pfm;      /* libpfm4's table, if it has a right one */
	bool unpublished;     /* we know of no table of its events */
};

/* One type of core. A hybrid CPU has two, each with its own PMU. */
struct perfmon_core {
	const struct perfmon_uarch *uarch;
	const char *pfm;
	char tags[96];			 /* name, families and conditions, separated by spaces */
	char pmu[PERFMON_PMU_NAME_SIZE]; /* in sysfs */
	uint32_t pmu_type;
	bool hybrid;
	bool has_metrics;	   /* Intel's PERF_METRICS register */
	uint64_t unimplemented[2]; /* Arm's common events from 0 and from 0x4000, a bit for each */
	cpu_set_t cpus;		   /* where it is found, if hybrid */
};

enum {
	PERFMON_MAX_CORE_TYPES = 2
};

struct perfmon_cpu {
	char name[64];
	char identifier[48]; /* the vendor's, for bug reports */
	bool old_kernel; /* it does not know this CPU, whose one core type is therefore generic */
	size_t core_count;
	struct perfmon_core cores[PERFMON_MAX_CORE_TYPES];
	struct perfmon_error problem; /* a PERFMON_CPU that makes no sense */
};

/* All the known ones, ending with a NULL name. */
extern const struct perfmon_uarch perfmon_uarchs[];

/* Why the CPU has only architectural events, or NULL if it has more. */
const char *perfmon_cpu_restriction(const struct perfmon_cpu *cpu);

/* This machine, or what PERFMON_CPU says. Any thread. */
const struct perfmon_cpu *perfmon_cpu(void);

/* Describes a CPU by a name such as "spr" or "skx+smt". */
int perfmon_cpu_describe(struct perfmon_cpu *cpu, const char *name, struct perfmon_error *err);

/* cpu_models.c: the names for perfmon_cpu_describe(), from the vendors' identifiers. */
const char *perfmon_cpu_detect(char *identifier, size_t size);
const char *perfmon_cpu_name_x86(bool intel, unsigned family, unsigned model, unsigned stepping);
const char *perfmon_cpu_name_arm(uint64_t midr);

/* Whether a bundle section may use `tag`. If not, the error suggests one. */
int perfmon_cpu_check_tag(const char *tag, struct perfmon_error *err);

/* The index of the only core type that a thread may run on, or an error if it may run on both. */
int perfmon_cpu_core_of(pid_t tid, struct perfmon_error *err);
size_t perfmon_cpu_core_at(int cpu_number);
