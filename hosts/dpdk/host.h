/* What attach.c needs from the files beside it. */
#pragma once

/* telemetry.c: registers /perfmon/... with DPDK's telemetry. They outlive the engine. */
void perfmon_dpdk_telemetry_register(void);

/* daemon.c: calls `resume`, on a thread of its own, in a forked child that has become the daemon.
 */
void perfmon_dpdk_follow_daemon(void (*resume)(void));
