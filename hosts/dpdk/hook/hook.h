/* Hooks, which stand in for a node's function or a port's burst function. Under the engine's lock.
 */
#pragma once

#include "topology/host.h"

enum perfmon_direction {
	PERFMON_RX_SIDE,
	PERFMON_TX_SIDE,
	PERFMON_DIRECTIONS
};

/* Thunks that calibration keeps: a graph's, then a port's. */
enum {
	PERFMON_FIRST_DUMMY_BURST = PERFMON_DUMMY_NODES,
	PERFMON_DUMMY_HOOKS = PERFMON_FIRST_DUMMY_BURST + PERFMON_DIRECTIONS
};

/*
 * A hook stays valid as long as its graph or port exists, so a worker that fetched it long ago
 * still reaches the right function. Its memory is never freed.
 */
struct perfmon_hook {
	void *entry;		  /* where its thunk jumps, with the hook as a fifth argument */
	void *original;		  /* set once, when it is first installed */
	struct perfmon_site site; /* of a node */
	bool source, starts_walk, profiles;
	uint32_t thunk;
	struct perfmon_hook *next;	/* among the free, a graph's replaced, or a port's */
	struct perfmon_port_side *side; /* of a burst function */
} __attribute__((aligned(PERFMON_CACHE_LINE)));

/* NULL on failure. Its fields are as its last user left them. */
struct perfmon_hook *perfmon_hook_alloc(struct perfmon_error *err);
void perfmon_hook_free(struct perfmon_hook *hook);

/* Binds a hook of calibration to the reserved thunk that it names. */
void perfmon_hook_bind(struct perfmon_hook *hook);

/* What to put in place of the original function. */
void *perfmon_hook_function(const struct perfmon_hook *hook);

void perfmon_hook_set_entry(struct perfmon_hook *hook, void *entry);

/* Replaces a function pointer of the host, unless the host has just changed it. */
bool perfmon_swap_function(void **pointer, void *from, void *to);
