/* What the core needs to know of a DPDK program: its hooks, and the names of its threads. */
#include "hosts/dpdk/host.h"

#include "hosts/dpdk/ethdev/ethdev.h"
#include "hosts/dpdk/graph/graph.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

/* The id of a main thread whose lcore cannot be asked for. */
enum {
	UNNUMBERED_MAIN = 1 << 20
};

static int main_lcore;
static bool is_secondary, has_graphs;

static int own_lcore(void)
{
	return (int)per_lcore__lcore_id;
}

static int no_lcore(void)
{
	return -1;
}

/* EAL's names for its workers, which changed in 22.11 and 23.11. */
static int lcore_by_name(pid_t tid, const char *name)
{
	static const char *const prefixes[] = { "lcore-worker-", "rte-worker-", "dpdk-worker" };

	if (tid == getpid())
		return main_lcore;
	for (size_t i = 0; i < PERFMON_COUNT_OF(prefixes); i++) {
		size_t length = strlen(prefixes[i]);

		if (!strncmp(name, prefixes[i], length) && isdigit((unsigned char)name[length]))
			return (int)strtol(name + length, NULL, 10);
	}
	return -1;
}

static unsigned name_thread(int lcore, char name[PERFMON_NAME_SIZE], bool *is_main)
{
	*is_main = lcore == main_lcore;
	snprintf(name, PERFMON_NAME_SIZE, *is_main ? "main" : "worker-%d", lcore);
	return lcore == UNNUMBERED_MAIN ? 0 : (unsigned)lcore;
}

/* EAL waits for one byte from a pipe. A static program may have no symbol that could confirm it. */
static bool has_returned(unsigned lcore, size_t read_bytes)
{
	enum {
		LCORE_WAITS
	};

	if (read_bytes != 1 || !rte_lcore_is_enabled || !rte_eal_get_lcore_state)
		return read_bytes == 1;
	return rte_lcore_is_enabled(lcore) && rte_eal_get_lcore_state(lcore) == LCORE_WAITS;
}

/* A graph's memzone comes before its contents, so a count holds only once two searches have seen
 * it. */
static int sync_graphs(unsigned mode, struct perfmon_error *err)
{
	static uint32_t zones_before;
	int rc = perfmon_eal_find(err);
	uint32_t zones = perfmon_eal.config ? perfmon_zone_count() : 0;

	/* A secondary process shares the graphs, but only its primary may hook them. */
	if (!rc && !is_secondary)
		rc = perfmon_graph_sync(mode, err);
	/* After an error there may be some. */
	has_graphs = rc != 0;
	perfmon_bursts_expect(!zones_before || zones == zones_before ? zones : 0, has_graphs);
	zones_before = mode ? zones : 0;
	return rc;
}

/* A graph's nodes have its bursts already, so unknown ports are no reason to refuse it. */
static int sync_ports(unsigned mode, struct perfmon_error *err)
{
	struct perfmon_error problem;
	int rc = perfmon_ethdev_sync(mode, &problem);

	if (!rc || (rc == -ENOTSUP && has_graphs))
		return 0;
	*err = problem;
	return rc;
}

const struct perfmon_host *perfmon_dpdk_host(bool is_late)
{
	static const struct perfmon_hook_ops hooks[] = { { sync_graphs, perfmon_graph_calibrate },
							 { sync_ports, perfmon_ethdev_calibrate },
							 { 0 } };
	static struct perfmon_host host = { .hooks = hooks,
					    .name_thread = name_thread,
					    .thread_id_by_name = lcore_by_name,
					    .has_returned = has_returned,
					    .read_ports = perfmon_ethdev_read,
					    .list_numa_nodes = perfmon_dpdk_list_numa_nodes };
	static char release[32];

	perfmon_release_name(perfmon_eal.release, release, sizeof(release));
	host.name = rte_version ? rte_version() : release;
	/* A late library's first use of DPDK's thread-local variable could make a worker allocate.
	 */
	host.thread_id = is_late ? no_lcore : own_lcore;
	main_lcore = rte_get_main_lcore ? (int)rte_get_main_lcore() : UNNUMBERED_MAIN;
	is_secondary = perfmon_is_secondary();
	return &host;
}
