/* The probe in VPP's dispatch wrapper. */
#include "hosts/vpp/host.h"

#include <vlib/threads.h>
#include <vpp/app/version.h>

enum {
	/* Calibration has a thread and nodes with numbers after the real ones. */
	DUMMY_THREAD = PERFMON_MAX_THREADS,
	FIRST_DUMMY_NODE = PERFMON_MAX_NODES,
};

/* Our index for each of VPP's nodes; 0 until the main thread has seen it. */
static uint32_t indexes[FIRST_DUMMY_NODE + PERFMON_DUMMY_NODES];
static struct {
	uint32_t loop;
} __attribute__((aligned(PERFMON_CACHE_LINE))) latest[DUMMY_THREAD + 1];

static unsigned wanted_mode;
static struct perfmon_error problem;

static uword dispatch(vlib_main_t *vm, vlib_node_runtime_t *node, vlib_frame_t *frame)
{
	uword given = frame ? frame->n_vectors : 0;

	PERFMON_KEEP_FRAME_POINTER();
	if (node->node_index >= PERFMON_COUNT_OF(indexes) ||
	    !PERFMON_ACQUIRE(indexes[node->node_index]))
		return node->function(vm, node, frame);
	/* VPP's own clocks include its work between nodes, so the call has no site. */
	struct perfmon_call call = {
		.kind = PERFMON_NODE,
		.node = PERFMON_LOAD(indexes[node->node_index]),
		.starts_walk = latest[vm->thread_index].loop != vm->main_loop_count,
		.is_source = !frame,
	};

	latest[vm->thread_index].loop = vm->main_loop_count;
	perfmon_profile_boundary(false);
	perfmon_call_begin(&call);
	uword packets = node->function(vm, node, frame);

	perfmon_profile_boundary(!packets && !given);
	perfmon_call_end(&call, packets ?: given);
	return packets;
}

static int thread_id(void)
{
	/* VPP gives the main thread's index to any thread that it did not start. */
	return vlib_get_thread_index() || gettid() == getpid() ? (int)vlib_get_thread_index() : -1;
}

static unsigned name_thread(int host_id, char name[PERFMON_NAME_SIZE], bool *is_main)
{
	*is_main = !host_id;
	snprintf(name, PERFMON_NAME_SIZE, *is_main ? "vpp_main" : "vpp_wk_%d", host_id - 1);
	return (unsigned)host_id;
}

static bool has_nothing_to_poll(int host_id)
{
	const vlib_node_main_t *nodes = &vlib_get_main_by_index(host_id)->node_main;

	return !PERFMON_LOAD(nodes->input_node_counts_by_state[VLIB_NODE_STATE_POLLING]);
}

/* VPP renames the nodes of a deleted interface and uses them again. */
static int find_node(const vlib_node_t *node, struct perfmon_error *err)
{
	uint32_t old = indexes[node->index];
	char name[PERFMON_NAME_SIZE];

	snprintf(name, sizeof(name), "%.*s", (int)vec_len(node->name), node->name);
	if (old && !strcmp(name, perfmon_node(old)->name))
		return 0;
	int index = perfmon_engine_add_node(name, node->type != VLIB_NODE_TYPE_INTERNAL, err);

	if (index < 0)
		return index;
	PERFMON_RELEASE(indexes[node->index], (uint32_t)index);
	if (old)
		perfmon_node_put(old);
	return 0;
}

static void link_edges(const vlib_node_t *node)
{
	for (uint32_t i = 0; indexes[node->index] && i < vec_len(node->next_nodes); i++)
		if (node->next_nodes[i] < FIRST_DUMMY_NODE && indexes[node->next_nodes[i]])
			perfmon_node_link(indexes[node->index], indexes[node->next_nodes[i]]);
}

static int find_nodes(struct perfmon_error *err)
{
	static uint64_t linked_shape;
	uint64_t shape = 0;
	vlib_node_t **nodes = vlib_get_first_main()->node_main.nodes;
	int rc = 0;

	if (vec_len(nodes) > FIRST_DUMMY_NODE || vlib_get_n_threads() > DUMMY_THREAD)
		return perfmon_fail(err, -ENOTSUP,
				    "VPP has more than %d nodes or %d threads, the limits",
				    FIRST_DUMMY_NODE, DUMMY_THREAD);
	for (uint32_t i = 0; i < vec_len(nodes) && !rc; i++) {
		rc = nodes[i]->type == VLIB_NODE_TYPE_PROCESS ? 0 : find_node(nodes[i], err);
		shape = 31 * shape + indexes[i] + vec_len(nodes[i]->next_nodes);
	}
	for (uint32_t i = 0; i < vec_len(nodes) && shape != linked_shape; i++)
		link_edges(nodes[i]);
	linked_shape = shape;
	return rc;
}

/* Needs no barrier: a worker sees either no wrapper or ours. */
static int take_wrapper(struct perfmon_error *err)
{
	for (uint32_t i = 0; i < vlib_get_n_threads(); i++) {
		vlib_node_function_t *holder = vlib_get_main_by_index(i)->dispatch_wrapper_fn;

		if (holder && holder != dispatch)
			return perfmon_fail(err, -EBUSY,
					    "VPP has one dispatch wrapper, and bufmon or "
					    "dispatch-trace holds it; type `set buffer traces off` "
					    "or `pcap dispatch trace off` first");
	}
	for (uint32_t i = 0; i < vlib_get_n_threads(); i++)
		vlib_node_set_dispatch_wrapper(vlib_get_main_by_index(i), dispatch);
	return 0;
}

/* Only the main thread may look at VPP's nodes. Others get what it last found. */
static int sync_wrapper(unsigned mode, struct perfmon_error *err)
{
	wanted_mode = mode;
	if (!mode) {
		problem.code = 0;
	} else if (!thread_id()) {
		problem.code = take_wrapper(&problem);
		if (!problem.code)
			problem.code = find_nodes(&problem);
	}
	if (problem.code)
		return perfmon_fail(err, problem.code, "%s", problem.text);
	return (int)vlib_get_n_threads();
}

static bool holds_wrapper(void)
{
	bool holds = false;

	for (uint32_t i = 0; i < vlib_get_n_threads(); i++)
		holds |= vlib_get_main_by_index(i)->dispatch_wrapper_fn == dispatch;
	return holds;
}

bool perfmon_vpp_follow_nodes(vlib_main_t *vm)
{
	perfmon_engine_lock();
	bool measuring = perfmon_readers_active(), wanted = wanted_mode;

	sync_wrapper(wanted_mode, &(struct perfmon_error){ 0 });
	perfmon_engine_unlock();
	if (wanted || !holds_wrapper())
		return measuring;
	/* A worker tests the pointer and then calls it, so it must not change in between. */
	vlib_worker_thread_barrier_sync(vm);
	for (uint32_t i = 0; i < vlib_get_n_threads(); i++)
		if (vlib_get_main_by_index(i)->dispatch_wrapper_fn == dispatch)
			vlib_node_set_dispatch_wrapper(vlib_get_main_by_index(i), NULL);
	vlib_worker_thread_barrier_release(vm);
	return measuring;
}

static uword do_nothing(vlib_main_t *vm, vlib_node_runtime_t *node, vlib_frame_t *frame)
{
	(void)vm, (void)node, (void)frame;
	return 1;
}

/* VPP's own loop cannot be used, so counters charge its work between two nodes to the second. */
static void calibrate(unsigned mode, unsigned walks)
{
	static vlib_main_t dummy = { .thread_index = DUMMY_THREAD,
				     .dispatch_wrapper_fn = dispatch };
	static vlib_node_runtime_t node = { .function = do_nothing };

	(void)mode;
	for (uint32_t i = 0; i < PERFMON_DUMMY_NODES; i++)
		indexes[FIRST_DUMMY_NODE + i] = PERFMON_DUMMY_SOURCE + i;
	while (walks--) {
		dummy.main_loop_count++;
		for (uint32_t i = 0; i < PERFMON_DUMMY_NODES; i++) {
			node.node_index = FIRST_DUMMY_NODE + i;
			PERFMON_LOAD(dummy.dispatch_wrapper_fn)(&dummy, &node, NULL);
		}
	}
}

static const struct perfmon_hook_ops hooks[] = { { sync_wrapper, calibrate }, { 0 } };

const struct perfmon_host perfmon_vpp_host = { "VPP " VPP_BUILD_VER, hooks, thread_id, name_thread,
					       .has_nothing_to_poll = has_nothing_to_poll };
