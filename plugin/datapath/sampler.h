/*
 * Which walks are measured. The walks to skip are drawn from a geometric distribution, so no
 * periodic load can keep step, and they can be drawn again at any time without bias.
 */
#pragma once

#include "base/common.h"

/* How much to measure. If both are set, the one that measures more wins. */
union perfmon_rate {
	struct {
		uint32_t every;	       /* one walk in this many, or 0 */
		uint32_t share_x65536; /* of the worker's time, or 0 */
	};
	uint64_t word; /* 0: nothing at all */
};

struct perfmon_sampler {
	union perfmon_rate rate;
	uint32_t every;	    /* the walks that one sample stands for at present */
	uint64_t next_walk; /* the number of the next that is measured */

	/* Keeping to a budget, in ticks. Whoever measures adds to `spent`. */
	uint64_t spent, spent_before_sample, sample_cost;
	uint64_t window_start, draws_before_window;
	int64_t credit, most_credit;
};

/* The control side: a rate from the options `every` and `budget`, in percent. */
union perfmon_rate perfmon_rate_of(uint32_t every, double budget);

/* Starts a window at `rate`. `draws` counts all walks and region calls so far. */
void perfmon_sampler_resume(struct perfmon_sampler *sampler, union perfmon_rate rate,
			    uint64_t draws, uint64_t ticks_per_second);

/* Ends a window, and sets the `every` that would have kept it within the budget. */
void perfmon_sampler_adapt(struct perfmon_sampler *sampler, uint64_t draws);

/* Draws `next_walk`, from `first_walk` on. */
void perfmon_sampler_skip(struct perfmon_sampler *sampler, uint64_t first_walk, uint64_t *random);

/* A walk was drawn and is about to be measured. */
void perfmon_sampler_take(struct perfmon_sampler *sampler);

static inline bool perfmon_sampler_overspent(const struct perfmon_sampler *sampler)
{
	return sampler->rate.share_x65536 && (int64_t)sampler->spent > sampler->most_credit;
}

/* A linear congruential generator; the high half of its state is the number. */
PERFMON_INLINE uint32_t perfmon_draw(uint64_t *random)
{
	*random = *random * 6364136223846793005ULL + 1;
	return (uint32_t)(*random >> 32);
}
