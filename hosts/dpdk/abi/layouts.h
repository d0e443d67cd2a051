/* Where DPDK keeps what we need, in each release. perfmonctl shares this, to find EAL from outside.
 */
#pragma once

#include "base/error.h"

/* As EAL writes it: the year in the highest byte, then the month, then the update. */
#define PERFMON_RELEASE_OF(year, month) ((uint32_t)(year) << 24 | (uint32_t)(month) << 16)

/* All are offsets in bytes, with a cache line of 64. */
struct perfmon_dpdk_layout {
	uint32_t since;
	uint16_t hotplug_lock, memzones;  /* in rte_mem_config */
	uint16_t burst, queues;		  /* in either half of an rte_eth_fp_ops */
	uint16_t port_bytes;		  /* the size of rte_eth_dev_data on x86-64 */
	uint16_t graph_name, graph_fence; /* in rte_graph */
	uint16_t node_state;		  /* in rte_node */
	uint16_t bus_scan, bus_cleanup;	  /* in rte_bus; 0 if it has none */
	uint16_t ring_size;		  /* in rte_eth_rxq_info */
	bool has_graph_models, has_waiting_bit;
};

/* The rest has not moved since 21.11. */

enum {
	PERFMON_EAL_MAGIC = 19820526,
	PERFMON_LONGEST_CONFIG = 160,
	PERFMON_MEMSEG_LISTS_BYTES = 32 << 10
};

/* The start of rte_mem_config. EAL writes its magic number when it has started. */
struct perfmon_eal_config {
	uint32_t magic, release, channels, ranks;
	int32_t memzone_lock;
};

/* An rte_fbarray. */
struct perfmon_eal_array {
	char name[64];
	uint32_t count, capacity, element_bytes;
	const void *elements;
	int32_t lock;
};

/* In rte_mem_config, these follow the array of memzones. A memseg describes one page. */
struct perfmon_memseg_list {
	uintptr_t base;
	uint64_t page_bytes;
	int32_t socket;
	uint32_t version;
	size_t bytes;
	uint32_t is_external, is_heap;
	struct perfmon_eal_array memsegs;
};

struct perfmon_memseg {
	uint64_t iova, address;
};

struct perfmon_zone {
	char name[32];
	uint64_t iova;
	void *address; /* NULL in a free entry */
	size_t bytes;
	uint64_t page_bytes;
	int32_t socket;
	uint32_t flags;
};

/* A release that is newer than all we know gets the latest layout. NULL if it is too old. */
const struct perfmon_dpdk_layout *perfmon_layout_of(uint32_t release, struct perfmon_error *err);
bool perfmon_release_is_newer(uint32_t release);

/* Where each rte_eth_dev_data lies in the memzone of that name. */
struct perfmon_port_array {
	size_t first, stride;
	size_t count; /* 0 if no known layout gives a zone of that size */
};

struct perfmon_port_array perfmon_find_port_array(const struct perfmon_dpdk_layout *layout,
						  size_t zone_bytes);

/* Whether the first PERFMON_LONGEST_CONFIG bytes of a configuration have its release's layout. */
int perfmon_check_config(const struct perfmon_eal_config *config, struct perfmon_error *err);

/* `what` does not have the layout that we expect. */
int perfmon_fail_layout(uint32_t release, const char *what, struct perfmon_error *err);

/* Such as "DPDK 22.11.11". */
void perfmon_release_name(uint32_t release, char *name, size_t size);
