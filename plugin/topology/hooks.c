#include "topology/topology.h"

static const struct perfmon_host *the_host;
static bool hooked;
static int graphs;
static uint64_t lost;

const struct perfmon_host *perfmon_host(void)
{
	return the_host;
}

void perfmon_host_set(const struct perfmon_host *host)
{
	the_host = host;
}

int perfmon_hooks_sync(unsigned mode, struct perfmon_error *err)
{
	int found = 0, rc = 0;

	if (!the_host || !(mode || hooked))
		return 0;
	for (const struct perfmon_hook_ops *ops = the_host->hooks; ops->sync; ops++) {
		int result = ops->sync(mode, err);

		if (result < 0)
			rc = result;
		else
			found += result;
	}
	hooked = mode || rc;
	if (!rc)
		graphs = found;
	return rc;
}

bool perfmon_hooks_are_in(void)
{
	return the_host && hooked;
}

int perfmon_graph_count(void)
{
	return graphs;
}

void perfmon_hook_was_lost(void)
{
	lost++;
}

uint64_t perfmon_hooks_lost(void)
{
	return lost;
}
