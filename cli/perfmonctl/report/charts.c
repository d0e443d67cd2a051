/* The charts that have one line for each node. */
#include "cli/perfmonctl/report/report.h"

#include <math.h>
#include <string.h>

enum {
	BAR_WIDTH = 640,
	BAR_HEIGHT = 18,
	LINE_HEIGHT = 30,
	MOST_STACKED = 6
};

static const char *const colours[MOST_STACKED] = { "#59a14f", "#e15759", "#edc948",
						   "#4e79a7", "#b07aa1", "#9c755f" };

static void begin_line(struct perfmon_buffer *out, const struct run_node *node, int height)
{
	perfmon_buffer_add_text(out, "<tr>");
	add_element(out, "th", node->name);
	perfmon_buffer_printf(out, "<td><svg width=\"%d\" height=\"%d\">", BAR_WIDTH, height);
}

static size_t find_stacked(const struct saved_run *run, const json_t **stacked)
{
	size_t count = 0, i;
	json_t *column;

	json_array_foreach(run->columns, i, column)
		if (count < MOST_STACKED && json_is_true(json_object_get(column, "stacked")) &&
		    has_values(run, json_text(column, "key")) &&
		    (!count ||
		     !strcmp(json_text(column, "bundle"), json_text(stacked[0], "bundle"))))
			stacked[count++] = column;
	return count;
}

void draw_stacked_shares(struct perfmon_buffer *out, const struct saved_run *run)
{
	const json_t *stacked[MOST_STACKED];
	size_t count = find_stacked(run, stacked);

	if (!count)
		return;
	perfmon_buffer_add_text(out, "<h2>Top-down</h2><p>");
	for (size_t i = 0; i < count; i++) {
		perfmon_buffer_printf(out, "<span style=\"color:%s\">&#9632;</span> ", colours[i]);
		add_element(out, "span class=\"key\"", column_label(stacked[i]));
	}
	perfmon_buffer_add_text(out, "</p>");
	begin_table(out, "id=\"topdown\"", "Node,Share of the pipeline's slots");
	begin_table_body(out);
	for (const struct run_node *node = run->nodes; node < run->nodes + run->node_count;
	     node++) {
		double x = 0;

		begin_line(out, node, BAR_HEIGHT);
		for (size_t i = 0; i < count; i++) {
			double percent = fmin(
				100,
				fmax(0, rows_metric(node->rows, json_text(stacked[i], "key"))));

			perfmon_buffer_printf(out,
					      "<rect x=\"%.1f%%\" width=\"%.1f%%\" "
					      "height=\"100%%\" fill=\"%s\"/>",
					      x, percent, colours[i]);
			if (percent > 6)
				perfmon_buffer_printf(out,
						      "<text x=\"%.1f%%\" y=\"14\">%.0f%%</text>",
						      x + 0.6, percent);
			x += percent;
		}
		perfmon_buffer_add_text(out, "</svg></td></tr>\n");
	}
	end_table(out);
}

/* Quantiles cannot be averaged, so over several threads it is the worst one's. */
static double worst(const json_t *rows, const char *key)
{
	double largest = NAN;
	json_t *row;
	size_t i;

	json_array_foreach(rows, i, row)
		largest = fmax(largest, json_real_at(json_object_get(row, "metrics"), key));
	return largest;
}

void draw_batch_spread(struct perfmon_buffer *out, const struct saved_run *run)
{
	double top = 10;

	if (!has_values(run, "batch_p50"))
		return;
	for (size_t i = 0; i < run->node_count; i++)
		top = fmax(top, worst(run->nodes[i].rows, "batch_max"));
	double scale = 100 / log(top);

	perfmon_buffer_add_text(
		out, "<h2>Cycles for a batch</h2><p>The bars are on a logarithmic scale.</p>");
	begin_table(out, "id=\"spread\"", "Node,Spread");
	perfmon_buffer_add_text(out, "<th>Median</th><th>99th percentile</th><th>Slowest</th>");
	begin_table_body(out);
	for (const struct run_node *node = run->nodes; node < run->nodes + run->node_count;
	     node++) {
		double p50 = worst(node->rows, "batch_p50"), p99 = worst(node->rows, "batch_p99"),
		       longest = worst(node->rows, "batch_max");

		if (isnan(p50 + p99 + longest))
			continue;
		begin_line(out, node, BAR_HEIGHT);
		perfmon_buffer_printf(
			out,
			"<rect y=\"8\" width=\"%.1f%%\" height=\"2\" fill=\"#888\"/><rect "
			"width=\"%.1f%%\" height=\"100%%\" fill=\"#a0c4e4\"/><rect "
			"width=\"%.1f%%\" height=\"100%%\" fill=\"#4e79a7\"/>"
			"</svg></td><td>%.0f</td><td>%.0f</td><td>%.0f</td></tr>\n",
			scale * log(fmax(1, longest)), scale * log(fmax(1, p99)),
			scale * log(fmax(1, p50)), p50, p99, longest);
	}
	end_table(out);
}

static void draw_line(struct perfmon_buffer *out, const struct run_node *node, const char *key)
{
	double least = NAN, most = NAN,
	       step = BAR_WIDTH / fmax(1, (double)json_object_size(node->intervals) - 1), x = 0;
	const char *number;
	json_t *rows;

	json_object_foreach(node->intervals, number, rows) {
		least = fmin(least, rows_metric(rows, key));
		most = fmax(most, rows_metric(rows, key));
	}
	if (isnan(most))
		return;
	begin_line(out, node, LINE_HEIGHT);
	perfmon_buffer_add_text(out, "<polyline points=\"");
	json_object_foreach(node->intervals, number, rows) {
		if (!isnan(rows_metric(rows, key)))
			perfmon_buffer_printf(out, "%.1f,%.1f ", x,
					      LINE_HEIGHT - 1 -
						      (LINE_HEIGHT - 3) * rows_metric(rows, key) /
							      fmax(most, 1e-9));
		x += step;
	}
	perfmon_buffer_printf(out, "\"/></svg></td><td>%.2f to %.2f</td></tr>\n", least, most);
}

void draw_history(struct perfmon_buffer *out, const struct summary *summary)
{
	const struct saved_run *run = &summary->run;
	const json_t *cost = summary->cost;

	if (!cost || !json_array_size(json_object_get(run->json, "history")))
		return;
	perfmon_buffer_add_text(out, "<h2>Each node over time</h2><p>");
	add_markup_text(out, column_label(cost));
	perfmon_buffer_add_text(out, " in each interval. Each line's scale starts at 0.</p>");
	begin_table(out, "id=\"history\"", "Node,Intervals");
	add_element(out, "th", "Range");
	begin_table_body(out);
	for (size_t i = 0; i < run->node_count; i++)
		draw_line(out, &run->nodes[i], json_text(cost, "key"));
	end_table(out);
}
