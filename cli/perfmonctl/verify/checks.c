/*
 * What each bundle must read. The bounds for instructions, branches, mispredictions, cycles, L1, L2
 * and turns are those of PAPI's and perf_event_tests' own checks. The others are ours, and wide.
 */
#include "cli/perfmonctl/verify/verify.h"

#include <math.h>

#define ABOUT(value, share) (value) * (1 - (share)), (value) * (1 + (share))
#define AT_LEAST(value) value, INFINITY
#define NONE(within) 0, within
#define LEADS(others) 0, INFINITY, AS_SHOWN, OTHER_SHARES, others

/* Mispredicted branches also leave the frontend empty, so it may lead there. */
#define LEVEL_1(bundle)                                                                            \
	{ bundle, "retiring", ADDS, LEADS("bad_speculation frontend_bound backend_bound") },       \
		{ bundle, "bad_speculation", RANDOM_BRANCHES, LEADS("retiring backend_bound") },   \
		{ bundle, "frontend_bound", JUMPS,                                                 \
		  LEADS("retiring bad_speculation backend_bound") },                               \
	{                                                                                          \
		bundle, "backend_bound", CHASE_PAST_L3,                                            \
			LEADS("retiring bad_speculation frontend_bound")                           \
	}

const struct check checks[] = {
	{ "clocks", "clocks_per_packet", SPIN, ABOUT(1, 0.05), IN_NANOSECONDS },
	{ "noise", "page_faults_total", FAULTS, ABOUT(1, 0.01), PER_UNIT },
	{ "noise", "page_faults_total", LOOP, NONE(0), PER_UNIT },
	/* On a busy core, the worker is also preempted. */
	{ "noise", "preemptions_total", SLEEPS, 0.95, 1.5, PER_UNIT },
	{ "page-faults", "minor_faults_per_second", FAULTS, ABOUT(1, 0.01), RATE_PER_UNIT },
	{ "context-switches", "context_switches_per_second", SLEEPS, 0.95, 1.5, RATE_PER_UNIT },

	{ "inst-and-clock", "instructions_per_packet", LOOP, ABOUT(2, 0.01) },
	{ "inst-and-clock", "clocks_per_packet", LOOP, ABOUT(1, 0.1), AS_SHOWN, SHORTER_BATCHES },
	{ "inst-and-clock", "instructions_per_packet", LOOP, ABOUT(1, 0.005), AS_SHOWN,
	  READ_BY_KERNEL },
	{ "inst-and-clock", "instructions_per_packet", LOOP, ABOUT(1, 0.2), AS_SHOWN,
	  TAKING_TURNS },
	{ "cpi", "user_cpi", LOOP, AT_LEAST(0.1) },
	{ "cpi", "kernel_cpi", FAULTS, AT_LEAST(0.1) },

	{ "branch-mispred", "branches_per_packet", LOOP, ABOUT(1, 0.01) },
	{ "branch-mispred", "taken_per_packet", LOOP, ABOUT(1, 0.01) },
	{ "branch-mispred", "mispredicts_per_packet", LOOP, NONE(1000 / 1.5e6) },
	{ "branch-mispred", "mispredicts_per_packet", RANDOM_BRANCHES, 0.25, 0.75 },
	{ "branch-mispred", "taken_per_packet", RANDOM_BRANCHES, ABOUT(1.5, 0.1) },
	{ "branch-pred", "retired_per_packet", LOOP, ABOUT(1, 0.01) },
	{ "branch-pred", "retired_misses_per_packet", RANDOM_BRANCHES, 0.25, 0.75 },
	{ "branch-pred", "speculated_per_packet", LOOP, ABOUT(1, 0.1) },
	{ "branch-pred", "speculated_misses_per_packet", RANDOM_BRANCHES, AT_LEAST(0.25) },

	{ "cache-hierarchy", "l1_hits_per_packet", CHASE_IN_L1, ABOUT(1, 0.05) },
	{ "cache-hierarchy", "l1_misses_per_packet", CHASE_IN_L1, NONE(0.05) },
	{ "cache-hierarchy", "l1_misses_per_packet", CHASE_PAST_L1, ABOUT(1, 0.05) },
	{ "cache-hierarchy", "l2_misses_per_packet", CHASE_PAST_L1, NONE(0.05),
	  .in_next_cache = true },
	{ "cache-hierarchy", "l2_misses_per_packet", CHASE_PAST_L2, ABOUT(1, 0.05) },
	{ "cache-hierarchy", "l3_misses_per_packet", CHASE_PAST_L1, NONE(0.05),
	  .in_next_cache = true },
	{ "cache-hierarchy", "l3_misses_per_packet", CHASE_PAST_L2, NONE(0.2),
	  .in_next_cache = true },
	{ "cache-hierarchy", "l3_misses_per_packet", CHASE_PAST_L3, ABOUT(1, 0.2) },
	{ "cache-data", "l1d_accesses_per_packet", CHASE_IN_L1, ABOUT(1, 0.05) },
	{ "cache-data", "l1d_refills_per_packet", CHASE_PAST_L1, ABOUT(1, 0.05) },
	{ "cache-data", "l2d_refills_per_packet", CHASE_PAST_L2, AT_LEAST(0.8) },
	{ "memory-access", "memory_accesses_per_packet", CHASE_IN_L1, ABOUT(1, 0.05) },
	{ "cache-inst", "l1i_refills_per_packet", LOOP, NONE(0.01) },
	{ "cache-inst", "l1i_refills_per_packet", JUMPS, AT_LEAST(0.1) },
	{ "tlb", "data_walks_per_packet", CHASE_IN_L1, NONE(0.05) },
	{ "tlb", "data_walks_per_packet", CHASE_PAGES, AT_LEAST(0.5) },
	{ "cache-data-tlb", "l1d_tlb_refills_per_packet", CHASE_PAGES, AT_LEAST(0.5) },
	{ "cache-data-tlb", "l2d_tlb_refills_per_packet", CHASE_PAGES, AT_LEAST(0.5) },
	{ "load-blocks", "store_forward_per_call", BLOCKED_LOADS, AT_LEAST(10000) },

	LEVEL_1("topdown-lvl1"),
	LEVEL_1("topdown"),
	{ "topdown", "branch_mispredicts", RANDOM_BRANCHES, LEADS("machine_clears") },
	{ "topdown", "fetch_latency", JUMPS, AT_LEAST(10) },
	{ "topdown", "memory_bound", CHASE_PAST_L3, LEADS("core_bound") },
	{ "stall", "frontend_percent", JUMPS, AT_LEAST(10) },
	{ "stall", "backend_percent", CHASE_PAST_L3, AT_LEAST(50) },
	{ "td-backend-mem", "dram_bound", CHASE_PAST_L3,
	  LEADS("l1_bound l2_bound l3_bound store_bound") },
	{ "td-backend-core", "port0_busy", ADDS, AT_LEAST(20) },
	{ "td-frontend-lat", "branch_resteer", RANDOM_BRANCHES, AT_LEAST(2) },
	{ "td-frontend-bw-src", "mite_percent", JUMPS, LEADS("ms_percent lsd_percent") },
	{ "td-frontend-bw-uops", "no_uops", JUMPS, AT_LEAST(10) },
	{ "power-licensing", "level0_percent", LOOP, LEADS("level1_percent level2_percent") },

	/* A store first reads its line, so the stream of stores is judged by its writes alone. */
	{ "memory-bandwidth", "total_mb_per_second", READ_STREAM, ABOUT(1, 0.1), LINES_PER_UNIT },
	{ "memory-bandwidth", "write_mb_per_second", WRITE_STREAM, ABOUT(1, 0.1), LINES_PER_UNIT },
	{ 0 },
};
