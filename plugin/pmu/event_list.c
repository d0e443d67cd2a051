/* Telling users which events there are. */
#include "base/text.h"
#include "pmu/names.h"

#include <linux/perf_event.h>
#include <stdio.h>
#include <string.h>

const struct perfmon_plain_event perfmon_plain_events[] = {
	{ "ticks", PERFMON_EVENT_CLOCK, 0,
	  "Time on the CPU's constant-rate counter (TSC); needs no PMU" },
	{ "context-switches", PERFMON_EVENT_SWITCHES, PERF_COUNT_SW_CONTEXT_SWITCHES,
	  "Times that the thread lost the CPU" },
	{ "interrupts", PERFMON_EVENT_INTERRUPTS, 0,
	  "Device, timer and inter-processor interrupts" },
	{ "page-faults", PERFMON_EVENT_SOFTWARE, PERF_COUNT_SW_PAGE_FAULTS, "Page faults" },
	{ "minor-faults", PERFMON_EVENT_SOFTWARE, PERF_COUNT_SW_PAGE_FAULTS_MIN,
	  "Page faults served from memory" },
	{ "major-faults", PERFMON_EVENT_SOFTWARE, PERF_COUNT_SW_PAGE_FAULTS_MAJ,
	  "Page faults that waited for a disk" },
	{ "task-clock", PERFMON_EVENT_TIMER, PERF_COUNT_SW_TASK_CLOCK,
	  "Nanoseconds that the thread ran" },
	{ "cpu-clock", PERFMON_EVENT_TIMER, PERF_COUNT_SW_CPU_CLOCK, "Nanoseconds of CPU time" },
	{ 0 },
};

static const struct {
	const char *name, *family, *description;
} sources[] = {
	{ "linux", NULL, "Linux kernel performance counters" },
	{ "tsc", NULL, "the CPU's constant-rate tick counter" },
	{ "intel-core", "intel", "Intel core PMU" },
	{ "intel-uncore", "intel", "Intel memory controller and I/O PMUs" },
	{ "amd-core", "amd", "AMD core PMU" },
	{ "amd-uncore", "amd", "AMD data fabric and memory controller PMUs" },
	{ "arm", "arm", "Arm core PMU" },
	{ "callgrind", "callgrind", "counts simulated by Valgrind's callgrind" },
	{ "generic", NULL, "the kernel's generic hardware events" },
	{ "uncore", NULL, "PMUs outside the cores" },
};

const char *perfmon_event_source(const struct perfmon_core *core, enum perfmon_event_class class)
{
	bool uncore = class == PERFMON_EVENT_UNCORE;

	if (class == PERFMON_EVENT_CLOCK)
		return "tsc";
	if (!uncore && class != PERFMON_EVENT_HARDWARE && class != PERFMON_EVENT_SIMULATED)
		return "linux";
	for (size_t i = 0; i < PERFMON_COUNT_OF(sources); i++)
		if (sources[i].family && perfmon_list_has(core->tags, sources[i].family) &&
		    uncore == (strstr(sources[i].name, "uncore") != NULL))
			return sources[i].name;
	return uncore ? "uncore" : "generic";
}

const char *perfmon_source_description(const char *source)
{
	for (size_t i = 0; i < PERFMON_COUNT_OF(sources); i++)
		if (!strcasecmp(sources[i].name, source))
			return sources[i].description;
	return NULL;
}

void perfmon_events_list(const struct perfmon_core *core, perfmon_event_fn *found, void *context)
{
	const char *source = perfmon_event_source(core, PERFMON_EVENT_HARDWARE);

	for (const struct perfmon_known_event *known = perfmon_catalogue; known->name; known++) {
		char description[48] = "Simulated";

		if (known->uarchs != PERFMON_CALLGRIND)
			snprintf(description, sizeof(description), "The vendor's event r%llx",
				 (unsigned long long)known->config);
		if (known->uarchs & core->uarch->events && !perfmon_core_lacks(core, known->config))
			found(context, known->name, source, description);
	}
	if (core->uarch->events == PERFMON_CALLGRIND)
		return;
	for (const struct perfmon_plain_event *plain = perfmon_plain_events; plain->name; plain++)
		found(context, plain->name, perfmon_event_source(core, plain->class),
		      plain->description);
	perfmon_libpfm_list(perfmon_libpfm_table(core), source, found, context);
	perfmon_libpfm_list("perf", "generic", found, context);
}

static void suggest_event(void *suggestion, const char *name, const char *source,
			  const char *description)
{
	(void)source, (void)description;
	perfmon_suggest(suggestion, name);
}

static int fail_preset(const char *name, struct perfmon_error *err)
{
	struct perfmon_suggestion suggestion = { .word = name + strlen("PAPI_") };

	for (const struct perfmon_preset *preset = perfmon_presets; preset->names; preset++) {
		if (preset->bundle && perfmon_list_has(preset->names, suggestion.word))
			return perfmon_fail(err, -ENOENT,
					    "%s is no single event on every CPU; bundle `%s` has "
					    "its counterpart",
					    name, preset->bundle);
		if (preset->event)
			perfmon_suggest(&suggestion, preset->names);
	}
	if (*suggestion.best[0].text && suggestion.best[0].distance == 1)
		return perfmon_fail(err, -ENOENT, "unknown event '%s'; did you mean PAPI_%s?", name,
				    suggestion.best[0].text);
	return perfmon_fail(err, -ENOENT,
			    "perfmon has no counterpart of %s; `papi_avail -e %s` names its native "
			    "events, which work here",
			    name, name);
}

int perfmon_fail_unknown_event(const struct perfmon_core *core, const char *name,
			       struct perfmon_error *err)
{
	struct perfmon_suggestion suggestion = { .word = name };

	if (!strncasecmp(name, "PAPI_", strlen("PAPI_")))
		return fail_preset(name, err);
	perfmon_events_list(core, suggest_event, &suggestion);
	return perfmon_fail(err, -ENOENT, "unknown event '%s'%s `show perfmon events` lists them",
			    name, perfmon_suggestion_text(&suggestion, ";"));
}
