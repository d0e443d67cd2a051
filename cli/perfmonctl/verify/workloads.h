/* Code whose counts are known. A unit of each stands for a packet. */
#pragma once

#include "base/error.h"

/* The memory that a workload goes through. */
struct footprint {
	void *cursor; /* of a chase: the next line */
	char *base;
	size_t bytes, mapped_bytes;
	void *mapping;
	bool fits_next_cache; /* a chase past one level, with room to spare in the next */
};

enum workload_id {
	SPIN,
	FAULTS,
	SLEEPS,
	LOOP,
	RANDOM_BRANCHES,
	ADDS,
	JUMPS,
	BLOCKED_LOADS,
	CHASE_IN_L1,
	CHASE_PAST_L1,
	CHASE_PAST_L2,
	CHASE_PAST_L3,
	CHASE_PAGES,
	READ_STREAM,
	WRITE_STREAM,
	WORKLOADS
};

enum {
	LINE_BYTES = 64
};

/* The PMU model of the tests knows these functions by their names and arguments. */
typedef void workload_fn(uint64_t units, struct footprint *footprint);

struct workload {
	const char *name;
	workload_fn *run;
	uint64_t batch; /* units; 0 for the whole footprint. A batch is far shorter than a time
			   slice */
};

extern const struct workload workloads[WORKLOADS];

/* footprint.c. Fails, with the reason, where this machine cannot hold the workload. */
int footprint_make(struct footprint *footprint, enum workload_id workload, int cpu,
		   struct perfmon_error *err);
void footprint_free(struct footprint *footprint);
