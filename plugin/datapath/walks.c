/* Following the engine's settings, and choosing the walks that the clock and each group measure. */
#include "datapath/probe.h"

static uint64_t draws(const struct perfmon_probe *probe)
{
	return probe->tracker->walks + probe->regions.calls;
}

static void follow_rate(struct perfmon_probe *probe, struct perfmon_sampler *sampler,
			union perfmon_rate rate, bool resumes)
{
	if (resumes || rate.word != sampler->rate.word)
		perfmon_sampler_resume(sampler, rate, draws(probe), probe->ticks_per_second);
	else
		perfmon_sampler_adapt(sampler, draws(probe));
	perfmon_sampler_skip(sampler, probe->tracker->walks, &probe->random);
}

static void forget_group(struct perfmon_probe *probe, enum perfmon_group_kind kind)
{
	probe->turns[kind].group = NULL;
	perfmon_counters_start_walk(&probe->counters[kind], NULL, false);
	for (size_t i = 0; i < probe->regions.depth; i++)
		probe->regions.frames[i].groups[kind] = NULL;
}

void perfmon_probe_forget_counters(struct perfmon_probe *probe)
{
	PERFMON_EACH_KIND(kind)
		forget_group(probe, kind);
}

static void follow_turn(struct perfmon_probe *probe, enum perfmon_group_kind kind)
{
	struct perfmon_turn *turn = &probe->turns[kind];
	struct perfmon_probe_group *group = PERFMON_ACQUIRE(turn->wanted);
	uint32_t number = group ? PERFMON_LOAD(group->turn) : 0;
	bool switches = group != turn->group || number != turn->number;

	if (switches)
		forget_group(probe, kind);
	turn->group = group;
	turn->number = number;
	if (!group)
		return;
	follow_rate(probe, &group->sampler,
		    (union perfmon_rate){ .word = PERFMON_LOAD(group->rate.word) }, switches);
	/* The walks of one slice are alike, so they are one sample. */
	group->replicate = (group->replicate + switches) % PERFMON_REPLICATES;
}

/* The tracker outlives its probes. What it knew of the program under the last may not hold. */
static void forget_program(struct perfmon_tracker *tracker)
{
	PERFMON_STORE(tracker->polls, false);
	PERFMON_STORE(tracker->has_bursts, false);
	PERFMON_STORE(tracker->needs_watchdog, false);
	PERFMON_STORE(tracker->place.outer, PERFMON_EMPTY_POLLS);
	PERFMON_STORE(tracker->rx_burst, 0);
	PERFMON_STORE(tracker->region, 0);
	tracker->round_start = 0;
	tracker->has_usage = false;
	for (size_t i = 0; i < tracker->stage_count; i++)
		PERFMON_STORE(tracker->stages[i].largest, 0);
}

static void restart_timing(struct perfmon_probe *probe, bool is_timing)
{
	struct perfmon_tracker *tracker = probe->tracker;

	/* Groups are calibrated with the clock reads or without them. */
	perfmon_probe_forget_counters(probe);
	for (size_t i = 0; i < probe->regions.depth; i++)
		probe->regions.frames[i].is_timed = false;
	tracker->is_timing = is_timing;
	tracker->timer = (struct perfmon_timer){ 0 };
	tracker->gap.is_open = tracker->clock_runs = tracker->is_chosen = false;
	tracker->walk_weight = tracker->walks_to_time = tracker->timed_regions = 0;
	/* The thread may have slept since the engine's baseline, and no call has lost that time. */
	if (is_timing)
		perfmon_restart_off_cpu(tracker);
	perfmon_grant_least(tracker);
	perfmon_interval_start(tracker, perfmon_now());
}

void perfmon_probe_refresh(struct perfmon_probe *probe)
{
	struct perfmon_tracker *tracker = probe->tracker;
	uint64_t generation = PERFMON_ACQUIRE(tracker->settings.generation);
	union perfmon_rate clock_rate = { .word = PERFMON_LOAD(probe->clock_rate.word) };

	probe->seen_turn_generation = PERFMON_ACQUIRE(probe->turn_generation);
	if (!probe->seen_generation)
		forget_program(tracker);
	if (!probe->seen_generation || tracker->is_timing != (clock_rate.word != 0))
		restart_timing(probe, clock_rate.word);
	PERFMON_STORE(probe->seen_generation, generation);
	tracker->generation = generation;
	perfmon_drop_stale_regions(probe);
	if (tracker->has_usage != PERFMON_LOAD(tracker->settings.may_read_usage))
		perfmon_restart_usage(tracker);
	PERFMON_EACH_KIND(kind)
		follow_turn(probe, kind);
	follow_rate(probe, &probe->clock_sampler, clock_rate, false);
	tracker->next_sample = 0;
	tracker->recent_largest /= 2;
}

static void take_sample(struct perfmon_probe *probe, struct perfmon_sampler *sampler)
{
	if (perfmon_sampler_overspent(sampler))
		perfmon_sampler_adapt(sampler, draws(probe));
	perfmon_sampler_take(sampler);
}

/* Returns the walks that this one stands for, or 0 if the sampler skips it. */
static uint32_t draw_walk(struct perfmon_probe *probe, struct perfmon_sampler *sampler)
{
	uint32_t weight = sampler->every;

	if (probe->tracker->walks < sampler->next_walk)
		return 0;
	take_sample(probe, sampler);
	perfmon_sampler_skip(sampler, probe->tracker->walks + 1, &probe->random);
	return weight;
}

/* Such a group stays on from walk to walk, with nothing to prepare. */
static bool reads_every_walk(const struct perfmon_probe_group *group)
{
	return group->sampler.rate.every == 1 && !group->sampler.rate.share_x65536 &&
	       group->group.method != PERFMON_READ_METRICS;
}

static void next_replicate(struct perfmon_probe_group *group)
{
	if (group->sampler.every > 1 || group->sampler.rate.share_x65536)
		group->replicate = (group->replicate + 1) % PERFMON_REPLICATES;
}

/* The PMU counts the reading of the words, and was calibrated with it. */
static void add_words(const struct perfmon_probe *probe,
		      struct perfmon_probe_group *groups[PERFMON_GROUP_KINDS])
{
	if (groups[PERFMON_ON_PMU])
		groups[PERFMON_IN_WORDS] = probe->turns[PERFMON_IN_WORDS].group;
}

void perfmon_plan_walk(struct perfmon_probe *probe)
{
	struct perfmon_tracker *tracker = probe->tracker;
	struct perfmon_probe_group *groups[PERFMON_GROUP_KINDS] = { 0 };

	tracker->walk_weight = draw_walk(probe, &probe->clock_sampler);
	tracker->is_drawn = tracker->walk_weight;
	tracker->is_chosen = false;
	/* The walk after a sample is planned too, because that ends the sample. */
	uint64_t next = tracker->is_drawn ? 0 : probe->clock_sampler.next_walk;

	PERFMON_EACH_KIND(kind) {
		struct perfmon_probe_group *group = probe->turns[kind].group;

		if (group && reads_every_walk(group)) {
			groups[kind] = group;
		} else if (group && draw_walk(probe, &group->sampler)) {
			groups[kind] = group;
			next_replicate(group);
			next = 0;
		} else if (group) {
			next = PERFMON_MIN(next, group->sampler.next_walk);
		}
	}
	add_words(probe, groups);
	tracker->next_sample = next;
	/* Reading the clock adds to the PMU's counts, so one reading cannot serve two nodes. */
	PERFMON_EACH_KIND(kind)
		perfmon_counters_start_walk(&probe->counters[kind], groups[kind],
					    kind == PERFMON_IN_WORDS || !tracker->is_timing);
}

void perfmon_draw_region_groups(struct perfmon_probe *probe,
				struct perfmon_probe_group *groups[PERFMON_GROUP_KINDS])
{
	uint64_t draw = perfmon_draw(&probe->random);

	PERFMON_EACH_KIND(kind) {
		struct perfmon_probe_group *group = probe->turns[kind].group;

		groups[kind] = group && !(draw * group->sampler.every >> 32) ? group : NULL;
		if (!groups[kind])
			continue;
		take_sample(probe, &group->sampler);
		next_replicate(group);
	}
	add_words(probe, groups);
}
