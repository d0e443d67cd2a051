/* The slow path of a call: choosing what measures a walk, and calling on it. */
#include "datapath/probe.h"

#include "base/clock.h"
#include "datapath/thread.h"

enum {
	RARE_AFTER_ROUNDS = 4
};

static uint64_t draws(const struct perfmon_probe *probe)
{
	return probe->walks + probe->regions.calls;
}

/* The clock takes the lowest draws and the groups the next ones, so they seldom meet in a walk. */
static void set_threshold(struct perfmon_probe *probe)
{
	uint64_t of_groups = 0;

	PERFMON_EACH_KIND(kind) {
		struct perfmon_turn *turn = &probe->turns[kind];
		const struct perfmon_probe_group *group = turn->group;

		turn->reads_all = group && group->sampler.rate.every == 1 &&
				  !group->sampler.rate.share_x65536 &&
				  group->group.method != PERFMON_READ_METRICS;
		if (group && !turn->reads_all)
			of_groups = PERFMON_MAX(of_groups, group->sampler.threshold);
	}
	probe->threshold = probe->timing.sampler.threshold + of_groups;
}

static bool has_usual_groups(const struct perfmon_probe *probe)
{
	PERFMON_EACH_KIND(kind)
		if ((probe->counters[kind].group != NULL) != probe->turns[kind].reads_all)
			return false;
	return true;
}

static void follow_rate(struct perfmon_probe *probe, struct perfmon_sampler *sampler,
			union perfmon_rate rate, bool resumes)
{
	if (resumes || rate.word != sampler->rate.word)
		perfmon_sampler_resume(sampler, rate, draws(probe), probe->ticks_per_second);
	else
		perfmon_sampler_adapt(sampler, draws(probe));
}

void perfmon_probe_close_fast_path(struct perfmon_probe *probe)
{
	probe->key = 0;
	PERFMON_STORE(probe->timing.fast->key, 0);
}

void perfmon_probe_open_fast_path(struct perfmon_probe *probe, uint64_t key)
{
	uint64_t *published = &probe->timing.fast->key;

	probe->key = key;
	if (perfmon_probe_reads_counters(probe) || probe->seen_period == PERFMON_RETIRED) {
		PERFMON_STORE(*published, 0);
	} else if (PERFMON_LOAD(*published) != key) {
		/* The control side changes the period and then clears the key, so one of us sees
		 * the other. */
		__atomic_store_n(published, key, __ATOMIC_SEQ_CST);
		if (__atomic_load_n(&probe->period, __ATOMIC_SEQ_CST) != probe->seen_period)
			PERFMON_STORE(*published, 0);
	}
}

static void forget_group(struct perfmon_probe *probe, enum perfmon_group_kind kind)
{
	probe->turns[kind].group = NULL;
	perfmon_counters_start_walk(&probe->counters[kind], NULL, false);
	probe->counters_only = false;
	probe->walk_weight = 0;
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

void perfmon_probe_refresh(struct perfmon_probe *probe)
{
	uint64_t period = PERFMON_ACQUIRE(probe->period);

	if (PERFMON_LIKELY(period == probe->seen_period))
		return;
	union perfmon_rate clock_rate = { .word = PERFMON_ACQUIRE(
						  probe->timing.settings.rate.word) };

	probe->group_generation = PERFMON_ACQUIRE(probe->wanted_generation);
	probe->seen_period = period;
	probe->seen_round = PERFMON_LOAD(probe->round);
	perfmon_probe_close_fast_path(probe);
	if (probe->timing.on != (clock_rate.word != 0))
		perfmon_probe_forget_counters(probe);
	PERFMON_EACH_KIND(kind)
		follow_turn(probe, kind);
	follow_rate(probe, &probe->timing.sampler, clock_rate, false);
	perfmon_timing_start_period(&probe->timing, clock_rate.word);
	set_threshold(probe);
	probe->usual_groups = has_usual_groups(probe);
}

/* Returns the walks that the sample stands for. */
static uint32_t take_sample(struct perfmon_probe *probe, struct perfmon_sampler *sampler)
{
	uint32_t weight = sampler->every;

	if (perfmon_sampler_overspent(sampler)) {
		perfmon_sampler_adapt(sampler, draws(probe));
		set_threshold(probe);
	}
	perfmon_sampler_take(sampler);
	return weight;
}

static bool is_drawn(struct perfmon_probe *probe, struct perfmon_probe_group *group, uint32_t draw)
{

	if (!group ||
	    (uint32_t)(draw - probe->timing.sampler.threshold) >= group->sampler.threshold)
		return false;
	if (group->sampler.every > 1 || group->sampler.rate.share_x65536) {
		take_sample(probe, &group->sampler);
		group->replicate = (group->replicate + 1) % PERFMON_REPLICATES;
	}
	return true;
}

void perfmon_probe_draw_groups(struct perfmon_probe *probe, uint32_t draw,
			       struct perfmon_probe_group *groups[PERFMON_GROUP_KINDS])
{
	PERFMON_EACH_KIND(kind)
		groups[kind] = is_drawn(probe, probe->turns[kind].group, draw)
				       ? probe->turns[kind].group
				       : NULL;
	/* The PMU counts the reading of the words, and was calibrated with it. */
	if (groups[PERFMON_ON_PMU])
		groups[PERFMON_IN_WORDS] = probe->turns[PERFMON_IN_WORDS].group;
}

void perfmon_probe_start_walk(struct perfmon_probe *probe)
{
	struct perfmon_timing *timing = &probe->timing;
	uint32_t draw = (uint32_t)(probe->random >> 32);
	struct perfmon_probe_group *groups[PERFMON_GROUP_KINDS];

	perfmon_probe_draw_groups(probe, draw, groups);

	probe->walk_weight =
		draw < timing->sampler.threshold ? take_sample(probe, &timing->sampler) : 0;
	if (timing->fast->short_ticks > timing->stretch)
		perfmon_timing_check_gap(timing);
	/* Reading the PMU takes time, and reading the clock adds to its counts. Words are exempt.
	 */
	PERFMON_EACH_KIND(kind)
		perfmon_counters_start_walk(&probe->counters[kind], groups[kind],
					    kind == PERFMON_IN_WORDS || !timing->on);
	probe->usual_groups = has_usual_groups(probe);
}

static enum perfmon_call_kind choose_kind(const struct perfmon_probe *probe,
					  const struct perfmon_instance *instance, uint32_t weight)
{
	bool has_host_cycles = !(PERFMON_LOAD(instance->graph) & PERFMON_SELF_TIMED);

	if (!probe->timing.on)
		return has_host_cycles && !perfmon_probe_reads_counters(probe)
			       ? PERFMON_CALL_HOST_TIMED
			       : PERFMON_CALL_UNTIMED;
	if (weight || probe->counters[PERFMON_ON_PMU].group)
		return PERFMON_CALL_FENCED;
	/* A total of 0 means that the dataplane keeps none. */
	return has_host_cycles && *instance->host_cycles ? PERFMON_CALL_HOST_TIMED
							 : PERFMON_CALL_SELF_TIMED;
}

bool perfmon_probe_starts_round(struct perfmon_probe *probe, struct perfmon_node_stats *stats)
{
	if (stats->round == probe->seen_round)
		return false;
	stats->is_rare = stats->round + RARE_AFTER_ROUNDS < probe->seen_round;
	/* A source that is saturated has no larger batch to show. */
	stats->largest_in_round = UINT32_MAX;
	if (probe->timing.stalls.threshold && PERFMON_LOAD(stats->is_source))
		stats->largest_in_round =
			stats->largest == stats->sampled_batch ? stats->largest : 0;
	PERFMON_STORE(stats->round, probe->seen_round);
	return true;
}

void perfmon_probe_sample_large_batch(struct perfmon_probe *probe,
				      struct perfmon_instance *instance)
{
	perfmon_note_largest(perfmon_node_stats(&probe->stats, PERFMON_LOAD(instance->node)),
			     instance->packets);
	instance->long_above = 0;
	probe->walk_weight = probe->walk_weight ?: 1;
	perfmon_probe_close_fast_path(probe);
}

enum perfmon_call_kind perfmon_probe_begin(struct perfmon_probe *probe,
					   struct perfmon_instance *instance, bool starts_walk)
{
	struct perfmon_node_stats *stats =
		perfmon_node_stats(&probe->stats, PERFMON_LOAD(instance->node));
	struct perfmon_timing *timing = &probe->timing;
	uint32_t graph = PERFMON_LOAD(instance->graph);

	perfmon_timing_settle_pending(timing, graph);
	perfmon_probe_refresh(probe);
	if (starts_walk && timing->stalls.threshold && probe->walk_weight &&
	    perfmon_self->place < PERFMON_AT_PENDING_CALL)
		perfmon_timing_learn_gap(timing);
	if (starts_walk)
		perfmon_probe_start_walk(probe);
	uint32_t weight = probe->walk_weight;

	/* Each round has a sample of each node, so that rare nodes have a time too. */
	if (perfmon_probe_starts_round(probe, stats)) {
		perfmon_timing_set_long_above(timing, stats);
		weight = 1;
	}
	enum perfmon_call_kind kind = choose_kind(probe, instance, weight);

	PERFMON_STORE(timing->stalls.in_poll_loop, false);
	PERFMON_STORE(perfmon_self->place, kind == PERFMON_CALL_HOST_TIMED
						   ? PERFMON_AT_PENDING_CALL
						   : PERFMON_LOAD(instance->node));
	if (kind == PERFMON_CALL_HOST_TIMED && probe->usual_groups)
		perfmon_probe_open_fast_path(probe, perfmon_key(probe->seen_period, graph));
	else
		perfmon_probe_close_fast_path(probe);
	if (kind == PERFMON_CALL_HOST_TIMED) {
		timing->pending_graph = graph;
		perfmon_set_pending(timing->fast, instance);
		instance->bank = perfmon_bank(stats, probe->seen_period);
		PERFMON_STORE(instance->key, perfmon_key(probe->seen_period, graph));
	} else if (kind != PERFMON_CALL_UNTIMED) {
		perfmon_timing_begin(timing, weight, kind == PERFMON_CALL_FENCED);
	}
	probe->counters_only = perfmon_probe_reads_counters(probe) && !timing->on;

	return kind;
}

void perfmon_probe_end(struct perfmon_probe *probe, struct perfmon_instance *instance,
		       enum perfmon_call_kind kind, size_t node, uint64_t packets, uint64_t end)
{
	struct perfmon_counters *pmu = &probe->counters[PERFMON_ON_PMU];

	perfmon_probe_read_after(probe, node, packets);
	if (pmu->group && !pmu->chains)
		pmu->gap_row = PERFMON_TIMING;
	perfmon_timing_end(&probe->timing, node, packets,
			   kind == PERFMON_CALL_FENCED ? end : perfmon_ticks(),
			   kind == PERFMON_CALL_FENCED);
	struct perfmon_node_stats *stats = perfmon_node_stats(&probe->stats, node);

	if (packets > stats->largest_in_round) {
		perfmon_note_largest(stats, (uint32_t)packets);
		probe->walk_weight = probe->walk_weight ?: 1;
	}
	if (!packets || !probe->timing.weight)
		return;

	stats->batch_round = probe->seen_round;
	/* A sample moves the limit, and both ways of timing must agree on which calls are long. */
	if (!(PERFMON_LOAD(instance->graph) & PERFMON_SELF_TIMED))
		instance->long_above = stats->long_above;
}

void perfmon_probe_end_host_timing(struct perfmon_probe *probe)
{
	perfmon_timing_settle_pending(&probe->timing, 0);
	perfmon_probe_close_fast_path(probe);
}

struct perfmon_span perfmon_probe_begin_nested(struct perfmon_probe *probe)
{
	struct perfmon_span span = { 0 };

	perfmon_probe_end_host_timing(probe);
	if (probe->timing.on)
		perfmon_timing_enter(&probe->timing, &span);
	return span;
}

void perfmon_probe_end_nested(struct perfmon_probe *probe, struct perfmon_span span, size_t node,
			      uint64_t packets)
{
	struct perfmon_timing *timing = &probe->timing;

	if (!timing->on)
		return;
	int64_t ticks = perfmon_timing_leave(timing, &span, node, packets, perfmon_fenced_ticks());

	/* Unlike a region's, this time is not also that of the node around it. */
	timing->excluded += (uint64_t)ticks;
}
