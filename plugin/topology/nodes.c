#include "topology/topology.h"

#include "base/clock.h"
#include "base/text.h"

#include <stdlib.h>
#include <string.h>

enum {
	BUCKETS = 2 * PERFMON_MAX_NODES
};

static double latest_release;

#define REMAINDER(at, text, row_kind)                                                              \
	[at] = { .name = (text), .kind = (row_kind), .index = (at), .exists = true }

static struct perfmon_node remainders[PERFMON_FIRST_NODE] = {
	REMAINDER(PERFMON_EMPTY_POLLS, "(empty-polls)", PERFMON_ROW_EMPTY_POLLS),
	REMAINDER(PERFMON_OUTSIDE, "(outside-nodes)", PERFMON_ROW_OUTSIDE),
	REMAINDER(PERFMON_TIMING, "(timing)", PERFMON_ROW_OUTSIDE),
	REMAINDER(PERFMON_ASLEEP, "(asleep)", PERFMON_ROW_OUTSIDE),
	REMAINDER(PERFMON_WAITING_FOR_CPU, "(waiting-for-cpu)", PERFMON_ROW_OUTSIDE),
};
static struct perfmon_node nodes[PERFMON_MAX_NODES];
static size_t node_count = PERFMON_FIRST_NODE, first_free = PERFMON_FIRST_NODE;
static uint16_t buckets[BUCKETS]; /* indexes, by a hash of the name; 0 is empty */
static bool any_region;

size_t perfmon_node_count(void)
{
	return node_count;
}

struct perfmon_node *perfmon_node(size_t index)
{
	return index < PERFMON_FIRST_NODE ? &remainders[index] : &nodes[index - PERFMON_FIRST_NODE];
}

bool perfmon_regions_exist(void)
{
	return any_region;
}

/* The bucket that has the name, or the empty one where it belongs. */
static uint16_t *find_bucket(const struct perfmon_node *like)
{
	size_t at = perfmon_hash(like->name, strlen(like->name)) % BUCKETS;

	while (buckets[at] && (perfmon_node(buckets[at])->kind != like->kind ||
			       strcmp(perfmon_node(buckets[at])->name, like->name) != 0))
		at = (at + 1) % BUCKETS;
	return &buckets[at];
}

int perfmon_node_get(const char *name, enum perfmon_row_kind kind, struct perfmon_error *err)
{
	struct perfmon_node wanted = { .kind = kind, .exists = true };

	perfmon_copy_text(wanted.name, sizeof(wanted.name), name);
	uint16_t *bucket = find_bucket(&wanted);

	if (!*bucket) {
		while (first_free < node_count && perfmon_node(first_free)->exists)
			first_free++;
		if (first_free == PERFMON_NODE_INDEXES)
			return perfmon_fail(err, -E2BIG,
					    "'%s' is not covered: there are already %d node and "
					    "region names, the limit; those of graphs that are "
					    "gone make room for the next run",
					    wanted.name, PERFMON_MAX_NODES);
		wanted.index = *bucket = (uint16_t)first_free;
		wanted.first_used = perfmon_seconds();
		*perfmon_node(first_free) = wanted;
		node_count = PERFMON_MAX(node_count, first_free + 1);
	}
	perfmon_node(*bucket)->users++;
	any_region |= kind == PERFMON_ROW_REGION;
	return *bucket;
}

void perfmon_node_put(size_t index)
{
	if (!--perfmon_node(index)->users)
		latest_release = perfmon_node(index)->last_used = perfmon_seconds();
}

double perfmon_nodes_latest_release(void)
{
	return latest_release;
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

static void drop_dead_edges(struct perfmon_node *node)
{
	size_t kept = 0;

	for (size_t i = 0; i < node->edge_count; i++)
		if (perfmon_node(node->edges[i])->exists)
			node->edges[kept++] = node->edges[i];
	node->edge_count = kept;
}

void perfmon_nodes_reclaim(bool (*may_be_shown)(double first_used, double last_used))
{
	struct perfmon_node *end = nodes + (node_count - PERFMON_FIRST_NODE);
	bool any = false;

	for (struct perfmon_node *node = nodes; node < end; node++) {
		if (!node->exists || node->users || may_be_shown(node->first_used, node->last_used))
			continue;
		first_free = PERFMON_MIN(first_free, node->index);
		free(node->edges);
		*node = (struct perfmon_node){ .index = node->index };
		any = true;
	}
	if (!any)
		return;
	memset(buckets, 0, sizeof(buckets));
	for (struct perfmon_node *node = nodes; node < end; node++) {
		if (node->exists)
			*find_bucket(node) = (uint16_t)node->index;
		drop_dead_edges(node);
	}
}
