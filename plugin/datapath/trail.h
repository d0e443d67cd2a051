/*
 * Which node or region each sample of a profile belongs to. At every boundary the worker looks at
 * the head of its sample ring; if that moved, it logs the head with what was running until now.
 */
#pragma once

#include "datapath/threads.h"
#include "topology/nodes.h"

enum {
	PERFMON_TRAIL_ENTRIES = 1024,
	PERFMON_TRAIL_DEPTH = PERFMON_MAX_REGION_DEPTH + 1
};

/* The innermost row in the low half; in the high half the node around it, if it is a region. */
typedef uint32_t perfmon_place;

struct perfmon_trail {
	const volatile uint64_t *head;
	uint64_t seen_head;
	perfmon_place place;
	uint32_t written;
	uint16_t depth;
	uint16_t stack[PERFMON_TRAIL_DEPTH + 1]; /* the first is PERFMON_OUTSIDE */
	uint16_t node, node_depth; /* the running node, or 0; and the depth at which it began */
	struct perfmon_trail_entry {
		uint64_t head;	     /* samples before this, and after the previous entry's... */
		perfmon_place place; /* ...were taken here */
	} entries[PERFMON_TRAIL_ENTRIES];
};

PERFMON_INLINE void perfmon_trail_move(struct perfmon_trail *trail, perfmon_place place)
{
	uint64_t head = *trail->head;

	if (PERFMON_UNLIKELY(head != trail->seen_head)) {
		struct perfmon_trail_entry *entry =
			&trail->entries[trail->written % PERFMON_TRAIL_ENTRIES];

		PERFMON_STORE(entry->head, head);
		PERFMON_STORE(entry->place, trail->place);
		PERFMON_RELEASE(trail->written, trail->written + 1);
		trail->seen_head = head;
	}
	PERFMON_RELEASE(trail->place, place);
}

/* Around a node. Regions that the node left open end with it. */
PERFMON_INLINE void perfmon_trail_enter_node(struct perfmon_trail *trail, uint32_t node)
{
	trail->node = (uint16_t)node;
	trail->node_depth = trail->depth;
	perfmon_trail_move(trail, node);
}

PERFMON_INLINE void perfmon_trail_leave_node(struct perfmon_trail *trail)
{
	trail->node = 0;
	trail->depth = PERFMON_MIN(trail->node_depth, trail->depth);
	perfmon_trail_move(trail, trail->stack[trail->depth]);
}

/* Around a region. */
static inline void perfmon_trail_push(struct perfmon_trail *trail, uint32_t region)
{
	if (trail->depth < PERFMON_TRAIL_DEPTH && trail->stack[trail->depth] != region)
		trail->stack[++trail->depth] = (uint16_t)region;
	perfmon_trail_move(trail, (uint32_t)trail->node << 16 | trail->stack[trail->depth]);
}

static inline void perfmon_trail_pop(struct perfmon_trail *trail, uint32_t region)
{
	uint16_t at = trail->depth;

	while (at && trail->stack[at] != region)
		at--;
	trail->depth = at ? at - 1 : trail->depth;
	if (trail->node && trail->depth <= trail->node_depth)
		perfmon_trail_move(trail, trail->node);
	else
		perfmon_trail_move(trail, (uint32_t)trail->node << 16 | trail->stack[trail->depth]);
}
