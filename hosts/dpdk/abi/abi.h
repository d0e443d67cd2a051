/*
 * DPDK as the plugin sees it, with no header or library of DPDK's. Its memory is read by the layout
 * of its release. Its functions are weak, and all are missing in a static program that we attach
 * to.
 */
#pragma once

#include "hosts/dpdk/abi/layouts.h"

#include <sys/types.h>

#define WEAK __attribute__((weak))

WEAK const char *rte_version(void);
WEAK int rte_eal_process_type(void);
WEAK unsigned rte_get_main_lcore(void);
WEAK int rte_lcore_is_enabled(unsigned lcore);
WEAK int rte_eal_get_lcore_state(unsigned lcore);
WEAK int rte_log(uint32_t level, uint32_t type, const char *format, ...);
WEAK int rte_memseg_list_walk_thread_unsafe(int (*found)(const void *list, void *context),
					    void *context);
WEAK void rte_bus_register(void *bus);
WEAK extern char rte_eth_fp_ops[];
WEAK extern __thread unsigned per_lcore__lcore_id;

enum {
	RTE_PROC_PRIMARY = 0,
	RTE_LOG_ERR = 4,
	RTE_LOGTYPE_USER1 = 24
};

/* eal.c */

struct perfmon_eal {
	struct perfmon_eal_config *config; /* NULL until EAL has started */
	const struct perfmon_dpdk_layout *layout;
	uint32_t release;
	char runtime_dir[256]; /* empty if it shares nothing with other processes */
};

extern struct perfmon_eal perfmon_eal;

/* The release by DPDK's own word, in a program that has its symbols. */
uint32_t perfmon_eal_named_release(void);

/* Takes the configuration that perfmonctl has found. */
int perfmon_eal_use(struct perfmon_eal_config *config, struct perfmon_error *err);

/* Finds the configuration by DPDK's symbols, unless it is known. 0 also if EAL is still starting.
 */
int perfmon_eal_find(struct perfmon_error *err);

/* Whether reading a word there would not fault. */
bool perfmon_is_readable(const void *address);
/* Whether `value` is there. It never faults. */
bool perfmon_memory_holds(const void *address, uint64_t value);

/* Whether an address is in the code of the program or of a library. */
bool perfmon_is_code(const void *address);

/* lifetime.c: being told when EAL is up, and when its memory is about to go. */
void perfmon_dpdk_watch_eal(void (*on_ready)(void), void (*on_cleanup)(void));

/*
 * memzones.c: calls `found` for each memzone that `wanted` accepts. Both run under EAL's locks, so
 * no zone can be freed meanwhile, and the host may be spinning on those locks: they must be quick.
 */
int perfmon_dpdk_each_zone(bool (*wanted)(const struct perfmon_zone *zone),
			   void (*found)(const struct perfmon_zone *zone, void *context),
			   void *context, struct perfmon_error *err);

/* The number of memzones. Any thread may ask, once the configuration is known. */
uint32_t perfmon_zone_count(void);

/* forks.c: another process that has DPDK's memory from a fork(), or 0. It may wait for 20 ms. */
pid_t perfmon_find_fork(void);

/* secondaries.c */

bool perfmon_is_secondary(void);

/* Graphs are shared memory. Another process that walked a hooked one would jump into nothing. */
int perfmon_check_no_other_walks(struct perfmon_error *err);
