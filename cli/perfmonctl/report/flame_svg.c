#include "base/arena.h"
#include "cli/perfmonctl/report/report.h"

#include <math.h>
#include <string.h>

enum {
	WIDTH = 1100,
	ROW = 17,

	DEEPEST = 160
};

static const double NARROWEST = 0.1;

struct stack {
	const char *frames;
	double samples;
};

struct drawing {
	struct perfmon_buffer *out;
	double total;
	size_t rows;
};

/* The separator sorts first, so that stacks with the same outer frames stay together. */
static int compare_stacks(const void *left, const void *right)
{
	const unsigned char *a = (const unsigned char *)((const struct stack *)left)->frames,
			    *b = (const unsigned char *)((const struct stack *)right)->frames;

	for (; *a && *a == *b; a++)
		b++;
	return (*a == ';' ? 1 : 2 * *a) - (*b == ';' ? 1 : 2 * *b);
}

static void draw_frame(const struct drawing *drawing, const char *name, size_t depth, double start,
		       double samples)
{
	struct perfmon_buffer *out = drawing->out;
	double width = WIDTH * samples / drawing->total;
	uint32_t hash = perfmon_hash(name, strlen(name));

	perfmon_buffer_printf(out, "<svg x=\"%.3f\" y=\"%zu\" width=\"%.3f\" height=\"%d\"><title>",
			      WIDTH * start / drawing->total, (drawing->rows - 1 - depth) * ROW,
			      width, ROW - 1);
	add_markup_text(out, name);
	/* The whole, its threads and their nodes are blue; functions burn. */
	perfmon_buffer_printf(out,
			      ": %.0f samples, %.1f%%</title><rect width=\"100%%\" "
			      "height=\"100%%\" stroke=\"white\" fill=\"hsl(%u,80%%,%u%%)\"/>",
			      samples, 100 * samples / drawing->total,
			      depth < 3 ? 205 : 10 + hash % 40, 66 + (hash >> 8) % 12);

	add_element(out, "text x=\"3\" y=\"12\"", name);
	perfmon_buffer_add_text(out, "</svg>\n");
}

/* The stacks share their first `skip` bytes. */
static void draw_level(const struct drawing *drawing, const struct stack *stacks, size_t count,
		       size_t skip, size_t depth, double start)
{
	for (size_t first = 0, end; first < count && depth < drawing->rows; first = end) {
		const char *frame = stacks[first].frames + skip - (skip > 0);
		double samples = stacks[first].samples;
		char name[256];

		end = first + 1;
		if (!skip || *frame++) {
			size_t length = strcspn(frame, ";");

			for (; end < count && !strncmp(stacks[end].frames + skip, frame, length) &&
			       strchr(";", stacks[end].frames[skip + length]);
			     end++)
				samples += stacks[end].samples;
			snprintf(name, sizeof(name), "%.*s", (int)length, frame);
			if (WIDTH * samples / drawing->total >= NARROWEST) {
				draw_frame(drawing, name, depth, start, samples);
				draw_level(drawing, stacks + first, end - first, skip + length + 1,
					   depth + 1, start);
			}
		}
		start += samples;
	}
}

void draw_flames(struct perfmon_buffer *out, const json_t *folded)
{
	struct stack *stacks = calloc(json_object_size(folded) + 1, sizeof(*stacks));
	struct drawing drawing = { out, 0, 1 };
	const char *frames;
	size_t count = 0;
	json_t *samples;

	out->failed |= !stacks;
	if (!stacks)
		return;
	json_object_foreach((json_t *)folded, frames, samples) {
		size_t depth = 2;

		for (const char *at = frames; *at; at++)
			depth += *at == ';';
		drawing.rows = PERFMON_MIN(PERFMON_MAX(drawing.rows, depth), (size_t)DEEPEST);
		stacks[count] = (struct stack){ frames, fmax(0, json_number_value(samples)) };
		drawing.total += stacks[count++].samples;
	}
	qsort(stacks, count, sizeof(*stacks), compare_stacks);
	perfmon_buffer_printf(
		out,
		"<svg xmlns=\"http://www.w3.org/2000/svg\" class=\"flames\" viewBox=\"0 0 %d %zu\" "
		"font-family=\"sans-serif\" font-size=\"12\" cursor=\"pointer\">\n",
		WIDTH, drawing.rows * ROW);
	draw_frame(&drawing, "all", 0, 0, drawing.total);
	draw_level(&drawing, stacks, count, 0, 1, 0);
	perfmon_buffer_add_text(out, "<script><![CDATA[\n");
	add_page_file(out, "flames.js");
	perfmon_buffer_add_text(out, "]]></script></svg>\n");
	free(stacks);
}
