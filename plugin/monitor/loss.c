#include "monitor/monitor.h"

#include <math.h>

/* A worker at this share of its capacity is overloaded. */
static const double OVERLOADED = 0.9;
/* Stalls explain a loss if at least this share of it came in while they had the rings full. */
static const double EXPLAINED = 0.5;
/* Where a driver does not say, its ring is taken to have the size that most programs ask for. */
static const double USUAL_RING_PACKETS = 1024;

double perfmon_ring_seconds(const struct perfmon_port *port, const struct perfmon_summary *summary)
{
	uint64_t offered = port->counts[PERFMON_RECEIVED] + port->counts[PERFMON_MISSED];

	return port->ring_packets && offered
		       ? port->ring_packets * summary->seconds / (double)offered
		       : NAN;
}

static const struct perfmon_load *load_of(const struct perfmon_summary *summary,
					  const struct perfmon_thread_name *thread)
{
	for (size_t i = 0; i < summary->load_count; i++)
		if (perfmon_is_same_thread(&summary->loads[i].thread, thread))
			return &summary->loads[i];
	return NULL;
}

double perfmon_lost_in_stalls(const struct perfmon_summary *recent, struct perfmon_stall_list list,
			      double ring_seconds)
{
	double lost = 0, all_rates = 0;

	for (size_t i = 0; i < recent->load_count; i++)
		all_rates += fmax(0, recent->loads[i].packets_per_second);
	for (size_t i = 0; i < list.count; i++) {
		const struct perfmon_stall *stall = list.stalls[i];
		const struct perfmon_load *load = load_of(recent, &stall->thread);
		double inside = fmin(stall->seconds, stall->start + stall->seconds - recent->start);

		if (!load || !(load->packets_per_second > 0))
			continue;
		double lasts = isnan(ring_seconds) ? USUAL_RING_PACKETS / load->packets_per_second
						   : ring_seconds;

		lost += fmax(0, inside - lasts) * load->packets_per_second / all_rates;
	}
	return lost / recent->seconds;
}

static double used_share(const struct perfmon_load *load)
{
	return load ? fmax(0, load->packets_per_second / load->capacity) : 0;
}

struct perfmon_loss perfmon_explain_loss(const struct perfmon_monitor *monitor,
					 struct perfmon_arena *arena)
{
	const struct perfmon_summary *recent = &monitor->recent;
	struct perfmon_loss loss = { PERFMON_LOSS_NOT_KNOWN, NAN, NAN };
	uint64_t received = 0, missed = 0, most_missed = 0;

	for (const struct perfmon_load *load = recent->loads;
	     load < recent->loads + recent->load_count; load++)
		loss.busiest = used_share(load) > used_share(loss.busiest) ? load : loss.busiest;
	for (const struct perfmon_port *port = recent->ports;
	     port < recent->ports + recent->port_count; port++) {
		if (!port->was_asked)
			continue;
		loss.cause = PERFMON_NO_LOSS;
		loss.lacks_buffers |= port->counts[PERFMON_NO_BUFFERS] > 0;
		received += port->counts[PERFMON_RECEIVED];
		missed += port->counts[PERFMON_MISSED];
		if (port->counts[PERFMON_MISSED] > most_missed)
			loss.ring_seconds = perfmon_ring_seconds(port, recent);
		else if (!most_missed)
			loss.ring_seconds =
				fmin(loss.ring_seconds, perfmon_ring_seconds(port, recent));
		most_missed = PERFMON_MAX(most_missed, port->counts[PERFMON_MISSED]);
	}
	if (loss.cause == PERFMON_NO_LOSS)
		loss.share = missed ? (double)missed / (double)(received + missed) : 0;
	if (!missed)
		return loss;
	struct perfmon_stall_list stalls = perfmon_stall_log_list(&monitor->log, 0, arena);

	if (perfmon_lost_in_stalls(recent, stalls, loss.ring_seconds) >= EXPLAINED * loss.share)
		loss.cause = PERFMON_LOSS_BY_STALLS;
	else if (used_share(loss.busiest) >= OVERLOADED)
		loss.cause = PERFMON_LOSS_BY_OVERLOAD;
	else
		loss.cause = PERFMON_LOSS_UNEXPLAINED;
	for (size_t i = 0; i < recent->load_count; i++)
		if (recent->loads[i].packets_per_second > 0 &&
		    recent->loads[i].napping >= loss.share)
			loss.napper = &recent->loads[i];
	return loss;
}
