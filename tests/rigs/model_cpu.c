/* Which events a CPU can count, and on which counters, by the rules of Linux's arch/x86/events. */
#include "model_state.h"

enum {
	FIRST_FIXED = 32,
	EVENT_FLAGS = 0xffa40000 /* cmask, inv, any and edge */
};

static const struct cpu cpus[] = {
	{ "bdx", BDX, 4, 4 },
	{ "skx", SKX, 4, 4 },
	{ "clx", SKX, 4, 4 },
	{ "icx", ICX, 8, 5, 4 },
	{ "spr", SPR, 8, 6, 8 },
	{ "emr", SPR, 8, 6, 8 },
	{ "gnr", SPR, 8, 6, 8 },
	{ "adl", SPR, 8, 6, 8 },
	{ "mtl", SPR, 8, 6, 8 },
	{ "glm", GLM, 4, 3 },
	{ "snr", SNR, 4, 4 },
	{ "grt", GRT, 6, 5 },
	{ "srf", SRF, 8, 6 },
	{ "cwf", CWF, 8, 8 },
	{ "zen5", ZEN, 6, 8 },
	{ "zen6", ZEN, 6, 8 },
	{ "zen", ZEN, 6, 6 },
	{ "neoverse-n2", ARM, 6, 5, 0, 1, 3 },
	{ "neoverse-v1", ARM, 6, 8, 0, 4, 0 },
	{ "neoverse-v2", ARM, 6, 8, 0, 1, 3 },
	{ "neoverse-v3", ARM, 6, 10 },
	{ "neoverse", ARM, 6, 5 },
	{ "ampereone", ARM, 6, 4 },
	{ "cortex", ARM, 6, 4 },
	{ "armv8", ARM, 6, 4 },
	{ "", GENERIC, 4, 4 },
};

/* The first match wins. An event that matches none can use any general counter. */
static const struct {
	enum family family;
	unsigned first, last, umask; /* 0 for any umask */
	uint64_t counters;
} constraints[] = {
	{ BDX, 0x48, 0x48, 0x01, 0x4 },	 { BDX, 0xa3, 0xa3, 0x0c, 0x4 },
	{ BDX, 0xd0, 0xd2, 0, 0xf },	 { BDX, 0xcd, 0xcd, 0, 0xf },
	{ SKX, 0xd0, 0xd2, 0, 0xf },	 { SKX, 0xcd, 0xcd, 0, 0xf },
	{ SKX, 0xc6, 0xc6, 0, 0xf },	 { ICX, 0x03, 0x0a, 0, 0xf },
	{ ICX, 0x1f, 0x28, 0, 0xf },	 { ICX, 0x48, 0x56, 0, 0xf },
	{ ICX, 0x60, 0x8b, 0, 0xf },	 { ICX, 0xa3, 0xa3, 0x04, 0xff },
	{ ICX, 0xa3, 0xa3, 0x10, 0xff }, { ICX, 0xa3, 0xa3, 0x14, 0xff },
	{ ICX, 0xa3, 0xa3, 0, 0xf },	 { ICX, 0xa8, 0xb0, 0, 0xf },
	{ ICX, 0xb7, 0xbd, 0, 0xf },	 { ICX, 0xd0, 0xe6, 0, 0xf },
	{ SPR, 0x2e, 0x2e, 0, 0xff },	 { SPR, 0x3c, 0x3c, 0, 0xff },
	{ SPR, 0x01, 0x8f, 0, 0xf },	 { SPR, 0xa3, 0xa3, 0x04, 0xff },
	{ SPR, 0xa3, 0xa3, 0, 0xf },	 { SPR, 0xa4, 0xa4, 0x04, 0x1 },
	{ SPR, 0xa4, 0xa4, 0x08, 0x1 },	 { SPR, 0xd0, 0xdf, 0, 0xf },
};

const struct cpu *cpu_of_pmu(uint32_t type)
{
	const char *name = getenv("PERFMON_CPU") ?: "";
	const struct cpu *cpu = cpus;

	if (type > PERF_TYPE_RAW && type < FIRST_UNCORE_TYPE &&
	    (!strncmp(name, "adl", 3) || !strncmp(name, "mtl", 3)))
		name = strncmp(name, "mtl", 3) ? "grt" : "srf";
	while (strncmp(cpu->name, name, strlen(cpu->name)) != 0)
		cpu++;
	return cpu;
}

static bool has_top_down(const struct event *event)
{
	return event->cpu->metrics && !knob.old_kernel && event->attr.type >= PERF_TYPE_RAW;
}

bool is_metric(const struct event *event)
{
	return has_top_down(event) && (event->attr.config & 0xf8ff) == 0x8000;
}

bool is_slots(const struct event *event)
{
	return has_top_down(event) && (event->attr.config & 0xffff) == SLOTS;
}

/* A bit for each counter that the event may use. */
static uint64_t counters_for(const struct event *event)
{
	enum family family = event->cpu->family;
	uint64_t config = event->attr.config,
		 general = (1ULL << (knob.counters ?: event->cpu->counters)) - 1;
	unsigned code = config & 0xff, umask = config >> 8 & 0xff;

	if (event->attr.type < PERF_TYPE_RAW || family == ZEN || family == GENERIC)
		return general;
	if (family == ARM)
		return general | (uint64_t)(config == 0x11) << (FIRST_FIXED + 1);
	if (is_slots(event))
		return knob.guest ? 0 : 1ULL << (FIRST_FIXED + 3);
	if (config == 0x300)
		return 1ULL << (FIRST_FIXED + 2);
	if (config == 0xc0 || config == 0x3c)
		return general | 1ULL << (FIRST_FIXED + (config == 0x3c));
	for (size_t i = 0; i < sizeof(constraints) / sizeof(*constraints) && !knob.old_kernel; i++)
		if (constraints[i].family == family && code >= constraints[i].first &&
		    code <= constraints[i].last &&
		    (!constraints[i].umask || constraints[i].umask == umask))
			return general & constraints[i].counters;
	return general;
}

/* The watchdog counts cycles. Other users hold the highest general counters. */
static uint64_t held_by_others(const struct cpu *cpu)
{
	bool has_fixed = cpu->family != ZEN && cpu->family != GENERIC;
	int64_t left =
		(knob.counters ?: cpu->counters) - knob.taken - (knob.watchdog && !has_fixed);

	return (uint32_t)(UINT32_MAX << (left > 0 ? left : 0)) | (uint64_t)knob.watchdog
									 << (FIRST_FIXED + 1);
}

/* These put their config1 into one register, MSR_PEBS_FRONTEND. */
static bool frontend_register_is_shared(struct event **set, size_t count)
{
	uint64_t held = 0;

	for (size_t i = 0; i < count; i++) {
		uint64_t code = set[i]->attr.config & 0xffff, wanted = set[i]->attr.config1;

		if (set[i]->cpu->family != SPR || (code != 0x40ad && code != 0x4c2))
			continue;
		if (held && held != wanted)
			return true;
		held = wanted;
	}
	return false;
}

static int pick(uint64_t free_counters, unsigned rotation)
{
	if (free_counters >> FIRST_FIXED)
		return FIRST_FIXED + __builtin_ctzll(free_counters >> FIRST_FIXED);
	for (rotation %= (unsigned)__builtin_popcountll(free_counters); rotation; rotation--)
		free_counters &= free_counters - 1;
	return __builtin_ctzll(free_counters);
}

/* As perf_assign_events() does, the events with the fewest choices go first. */
bool assign(struct event **set, size_t count, unsigned rotation, bool in_earnest)
{
	uint64_t used = in_earnest ? held_by_others(set[0]->cpu) : 0;
	uint32_t selectors[MOST_ON_PMU];
	int weights[MOST_ON_PMU];

	for (size_t i = 0; i < count; i++)
		weights[i] = __builtin_popcountll(counters_for(set[i]));
	for (int weight = 0; weight < 64; weight++) {
		for (size_t i = 0; i < count; i++) {
			if (weights[i] != weight)
				continue;
			uint64_t free_counters = counters_for(set[i]) & ~used;

			selectors[i] = METRICS;
			if (is_metric(set[i]))
				continue;
			if (!free_counters)
				return false;
			unsigned counter = (unsigned)pick(free_counters, rotation);

			used |= 1ULL << counter;
			selectors[i] =
				counter < FIRST_FIXED ? counter : FIXED | (counter - FIRST_FIXED);
		}
	}
	if (frontend_register_is_shared(set, count))
		return false;
	for (size_t i = 0; i < count && in_earnest; i++)
		set[i]->selector = selectors[i];
	return true;
}

static bool breaks_top_down_rules(const struct event *event)
{
	const struct perf_event_attr *attr = &event->attr;

	if ((is_slots(event) || is_metric(event)) &&
	    (attr->config & EVENT_FLAGS || attr->config1 || attr->config2))
		return true;
	return is_metric(event) &&
	       (knob.no_metrics || knob.guest ||
		(int)(attr->config >> 8 & 7) >= event->cpu->metrics || !is_slots(event->leader) ||
		attr->sample_period || event->leader->attr.sample_period);
}

/* Like validate_group(), it checks a group against an empty PMU. */
bool is_valid(struct event *event)
{
	const struct event *leader = event->leader;
	struct event *set[MOST_ON_PMU];
	size_t count = 0;

	if (leader != event &&
	    (event->attr.pinned || event->cpu != leader->cpu || event->tid != leader->tid ||
	     event->cpu_number != leader->cpu_number))
		return false;
	if (event->attr.type >= FIRST_UNCORE_TYPE)
		return event->tid < 0 && !event->attr.exclude_kernel && !event->attr.exclude_user &&
		       !event->attr.exclude_hv;
	EACH(member, member->leader == leader && count < MOST_ON_PMU)
	set[count++] = member;
	return !breaks_top_down_rules(event) && assign(set, count, 0, false);
}
