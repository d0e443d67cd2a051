/* Which walks are measured: one in N at random gaps, with N fixed or held to a budget. */
#pragma once

#include "base/common.h"

enum {
	PERFMON_EVERY_UNIT = 16
};

struct perfmon_sampler {
	uint32_t every; /* N, in units of 1/PERFMON_EVERY_UNIT */
	uint32_t random;
	uint32_t share_x65536; /* of the worker's time that measuring may take; 0 for no budget */
	int64_t credit, credit_limit;
	uint64_t spent, last_ticks; /* `spent` is added to by whoever measures */
};

/* `budget` is a percentage, or 0. */
struct perfmon_sampler perfmon_sampler_make(uint32_t every, double budget, uint32_t seed);

/* Called when a countdown ends. Sets the next one, and says whether to measure now. */
bool perfmon_sampler_admits(struct perfmon_sampler *sampler, uint32_t *countdown);

static inline bool perfmon_sampler_thins(const struct perfmon_sampler *sampler)
{
	return sampler->every > PERFMON_EVERY_UNIT || sampler->share_x65536;
}
