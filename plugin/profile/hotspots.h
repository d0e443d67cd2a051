/*
 * From the table of "show perfmon profile stacks" to a summary. The plugin can only say module and
 * offset; perfmonctl calls this again with a resolver that reads symbols and lines.
 */
#pragma once

#include "table/table.h"

struct perfmon_location {
	const char *function; /* never NULL: module+offset will do */
	const char *source;   /* "file:line", or NULL */
};

/* The texts must last until the next call. */
typedef struct perfmon_location perfmon_resolver(void *context, const char *module,
						 uint64_t address);

/* The default: no context. */
perfmon_resolver perfmon_resolve_to_offset;

/* Takes the next frame off a row's stack. False at its end. */
bool perfmon_next_frame(const struct perfmon_table *stacks, const char **frames,
			const char **module, uint64_t *address);

/* A row for each node, or with `by_line` for each function and line. */
void perfmon_hotspots(const struct perfmon_table *stacks, bool by_line, perfmon_resolver *resolve,
		      void *context, struct perfmon_table *summary);
