/* From the name that a user types to what the kernel is asked for. */
#pragma once

#include "pmu/catalogue.h"
#include "pmu/cpu.h"

enum perfmon_event_class {
	PERFMON_EVENT_HARDWARE,
	PERFMON_EVENT_CLOCK,	  /* the tick counter; the kernel is not involved */
	PERFMON_EVENT_SOFTWARE,	  /* something that the kernel counts one by one */
	PERFMON_EVENT_TIMER,	  /* the kernel's nanosecond clocks */
	PERFMON_EVENT_SWITCHES,	  /* context switches, which need no privilege our way */
	PERFMON_EVENT_INTERRUPTS, /* the interrupt tracepoints together */
	PERFMON_EVENT_UNCORE,	  /* "pmu/terms/": encoded anew for each instance of the PMU */
	PERFMON_EVENT_SIMULATED,
};

struct perfmon_event {
	char name[192];
	enum perfmon_event_class class;
	enum perfmon_activity activity;
	uint32_t type;
	union {
		struct {
			uint64_t config, config1, config2;
		};
		uint64_t configs[PERFMON_CONFIG_WORDS];
	};
	uint8_t precise; /* perf's :p, once for each level; only sampling heeds it */
	bool user, kernel;
	bool mode_given;    /* by :u or :k */
	bool intel_topdown; /* SLOTS, or a byte of PERF_METRICS */
};

/* libpfm.c. Loads libpfm4's tables. It changes the environment for a moment, so call it early. */
void perfmon_events_init(void);

/* Fails with -ENODEV for a known event that this core lacks, and -ENOENT for an unknown name. */
int perfmon_event_resolve(const struct perfmon_core *core, const char *name,
			  struct perfmon_event *event, struct perfmon_error *err);

/* Whether two events count the same thing. */
bool perfmon_events_equal(const struct perfmon_event *a, const struct perfmon_event *b);

/* Whether a name is "pmu/terms/" for a PMU other than the cores'. */
bool perfmon_event_is_uncore(const char *name);

/* event_list.c. Calls `found` for each event of a core. `source` is what "show perfmon source"
 * calls it. */
typedef void perfmon_event_fn(void *context, const char *name, const char *source,
			      const char *description);
void perfmon_events_list(const struct perfmon_core *core, perfmon_event_fn *found, void *context);

const char *perfmon_event_source(const struct perfmon_core *core, enum perfmon_event_class class);
const char *perfmon_source_description(const char *source);

static inline bool perfmon_event_is_slots(const struct perfmon_event *event)
{
	return event->intel_topdown && event->config == PERFMON_SLOTS_CONFIG;
}

/* Which byte of PERF_METRICS an event is, or -1. */
static inline int perfmon_event_metric_byte(const struct perfmon_event *event)
{
	return event->intel_topdown && event->config >= PERFMON_METRICS_CONFIG
		       ? (int)(event->config >> 8 & 7)
		       : -1;
}
