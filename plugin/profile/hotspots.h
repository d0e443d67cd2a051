/*
 * From the table of "show perfmon profile stacks" to a summary. The plugin can only say module and
 * offset; perfmonctl calls this again with a resolver that unwinds, and reads symbols and lines.
 */
#pragma once

#include "profile/packed.h"
#include "table/table.h"

/* The first columns of that table. After them come the costs per packet. */
enum perfmon_stacks_column {
	PERFMON_STACKS_THREAD,
	PERFMON_STACKS_NODE,
	PERFMON_STACKS_WITHIN,
	PERFMON_STACKS_SAMPLES,
	PERFMON_STACKS_COUNT,
	PERFMON_STACKS_CODE,
	PERFMON_STACKS_PROGRAM_COUNTER,
	PERFMON_STACKS_NUMBER,
	PERFMON_STACKS_WORDS, /* in hexadecimal, in the first row that has the stack's number */
	PERFMON_STACKS_FIRST_COST
};

/* What a summary has a row for. The table's property "by" has one. */
enum perfmon_hotspot_kind {
	PERFMON_BY_NODE,
	PERFMON_BY_FUNCTION,
	PERFMON_BY_LINE
};

/* All but the function may be NULL. */
struct perfmon_location {
	const char *function; /* module+offset will do */
	const char *inlined;  /* the function inside it that has the line */
	const char *source;   /* "file:line" */
	const char *path;     /* of that file */
};

/* The texts must last as long as the context. */
typedef struct perfmon_location perfmon_resolver(void *context, const struct perfmon_cell *row);

/* Such as "libc.so.6+0x1a2b". */
const char *perfmon_offset_name(struct perfmon_arena *arena, const char *module, uint64_t address);

void perfmon_hotspots(const struct perfmon_table *stacks, perfmon_resolver *resolve, void *context,
		      struct perfmon_table *summary);
