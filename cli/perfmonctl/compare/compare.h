/* What changed between two saved runs, and whether that is more than noise. */
#pragma once

#include "cli/perfmonctl/compare/run_file.h"
#include "table/table.h"

extern const double DEFAULT_LIMIT_PERCENT;

/*
 * A row for each change, or with `all` for each node and metric. The property "regressions" counts
 * the costs that rose by more than `limit_percent` and by more than their noise.
 */
int compare_runs(const struct saved_run *old, const struct saved_run *new, double limit_percent,
		 bool all, struct perfmon_table *table, struct perfmon_error *err);
