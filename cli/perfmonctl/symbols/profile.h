/* A table of `show perfmon profile stacks` in the programmer's own terms. */
#pragma once

#include "cli/perfmonctl/symbols/unwind.h"

#include <jansson.h>

/* What `show perfmon profile` gives, with functions and lines. */
void profile_summarise(struct unwinder *unwinder, const struct perfmon_table *stacks,
		       struct perfmon_table *summary);

/* Folded stacks: {"thread;node;outer;inner": samples}. NULL if memory runs out. */
json_t *profile_fold(struct unwinder *unwinder, const struct perfmon_table *stacks);

/* The text of a location's line, from its `path` and `source`. It is null if it cannot be read. */
json_t *read_source_line(const char *path, const char *source);
