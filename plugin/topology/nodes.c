#include "topology/nodes.h"

#include "base/text.h"

#include <string.h>

enum {
	CAPACITY = PERFMON_FIRST_NODE + PERFMON_MAX_NODES,
	BUCKETS = 2 * PERFMON_MAX_NODES
};

static struct perfmon_node remainders[PERFMON_FIRST_NODE] = {
	{ .name = "(empty-polls)", .kind = PERFMON_ROW_EMPTY_POLLS },
	{ .name = "(outside-nodes)", .kind = PERFMON_ROW_OUTSIDE, .index = PERFMON_OUTSIDE },
};
static struct perfmon_node nodes[PERFMON_MAX_NODES];
static size_t node_count = PERFMON_FIRST_NODE;
static uint16_t buckets[BUCKETS]; /* indexes, by a hash of the name; 0 is empty */

size_t perfmon_node_count(void)
{
	return node_count;
}

struct perfmon_node *perfmon_node(size_t index)
{
	return index < PERFMON_FIRST_NODE ? &remainders[index] : &nodes[index - PERFMON_FIRST_NODE];
}

int perfmon_node_intern(const char *name, enum perfmon_row_kind kind, struct perfmon_error *err)
{
	struct perfmon_node wanted = { .kind = kind, .index = (uint32_t)node_count };

	perfmon_copy_text(wanted.name, sizeof(wanted.name), name);
	size_t bucket = perfmon_hash(wanted.name, strlen(wanted.name)) % BUCKETS;

	for (; buckets[bucket]; bucket = (bucket + 1) % BUCKETS)
		if (perfmon_node(buckets[bucket])->kind == kind &&
		    !strcmp(perfmon_node(buckets[bucket])->name, wanted.name))
			return buckets[bucket];
	if (node_count == CAPACITY)
		return perfmon_fail(err, -E2BIG,
				    "'%s' is not covered: there are already %d node and region "
				    "names, the limit",
				    wanted.name, PERFMON_MAX_NODES);
	*perfmon_node(node_count) = wanted;
	return buckets[bucket] = (uint16_t)node_count++;
}

void perfmon_node_link(size_t from, size_t to)
{
	struct perfmon_node *node = perfmon_node(from);

	for (size_t i = 0; i < node->edge_count; i++)
		if (node->edges[i] == to)
			return;
	uint32_t *edge = PERFMON_APPEND(node->edges, node->edge_count);

	if (edge)
		*edge = (uint32_t)to;
}
