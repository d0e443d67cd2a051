/* Telling a worker what its stages are expected to take, and which of them want a sample. */
#include "collect/internal.h"

#include <math.h>

/* A stage that has had no call for this long is rare. */
static const double RARE_AFTER = 0.04;
/* What a hook adds to a call: if it only counts, and if it also reads mapped software counters. */
static const double COUNTING_SECONDS = 4e-9, READING_SECONDS = 100e-9;

/* What one thread did since the engine last looked. */
struct window {
	struct perfmon_target *target;
	uint64_t now;
	struct perfmon_want_evidence thread; /* only the thread's fields */
	double hook_ticks, polls_of_each;    /* the second of each source, if all have as many */
	double old_total, new_total; /* of the ticks that all its calls were expected to take */
	uint64_t slowest;
};

static struct perfmon_weighted_sums samples_of(const struct perfmon_sample_totals *sums,
					       enum perfmon_stage_part part)
{
	/* A chosen walk has no weight, but it still shows what is usual. The fit has its calls. */
	struct perfmon_weighted_sums all = { sums->fit.samples, sums->fit.samples,
					     sums->fit.packets, sums->fit.ticks };

	if (part != PERFMON_IN_CALL)
		return sums->other_parts[part - PERFMON_AFTER_CALL];
	for (size_t i = 0; i < PERFMON_REPLICATES; i++) {
		all.samples += sums->in_call[i].samples;
		all.calls += sums->in_call[i].calls;
		all.packets += sums->in_call[i].packets;
		all.ticks += sums->in_call[i].ticks;
	}
	return all;
}

/* Moves `before` up to `now`, and returns the step. */
static struct perfmon_weighted_sums take_step(struct perfmon_weighted_sums *before,
					      struct perfmon_weighted_sums now)
{
	struct perfmon_weighted_sums step = { now.samples - before->samples,
					      now.calls - before->calls,
					      now.packets - before->packets,
					      now.ticks - before->ticks };

	*before = now;
	return step;
}

static bool is_source(const struct perfmon_target *target, size_t stage)
{
	return perfmon_node(target->tracker->stages[stage].node)->source;
}

static void count_window(struct window *window)
{
	struct perfmon_target *target = window->target;
	uint64_t tx_bursts = 0, rx_batches = 0;

	perfmon_target_count(target, false);
	for (size_t stage = 0; stage < target->stage_count; stage++) {
		struct perfmon_stage_notes *notes = &target->notes[stage];
		const struct perfmon_node *node = perfmon_node(target->tracker->stages[stage].node);

		notes->recent.calls = notes->total.calls - notes->at_window.calls;
		notes->recent.packets = notes->total.packets - notes->at_window.packets;
		notes->at_window = notes->total;
		tx_bursts += node->is_tx_queue ? notes->recent.calls : 0;
		if (!node->source)
			continue;
		rx_batches += notes->recent.calls;
		window->thread.sources += perfmon_is_polled(target, stage);
		window->thread.thread_has_had_batch |= notes->total.calls > 0;
	}
	window->thread.thread_batches = (double)rx_batches;
	window->thread.empty_polls = (double)target->notes[PERFMON_EMPTY_POLLS].recent.calls;
	window->polls_of_each = window->thread.empty_polls / fmax(window->thread.sources, 1);
	/* The two counts are not read at one instant. */
	if (tx_bursts > 1)
		target->sends_once = tx_bursts <= rx_batches + rx_batches / 16 + 1;
	if (rx_batches)
		target->batch_at = window->now;
}

static void learn_stage(const struct window *window, size_t stage)
{
	struct perfmon_stage_notes *notes = &window->target->notes[stage];
	double calls = (double)notes->recent.calls;
	uint64_t called_at = notes->called_at ?: window->target->created_at;
	struct perfmon_sample_totals sums = perfmon_target_samples(window->target, stage);
	bool is_rare = window->target->learnt_at > called_at + perfmon_ticks_in(RARE_AFTER);

	for (enum perfmon_stage_part part = 0; part < PERFMON_PARTS; part++) {
		struct perfmon_part_evidence evidence = {
			.calls = part < PERFMON_IN_POLL ? calls : window->polls_of_each,
			.mean_packets = calls > 0 ? (double)notes->recent.packets / calls : 0,
			.sampled = take_step(&notes->sampled[part], samples_of(&sums, part)),
			.long_calls = notes->new_long[part].calls,
			.long_ticks = notes->new_long[part].ticks,
			.is_rare = is_rare && part == PERFMON_IN_CALL,
			.ticks_per_second = window->target->ticks_per_second,
		};

		perfmon_learn(&notes->model[part], &evidence);
	}
	uint64_t weighted_samples = notes->sampled[PERFMON_IN_CALL].samples - sums.fit.samples;

	if (weighted_samples != notes->weighted_samples)
		notes->sampled_at = window->now;
	notes->weighted_samples = weighted_samples;
	memset(notes->new_long, 0, sizeof(notes->new_long));
	if (calls > 0)
		notes->called_at = window->now;
}

static double total_ticks(const struct perfmon_expected *expected, struct perfmon_batches batches,
			  double polls)
{
	uint64_t mean = batches.calls ? batches.packets / batches.calls : 0;

	return (double)(batches.calls * perfmon_expected_ticks(expected, mean)) +
	       polls * expected->poll;
}

static void publish_expected(struct window *window, size_t stage)
{
	struct perfmon_target *target = window->target;
	const struct perfmon_stage_notes *notes = &target->notes[stage];
	size_t app = perfmon_target_app_of(target, stage);
	struct perfmon_expected *old = &target->tracker->stages[stage].expected;
	struct perfmon_expected new = perfmon_expect(
		notes->model, app ? &target->notes[app].model[PERFMON_IN_CALL] : NULL,
		window->hook_ticks, target->ticks_per_second);
	double polls = perfmon_is_polled(target, stage) ? window->polls_of_each : 0;

	window->old_total += total_ticks(old, notes->recent, polls);
	window->new_total += total_ticks(&new, notes->recent, polls);
	if (notes->recent.calls)
		window->slowest = PERFMON_MAX(window->slowest, new.call);
	if (polls > 0)
		window->slowest = PERFMON_MAX(window->slowest, new.poll);
	PERFMON_STORE(old->call, new.call);
	PERFMON_STORE(old->packet, new.packet);
	PERFMON_STORE(old->poll, new.poll);
}

static void publish_want(const struct window *window, size_t stage)
{
	struct perfmon_target *target = window->target;
	const struct perfmon_stage_notes *notes = &target->notes[stage];
	size_t app = perfmon_target_app_of(target, stage);
	uint64_t sampled_at =
		PERFMON_MIN(notes->sampled_at, target->notes[app ?: stage].sampled_at);
	struct perfmon_want_evidence evidence = window->thread;

	evidence.is_source = is_source(target, stage);
	evidence.was_sampled = sampled_at > target->wanted_at;
	evidence.has_had_batch = notes->total.calls;
	evidence.batches = (double)notes->recent.calls;
	evidence.seconds_unsampled = (double)(window->now - sampled_at) / target->ticks_per_second;
	perfmon_target_want(target, stage, perfmon_want(&evidence).batches);
}

double perfmon_target_learn(struct perfmon_target *target, uint64_t unplaced_ticks, bool wants)
{
	struct window window = { target, perfmon_now() };
	struct perfmon_tracker_settings *settings = &target->tracker->settings;
	bool reads_words = target->probe.turns[PERFMON_IN_WORDS].wanted;

	window.hook_ticks =
		(reads_words ? READING_SECONDS : COUNTING_SECONDS) * target->ticks_per_second;
	window.thread.unplaced_share =
		(double)unplaced_ticks / (double)(window.now - target->learnt_at);
	count_window(&window);
	for (size_t stage = PERFMON_FIRST_NODE; stage < target->stage_count; stage++)
		learn_stage(&window, stage);
	for (size_t stage = PERFMON_FIRST_NODE; stage < target->stage_count; stage++) {
		/* An `app` stage is in what its rx stage is expected to take. */
		if (perfmon_node(target->tracker->stages[stage].node)->is_app)
			continue;
		publish_expected(&window, stage);
		if (wants)
			publish_want(&window, stage);
	}
	if (window.slowest)
		PERFMON_STORE(settings->slowest, window.slowest);
	target->learnt_at = window.now;
	if (wants)
		target->wanted_at = window.now;
	return window.old_total > 0 ? fmax(1, window.new_total / window.old_total) : 1;
}
