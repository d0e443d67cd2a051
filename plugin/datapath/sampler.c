#include "datapath/sampler.h"

#include "datapath/tracker.h"

enum {
	MOST_SHIFT = 20,
	/* Unspent budget can be saved for 1/32 of a second. It lets a run measure its first walks.
	 */
	SAVINGS_SHIFT = 5,
	/* A window of less than 1/1024 of a second says too little about the rate of walks. */
	SHORTEST_WINDOW_SHIFT = 5,
};

/* The rest of a budget pays for what is not timed: deciding, counting, and colder caches. */
static const double TIMED_PART_OF_BUDGET = 0.6;

union perfmon_rate perfmon_rate_of(uint32_t every, double budget)
{
	return (union perfmon_rate){ { every,
				       (uint32_t)(budget / 100 * TIMED_PART_OF_BUDGET * 65536) } };
}

static void set_shift(struct perfmon_sampler *sampler, unsigned shift)
{
	uint32_t every = sampler->rate.every;

	if (sampler->rate.share_x65536 && (!every || every > 1U << shift))
		every = 1U << shift;
	PERFMON_STORE(sampler->every, every);
}

/* -ln(draw / 2^32) in 65,536ths, from the draw's leading zeros and a parabola for the rest. */
static uint64_t exponential_x65536(uint32_t draw)
{
	const uint64_t one = 65536, ln_2 = 45426, bulge = 22513;
	uint64_t zeros = (uint64_t)__builtin_clz(draw | 1);
	uint64_t mantissa = (uint32_t)((uint64_t)draw << (zeros + 1)) >> 16;
	uint64_t log_2 = mantissa + (bulge * mantissa * (one - mantissa) >> 32);

	return ((zeros + 1) * one - log_2) * ln_2 >> 16;
}

void perfmon_sampler_skip(struct perfmon_sampler *sampler, uint64_t first_walk, uint64_t *random)
{
	uint64_t every = sampler->every;

	sampler->next_walk = every ? first_walk : UINT64_MAX;
	/* Rounding down takes half a walk off the mean, which must be `every` - 1. */
	if (every > 1)
		sampler->next_walk +=
			exponential_x65536(perfmon_draw(random)) * (2 * every - 1) >> 17;
}

static void start_window(struct perfmon_sampler *sampler, uint64_t now, uint64_t draws)
{
	sampler->window_start = now;
	sampler->draws_before_window = draws;
	sampler->spent = sampler->spent_before_sample = 0;
}

void perfmon_sampler_resume(struct perfmon_sampler *sampler, union perfmon_rate rate,
			    uint64_t draws, uint64_t ticks_per_second)
{
	if (rate.word != sampler->rate.word) {
		sampler->rate = rate;
		sampler->credit = sampler->most_credit =
			(int64_t)(ticks_per_second * rate.share_x65536 >> 16 >> SAVINGS_SHIFT);
		set_shift(sampler, 0);
	}
	start_window(sampler, perfmon_now(), draws);
}

void perfmon_sampler_take(struct perfmon_sampler *sampler)
{
	uint64_t latest = sampler->spent - sampler->spent_before_sample;

	if (latest)
		sampler->sample_cost =
			sampler->sample_cost ? (3 * sampler->sample_cost + latest) >> 2 : latest;
	sampler->spent_before_sample = sampler->spent;
}

void perfmon_sampler_adapt(struct perfmon_sampler *sampler, uint64_t draws)
{
	if (!sampler->rate.share_x65536)
		return;
	uint64_t now = perfmon_now(),
		 elapsed = PERFMON_MIN(now - sampler->window_start, UINT64_MAX >> 17);
	uint64_t earned =
		(elapsed - PERFMON_MIN(sampler->spent, elapsed)) * sampler->rate.share_x65536 >> 16;
	unsigned shift = 0;

	if ((int64_t)earned < sampler->most_credit >> SHORTEST_WINDOW_SHIFT &&
	    !perfmon_sampler_overspent(sampler))
		return;
	perfmon_sampler_take(sampler);
	sampler->credit += (int64_t)earned - (int64_t)sampler->spent;
	sampler->credit = PERFMON_MIN(sampler->credit, sampler->most_credit);
	/* A debt is paid back by measuring less. */
	uint64_t allowed = sampler->credit < 0 ? earned >> 1 : earned;
	uint64_t cost_of_all = (draws - sampler->draws_before_window) * sampler->sample_cost;

	while (shift < MOST_SHIFT && cost_of_all >> shift > allowed)
		shift++;
	set_shift(sampler, shift);
	start_window(sampler, now, draws);
}
