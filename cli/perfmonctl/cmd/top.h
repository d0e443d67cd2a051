/* perfmonctl top: top.c follows the dataplane and the keys, top_screen.c draws. */
#pragma once

#include "cli/perfmonctl/cmd/cmd.h"

struct top {
	struct ctl *ctl;
	double delay;
	char bundle[512]; /* of our private run */
	struct perfmon_table table;
	struct perfmon_error problem;
	bool live; /* the table is of the latest interval, not of the whole run */

	int sort; /* a column; -1 for the nodes' cost */
	char filter[64];
	bool typing, sum, unfold;
	size_t scroll;
};

/* Whether a column is one of those on the screen. */
bool top_shows(const struct perfmon_table *table, size_t column);
void top_draw(struct top *top);
