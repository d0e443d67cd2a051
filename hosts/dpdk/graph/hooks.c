#include "hosts/dpdk/graph/graph.h"
#include "hosts/dpdk/graph/thunks.h"

#include <stdlib.h>

enum {
	DUMMY_GRAPH = 1,
	HOOKS_TO_A_BLOCK = 64
};

_Static_assert(PERFMON_THUNKS == PERFMON_DUMMY_NODES + PERFMON_MAX_NODE_INSTANCES,
	       "as in thunks.S");

extern const char perfmon_dpdk_thunks[] __attribute__((visibility("hidden")));
struct perfmon_hook *perfmon_dpdk_hooks[PERFMON_THUNKS] __attribute__((visibility("hidden")));

static struct perfmon_hook *free_hooks;
static uint32_t used_thunks = PERFMON_DUMMY_NODES;

#define ENTRY(name)                                                                                \
	static uint16_t name(struct rte_graph *graph, struct rte_node *node, void **objs,          \
			     uint16_t count, struct perfmon_hook *hook)
#define CALL_NODE() PERFMON_LOAD(hook->original)(graph, node, objs, count)

ENTRY(pass_on)
{
	return CALL_NODE();
}

/* A source says how many packets it made. Other nodes return all sorts of things. */
PERFMON_INLINE uint16_t around_node(struct rte_graph *graph, struct rte_node *node, void **objs,
				    uint16_t count, struct perfmon_hook *hook, unsigned mode)
{
	struct perfmon_call call;

	perfmon_call_begin(&call, &hook->instance, mode, PERFMON_LOAD(hook->starts_walk));
	uint16_t result = CALL_NODE();

	perfmon_call_end(&call, PERFMON_LOAD(hook->source) ? result : count);
	return result;
}

__attribute__((noinline)) ENTRY(general)
{
	return around_node(graph, node, objs, count, hook, PERFMON_HOOK_PROBE);
}

/* Most calls are of nodes inside a walk. There we can do our part first and jump to the node. */
ENTRY(count_inside_walk)
{
	if (perfmon_call_try_count(&hook->instance, count))
		return CALL_NODE();
	return general(graph, node, objs, count, hook);
}

ENTRY(count_source)
{
	struct perfmon_call call;

	if (!perfmon_call_try_source(&call, &hook->instance, PERFMON_LOAD(hook->starts_walk)))
		return general(graph, node, objs, count, hook);
	uint16_t packets = CALL_NODE();

	perfmon_call_end(&call, packets);
	return packets;
}

ENTRY(read_inside_walk)
{
	struct perfmon_call call;

	if (!perfmon_call_try_chain(&call, &hook->instance))
		return general(graph, node, objs, count, hook);
	uint16_t result = CALL_NODE();

	perfmon_call_end(&call, count);
	return result;
}

ENTRY(profile)
{
	PERFMON_KEEP_FRAME_POINTER();
	return around_node(graph, node, objs, count, hook, PERFMON_HOOK_PROFILE);
}

ENTRY(general_and_profile)
{
	PERFMON_KEEP_FRAME_POINTER();
	return around_node(graph, node, objs, count, hook,
			   PERFMON_HOOK_PROBE | PERFMON_HOOK_PROFILE);
}

void perfmon_hook_set_mode(struct perfmon_hook *hook, unsigned mode, bool starts_walk)
{
	perfmon_entry_fn *entry = pass_on;

	if (mode & PERFMON_HOOK_PROFILE)
		entry = mode & PERFMON_HOOK_PROBE ? general_and_profile : profile;
	else if (mode & PERFMON_HOOK_COUNTERS)
		entry = hook->source || starts_walk ? general : read_inside_walk;
	else if (mode && hook->source)
		entry = count_source;
	else if (mode)
		entry = starts_walk ? general : count_inside_walk;
	/* No store without a change: the line is hot in a worker's cache. */
	if (hook->starts_walk != starts_walk)
		PERFMON_STORE(hook->starts_walk, starts_walk);
	if (hook->entry != entry)
		PERFMON_RELEASE(hook->entry, entry);
}

static int add_free_hooks(struct perfmon_error *err)
{
	if (used_thunks == PERFMON_THUNKS)
		return perfmon_fail(err, -E2BIG,
				    "the graphs have more than %d nodes together, the limit",
				    PERFMON_MAX_NODE_INSTANCES);
	struct perfmon_hook *block =
		aligned_alloc(PERFMON_CACHE_LINE, HOOKS_TO_A_BLOCK * sizeof(*block));

	if (!block)
		return perfmon_fail_memory(err);
	for (uint32_t i = HOOKS_TO_A_BLOCK; i--;) {
		block[i] = (struct perfmon_hook){ .thunk = used_thunks + i };
		perfmon_dpdk_hooks[used_thunks + i] = &block[i];
		perfmon_hook_free(&block[i]);
	}
	used_thunks += HOOKS_TO_A_BLOCK;
	return 0;
}

struct perfmon_hook *perfmon_hook_alloc(struct perfmon_instance instance, bool source,
					struct perfmon_error *err)
{
	if (!free_hooks && add_free_hooks(err))
		return NULL;
	struct perfmon_hook *hook = free_hooks;

	free_hooks = hook->next;
	/* A probe may still point at a hook that it last saw in another graph. */
	PERFMON_STORE(hook->original, NULL);
	PERFMON_STORE(hook->source, source);
	PERFMON_STORE(hook->instance.key, PERFMON_STALE_KEY);
	PERFMON_STORE(hook->instance.graph, instance.graph);
	PERFMON_STORE(hook->instance.host_cycles, instance.host_cycles);
	PERFMON_RELEASE(hook->instance.node, instance.node);
	/* Take the thunk's page fault here, so that no worker does. */
	(void)*(const volatile char *)perfmon_hook_function(hook);
	return hook;
}

void perfmon_hook_free(struct perfmon_hook *hook)
{
	hook->next = free_hooks;
	free_hooks = hook;
}

rte_node_process_t perfmon_hook_function(const struct perfmon_hook *hook)
{
	return (rte_node_process_t)(perfmon_dpdk_thunks +
				    (size_t)hook->thunk * PERFMON_THUNK_BYTES);
}

static uint16_t do_nothing(struct rte_graph *graph, struct rte_node *node, void **objs,
			   uint16_t count)
{
	(void)graph, (void)node, (void)objs;
	return count;
}

/* A graph of empty nodes that DPDK knows nothing of, so that its own loop is what gets measured. */
static struct {
	struct rte_graph graph;
	rte_graph_off_t order[PERFMON_DUMMY_NODES + 1];
	char nodes[PERFMON_DUMMY_NODES][sizeof(struct rte_node)]
		__attribute__((aligned(_Alignof(struct rte_node))));
	struct perfmon_hook hooks[PERFMON_DUMMY_NODES];
} dummy;

static void prepare_dummy(unsigned mode)
{
	for (uint32_t i = 0; i < PERFMON_DUMMY_NODES; i++) {
		struct rte_node *node = (struct rte_node *)dummy.nodes[i];
		struct perfmon_hook *hook = &dummy.hooks[i];

		*hook = (struct perfmon_hook){ .original = do_nothing,
					       .instance = { PERFMON_DUMMY_SOURCE + i, DUMMY_GRAPH,
							     &node->total_cycles,
							     PERFMON_STALE_KEY },
					       .source = !i,
					       .thunk = i };
		perfmon_dpdk_hooks[i] = hook;
		perfmon_hook_set_mode(hook, mode, !i);
		dummy.order[i] = (rte_graph_off_t)((char *)node - (char *)&dummy.graph);
		node->process = perfmon_hook_function(hook);
	}
	dummy.graph.cir_start = &dummy.order[1];
	dummy.graph.cir_mask = PERFMON_DUMMY_NODES;
	dummy.graph.head = (uint32_t)-1;
}

void perfmon_graph_calibrate(unsigned mode, unsigned walks)
{
	prepare_dummy(mode);
	while (walks--) {
		for (size_t i = 0; i < PERFMON_DUMMY_NODES; i++)
			((struct rte_node *)dummy.nodes[i])->idx = 1;
		dummy.graph.tail = PERFMON_DUMMY_NODES - 1;
		rte_graph_walk(&dummy.graph);
	}
}
