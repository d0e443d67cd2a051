/* The report's pictures, as inline SVG. Each writes nothing if the run lacks its data. */
#pragma once

#include "cli/perfmonctl/compare/run_file.h"

/* The first per-packet cost that the run has, or NULL. The graph and the history show it. */
const json_t *main_cost(const struct saved_run *run);

/* The header of a column, or its key. */
const char *column_label(const json_t *column);

void draw_graph(struct perfmon_buffer *out, const struct saved_run *run);
void draw_stacked_shares(struct perfmon_buffer *out, const struct saved_run *run);
void draw_batch_spread(struct perfmon_buffer *out, const struct saved_run *run);
void draw_history(struct perfmon_buffer *out, const struct saved_run *run);
