#pragma once

#include "command/command.h"

/* VPP's `show runtime` and `clear runtime`, which CSIT's command lists send, for rte_graph. */
extern const struct perfmon_command perfmon_dpdk_runtime_commands[];
