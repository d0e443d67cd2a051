/* A cost over the runs of one side, and how much it differs when nothing has changed. */
#include "base/capacity.h"
#include "cli/perfmonctl/compare/compare.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum {
	FEWEST_INTERVALS = 4,
	FEWEST_INTERVALS_TO_TRIM = 8,
	FEWEST_DEGREES_OF_FREEDOM = 2
};

/*
 * A program's cost differs from start to start with where its code and data land, which no run sees
 * by itself. What waits for memory differs most, and also scatters most within a run. So for a
 * single run, the noise is this many standard deviations of its intervals.
 */
static const double DEVIATIONS = 3;

/* Interrupts make some empty polls long too, for less than this share of the time. */
static const double SHARE_OF_INTERRUPTS = 0.01;

/* Welford's running mean and variance. It skips NaN. */
struct moments {
	double count, mean, squares;
};

static void add(struct moments *moments, double value)
{
	double step = value - moments->mean;

	if (!isfinite(value))
		return;
	moments->mean += step / ++moments->count;
	moments->squares += step * (value - moments->mean);
}

static double mean_of(struct moments moments)
{
	return moments.count > 0 ? moments.mean : NAN;
}

static double deviation_of(struct moments moments, double fewest)
{
	return moments.count < fewest ? NAN : sqrt(moments.squares / (moments.count - 1));
}

static bool is_thin(const struct run_node *node, const char *bundle)
{
	double batches = 0;
	bool whole = true;
	json_t *row;
	size_t i;

	json_array_foreach(node->rows, i, row) {
		double coverage = json_real_at(json_object_get(row, "bundle_coverage"), bundle);

		coverage = isnan(coverage) ? json_real_at(row, "coverage") : coverage;
		batches += fmax(0, coverage * json_real_at(row, "calls"));
		whole &= !(coverage < 1);
	}
	return !whole && batches < PERFMON_THIN_BATCHES;
}

/* A cost's total and the packets that it is divided by: of a run, and of each of its intervals. */
struct sums {
	struct ratio {
		double total, packets;
		bool is_known;
	} whole, intervals[PERFMON_MAX_INTERVALS];
};

static void add_rows(struct ratio *ratio, const json_t *rows, const char *key, bool counts_packets)
{
	double packets = rows_total(rows, "packets"), value = rows_metric(rows, key);

	ratio->total += isnan(value) ? 0 : value * fmax(1, packets);
	ratio->packets += counts_packets ? fmax(1, packets) : 0;
	ratio->is_known |= !isnan(value);
}

static void add_node(struct sums *sums, const struct run_node *node, const char *key,
		     bool counts_packets)
{
	const char *number;
	json_t *rows;

	add_rows(&sums->whole, node->rows, key, counts_packets);
	json_object_foreach(node->intervals, number, rows)
		add_rows(&sums->intervals[strtoul(number, NULL, 10) % PERFMON_MAX_INTERVALS], rows,
			 key, counts_packets);
}

static double value_of(struct ratio ratio)
{
	return ratio.is_known ? ratio.total / ratio.packets : NAN;
}

/* One sample that met an interrupt can spoil an interval, so the highest of many is left out. */
static double deviation_of_intervals(const struct sums *sums)
{
	struct moments all = { 0 }, trimmed = { 0 };
	double highest = NAN;

	for (size_t i = 0; i < PERFMON_MAX_INTERVALS; i++) {
		double value = value_of(sums->intervals[i]);

		add(&all, value);
		if (!isnan(highest) && !isnan(value))
			add(&trimmed, fmin(value, highest));
		highest = fmax(value, highest);
	}
	return deviation_of(all.count < FEWEST_INTERVALS_TO_TRIM ? all : trimmed, FEWEST_INTERVALS);
}

double ticks_of_chores(const struct saved_run *run)
{
	double ticks = json_real_at(run->json, "long_empty_poll_ticks") -
		       SHARE_OF_INTERRUPTS * json_real_at(run->json, "worker_ticks");

	return run->threads ? 0 : fmax(0, ticks);
}

/* A region is a part of a node, so the whole has its cost already. */
static void sum_up(struct sums *sums, const struct saved_run *run, const struct run_node *node,
		   const char *key)
{
	memset(sums, 0, sizeof(*sums));
	if (node)
		add_node(sums, node, key, true);
	for (size_t i = 0; !node && i < run->node_count; i++)
		if (strcmp(run->nodes[i].kind, "region") != 0)
			add_node(sums, &run->nodes[i], key, run->nodes[i].is_source);
}

struct estimate estimate_cost(struct side side, const struct run_node *like, const json_t *wanted)
{
	struct moments values = { 0 }, in_whole = { 0 }, variances = { 0 };
	bool are_thin = like;
	struct sums sums;

	for (const struct saved_run *run = side.runs; run < side.runs + side.count; run++) {
		const struct run_node *node = like ? run_find_node(run, like) : NULL;
		const json_t *column = run_find_column(run, wanted);

		if (!column || (like && !node))
			continue;
		sum_up(&sums, run, node, json_text(column, "key"));
		if (!like && !strcmp(json_text(column, "bundle"), "clocks"))
			sums.whole.total += ticks_of_chores(run);
		add(&values, value_of(sums.whole));
		add(&in_whole, sums.whole.total / run->packets);
		add(&variances, pow(deviation_of_intervals(&sums), 2));
		are_thin &= node && is_thin(node, json_text(column, "bundle"));
	}
	return (struct estimate){ mean_of(values),	    in_whole.mean,
				  sqrt(mean_of(variances)), deviation_of(values, 2),
				  (size_t)values.count,	    are_thin };
}

/* Student's t for a one-sided level of 0.5%, which allows for the many comparisons of a gate. */
static double t_for(size_t degrees)
{
	static const double table[] = { 9.92, 5.84, 4.60, 4.03, 3.71, 3.50,
					3.36, 3.25, 3.17, 3.11, 3.05 };

	return table[PERFMON_MIN(degrees - FEWEST_DEGREES_OF_FREEDOM, PERFMON_COUNT_OF(table) - 1)];
}

static double squares_of(struct estimate estimate)
{
	return estimate.runs > 1 ? estimate.between * estimate.between * (double)(estimate.runs - 1)
				 : 0;
}

struct noise noise_between(struct estimate one, struct estimate other)
{
	size_t degrees = one.runs + other.runs - 2;

	if (degrees < FEWEST_DEGREES_OF_FREEDOM)
		return (struct noise){ DEVIATIONS * hypot(fmax(one.within, one.between),
							  fmax(other.within, other.between)) };
	double pooled = sqrt((squares_of(one) + squares_of(other)) / (double)degrees);

	return (struct noise){
		t_for(degrees) * pooled * sqrt(1 / (double)one.runs + 1 / (double)other.runs), true
	};
}
