/* What the files that read event names share. */
#pragma once

#include "pmu/event.h"

/* event_list.c: the events that are not the CPU's, ending with a NULL name. */
extern const struct perfmon_plain_event {
	const char *name;
	enum perfmon_event_class class;
	uint64_t config;
	const char *description;
} perfmon_plain_events[];

/* Whether the kernel says that an Arm core lacks the event with this code. */
static inline bool perfmon_core_lacks(const struct perfmon_core *core, uint64_t config)
{
	return !(config & ~0x403fULL) && core->unimplemented[config >> 14] >> (config & 63) & 1;
}

/* The error for a name that nothing knows. */
int perfmon_fail_unknown_event(const struct perfmon_core *core, const char *name,
			       struct perfmon_error *err);

/* modifiers.c */

/* What follows an event's name. */
struct perfmon_modifiers {
	bool user, kernel;
	uint8_t precise;
	uint64_t flags, flag_mask; /* x86's counter mask, edge and invert, as bits of config */
};

/* Reads one of perf's words, such as "upp". False if it is none. */
bool perfmon_modifiers_read(const char *word, struct perfmon_modifiers *modifiers);

/*
 * Takes modifiers off the end of a name. Some of perf's letters are also unit masks, so without
 * `all_letters` only u and k are taken.
 */
void perfmon_modifiers_take(char *name, bool all_letters, struct perfmon_modifiers *modifiers);

/* libpfm.c. Any thread. A NULL table has no events. */
const char *perfmon_libpfm_table(const struct perfmon_core *core);
bool perfmon_libpfm_look_up(const char *table, const char *name, struct perfmon_event *event);
void perfmon_libpfm_list(const char *table, const char *source, perfmon_event_fn *found,
			 void *context);
