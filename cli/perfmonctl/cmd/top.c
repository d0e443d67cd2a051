#include "cli/perfmonctl/cmd/top.h"

#include "base/clock.h"
#include "base/text.h"

#include <curses.h>
#include <math.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
	ESCAPE = 27,
	DELETE = 127
};

static const double PATIENCE = 3;

static volatile sig_atomic_t quitting;

static void on_signal(int number)
{
	quitting = number;
}

static uint64_t number_in(const struct perfmon_table *table, const char *property)
{
	return perfmon_cell_integer(perfmon_table_get(table, property));
}

static void refresh_table(struct top *top)
{
	struct perfmon_table status;
	int rc = ctl_ask(top->ctl, &status, &top->problem, "show perfmon status");

	if (!*top->bundle && !rc)
		perfmon_copy_text(top->bundle, sizeof(top->bundle),
				  number_in(&status, "simulated") ? "inst-and-clock" : "clocks");

	if (!rc && !number_in(&status, "running"))
		rc = ctl_ask(top->ctl, NULL, &top->problem, "perfmon start bundle %s interval %g",
			     top->bundle, top->delay);
	top->live = number_in(&status, "running") && number_in(&status, "intervals");
	perfmon_table_free(&status);
	perfmon_table_free(&top->table);
	if (!rc)
		rc = ctl_ask(top->ctl, &top->table, &top->problem, "show perfmon %s%s%s",
			     top->live ? "history last 1" : "statistics", top->sum ? " sum" : "",
			     top->unfold ? "" : " fold");
	if (rc)
		perfmon_table_free(&top->table);
	else
		top->problem.code = 0;
}

static void switch_bundle(struct top *top, bool forward)
{
	struct perfmon_table list;
	size_t at = 0;

	ctl_ask(top->ctl, NULL, &top->problem, "perfmon reset");
	ctl_ask(top->ctl, &list, &top->problem, "show perfmon bundle");
	while (at < list.row_count &&
	       strcmp(perfmon_cell_text(perfmon_table_field(&list, at, "name")), top->bundle) != 0)
		at++;
	for (size_t step = 1; step <= list.row_count; step++) {
		size_t row = (at + (forward ? step : list.row_count - step)) % list.row_count;

		if (perfmon_cell_integer(perfmon_table_field(&list, row, "available"))) {
			perfmon_copy_text(
				top->bundle, sizeof(top->bundle),
				perfmon_cell_text(perfmon_table_field(&list, row, "name")));
			break;
		}
	}
	perfmon_table_free(&list);
	top->sort = -1;
	refresh_table(top);
}

static void move_sort(struct top *top, int step)
{
	int columns = (int)top->table.column_count;

	do
		top->sort = (top->sort + 1 + step + columns + 1) % (columns + 1) - 1;
	while (top->sort >= 0 && !top_shows(&top->table, (size_t)top->sort));
}

static void type_filter(struct top *top, int key)
{
	size_t length = key == ESCAPE ? 0 : strlen(top->filter);

	if (key == KEY_BACKSPACE || key == DELETE || key == '\b')
		length -= length > 0;
	else if (key >= ' ' && key <= UINT8_MAX && length < sizeof(top->filter) - 1)
		top->filter[length++] = (char)key;
	top->filter[length] = '\0';
	top->typing = key != ESCAPE && key != '\n';
}

static void on_key(struct top *top, int key)
{
	if (top->typing || key == ESCAPE) {
		type_filter(top, key);
	} else if (key == 'b' || key == 'B') {
		switch_bundle(top, key == 'b');
	} else if (key == 's' || key == KEY_RIGHT || key == KEY_LEFT) {
		move_sort(top, key == KEY_LEFT ? -1 : 1);
	} else if (key == 'w' || key == 'c') {
		top->sum ^= key == 'w';
		top->unfold ^= key == 'c';
		refresh_table(top);
	} else if (key == KEY_DOWN || key == KEY_NPAGE) {
		top->scroll += key == KEY_DOWN ? 1 : (size_t)LINES / 2;
	} else if (key == KEY_UP || key == KEY_PPAGE) {
		top->scroll -= PERFMON_MIN(top->scroll, key == KEY_UP ? 1 : (size_t)LINES / 2);
	} else {
		top->typing = key == '/';
		quitting |= key == 'q';
	}
}

static void watch(struct top *top)
{
	initscr();
	cbreak();
	noecho();
	keypad(stdscr, true);
	set_escdelay(50);
	curs_set(0);
	for (double next = 0; !quitting;) {
		if (perfmon_seconds() >= next) {
			refresh_table(top);
			next = perfmon_seconds() +
			       (top->live ? top->delay : fmin(top->delay, 0.25));
		}
		top_draw(top);
		timeout((int)fmax(1, 1000 * (next - perfmon_seconds())));
		int key = getch();

		if (key != ERR)
			on_key(top, key);
	}
	endwin();
}

int show_top(struct ctl *ctl, const struct arguments *given)
{
	struct top top = { .ctl = ctl,
			   .delay = isnan(given->delay) ? 1 : given->delay,
			   .sort = -1 };

	perfmon_copy_text(top.bundle, sizeof(top.bundle), given->bundle ?: "");
	if (!isatty(STDIN_FILENO) || !isatty(STDOUT_FILENO))
		return ctl_complain(
			&(struct perfmon_error){ .text = "top needs a terminal; in a script use "
							 "`show perfmon statistics`" });
	quitting = 0;
	ctl->timeout = fmin(ctl->timeout, PATIENCE);
	ctl_set_private(ctl, true);
	signal(SIGINT, on_signal);
	signal(SIGTERM, on_signal);
	signal(SIGHUP, on_signal);
	watch(&top);
	ctl_set_private(ctl, false);
	signal(SIGINT, SIG_DFL);
	signal(SIGTERM, SIG_DFL);
	signal(SIGHUP, SIG_DFL);
	perfmon_table_free(&top.table);
	return EXIT_SUCCESS;
}
