#include "topology/topology.h"

/* A worker that polls a port meets its hook within this time, even on a shared CPU. */
static const double SOON_SECONDS = 0.005;

static const struct perfmon_host *the_host;
static bool hooked;
static int graphs;
static uint64_t lost;
/* A ring. Several graphs are often hooked at once. */
static struct addition {
	uint64_t at;
	bool is_new_graph;
} additions[64];
static size_t addition_count;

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

void perfmon_hooks_will_be_added(bool is_new_graph)
{
	additions[addition_count++ % PERFMON_COUNT_OF(additions)] =
		(struct addition){ perfmon_now(), is_new_graph };
}

bool perfmon_hooks_were_added(uint64_t start, uint64_t end, bool changed_graph)
{
	for (size_t i = 0; i < PERFMON_COUNT_OF(additions); i++) {
		uint64_t at = additions[i].at;
		/* Any other worker may have had a true stall meanwhile, and would not end it just
		 * then. */
		bool met_them = additions[i].is_new_graph
					? changed_graph
					: end < at + perfmon_ticks_in(SOON_SECONDS);

		if (at > start && at < end && met_them)
			return true;
	}
	return false;
}

void perfmon_hook_was_lost(void)
{
	lost++;
}

uint64_t perfmon_hooks_lost(void)
{
	return lost;
}
