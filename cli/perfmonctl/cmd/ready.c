/* For scripts that have just started a dataplane. */
#include "base/clock.h"
#include "cli/perfmonctl/cmd/cmd.h"

#include <stdlib.h>
#include <unistd.h>

enum {
	LOOK_MICROSECONDS = 30000
};

/* A poll loop keeps no statistics that we could ask for, nor does every build of rte_graph, so a
 * short run of our own looks. */
static bool polls(struct ctl *ctl)
{
	struct perfmon_table rows = { 0 };
	struct perfmon_error ignored;

	ctl_set_private(ctl, true);
	/* Under simulation there is no `clocks`. */
	if (!ctl_ask(ctl, NULL, &ignored, "perfmon start bundle clocks") ||
	    !ctl_ask(ctl, NULL, &ignored, "perfmon start bundle inst-and-clock")) {
		usleep(LOOK_MICROSECONDS);
		ctl_ask(ctl, &rows, &ignored, "show perfmon statistics");
		ctl_ask(ctl, NULL, &ignored, "perfmon reset");
	}
	bool any = rows.row_count;

	perfmon_table_free(&rows);
	ctl_set_private(ctl, false);
	return any;
}

static int check(struct ctl *ctl, struct perfmon_error *err)
{
	struct perfmon_table nodes = { 0 };
	int rc = ctl_ask(ctl, NULL, err, "show perfmon status");

	/* Only the DPDK host knows this command. VPP has its graph from the start. */
	if (!rc && !ctl_ask(ctl, &nodes, err, "show runtime") && !nodes.row_count && !polls(ctl))
		rc = perfmon_fail(err, -ETIMEDOUT,
				  "the dataplane answers, but has walked no graph and polled no "
				  "port; raise --timeout "
				  "if it starts slowly");
	perfmon_table_free(&nodes);
	return rc;
}

int await_dataplane(struct ctl *ctl, const struct arguments *given)
{
	double deadline = perfmon_seconds() + ctl->timeout;
	struct perfmon_error err;

	(void)given;
	while (check(ctl, &err)) {
		if (perfmon_seconds() > deadline)
			return ctl_complain(&err);
		usleep(100000);
	}
	return EXIT_SUCCESS;
}
