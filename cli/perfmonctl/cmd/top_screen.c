#include "base/text.h"
#include "cli/perfmonctl/cmd/top.h"

#include <curses.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

enum {
	HEADING_LINES = 3,
	BAR_WIDTH = 20,
	NARROWEST_BAR = 4,
	GAP = 2,
	WIDEST_NAME = 28
};

static const char KEYS[] =
	"q quit  b bundle  s sort  / filter  w add up workers  c clones  up/down scroll";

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

struct page {
	const struct top *top;
	const struct line *lines;
	size_t count;
	int *widths; /* of each column; 0 if it is left out */
	int room;
};

static const char *header_of(const struct page *page, size_t column)
{
	return column == PERFMON_COLUMN_THREAD ? "Thread"
	       : column == PERFMON_COLUMN_NODE ? "Node"
					       : page->top->table.columns[column].header;
}

static const char *cell_text(const struct page *page, size_t line, size_t column,
			     struct perfmon_buffer *text)
{
	text->length = 0;
	perfmon_cell_format(text, page->lines[line].cells[column],
			    page->top->table.columns[column].decimals);
	return text->length ? text->bytes : "";
}

/* A number is shown whole or not at all, and a name may be cut. */
static void give_room(struct page *page, size_t column, int widest)
{
	struct perfmon_buffer text = { 0 };
	int width = (int)strlen(header_of(page, column));

	for (size_t i = 0; i < page->count; i++) {
		int length = (int)strlen(cell_text(page, i, column, &text));

		width = PERFMON_MAX(width, PERFMON_MIN(length, widest));
	}
	perfmon_buffer_free(&text);
	if (width > page->room)
		return;
	page->widths[column] = width;
	page->room -= width + GAP;
}

enum rank {
	SORTED_BY,
	COST_OR_LOAD,
	OTHER_METRIC,
	COUNT
};

static enum rank rank_of(const struct top *top, size_t column)
{
	const struct perfmon_column *about = &top->table.columns[column];

	if ((int)column == top->sort)
		return SORTED_BY;
	if (about->role == PERFMON_ROLE_DISPLAY)
		return COUNT;
	return about->cost || (about->unit && !strcmp(about->unit, "percent")) ? COST_OR_LOAD
									       : OTHER_METRIC;
}

static void give_room_by_rank(struct page *page, enum rank first, enum rank last)
{
	for (enum rank rank = first; rank <= last; rank++)
		for (size_t i = 0; i < page->top->table.column_count; i++)
			if (top_shows(&page->top->table, i) && rank_of(page->top, i) == rank)
				give_room(page, i, COLS);
}

/* Returns the width of the bars. */
static int lay_out(struct page *page)
{
	page->room = COLS;
	give_room(page, PERFMON_COLUMN_NODE, PERFMON_MIN(WIDEST_NAME, COLS / 3));
	give_room(page, PERFMON_COLUMN_THREAD, PERFMON_MIN(WIDEST_NAME, COLS / 6));
	give_room_by_rank(page, SORTED_BY, COST_OR_LOAD);
	int bars = PERFMON_MIN(PERFMON_MIN(BAR_WIDTH, COLS / 6), page->room);

	bars = bars < NARROWEST_BAR ? 0 : bars;
	page->room -= bars ? bars + GAP : 0;
	give_room_by_rank(page, OTHER_METRIC, COUNT);
	return bars;
}

/* These two return the next column's place. */
static int draw_column(const struct page *page, size_t column, int x)
{
	bool is_name = page->top->table.columns[column].role == PERFMON_ROLE_FIELD;
	const char *header = header_of(page, column);
	struct perfmon_buffer text = { 0 };
	int width = page->widths[column];

	attrset((int)column == page->top->sort ? A_REVERSE : A_BOLD);
	put(HEADING_LINES - 1, is_name ? x : x + width - (int)strlen(header),
	    perfmon_literal(header));
	attrset(A_NORMAL);
	for (size_t i = 0; i < page->count; i++)
		mvprintw(HEADING_LINES + (int)i, x, "%*.*s", is_name ? -width : width, width,
			 cell_text(page, i, column, &text));
	perfmon_buffer_free(&text);
	return x + width + GAP;
}

static int draw_bars(const struct page *page, double heaviest, int width, int x)
{
	attrset(page->top->sort < 0 ? A_REVERSE : A_BOLD);
	put(HEADING_LINES - 1, x, perfmon_literal(page->top->sort < 0 ? "Cost" : ""));
	attrset(A_NORMAL);
	for (size_t i = 0; i < page->count && heaviest > 0; i++)
		mvhline(HEADING_LINES + (int)i, x, '|',
			(int)ceil(width * page->lines[i].weight / heaviest));
	return x + width + GAP;
}

static void draw_table(struct page *page, double heaviest)
{
	int bars = lay_out(page), x = 0;

	for (size_t i = 0; i < page->top->table.column_count; i++) {
		if (page->widths[i])
			x = draw_column(page, i, x);
		if (i == PERFMON_COLUMN_NODE && bars)
			x = draw_bars(page, heaviest, bars, x);
	}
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
	struct page page = { top, lines + top->scroll, PERFMON_MIN(count - top->scroll, room),
			     calloc(top->table.column_count + 1, sizeof(int)) };

	if (count && page.widths)
		draw_table(&page, lines[0].weight);
	refresh();
	free(page.widths);
	free(lines);
}
