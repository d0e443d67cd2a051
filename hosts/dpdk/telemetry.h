#pragma once

/* Registers /perfmon/... with DPDK's telemetry. They stay for good, so they outlive the engine. */
void perfmon_dpdk_telemetry_register(void);
