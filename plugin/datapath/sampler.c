#include "datapath/sampler.h"

#include "base/capacity.h"
#include "base/clock.h"

/* The rest of a budget pays for what is not timed: deciding, counting, and colder caches. */
static const double TIMED_PART_OF_BUDGET = 0.6;
static const double SAVINGS_SECONDS = 0.01;

struct perfmon_sampler perfmon_sampler_make(uint32_t every, double budget, uint32_t seed)
{
	double share = budget / 100 * TIMED_PART_OF_BUDGET;

	return (struct perfmon_sampler){
		.every = every * PERFMON_EVERY_UNIT,
		.random = seed * 2654435761U | 1,
		.share_x65536 = (uint32_t)(share * 65536),
		.credit_limit = (int64_t)(share * SAVINGS_SECONDS * perfmon_ticks_per_second()),
		.last_ticks = perfmon_ticks(),
	};
}

static uint32_t random_below(struct perfmon_sampler *sampler, uint32_t below)
{
	sampler->random ^= sampler->random << 13;
	sampler->random ^= sampler->random >> 17;
	sampler->random ^= sampler->random << 5;
	return (uint32_t)((uint64_t)sampler->random * below >> 32);
}

/* Time earns credit and measuring spends it. In debt nothing is measured, so the budget holds. */
static bool within_budget(struct perfmon_sampler *sampler)
{
	uint64_t now = perfmon_ticks(),
		 elapsed = PERFMON_MIN(now - sampler->last_ticks, UINT64_MAX >> 16);
	uint32_t every = sampler->every;

	sampler->credit +=
		(int64_t)(elapsed * sampler->share_x65536 >> 16) - (int64_t)sampler->spent;
	sampler->spent = 0;
	sampler->last_ticks = now;
	if (sampler->credit < 0)
		every += every >> 3;
	else if (sampler->credit > sampler->credit_limit)
		every -= every >> 2;
	else
		every -= (every >> 5) + 1;
	sampler->credit = PERFMON_MIN(sampler->credit, sampler->credit_limit);
	every = PERFMON_MIN(every, PERFMON_MAX_EVERY * PERFMON_EVERY_UNIT);
	PERFMON_STORE(sampler->every, PERFMON_MAX(every, PERFMON_EVERY_UNIT));
	return sampler->credit >= 0;
}

bool perfmon_sampler_admits(struct perfmon_sampler *sampler, uint32_t *countdown)
{
	bool admitted = !sampler->share_x65536 || within_budget(sampler);

	/* Uniform on 1..2N-1: a fixed gap would keep hitting one phase of a periodic load. */
	*countdown = 1 + random_below(sampler, 2 * sampler->every / PERFMON_EVERY_UNIT - 1);
	return admitted;
}
