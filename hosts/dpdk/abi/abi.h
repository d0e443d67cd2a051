/*
 * DPDK as the plugin sees it. Its symbols are weak and no DPDK library is linked, so preloading
 * brings no second DPDK into a program, and does nothing to one that has none.
 */
#pragma once

#define RTE_GRAPH_MODEL_SELECT RTE_GRAPH_MODEL_RTC

#include "base/error.h"

#include <rte_eal.h>
#include <rte_fbarray.h>
#include <rte_graph_worker.h>
#include <rte_launch.h>
#include <rte_lcore.h>
#include <rte_log.h>
#include <rte_memzone.h>
#include <rte_telemetry.h>
#include <rte_version.h>

#pragma weak per_lcore__lcore_id
#pragma weak rte_eal_get_runtime_dir
#pragma weak rte_eal_process_type
#pragma weak rte_eal_remote_launch
#pragma weak rte_eal_wait_lcore
#pragma weak rte_fbarray_find_next_used
#pragma weak rte_fbarray_get
#pragma weak rte_get_main_lcore
#pragma weak rte_get_next_lcore
#pragma weak rte_log
#pragma weak rte_memseg_list_walk_thread_unsafe
#pragma weak rte_tel_data_add_dict_container
#pragma weak rte_tel_data_add_dict_string
#pragma weak rte_tel_data_alloc
#pragma weak rte_tel_data_free
#pragma weak rte_tel_data_start_dict
#pragma weak rte_telemetry_register_cmd
#pragma weak rte_version

#if RTE_VERSION < RTE_VERSION_NUM(23, 3, 0, 0)
#pragma weak rte_tel_data_add_dict_u64
#define rte_tel_data_add_dict_uint rte_tel_data_add_dict_u64
#else
#pragma weak rte_tel_data_add_dict_uint
#endif

/* lifetime.c: being told when EAL is up, and when its memory is about to go. */
void perfmon_dpdk_watch_eal(void (*on_ready)(void), void (*on_cleanup)(void));

/*
 * memzones.c: calls `found` for each memzone that `wanted` accepts. Both run under EAL's lock, so
 * no zone can be freed meanwhile, and the host may be spinning on that lock: they must be quick.
 */
int perfmon_dpdk_each_zone(bool (*wanted)(const struct rte_memzone *zone),
			   void (*found)(const struct rte_memzone *zone, void *context),
			   void *context, struct perfmon_error *err);
