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
	json_t *rows;
	json_t *intervals; /* an object: for each interval's number, an array of rows */
};

struct saved_run {
	const char *path;
	json_t *json;
	json_t *columns; /* of the metrics, in order */
	json_t *by_name; /* each node's index */
	struct run_node *nodes;
	size_t node_count;
};

/* Free the run whatever the result. */
int run_file_read(struct saved_run *run, const char *path, struct perfmon_error *err);
int run_file_parse(struct saved_run *run, const char *path, const char *text, size_t length,
		   struct perfmon_error *err);
void run_file_free(struct saved_run *run);

const struct run_node *run_find_node(const struct saved_run *run, const struct run_node *like);
json_t *run_find_column(const struct saved_run *run, const json_t *like);

/* A metric over some rows, weighted by their packets. NaN if none has it. */
double rows_metric(const json_t *rows, const char *key);
double rows_total(const json_t *rows, const char *field);

/* "" and NaN where the member is missing or of another type. */
const char *json_text(const json_t *object, const char *key);
double json_real_at(const json_t *object, const char *key);

extern const double DEFAULT_LIMIT_PERCENT;

/*
 * A row for each change, or with `all` for each node and metric. The property "regressions" counts
 * the costs that rose by more than `limit_percent` and by more than their noise.
 */
int compare_runs(const struct saved_run *old, const struct saved_run *new, double limit_percent,
		 bool all, struct perfmon_table *table, struct perfmon_error *err);
