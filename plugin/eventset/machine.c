/* What an event set's user can ask about the machine. */
#include "base/clock.h"
#include "base/text.h"
#include "eventset/state.h"

#include <string.h>
#include <unistd.h>

struct listing {
	const char *pattern;
	perfmon_describe_fn *found;
	void *context;
	char seen[128];
};

static void offer_event(void *context, const char *name, const char *source,
			const char *description)
{
	const struct listing *listing = context;

	if (perfmon_matches(listing->pattern, name))
		listing->found(listing->context, name, source, description);
}

static void offer_source(void *context, const char *name, const char *source,
			 const char *description)
{
	struct listing *listing = context;
	size_t length = strlen(listing->seen);

	(void)name, (void)description;
	if (perfmon_list_has(listing->seen, source))
		return;
	listing->seen[length] = ',';
	perfmon_copy_text(listing->seen + length + 1, sizeof(listing->seen) - length - 1, source);
	listing->found(listing->context, source, source, perfmon_source_description(source));
}

void perfmon_events_each(const char *pattern, perfmon_describe_fn *found, void *context)
{
	perfmon_events_list(
		perfmon_cpu()->cores, offer_event,
		&(struct listing){ .pattern = pattern, .found = found, .context = context });
}

void perfmon_sources_each(perfmon_describe_fn *found, void *context)
{
	perfmon_events_list(perfmon_cpu()->cores, offer_source,
			    &(struct listing){ .found = found, .context = context });
}

void perfmon_hardware_info(struct perfmon_hardware *info)
{
	const struct perfmon_cpu *cpu = perfmon_cpu();
	struct perfmon_group_spec spec = { .method = PERFMON_READ_COUNTERS };
	struct perfmon_event general;

	*info = (struct perfmon_hardware){ .cpus = (unsigned)sysconf(_SC_NPROCESSORS_ONLN),
					   .core_types = (unsigned)cpu->core_count,
					   .ticks_per_second = perfmon_ticks_per_second() };
	perfmon_copy_text(info->cpu, sizeof(info->cpu), cpu->name);
	const struct perfmon_core *core = &cpu->cores[perfmon_cpu_core_at(sched_getcpu())];

	/* An event that has no fixed counter, and that every such core implements. */
	if (perfmon_event_resolve(
		    core, perfmon_list_has(core->tags, "arm") ? "instructions" : "branch-misses",
		    &general, NULL) ||
	    general.class != PERFMON_EVENT_HARDWARE)
		return;
	while (spec.count < PERFMON_MAX_GROUP_EVENTS) {
		spec.events[spec.count++] = &general;
		if (perfmon_group_try(&spec, NULL))
			break;
		info->free_counters++;
	}
	info->user_reads = perfmon_user_reads_work(&general, NULL) > 0;
}

uint64_t perfmon_real_ns(void)
{
	return perfmon_nanoseconds(CLOCK_MONOTONIC);
}

uint64_t perfmon_real_ticks(void)
{
	return perfmon_ticks();
}

uint64_t perfmon_thread_ns(void)
{
	return perfmon_nanoseconds(CLOCK_THREAD_CPUTIME_ID);
}

const char *perfmon_strerror(int code)
{
	switch (-code) {
	case EBUSY:
		return "the set is running; stop it first";
	case EALREADY:
		return "the set is not running; start it first";
	case ENODATA:
		return "the set has no counts; start it first";
	case ECHILD:
		return "the set belongs to the parent process; make a new one after fork()";
	case EAGAIN:
		return "an event has not been on the PMU yet; measure for longer, or stop other "
		       "profilers";
	case ENOSPC:
		return "too few counters for the events, or too little room for the counts";
	default:
		return code >= 0 ? "success" : strerrordesc_np(-code) ?: "unknown error";
	}
}
