/* Nine rounds of one check, by the commands that users have. */
#include "base/clock.h"
#include "base/text.h"
#include "cli/perfmonctl/verify/verify.h"
#include "command/command.h"

#include <math.h>
#include <stdlib.h>
#include <unistd.h>

enum {
	BATCHES_IN_A_ROUND = 10,
	SHORTER = 4
};

/* For every group to have its turn in every round; and for a rival run to have several. */
static const double LONGEST_RUN = 0.5, RUN_WITH_RIVAL = 0.06;

struct rounds {
	const struct check *check;
	struct order order;
	struct perfmon_settings settings;
	double shortest_run;
	size_t count;
	double values[ROUNDS], rivals[ROUNDS];
	struct measurement *result;
};

static int execute(enum perfmon_command_id command, const struct perfmon_request *request,
		   struct perfmon_error *err)
{
	struct perfmon_table table;
	int rc = perfmon_execute(&perfmon_commands[command], request, &table, err);

	perfmon_table_free(&table);
	return rc;
}

/* Free `table` whatever the result. */
static int get_statistics(struct perfmon_table *table, struct perfmon_error *err)
{
	return perfmon_execute(&perfmon_commands[PERFMON_SHOW_STATISTICS],
			       &(struct perfmon_request){ .sum = true }, table, err);
}

static double metric_of(const struct perfmon_table *table, size_t row, const char *key)
{
	int column = perfmon_table_find(table, PERFMON_ROLE_METRIC, key);

	return column < 0 ? NAN : perfmon_cell_number(perfmon_table_row(table, row)[column]);
}

static bool is_round(const struct perfmon_table *table, size_t row)
{
	return !perfmon_row_is_remainder(perfmon_table_row(table, row));
}

static bool all_rounds_measured(const struct perfmon_table *table)
{
	for (size_t row = 0; row < table->row_count; row++)
		if (is_round(table, row) &&
		    !strcmp(perfmon_cell_text(perfmon_table_field(table, row, "problem")),
			    "not measured"))
			return false;
	return true;
}

/* One run, of the workload or with `idle_seconds` of nothing. Free `table` whatever the result. */
static int run_once(const struct rounds *rounds, double idle_seconds, struct perfmon_table *table)
{
	struct perfmon_error *err = &rounds->result->problem;
	int rc = execute(PERFMON_START, &(struct perfmon_request){ .run = rounds->settings }, err);
	double started = perfmon_seconds();

	*table = (struct perfmon_table){ 0 };
	for (bool done = false; !rc && !done;) {
		if (idle_seconds > 0)
			usleep((useconds_t)(idle_seconds * 1e6));
		else
			host_run(&rounds->order);
		perfmon_table_free(table);
		rc = get_statistics(table, err);
		double seconds = perfmon_seconds() - started;

		done = seconds > LONGEST_RUN ||
		       (seconds >= rounds->shortest_run && all_rounds_measured(table));
	}
	execute(PERFMON_RESET, &(struct perfmon_request){ 0 }, &(struct perfmon_error){ 0 });
	return rc;
}

static double idle_rate(const struct rounds *rounds, double seconds)
{
	struct perfmon_table table;
	double rate = run_once(rounds, seconds, &table) || !table.row_count
			      ? NAN
			      : metric_of(&table, 0, rounds->check->metric);

	perfmon_table_free(&table);
	return rate;
}

static double figure_of(const struct rounds *rounds, const struct perfmon_table *table, size_t row)
{
	double value = metric_of(table, row, rounds->check->metric),
	       seconds = metric_of(table, row, "run_time");
	double units = perfmon_cell_number(perfmon_table_field(table, row, "packets"));

	switch (rounds->check->figure) {
	case PER_UNIT:
		return value / units;
	case RATE_PER_UNIT:
		return value * seconds / units;
	case IN_NANOSECONDS:
		return value * 1e9 /
		       perfmon_cell_number(perfmon_table_get(table, "ticks_per_second"));
	case LINES_PER_UNIT:
		return (value - idle_rate(rounds, seconds)) * 1e6 * seconds /
		       (double)rounds->order.footprint->bytes;
	default:
		return value;
	}
}

static double largest_rival(const struct check *check, const struct perfmon_table *table,
			    size_t row)
{
	double largest = 0;

	for (size_t i = 0; i < table->column_count; i++)
		if (table->columns[i].role == PERFMON_ROLE_METRIC &&
		    perfmon_list_has(check->rivals, table->columns[i].key))
			largest = fmax(largest,
				       perfmon_cell_number(perfmon_table_row(table, row)[i]));
	return largest;
}

/* Whether no note blames a missing event, and a count is zero: a formula then divided by it. */
static bool has_only_zero_to_blame(const struct perfmon_table *table, size_t row)
{
	const struct perfmon_cell *cells = perfmon_table_row(table, row);
	bool has_zero = false;

	for (size_t i = 0; i < table->note_count; i++)
		if (!strncmp(table->notes[i], "Absent", strlen("Absent")))
			return false;
	for (size_t i = 0; i < table->column_count; i++)
		has_zero |= table->columns[i].role == PERFMON_ROLE_COUNT && cells[i].kind &&
			    !cells[i].integer;
	return has_zero;
}

static void explain_absence(const struct rounds *rounds, const struct perfmon_table *table,
			    size_t row)
{
	const char *problem = perfmon_cell_text(perfmon_table_field(table, row, "problem"));
	struct measurement *result = rounds->result;

	for (size_t i = 0; i < table->note_count; i++) {
		if (!strstr(table->notes[i], " is not measured on "))
			continue;
		result->cannot_count = true;
		perfmon_error_set(&result->problem, -ENODATA, "it cannot run on this type of core");
		return;
	}
	result->stands_still = !strcmp(problem, "not counting") ||
			       (!*problem && has_only_zero_to_blame(table, row));
	result->cannot_count = !*problem && !result->stands_still;
	perfmon_error_set(&result->problem, -ENODATA, "%s",
			  *problem		 ? problem
			  : result->stands_still ? "an event stayed zero"
						 : "this machine has no event for it");
}

static void add_rounds(struct rounds *rounds, const struct perfmon_table *table)
{
	for (size_t row = 0; row < table->row_count && rounds->count < ROUNDS; row++) {
		if (!is_round(table, row))
			continue;
		double value = figure_of(rounds, table, row);

		if (isnan(value)) {
			explain_absence(rounds, table, row);
			continue;
		}
		rounds->values[rounds->count] = value;
		rounds->rivals[rounds->count++] = largest_rival(rounds->check, table, row);
	}
}

static double median(double *values, size_t count)
{
	qsort(values, count, sizeof(*values), perfmon_compare_reals);
	return count > ROUNDS / 2 ? values[count / 2] : NAN;
}

/* A run of type node has a row for each round. Other types need a run for each. */
static double take_rounds(struct rounds *rounds)
{
	bool by_node = !strcmp(rounds->settings.type, "node");
	int rc = 0;

	rounds->count = 0;
	rounds->order.nodes = by_node ? ROUNDS : 1;
	rounds->settings.every = by_node;
	for (int run = 0; run < (by_node ? 1 : ROUNDS) && !rc; run++) {
		struct perfmon_table table;

		rc = run_once(rounds, 0, &table);
		if (!rc)
			add_rounds(rounds, &table);
		perfmon_table_free(&table);
	}
	rounds->result->largest_rival = median(rounds->rivals, rounds->count);
	return median(rounds->values, rounds->count);
}

static double take_rounds_beside_rival(struct rounds *rounds)
{
	perfmon_engine_lock();
	struct perfmon_request rival = { perfmon_reader_open(),
					 { .events = "cycles", .every = 1 } };

	perfmon_engine_unlock();
	if (!rival.reader) {
		perfmon_fail_memory(&rounds->result->problem);
		return NAN;
	}
	rounds->shortest_run = RUN_WITH_RIVAL;
	double value = execute(PERFMON_START, &rival, &rounds->result->problem)
			       ? NAN
			       : take_rounds(rounds);

	perfmon_engine_lock();
	perfmon_reader_close(rival.reader, false);
	perfmon_engine_unlock();
	return value;
}

/* The same workload in the check's other way, as a ratio to the plain one. */
static double compare_ways(struct rounds *rounds, double plain)
{
	if (plain == 0)
		return 0;
	if (rounds->check->reference == TAKING_TURNS)
		return take_rounds_beside_rival(rounds) / plain;
	if (rounds->check->reference == SHORTER_BATCHES)
		rounds->order.units /= SHORTER;
	else
		rounds->settings.type = "thread";
	return take_rounds(rounds) / plain;
}

void measure(const struct check *check, const char *type, struct footprint *footprint,
	     struct measurement *result)
{
	const struct workload *workload = &workloads[check->workload];
	struct rounds rounds = {
		.check = check,
		.order = { workload->run, footprint,
			   workload->batch ?: footprint->bytes / LINE_BYTES, 1,
			   workload->batch ? BATCHES_IN_A_ROUND : 1 },
		.settings = { .bundles = check->bundle, .type = type },
		.result = result,
	};

	*result = (struct measurement){ 0 };
	/* The first pass takes the page faults and fills the caches. */
	host_run(&rounds.order);
	result->value = take_rounds(&rounds);
	if (check->reference > OTHER_SHARES && !isnan(result->value))
		result->value = compare_ways(&rounds, result->value);
}
