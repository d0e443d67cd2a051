/* The stacks of a profile, unwound from what the dataplane hands over (profile/packed.h). */
#pragma once

#include "base/capacity.h"
#include "cli/perfmonctl/symbols/symbols.h"

enum {
	MOST_FRAMES = 256
};

struct unwinder {
	struct symbols symbols;
	struct symbol_file *modules[PERFMON_IN_STACK + 1];
	const char *stacks[PERFMON_MAX_PROFILE_STACKS + 1]; /* the words of each, by its number */
	bool is_attached;

	/* The sample that is being unwound. */
	uint64_t program_counter, slots[1 << (64 - PERFMON_MODULE_BITS - PERFMON_ADDRESS_BITS)];
	bool lost_track;

	/* Its frames, the innermost first. NULL is code that is in no file. */
	const struct code *frames[MOST_FRAMES];
	size_t frame_count;
	bool is_whole; /* they reach the thread's start */
};

/* For a table of `show perfmon profile stacks`, which must outlive it. NULL on failure. */
struct unwinder *unwinder_create(const struct perfmon_table *stacks, pid_t pid,
				 struct perfmon_error *err);
void unwinder_free(struct unwinder *unwinder);

/* Sets the frames to those of a row. */
void unwind(struct unwinder *unwinder, const struct perfmon_cell *row);

/* What was sampled in a row, or NULL. */
const struct code *sampled_code(struct unwinder *unwinder, const struct perfmon_cell *row);
