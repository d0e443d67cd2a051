/* The graph, left to right, with each node coloured by its share of the cost. */
#include "cli/perfmonctl/report/report.h"

#include <math.h>
#include <string.h>

enum {
	BOX_WIDTH = 124,
	BOX_HEIGHT = 56,
	COLUMN = 156,
	ROW = 72,
	LOOSE_COLUMNS = 7,
	MOST_DRAWN = MOST_SUMMARISED
};

struct box {
	size_t column, row;
	bool shown;
};

struct picture {
	const struct saved_run *run;
	struct box boxes[MOST_DRAWN];
	size_t count;
};

static struct box *box_named(struct picture *picture, const char *name)
{
	const struct run_node *node = run_node_named(picture->run, name);

	return node ? &picture->boxes[node - picture->run->nodes] : NULL;
}

/* Puts each node after those that feed it, depth first, so that an edge that closes a loop is left
 * out. */
static void place_after(struct picture *picture, const bool (*feeds)[MOST_DRAWN], size_t node,
			char *state)
{
	enum {
		NEW,
		OPEN,
		DONE
	};

	if (state[node] != NEW)
		return;
	state[node] = OPEN;
	for (size_t from = 0; from < picture->count; from++) {
		if (feeds[from][node])
			place_after(picture, feeds, from, state);
		if (feeds[from][node] && state[from] == DONE)
			picture->boxes[node].column = PERFMON_MAX(picture->boxes[node].column,
								  picture->boxes[from].column + 1);
	}
	state[node] = DONE;
}

static void draw_box(struct perfmon_buffer *out, const struct run_node *node, const struct box *box,
		     const char *key)
{
	double share = fmin(1, node->share), each = rows_metric(node->rows, key);

	perfmon_buffer_printf(out,
			      "<svg class=\"node\" x=\"%zu\" y=\"%zu\" width=\"%d\" height=\"%d\">",
			      box->column * COLUMN, box->row * ROW, BOX_WIDTH, BOX_HEIGHT);
	add_element(out, "title", node->name);
	perfmon_buffer_printf(out,
			      "<rect width=\"100%%\" height=\"100%%\" rx=\"6\" stroke=\"#888\" "
			      "fill=\"hsl(%.0f,90%%,%.0f%%)\"/>",
			      48 - 44 * sqrt(share), 96 - 34 * sqrt(share));
	add_element(out, "text x=\"8\" y=\"22\" font-weight=\"bold\"", node->name);
	if (!isnan(each))
		perfmon_buffer_printf(out, "<text x=\"8\" y=\"43\">%.1f &#183; %.1f%%</text>", each,
				      100 * share);
	perfmon_buffer_add_text(out, "</svg>\n");
}

static void draw_edge(struct perfmon_buffer *out, const struct box *from, const struct box *to)
{
	size_t x1 = from->column * COLUMN + BOX_WIDTH, y1 = from->row * ROW + BOX_HEIGHT / 2,
	       x2 = to->column * COLUMN, y2 = to->row * ROW + BOX_HEIGHT / 2;
	/* An edge that skips columns bends below their boxes. */
	size_t sag = to->column == from->column + 1 ? 0 : ROW * 3 / 4;

	perfmon_buffer_printf(out,
			      "<path class=\"edge\" d=\"M%zu %zu C%zu %zu %zu %zu %zu %zu\" "
			      "marker-end=\"url(#arrow)\"/>\n",
			      x1, y1, x1 + 16, y1 + sag, x2 - PERFMON_MIN(x2, (size_t)16), y2 + sag,
			      x2, y2);
}

void draw_graph(struct perfmon_buffer *out, const struct summary *summary)
{
	const struct saved_run *run = &summary->run;
	bool feeds[MOST_DRAWN][MOST_DRAWN] = { 0 };
	struct picture picture = { run, .count = run->node_count };
	size_t filled[MOST_DRAWN] = { 0 }, columns = 0, rows = 0, i;
	const json_t *cost = summary->cost;
	char state[MOST_DRAWN] = { 0 };

	json_t *edge;

	json_array_foreach(json_object_get(run->json, "edges"), i, edge) {
		const struct box *from = box_named(&picture, json_text(edge, "source")),
				 *to = box_named(&picture, json_text(edge, "target"));

		if (from && to && from != to)
			feeds[from - picture.boxes][to - picture.boxes] = true;
	}
	for (i = 0; cost && i < picture.count; i++) {
		struct box *box = &picture.boxes[i];

		place_after(&picture, feeds, i, state);
		box->shown = !strcmp(run->nodes[i].kind, "node");

		/* A poll loop has no edges, and its rows go side by side. */
		box->column = json_array_size(json_object_get(run->json, "edges"))
				      ? box->column
				      : i % LOOSE_COLUMNS;
		box->row = box->shown ? filled[box->column]++ : 0;

		columns = PERFMON_MAX(columns, box->shown * (box->column + 1));
		rows = PERFMON_MAX(rows, box->row + 1);
	}
	if (!columns)
		return;
	perfmon_buffer_add_text(out, "<p>");
	add_markup_text(out, column_label(cost));
	perfmon_buffer_printf(
		out,
		", and each node's share of %s.</p><div class=\"wide\"><svg id=\"graph\" "
		"viewBox=\"0 0 %zu %zu\" style=\"width:100%%;min-width:%zupx;max-width:%zupx\">"
		"<marker id=\"arrow\" refX=\"7\" refY=\"3\" markerWidth=\"8\" markerHeight=\"6\" "
		"orient=\"auto\"><path d=\"M0 0L7 3L0 6z\" fill=\"#888\"/></marker>\n",
		summary->shares_are_of_time ? "the workers' time" : "the whole", columns * COLUMN,
		rows * ROW + 8, columns * COLUMN * 3 / 4, columns * COLUMN);
	for (i = 0; picture.count && i < picture.count * picture.count; i++)
		if (feeds[i / picture.count][i % picture.count])
			draw_edge(out, &picture.boxes[i / picture.count],
				  &picture.boxes[i % picture.count]);
	for (i = 0; i < picture.count; i++)
		if (picture.boxes[i].shown)
			draw_box(out, &run->nodes[i], &picture.boxes[i], json_text(cost, "key"));
	perfmon_buffer_add_text(out, "</svg></div>\n");
}
