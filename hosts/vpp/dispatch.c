/* The probe in VPP's dispatch wrapper. */
#include "datapath/context_log.h"
#include "datapath/probe.h"
#include "engine/engine.h"
#include "hosts/vpp/host.h"

#include <vlib/threads.h>
#include <vpp/app/version.h>

enum {
	/* A rehearsal has a thread and nodes with numbers after the real ones. */
	STAGE_THREAD = PERFMON_MAX_THREADS,
	STAGE_NODES = PERFMON_MAX_NODES,
};

/* Our index for each of VPP's, or 0 until the main thread has seen the node. */
static uint32_t rows[STAGE_NODES + PERFMON_REHEARSED];
static struct {
	uint32_t loop;
} __attribute__((aligned(PERFMON_CACHE_LINE))) latest[STAGE_THREAD + 1];

static unsigned wanted;
static struct perfmon_error problem;

static uword dispatch(vlib_main_t *vm, vlib_node_runtime_t *node, vlib_frame_t *frame)
{
	uint32_t row = node->node_index < PERFMON_COUNT_OF(rows)
			       ? PERFMON_ACQUIRE(rows[node->node_index])
			       : 0;
	uword given = frame ? frame->n_vectors : 0;
	struct perfmon_rcu_read visit;

	/* This forces a frame pointer, without which call chains would end here. */
	__asm__ volatile("" ::"r"(__builtin_frame_address(0)));
	if (!row || !perfmon_rcu_read_begin(&visit))
		return node->function(vm, node, frame);
	struct perfmon_probe *probe = PERFMON_ACQUIRE(visit.thread->probe);
	struct perfmon_context_log *context_log = PERFMON_ACQUIRE(visit.thread->context_log);

	if (probe)
		perfmon_before(probe, latest[vm->thread_index].loop != vm->main_loop_count);
	latest[vm->thread_index].loop = vm->main_loop_count;
	if (context_log)
		perfmon_context_log_enter_node(context_log, row);
	uword packets = node->function(vm, node, frame);

	if (context_log)
		perfmon_context_log_leave_node(context_log);
	if (probe)
		perfmon_after(probe, row, packets ?: given);
	perfmon_rcu_read_end(&visit);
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

/* VPP renames the nodes of a deleted interface and uses them again. */
static int find_node(const vlib_node_t *node, struct perfmon_error *err)
{
	char name[PERFMON_NAME_SIZE];

	snprintf(name, sizeof(name), "%.*s", (int)vec_len(node->name), node->name);
	if (rows[node->index] && !strcmp(name, perfmon_node(rows[node->index])->name))
		return 0;
	int row = perfmon_engine_add_node(name, node->type != VLIB_NODE_TYPE_INTERNAL, err);

	if (row >= 0)
		PERFMON_RELEASE(rows[node->index], (uint32_t)row);
	return PERFMON_MIN(row, 0);
}

static void link_edges(const vlib_node_t *node)
{
	for (uint32_t i = 0; i < vec_len(node->next_nodes); i++)
		if (node->next_nodes[i] < STAGE_NODES && rows[node->next_nodes[i]] &&
		    rows[node->index])
			perfmon_node_link(rows[node->index], rows[node->next_nodes[i]]);
}

static int find_nodes(struct perfmon_error *err)
{
	static uint64_t linked_shape;
	uint64_t shape = 0;
	vlib_node_t **nodes = vlib_get_first_main()->node_main.nodes;
	int rc = 0;

	if (vec_len(nodes) > STAGE_NODES || vlib_get_n_threads() > STAGE_THREAD)
		return perfmon_fail(err, -E2BIG,
				    "VPP has more than %d nodes or %d threads, the limits",
				    STAGE_NODES, STAGE_THREAD);
	for (uint32_t i = 0; i < vec_len(nodes) && !rc; i++) {
		rc = nodes[i]->type == VLIB_NODE_TYPE_PROCESS ? 0 : find_node(nodes[i], err);
		shape = 31 * shape + rows[i] + vec_len(nodes[i]->next_nodes);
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
static int wrap(unsigned hook_mode, struct perfmon_error *err)
{
	wanted = hook_mode;
	if (!hook_mode)
		problem.code = 0;
	else if (!thread_id())
		problem.code = find_nodes(&problem) ?: take_wrapper(&problem);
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
	bool measuring = perfmon_engine.hook_mode, hook_mode = wanted;

	wrap(wanted, &(struct perfmon_error){ 0 });
	perfmon_engine_unlock();
	if (hook_mode || !holds_wrapper())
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

/* VPP's own loop cannot be borrowed, so its work between two nodes stays with the second. */
static void rehearse(unsigned hook_mode)
{
	static vlib_main_t stage = { .thread_index = STAGE_THREAD,
				     .dispatch_wrapper_fn = dispatch };
	static vlib_node_runtime_t node = { .function = do_nothing };

	(void)hook_mode;
	stage.main_loop_count++;
	for (uint32_t i = 0; i < PERFMON_REHEARSED; i++) {
		node.node_index = STAGE_NODES + i;
		rows[node.node_index] = PERFMON_REHEARSAL_SOURCE + i;
		PERFMON_LOAD(stage.dispatch_wrapper_fn)(&stage, &node, NULL);
	}
}

const struct perfmon_host perfmon_vpp_host = { .name = "VPP " VPP_BUILD_VER,
					       .wrap = wrap,
					       .rehearse = rehearse,
					       .thread_id = thread_id,
					       .name_thread = name_thread };
