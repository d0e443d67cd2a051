#include "analysis/load.h"

#include <math.h>

/*
 * Full load may change a stage's cost by these shares, in ways that its samples cannot show. Large
 * batches are mostly met after a pause, with cold caches, so the line tends to be too steep.
 */
static const double MAY_BE_SLOWER = 0.1, MAY_BE_FASTER = 0.25;
/* A driver that nearly always gives its largest batch, of this size or more, has no larger one. */
static const double NEARLY_FULL = 0.9, SMALLEST_FULL_BATCH = 8;
/* The share of its polls in which a source has packets, if it is taken never to run dry. */
static const double NEVER_DRY = 0.999;

struct perfmon_range perfmon_fit_at(const struct perfmon_fit_sums *fit, double size)
{
	double count = (double)fit->samples;
	double packets = (double)fit->packets / count, ticks = (double)fit->ticks / count;
	double spread = (double)fit->packets_squared - count * packets * packets;
	double covariance = (double)fit->products - count * packets * ticks;
	/* At worst all of the cost is for each packet, and at best none of it is. */
	double by_packet = ticks * size / packets;
	struct perfmon_range range = { by_packet, fmin(ticks, by_packet), fmax(ticks, by_packet) };

	if (count < 3 || spread < 0.5)
		return range;
	double slope = covariance / spread;
	double residue = (double)fit->ticks_squared - count * ticks * ticks - slope * covariance;
	double distance = size - packets;
	double error = 2 * fabs(distance) * sqrt(fmax(residue, 0) / (count - 2) / spread);

	if (2 * error > range.most - range.least)
		return range;
	double value = fmax(range.least, fmin(ticks + slope * distance, range.most));
	return (struct perfmon_range){ value, fmax(range.least, value - error),
				       fmin(range.most, value + error) };
}

static double clamp(double value, double most)
{
	return fmax(0, fmin(value, most));
}

/* The worker as it is, and as it would be at full load. Times are in ticks. */
struct worker {
	const struct perfmon_load_evidence *evidence;
	double full_batch, growth; /* of its busiest source; and that over its present batches */
	double busiest_batches;
	double full_walk; /* the packets of all sources when that one is full */

	double in_usual_calls, in_long_calls, after_calls;
	struct perfmon_range per_packet; /* in usual calls, at full load */
	double sources_with_packets;	 /* in a full walk */
};

static void find_full_batch(struct worker *worker)
{
	const struct perfmon_load_evidence *evidence = worker->evidence;
	const struct perfmon_loaded_stage *busiest = NULL;

	for (size_t i = 0; i < evidence->stage_count; i++)
		if (evidence->stages[i].is_source &&
		    evidence->stages[i].packets > (busiest ? busiest->packets : 0))
			busiest = &evidence->stages[i];
	if (!busiest)
		return;
	double mean = busiest->packets / busiest->calls;
	double largest = fmax(evidence->largest, mean);
	bool is_full = largest >= SMALLEST_FULL_BATCH && mean >= NEARLY_FULL * largest;

	worker->full_batch = is_full ? largest : fmax(largest, evidence->rx_burst);
	worker->busiest_batches = busiest->calls;
	worker->growth = worker->full_batch / mean;
	worker->full_walk = worker->full_batch * evidence->packets / busiest->packets;
}

/*
 * A stage's line only says how many ticks a larger batch adds. The cost itself is its estimate,
 * because cold caches make each sample too long by about the same ticks.
 */
static void add_full_load(struct worker *worker, const struct perfmon_loaded_stage *stage,
			  double usual_ticks)
{
	const struct perfmon_fit_sums *fit = &stage->time->samples.fit;
	double share = stage->packets / worker->evidence->packets;
	double mean = stage->packets / stage->calls;
	double size = fmax(mean, fmin(share * worker->full_walk, mean * worker->growth));

	if (stage->is_source)
		worker->sources_with_packets += fmin(1, share * worker->full_walk);
	if (!fit->ticks)
		return;
	double usual = usual_ticks / stage->calls, at_mean = perfmon_fit_at(fit, mean).value;
	struct perfmon_range full = perfmon_fit_at(fit, size);
	double extrapolated = 1 - mean / size, calls_for_a_packet = share / size;

	worker->per_packet.value += calls_for_a_packet * (usual + fmax(0, full.value - at_mean));
	worker->per_packet.least += calls_for_a_packet * (usual + fmax(0, full.least - at_mean)) *
				    (1 - MAY_BE_FASTER * extrapolated);
	worker->per_packet.most += calls_for_a_packet * (usual + fmax(0, full.most - at_mean)) *
				   (1 + MAY_BE_SLOWER * extrapolated);
}

static void add_stage(struct worker *worker, const struct perfmon_loaded_stage *stage)
{
	const struct perfmon_weighted_sums *after = &stage->time->samples.other_parts[0];
	double long_ticks =
		(double)PERFMON_MIN(stage->time->long_calls.ticks, stage->time->estimate);
	double usual_ticks = (double)stage->time->estimate - long_ticks;

	worker->in_usual_calls += usual_ticks;
	worker->in_long_calls += long_ticks;
	/* What follows a burst is in an `app` row. */
	if (after->calls && !stage->is_burst)
		worker->after_calls += fmax(0, (double)(int64_t)after->ticks) /
				       (double)after->calls * stage->calls;
	if (stage->packets > 0 && worker->full_batch > 0)
		add_full_load(worker, stage, usual_ticks);
}

/* The worker's time on the CPU. The first four add up to it. */
struct split {
	double in_stalls, in_stages, in_polls, in_loop;
	double busy_loop; /* the part of `in_loop` that surely goes with packets */
	double idle_sleep;
};

/* A round is one walk of a graph, or one poll of each of a poll loop's queues. */
static double rounds_of(const struct perfmon_load_evidence *evidence)
{
	return evidence->walks / (evidence->has_bursts ? fmax(evidence->sources, 1) : 1);
}

static struct split split_time(const struct worker *worker)
{
	const struct perfmon_load_evidence *evidence = worker->evidence;
	double on_cpu = evidence->elapsed - evidence->off_cpu;
	struct split time = { .in_stalls = clamp(evidence->stalled.on_cpu, on_cpu) };
	/* Long calls that are no stalls come with the packets, as the usual ones do. */
	double in_stages = worker->in_usual_calls + fmax(0, worker->in_long_calls - time.in_stalls);

	time.idle_sleep = fmax(0, evidence->off_cpu - evidence->waiting - evidence->stalled.asleep);
	time.in_stages = clamp(in_stages, on_cpu - time.in_stalls);
	time.in_polls = clamp(evidence->in_empty_polls, on_cpu - time.in_stalls - time.in_stages);
	time.in_loop = on_cpu - time.in_stalls - time.in_stages - time.in_polls;
	/* A loop that sometimes runs dry may pause then, so only its gaps after batches count. */
	bool runs_dry = worker->busiest_batches < NEVER_DRY * rounds_of(evidence);

	time.busy_loop = runs_dry ? fmin(time.in_loop, worker->after_calls) : time.in_loop;
	return time;
}

/*
 * capacity = the time that is not lost to stalls or other tasks / the ticks of a packet at full
 * load. Those are the stages' ticks, and the packet's share of the loop and of idle queues' polls.
 */
static void predict(struct perfmon_load *load, const struct worker *worker, struct split time)
{
	const struct perfmon_load_evidence *evidence = worker->evidence;
	double idle_queues = fmax(0, evidence->sources - worker->sources_with_packets);
	bool finds_empty_queue = evidence->empty_polls > 0;
	double polls = finds_empty_queue ? idle_queues * time.in_polls / evidence->empty_polls : 0;
	/* A loop that never finds a queue empty sleeps as a part of its work. */
	double asleep = finds_empty_queue ? 0 : time.idle_sleep;
	double loop = (time.busy_loop + asleep) / worker->busiest_batches;
	double slowest_loop = fmax(loop, time.in_loop / rounds_of(evidence));
	double lost = time.in_stalls + evidence->stalled.asleep + evidence->waiting;
	double available = evidence->ticks_per_second * (1 - lost / evidence->elapsed);
	double scale = time.in_stages / worker->in_usual_calls;

	load->capacity =
		available / (scale * worker->per_packet.value + (polls + loop) / worker->full_walk);
	load->least_capacity = available / (scale * worker->per_packet.most +
					    (polls + slowest_loop) / worker->full_walk);
	load->most_capacity =
		available / (scale * worker->per_packet.least + (polls + loop) / worker->full_walk);
	load->capacity = fmax(load->capacity, load->packets_per_second);
	load->least_capacity = fmax(load->least_capacity, load->packets_per_second);
	load->most_capacity = fmax(load->most_capacity, load->packets_per_second);
}

static void share_out_batches(struct perfmon_load *load, const uint64_t *classes)
{
	double total = 0;

	for (size_t i = 0; i < PERFMON_SIZE_CLASSES; i++)
		total += (double)classes[i];
	for (size_t i = 0; i < PERFMON_SIZE_CLASSES; i++)
		load->batch_shares[i] = total > 0 ? (double)classes[i] / total : NAN;
}

struct perfmon_load perfmon_judge_load(const struct perfmon_load_evidence *evidence)
{
	struct perfmon_load load = {
		evidence->thread, NAN, NAN, NAN, NAN, NAN, NAN, NAN, NAN, NAN, NAN, NAN, NAN
	};
	struct worker worker = { evidence };
	const struct perfmon_stalled *stalled = &evidence->stalled;

	load.off_cpu = evidence->off_cpu / evidence->elapsed;
	share_out_batches(&load, evidence->batch_sizes);
	if (evidence->sources <= 0 && !evidence->only_sends)
		return load;
	find_full_batch(&worker);
	for (size_t i = 0; i < evidence->stage_count; i++)
		add_stage(&worker, &evidence->stages[i]);
	struct split time = split_time(&worker);
	/* A worker that is on its CPU and makes no walk is stuck in one: all is `busy_loop`. */
	double busy = time.in_stages + time.busy_loop + time.in_stalls;

	load.packets_per_second =
		evidence->packets / evidence->elapsed * evidence->ticks_per_second;
	load.stalled =
		fmin(1, (stalled->on_cpu + stalled->asleep + stalled->waiting) / evidence->elapsed);
	load.napping = time.idle_sleep / evidence->elapsed;
	/* A thread that sends what others hand it has no `app` row, so its cost is unknown. */
	bool knows_cost = !evidence->only_sends || evidence->is_generator;

	if (knows_cost && worker.in_usual_calls + worker.in_long_calls > 0 &&
	    evidence->packets > 0) {
		load.ticks_per_packet = busy / evidence->packets;
		load.mean_batch = evidence->packets / evidence->batches;
	}
	/* No empty poll tells such a thread's work from its waiting. */
	if (evidence->only_sends)
		return load;
	load.busy = busy / evidence->elapsed;
	load.idle = fmax(0, 1 - load.busy - load.off_cpu);
	if (worker.per_packet.value > 0) {
		load.full_batch = worker.full_batch;
		predict(&load, &worker, time);
	}
	return load;
}
