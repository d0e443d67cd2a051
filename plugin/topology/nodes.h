/* The names that rows have: nodes and regions. An index, once given, holds for the process. */
#pragma once

#include "base/capacity.h"
#include "base/error.h"
#include "table/table.h"

enum {
	PERFMON_EMPTY_POLLS,
	PERFMON_OUTSIDE,
	PERFMON_FIRST_NODE
};

struct perfmon_node {
	char name[PERFMON_NAME_SIZE];
	enum perfmon_row_kind kind;
	uint32_t index;
	bool source; /* it brings packets in */
	bool team;   /* a region with PERFMON_REGION_TEAM */
	uint32_t *edges;
	size_t edge_count;
};

/* All under the engine's lock. */
size_t perfmon_node_count(void);
struct perfmon_node *perfmon_node(size_t index);

/* The index of a name, which is added if it is new. */
int perfmon_node_intern(const char *name, enum perfmon_row_kind kind, struct perfmon_error *err);
void perfmon_node_link(size_t from, size_t to);
