/* Whether the two sides were recorded alike. */
#include "cli/perfmonctl/compare/compare.h"

#include <math.h>
#include <string.h>

/* The load or the batches differ if one side has this many times as much. */
static const double OTHER_BY = 1.25;

static bool differs(const struct saved_run *old, const struct saved_run *new, const char *key)
{
	return *json_text(old->json, key) && *json_text(new->json, key) &&
	       strcmp(json_text(old->json, key), json_text(new->json, key)) != 0;
}

static int check_pair(const struct saved_run *old, const struct saved_run *new,
		      struct perfmon_error *err)
{
	static const char *const must_agree[][2] = { { "simulated_caches", "simulated caches" },
						     { "type", "types" } };
	bool old_simulated = json_is_true(json_object_get(old->json, "simulated"));

	if (old_simulated != json_is_true(json_object_get(new->json, "simulated")))
		return perfmon_fail(
			err, -EINVAL,
			"cannot compare: %s is simulated and %s is real; record both the same way",
			old_simulated ? old->path : new->path,
			old_simulated ? new->path : old->path);
	for (size_t i = 0; i < PERFMON_COUNT_OF(must_agree); i++)
		if (differs(old, new, must_agree[i][0]))
			return perfmon_fail(err, -EINVAL,
					    "cannot compare runs of different %s (%.80s and "
					    "%.80s); record both the same way",
					    must_agree[i][1],
					    json_text(old->json, must_agree[i][0]),
					    json_text(new->json, must_agree[i][0]));
	return 0;
}

static const struct saved_run *run_at(struct side old, struct side new, size_t index)
{
	return index < old.count ? &old.runs[index] : &new.runs[index - old.count];
}

int check_comparable(struct side old, struct side new, struct perfmon_error *err)
{
	int rc = 0;

	for (size_t i = 1; i < old.count + new.count && !rc; i++)
		rc = check_pair(old.runs, run_at(old, new, i), err);
	return rc;
}

struct traffic {
	double packets, batches, polls, seconds;
	double busy_ticks; /* 0 without `clocks` */
};

static struct traffic traffic_of(struct side side)
{
	struct traffic traffic = { 0 };

	for (const struct saved_run *run = side.runs; run < side.runs + side.count; run++) {
		traffic.packets += run->packets;
		traffic.seconds += json_real_at(run->json, "seconds");
		traffic.polls += rows_total(json_object_get(run->json, "remainder"), "calls");
		traffic.busy_ticks += ticks_of_chores(run);
		for (const struct run_node *node = run->nodes; node < run->nodes + run->node_count;
		     node++) {
			traffic.batches += node->is_source ? rows_total(node->rows, "calls") : 0;
			traffic.busy_ticks += fmax(0, rows_metric(node->rows, "clocks_per_packet") *
							      rows_total(node->rows, "packets"));
		}
	}
	return traffic;
}

static bool are_unlike(double one, double other)
{
	return one > OTHER_BY * other || other > OTHER_BY * one;
}

static void note_traffic(struct perfmon_table *table, struct traffic old, struct traffic new)
{
	double rates[] = { old.packets / old.seconds, new.packets / new.seconds },
	       sizes[] = { old.packets / old.batches, new.packets / new.batches };

	/* A dataplane that is as busy as before, or never idle, has a rate that follows from its
	 * cost. */
	bool is_as_busy = old.busy_ticks > 0 &&
			  !are_unlike(old.busy_ticks / old.seconds, new.busy_ticks / new.seconds) &&
			  !are_unlike(sizes[0], sizes[1]);

	if (old.polls + new.polls > 0 && !is_as_busy && are_unlike(rates[0], rates[1]))
		perfmon_table_note(table,
				   "Warning: the load differs, at %.3g and %.3g Mpps. A packet "
				   "costs more at a low rate.",
				   rates[0] / 1e6, rates[1] / 1e6);
	if (are_unlike(sizes[0], sizes[1]))
		perfmon_table_note(table,
				   "Warning: the batches differ, with %.1f and %.1f packets. A "
				   "packet costs more in a small one.",
				   sizes[0], sizes[1]);
}

void note_other_conditions(struct perfmon_table *table, struct side old, struct side new)
{
	static const char *const should_agree[][2] = { { "cpu", "CPUs" },
						       { "dataplane", "releases" } };

	note_traffic(table, traffic_of(old), traffic_of(new));
	if (ticks_of_chores(old.runs) + ticks_of_chores(new.runs) > 0)
		perfmon_table_note(
			table,
			"The whole includes work in polls that brought no packet: %.1f and %.1f "
			"cycles per packet. The profile of `(empty-polls)` shows what it is.",
			ticks_of_chores(old.runs) / old.runs->packets,
			ticks_of_chores(new.runs) / new.runs->packets);
	for (size_t i = 1; i < old.count + new.count; i++)
		for (size_t key = 0; key < PERFMON_COUNT_OF(should_agree); key++)
			if (differs(old.runs, run_at(old, new, i), should_agree[key][0]))
				perfmon_table_note(
					table, "Warning: the %s differ: %s and %s.",
					should_agree[key][1],
					json_text(old.runs->json, should_agree[key][0]),
					json_text(run_at(old, new, i)->json, should_agree[key][0]));
}
