/* Load, drops and stalls, one above the other on one time axis. */
#include "base/text.h"
#include "cli/perfmonctl/report/report.h"

#include <math.h>
#include <time.h>

enum {
	WIDTH = 1100,
	MARGIN = 60,
	PLOT_WIDTH = WIDTH - MARGIN - 30,
	TITLE_HEIGHT = 28,
	PLOT_HEIGHT = 60,
	PANEL_HEIGHT = TITLE_HEIGHT + PLOT_HEIGHT,
	AXIS_HEIGHT = 22,
	MOST_TICKS = 10
};

/* A line for each thread or port. Its value is the sum of the keys. */
static const struct panel {
	const char *title, *rows, *subject, *keys[3];
	double unit;
} panels[] = {
	{ "Million packets a second, for each worker",
	  "load_history",
	  "thread",
	  { "packets_per_second" },
	  1e6 },
	{ "% busy", "load_history", "thread", { "busy_percent" }, 1 },
	{ "Packets dropped a second, for each port",
	  "drops_history",
	  "name",
	  { "missed_per_second", "failed_allocations_per_second", "refused_per_second" },
	  1 },
};

struct timeline {
	struct perfmon_buffer *out;
	const struct saved_run *run;
	double start, end; /* in seconds since 1970 */
	int bottom;	   /* of the panel that is being drawn */
};

static double start_of(const json_t *row)
{
	return json_real_at(row, "unix_microseconds") / 1e6;
}

static double x_of(const struct timeline *timeline, double time)
{
	return MARGIN + PLOT_WIDTH * fmin(1, fmax(0, (time - timeline->start) /
							     (timeline->end - timeline->start)));
}

static bool is_wanted(const struct timeline *timeline, const json_t *row)
{
	return !*json_text(row, "thread") ||
	       perfmon_matches(timeline->run->threads, json_text(row, "thread"));
}

static double value_of(const struct panel *panel, const json_t *row)
{
	double sum = json_real_at(row, panel->keys[0]);

	for (size_t i = 1; i < PERFMON_COUNT_OF(panel->keys) && panel->keys[i]; i++)
		sum += json_real_at(row, panel->keys[i]);
	return sum / panel->unit;
}

/* The least of 1, 2, 5, 10, 20 and so on that is not below `value`. */
static double round_up(double value)
{
	double power = pow(10, floor(log10(value)));

	return power * (value <= power ? 1 : value <= 2 * power ? 2 : value <= 5 * power ? 5 : 10);
}

/* Returns the value at the panel's top. */
static double begin_panel(struct timeline *timeline, const char *title, const char *remark,
			  double largest)
{
	double top = largest > 0 ? round_up(0.999 * largest) : 1;

	timeline->bottom += PANEL_HEIGHT;
	int upper = timeline->bottom - PLOT_HEIGHT;

	perfmon_buffer_printf(
		timeline->out,
		"<text x=\"%d\" y=\"%d\" font-weight=\"bold\">%s%s</text>"
		"<rect class=\"grid\" fill=\"none\" x=\"%d\" y=\"%d\" width=\"%d\" height=\"%d\"/>"
		"<g text-anchor=\"end\"><text x=\"%d\" y=\"%d\">%g</text><text x=\"%d\" "
		"y=\"%d\">0</text></g>\n",
		MARGIN, upper - 6, title, remark, MARGIN, upper, PLOT_WIDTH, PLOT_HEIGHT,
		MARGIN - 5, upper + 8, top, MARGIN - 5, timeline->bottom);
	return top;
}

static void draw_line(const struct timeline *timeline, const struct panel *panel, const char *name,
		      const json_t *rows, double top, size_t number)
{
	perfmon_buffer_printf(timeline->out,
			      "<polyline style=\"stroke:hsl(%zu,55%%,45%%)\" points=\"",
			      (210 + 137 * number) % 360);
	for (size_t i = 0; i < json_array_size(rows); i++) {
		const json_t *row = json_array_get(rows, i);
		double y = timeline->bottom - PLOT_HEIGHT * fmax(0, value_of(panel, row)) / top;

		perfmon_buffer_printf(
			timeline->out, "%.1f,%.1f %.1f,%.1f ", x_of(timeline, start_of(row)), y,
			x_of(timeline, start_of(row) + json_real_at(row, "seconds")), y);
	}
	perfmon_buffer_add_text(timeline->out, "\">");
	add_element(timeline->out, "title", name);
	perfmon_buffer_add_text(timeline->out, "</polyline>\n");
}

static void draw_panel(struct timeline *timeline, const struct panel *panel)
{
	json_t *all = json_object_get(timeline->run->json, panel->rows), *lines = json_object(),
	       *rows;
	double largest = NAN;
	const char *name;
	size_t number = 0;

	for (size_t i = 0; i < json_array_size(all); i++) {
		json_t *row = json_array_get(all, i);

		if (!is_wanted(timeline, row) || isnan(value_of(panel, row)))
			continue;
		largest = fmax(largest, value_of(panel, row));
		json_array_append(json_member(lines, json_text(row, panel->subject), json_array),
				  row);
	}
	double top = begin_panel(timeline, panel->title, isnan(largest) ? ": not measured" : "",
				 largest);

	json_object_foreach(lines, name, rows)
		draw_line(timeline, panel, name, rows, top, number++);
	json_decref(lines);
}

static void draw_stall(const struct timeline *timeline, const json_t *stall, double top)
{
	double length = json_real_at(stall, "microseconds") / 1e3,
	       x = x_of(timeline, start_of(stall));
	double height = fmax(2, PLOT_HEIGHT * length / top);
	struct perfmon_buffer text = { 0 };

	perfmon_buffer_printf(&text, "%.2f ms: %s, %s, %s %s", length, json_text(stall, "thread"),
			      json_text(stall, "node"), json_text(stall, "cause"),
			      json_text(stall, "function"));
	perfmon_buffer_printf(timeline->out,
			      "<rect class=\"stall\" fill=\"#c33\" x=\"%.1f\" y=\"%.1f\" "
			      "width=\"%.1f\" height=\"%.1f\">",
			      x, timeline->bottom - height,
			      fmax(2, x_of(timeline, start_of(stall) + length / 1e3) - x), height);
	add_element(timeline->out, "title", perfmon_buffer_text(&text));
	perfmon_buffer_add_text(timeline->out, "</rect>\n");
	perfmon_buffer_free(&text);
}

static void draw_stalls(struct timeline *timeline)
{
	const json_t *stalls = json_object_get(timeline->run->json, "stalls");
	double longest = 0;

	for (size_t i = 0; i < json_array_size(stalls); i++)
		if (is_wanted(timeline, json_array_get(stalls, i)))
			longest =
				fmax(longest,
				     json_real_at(json_array_get(stalls, i), "microseconds") / 1e3);
	double top = begin_panel(timeline, "Stalls, in milliseconds", longest > 0 ? "" : ": none",
				 longest);

	for (size_t i = 0; i < json_array_size(stalls); i++)
		if (is_wanted(timeline, json_array_get(stalls, i)))
			draw_stall(timeline, json_array_get(stalls, i), top);
}

static void draw_axis(const struct timeline *timeline)
{
	double step = fmax(0.1, round_up((timeline->end - timeline->start) / MOST_TICKS));

	for (int i = 0; i <= MOST_TICKS; i++) {
		double time = (ceil(timeline->start / step) + i) * step, x = x_of(timeline, time);
		long long tenths = llround(10 * time);
		char text[32] = "";
		struct tm parts;

		if (time > timeline->end || !gmtime_r(&(time_t){ tenths / 10 }, &parts))
			break;
		size_t length = strftime(text, sizeof(text), "%T", &parts);

		if (step < 1)
			snprintf(text + length, sizeof(text) - length, ".%lld", tenths % 10);
		perfmon_buffer_printf(timeline->out,
				      "<path stroke=\"#888\" d=\"M%.1f %dv5\"/><text "
				      "text-anchor=\"middle\" x=\"%.1f\" y=\"%d\">%s</text>\n",
				      x, timeline->bottom, x, timeline->bottom + AXIS_HEIGHT - 4,
				      text);
	}
}

void draw_timeline(struct perfmon_buffer *out, const struct saved_run *run)
{
	const json_t *loads = json_object_get(run->json, "load_history"),
		     *last = json_array_get(loads, json_array_size(loads) - 1);
	struct timeline timeline = { out, run, start_of(json_array_get(loads, 0)),
				     start_of(last) + json_real_at(last, "seconds") };

	if (!(timeline.end > timeline.start))
		return;
	perfmon_buffer_printf(out,
			      "<h2>Over time</h2><p>Times are in UTC. Point at a line or a stall "
			      "to see whose it is.</p>"
			      "<svg id=\"timeline\" viewBox=\"0 0 %d %zu\">\n",
			      WIDTH, (PERFMON_COUNT_OF(panels) + 1) * PANEL_HEIGHT + AXIS_HEIGHT);
	for (size_t i = 0; i < PERFMON_COUNT_OF(panels); i++)
		draw_panel(&timeline, &panels[i]);
	draw_stalls(&timeline);
	draw_axis(&timeline);
	perfmon_buffer_add_text(out, "</svg>\n");
}
