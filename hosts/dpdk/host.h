/* What start.c needs from the files beside it. */
#pragma once

#include "topology/host.h"

/* host.c. `is_late` if we are being attached. */
const struct perfmon_host *perfmon_dpdk_host(bool is_late);

/* telemetry.c: registers /perfmon/... with DPDK's telemetry, once. They outlive the engine. */
void perfmon_dpdk_telemetry_register(void);

/* daemon.c: calls `resume`, on a thread of its own, in a forked child that has become the daemon.
 */
void perfmon_dpdk_follow_daemon(void (*resume)(void));

/* numa.c */
void perfmon_dpdk_list_numa_nodes(perfmon_numa_fn *found, void *context);
