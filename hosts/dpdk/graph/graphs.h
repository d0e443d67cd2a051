/* Finding a dataplane's graphs, and putting hooks into them. Under the engine's lock. */
#pragma once

#include "base/error.h"
#include "hosts/dpdk/abi/eal.h"

/*
 * Calls `found` for each finished graph. No graph can be freed meanwhile: it runs under the lock of
 * EAL's memzones, which is also why it must not call into EAL's memory.
 */
void perfmon_dpdk_each_graph(void (*found)(struct rte_graph *graph, void *context), void *context);

bool perfmon_dpdk_is_source(const struct rte_graph *graph, const struct rte_node *node);

/* The host's `wrap`. */
int perfmon_dpdk_wrap(unsigned hook_mode, struct perfmon_error *err);
