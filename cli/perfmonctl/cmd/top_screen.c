#include "base/text.h"
#include "cli/perfmonctl/cmd/top.h"

#include <curses.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

enum {
	HEADING_LINES = 3,
	BAR_WIDTH = 20,
	WIDEST_NAME = 28
};

static const char KEYS[] =
	"q quit  b bundle  s/arrows sort  / filter  w add up workers  up/down scroll";

struct line {
	const struct perfmon_cell *cells;
	double weight;
};

bool top_shows(const struct perfmon_table *table, size_t column)
{
	const struct perfmon_column *about = &table->columns[column];

	if (!about->header || about->role == PERFMON_ROLE_FIELD)
		return false;
	for (size_t row = 0; row < table->row_count; row++)
		if (perfmon_table_row(table, row)[column].kind)
			return true;
	return false;
}

/* A node's cost is its first per-packet cost that has a value, for all its packets. */
static double weigh(const struct top *top, const struct perfmon_cell *cells)
{
	if (top->sort >= 0 && (size_t)top->sort < top->table.column_count)
		return fmax(0, perfmon_cell_number(cells[top->sort]));
	for (size_t i = 0; i < top->table.column_count; i++)
		if (top->table.columns[i].cost && cells[i].kind)
			return fmax(0, perfmon_cell_number(cells[i]) *
					       perfmon_cell_number(cells[PERFMON_COLUMN_PACKETS]));
	return 0;
}

static int heaviest_first(const void *left, const void *right)
{
	const struct line *a = left, *b = right;

	return (a->weight < b->weight) - (a->weight > b->weight)
		       ?: (a->cells > b->cells) - (a->cells < b->cells);
}

static size_t choose_lines(const struct top *top, struct line *lines)
{
	size_t count = 0;

	for (size_t row = 0;
	     top->table.layout == PERFMON_LAYOUT_THREADS && row < top->table.row_count; row++) {
		const struct perfmon_cell *cells = perfmon_table_row(&top->table, row);

		if (!perfmon_row_is_remainder(cells) &&
		    (strcasestr(perfmon_cell_text(cells[PERFMON_COLUMN_NODE]), top->filter) ||
		     strcasestr(perfmon_cell_text(cells[PERFMON_COLUMN_THREAD]), top->filter)))
			lines[count++] = (struct line){ cells, weigh(top, cells) };
	}
	qsort(lines, count, sizeof(*lines), heaviest_first);
	return count;
}

/* Never past the right edge, where curses would wrap. */
static void put(int y, int x, struct perfmon_cell cell)
{
	struct perfmon_buffer text = { 0 };

	perfmon_cell_format(&text, cell, 0);
	if (x < COLS)
		mvaddnstr(y, x, perfmon_buffer_text(&text), COLS - x);
	perfmon_buffer_free(&text);
}

/* Returns the next column's place. A column that does not fit is left out whole. */
static int draw_column(const struct top *top, const struct line *lines, size_t count, size_t column,
		       const char *header, int x)
{
	bool name = top->table.columns[column].role == PERFMON_ROLE_FIELD;
	struct perfmon_buffer text = { 0 };
	int width = (int)strlen(header);

	for (int pass = 0; pass < 2 && x + width <= COLS; pass++) {
		for (size_t i = 0; i < count; i++) {
			text.length = 0;
			perfmon_cell_format(&text, lines[i].cells[column],
					    top->table.columns[column].decimals);
			if (pass)
				mvprintw(HEADING_LINES + (int)i, x, "%*.*s", name ? -width : width,
					 width, perfmon_buffer_text(&text));
			else
				width = PERFMON_MAX(
					width, (int)PERFMON_MIN(text.length, (size_t)WIDEST_NAME));
		}
		if (pass) {
			attrset((int)column == top->sort ? A_REVERSE : A_BOLD);
			put(HEADING_LINES - 1, name ? x : x + width - (int)strlen(header),
			    perfmon_literal(header));
			attrset(A_NORMAL);
		}
	}
	perfmon_buffer_free(&text);
	return x + width + 2;
}

static int draw_bars(const struct top *top, const struct line *lines, size_t count, double heaviest,
		     int x)
{
	int width = PERFMON_MIN(BAR_WIDTH, COLS / 6);

	attrset(top->sort < 0 ? A_REVERSE : A_BOLD);
	put(HEADING_LINES - 1, x, perfmon_literal(top->sort < 0 ? "Cost" : ""));
	attrset(A_NORMAL);
	for (size_t i = 0; i < count && heaviest > 0 && x + width < COLS; i++)
		mvhline(HEADING_LINES + (int)i, x, '|',
			(int)ceil(width * lines[i].weight / heaviest));
	return x + width + 2;
}

static void draw_heading(const struct top *top)
{
	const struct perfmon_table *table = &top->table;
	const char *caches = perfmon_cell_text(perfmon_table_get(table, "simulated_caches"));
	struct perfmon_buffer text = { 0 };

	perfmon_buffer_printf(&text, "perfmon top  %s%s  ",
			      perfmon_cell_text(perfmon_table_get(table, "bundle")),
			      *caches ? " (simulated)" : "");
	if (top->live)
		perfmon_buffer_printf(&text, "the last %g s",
				      perfmon_cell_number(perfmon_table_get(table, "interval")));
	else
		perfmon_buffer_add_text(&text, table->column_count ? "since the start"
								   : "waiting for the dataplane");
	perfmon_buffer_printf(&text, "  %s", caches);
	attrset(A_BOLD);
	put(0, 0, perfmon_literal(perfmon_buffer_text(&text)));
	attrset(A_NORMAL);
	text.length = 0;
	perfmon_buffer_printf(&text, "%s%s", top->typing || *top->filter ? "filter: " : "",
			      top->filter);
	put(1, 0,
	    perfmon_literal(top->problem.code ? top->problem.text : perfmon_buffer_text(&text)));
	put(LINES - 1, 0, perfmon_literal(KEYS));
	perfmon_buffer_free(&text);
}

void top_draw(struct top *top)
{
	struct line *lines = calloc(top->table.row_count + 1, sizeof(*lines));
	size_t count = lines ? choose_lines(top, lines) : 0,
	       room = (size_t)PERFMON_MAX(LINES - HEADING_LINES - 1, 0);

	erase();
	draw_heading(top);
	top->scroll = PERFMON_MIN(top->scroll, count - PERFMON_MIN(count, room));
	if (count) {
		const struct line *shown = lines + top->scroll;

		count = PERFMON_MIN(count - top->scroll, room);
		int x = draw_column(top, shown, count, PERFMON_COLUMN_THREAD, "Thread", 0);

		x = draw_column(top, shown, count, PERFMON_COLUMN_NODE, "Node", x);
		x = draw_bars(top, shown, count, lines[0].weight, x);
		for (size_t i = 0; i < top->table.column_count; i++)
			if (top_shows(&top->table, i))
				x = draw_column(top, shown, count, i, top->table.columns[i].header,
						x);
	}
	refresh();
	free(lines);
}
