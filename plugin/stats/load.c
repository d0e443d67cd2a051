#include "stats/load.h"

#include <math.h>

/*
 * Full load may change a node's cost by these shares, in ways that its samples cannot show. Large
 * batches are mostly met after a pause, with cold caches, so the line tends to be too steep.
 */
static const double MAY_BE_SLOWER = 0.1, MAY_BE_FASTER = 0.25;
/* A driver that nearly always gives its largest batch, of this size or more, has no larger one. */
static const double NEARLY_FULL = 0.9, SMALLEST_FULL_BATCH = 8;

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
	double full_walk;	   /* the packets of all sources when that one is full */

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

static double clamp(double value, double most)
{
	return fmax(0, fmin(value, most));
}

void perfmon_load_of(struct perfmon_load *load, const struct perfmon_view *view,
		     struct perfmon_polling polling, struct perfmon_stalled stalled)
{
	double elapsed = (double)view->counts[PERFMON_ELAPSED], hertz = perfmon_ticks_per_second();
	double off_cpu = clamp((double)(int64_t)view->counts[PERFMON_OFF_CPU], elapsed);
	double waiting = clamp((double)(int64_t)view->counts[PERFMON_WAITING_TICKS], off_cpu);
	struct worker worker = { view, (double)view->brought_in.packets,
				 (double)view->counts[PERFMON_WALKS] };
	double batches = (double)view->brought_in.calls;

	*load = (struct perfmon_load){ view->id, NAN, NAN, NAN, NAN, off_cpu / elapsed, NAN, NAN,
				       NAN,	 NAN, NAN, NAN, NAN };
	share_out_batches(load, &view->counts[PERFMON_FIRST_SIZE_CLASS]);
	if (!polling.sources || !view->row_count)
		return;
	find_full_batch(&worker, polling);
	for (size_t node = PERFMON_FIRST_NODE; worker.full_batch > 0 && node < view->row_count;
	     node++)
		add_node(&worker, node);

	/* What the nodes and the empty polls leave of the time belongs to the loop. */
	const struct perfmon_totals *empty = perfmon_view_row(view, PERFMON_EMPTY_POLLS);
	const struct perfmon_time_sums *empty_time = perfmon_time_sums(empty, view->plan);
	double in_stalls = clamp(stalled.on_cpu, elapsed - off_cpu),
	       rest = elapsed - off_cpu - in_stalls;
	/* Samples are fenced, so very light calls can add up to more time than there was. */
	double fit_to_time = fmin(1, rest / worker.in_nodes);
	double in_polls =
		clamp(fmax(0, perfmon_estimate_ticks(empty, empty_time, PERFMON_ALL_REPLICATES)),
		      rest - worker.in_nodes);
	double in_loop = fmax(0, rest - worker.in_nodes - in_polls);
	double busy_walks = worker.walks > 0 ? fmin(1, batches / worker.walks) : 0;
	double busy = fit_to_time * worker.in_nodes + busy_walks * in_loop + in_stalls;

	/* With no walk at all, a worker that is on its CPU is stuck in one. */
	busy = worker.walks > 0 ? busy : elapsed - off_cpu;
	load->packets_per_second = worker.packets / elapsed * hertz;
	load->busy = busy / elapsed;
	load->idle = fmax(0, 1 - load->busy - load->off_cpu);
	load->stalled = fmin(1, (stalled.on_cpu + stalled.asleep + stalled.waiting) / elapsed);
	load->napping = fmax(0, off_cpu - waiting - stalled.asleep) / elapsed;
	if (!(worker.in_nodes > 0))
		return;
	load->ticks_per_packet = busy / worker.packets;
	load->mean_batch = worker.packets / batches;
	load->full_batch = worker.full_batch;

	/* A loop that never finds its queues empty sleeps as a part of its work. */
	in_loop += empty->calls ? 0 : load->napping * elapsed;
	bool is_poll_loop = view->counts[PERFMON_SLOW_BURSTS];
	double empty_polls = fmax(0, polling.sources - worker.sources_with_packets);
	double polls =
		empty->calls ? empty_polls * in_polls / (double)empty->calls / worker.full_walk : 0;
	double loop =
		in_loop / worker.walks * (is_poll_loop ? polling.sources : 1) / worker.full_walk;
	/* A loop whose walks are mostly empty may be pausing, which it would not do at full load.
	 */
	double sure_loop = busy_walks * (is_poll_loop ? polling.sources : 1) >= 0.5 ? loop : 0;
	double available = hertz * (1 - (in_stalls + stalled.asleep + waiting) / elapsed);

	load->capacity = available / (fit_to_time * (worker.per_packet.value + polls) + sure_loop);
	load->least_capacity = available / (fit_to_time * (worker.per_packet.most + polls) + loop);
	load->most_capacity =
		available / (fit_to_time * (worker.per_packet.least + polls) + sure_loop);
	load->capacity = fmax(load->capacity, load->packets_per_second);
	load->least_capacity = fmax(load->least_capacity, load->packets_per_second);
	load->most_capacity = fmax(load->most_capacity, load->packets_per_second);
}
