/* Every limit of the product. docs/limits.md explains them to users. */
#pragma once

enum {
	PERFMON_MAX_THREADS = 256,
	PERFMON_MAX_NODES = 8192,	    /* node and region names in use or in a run */
	PERFMON_MAX_NODE_INSTANCES = 65536, /* nodes in all graphs together */
	PERFMON_NAME_SIZE = 64,		    /* of a node, region or thread, with its terminator */
	PERFMON_MAX_REGION_DEPTH = 16,

	PERFMON_MAX_BUNDLES = 256,
	PERFMON_MAX_BUNDLE_BYTES = 65536,
	PERFMON_MAX_BUNDLE_NAME = 31,
	PERFMON_MAX_KEY = 47,
	PERFMON_MAX_BUNDLE_EVENTS = 32,
	PERFMON_MAX_BUNDLE_DEFINITIONS = 1024, /* events and formulas, for all CPUs */
	PERFMON_MAX_BUNDLE_METRICS = 64,
	PERFMON_MAX_BUNDLE_FINDINGS = 16,
	PERFMON_MAX_FORMULA_DEPTH = 32,
	PERFMON_MAX_FORMULA_STEPS = 1024,

	PERFMON_MAX_RUN_BUNDLES = 32,
	PERFMON_MAX_RUN_GROUPS = 64,
	PERFMON_MAX_GROUPS = 256, /* of all runs together */
	PERFMON_MAX_GROUP_EVENTS = 16,
	PERFMON_MAX_EVERY = 1000000,
	PERFMON_MAX_INTERVALS = 600,
	PERFMON_MAX_HISTORY_BYTES = 64 << 20,
	PERFMON_MAX_PROFILE_STACKS = 100000,
	PERFMON_MAX_PROFILE_STACK_BYTES = 8 << 20, /* of all the different stacks, packed */
	PERFMON_MAX_SAMPLED_STACK = 65000, /* a record of the kernel has at most 65,535 bytes */
	PERFMON_MAX_PROFILE_FREQUENCY = 20000,
	PERFMON_MAX_PORTS = 64,		       /* that the monitor shows */
	PERFMON_MAX_EXPORTED_NODES = 128,      /* in the monitor's counters */
	PERFMON_MAX_STALLS_OF_A_LENGTH = 1024, /* in the log, for each of four ranges of length */

	PERFMON_MAX_COMMAND_BYTES = 4096,
	PERFMON_MAX_MESSAGE_BYTES = 128 << 10,
	PERFMON_MAX_CLIENTS = 64,	      /* on each socket */
	PERFMON_MAX_QUEUED_BYTES = 256 << 20, /* for all clients together */
	PERFMON_MAX_TEXT_BYTES = 32 << 20,    /* of a reply that must be one message */
	PERFMON_MAX_DEFERRED = 16,	      /* waits in progress on one connection */
	PERFMON_MAX_RUN_FILE_BYTES = 256 << 20,
};
