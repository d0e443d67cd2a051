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

PERFMON_INLINE struct perfmon_call call_of(const struct perfmon_hook *hook, bool is_source,
					   bool starts_walk)
{
	return (struct perfmon_call){ .kind = PERFMON_NODE,
				      .node = PERFMON_LOAD(hook->site.node),
				      .starts_walk = starts_walk,
				      .is_source = is_source,
				      .site = &hook->site };
}

/* A source says how many packets it made. Other nodes return all sorts of things. */
PERFMON_INLINE uint16_t packets_of(const struct perfmon_call *call, uint16_t given, uint16_t result)
{
	return call->is_source ? result : given;
}

__attribute__((noinline)) ENTRY(slow_node)
{
	struct perfmon_call call;

	PERFMON_KEEP_FRAME_POINTER();
	perfmon_stop_clock(perfmon_own_tracker);
	call = call_of(hook, PERFMON_LOAD(hook->source), PERFMON_LOAD(hook->starts_walk));
	perfmon_probe_enter(&call);
	perfmon_start_clock(call.tracker);
	uint16_t result = CALL_NODE();

	perfmon_stop_clock(call.tracker);
	uint16_t packets = packets_of(&call, count, result);

	if (PERFMON_LOAD(hook->profiles))
		perfmon_profile_boundary(!packets);
	perfmon_probe_leave(&call, packets);
	perfmon_start_clock(call.tracker);
	return result;
}

/* The credit may only need renewing, and the hook's entry then gets another try. */
__attribute__((noinline)) ENTRY(leave_fast_path)
{
	if (perfmon_try_renew(&hook->site))
		return ((__typeof__(pass_on) *)PERFMON_LOAD(hook->entry))(graph, node, objs, count,
									  hook);
	return slow_node(graph, node, objs, count, hook);
}

PERFMON_INLINE uint16_t around_node(void *graph, void *node, void **objs, uint16_t count,
				    struct perfmon_hook *hook, struct perfmon_call call,
				    bool profiles)
{
	if (profiles)
		perfmon_profile_boundary(false);
	if (PERFMON_UNLIKELY(!perfmon_try_enter(&call)))
		return leave_fast_path(graph, node, objs, count, hook);
	uint16_t result = CALL_NODE();
	uint16_t packets = packets_of(&call, count, result);

	if (profiles)
		perfmon_profile_boundary(!packets);
	perfmon_leave(&call, packets);
	return result;
}

/* Most calls are of nodes inside a walk. What is done before the node overlaps with its work. */
PERFMON_FAST_PATH ENTRY(track_inside_walk)
{
	struct perfmon_call call = call_of(hook, false, false);

	if (PERFMON_UNLIKELY(!count || !perfmon_try_enter(&call)))
		return leave_fast_path(graph, node, objs, count, hook);
	perfmon_charge(&call, count);
	uint16_t result = CALL_NODE();

	perfmon_move_on(&call, count);
	return result;
}

PERFMON_FAST_PATH ENTRY(track_first_source)
{
	return around_node(graph, node, objs, count, hook, call_of(hook, true, true), false);
}

PERFMON_FAST_PATH ENTRY(track)
{
	return around_node(
		graph, node, objs, count, hook,
		call_of(hook, PERFMON_LOAD(hook->source), PERFMON_LOAD(hook->starts_walk)), false);
}

PERFMON_FAST_PATH ENTRY(profile)
{
	PERFMON_KEEP_FRAME_POINTER();
	return around_node(
		graph, node, objs, count, hook,
		call_of(hook, PERFMON_LOAD(hook->source), PERFMON_LOAD(hook->starts_walk)), true);
}

void perfmon_hook_set_mode(struct perfmon_hook *hook, unsigned mode, bool starts_walk)
{
	bool profiles = mode & PERFMON_HOOK_PROFILE;
	__typeof__(pass_on) *entry = pass_on;

	if (profiles)
		entry = profile;
	else if (mode && hook->source && starts_walk)
		entry = track_first_source;
	else if (mode)
		entry = hook->source || starts_walk ? track : track_inside_walk;
	/* No store without a change: the line is hot in a worker's cache. */
	if (hook->starts_walk != starts_walk)
		PERFMON_STORE(hook->starts_walk, starts_walk);
	if (hook->profiles != profiles)
		PERFMON_STORE(hook->profiles, profiles);
	perfmon_hook_set_entry(hook, (void *)entry);
}

struct perfmon_hook *perfmon_node_hook(struct perfmon_site site, bool source,
				       struct perfmon_error *err)
{
	struct perfmon_hook *hook = perfmon_hook_alloc(err);

	if (!hook)
		return NULL;
	/* A tracker may still point at a site that it last saw in another graph. */
	PERFMON_STORE(hook->original, NULL);
	PERFMON_STORE(hook->source, source);
	PERFMON_STORE(hook->site.node, site.node);
	PERFMON_STORE(hook->site.host_cycles, site.host_cycles);
	PERFMON_RELEASE(hook->site.graph, site.graph);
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
					       .site = { PERFMON_DUMMY_SOURCE + i, DUMMY_GRAPH,
							 &node->cycles },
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
