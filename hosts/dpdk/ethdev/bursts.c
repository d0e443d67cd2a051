/* What runs on a worker in place of a port's burst functions. */
#include "datapath/burst.h"
#include "hosts/dpdk/ethdev/ethdev.h"

enum {
	/* Where there are graphs, a thread is a poll loop after this many bursts and no node. */
	BURSTS_WITHOUT_NODE = 64
};

static uint32_t searched_zones;
static bool graphs_exist;

#define ENTRY(name)                                                                                \
	static uint16_t name(void *queue, void *packets, uint16_t count, void *unused,             \
			     const struct perfmon_hook *hook)
#define ORIGINAL ((perfmon_burst_fn *)PERFMON_LOAD(hook->original))

void perfmon_bursts_expect(uint32_t zone_count, bool has_graphs)
{
	PERFMON_STORE(graphs_exist, has_graphs);
	PERFMON_RELEASE(searched_zones, zone_count);
}

/* A new thread's burst may come from a node that is not hooked yet. A new graph is a new memzone.
 */
static bool is_poll_loop(struct perfmon_thread *thread)
{
	if (PERFMON_LIKELY(thread->loop_kind != PERFMON_LOOP_UNKNOWN))
		return thread->loop_kind != PERFMON_LOOP_GRAPH;
	if (PERFMON_ACQUIRE(searched_zones) != perfmon_zone_count() ||
	    (PERFMON_LOAD(graphs_exist) && thread->unknown_bursts++ < BURSTS_WITHOUT_NODE))
		return false;
	thread->loop_kind = PERFMON_LOOP_POLL;
	return true;
}

/* Each thread has a line of its own, or nearly. */
static uint64_t *port_refused(const struct perfmon_hook *hook)
{
	return hook->side
		->refused[(uintptr_t)perfmon_self / sizeof(*perfmon_self) % PERFMON_REFUSAL_LINES];
}

static void count_refused(const struct perfmon_hook *hook, uint16_t offered, uint16_t taken)
{
	if (PERFMON_UNLIKELY(taken < offered))
		__atomic_add_fetch(port_refused(hook), offered - taken, __ATOMIC_RELAXED);
}

/* Inside a read section. */
__attribute__((noinline)) static uint16_t measure(void *queue, void *packets, uint16_t count,
						  enum perfmon_direction direction,
						  const struct perfmon_hook *hook)
{
	struct perfmon_burst burst = { ORIGINAL, queue, packets, count,
				       .port_refused = port_refused(hook) };

	if (!is_poll_loop(perfmon_self)) {
		count = burst.function(queue, packets, count);
		if (count && perfmon_self->loop_kind == PERFMON_LOOP_UNKNOWN)
			__atomic_add_fetch(&perfmon_self->missed_batches, 1, __ATOMIC_RELAXED);
		return count;
	}
	PERFMON_KEEP_FRAME_POINTER();
	const struct perfmon_port_side *side = hook->side;
	void *const *queues = PERFMON_LOAD(*side->queues);
	uint32_t queue_count = queues ? PERFMON_ACQUIRE(side->queue_count) : 0, index = 0;

	while (index < queue_count && PERFMON_LOAD(queues[index]) != queue)
		index++;
	if (index < queue_count) {
		burst.node = PERFMON_LOAD(side->rows[index].node);
		burst.app = PERFMON_LOAD(side->rows[index].app);
	}
	return (direction == PERFMON_RX ? perfmon_loop_receive : perfmon_loop_send)(&burst);
}

/* A burst inside a read section is nested in a node or in a bond's burst, which counts it. */
__attribute__((noinline)) static uint16_t general(void *queue, void *packets, uint16_t count,
						  enum perfmon_direction direction,
						  const struct perfmon_hook *hook)
{
	struct perfmon_rcu_read section;

	PERFMON_KEEP_FRAME_POINTER();
	if ((direction == PERFMON_TX && !count) || !perfmon_rcu_read_begin(&section))
		return ORIGINAL(queue, packets, count);
	uint16_t result = measure(queue, packets, count, direction, hook);

	if (direction == PERFMON_TX)
		count_refused(hook, count, result);
	perfmon_rcu_read_end(&section);
	perfmon_burst_leave(section.thread);
	return result;
}

__attribute__((noinline)) static uint16_t send_in_node(void *queue, void *packets, uint16_t count,
						       const struct perfmon_hook *hook)
{
	uint16_t result = ORIGINAL(queue, packets, count);

	count_refused(hook, count, result);
	return result;
}

/* A node has the burst's time and packets. The monitor wants its size, and what tx refused. */
PERFMON_INLINE uint16_t in_node(void *queue, void *packets, uint16_t count,
				enum perfmon_direction direction, const struct perfmon_hook *hook,
				bool watches)
{
	if (watches && direction == PERFMON_TX)
		return send_in_node(queue, packets, count, hook);
	if (watches)
		PERFMON_STORE(perfmon_self->fast.rx_burst, count);
	return ORIGINAL(queue, packets, count);
}

PERFMON_INLINE uint16_t count_burst(void *queue, void *packets, uint16_t count,
				    enum perfmon_direction direction,
				    const struct perfmon_hook *hook, bool watches)
{
	struct perfmon_thread *thread = perfmon_self;

	if (PERFMON_UNLIKELY(thread->loop_kind != PERFMON_LOOP_POLL)) {
		perfmon_burst_enter(thread);
		if (thread->loop_kind == PERFMON_LOOP_GRAPH)
			return in_node(queue, packets, count, direction, hook, watches);
		return general(queue, packets, count, direction, hook);
	}
	if (PERFMON_UNLIKELY((direction == PERFMON_TX && !count) ||
			     !perfmon_burst_open(thread, direction, queue, watches)))
		return ORIGINAL(queue, packets, count);
	struct perfmon_queue_entry *entry = perfmon_burst_begin(thread, direction, queue, watches);

	if (PERFMON_UNLIKELY(!entry)) {
		perfmon_burst_close(perfmon_burst_place(), watches);
		return general(queue, packets, count, direction, hook);
	}
	uint16_t result = ORIGINAL(queue, packets, count);

	perfmon_burst_end(entry, direction, count, result);
	if (watches && direction == PERFMON_RX)
		perfmon_burst_close(perfmon_watch_rx(entry, result), true);
	else
		perfmon_burst_close(perfmon_burst_place() | PERFMON_HAS_SENT, watches);
	return result;
}

ENTRY(pass_on)
{
	(void)unused;
	return ORIGINAL(queue, packets, count);
}

ENTRY(count_rx)
{
	(void)unused;
	return count_burst(queue, packets, count, PERFMON_RX, hook, false);
}

ENTRY(count_tx)
{
	(void)unused;
	return count_burst(queue, packets, count, PERFMON_TX, hook, false);
}

ENTRY(watch_rx)
{
	(void)unused;
	return count_burst(queue, packets, count, PERFMON_RX, hook, true);
}

ENTRY(watch_tx)
{
	(void)unused;
	return count_burst(queue, packets, count, PERFMON_TX, hook, true);
}

/* The profile must hear of every boundary, so it has no fast path. */
ENTRY(profile_rx)
{
	(void)unused;
	if (perfmon_self->loop_kind == PERFMON_LOOP_GRAPH)
		return in_node(queue, packets, count, PERFMON_RX, hook, true);
	perfmon_burst_enter(perfmon_self);
	return general(queue, packets, count, PERFMON_RX, hook);
}

ENTRY(profile_tx)
{
	(void)unused;
	if (perfmon_self->loop_kind == PERFMON_LOOP_GRAPH)
		return send_in_node(queue, packets, count, hook);
	perfmon_burst_enter(perfmon_self);
	return general(queue, packets, count, PERFMON_TX, hook);
}

void perfmon_burst_hook_set_mode(struct perfmon_hook *hook, enum perfmon_direction direction,
				 unsigned mode)
{
	__typeof__(pass_on) *entry = pass_on;

	if (mode & PERFMON_HOOK_PROFILE)
		entry = direction == PERFMON_RX ? profile_rx : profile_tx;
	else if (mode & PERFMON_HOOK_MONITOR)
		entry = direction == PERFMON_RX ? watch_rx : watch_tx;
	else if (mode)
		entry = direction == PERFMON_RX ? count_rx : count_tx;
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

static perfmon_burst_fn *prepare_dummy(enum perfmon_direction direction, unsigned mode,
				       struct perfmon_queue_rows first,
				       struct perfmon_queue_rows second)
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
	return (perfmon_burst_fn *)perfmon_hook_function(hook);
}

void perfmon_ethdev_calibrate(unsigned mode, unsigned walks)
{
	perfmon_burst_fn *receive = prepare_dummy(
		PERFMON_RX, mode,
		(struct perfmon_queue_rows){ PERFMON_DUMMY_RX, PERFMON_DUMMY_APP },
		(struct perfmon_queue_rows){ PERFMON_DUMMY_SECOND_RX, PERFMON_DUMMY_SECOND_APP });
	perfmon_burst_fn *send =
		prepare_dummy(PERFMON_TX, mode, (struct perfmon_queue_rows){ PERFMON_DUMMY_TX },
			      (struct perfmon_queue_rows){ PERFMON_DUMMY_LONE_TX });

	perfmon_self->loop_kind = PERFMON_LOOP_POLL;
	while (walks--) {
		receive(dummy_queues[0], NULL, 1);
		receive(dummy_queues[1], NULL, 1);
		send(dummy_queues[0], NULL, 1);
		receive(dummy_queues[1], NULL, 0);
		send(dummy_queues[1], NULL, 1);
	}
	perfmon_self->loop_kind = PERFMON_LOOP_GRAPH;
}
