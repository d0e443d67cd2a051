/* For scripts that have just started a dataplane. */
#include "base/clock.h"
#include "cli/perfmonctl/cmd/cmd.h"

#include <stdlib.h>
#include <unistd.h>

static int check(struct ctl *ctl, struct perfmon_error *err)
{
	struct perfmon_table nodes = { 0 };
	int rc = ctl_ask(ctl, NULL, err, "show perfmon status");

	/* Only the DPDK host knows this command. VPP has its graph from the start. */
	if (!rc && !ctl_ask(ctl, &nodes, err, "show runtime") && !nodes.row_count)
		rc = perfmon_fail(err, -ETIMEDOUT,
				  "the dataplane answers, but has walked no graph; raise --timeout "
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
