#include "hosts/dpdk/graph/hooks.h"

#include "datapath/borrow.h"
#include "datapath/context_log.h"
#include "hosts/dpdk/thunks.h"
#include "topology/host.h"

_Static_assert(sizeof(struct perfmon_hook) == PERFMON_HOOK_BYTES &&
		       PERFMON_THUNKS == PERFMON_MAX_NODE_INSTANCES,
	       "as in thunks.S");

extern const char perfmon_dpdk_thunks[] __attribute__((visibility("hidden")));
struct perfmon_hook perfmon_dpdk_hooks[PERFMON_THUNKS] __attribute__((visibility("hidden")));

static struct perfmon_hook *free_hooks;
static size_t used_hooks;

#define ENTRY(name)                                                                                \
	static uint16_t name(struct rte_graph *graph, struct rte_node *node, void **objs,          \
			     uint16_t count, struct perfmon_hook *hook)
#define CALL_NODE() PERFMON_LOAD(hook->original)(graph, node, objs, count)

ENTRY(pass_on)
{
	return CALL_NODE();
}

/* A source says how many packets it made. Other nodes return all sorts of things. */
PERFMON_INLINE uint16_t dispatch(struct rte_graph *graph, struct rte_node *node, void **objs,
				 uint16_t count, struct perfmon_hook *hook, unsigned hook_mode)
{
	struct perfmon_instance *site = &hook->site;
	struct perfmon_rcu_read visit;
	uint64_t began = 0;

	if (!perfmon_rcu_read_begin(&visit))
		return CALL_NODE();
	struct perfmon_probe *borrowing = hook_mode & PERFMON_WRAP_BORROW
						  ? PERFMON_ACQUIRE(visit.thread->borrowing_probe)
						  : NULL;
	struct perfmon_probe *probe = hook_mode & PERFMON_WRAP_MEASURE && !borrowing
					      ? PERFMON_ACQUIRE(visit.thread->probe)
					      : NULL;
	struct perfmon_context_log *context_log =
		hook_mode & PERFMON_WRAP_PROFILE ? PERFMON_ACQUIRE(visit.thread->context_log)
						 : NULL;

	if (perfmon_borrow_ready(borrowing, site, node->total_cycles))
		perfmon_borrow_settle(borrowing, site, node->total_cycles);
	else if (borrowing)
		began = perfmon_borrow_begin(borrowing, site, node->total_cycles);
	else if (probe)
		perfmon_before(probe, PERFMON_LOAD(hook->starts_walk));
	if (context_log)
		perfmon_context_log_enter_node(context_log, site->node);
	uint16_t result = CALL_NODE(), packets = hook->source ? result : count;

	if (context_log)
		perfmon_context_log_leave_node(context_log);
	if (PERFMON_UNLIKELY(began))
		perfmon_borrow_end(borrowing, site, began, packets);
	else if (borrowing)
		perfmon_borrow_count(borrowing, site, packets);
	else if (probe)
		perfmon_after(probe, site->node, packets);
	perfmon_rcu_read_end(&visit);
	return result;
}

__attribute__((noinline)) ENTRY(measure)
{
	return dispatch(graph, node, objs, count, hook, PERFMON_WRAP_MEASURE);
}

__attribute__((noinline)) ENTRY(borrow)
{
	return dispatch(graph, node, objs, count, hook, PERFMON_WRAP_BORROW);
}

ENTRY(profile)
{
	/* This forces a frame pointer, without which call chains would end here. */
	__asm__ volatile("" ::"r"(__builtin_frame_address(0)));
	return dispatch(graph, node, objs, count, hook,
			PERFMON_WRAP_MEASURE | PERFMON_WRAP_BORROW | PERFMON_WRAP_PROFILE);
}

/* Most calls are of nodes inside a walk. Where we can, we do our part first and jump to them. */

ENTRY(borrow_inside_walk)
{
	if (perfmon_borrow_all(&hook->site, node->total_cycles, count))
		return CALL_NODE();
	return borrow(graph, node, objs, count, hook);
}

__attribute__((noinline)) static uint16_t
measure_in_visit(struct rte_graph *graph, struct rte_node *node, void **objs, uint16_t count,
		 struct perfmon_hook *hook, struct perfmon_probe *probe)
{
	uint16_t result = CALL_NODE();

	probe->end_node(probe, perfmon_slot_of(probe, hook->site.node), count);
	perfmon_rcu_read_end_own();
	return result;
}

__attribute__((noinline)) static uint16_t
measure_after_gap(struct rte_graph *graph, struct rte_node *node, void **objs, uint16_t count,
		  struct perfmon_hook *hook, struct perfmon_probe *probe)
{
	perfmon_before(probe, false);
	return measure_in_visit(graph, node, objs, count, hook, probe);
}

ENTRY(measure_inside_walk)
{
	struct perfmon_rcu_read visit;

	if (!perfmon_rcu_try_read(&visit))
		return measure(graph, node, objs, count, hook);
	struct perfmon_probe *probe = PERFMON_ACQUIRE(visit.thread->probe);

	if (probe && probe->end_node) {
		if (PERFMON_UNLIKELY(probe->gap))
			return measure_after_gap(graph, node, objs, count, hook, probe);
		return measure_in_visit(graph, node, objs, count, hook, probe);
	}
	if (probe)
		perfmon_slot_count(perfmon_slot_of(probe, hook->site.node), count);
	perfmon_rcu_read_end(&visit);
	return CALL_NODE();
}

void perfmon_hook_aim(struct perfmon_hook *hook, unsigned hook_mode, bool starts_walk)
{
	perfmon_entry_fn *entry = pass_on;

	if (hook_mode & PERFMON_WRAP_PROFILE)
		entry = profile;
	else if (hook_mode & PERFMON_WRAP_BORROW)
		entry = hook->source ? borrow : borrow_inside_walk;
	else if (hook_mode)
		entry = hook->source || starts_walk ? measure : measure_inside_walk;
	/* No store without a change: the line is hot in a worker's cache. */
	if (hook->starts_walk != starts_walk)
		PERFMON_STORE(hook->starts_walk, starts_walk);
	if (hook->entry != entry)
		PERFMON_RELEASE(hook->entry, entry);
}

struct perfmon_hook *perfmon_hook_take(uint32_t node, bool source)
{
	struct perfmon_hook *hook = free_hooks;

	if (hook)
		free_hooks = hook->next;
	else if (used_hooks < PERFMON_THUNKS)
		hook = &perfmon_dpdk_hooks[used_hooks++];
	else
		return NULL;
	/* A probe may still look at the ticket of a hook that it last saw in another graph. */
	PERFMON_STORE(hook->site.ticket, 0);
	hook->site.node = node;
	hook->source = source;
	hook->next = NULL;
	/* Take the thunk's page fault here, so that no worker does. */
	(void)*(const volatile char *)perfmon_hook_function(hook);
	return hook;
}

void perfmon_hook_give_back(struct perfmon_hook *hook)
{
	hook->site.owner = 0;
	hook->next = free_hooks;
	free_hooks = hook;
}

rte_node_process_t perfmon_hook_function(const struct perfmon_hook *hook)
{
	return (rte_node_process_t)(perfmon_dpdk_thunks +
				    (hook - perfmon_dpdk_hooks) * PERFMON_THUNK_BYTES);
}

static uint16_t do_nothing(struct rte_graph *graph, struct rte_node *node, void **objs,
			   uint16_t count)
{
	(void)graph, (void)node, (void)objs;
	return count;
}

/* A graph of empty nodes that DPDK knows nothing of, so that its own loop is what gets timed. */
void perfmon_dpdk_rehearse(unsigned hook_mode)
{
	static struct {
		struct rte_graph graph;
		rte_graph_off_t reel[PERFMON_REHEARSED + 1];
		char nodes[PERFMON_REHEARSED][sizeof(struct rte_node)]
			__attribute__((aligned(_Alignof(struct rte_node))));
		struct perfmon_hook *hooks[PERFMON_REHEARSED];
	} stage;

	for (size_t i = 0; i < PERFMON_REHEARSED; i++) {
		struct rte_node *node = (struct rte_node *)stage.nodes[i];

		stage.hooks[i] =
			stage.hooks[i]
				?: perfmon_hook_take((uint32_t)(PERFMON_REHEARSAL_SOURCE + i), !i);
		if (!stage.hooks[i])
			return;
		stage.hooks[i]->original = do_nothing;
		perfmon_hook_aim(stage.hooks[i], hook_mode, !i);
		stage.reel[i] = (rte_graph_off_t)((char *)node - (char *)&stage.graph);
		node->process = perfmon_hook_function(stage.hooks[i]);
		node->idx = 1;
	}
	stage.graph.cir_start = &stage.reel[1];
	stage.graph.cir_mask = PERFMON_REHEARSED;
	stage.graph.head = (uint32_t)-1;
	stage.graph.tail = PERFMON_REHEARSED - 1;
	rte_graph_walk(&stage.graph);
}
