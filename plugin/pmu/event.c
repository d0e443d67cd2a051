#include "pmu/event.h"

#include "base/text.h"

#include <ctype.h>
#include <perfmon/pfmlib_perf_event.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Events that are not the CPU's. */
static const struct {
	const char *name;
	enum perfmon_event_class class;
	uint64_t config;
	const char *description;
} plain_events[] = {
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
	{ "arm", "neoverse", "Arm core PMU" },
	{ "callgrind", "callgrind", "counts simulated by Valgrind's callgrind" },
	{ "generic", NULL, "the kernel's generic hardware events" },
	{ "uncore", NULL, "PMUs outside the cores" },
};

/* libpfm4 promises nothing about threads. */
static pthread_mutex_t pfm_lock = PTHREAD_MUTEX_INITIALIZER;

static void load_tables(void)
{
	static const char all_tables[] = "LIBPFM_ENCODE_INACTIVE";
	bool was_set = getenv(all_tables);

	/* Hypervisors mask the model, so we choose the table, not libpfm4. */
	setenv(all_tables, "1", 0);
	pfm_initialize();
	if (!was_set)
		unsetenv(all_tables);
}

void perfmon_events_init(void)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	pthread_once(&once, load_tables);
}

/* libpfm4's table called `name`; with no name, the core table that it detected. */
static bool find_table(const char *name, pfm_pmu_info_t *info)
{
	for (pfm_pmu_t pmu = PFM_PMU_NONE; pmu < PFM_PMU_MAX; pmu++) {
		*info = (pfm_pmu_info_t){ .size = sizeof(*info) };
		if (pfm_get_pmu_info(pmu, info) != PFM_SUCCESS)
			continue;
		if (name ? !strcmp(info->name, name)
			 : info->is_present && info->type == PFM_PMU_TYPE_CORE)
			return true;
	}
	return false;
}

static const char *core_table(const struct perfmon_core *core)
{
	pfm_pmu_info_t info;

	return !core->uarch->events && find_table(NULL, &info) ? info.name : core->pfm;
}

/* Vendors write A.B, libpfm4 writes A:B, and both spell the rest of B with '.' or '_'. */
static bool same_name(const char *a, const char *b)
{
	for (; *a && *b; a++, b++)
		if (tolower((unsigned char)*a) != tolower((unsigned char)*b) &&
		    !(strchr(".:_-", *a) && strchr(".:_-", *b)))
			return false;
	return *a == *b;
}

/* Takes :u, :k, :uk and :c=N off the end of a name. Returns the counter mask. */
static uint64_t take_modifiers(char *name, struct perfmon_event *event)
{
	uint64_t counter_mask = 0;

	for (char *colon; (colon = strrchr(name, ':')) && colon > name && colon[-1] != ':';
	     *colon = '\0') {
		const char *modifier = colon + 1;
		char *end = NULL;

		if (*modifier && !modifier[strspn(modifier, "ukUK")]) {
			event->user |= strpbrk(modifier, "uU") != NULL;
			event->kernel |= strpbrk(modifier, "kK") != NULL;
			continue;
		}
		uint64_t mask = strncasecmp(modifier, "c=", 2) ? 0 : strtoul(modifier + 2, &end, 0);

		if (!mask || mask > UINT8_MAX || *end)
			break;
		counter_mask = mask;
	}
	event->mode_given = event->user || event->kernel;
	event->user |= !event->kernel;
	return counter_mask;
}

static bool parse_raw(const char *name, uint64_t *config)
{
	const char *digits = name + (tolower((unsigned char)*name) == 'r');

	if (!strncasecmp(digits, "0x", 2))
		digits += 2;
	if (digits == name || !*digits || strlen(digits) > 16 ||
	    digits[strspn(digits, "0123456789abcdefABCDEF")])
		return false;
	*config = strtoull(digits, NULL, 16);
	return true;
}

static int look_up_catalogue(const struct perfmon_core *core, const char *name,
			     struct perfmon_event *event)
{
	int rc = -ENOENT;

	for (const struct perfmon_known_event *known = perfmon_catalogue; known->name; known++) {
		if (!same_name(known->name, name))
			continue;
		event->activity = known->activity;
		if (known->uarchs & core->uarch->events) {
			event->config = known->config;
			return 0;
		}
		rc = -ENODEV;
	}
	return rc;
}

static void classify_software(struct perfmon_event *event)
{
	event->class = PERFMON_EVENT_SOFTWARE;
	for (size_t i = 0; i < PERFMON_COUNT_OF(plain_events); i++)
		if (plain_events[i].class != PERFMON_EVENT_CLOCK &&
		    plain_events[i].class != PERFMON_EVENT_INTERRUPTS &&
		    plain_events[i].config == event->config)
			event->class = plain_events[i].class;
}

static bool look_up_libpfm(const char *table, const char *name, struct perfmon_event *event)
{
	struct perf_event_attr attr = { .size = sizeof(attr) };
	char qualified[sizeof(event->name) + 32], *full_name = NULL;
	pfm_perf_encode_arg_t encoding = { .attr = &attr,
					   .fstr = &full_name,
					   .size = sizeof(encoding) };

	snprintf(qualified, sizeof(qualified), "%s::%s", table ? table : "", name);
	/* libpfm4 would quietly drop all that follows a comma. */
	if (!table || strchr(name, ',') ||
	    pfm_get_os_event_encoding(qualified, PFM_PLM3, PFM_OS_PERF_EVENT, &encoding) !=
		    PFM_SUCCESS)
		return false;
	/* It drops the event select of TOPDOWN:*_SLOTS, which turns one of them into SLOTS. */
	if (strstr(full_name, "::TOPDOWN:") && strstr(full_name, "_SLOTS:") &&
	    !(attr.config & 0xff))
		attr.config |= 0xa4;
	free(full_name);
	if (attr.type != PERF_TYPE_RAW)
		event->type = attr.type;
	event->config = attr.config;
	event->config1 = attr.config1;
	if (attr.type == PERF_TYPE_SOFTWARE)
		classify_software(event);
	else if (attr.type == PERF_TYPE_TRACEPOINT)
		event->class = PERFMON_EVENT_SOFTWARE;
	return true;
}

static int look_up(const struct perfmon_core *core, char *name, struct perfmon_event *event)
{
	const char *table = core_table(core), *given_table = NULL;
	char *separator = strstr(name, "::");
	bool simulated = core->uarch->events == PERFMON_CALLGRIND;

	if (separator) {
		*separator = '\0';
		given_table = name;
		name = separator + 2;
	}
	for (size_t i = 0; i < PERFMON_COUNT_OF(plain_events); i++) {
		if (!same_name(plain_events[i].name, name))
			continue;
		event->class = plain_events[i].class;
		event->type = PERF_TYPE_SOFTWARE;
		event->config = plain_events[i].config;
		return simulated ? -ENODEV : 0;
	}
	if (simulated) {
		const char *alias = same_name(name, "branch-instructions") ? "branches" : name;

		event->class = PERFMON_EVENT_SIMULATED;
		if (!look_up_catalogue(core, alias, event))
			return 0;
		/* The name may be right for the real CPU. */
		return -ENODEV;
	}
	if (given_table && !strcasecmp(given_table, "perf"))
		return look_up_libpfm("perf", name, event) ? 0 : -ENOENT;
	if (given_table && !(table && !strcasecmp(given_table, table)) &&
	    strcasecmp(given_table, core->uarch->name) != 0)
		return look_up_libpfm(given_table, name, event) ? -ENODEV : -ENOENT;
	if (parse_raw(name, &event->config))
		return 0;
	int rc = look_up_catalogue(core, name, event);

	return rc && (look_up_libpfm(table, name, event) || look_up_libpfm("perf", name, event))
		       ? 0
		       : rc;
}

static int fail_unknown(const struct perfmon_core *core, const char *name,
			struct perfmon_error *err)
{
	struct perfmon_suggestion suggestion = { .word = name };

	for (size_t i = 0; i < PERFMON_COUNT_OF(plain_events); i++)
		perfmon_suggest(&suggestion, plain_events[i].name);
	for (const struct perfmon_known_event *known = perfmon_catalogue; known->name; known++)
		if (known->uarchs & core->uarch->events)
			perfmon_suggest(&suggestion, known->name);
	return perfmon_fail(err, -ENOENT, "unknown event '%s'%s `show perfmon events` lists them",
			    name, perfmon_suggestion_text(&suggestion));
}

int perfmon_event_resolve(const struct perfmon_core *core, const char *name,
			  struct perfmon_event *event, struct perfmon_error *err)
{
	char bare[sizeof(event->name)];

	*event = (struct perfmon_event){ .type = core->pmu_type };
	if (strlen(name) >= sizeof(event->name))
		return perfmon_fail(err, -ENOENT,
				    "the event name '%.40s...' is longer than %zu characters", name,
				    sizeof(event->name) - 1);
	perfmon_copy_text(event->name, sizeof(event->name), name);
	if (strchr(name, '/')) {
		event->class = PERFMON_EVENT_UNCORE;
		return 0;
	}
	perfmon_copy_text(bare, sizeof(bare), name);
	uint64_t counter_mask = take_modifiers(bare, event);

	perfmon_events_init();
	pthread_mutex_lock(&pfm_lock);
	int rc = look_up(core, bare, event);

	pthread_mutex_unlock(&pfm_lock);
	if (rc == -ENODEV)
		return perfmon_fail(err, rc, "%s has no event %s", core->uarch->name, name);
	if (rc)
		return fail_unknown(core, name, err);
	if (event->class == PERFMON_EVENT_HARDWARE && perfmon_cpu()->problem.code)
		return perfmon_fail(err, -ENODEV, "%s", perfmon_cpu()->problem.text);
	if (counter_mask)
		event->config = (event->config & ~0xff000000ULL) | counter_mask << 24;
	/* The kernel's generic events say which of a hybrid's PMUs they mean. */
	if (core->hybrid &&
	    (event->type == PERF_TYPE_HARDWARE || event->type == PERF_TYPE_HW_CACHE))
		event->config |= (uint64_t)core->pmu_type << 32;
	event->intel_topdown = (core->uarch->events & (PERFMON_ICX | PERFMON_SPR)) &&
			       event->type == core->pmu_type &&
			       (event->config == PERFMON_SLOTS_CONFIG ||
				(event->config & ~0x700ULL) == PERFMON_METRICS_CONFIG);
	return 0;
}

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

/* Lists each unit mask of an event, or the event itself if it has none. */
static void list_libpfm_event(const pfm_event_info_t *info, const char *source,
			      perfmon_event_fn *found, void *context)
{
	bool has_masks = false;

	for (int i = 0; i < info->nattrs; i++) {
		pfm_event_attr_info_t mask = { .size = sizeof(mask) };
		char name[256];

		if (pfm_get_event_attr_info(info->idx, i, PFM_OS_NONE, &mask) != PFM_SUCCESS ||
		    mask.type != PFM_ATTR_UMASK)
			continue;
		snprintf(name, sizeof(name), "%s:%s", info->name, mask.name);
		found(context, name, source, mask.desc);
		has_masks = true;
	}
	if (!has_masks)
		found(context, info->name, source, info->desc);
}

static void list_libpfm(const char *table, const char *source, perfmon_event_fn *found,
			void *context)
{
	pfm_pmu_info_t pmu;

	if (!table || !find_table(table, &pmu))
		return;
	for (int index = pmu.first_event; index != -1; index = pfm_get_event_next(index)) {
		pfm_event_info_t info = { .size = sizeof(info) };

		if (pfm_get_event_info(index, PFM_OS_NONE, &info) != PFM_SUCCESS)
			continue;
		/* Of the kernel's table, only the hardware events, and not under their C names. */
		if (strcmp(table, "perf") != 0 ||
		    (info.equiv && !strncmp(info.equiv, "PERF_COUNT_HW", 13)))
			list_libpfm_event(&info, source, found, context);
	}
}

void perfmon_events_list(const struct perfmon_core *core, perfmon_event_fn *found, void *context)
{
	const char *source = perfmon_event_source(core, PERFMON_EVENT_HARDWARE);

	for (const struct perfmon_known_event *known = perfmon_catalogue; known->name; known++) {
		char description[48] = "Simulated";

		if (known->uarchs != PERFMON_CALLGRIND)
			snprintf(description, sizeof(description), "The vendor's event r%llx",
				 (unsigned long long)known->config);
		if (known->uarchs & core->uarch->events)
			found(context, known->name, source, description);
	}
	if (core->uarch->events == PERFMON_CALLGRIND)
		return;
	for (size_t i = 0; i < PERFMON_COUNT_OF(plain_events); i++)
		found(context, plain_events[i].name,
		      perfmon_event_source(core, plain_events[i].class),
		      plain_events[i].description);
	perfmon_events_init();
	pthread_mutex_lock(&pfm_lock);
	list_libpfm(core_table(core), source, found, context);
	list_libpfm("perf", "generic", found, context);
	pthread_mutex_unlock(&pfm_lock);
}
