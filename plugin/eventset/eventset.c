/* A set's life: its settings, starting and stopping, and reading. */
#include "base/text.h"
#include "eventset/state.h"
#include "pmu/reader.h"

#include <stdlib.h>
#include <string.h>

static unsigned generation;

static void on_fork(void)
{
	generation++;
}

static void watch_forks(void)
{
	pthread_atfork(NULL, NULL, on_fork);
}

/* Not a pthread_t or an address, which a later thread may get again. */
static uint64_t thread_identity(void)
{
	static __thread uint64_t identity __attribute__((tls_model("initial-exec")));
	static uint64_t last;

	return identity = identity ?: __atomic_add_fetch(&last, 1, __ATOMIC_RELAXED);
}

struct perfmon_eventset *perfmon_eventset_create(void)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	struct perfmon_eventset *set = calloc(1, sizeof(*set));

	pthread_once(&once, watch_forks);
	if (set)
		set->generation = generation;
	return set;
}

void perfmon_eventset_destroy(struct perfmon_eventset *set)
{
	if (!set)
		return;
	/* The child of a fork has other mappings where the counters' pages were. */
	for (size_t i = 0; set->generation != generation && i < set->group_count; i++)
		for (size_t counter = 0; counter < set->groups[i].group.count; counter++)
			set->groups[i].group.counters[counter].page = NULL;
	perfmon_eventset_stop(set, NULL);
	perfmon_set_close(set);
	free(set);
}

static int check_state(const struct perfmon_eventset *set, bool running, struct perfmon_error *err)
{
	int rc = 0;

	if (!set)
		rc = -EINVAL;
	else if (set->generation != generation)
		rc = -ECHILD;
	else if (set->running != running)
		rc = running ? -EALREADY : -EBUSY;
	return rc ? perfmon_fail(err, rc, "%s", perfmon_strerror(rc)) : 0;
}

static int find_event(const struct perfmon_eventset *set, const char *event,
		      struct perfmon_error *err)
{
	for (size_t i = 0; event && i < set->count; i++)
		if (!strcasecmp(set->names[i], event))
			return (int)i;
	return perfmon_fail(err, -ENOENT, "the set has no event '%s'; add it first", event ?: "");
}

/* The index of an event in a set that must be stopped. */
static int find_event_to_change(const struct perfmon_eventset *set, const char *event,
				struct perfmon_error *err)
{
	int rc = check_state(set, false, err);

	if (rc)
		return rc;
	return find_event(set, event, err);
}

int perfmon_eventset_add(struct perfmon_eventset *set, const char *event, struct perfmon_error *err)
{
	struct perfmon_event resolved;
	int rc = check_state(set, false, err);

	if (!rc)
		rc = perfmon_event_resolve(perfmon_cpu()->cores, event ?: "", &resolved, err);

	if (rc)
		return rc;
	if (find_event(set, event, NULL) >= 0)
		return perfmon_fail(err, -EEXIST, "%s is already in the set", event);
	if (set->count == PERFMON_SET_EVENTS)
		return perfmon_fail(err, -E2BIG, "a set holds at most %d events; make another",
				    PERFMON_SET_EVENTS);
	perfmon_set_close(set);
	perfmon_copy_text(set->names[set->count++], sizeof(set->names[0]), resolved.name);
	return 0;
}

int perfmon_eventset_remove(struct perfmon_eventset *set, const char *event,
			    struct perfmon_error *err)
{
	int found = find_event_to_change(set, event, err);

	if (found < 0)
		return found;
	size_t at = (size_t)found;

	perfmon_set_close(set);
	set->count--;
	memmove(set->names + at, set->names + at + 1, (set->count - at) * sizeof(set->names[0]));
	set->overflow.period = set->overflow.event == at ? 0 : set->overflow.period;
	set->overflow.event -= set->overflow.event > at;
	return 0;
}

int perfmon_eventset_set_domain(struct perfmon_eventset *set, enum perfmon_domain domain,
				struct perfmon_error *err)
{
	int rc = check_state(set, false, err);

	if (!rc && domain > PERFMON_DOMAIN_BOTH)
		rc = perfmon_fail(err, -EINVAL, "%d is no PERFMON_DOMAIN_", domain);

	if (!rc)
		set->domain = domain;
	return rc;
}

int perfmon_eventset_set_target(struct perfmon_eventset *set, enum perfmon_scope scope, int id,
				struct perfmon_error *err)
{
	int rc = check_state(set, false, err);

	if (!rc && (scope > PERFMON_SCOPE_CPU || id < 0 ||
		    (scope == PERFMON_SCOPE_CPU && id >= CPU_SETSIZE)))
		rc = perfmon_fail(err, -EINVAL,
				  "the target must be a PERFMON_SCOPE_ and a thread, process or "
				  "CPU of that kind");
	if (!rc) {
		set->scope = scope;
		set->id = id;
	}
	return rc;
}

int perfmon_eventset_set_multiplex(struct perfmon_eventset *set, int on, struct perfmon_error *err)
{
	int rc = check_state(set, false, err);

	if (!rc)
		set->multiplex = on;
	return rc;
}

int perfmon_eventset_on_overflow(struct perfmon_eventset *set, const char *event, uint64_t period,
				 perfmon_overflow_fn *callback, void *context,
				 struct perfmon_error *err)
{
	int found = find_event_to_change(set, event, err);

	if (found >= 0 && period && (!callback || period > INT64_MAX))
		return perfmon_fail(err, -EINVAL,
				    "a period needs a callback, and must be below 2^63");
	if (found >= 0)
		set->overflow = (struct perfmon_overflow){ .callback = callback,
							   .context = context,
							   .period = period,
							   .event = (size_t)found };
	return PERFMON_MIN(found, 0);
}

/* An rdpmc comes with the times of the page's last update, which are too old to start from. */
static bool read_group(const struct perfmon_eventset *set, struct perfmon_set_group *part,
		       bool resets, struct perfmon_counts *totals)
{
	if (!set->running) {
		*totals = part->at_stop;
		return true;
	}
	return (!resets && set->reader == thread_identity() &&
		perfmon_group_own_counts(&part->group, totals)) ||
	       perfmon_group_counts(&part->group, totals);
}

int perfmon_eventset_start(struct perfmon_eventset *set, struct perfmon_error *err)
{
	int rc = check_state(set, false, err);

	if (rc)
		return rc;
	if (!set->count)
		return perfmon_fail(err, -EINVAL, "the set is empty; add an event first");
	perfmon_set_close(set);
	rc = perfmon_set_open(set, err);
	if (!rc)
		rc = perfmon_overflow_start(set, err);
	if (rc) {
		perfmon_set_close(set);
		return rc;
	}
	set->reader = thread_identity();
	set->running = set->has_counts = true;
	for (size_t i = 0; i < set->group_count; i++)
		perfmon_group_start(&set->groups[i].group, &set->groups[i].at_reset);
	return 0;
}

int perfmon_eventset_stop(struct perfmon_eventset *set, struct perfmon_error *err)
{
	int rc = check_state(set, true, err);

	if (rc)
		return rc;
	for (size_t i = set->group_count; i--;)
		perfmon_group_switch(&set->groups[i].group, false);
	for (size_t i = 0; i < set->group_count; i++)
		perfmon_group_counts(&set->groups[i].group, &set->groups[i].at_stop);
	perfmon_overflow_stop(set);
	set->running = false;
	return 0;
}

static int check_readable(const struct perfmon_eventset *set)
{
	if (!set)
		return -EINVAL;
	if (set->generation != generation)
		return -ECHILD;
	return set->has_counts ? 0 : -ENODATA;
}

/* Adds each event's count since the last reset to `counts`. */
static int gather(struct perfmon_eventset *set, uint64_t *counts, bool reset)
{
	int rc = 0;

	for (struct perfmon_set_group *part = set->groups; part < set->groups + set->group_count;
	     part++) {
		struct perfmon_counts now;

		if (!read_group(set, part, reset, &now))
			return -EIO;
		uint64_t running = now.running - part->at_reset.running,
			 missed = (now.enabled - now.running) -
				  (part->at_reset.enabled - part->at_reset.running);

		/* An rdpmc comes with stale times, which is fine only while nothing was missed. */
		if (missed && !reset && part->group.method == PERFMON_READ_COUNTERS &&
		    set->running && perfmon_group_counts(&part->group, &now))
			running = now.running - part->at_reset.running;
		if (missed && !running) {
			rc = -EAGAIN;
			continue;
		}
		for (size_t i = 0; i < part->group.count; i++)
			counts[part->events[i]] +=
				perfmon_group_scaled(&part->group, i, &part->at_reset, &now);
		if (reset)
			part->at_reset = now;
	}
	return rc;
}

static int read_counts(struct perfmon_eventset *set, uint64_t *out, size_t capacity,
		       bool accumulate)
{
	uint64_t counts[PERFMON_SET_EVENTS];
	int rc = check_readable(set);

	if (rc)
		return rc;
	if (!out || capacity < set->count)
		return -ENOSPC;
	for (size_t i = 0; i < set->count; i++)
		counts[i] = accumulate ? out[i] : 0;
	rc = gather(set, counts, accumulate);
	/* An event that has not had its turn keeps its time for the next accumulation. */
	if (rc && !(accumulate && rc == -EAGAIN))
		return rc;
	memcpy(out, counts, set->count * sizeof(*counts));
	return (int)set->count;
}

int perfmon_eventset_read(struct perfmon_eventset *set, uint64_t *counts, size_t capacity)
{
	return read_counts(set, counts, capacity, false);
}

int perfmon_eventset_read_timed(struct perfmon_eventset *set, uint64_t *counts, size_t capacity,
				uint64_t *real_ns)
{
	int rc = real_ns ? read_counts(set, counts, capacity, false) : -EINVAL;

	if (rc >= 0)
		*real_ns = perfmon_real_ns();
	return rc;
}

int perfmon_eventset_accumulate(struct perfmon_eventset *set, uint64_t *sums, size_t capacity)
{
	return read_counts(set, sums, capacity, true);
}

int perfmon_eventset_reset(struct perfmon_eventset *set)
{
	int rc = check_readable(set);

	for (size_t i = 0; !rc && i < set->group_count; i++)
		rc = read_group(set, &set->groups[i], true, &set->groups[i].at_reset) ? 0 : -EIO;
	return rc;
}

int perfmon_eventset_times(struct perfmon_eventset *set, size_t index, uint64_t *enabled_ns,
			   uint64_t *running_ns)
{
	int rc = check_readable(set);

	if (rc)
		return rc;
	if (index >= set->count || !enabled_ns || !running_ns)
		return -EINVAL;
	*enabled_ns = *running_ns = 0;
	for (struct perfmon_set_group *part = set->groups; part < set->groups + set->group_count;
	     part++) {
		struct perfmon_counts now = part->at_stop;

		if (!memchr(part->events, (int)index, part->group.count) ||
		    (set->running && !perfmon_group_counts(&part->group, &now)))
			continue;
		*enabled_ns += now.enabled - part->at_reset.enabled;
		*running_ns += now.running - part->at_reset.running;
	}
	return 0;
}

int perfmon_eventset_is_running(const struct perfmon_eventset *set)
{
	return !check_state(set, true, NULL);
}

const char *perfmon_eventset_event(const struct perfmon_eventset *set, size_t index)
{
	return set && index < set->count ? set->names[index] : NULL;
}

int perfmon_event_query(const char *event, struct perfmon_error *err)
{
	struct perfmon_eventset *set = perfmon_eventset_create();

	if (!set)
		return perfmon_fail_memory(err);
	int rc = perfmon_eventset_add(set, event, err);

	if (!rc)
		rc = perfmon_eventset_start(set, err);

	perfmon_eventset_destroy(set);
	return rc;
}
