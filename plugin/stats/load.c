#include "stats/load.h"

#include <math.h>

/*
 * Full load may change a node's cost by these shares, in ways that its samples cannot show. Large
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

/* What is known of one worker. Times are in ticks. */
struct worker {
	const struct perfmon_view *view;
	double packets, walks;
	double full_batch, growth; /* of its busiest source; and that over its present batches */
	double busiest_batches;
	double full_walk; /* the packets of all sources when that one is full */

	double in_nodes;
	struct perfmon_range per_packet; /* in nodes, at full load */
	double sources_with_packets;	 /* in a full walk */
};

static void find_full_batch(struct worker *worker, struct perfmon_polling polling)
{
	const struct perfmon_totals *busiest = NULL;

	for (size_t node = PERFMON_FIRST_NODE; node < worker->view->row_count; node++) {
		const struct perfmon_totals *row = perfmon_view_row(worker->view, node);

		if (perfmon_node(node)->source && row->packets > (busiest ? busiest->packets : 0))
			busiest = row;
	}
	if (!busiest)
		return;
	double mean = (double)busiest->packets / (double)busiest->calls;
	double largest = fmax(polling.largest, mean);
	bool is_full = largest >= SMALLEST_FULL_BATCH && mean >= NEARLY_FULL * largest;

	worker->full_batch = is_full ? largest : fmax(largest, polling.rx_burst);
	worker->busiest_batches = (double)busiest->calls;
	worker->growth = worker->full_batch / mean;
	worker->full_walk = worker->full_batch * worker->packets / (double)busiest->packets;
}

static void add_node(struct worker *worker, size_t node)
{
	const struct perfmon_totals *row = perfmon_view_row(worker->view, node);
	const struct perfmon_fit_sums *fit = &perfmon_time_sums(row, worker->view->plan)->fit;

	if (!row->packets || perfmon_node(node)->kind != PERFMON_ROW_NODE)
		return;
	double share = (double)row->packets / worker->packets;

	if (perfmon_node(node)->source)
		worker->sources_with_packets += fmin(1, share * worker->full_walk);
	if (!fit->samples || !fit->ticks)
		return;
	double mean = (double)row->packets / (double)row->calls;
	double fitted = (double)row->calls * perfmon_fit_at(fit, mean).value;
	double size = fmax(mean, fmin(share * worker->full_walk, mean * worker->growth));
	double scale = (1 + (double)fit->excess / fitted) * share / size;
	struct perfmon_range call = perfmon_fit_at(fit, size);

	worker->in_nodes += fitted + (double)fit->excess;
	worker->per_packet.value += scale * call.value;
	worker->per_packet.least += scale * call.least * (1 - MAY_BE_FASTER * (1 - mean / size));
	worker->per_packet.most += scale * call.most * (1 + MAY_BE_SLOWER * (1 - mean / size));
}

static void share_out_batches(struct perfmon_load *load, const uint64_t *classes)
{
	double total = 0;

	for (size_t i = 0; i < PERFMON_SIZE_CLASSES; i++)
		total += (double)classes[i];
	for (size_t i = 0; i < PERFMON_SIZE_CLASSES; i++)
		load->batch_shares[i] = total > 0 ? (double)classes[i] / total : NAN;
}

/* The worker's time, in ticks. The parts add up to `elapsed`. */
struct split {
	double elapsed, off_cpu, in_stalls, in_nodes, in_polls, in_loop;
	double waiting, napping; /* parts of `off_cpu` */
	double busy_loop;	 /* the part of `in_loop` that surely goes with packets */
};

/* A round is one walk of a graph, or one poll of each of a poll loop's queues. */
static double rounds_of(const struct worker *worker, struct perfmon_polling polling)
{
	return worker->walks / (worker->view->counts[PERFMON_SLOW_BURSTS] ? polling.sources : 1);
}

static struct split split_time(const struct worker *worker, struct perfmon_polling polling,
			       struct perfmon_stalled stalled)
{
	const struct perfmon_view *view = worker->view;
	const struct perfmon_totals *empty = perfmon_view_row(view, PERFMON_EMPTY_POLLS);
	double polls = perfmon_estimate_ticks(empty, perfmon_time_sums(empty, view->plan),
					      PERFMON_ALL_REPLICATES);
	struct split time = { (double)view->counts[PERFMON_ELAPSED] };

	time.off_cpu = perfmon_off_cpu_ticks(view);
	time.waiting = perfmon_waiting_ticks(view);
	time.napping = fmax(0, time.off_cpu - time.waiting - stalled.asleep);
	/* Samples are fenced, so very light calls can add up to more than the time that is left. */
	time.in_stalls = perfmon_clamp(stalled.on_cpu, time.elapsed - time.off_cpu);
	double left = time.elapsed - time.off_cpu - time.in_stalls;

	time.in_nodes = perfmon_clamp(worker->in_nodes, left);
	time.in_polls = perfmon_clamp(fmax(0, polls), left - time.in_nodes);
	time.in_loop = left - time.in_nodes - time.in_polls;
	/*
	 * A loop that sometimes runs dry may pause then. In that case only a graph's gaps after
	 * busy walks count; a poll loop has those in its app rows.
	 */
	time.busy_loop = time.in_loop;
	if (worker->busiest_batches < NEVER_DRY * rounds_of(worker, polling))
		time.busy_loop =
			fmin(time.in_loop, (double)polling.busy_gap * worker->busiest_batches);
	return time;
}

/*
 * capacity = the time that is not lost to stalls or other tasks / the ticks of a packet at full
 * load. Those are the nodes' ticks, and the packet's share of the loop and of idle queues' polls.
 */
static void predict(struct perfmon_load *load, const struct worker *worker,
		    struct perfmon_polling polling, struct split time, double blocked)
{
	double empty_polls = (double)perfmon_view_row(worker->view, PERFMON_EMPTY_POLLS)->calls;
	double idle_queues = fmax(0, polling.sources - worker->sources_with_packets);
	double polls = empty_polls > 0 ? idle_queues * time.in_polls / empty_polls : 0;
	/* A loop that never finds a queue empty sleeps as a part of its work. */
	double asleep = empty_polls > 0 ? 0 : time.napping;
	double loop = (time.busy_loop + asleep) / worker->busiest_batches;
	double slowest_loop = fmax(loop, time.in_loop / rounds_of(worker, polling));
	double available = perfmon_ticks_per_second() *
			   (1 - (time.in_stalls + blocked + time.waiting) / time.elapsed);
	double scale = time.in_nodes / worker->in_nodes;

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

void perfmon_load_of(struct perfmon_load *load, const struct perfmon_view *view,
		     struct perfmon_polling polling, struct perfmon_stalled stalled)
{
	double elapsed = (double)view->counts[PERFMON_ELAPSED];
	struct worker worker = { view, (double)view->brought_in.packets,
				 (double)view->counts[PERFMON_WALKS] };

	*load = (struct perfmon_load){ view->id, NAN, NAN, NAN, NAN, NAN, NAN,
				       NAN,	 NAN, NAN, NAN, NAN, NAN };
	load->off_cpu = perfmon_off_cpu_ticks(view) / elapsed;
	share_out_batches(load, &view->counts[PERFMON_FIRST_SIZE_CLASS]);
	if (!polling.sources || !view->row_count)
		return;
	find_full_batch(&worker, polling);
	for (size_t node = PERFMON_FIRST_NODE; worker.full_batch > 0 && node < view->row_count;
	     node++)
		add_node(&worker, node);
	struct split time = split_time(&worker, polling, stalled);
	/* With no walk at all, a worker that is on its CPU is stuck in one, and all is `busy_loop`.
	 */
	double busy = time.in_nodes + time.busy_loop + time.in_stalls;

	load->packets_per_second = worker.packets / elapsed * perfmon_ticks_per_second();
	load->busy = busy / elapsed;
	load->idle = fmax(0, 1 - load->busy - load->off_cpu);
	load->stalled = fmin(1, (stalled.on_cpu + stalled.asleep + stalled.waiting) / elapsed);
	load->napping = time.napping / elapsed;
	if (!(worker.in_nodes > 0))
		return;
	load->ticks_per_packet = busy / worker.packets;
	load->mean_batch = worker.packets / (double)view->brought_in.calls;
	load->full_batch = worker.full_batch;
	predict(load, &worker, polling, time, stalled.asleep);
}
