/* What runs on a worker in place of a port's burst functions. */
#include "hosts/dpdk/ethdev/ethdev.h"

enum {
	/* Where there are graphs, this many bursts outside any node show that a thread polls. */
	BURSTS_WITHOUT_NODE = 64
};

typedef uint16_t burst_fn(void *queue, void *packets, uint16_t count);

struct perfmon_port_side *perfmon_side_of_tx_row[PERFMON_NODE_INDEXES];

static uint32_t searched_zones;
static bool graphs_exist;
static __thread uint32_t bursts_without_node __attribute__((tls_model("initial-exec")));

#define ENTRY(name)                                                                                \
	static uint16_t name(void *queue, void *packets, uint16_t count, void *unused,             \
			     const struct perfmon_hook *hook)
#define CALL_DRIVER() ((burst_fn *)PERFMON_LOAD(hook->original))(queue, packets, count)

void perfmon_bursts_expect(uint32_t zone_count, bool has_graphs)
{
	PERFMON_STORE(graphs_exist, has_graphs);
	PERFMON_RELEASE(searched_zones, zone_count);
}

/*
 * A burst that seems to be in no node may come from a node that is not hooked yet, and must then
 * get no stage. A new graph is a new memzone.
 */
static bool is_own_stage(uint32_t node)
{
	const struct perfmon_tracker *tracker = perfmon_own_tracker;
	bool may_be_graphs = PERFMON_LOAD(graphs_exist);

	if (perfmon_stage_of(tracker, node) || (tracker->has_bursts && !may_be_graphs))
		return true;
	if (PERFMON_ACQUIRE(searched_zones) != perfmon_zone_count()) {
		bursts_without_node = 0;
		return false;
	}
	return !may_be_graphs || ++bursts_without_node > BURSTS_WITHOUT_NODE;
}

/* Each thread has a line of its own, or nearly. */
static void count_at_port(struct perfmon_port_side *side, uint16_t refused)
{
	size_t line = (uintptr_t)perfmon_self / sizeof(*perfmon_self) % PERFMON_REFUSAL_LINES;

	__atomic_add_fetch(side->refused[line], refused, __ATOMIC_RELAXED);
}

/* Returns `taken`, so that the usual path need keep nothing for after this call. */
__attribute__((noinline)) static uint16_t count_refused(struct perfmon_stage *stage,
							uint16_t offered, uint16_t taken)
{
	PERFMON_ADD(stage->refused, offered - taken);
	count_at_port(PERFMON_LOAD(perfmon_side_of_tx_row[stage->node]), offered - taken);
	return taken;
}

ENTRY(pass_on)
{
	(void)unused;
	return CALL_DRIVER();
}

/* For a burst that has no stage. The port's count of refusals is kept all the same. */
__attribute__((noinline)) ENTRY(send_untracked)
{
	uint16_t taken = CALL_DRIVER();

	(void)unused;
	if (PERFMON_UNLIKELY(taken < count))
		count_at_port(hook->side, count - taken);
	return taken;
}

/* The capacity of a worker depends on the largest batch that it can take. */
PERFMON_INLINE void note_burst_size(struct perfmon_tracker *tracker, uint16_t count)
{
	if (PERFMON_UNLIKELY(count > tracker->rx_burst))
		PERFMON_STORE(tracker->rx_burst, count);
}

PERFMON_INLINE struct perfmon_call call_of(enum perfmon_stage_kind kind, uint32_t node)
{
	return (struct perfmon_call){ .kind = kind,
				      .node = node,
				      .starts_walk = kind == PERFMON_RX,
				      .is_source = kind == PERFMON_RX };
}

/* Only a thread that walks no graph is known to have lost a batch by this. */
static uint16_t call_untracked(void *queue, void *packets, uint16_t count,
			       enum perfmon_stage_kind kind, const struct perfmon_hook *hook)
{
	const struct perfmon_tracker *tracker = perfmon_own_tracker;
	bool is_in_stage = perfmon_self->rcu_sequence & 1;
	uint16_t result = kind == PERFMON_RX ? CALL_DRIVER()
					     : send_untracked(queue, packets, count, NULL, hook);

	if (result && !is_in_stage && (tracker->has_bursts || !tracker->polls))
		__atomic_add_fetch(&perfmon_self->missed_batches, 1, __ATOMIC_RELAXED);
	return result;
}

PERFMON_INLINE uint16_t slow_burst(void *queue, void *packets, uint16_t count,
				   enum perfmon_stage_kind kind, const struct perfmon_hook *hook,
				   bool profiles)
{
	struct perfmon_call call;

	PERFMON_KEEP_FRAME_POINTER();
	perfmon_stop_clock(perfmon_own_tracker);
	if (PERFMON_UNLIKELY(perfmon_self->rcu_sequence & 1))
		perfmon_thread_register();
	struct perfmon_queue_rows rows = perfmon_find_queue(hook->side, queue);

	call = call_of(kind, rows.node);
	call.app = rows.app;
	/* A read section is open inside a node whose thread has no probe yet. */
	if (!call.node || perfmon_self->rcu_sequence & 1 || !is_own_stage(call.node))
		return call_untracked(queue, packets, count, kind, hook);
	perfmon_probe_enter(&call);
	perfmon_start_clock(call.tracker);
	uint16_t result = CALL_DRIVER();

	perfmon_stop_clock(call.tracker);
	if (profiles)
		perfmon_profile_boundary(kind == PERFMON_RX && !result);
	if (kind == PERFMON_RX && call.probe)
		note_burst_size(call.tracker, count);
	if (kind == PERFMON_TX && result < count && call.probe)
		count_refused(call.stage, count, result);
	else if (kind == PERFMON_TX && result < count)
		count_at_port(hook->side, count - result);
	perfmon_probe_leave(&call, result);
	perfmon_start_clock(call.tracker);
	return result;
}

typedef __typeof__(pass_on) entry_fn;

PERFMON_INLINE uint16_t burst(void *queue, void *packets, uint16_t count,
			      enum perfmon_stage_kind kind, const struct perfmon_hook *hook,
			      bool profiles, entry_fn *slow)
{
	struct perfmon_tracker *tracker = perfmon_own_tracker;

	/* A burst inside a node, or inside a bond's burst, is the work of that stage. */
	if (PERFMON_UNLIKELY(perfmon_is_in_hook(tracker->place))) {
		if (kind == PERFMON_TX)
			return send_untracked(queue, packets, count, NULL, hook);
		note_burst_size(tracker, count);
		return CALL_DRIVER();
	}
	if (kind == PERFMON_TX && PERFMON_UNLIKELY(!count))
		return CALL_DRIVER();
	if (profiles)
		perfmon_profile_boundary(false);
	struct perfmon_call call = call_of(kind, perfmon_known_queue(hook->side, queue));

	if (PERFMON_UNLIKELY(!perfmon_try_enter(&call)))
		return slow(queue, packets, count, NULL, hook);
	uint16_t result = CALL_DRIVER();

	if (profiles)
		perfmon_profile_boundary(kind == PERFMON_RX && !result);
	result = (uint16_t)perfmon_leave(&call, result);
	if (kind == PERFMON_TX && PERFMON_UNLIKELY(result < count))
		return count_refused(call.stage, count, result);
	return result;
}

/* An entry and its slow path, which first tries to get back to the fast one. */
#define BURST_ENTRY(name, kind, profiles)                                                          \
	ENTRY(name);                                                                               \
	__attribute__((noinline)) ENTRY(name##_slowly)                                             \
	{                                                                                          \
		if (!perfmon_nests_in_app(perfmon_own_tracker, kind) && perfmon_try_renew(NULL))   \
			return name(queue, packets, count, unused, hook);                          \
		return slow_burst(queue, packets, count, kind, hook, profiles);                    \
	}                                                                                          \
	PERFMON_FAST_PATH ENTRY(name)                                                              \
	{                                                                                          \
		(void)unused;                                                                      \
		if (profiles)                                                                      \
			PERFMON_KEEP_FRAME_POINTER();                                              \
		return burst(queue, packets, count, kind, hook, profiles, name##_slowly);          \
	}

BURST_ENTRY(track_rx, PERFMON_RX, false)
BURST_ENTRY(track_tx, PERFMON_TX, false)
BURST_ENTRY(profile_rx, PERFMON_RX, true)
BURST_ENTRY(profile_tx, PERFMON_TX, true)

void perfmon_burst_hook_set_mode(struct perfmon_hook *hook, enum perfmon_direction direction,
				 unsigned mode)
{
	entry_fn *entry = pass_on;

	if (mode & PERFMON_HOOK_PROFILE)
		entry = direction == PERFMON_RX_SIDE ? profile_rx : profile_tx;
	else if (mode)
		entry = direction == PERFMON_RX_SIDE ? track_rx : track_tx;
	perfmon_hook_set_entry(hook, (void *)entry);
}

static uint16_t take_all(void *queue, void *packets, uint16_t count)
{
	(void)queue, (void)packets;
	return count;
}

/* A port that DPDK knows nothing of, with two queues in each direction. */
static struct {
	struct perfmon_hook hook;
	struct perfmon_port_side side;
} dummies[PERFMON_DIRECTIONS];
static char queue_names[2];
static void *dummy_queues[] = { &queue_names[0], &queue_names[1] },
	    **const dummy_slot = dummy_queues;

static burst_fn *prepare_dummy(enum perfmon_direction direction, unsigned mode,
			       struct perfmon_queue_rows first, struct perfmon_queue_rows second)
{
	struct perfmon_port_side *side = &dummies[direction].side;
	struct perfmon_hook *hook = &dummies[direction].hook;

	side->queues = &dummy_slot;
	side->queue_count = 2;
	side->rows[0] = first;
	side->rows[1] = second;
	*hook = (struct perfmon_hook){ .original = (void *)take_all,
				       .thunk = PERFMON_FIRST_DUMMY_BURST + direction,
				       .side = side };
	perfmon_hook_bind(hook);
	perfmon_burst_hook_set_mode(hook, direction, mode);
	return (burst_fn *)perfmon_hook_function(hook);
}

void perfmon_ethdev_calibrate(unsigned mode, unsigned walks)
{
	burst_fn *receive = prepare_dummy(
		PERFMON_RX_SIDE, mode,
		(struct perfmon_queue_rows){ PERFMON_DUMMY_RX, PERFMON_DUMMY_APP },
		(struct perfmon_queue_rows){ PERFMON_DUMMY_SECOND_RX, PERFMON_DUMMY_SECOND_APP });
	burst_fn *send = prepare_dummy(PERFMON_TX_SIDE, mode,
				       (struct perfmon_queue_rows){ PERFMON_DUMMY_TX },
				       (struct perfmon_queue_rows){ PERFMON_DUMMY_LONE_TX });

	while (walks--) {
		receive(dummy_queues[0], NULL, 1);
		receive(dummy_queues[1], NULL, 1);
		send(dummy_queues[0], NULL, 1);
		receive(dummy_queues[1], NULL, 0);
		send(dummy_queues[1], NULL, 1);
	}
}
