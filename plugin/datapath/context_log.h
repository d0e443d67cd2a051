/*
 * Which node or region each sample of a profile belongs to. At every boundary the worker looks at
 * the head of its sample ring; if that moved, it logs the head with what was running until now.
 */
#pragma once

#include "datapath/node_stats.h"

enum {
	PERFMON_CONTEXT_LOG_ENTRIES = 1024,
	PERFMON_CONTEXT_LOG_DEPTH = PERFMON_MAX_REGION_DEPTH + 1
};

/* The innermost row in the low half; in the high half the node around it, if it is a region. */
typedef uint32_t perfmon_context;

struct perfmon_context_log {
	const volatile uint64_t *head;
	uint64_t seen_head;
	perfmon_context context;
	uint32_t written;
	bool is_simulated; /* each boundary then takes a reading, in place of an entry */
	uint16_t depth;
	uint16_t stack[PERFMON_CONTEXT_LOG_DEPTH + 1]; /* the first is PERFMON_OUTSIDE */
	uint16_t node, node_depth; /* the running node, or 0; and the depth at which it began */
	struct perfmon_context_log_entry {
		uint64_t head; /* the samples since the entry before were taken in `context` */
		perfmon_context context;
	} entries[PERFMON_CONTEXT_LOG_ENTRIES];
	uint64_t packets[PERFMON_NODE_INDEXES]; /* of each row */
};

/* Logs that the samples since the last entry were taken in the present context. */
void perfmon_context_log_append(struct perfmon_context_log *log);

PERFMON_INLINE bool perfmon_context_log_is_behind(const struct perfmon_context_log *log)
{
	return PERFMON_UNLIKELY(*log->head != log->seen_head);
}

PERFMON_INLINE void perfmon_context_log_move(struct perfmon_context_log *log,
					     perfmon_context context)
{
	if (perfmon_context_log_is_behind(log))
		perfmon_context_log_append(log);
	PERFMON_RELEASE(log->context, context);
}

/* Just before a row's call ends. A node's call with no packets was an empty poll. */
PERFMON_INLINE void perfmon_context_log_count(struct perfmon_context_log *log, uint32_t node,
					      uint64_t packets)
{
	PERFMON_ADD(log->packets[node], packets);
	if (!packets && log->context == log->node)
		PERFMON_RELEASE(log->context, PERFMON_EMPTY_POLLS);
}

/* perfmon_context_log_enter_node() for a log that is not behind. */
PERFMON_INLINE void perfmon_context_log_set_node(struct perfmon_context_log *log, uint32_t node)
{
	log->node = (uint16_t)node;
	log->node_depth = log->depth;
	PERFMON_RELEASE(log->context, node);
}

/* Around a node. Regions that the node left open end with it. */
PERFMON_INLINE void perfmon_context_log_enter_node(struct perfmon_context_log *log, uint32_t node)
{
	if (perfmon_context_log_is_behind(log))
		perfmon_context_log_append(log);
	perfmon_context_log_set_node(log, node);
}

PERFMON_INLINE void perfmon_context_log_leave_node(struct perfmon_context_log *log)
{
	log->node = 0;
	log->depth = PERFMON_MIN(log->node_depth, log->depth);
	perfmon_context_log_move(log, log->stack[log->depth]);
}

/* Around a region. */
static inline void perfmon_context_log_push(struct perfmon_context_log *log, uint32_t region)
{
	if (log->depth < PERFMON_CONTEXT_LOG_DEPTH && log->stack[log->depth] != region)
		log->stack[++log->depth] = (uint16_t)region;
	perfmon_context_log_move(log, (uint32_t)log->node << 16 | log->stack[log->depth]);
}

static inline void perfmon_context_log_pop(struct perfmon_context_log *log, uint32_t region)
{
	uint16_t at = log->depth;

	while (at && log->stack[at] != region)
		at--;
	log->depth = at ? at - 1 : log->depth;
	if (log->node && log->depth <= log->node_depth)
		perfmon_context_log_move(log, log->node);
	else
		perfmon_context_log_move(log, (uint32_t)log->node << 16 | log->stack[log->depth]);
}
