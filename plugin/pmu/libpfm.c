/* libpfm4's tables, for the events that our catalogue does not have. */
#include "base/text.h"
#include "pmu/names.h"

#include <perfmon/pfmlib_perf_event.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* libpfm4 promises nothing about threads. */
static pthread_mutex_t pfm_lock = PTHREAD_MUTEX_INITIALIZER;

/*
 * Hypervisors mask the model, so we choose the table, and libpfm4 must load them all. Only a
 * variable tells it so. setenv() could free the list that another thread of the host is reading,
 * so a longer list stands in for a moment, and is never freed.
 */
static void load_tables(void)
{
	static char all_tables[] = "LIBPFM_ENCODE_INACTIVE=1", **longer;
	char **hosts = environ;
	size_t count = 0;

	while (hosts && hosts[count])
		count++;
	longer = calloc(count + 2, sizeof(*longer));
	for (size_t i = 0; longer && i <= count; i++)
		longer[i] = i < count ? hosts[i] : all_tables;
	PERFMON_RELEASE(environ, longer ?: hosts);
	pfm_initialize();
	if (environ == longer)
		PERFMON_RELEASE(environ, hosts);
}

void perfmon_events_init(void)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	pthread_once(&once, load_tables);
}

static void lock_tables(void)
{
	perfmon_events_init();
	pthread_mutex_lock(&pfm_lock);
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

const char *perfmon_libpfm_table(const struct perfmon_core *core)
{
	pfm_pmu_info_t info;

	if (core->pfm || perfmon_cpu()->old_kernel ||
	    !(core->uarch->unpublished || perfmon_list_has(core->tags, "arm")))
		return core->pfm;
	lock_tables();
	bool detected = find_table(NULL, &info);

	pthread_mutex_unlock(&pfm_lock);
	return detected ? info.name : NULL;
}

static void classify_software(struct perfmon_event *event)
{
	event->class = PERFMON_EVENT_SOFTWARE;
	for (const struct perfmon_plain_event *plain = perfmon_plain_events; plain->name; plain++)
		if (plain->class != PERFMON_EVENT_CLOCK &&
		    plain->class != PERFMON_EVENT_INTERRUPTS && plain->config == event->config)
			event->class = plain->class;
}

bool perfmon_libpfm_look_up(const char *table, const char *name, struct perfmon_event *event)
{
	struct perf_event_attr attr = { .size = sizeof(attr) };
	char qualified[sizeof(event->name) + 32], *full_name = NULL;
	pfm_perf_encode_arg_t encoding = { .attr = &attr,
					   .fstr = &full_name,
					   .size = sizeof(encoding) };

	snprintf(qualified, sizeof(qualified), "%s::%s", table ? table : "", name);
	/* libpfm4 would quietly drop all that follows a comma. */
	if (!table || strchr(name, ','))
		return false;
	lock_tables();
	int rc = pfm_get_os_event_encoding(qualified, PFM_PLM3, PFM_OS_PERF_EVENT, &encoding);

	pthread_mutex_unlock(&pfm_lock);
	if (rc != PFM_SUCCESS)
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

/* Lists each unit mask of an event, or the event itself if it has none. */
static void list_event(const pfm_event_info_t *info, const char *source, perfmon_event_fn *found,
		       void *context)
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

void perfmon_libpfm_list(const char *table, const char *source, perfmon_event_fn *found,
			 void *context)
{
	pfm_pmu_info_t pmu;

	lock_tables();
	for (int index = table && find_table(table, &pmu) ? pmu.first_event : -1; index != -1;
	     index = pfm_get_event_next(index)) {
		pfm_event_info_t info = { .size = sizeof(info) };

		if (pfm_get_event_info(index, PFM_OS_NONE, &info) != PFM_SUCCESS)
			continue;
		/* Of the kernel's table, only the hardware events, and not under their C names. */
		if (strcmp(table, "perf") != 0 ||
		    (info.equiv && !strncmp(info.equiv, "PERF_COUNT_HW", 13)))
			list_event(&info, source, found, context);
	}
	pthread_mutex_unlock(&pfm_lock);
}
