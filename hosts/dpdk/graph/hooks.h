/*
 * A hook stands in for one node's process function. It stays valid as long as its graph exists,
 * so a worker that fetched it long ago still reaches the right node.
 */
#pragma once

#include "datapath/probe.h"
#include "hosts/dpdk/abi/eal.h"

struct perfmon_hook;

typedef uint16_t perfmon_entry_fn(struct rte_graph *graph, struct rte_node *node, void **objs,
				  uint16_t count, struct perfmon_hook *hook);

struct perfmon_hook {
	perfmon_entry_fn *entry; /* where the thunk jumps */
	rte_node_process_t original;
	struct perfmon_instance site;
	bool source, starts_walk;
	struct perfmon_hook *next; /* among the free, or among a graph's retired */
} __attribute__((aligned(PERFMON_CACHE_LINE)));

/* The control side, under the engine's lock. NULL if all are in use. */
struct perfmon_hook *perfmon_hook_take(uint32_t node, bool source);
void perfmon_hook_give_back(struct perfmon_hook *hook);

/* What to put into node->process. */
rte_node_process_t perfmon_hook_function(const struct perfmon_hook *hook);

/* With a hook_mode of 0, the hook only passes calls on. */
void perfmon_hook_aim(struct perfmon_hook *hook, unsigned hook_mode, bool starts_walk);

void perfmon_dpdk_rehearse(unsigned hook_mode);
