/* Being told when EAL is up, and when its memory is about to go. */
#pragma once

void perfmon_dpdk_watch_eal(void (*on_ready)(void), void (*on_cleanup)(void));
