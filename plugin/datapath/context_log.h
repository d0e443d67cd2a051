/*
 * Which node or region each sample of a profile belongs to. At every boundary the worker looks at
 * the head of its sample ring; if that moved, it logs the head with what was running until now.
 */
#pragma once

#include "datapath/threads.h"
#include "topology/nodes.h"

enum {
	PERFMON_CONTEXT_LOG_ENTRIES = 1024,
	PERFMON_CONTEXT_LOG_DEPTH = PERFMON_MAX_REGION_DEPTH + 1
};

/* The innermost row in the low half; in the high half the node around it, if it is a region. */
typedef uint32_t perfmon_context;

struct perfmon_context_log {
	const volatile uint64_t *head;
	uint64_t seen_head;
	perfmon_context place;
	uint32_t written;
	uint16_t depth;
	uint16_t stack[PERFMON_CONTEXT_LOG_DEPTH + 1]; /* the first is PERFMON_OUTSIDE */
	uint16_t node, node_depth; /* the running node, or 0; and the depth at which it began */
	struct perfmon_context_log_entry {
		uint64_t head;	       /* samples before this, and after the previous entry's... */
		perfmon_context place; /* ...were taken here */
	} entries[PERFMON_CONTEXT_LOG_ENTRIES];
};

PERFMON_INLINE void perfmon_context_log_move(struct perfmon_context_log *context_log,
					     perfmon_context place)
{
	uint64_t head = *context_log->head;

	if (PERFMON_UNLIKELY(head != context_log->seen_head)) {
		struct perfmon_context_log_entry *entry =
			&context_log->entries[context_log->written % PERFMON_CONTEXT_LOG_ENTRIES];

		PERFMON_STORE(entry->head, head);
		PERFMON_STORE(entry->place, context_log->place);
		PERFMON_RELEASE(context_log->written, context_log->written + 1);
		context_log->seen_head = head;
	}
	PERFMON_RELEASE(context_log->place, place);
}

/* Around a node. Regions that the node left open end with it. */
PERFMON_INLINE void perfmon_context_log_enter_node(struct perfmon_context_log *context_log,
						   uint32_t node)
{
	context_log->node = (uint16_t)node;
	context_log->node_depth = context_log->depth;
	perfmon_context_log_move(context_log, node);
}

PERFMON_INLINE void perfmon_context_log_leave_node(struct perfmon_context_log *context_log)
{
	context_log->node = 0;
	context_log->depth = PERFMON_MIN(context_log->node_depth, context_log->depth);
	perfmon_context_log_move(context_log, context_log->stack[context_log->depth]);
}

/* Around a region. */
static inline void perfmon_context_log_push(struct perfmon_context_log *context_log,
					    uint32_t region)
{
	if (context_log->depth < PERFMON_CONTEXT_LOG_DEPTH &&
	    context_log->stack[context_log->depth] != region)
		context_log->stack[++context_log->depth] = (uint16_t)region;
	perfmon_context_log_move(context_log, (uint32_t)context_log->node << 16 |
						      context_log->stack[context_log->depth]);
}

static inline void perfmon_context_log_pop(struct perfmon_context_log *context_log, uint32_t region)
{
	uint16_t at = context_log->depth;

	while (at && context_log->stack[at] != region)
		at--;
	context_log->depth = at ? at - 1 : context_log->depth;
	if (context_log->node && context_log->depth <= context_log->node_depth)
		perfmon_context_log_move(context_log, context_log->node);
	else
		perfmon_context_log_move(context_log,
					 (uint32_t)context_log->node << 16 |
						 context_log->stack[context_log->depth]);
}
