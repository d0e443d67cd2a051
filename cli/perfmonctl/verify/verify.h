/* perfmonctl doctor --verify: workloads with known answers, through the real probe and bundles. */
#pragma once

#include "cli/perfmonctl/verify/workloads.h"
#include "table/table.h"

/* verify.c. `bundles` is `show perfmon bundle`. Returns how many checks failed, or an error. */
int verify_bundles(const struct perfmon_table *bundles, struct perfmon_table *report,
		   struct perfmon_error *err);

/* machine.c: what a bug report needs to say about the machine, as properties and a note. */
void describe_for_report(struct perfmon_table *report);

/* host.c: a dataplane in this process, with one pinned worker and a node for each round. */

enum {
	ROUNDS = 9
};

/* Returns the worker's CPU. It lasts as long as the process. */
int host_start(struct perfmon_error *err);

/* The worker walks the first `nodes` nodes `walks` times. Each call runs `units` of the workload.
 */
struct order {
	workload_fn *run;
	struct footprint *footprint;
	uint64_t units;
	unsigned nodes, walks;
};

void host_run(const struct order *order);

/* checks.c */

/* How a metric becomes the figure that is judged. */
enum figure {
	AS_SHOWN,
	PER_UNIT,	/* a total */
	RATE_PER_UNIT,	/* a count for each second */
	IN_NANOSECONDS, /* ticks */
	LINES_PER_UNIT, /* MB/s, less what the idle machine has */
};

/* What the figure is held against. The last three are ratios to a plain measurement of the same. */
enum reference {
	BOUNDS,
	OTHER_SHARES,
	SHORTER_BATCHES,
	READ_BY_KERNEL,
	TAKING_TURNS
};

struct check {
	const char *bundle, *metric;
	enum workload_id workload;
	double low, high;
	enum figure figure;
	enum reference reference;
	const char *rivals; /* the shares that this one must exceed */
	bool in_next_cache; /* it holds only if the footprint fits there */
};

/* Ends with a NULL bundle. */
extern const struct check checks[];

/* measure.c */

/* The median of the rounds. Where `value` is NaN, the error says why. */
struct measurement {
	double value, largest_rival;
	bool cannot_count; /* for a reason that is no fault, such as an event that this CPU lacks */
	bool stands_still;
	struct perfmon_error problem;
};

void measure(const struct check *check, const char *type, struct footprint *footprint,
	     struct measurement *result);
