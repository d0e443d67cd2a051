/* What the files of the VPP host share. All of it is for VPP's main thread. */
#pragma once

#include "engine/engine.h"

#include <vlib/vlib.h>

/* dispatch.c */
extern const struct perfmon_host perfmon_vpp_host;

/* Finds new nodes, and gives the dispatch wrapper back after a run. True while measuring. */
bool perfmon_vpp_follow_nodes(vlib_main_t *vm);

/* call.c. The process node `housekeeper` is woken after each command. False if memory ran out. */
bool perfmon_vpp_init_calls(uint32_t housekeeper);

/* Runs a command on a stack of our own, because those of process nodes are small. */
void perfmon_vpp_run(void (*command)(void *argument), void *argument);

/* commands.c */
clib_error_t *perfmon_vpp_register_commands(vlib_main_t *vm);

/* segment.c: keeps the monitor's counters in the statistics segment, while the monitor is on. */
void perfmon_vpp_publish_counters(vlib_main_t *vm);

/* messages.c */
void perfmon_vpp_register_messages(void);

/* Sends events and the replies that are due. True while a reply is still to come. */
bool perfmon_vpp_tell_clients(void);
