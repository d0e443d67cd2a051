/* What runs on a worker in place of a node's function. */
#include "hosts/dpdk/graph/graph.h"

enum {
	DUMMY_GRAPH = 1
};

typedef uint16_t process_fn(void *graph, void *node, void **objs, uint16_t count);

#define ENTRY(name)                                                                                \
	static uint16_t name(void *graph, void *node, void **objs, uint16_t count,                 \
			     struct perfmon_hook *hook)
#define CALL_NODE() ((process_fn *)PERFMON_LOAD(hook->original))(graph, node, objs, count)

ENTRY(pass_on)
{
	return CALL_NODE();
}

/* A source says how many packets it made. Other nodes return all sorts of things. */
PERFMON_INLINE uint16_t around_node(void *graph, void *node, void **objs, uint16_t count,
				    struct perfmon_hook *hook, unsigned mode)
{
	struct perfmon_call call;

	/* A thread's first node comes here. From then on, its bursts are its nodes' work. */
	perfmon_thread_walks_graph();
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

__attribute__((noinline)) ENTRY(general_and_profile)
{
	PERFMON_KEEP_FRAME_POINTER();
	return around_node(graph, node, objs, count, hook,
			   PERFMON_HOOK_PROBE | PERFMON_HOOK_PROFILE);
}

ENTRY(profile)
{
	struct perfmon_call call;

	PERFMON_KEEP_FRAME_POINTER();
	if (PERFMON_UNLIKELY(PERFMON_LOAD(perfmon_self->loop_kind) != PERFMON_LOOP_GRAPH) ||
	    !perfmon_call_try_profile(&call, &hook->instance))
		return general_and_profile(graph, node, objs, count, hook);
	uint16_t result = CALL_NODE();

	perfmon_call_end(&call, PERFMON_LOAD(hook->source) ? result : count);
	return result;
}

void perfmon_hook_set_mode(struct perfmon_hook *hook, unsigned mode, bool starts_walk)
{
	__typeof__(pass_on) *entry = pass_on;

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
	perfmon_hook_set_entry(hook, (void *)entry);
}

struct perfmon_hook *perfmon_node_hook(struct perfmon_instance instance, bool source,
				       struct perfmon_error *err)
{
	struct perfmon_hook *hook = perfmon_hook_alloc(err);

	if (!hook)
		return NULL;
	/* A probe may still point at a hook that it last saw in another graph. */
	PERFMON_STORE(hook->original, NULL);
	PERFMON_STORE(hook->source, source);
	PERFMON_STORE(hook->instance.key, PERFMON_STALE_KEY);
	PERFMON_STORE(hook->instance.graph, instance.graph);
	PERFMON_STORE(hook->instance.host_cycles, instance.host_cycles);
	PERFMON_RELEASE(hook->instance.node, instance.node);
	return hook;
}

static uint16_t do_nothing(void *graph, void *node, void **objs, uint16_t count)
{
	(void)graph, (void)node, (void)objs;
	return count;
}

/* A graph of empty nodes that DPDK knows nothing of. */
static struct {
	struct perfmon_graph graph;
	uint32_t order[PERFMON_DUMMY_NODES + 1];
	char nodes[PERFMON_DUMMY_NODES][PERFMON_CACHE_LINE]
		__attribute__((aligned(PERFMON_CACHE_LINE)));
	struct perfmon_hook hooks[PERFMON_DUMMY_NODES];
} dummy;

static void prepare_dummy(unsigned mode)
{
	for (uint32_t i = 0; i < PERFMON_DUMMY_NODES; i++) {
		struct perfmon_node_state *node = (void *)dummy.nodes[i];
		struct perfmon_hook *hook = &dummy.hooks[i];

		*hook = (struct perfmon_hook){ .original = (void *)do_nothing,
					       .instance = { PERFMON_DUMMY_SOURCE + i, DUMMY_GRAPH,
							     &node->cycles, PERFMON_STALE_KEY },
					       .source = !i,
					       .thunk = i };
		perfmon_hook_bind(hook);
		perfmon_hook_set_mode(hook, mode, !i);
		dummy.order[i] = (uint32_t)((char *)node - (char *)&dummy.graph);
		node->process = perfmon_hook_function(hook);
	}
	dummy.graph.reel = &dummy.order[1];
	dummy.graph.mask = PERFMON_DUMMY_NODES;
	dummy.graph.head = -1;
}

/* It does for each node what a dataplane's own walk does, so that this work can be subtracted. */
__attribute__((noinline)) static void walk(struct perfmon_graph *graph)
{
	const uint32_t *reel = graph->reel, mask = graph->mask;

	for (int32_t at = graph->head; (uint32_t)at != graph->tail;) {
		struct perfmon_node_state *node = (void *)((char *)graph + reel[at++]);

		__builtin_prefetch((void *)node->stream);
		uint64_t start = perfmon_ticks();
		uint16_t objects =
			((process_fn *)node->process)(graph, node, node->stream, node->pending);

		node->cycles += perfmon_ticks() - start;
		node->calls++;
		node->objects += objects;
		node->pending = 0;
		at = at > 0 ? at & (int32_t)mask : at;
	}
}

void perfmon_graph_calibrate(unsigned mode, unsigned walks)
{
	prepare_dummy(mode);
	while (walks--) {
		for (size_t i = 0; i < PERFMON_DUMMY_NODES; i++)
			((struct perfmon_node_state *)dummy.nodes[i])->pending = 1;
		dummy.graph.tail = PERFMON_DUMMY_NODES - 1;
		walk(&dummy.graph);
	}
}
