#include "base/text.h"
#include "pmu/kernel.h"
#include "pmu/names.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Vendors write A.B, libpfm4 writes A:B, and both spell the rest of B with '.' or '_'. */
static bool same_name(const char *a, const char *b)
{
	for (; *a && *b; a++, b++)
		if (tolower((unsigned char)*a) != tolower((unsigned char)*b) &&
		    !(strchr(".:_-", *a) && strchr(".:_-", *b)))
			return false;
	return *a == *b;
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
			event->config1 = known->config1;
			return 0;
		}
		rc = -ENODEV;
	}
	return rc;
}

static const char *without_alias(const char *name)
{
	static const char prefix[] = "PAPI_";

	if (strncasecmp(name, prefix, strlen(prefix)) != 0)
		return same_name(name, "branch-instructions") ? "branches"
		       : same_name(name, "cpu-cycles")	      ? "cycles"
							      : name;
	for (const struct perfmon_preset *preset = perfmon_presets; preset->names; preset++)
		if (preset->event && !strcasecmp(preset->names, name + strlen(prefix)))
			return preset->event;
	return name;
}

/* The names that the kernel gives, such as topdown-retiring, and tracepoints such as
 * sched:sched_switch. */
static bool look_up_sysfs(const struct perfmon_core *core, const char *name,
			  struct perfmon_event *event)
{
	char path[sizeof(event->name) + 8], *colon;

	snprintf(path, sizeof(path), "events/%s", name);
	if (*name && *name != '.' && perfmon_sysfs_pmu_has(core->pmu, path))
		return !perfmon_sysfs_encode(core->pmu, name, event->configs, NULL);
	perfmon_copy_text(path, sizeof(path), name);
	if (!(colon = strchr(path, ':')))
		return false;
	*colon = '/';
	long id = perfmon_sysfs_tracepoint(path);

	if (id < 0)
		return false;
	event->class = PERFMON_EVENT_SOFTWARE;
	event->type = PERF_TYPE_TRACEPOINT;
	event->config = (uint64_t)id;
	return true;
}

/* A name without modifiers. It fails with -ENODEV or -ENOENT. */
static int look_up(const struct perfmon_core *core, const char *qualified,
		   struct perfmon_event *event)
{
	const char *table = perfmon_libpfm_table(core), *separator = strstr(qualified, "::");
	const char *name = separator ? separator + 2 : qualified;
	bool simulated = core->uarch->events == PERFMON_CALLGRIND;
	char given_table[sizeof(event->name)] = "";

	if (separator)
		perfmon_copy_text(given_table, (size_t)(separator - qualified) + 1, qualified);
	for (const struct perfmon_plain_event *plain = perfmon_plain_events; plain->name; plain++) {
		if (!same_name(plain->name, name))
			continue;
		event->class = plain->class;
		event->type = PERF_TYPE_SOFTWARE;
		event->config = plain->config;
		return simulated ? -ENODEV : 0;
	}
	if (simulated) {
		event->class = PERFMON_EVENT_SIMULATED;
		/* Any other name may be right for the real CPU. */
		return look_up_catalogue(core, without_alias(name), event) ? -ENODEV : 0;
	}
	if (!strcasecmp(given_table, "perf"))
		return perfmon_libpfm_look_up("perf", name, event) ? 0 : -ENOENT;
	if (separator && !(table && !strcasecmp(given_table, table)) &&
	    strcasecmp(given_table, core->uarch->name) != 0)
		return perfmon_libpfm_look_up(given_table, name, event) ? -ENODEV : -ENOENT;
	if (parse_raw(name, &event->config))
		return 0;
	name = without_alias(name);
	int rc = look_up_catalogue(core, name, event);

	if (rc && (perfmon_libpfm_look_up(table, name, event) ||
		   perfmon_libpfm_look_up("perf", name, event) || look_up_sysfs(core, name, event)))
		return 0;
	return rc;
}

static int resolve_name(const struct perfmon_core *core, struct perfmon_event *event,
			struct perfmon_modifiers *modifiers, struct perfmon_error *err)
{
	const char *restriction = perfmon_cpu_restriction(perfmon_cpu());
	char bare[sizeof(event->name)];

	perfmon_copy_text(bare, sizeof(bare), event->name);
	perfmon_modifiers_take(bare, false, modifiers);
	int rc = look_up(core, bare, event);

	if (rc) {
		perfmon_modifiers_take(bare, true, modifiers);
		rc = look_up(core, bare, event);
	}
	if (rc == -ENODEV && restriction)
		return perfmon_fail(err, rc, "cannot count %s: %s", event->name, restriction);
	if (rc == -ENODEV)
		return perfmon_fail(err, rc, "%s has no event %s", core->uarch->name, event->name);
	char *colon = strrchr(bare, ':');

	if (rc && colon && colon > bare && strlen(colon) <= 3) {
		*colon = '\0';
		if (!look_up(core, bare, event))
			return perfmon_fail(
				err, rc,
				"unknown modifier ':%s' in %s; the usual ones are :u and :k",
				colon + 1, event->name);
		*colon = ':';
	}
	return rc ? perfmon_fail_unknown_event(core, bare, err) : 0;
}

static bool names_pmu(const char *name, const char *pmu)
{
	return !strncasecmp(name, pmu, strlen(pmu)) && name[strlen(pmu)] == '/';
}

bool perfmon_event_is_uncore(const char *name)
{
	return strchr(name, '/') && !names_pmu(name, "cpu") && !names_pmu(name, "cpu_core") &&
	       !names_pmu(name, "cpu_atom") && strncasecmp(name, "armv", 4) != 0;
}

/* In "cpu/branch-misses,cmask=1/", the first term may be any name of a raw event. */
static const char *take_named_term(const struct perfmon_core *core, const char *terms,
				   struct perfmon_event *event)
{
	struct perfmon_event named = *event;
	size_t length = strcspn(terms, ",");
	char first[sizeof(event->name)];

	perfmon_copy_text(first, length + 1, terms);
	if (strchr(first, '=') || look_up(core, first, &named) || named.type != core->pmu_type)
		return terms;
	*event = named;
	return terms + length;
}

/* perf's "cpu/event=0xa4,umask=0x04/u". */
static int resolve_terms(const struct perfmon_core *core, struct perfmon_event *event,
			 struct perfmon_modifiers *modifiers, struct perfmon_error *err)
{
	char copy[sizeof(event->name)], *rest = copy;

	perfmon_copy_text(copy, sizeof(copy), event->name);
	const char *pmu = strsep(&rest, "/");
	char *terms = strsep(&rest, "/");

	for (char *at = terms; *at; at++)
		*at = (char)tolower((unsigned char)*at);
	if (!*terms || (rest && !perfmon_modifiers_read(rest + (*rest == ':'), modifiers)))
		return perfmon_fail(err, -ENOENT,
				    "cannot read the event '%s'; write PMU/TERM=VALUE,.../, with "
				    "modifiers such as u or k after it",
				    event->name);
	if (core->uarch->events == PERFMON_CALLGRIND ||
	    (core->hybrid && strcasecmp(pmu, "cpu") != 0 && strcasecmp(pmu, core->pmu) != 0))
		return perfmon_fail(err, -ENODEV, "%s has no event %s", core->uarch->name,
				    event->name);
	int rc = perfmon_sysfs_check_pmu(
		core->hybrid || strcasecmp(pmu, "cpu_atom") != 0 ? core->pmu : pmu, err);

	if (rc)
		return rc;
	if (!perfmon_sysfs_encode(core->pmu, take_named_term(core, terms, event), event->configs,
				  err))
		return 0;
	/* The PMU is there, so the mistake is in the name. */
	if (err)
		err->code = -ENOENT;
	return -ENOENT;
}

/* Applies the modifiers, and what this core asks of any hardware event. */
static int complete(const struct perfmon_core *core, const struct perfmon_modifiers *modifiers,
		    struct perfmon_event *event, struct perfmon_error *err)
{
	bool raw = event->class == PERFMON_EVENT_HARDWARE && event->type == core->pmu_type;

	event->mode_given = modifiers->user || modifiers->kernel;
	event->user = modifiers->user || !modifiers->kernel;
	event->kernel = modifiers->kernel;
	event->precise = modifiers->precise;
	if (event->class == PERFMON_EVENT_HARDWARE && perfmon_cpu()->problem.code)
		return perfmon_fail(err, -ENODEV, "%s", perfmon_cpu()->problem.text);
	if (modifiers->flags && (!raw || perfmon_list_has(core->tags, "arm")))
		return perfmon_fail(err, -ENODEV,
				    "cannot count %s: only an x86 core's own events take a counter "
				    "mask, edge or invert",
				    event->name);
	if (raw && perfmon_core_lacks(core, event->config))
		return perfmon_fail(err, -ENODEV,
				    "the kernel says that this core does not implement %s",
				    event->name);
	event->config = (event->config & ~modifiers->flag_mask) | modifiers->flags;
	/* The kernel's generic events say which of a hybrid's PMUs they mean. */
	if (core->hybrid &&
	    (event->type == PERF_TYPE_HARDWARE || event->type == PERF_TYPE_HW_CACHE))
		event->config |= (uint64_t)core->pmu_type << 32;
	event->intel_topdown = raw && core->uarch->events & (PERFMON_ICX | PERFMON_SPR) &&
			       (event->config == PERFMON_SLOTS_CONFIG ||
				(event->config & ~0x700ULL) == PERFMON_METRICS_CONFIG);
	if (perfmon_event_metric_byte(event) >= 0 && !core->has_metrics && !core->hybrid)
		return perfmon_fail(err, -ENODEV,
				    "cannot count %s: the kernel offers no PERF_METRICS here, as "
				    "in a VM; use bundle `topdown`",
				    event->name);
	return 0;
}

int perfmon_event_resolve(const struct perfmon_core *core, const char *name,
			  struct perfmon_event *event, struct perfmon_error *err)
{
	struct perfmon_modifiers modifiers = { 0 };

	*event = (struct perfmon_event){ .type = core->pmu_type };
	if (strlen(name) >= sizeof(event->name))
		return perfmon_fail(err, -ENOENT,
				    "the event name '%.40s...' is longer than %zu characters", name,
				    sizeof(event->name) - 1);
	perfmon_copy_text(event->name, sizeof(event->name), name);
	if (perfmon_event_is_uncore(name)) {
		event->class = PERFMON_EVENT_UNCORE;
		return 0;
	}
	int rc = (strchr(name, '/') ? resolve_terms : resolve_name)(core, event, &modifiers, err);

	return rc ? rc : complete(core, &modifiers, event, err);
}

bool perfmon_events_equal(const struct perfmon_event *a, const struct perfmon_event *b)
{
	if (a->class == PERFMON_EVENT_UNCORE)
		return !strcmp(a->name, b->name);
	return a->class == b->class && a->type == b->type && a->user == b->user &&
	       a->kernel == b->kernel && !memcmp(a->configs, b->configs, sizeof(a->configs));
}
