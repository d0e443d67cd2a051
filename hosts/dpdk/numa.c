/* The NUMA nodes of a DPDK program's ports and packet pools. */
#include "base/system.h"
#include "hosts/dpdk/ethdev/ethdev.h"
#include "hosts/dpdk/host.h"
#include "pmu/sysfs.h"

#include <stdlib.h>

enum {
	MOST_POOLS = 64,
	/* Memory from outside DPDK has numbers above those of real nodes. */
	FIRST_EXTERNAL_NODE = 256
};

static const char POOL_PREFIX[] = "MP_";

struct pools {
	struct perfmon_zone zones[MOST_POOLS];
	size_t count;
};

static bool is_pool_zone(const struct perfmon_zone *zone)
{
	return !strncmp(zone->name, POOL_PREFIX, strlen(POOL_PREFIX)) && zone->socket >= 0 &&
	       zone->socket < FIRST_EXTERNAL_NODE;
}

/* A pool's objects are in zones that have its own zone's name and a number. */
static void keep_pool(const struct perfmon_zone *zone, void *context)
{
	struct pools *pools = context;

	for (const struct perfmon_zone *known = pools->zones; known < pools->zones + pools->count;
	     known++) {
		size_t length = strlen(known->name);

		if (known->socket == zone->socket && !strncmp(known->name, zone->name, length) &&
		    zone->name[length] == '_')
			return;
	}
	if (pools->count < MOST_POOLS)
		pools->zones[pools->count++] = *zone;
}

void perfmon_dpdk_list_numa_nodes(perfmon_numa_fn *found, void *context)
{
	struct perfmon_port_data *ports = NULL;
	struct pools pools = { .count = 0 };
	struct perfmon_error ignored;
	int count = perfmon_ports_read(&ports, &ignored);

	/* A PCI port's name is its address. */
	for (int i = 0; i < count; i++) {
		long node = perfmon_read_number(-1, "%s/bus/pci/devices/%.63s/numa_node",
						perfmon_sysfs(), ports[i].name);

		if (node >= 0 && ports[i].queues[PERFMON_RX])
			found(context, "port", ports[i].name, (int)node);
	}
	free(ports);
	perfmon_dpdk_each_zone(is_pool_zone, keep_pool, &pools, &ignored);
	for (size_t i = 0; i < pools.count; i++)
		found(context, "pool", pools.zones[i].name + strlen(POOL_PREFIX),
		      pools.zones[i].socket);
}
