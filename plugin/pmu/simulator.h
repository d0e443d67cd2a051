/* Callgrind as a counter source. `perfmonctl run --simulate` starts the process under it. */
#pragma once

#include "base/common.h"

/* An event's config is a set of callgrind's columns, in the order in which it writes them. */
enum {
	PERFMON_SIM_INSTRUCTIONS = 1 << 0,
	PERFMON_SIM_LOADS = 1 << 1,
	PERFMON_SIM_STORES = 1 << 2,
	PERFMON_SIM_L1_FETCH_MISSES = 1 << 3,
	PERFMON_SIM_L1_LOAD_MISSES = 1 << 4,
	PERFMON_SIM_L1_STORE_MISSES = 1 << 5,
	PERFMON_SIM_LAST_FETCH_MISSES = 1 << 6,
	PERFMON_SIM_LAST_LOAD_MISSES = 1 << 7,
	PERFMON_SIM_LAST_STORE_MISSES = 1 << 8,
	PERFMON_SIM_BRANCHES = 1 << 9,
	PERFMON_SIM_BRANCH_MISSES = 1 << 10,
	PERFMON_SIM_INDIRECT = 1 << 11,
	PERFMON_SIM_INDIRECT_MISSES = 1 << 12,
	PERFMON_SIM_COLUMNS = 13,
	PERFMON_SIM_CACHE_MISSES = PERFMON_SIM_BRANCHES - PERFMON_SIM_L1_FETCH_MISSES,
};

/* What perfmonctl tells the plugin: where callgrind writes, and the caches that it models. */
#define PERFMON_SIMULATE_DIR "PERFMON_SIMULATE_DIR"
#define PERFMON_SIMULATE_CACHES "PERFMON_SIMULATE_CACHES"

bool perfmon_simulating(void);
const char *perfmon_simulated_caches(void);

/* Callgrind runs code without modelling it, and much faster, until this turns it on. */
void perfmon_simulator_switch(bool on);

/* The calling thread's counts so far, for each config. False if callgrind gave none. */
bool perfmon_simulator_read(const uint64_t *configs, size_t count, uint64_t *values);

/* What one instruction has cost since the thread's last reading. `address` is as its file counts.
 */
typedef void perfmon_cost_fn(const char *file, uint64_t address, const uint64_t *columns);

/* From now on, each reading also calls `listener` on the thread that reads. NULL ends that. */
void perfmon_simulator_listen(perfmon_cost_fn *listener);

/* A listener runs under this lock. */
void perfmon_simulator_lock(void);
void perfmon_simulator_unlock(void);

/* The sum of the columns that an event's config has. */
uint64_t perfmon_simulated_count(uint64_t config, const uint64_t *columns);
