/*
 * A worker on a fake clock, with the real tracker and the real engine behind it. The linker sends
 * the tracker's inputs and the watchdog's answers here (tests/CMakeLists.txt).
 */
#pragma once

#include "collect/internal.h"
#include "unit.h"

enum {
	MICROSECOND = 2000,
	MILLISECOND = 1000 * MICROSECOND,
	FENCED_READ = 60,
	THRESHOLD = 100 * MICROSECOND,
	MOST_STALLS = 4096,
	LOOKS = 64
};

/* How a program's stages are hooked. */
enum shape {
	GRAPH,	    /* with rte_graph's own totals */
	BARE_NODES, /* as in VPP */
	LOOP,
	SHAPES
};

struct logged_stall {
	uint16_t node;
	enum perfmon_cause cause;
	uint64_t ticks;
};

static struct {
	uint64_t now, started, off_cpu, clock_reads, kernel_calls;
	struct perfmon_usage usage;
	uint64_t next_look, next_tick;
	bool engine_is_late;
	struct perfmon_observation looks[LOOKS];
	size_t look_count;

	struct perfmon_target *target;
	struct perfmon_run_plan plan;
	struct perfmon_subscription monitor;
	struct perfmon_snapshot result;
	struct logged_stall stalls[MOST_STALLS];
	size_t stall_count;

	struct perfmon_site sites[PERFMON_NODE_INDEXES];
	uint64_t host_cycles[PERFMON_NODE_INDEXES];
} fake;

/* NOLINTBEGIN(bugprone-reserved-identifier): the linker chooses these names. */
uint64_t __wrap_perfmon_now(void)
{
	fake.clock_reads++;
	return fake.now;
}

uint64_t __wrap_perfmon_fenced_now(void)
{
	fake.now += FENCED_READ;
	return __wrap_perfmon_now();
}

struct perfmon_kernel_counts
__wrap_perfmon_ask_kernel(const struct perfmon_tracker_settings *unused)
{
	(void)unused;
	fake.kernel_calls++;
	return (struct perfmon_kernel_counts){ (fake.now - fake.off_cpu) * 1000 / MICROSECOND, true,
					       fake.usage };
}

double __wrap_perfmon_ticks_per_second(void)
{
	return 1000.0 * MILLISECOND;
}

uint64_t __wrap_perfmon_watchdog_period(void)
{
	return MILLISECOND;
}

struct perfmon_observation
__wrap_perfmon_watchdog_observation(size_t record, const struct perfmon_overrun *overrun)
{
	(void)record;
	for (size_t i = 0; i < LOOKS; i++)
		if (fake.looks[i].at > overrun->start && fake.looks[i].at < overrun->end)
			return fake.looks[i];
	return (struct perfmon_observation){ .syscall = PERFMON_UNKNOWN_SYSCALL };
}

const struct perfmon_thread_name *__wrap_perfmon_thread_name(size_t record)
{
	static const struct perfmon_thread_name name = { "worker" };

	return record ? NULL : &name;
}

void __wrap_perfmon_cpu_time_read(struct perfmon_target *target, bool off_cpu,
				  struct perfmon_view *view)
{
	(void)target, (void)off_cpu;
	view->counts[PERFMON_ELAPSED] = fake.now - fake.started;
	view->counts[PERFMON_OFF_CPU] = fake.off_cpu;
}
/* NOLINTEND(bugprone-reserved-identifier) */

static inline void log_stall(struct perfmon_subscription *monitor, size_t record,
			     const struct perfmon_stall_evidence *evidence)
{
	enum perfmon_cause cause = perfmon_judge_overrun(evidence).cause;

	(void)monitor, (void)record;
	if (cause != PERFMON_NO_STALL && fake.stall_count < MOST_STALLS)
		fake.stalls[fake.stall_count++] =
			(struct logged_stall){ evidence->node, cause,
					       perfmon_excess(&evidence->overrun) };
}

static inline void look(enum perfmon_task_state activity)
{
	const struct perfmon_tracker *tracker = fake.target->tracker;

	if (fake.now > tracker->checked_at + THRESHOLD / 2 + tracker->settings.slowest * 3 / 2)
		fake.looks[fake.look_count++ % LOOKS] =
			(struct perfmon_observation){ .at = fake.now,
						      .place = tracker->place,
						      .activity = activity,
						      .syscall = PERFMON_UNKNOWN_SYSCALL,
						      .address = 1 };
	fake.next_look += MILLISECOND - dice(MILLISECOND / 8);
}

/* The watchdog and the engine get their turns meanwhile. */
static inline void pass_as(uint64_t ticks, enum perfmon_task_state activity)
{
	uint64_t end = fake.now + ticks;

	while (fake.next_look < end) {
		fake.now = PERFMON_MAX(fake.now, fake.next_look);
		look(activity);
		if (fake.now < fake.next_tick || fake.engine_is_late)
			continue;
		fake.next_tick = fake.now + 10 * MILLISECOND;
		perfmon_target_drain(&fake.monitor, fake.target, true);
		perfmon_target_next_generation(fake.target);
	}
	fake.now = end;
	fake.off_cpu += activity == PERFMON_ON_A_CPU ? 0 : ticks;
	fake.usage.preemptions += ticks && activity == PERFMON_RUNNABLE;
	fake.usage.sleeps += ticks && activity == PERFMON_SLEEPING;
}

static inline void work(uint64_t ticks)
{
	pass_as(ticks, PERFMON_ON_A_CPU);
}

static inline uint32_t add_node(const char *name, bool is_source)
{
	int node = perfmon_node_get(name, PERFMON_ROW_NODE, NULL);

	perfmon_node((size_t)node)->source = is_source;
	return (uint32_t)node;
}

static inline uint32_t add_queue(const char *name, bool is_rx, const char *app_name)
{
	uint32_t node = add_node(name, is_rx), app = add_node(app_name, false);

	perfmon_node(node)->is_tx_queue = !is_rx;
	perfmon_node(node)->app = (uint16_t)app;
	perfmon_node(app)->is_app = true;
	return node;
}

/* With a `graph` of 0, the dataplane keeps no totals. */
static inline struct perfmon_call enter_node(uint32_t node, uint32_t graph, bool starts_walk)
{
	struct perfmon_call call = { .kind = PERFMON_NODE,
				     .node = node,
				     .starts_walk = starts_walk,
				     .is_source = perfmon_node(node)->source,
				     .site = graph ? &fake.sites[node] : NULL };

	fake.sites[node] = (struct perfmon_site){ node, graph, &fake.host_cycles[node] };
	perfmon_call_begin(&call);
	return call;
}

static inline struct perfmon_call enter_burst(uint32_t node)
{
	bool is_rx = perfmon_node(node)->source;
	struct perfmon_call call = { .kind = is_rx ? PERFMON_RX : PERFMON_TX,
				     .node = node,
				     .app = perfmon_node(node)->app,
				     .starts_walk = is_rx,
				     .is_source = is_rx };

	perfmon_call_begin(&call);
	return call;
}

static inline void burst(uint32_t node, uint64_t packets, uint64_t ticks)
{
	struct perfmon_call call = enter_burst(node);

	work(ticks);
	perfmon_call_end(&call, packets);
}

/* rte_graph adds to a node's total after our hook has returned. */
static inline void leave_node(struct perfmon_call *call, uint64_t packets, uint64_t entered)
{
	perfmon_call_end(call, packets);
	fake.host_cycles[call->node] += fake.now - entered;
}

static inline void call_node(uint32_t node, uint32_t graph, uint64_t packets, uint64_t ticks)
{
	uint64_t entered = fake.now;
	struct perfmon_call call = enter_node(node, graph, perfmon_node(node)->source);

	work(ticks);
	leave_node(&call, packets, entered);
}

/* A new worker, under `clocks` and the monitor. */
static inline void start_worker(void)
{
	static const struct perfmon_settings clocks = { "clocks", .type = "node" };
	/* The clock never runs back, because the engine remembers when it added hooks. */
	uint64_t now = fake.now + 1000ULL * MILLISECOND;
	struct perfmon_error err;

	perfmon_snapshot_free(&fake.result);
	perfmon_run_plan_free(&fake.plan);
	perfmon_target_destroy(fake.target);
	memset(&fake, 0, sizeof(fake));
	fake.now = fake.started = fake.next_look = now;
	fake.next_tick = fake.now + 10 * MILLISECOND;
	assert_int_equal(perfmon_run_plan_make(&fake.plan, &clocks, &err), 0);
	fake.monitor = (struct perfmon_subscription){ .plan = &fake.plan,
						      .stall_threshold = THRESHOLD,
						      .on_overrun = log_stall };
	perfmon_tracker_clear(0);
	fake.target = perfmon_targets[0] =
		perfmon_target_create(perfmon_threads, perfmon_tracker_get(0));
	assert_true(perfmon_target_grow(fake.target, 64, true));
	perfmon_target_set_limits(fake.target, THRESHOLD);
	fake.target->tracker->settings.may_read_usage = true;
	fake.target->tracker->settings.off_cpu_at = now;
	fake.target->probe.clock_rate = fake.plan.clock_rate;
	fake.target->probe.random = dice(UINT32_MAX);
	perfmon_threads[0].probe = &fake.target->probe;
	perfmon_self = perfmon_threads;
}

/* Makes the figures that `show perfmon statistics` would have. */
static inline const struct perfmon_view *finish(void)
{
	perfmon_target_drain(&fake.monitor, fake.target, false);
	perfmon_snapshot_free(&fake.result);
	assert_true(perfmon_copy_thread(&fake.monitor, 0, true, &fake.result));
	perfmon_snapshot_finish(&fake.result, &fake.plan, NULL);
	return fake.result.views;
}

static inline const struct perfmon_totals *row_of(uint32_t node)
{
	static const uint64_t zeros[64];

	return node < fake.result.views->row_count ? perfmon_view_row(fake.result.views, node)
						   : (const void *)zeros;
}

static inline double ticks_of(uint32_t node)
{
	return (double)perfmon_time_sums(row_of(node), fake.result.views->plan)->estimate;
}

static inline double cost_per_packet(uint32_t node)
{
	return ticks_of(node) / (double)row_of(node)->packets;
}

static inline size_t stalls_in(uint32_t node, enum perfmon_cause cause)
{
	size_t count = 0;

	for (size_t i = 0; i < fake.stall_count; i++)
		count += fake.stalls[i].node == node && fake.stalls[i].cause == cause;
	return count;
}
