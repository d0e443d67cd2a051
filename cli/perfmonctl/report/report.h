/* A saved run as an HTML page, and the pictures in it. */
#pragma once

#include "cli/perfmonctl/compare/compare.h"

/* page.c. `baseline` may be NULL. */
int write_page(struct perfmon_buffer *out, struct saved_run *run, struct saved_run *baseline,
	       struct gate gate, struct perfmon_error *err);

/* markup.c: users' text, made safe for an element and for a quoted attribute. */
void add_markup_text(struct perfmon_buffer *out, const char *text);
void add_element(struct perfmon_buffer *out, const char *tag, const char *text);

/* The first per-packet cost that the run has, or NULL. The graph and the history show it. */
const json_t *main_cost(const struct saved_run *run);

/* The header of a column, or its key. */
const char *column_label(const json_t *column);

/* Inline SVG. Each writes nothing if the run lacks its data. */
void draw_graph(struct perfmon_buffer *out, const struct saved_run *run);
void draw_stacked_shares(struct perfmon_buffer *out, const struct saved_run *run);
void draw_batch_spread(struct perfmon_buffer *out, const struct saved_run *run);
void draw_history(struct perfmon_buffer *out, const struct saved_run *run);

/* A flame graph of folded stacks: {"thread;node;outer;inner": samples}. */
void draw_flames(struct perfmon_buffer *out, const json_t *folded);
