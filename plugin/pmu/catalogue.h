/* The vendors' codes for every event that a built-in bundle uses. */
#pragma once

#include "base/common.h"

/* How surely an event must advance while code runs; this is how dead counters are noticed. */
enum perfmon_activity {
	PERFMON_OCCASIONAL,
	PERFMON_USUAL,
	PERFMON_CONSTANT,
	PERFMON_TIMELIKE /* the same, and it measures time: cycles or slots */
};

struct perfmon_known_event {
	const char *name;
	uint32_t uarchs;
	uint64_t config;
	enum perfmon_activity activity;
	uint64_t config1;
};

/* Ends with a NULL name. A name has one row for each distinct code. */
extern const struct perfmon_known_event perfmon_catalogue[];

/* PAPI's presets, without "PAPI_": one that has an event, or a list that a bundle covers. */
extern const struct perfmon_preset {
	const char *names, *event, *bundle;
} perfmon_presets[];

/* Intel's slot counter and the pseudo-events of its PERF_METRICS register. */
enum {
	PERFMON_SLOTS_CONFIG = 0x400,
	PERFMON_METRICS_CONFIG = 0x8000
};
