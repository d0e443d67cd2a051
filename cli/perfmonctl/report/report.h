/* A saved run as an HTML page, and the pictures in it. */
#pragma once

#include "cli/perfmonctl/compare/compare.h"

/* page.c: of the last new run. `old` may have none. */
int write_page(struct perfmon_buffer *out, struct side old, struct side new, struct gate gate,
	       struct perfmon_error *err);

/* markup.c: users' text, made safe for an element and for a quoted attribute. */
void add_markup_text(struct perfmon_buffer *out, const char *text);
void add_element(struct perfmon_buffer *out, const char *tag, const char *text);
void add_number_cell(struct perfmon_buffer *out, double value, double decimals);

/* Starts a table's head, with a column of text for each of the comma-separated `headers`. */
void begin_table(struct perfmon_buffer *out, const char *attributes, const char *headers);
void begin_table_body(struct perfmon_buffer *out);
void end_table(struct perfmon_buffer *out);

/* page.css or flames.js. */
void add_page_file(struct perfmon_buffer *out, const char *name);

/* summary.c: the costliest nodes, each over all workers and with its clones. */

enum {
	MOST_SUMMARISED = 40
};

struct summary {
	struct saved_run run; /* the costliest first */
	json_t *rows;
	size_t left_out;
	const json_t *cost; /* the column that says most about a packet's cost, or NULL */
	bool shares_are_of_time;
};

/* Free the summary whatever the result. */
int summarise(struct summary *summary, const struct saved_run *run, struct perfmon_error *err);
void summary_free(struct summary *summary);

bool has_values(const struct saved_run *run, const char *key);

/* The header of a column, or its key. */
const char *column_label(const json_t *column);

/* Each of the rest writes nothing if the run lacks its data. */

/* heading.c. `changes` is the comparison with a baseline, or NULL. */
void add_heading(struct perfmon_buffer *out, const struct saved_run *run,
		 const struct summary *summary, const struct perfmon_table *changes);

/* tables.c */
void add_comparison(struct perfmon_buffer *out, struct side old,
		    const struct perfmon_table *changes);
void add_hot_lines(struct perfmon_buffer *out, const json_t *hot_lines);
void add_bundle_tables(struct perfmon_buffer *out, const json_t *rows, const json_t *columns);

/* Inline SVG. */
void draw_timeline(struct perfmon_buffer *out, const struct saved_run *run);
void draw_graph(struct perfmon_buffer *out, const struct summary *summary);
void draw_stacked_shares(struct perfmon_buffer *out, const struct saved_run *run);
void draw_batch_spread(struct perfmon_buffer *out, const struct saved_run *run);
void draw_history(struct perfmon_buffer *out, const struct summary *summary);

/* A flame graph of folded stacks: {"thread;node;outer;inner": samples}. */
void draw_flames(struct perfmon_buffer *out, const json_t *folded);
