/* What the core needs from a dataplane. All but two are called under the engine's lock. */
#pragma once

#include "base/clock.h"
#include "base/error.h"
#include "datapath/dispatch.h"

/* The empty nodes that calibration walks: a source, a node after it, and one more. */
enum {
	PERFMON_DUMMY_SOURCE = PERFMON_FIRST_NODE,
	PERFMON_DUMMY_NODES = 3,
	PERFMON_DUMMY_LAST = PERFMON_DUMMY_SOURCE + PERFMON_DUMMY_NODES - 1,
};

/*
 * A poll loop's dummy rows. A walk of them receives on a first queue and on a second, sends, polls
 * the second in vain, and sends again on another queue. Each burst but that poll has one packet.
 */
enum {
	PERFMON_DUMMY_RX = PERFMON_DUMMY_LAST + 1,
	PERFMON_DUMMY_APP,
	PERFMON_DUMMY_SECOND_RX,
	PERFMON_DUMMY_SECOND_APP,
	PERFMON_DUMMY_TX,
	PERFMON_DUMMY_LONE_TX,
	PERFMON_DUMMY_END
};

/* One kind of hook. `mode` is a set of enum perfmon_hook_mode. */
struct perfmon_hook_ops {
	/*
	 * Hooks every node, or with 0 unhooks them. Until then it is called again and again, to
	 * find new graphs. Returns their number. With -E2BIG, the nodes within the limits are
	 * hooked.
	 */
	int (*sync)(unsigned mode, struct perfmon_error *err);

	/* Walks the dummy nodes on the calling thread, through the dataplane's own loop. */
	void (*calibrate)(unsigned mode, unsigned walks);
};

/* What a port has counted. The dataplane may clear these at any time. */
enum perfmon_port_count {
	PERFMON_RECEIVED,
	PERFMON_MISSED,	    /* its rx rings were full */
	PERFMON_NO_BUFFERS, /* failed allocations */
	PERFMON_REFUSED,    /* by tx; our hooks count this one */
	PERFMON_PORT_COUNTS
};

struct perfmon_port {
	char name[PERFMON_NAME_SIZE];
	uint32_t id;
	uint32_t ring_packets; /* the room in all its rx rings; 0 if its driver does not say */
	bool was_asked;	       /* if not, it only has what tx refused */
	uint64_t counts[PERFMON_PORT_COUNTS];
};

/* `kind` is "port" or "pool". */
typedef void perfmon_numa_fn(void *context, const char *kind, const char *name, int numa_node);

struct perfmon_host {
	const char *name; /* with its version */
	const struct perfmon_hook_ops
		*hooks; /* a graph's, then any poll loop's, then a NULL sync */

	/* The host's number for the calling thread, or -1. No locks, no allocation. */
	int (*thread_id)(void);

	/* Returns the index to show with the name. */
	unsigned (*name_thread)(int id, char name[PERFMON_NAME_SIZE], bool *is_main);

	/*
	 * The host's number for any thread, by its name, or -1. If this is given, those threads and
	 * all that poll are measured even if they enter no hook.
	 */
	int (*thread_id_by_name)(pid_t tid, const char *name);

	/* The rest may be NULL. */

	/* Fills in the started ports, and returns their number. Only with `ask` are drivers called.
	 */
	size_t (*read_ports)(struct perfmon_port ports[PERFMON_MAX_PORTS], bool ask);

	/* Whether the thread has no source that polls. It then enters no hook while it is idle. */
	bool (*has_nothing_to_poll)(int id);

	/*
	 * Whether the thread of that index waits to be given its next function, if it is asleep in
	 * a read() of that many bytes. The watchdog calls it, so it takes no lock.
	 */
	bool (*has_returned)(unsigned index, size_t read_bytes);

	/* Calls `found` for each port and packet pool whose NUMA node is known. */
	void (*list_numa_nodes)(perfmon_numa_fn *found, void *context);
};
