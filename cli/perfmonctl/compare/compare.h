/*
 * Saved runs, and what changed between two of them. A saved run is the JSON of
 * `show perfmon statistics`, to which `record` adds more.
 */
#pragma once

#include "table/table.h"

#include <jansson.h>

/* One node over all threads. The arrays hold rows of the run's JSON. */
struct run_node {
	const char *name, *kind;
	bool is_source; /* it brings packets in */
	double share;	/* in a report: of the workers' time, or else of all nodes' cost */
	json_t *rows;
	json_t *intervals; /* an object: for each interval's number, an array of rows */
};

struct saved_run {
	const char *path, *threads;
	json_t *json;
	json_t *columns; /* of the metrics, in order */
	json_t *by_name; /* each node's index */
	struct run_node *nodes;
	size_t node_count;
	double packets; /* that its sources brought in */
};

/* Only threads that match the patterns get nodes; NULL takes all. Free the run whatever the result.
 */
int run_file_read(struct saved_run *run, const char *path, const char *threads,
		  struct perfmon_error *err);
int run_file_parse(struct saved_run *run, const char *path, const char *threads, const char *text,
		   size_t length, struct perfmon_error *err);
void run_file_free(struct saved_run *run);

/* The same run with the nodes of other rows, such as those of its summary. */
int run_with_rows(struct saved_run *view, const struct saved_run *run, const json_t *rows,
		  struct perfmon_error *err);

/* The node of that name, or the one that it is folded into; or NULL. */
const struct run_node *run_node_named(const struct saved_run *run, const char *name);

const struct run_node *run_find_node(const struct saved_run *run, const struct run_node *like);
json_t *run_find_column(const struct saved_run *run, const json_t *like);

/* A metric over some rows, weighted by their packets. NaN if none has it. */
double rows_metric(const json_t *rows, const char *key);
double rows_total(const json_t *rows, const char *field);

/* "" and NaN where the member is missing or of another type. */
const char *json_text(const json_t *object, const char *key);
double json_real_at(const json_t *object, const char *key);

/* The member `key` of `object`, which is made if it is missing. */
json_t *json_member(json_t *object, const char *key, json_t *(*make)(void));

/* The runs of one build. */
struct side {
	struct saved_run *runs;
	size_t count;
};

/* estimate.c: one cost on one side. What cannot be told is NaN. */
struct estimate {
	double value;
	double in_whole;	/* what it adds to the cost of a packet of the whole dataplane */
	double within, between; /* standard deviations: of a run's intervals, and of the runs */
	size_t runs;
	bool is_thin;
};

/* The cycles that sources worked in polls which brought no packet, as timers do; or 0. */
double ticks_of_chores(const struct saved_run *run);

/* With no `node`, of the whole dataplane. */
struct estimate estimate_cost(struct side side, const struct run_node *node, const json_t *column);

/* By how much two estimates may differ if the code is the same. */
struct noise {
	double size;
	bool is_of_runs; /* else it is guessed from the intervals of too few runs */
};

struct noise noise_between(struct estimate one, struct estimate other);

/* conditions.c */
int check_comparable(struct side old, struct side new, struct perfmon_error *err);
void note_other_conditions(struct perfmon_table *table, struct side old, struct side new);

/* compare.c. NaN and NULL mean "not given". */
struct gate {
	double limit_percent;
	const char *metrics; /* patterns of keys */
	bool all;
};

/*
 * A row for the whole dataplane, and one for each change, or with `all` for each node and metric.
 * The property "regressions" counts the costs that have surely risen by more than the limit.
 */
int compare_runs(struct side old, struct side new, struct gate gate, struct perfmon_table *table,
		 struct perfmon_error *err);
