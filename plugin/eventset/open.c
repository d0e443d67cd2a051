/* From a set's names and target to open groups. */
#include "base/arena.h"
#include "eventset/state.h"
#include "pmu/uncore.h"

#include <dirent.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

struct opening {
	struct perfmon_eventset *set;
	struct perfmon_event events[PERFMON_SET_EVENTS];
	struct perfmon_event_target target;
	bool hybrid;
	size_t event; /* the uncore one that is being opened */
};

static int resolve_all(struct opening *opening, size_t core_type, struct perfmon_error *err)
{
	const struct perfmon_core *core = &perfmon_cpu()->cores[core_type];
	const struct perfmon_eventset *set = opening->set;

	opening->hybrid = core->hybrid;
	for (size_t i = 0; i < set->count; i++) {
		struct perfmon_event *event = &opening->events[i];
		int rc = perfmon_event_resolve(core, set->names[i], event, err);

		if (rc)
			return rc;
		if (event->class == PERFMON_EVENT_SIMULATED)
			return perfmon_fail(err, -ENODEV,
					    "event sets are not simulated; use a region");
		if (!event->mode_given) {
			event->user = set->domain != PERFMON_DOMAIN_KERNEL;
			event->kernel = set->domain != PERFMON_DOMAIN_USER;
		}
	}
	return 0;
}

static struct perfmon_set_group *add_group(struct perfmon_eventset *set, struct perfmon_error *err)
{
	struct perfmon_set_group *group = PERFMON_APPEND(set->groups, set->group_count);

	if (!group)
		perfmon_fail_memory(err);
	return group;
}

static int open_unit(void *context, const struct perfmon_unit *unit, struct perfmon_error *err)
{
	struct opening *opening = context;
	struct perfmon_set_group *group = add_group(opening->set, err);

	if (!group)
		return -ENOMEM;
	group->events[0] = (uint8_t)opening->event;

	return perfmon_uncore_open(&group->group, &opening->events[opening->event], unit, err);
}

/* Opens the events whose bits are set as one group. */
static int open_group(struct opening *opening, uint64_t events, struct perfmon_error *err)
{
	struct perfmon_eventset *set = opening->set;
	const struct perfmon_event *first = &opening->events[__builtin_ctzll(events)];
	bool by_rdpmc =
		first->class == PERFMON_EVENT_HARDWARE && !opening->target.tid && !set->multiplex;
	struct perfmon_group_spec spec = { .method = perfmon_read_method_for(
						   first, by_rdpmc, opening->target.tid < 0),
					   .hybrid = opening->hybrid };

	if (__builtin_popcountll(events) > PERFMON_MAX_GROUP_EVENTS)
		return perfmon_fail(
			err, -ENOSPC,
			"too few counters for these events; use perfmon_eventset_set_multiplex()");
	struct perfmon_set_group *group = add_group(set, err);

	if (!group)
		return -ENOMEM;
	for (; events; events &= events - 1) {
		size_t index = (size_t)__builtin_ctzll(events);

		/* Only read() knows how to add up PERF_METRICS. */
		if (opening->events[index].intel_topdown)
			spec.method = PERFMON_READ_SYSCALL;
		group->events[spec.count] = (uint8_t)index;

		spec.events[spec.count++] = &opening->events[index];
	}
	if (set->overflow.period && group->events[0] == set->overflow.event) {
		if (spec.method == PERFMON_READ_CLOCK || spec.method == PERFMON_READ_WORDS)
			return perfmon_fail(err, -EINVAL,
					    "%s cannot have a callback; use a hardware event, "
					    "page-faults or task-clock",
					    first->name);
		spec.sample_period = set->overflow.period;
	}
	if (first->class == PERFMON_EVENT_HARDWARE && !opening->hybrid) {
		int rc = perfmon_group_try(&spec, err);

		if (rc)
			return rc;
	}
	return perfmon_group_open(&group->group, &spec, opening->target, err);
}

static int open_target(struct opening *opening, struct perfmon_event_target target,
		       struct perfmon_error *err)
{
	const struct perfmon_eventset *set = opening->set;
	int core = target.tid < 0 ? (int)perfmon_cpu_core_at(target.cpu)
				  : perfmon_cpu_core_of(target.tid, err);
	int rc = resolve_all(opening, (size_t)PERFMON_MAX(core, 0), err);
	uint64_t together = 0;

	opening->target = target;
	for (size_t i = 0; i < set->count && !rc; i++) {
		const struct perfmon_event *event = &opening->events[i];
		bool sampled = set->overflow.period && set->overflow.event == i;

		opening->event = i;
		if (event->class == PERFMON_EVENT_HARDWARE && core < 0)
			rc = core;
		else if (event->class == PERFMON_EVENT_UNCORE)
			rc = target.tid < 0 ? perfmon_uncore_units(event, open_unit, opening, err)
					    : perfmon_fail(err, -EINVAL,
							   "%s counts for whole sockets; set the "
							   "target to PERFMON_SCOPE_CPU",
							   event->name);
		else if (event->class == PERFMON_EVENT_HARDWARE && !set->multiplex && !sampled)
			together |= 1ULL << i;
		else
			rc = open_group(opening, 1ULL << i, err);
	}
	if (!rc && together)
		rc = open_group(opening, together, err);
	return rc;
}

static int open_process(struct opening *opening, pid_t pid, struct perfmon_error *err)
{
	char path[32];
	int rc = 0;

	snprintf(path, sizeof(path), "/proc/%d/task", pid);
	DIR *threads = opendir(path);

	if (!threads)
		return perfmon_fail(err, -ESRCH, "cannot list the threads of process %d: %m", pid);
	for (struct dirent *entry; !rc && (entry = readdir(threads));) {
		size_t before = opening->set->group_count;

		if (entry->d_name[0] != '.')
			rc = open_target(opening,
					 (struct perfmon_event_target){
						 (pid_t)strtol(entry->d_name, NULL, 10), -1 },
					 err);
		/* That thread has just exited. */
		for (; rc == -ESRCH && opening->set->group_count > before;
		     opening->set->group_count--)
			perfmon_group_close(
				&opening->set->groups[opening->set->group_count - 1].group);
		rc = rc == -ESRCH ? 0 : rc;
	}
	closedir(threads);
	return rc;
}

int perfmon_set_open(struct perfmon_eventset *set, struct perfmon_error *err)
{
	struct opening opening = { .set = set };
	int rc;

	if (set->scope == PERFMON_SCOPE_PROCESS)
		rc = open_process(&opening, set->id ?: getpid(), err);
	else if (set->scope == PERFMON_SCOPE_CPU)
		rc = open_target(&opening, (struct perfmon_event_target){ -1, set->id }, err);
	else
		rc = open_target(&opening, (struct perfmon_event_target){ set->id, -1 }, err);
	if (rc)
		perfmon_set_close(set);
	return rc;
}

void perfmon_set_close(struct perfmon_eventset *set)
{
	while (set->group_count)
		perfmon_group_close(&set->groups[--set->group_count].group);
	free(set->groups);
	set->groups = NULL;
	set->has_counts = false;
}
