/* The tracker and the engine's use of it, on a fake clock. The truth is what each script spends. */
#include "bundle/registry.h"
#include "fake_worker.h"

#include <perfmon/region.h>

#define EACH_SHAPE(shape) for (enum shape(shape) = 0; (shape) < SHAPES; (shape)++)

enum {
	BATCH = 32,
	/* Ticks for each packet. */
	RX_COST = 40,
	APP_COST = 100,
	TX_COST = 20,
	POLL_TICKS = 50,
	GRAPH_ID = 2
};

enum position {
	IN_RX,
	IN_APP,
	IN_TX,
	BETWEEN_WALKS,
	POSITIONS
};

/* What one walk does besides its usual work. */
struct extra {
	enum position position;
	uint64_t work, preempted, asleep;
};

static uint32_t rows[SHAPES][POSITIONS], second_rx, second_app, second_tx;
static uint64_t app_cost;

static void spend(enum position position, uint64_t usual, struct extra extra)
{
	work(usual);
	if (extra.position != position)
		return;
	work(extra.work);
	pass_as(extra.preempted, PERFMON_RUNNABLE);
	pass_as(extra.asleep, PERFMON_SLEEPING);
}

static void call_stage(enum shape shape, enum position position, uint64_t packets, uint64_t ticks,
		       struct extra extra)
{
	uint64_t entered = fake.now;
	uint32_t node = rows[shape][position];

	if (shape == LOOP && position == IN_APP) {
		spend(position, ticks, extra);
		return;
	}
	struct perfmon_call call =
		shape == LOOP ? enter_burst(node)
			      : enter_node(node, shape == GRAPH ? GRAPH_ID : 0, position == IN_RX);

	spend(position, ticks, extra);
	leave_node(&call, packets, entered);
}

static void walk(enum shape shape, uint64_t packets, struct extra extra)
{
	call_stage(shape, IN_RX, packets, packets ? packets * RX_COST : POLL_TICKS, extra);
	if (packets) {
		call_stage(shape, IN_APP, packets, packets * app_cost, extra);
		call_stage(shape, IN_TX, packets, packets * TX_COST, extra);
	}
	spend(BETWEEN_WALKS, 0, extra);
}

static void walk_for(uint64_t ticks, enum shape shape, uint64_t packets)
{
	for (uint64_t end = fake.now + ticks; fake.now < end;)
		walk(shape, packets, (struct extra){ 0 });
}

static void start(void)
{
	app_cost = APP_COST;
	start_worker();
}

static void start_warm(enum shape shape)
{
	start();
	walk_for(30 * MILLISECOND, shape, BATCH);
}

static void assert_usual_costs(enum shape shape)
{
	assert_near(cost_per_packet(rows[shape][IN_RX]), RX_COST, 0.3);
	assert_near(cost_per_packet(rows[shape][IN_APP]), app_cost, 0.3 + 0.001 * app_cost);
	assert_near(cost_per_packet(rows[shape][IN_TX]), TX_COST, 0.3);
}

/* The ticks that a row has beyond the usual cost of its packets. */
static double extra_ticks(enum shape shape, enum position position)
{
	static const double costs[] = { RX_COST, APP_COST, TX_COST };
	uint32_t node = rows[shape][position];

	return ticks_of(node) - costs[position] * (double)row_of(node)->packets;
}

TEST(counts_and_costs_are_exact_in_every_shape)
{
	EACH_SHAPE(shape)
	{
		start();
		for (int i = 0; i < 30000; i++)
			walk(shape, i % 3 ? 1 + i % BATCH : 0, (struct extra){ 0 });
		finish();
		assert_usual_costs(shape);
		assert_int_equal(row_of(rows[shape][IN_APP])->calls, 20000);
		assert_int_equal(row_of(rows[shape][IN_APP])->packets,
				 row_of(rows[shape][IN_TX])->packets);
		assert_int_equal(row_of(PERFMON_EMPTY_POLLS)->calls, 10000);
		assert_int_equal(fake.stall_count, 0);
	}
}

TEST(a_steady_worker_seldom_reads_the_clock_and_never_asks_the_kernel)
{
	EACH_SHAPE(shape)
	{
		start_warm(shape);
		fake.clock_reads = fake.kernel_calls = 0;
		walk_for(200 * MILLISECOND, shape, BATCH);
		/* One read ends each interval of 20 µs, and the samples take 0.1% of the time. */
		assert_in_range(fake.clock_reads, 8000,
				10000 + 200 * MILLISECOND / 1000 / FENCED_READ);
		assert_int_equal(fake.kernel_calls, 0);
	}
}

TEST(preemption_is_a_stall_and_no_cost)
{
	EACH_SHAPE(shape)
	{
		start_warm(shape);
		walk(shape, BATCH, (struct extra){ IN_APP, .preempted = 3 * MILLISECOND });
		walk_for(MILLISECOND, shape, BATCH);
		finish();
		assert_usual_costs(shape);
		assert_int_equal(fake.stall_count, 1);
		assert_int_equal(stalls_in(rows[shape][IN_APP], PERFMON_CAUSE_PREEMPTED), 1);
		assert_int_equal(perfmon_preempted_calls(perfmon_time_sums(
					 row_of(rows[shape][IN_APP]), fake.plan.cores)),
				 1);
	}
}

TEST(preemption_is_taken_out_of_a_timed_call_of_any_length)
{
	start();
	app_cost = 50000;
	fake.target->probe.clock_rate = perfmon_rate_of(1, 0);
	for (int i = 0; i < 200; i++)
		walk(LOOP, BATCH,
		     (struct extra){ IN_APP, .preempted = i % 2 ? 0 : (1 + i % 7) * THRESHOLD });
	walk(LOOP, 0, (struct extra){ 0 });
	finish();
	assert_usual_costs(LOOP);
}

TEST(preemption_inside_our_own_code_is_a_stall_too)
{
	start_warm(LOOP);
	perfmon_target_want(fake.target, perfmon_stage_of(perfmon_own_tracker, rows[LOOP][IN_RX]),
			    1);
	struct perfmon_call call = enter_burst(rows[LOOP][IN_RX]);

	perfmon_stop_clock(call.tracker);
	perfmon_probe_leave(&call, BATCH);
	pass_as(MILLISECOND, PERFMON_RUNNABLE);
	perfmon_start_clock(call.tracker);
	burst(rows[LOOP][IN_TX], BATCH, BATCH * TX_COST);
	walk_for(MILLISECOND, LOOP, BATCH);
	finish();
	assert_int_equal(stalls_in(rows[LOOP][IN_APP], PERFMON_CAUSE_PREEMPTED), 1);
}

TEST(a_rare_long_batch_is_in_its_row_and_in_max)
{
	EACH_SHAPE(shape)
	{
		for (enum position position = IN_RX; position <= IN_TX; position++) {
			start_warm(shape);
			walk(shape, BATCH, (struct extra){ position, .work = 5 * MILLISECOND });
			walk_for(MILLISECOND, shape, BATCH);
			finish();
			assert_near(extra_ticks(shape, position), 5 * MILLISECOND,
				    20 * MICROSECOND);
			assert_near(row_of(rows[shape][position])->longest, 5 * MILLISECOND,
				    5 * MICROSECOND);
			assert_int_equal(fake.stall_count, 1);
			assert_int_equal(stalls_in(rows[shape][position], PERFMON_CAUSE_RUNNING),
					 1);
		}
	}
}

TEST(long_batches_that_the_watchdog_mostly_misses_are_in_their_row)
{
	EACH_SHAPE(shape)
	{
		start_warm(shape);
		for (int i = 0; i < 1000; i++) {
			walk(shape, BATCH, (struct extra){ IN_APP, .work = 200 * MICROSECOND });
			walk_for(MILLISECOND / 2 + dice(MILLISECOND), shape, BATCH);
		}
		finish();
		assert_near(extra_ticks(shape, IN_APP) / MICROSECOND / 1000, 200,
			    shape == GRAPH ? 1 : 20);
		assert_int_equal(fake.stall_count, 1000);
	}
}

TEST(housekeeping_between_walks_is_no_rows_cost_whether_timed_or_not)
{
	EACH_SHAPE(shape)
	{
		for (uint32_t every = 0; every <= 1; every++) {
			start_warm(shape);
			fake.target->probe.clock_rate = perfmon_rate_of(every, every ? 0 : 0.1);
			walk_for(20 * MILLISECOND, shape, BATCH);
			walk(shape, BATCH,
			     (struct extra){ BETWEEN_WALKS, .work = 5 * MILLISECOND });
			walk_for(MILLISECOND, shape, BATCH);
			finish();
			assert_usual_costs(shape);
			assert_int_equal(stalls_in(PERFMON_OUTSIDE, PERFMON_CAUSE_RUNNING), 1);
		}
	}
}

TEST(a_long_batch_between_two_tx_bursts_is_the_apps)
{
	start();
	for (int i = 0; i < 20000; i++) {
		walk(LOOP, BATCH,
		     (struct extra){ BETWEEN_WALKS, i == 15001 ? 5 * MILLISECOND : 0 });
		burst(second_tx, 1, TX_COST);
	}
	finish();
	assert_int_equal(stalls_in(rows[LOOP][IN_APP], PERFMON_CAUSE_RUNNING), 1);
}

static void gather(uint64_t first, uint64_t second)
{
	burst(rows[LOOP][IN_RX], first, POLL_TICKS);
	burst(second_rx, second, POLL_TICKS);
	work(300 * (first + second));
	if (first + second)
		burst(rows[LOOP][IN_TX], first + second, 100);
}

TEST(a_loop_that_gathers_shares_its_work_among_the_queues)
{
	for (uint64_t second = 0; second <= BATCH; second += 8) {
		start();
		for (int i = 0; i < 20000; i++)
			gather(i % 5 ? BATCH : 0, second);
		finish();
		assert_near(cost_per_packet(rows[LOOP][IN_APP]), 300, 1);
		if (second)
			assert_near(cost_per_packet(second_app), 300, 1);
		assert_int_equal(fake.stall_count, 0);
	}
}

TEST(a_long_batch_of_a_loop_that_gathers_is_in_its_row)
{
	start();
	for (int i = 0; i < 20000; i++) {
		burst(rows[LOOP][IN_RX], BATCH, POLL_TICKS);
		burst(second_rx, 0, POLL_TICKS);
		work(i == 15001 ? 5 * MILLISECOND : 300 * BATCH);
		burst(rows[LOOP][IN_TX], BATCH, 100);
	}
	finish();
	assert_int_equal(stalls_in(rows[LOOP][IN_APP], PERFMON_CAUSE_RUNNING), 1);
}

TEST(a_stall_in_a_timed_poll_of_a_loop_that_gathers_counts_once)
{
	start();
	for (int i = 0; i < 10000; i++)
		gather(BATCH, BATCH);
	perfmon_target_want(fake.target, perfmon_stage_of(perfmon_own_tracker, second_rx), 1);
	burst(rows[LOOP][IN_RX], BATCH, POLL_TICKS);
	burst(second_rx, BATCH, 5 * MILLISECOND);
	burst(rows[LOOP][IN_TX], BATCH, 100);
	gather(BATCH, BATCH);
	finish();
	assert_int_equal(stalls_in(second_rx, PERFMON_CAUSE_RUNNING), 1);
	assert_int_equal(fake.stall_count, 1);
}

TEST(a_thread_that_only_sends_after_its_last_poll_is_still_watched_and_cheap)
{
	for (int walks = 1; walks <= 30000; walks *= 30000) {
		start();
		for (int i = 0; i < walks; i++)
			walk(LOOP, BATCH, (struct extra){ 0 });
		for (int i = 0; i < 500000; i++)
			burst(rows[LOOP][IN_TX], BATCH,
			      i == 499000 ? 2 * MILLISECOND : BATCH * TX_COST);
		finish();
		assert_int_equal(stalls_in(rows[LOOP][IN_TX], PERFMON_CAUSE_RUNNING), 1);
		assert_true(fake.clock_reads < 100000);
	}
}

TEST(a_region_that_was_open_when_regions_were_switched_off_is_dropped)
{
	struct perfmon_region region = { (uint32_t)perfmon_node_get("open", PERFMON_ROW_REGION,
								    NULL) };

	start_warm(GRAPH);
	perfmon_switch_regions(true);
	perfmon_region_enter(&region);
	perfmon_switch_regions(false);
	work(MILLISECOND);
	perfmon_switch_regions(true);
	perfmon_region_leave(&region, 1);
	perfmon_switch_regions(false);
	finish();
	assert_int_equal(row_of(region.node)->calls, 0);
}

TEST(the_time_until_a_port_is_hooked_is_a_stall_only_of_a_worker_that_does_not_poll_it)
{
	for (uint64_t later = 0; later <= 50 * MILLISECOND; later += 50 * MILLISECOND) {
		start_warm(LOOP);
		work(15 * MILLISECOND);
		perfmon_hooks_will_be_added(false);
		work(MICROSECOND + later);
		walk_for(MILLISECOND, LOOP, BATCH);
		finish();
		assert_int_equal(fake.stall_count, later > 0);
	}
}

TEST(a_loop_that_stops_polling_its_first_queue_is_still_watched)
{
	start();
	for (int i = 0; i < 5000; i++)
		gather(BATCH, BATCH);
	for (int i = 0; i < 20000; i++) {
		burst(second_rx, BATCH, POLL_TICKS);
		work(i == 19000 ? 5 * MILLISECOND : 300 * BATCH);
	}
	finish();
	assert_int_equal(stalls_in(second_app, PERFMON_CAUSE_RUNNING), 1);
}

TEST(queues_that_are_worked_on_in_turn_keep_their_own_costs_without_any_tx)
{
	start();
	for (int i = 0; i < 20000; i++) {
		burst(rows[LOOP][IN_RX], BATCH, POLL_TICKS);
		work(100 * BATCH);
		burst(second_rx, BATCH, POLL_TICKS);
		work(300 * BATCH);
	}
	finish();
	assert_near(cost_per_packet(rows[LOOP][IN_APP]), 100, 0.1);
	assert_near(cost_per_packet(second_app), 300, 0.1);
}

TEST(the_steps_between_empty_polls_are_no_cost_of_a_light_batch)
{
	start();
	for (int i = 0; i < 2000; i++) {
		burst(rows[LOOP][IN_RX], 1, POLL_TICKS);
		work(100);
		for (int poll = 0; poll < 50; poll++, work(20))
			burst(second_rx, 0, POLL_TICKS);
	}
	finish();
	assert_near(cost_per_packet(rows[LOOP][IN_APP]), 100, 1);
}

TEST(a_graph_inside_a_node_is_not_that_nodes_cost_but_a_region_is)
{
	struct perfmon_region region = { (uint32_t)perfmon_node_get("region", PERFMON_ROW_REGION,
								    NULL) };
	uint32_t outer = rows[GRAPH][IN_RX], inner = rows[GRAPH][IN_APP];

	start();
	for (int i = 0; i < 10000; i++) {
		uint64_t entered = fake.now;
		struct perfmon_call call = enter_node(outer, GRAPH_ID, true);

		work(1000);
		call_node(inner, GRAPH_ID + 1, 1, 3000);
		perfmon_region_enter_on(&region);
		work(500);
		pass_as(i == 9000 ? MILLISECOND : 0, PERFMON_RUNNABLE);
		perfmon_region_leave_on(&region, 1ULL << 40);
		leave_node(&call, 1, entered);
	}
	finish();
	assert_near(cost_per_packet(outer), 1500, 1);
	assert_near(cost_per_packet(inner), 3000, 1);
	assert_near(ticks_of(region.node) / 10000, 500, 1);
	assert_int_equal(row_of(region.node)->packets, 10000ULL << 40);
	assert_int_equal(stalls_in(outer, PERFMON_CAUSE_PREEMPTED), 1);
	assert_int_equal(fake.stall_count, 1);
}

TEST(one_thread_may_walk_a_graph_and_poll_a_port)
{
	start();
	for (int i = 0; i < 20000; i++) {
		walk(GRAPH, BATCH, (struct extra){ 0 });
		walk(LOOP, BATCH, (struct extra){ 0 });
	}
	finish();
	assert_usual_costs(GRAPH);
	assert_usual_costs(LOOP);
}

TEST(a_generator_has_the_work_between_its_bursts_in_an_app_row)
{
	start();
	for (int i = 0; i < 200000; i++) {
		burst(rows[LOOP][IN_TX], BATCH, BATCH * TX_COST);
		work(i == 150000 ? 5 * MILLISECOND : BATCH * APP_COST);
	}
	assert_int_equal(finish()->brought_in.packets, 200000 * BATCH);
	assert_int_equal(row_of(rows[LOOP][IN_APP])->calls, 200000);
	assert_near(cost_per_packet(rows[LOOP][IN_APP]), APP_COST, 0.1);
	assert_int_equal(fake.stall_count, 0);
}

TEST(idle_sleeps_are_no_stalls_and_hide_none)
{
	EACH_SHAPE(shape)
	{
		start();
		for (int i = 0; i < 300; i++) {
			walk(shape, 0, (struct extra){ BETWEEN_WALKS, .asleep = MILLISECOND });
			walk(shape, 4,
			     (struct extra){ IN_APP, .asleep = i == 200 ? MILLISECOND / 5 : 0 });
		}
		finish();
		assert_usual_costs(shape);
		assert_int_equal(fake.stall_count, 1);
		assert_int_equal(stalls_in(rows[shape][IN_APP], PERFMON_CAUSE_BLOCKED), 1);
	}
}

TEST(a_stage_that_is_always_slow_is_no_stall_at_any_load)
{
	EACH_SHAPE(shape)
	{
		for (uint64_t cost = 1000; cost < 300000; cost *= 4) {
			start();
			app_cost = cost;
			for (int step = 0; step < 4; step++)
				walk_for(50 * MILLISECOND, shape, step % 2 ? BATCH : 1);
			walk(shape, 0, (struct extra){ 0 });
			finish();
			assert_near(cost_per_packet(rows[shape][IN_APP]), cost, 0.02 * cost);
			assert_int_equal(fake.stall_count, 0);
		}
	}
}

TEST(a_pause_after_each_empty_poll_is_no_stall)
{
	EACH_SHAPE(shape)
	{
		start();
		for (int i = 0; i < 1000; i++)
			walk(shape, i % 8 ? BATCH : 0,
			     (struct extra){ BETWEEN_WALKS, i % 8 ? 0 : 300 * MICROSECOND });
		finish();
		assert_int_equal(fake.stall_count, 0);
	}
}

TEST(a_node_that_only_does_housekeeping_has_a_time_and_is_a_stall)
{
	uint32_t sweep = add_node("sweep", false);

	for (uint32_t graph = 0; graph <= GRAPH_ID; graph += GRAPH_ID) {
		start();
		for (int i = 0; i < 5; i++) {
			walk_for(100 * MILLISECOND, graph ? GRAPH : BARE_NODES, BATCH);
			call_node(sweep, graph, 1, MILLISECOND / 2);
		}
		finish();
		assert_near(cost_per_packet(sweep), MILLISECOND / 2.0, 1);
		assert_int_equal(fake.stall_count, 5);
	}
}

TEST(the_large_batch_after_an_overrun_is_a_sample)
{
	start_warm(GRAPH);
	walk(GRAPH, BATCH, (struct extra){ IN_APP, .preempted = THRESHOLD });
	walk(GRAPH, 256, (struct extra){ 0 });
	assert_int_equal(finish()->polling.largest, 256);
}

TEST(rows_do_not_exceed_the_time_when_samples_are_slower_than_other_calls)
{
	start();
	for (int i = 0; i < 100000; i++) {
		burst(rows[LOOP][IN_RX], BATCH, BATCH * RX_COST);
		work(perfmon_own_tracker->clock_runs ? 200 : 100);
		burst(rows[LOOP][IN_TX], BATCH, BATCH * TX_COST);
	}
	finish();
	assert_near(cost_per_packet(rows[LOOP][IN_RX]), RX_COST, 1);
	assert_near(BATCH * cost_per_packet(rows[LOOP][IN_APP]), 100, 45);
	assert_near(ticks_of(rows[LOOP][IN_RX]) + ticks_of(rows[LOOP][IN_APP]) +
			    ticks_of(rows[LOOP][IN_TX]),
		    fake.now - fake.started, 0.005 * (fake.now - fake.started));
}

TEST(light_traffic_has_a_time)
{
	start();
	for (int i = 0; i < 5; i++) {
		walk_for(20 * MILLISECOND, LOOP, 0);
		walk(LOOP, 1, (struct extra){ 0 });
	}
	walk(LOOP, 0, (struct extra){ 0 });
	finish();
	assert_usual_costs(LOOP);
	assert_true(ticks_of(PERFMON_TIMING) < 0.01 * ticks_of(PERFMON_EMPTY_POLLS));
}

TEST(totals_that_the_dataplane_clears_make_no_long_call)
{
	start();
	for (int i = 0; i < 100; i++) {
		walk_for(MILLISECOND, GRAPH, BATCH);
		uint64_t entered = fake.now;
		struct perfmon_call call = enter_node(rows[GRAPH][IN_RX], GRAPH_ID, true);

		/* Another thread may do it just before rte_graph adds to the total. */
		work(BATCH * RX_COST);
		perfmon_call_end(&call, BATCH);
		memset(fake.host_cycles, 0, sizeof(fake.host_cycles));
		fake.host_cycles[call.node] = i % 2 ? fake.now - entered : 0;
	}
	finish();
	assert_usual_costs(GRAPH);
	assert_int_equal(fake.stall_count, 0);
}

TEST(the_time_until_a_new_graph_is_hooked_is_no_stall)
{
	for (uint32_t next_graph = GRAPH_ID; next_graph <= GRAPH_ID + 1; next_graph++) {
		start_warm(GRAPH);
		work(15 * MILLISECOND);
		perfmon_hooks_will_be_added(true);
		work(MICROSECOND);
		call_node(rows[GRAPH][IN_RX], next_graph, BATCH, BATCH * RX_COST);
		finish();
		/* A worker that stayed in its graph did stall, while another's was hooked. */
		assert_int_equal(fake.stall_count, next_graph == GRAPH_ID);
	}
}

TEST(a_flood_of_overruns_leaves_room_for_a_long_one_and_the_rest_are_counted)
{
	start_warm(GRAPH);
	fake.engine_is_late = true;
	for (int i = 0; i < 2 * PERFMON_OVERRUN_RECORDS; i++) {
		walk(GRAPH, BATCH, (struct extra){ IN_APP, .work = 2 * THRESHOLD });
		walk_for(50 * MICROSECOND, GRAPH, BATCH);
	}
	walk(GRAPH, BATCH, (struct extra){ IN_TX, .work = 5 * MILLISECOND });
	walk_for(MILLISECOND, GRAPH, BATCH);
	finish();
	assert_int_equal(stalls_in(rows[GRAPH][IN_TX], PERFMON_CAUSE_RUNNING), 1);
	assert_int_equal(fake.stall_count + fake.monitor.lost_stalls,
			 2 * PERFMON_OVERRUN_RECORDS + 1);
}

TEST(fractions_of_the_reads_overhead_are_not_lost)
{
	struct perfmon_tracker tracker = { .overhead_x256 = 64, .settings.margin = MILLISECOND };
	struct perfmon_probe probe = { &tracker };
	int64_t sum = 0;

	for (int i = 0; i < 1000; i++) {
		tracker.clock_started = tracker.clock_stopped++;
		sum += perfmon_end_segment(&probe);
	}
	assert_int_equal(sum, 750);
}

TEST(counts_pass_the_limits_of_a_bank)
{
	start();
	for (int i = 0; i < 1000; i++)
		call_node(rows[GRAPH][IN_RX], GRAPH_ID, 1ULL << 30, MILLISECOND);
	finish();
	assert_int_equal(row_of(rows[GRAPH][IN_RX])->calls, 1000);
	assert_int_equal(row_of(rows[GRAPH][IN_RX])->packets, 1000ULL << 30);
}

TEST(one_walk_in_every_n_is_drawn)
{
	uint64_t random = 1;

	for (uint32_t every = 1; every < 100000; every = 3 * every + 1) {
		struct perfmon_sampler sampler = { .every = every };

		for (int i = 0; i < 100000; i++)
			perfmon_sampler_skip(&sampler, sampler.next_walk + 1, &random);
		assert_near(sampler.next_walk / 100000.0, every, 0.015 * every);
	}
}

struct truth {
	double ticks[POSITIONS];
	size_t stalls[POSITIONS];
};

/* Random batches, with a long call or a preemption of 2 to 20 ms now and then. */
static struct truth run_random_program(enum shape shape)
{
	uint32_t empty_in_8 = dice(8), largest = 1 + dice(BATCH);
	struct truth truth = { 0 };

	start();
	app_cost = 20 + dice(2000);
	for (int phase = 0; phase < 12; phase++) {
		struct extra extra = { dice(POSITIONS) };

		for (uint64_t end = fake.now + 25 * MILLISECOND; fake.now < end;)
			walk(shape, dice(8) < empty_in_8 ? 0 : 1 + dice(largest),
			     (struct extra){ 0 });
		*(dice(2) ? &extra.work : &extra.preempted) = (2 + dice(19)) * MILLISECOND;
		walk(shape, largest, extra);
		truth.ticks[extra.position] += (double)extra.work;
		truth.stalls[extra.position]++;
	}
	walk_for(MILLISECOND, shape, largest);
	finish();
	truth.ticks[IN_RX] += RX_COST * (double)row_of(rows[shape][IN_RX])->packets;
	truth.ticks[IN_APP] += (double)(app_cost * row_of(rows[shape][IN_RX])->packets);
	truth.ticks[IN_TX] += TX_COST * (double)row_of(rows[shape][IN_RX])->packets;
	return truth;
}

TEST(in_random_programs_the_rows_add_up_and_no_long_call_is_lost)
{
	for (int program = 0; program < 30; program++) {
		enum shape shape = program % SHAPES;
		struct truth truth = run_random_program(shape);
		double all_rows = 0;

		for (enum position position = 0; position < POSITIONS; position++) {
			uint32_t node = rows[shape][position];

			assert_int_equal(stalls_in(node, PERFMON_CAUSE_RUNNING) +
						 stalls_in(node, PERFMON_CAUSE_PREEMPTED),
					 truth.stalls[position]);
			if (position != BETWEEN_WALKS)
				assert_near(ticks_of(node), truth.ticks[position],
					    0.01 * truth.ticks[position]);
		}
		for (uint32_t node = 0; node < fake.result.views->row_count; node++)
			all_rows += ticks_of(node);
		assert_near(all_rows, fake.now - fake.started, MICROSECOND);
		assert_int_equal(fake.stall_count, 12);
	}
}

static void name_rows(void)
{
	rows[GRAPH][IN_RX] = rows[BARE_NODES][IN_RX] = add_node("rx", true);
	rows[GRAPH][IN_APP] = rows[BARE_NODES][IN_APP] = add_node("work", false);
	rows[GRAPH][IN_TX] = rows[BARE_NODES][IN_TX] = add_node("tx", false);
	rows[LOOP][IN_RX] = add_queue("rx-0", true, "app-0");
	rows[LOOP][IN_APP] = perfmon_node(rows[LOOP][IN_RX])->app;
	rows[LOOP][IN_TX] = add_queue("tx-0", false, "app-0");
	second_rx = add_queue("rx-1", true, "app-1");
	second_app = perfmon_node(second_rx)->app;
	second_tx = add_queue("tx-1", false, "app-1");
	EACH_SHAPE(shape)
	rows[shape][BETWEEN_WALKS] = PERFMON_OUTSIDE;
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(counts_and_costs_are_exact_in_every_shape),
		cmocka_unit_test(a_steady_worker_seldom_reads_the_clock_and_never_asks_the_kernel),
		cmocka_unit_test(preemption_is_a_stall_and_no_cost),
		cmocka_unit_test(preemption_is_taken_out_of_a_timed_call_of_any_length),
		cmocka_unit_test(preemption_inside_our_own_code_is_a_stall_too),
		cmocka_unit_test(a_rare_long_batch_is_in_its_row_and_in_max),
		cmocka_unit_test(long_batches_that_the_watchdog_mostly_misses_are_in_their_row),
		cmocka_unit_test(housekeeping_between_walks_is_no_rows_cost_whether_timed_or_not),
		cmocka_unit_test(a_long_batch_between_two_tx_bursts_is_the_apps),
		cmocka_unit_test(a_loop_that_gathers_shares_its_work_among_the_queues),
		cmocka_unit_test(a_long_batch_of_a_loop_that_gathers_is_in_its_row),
		cmocka_unit_test(a_stall_in_a_timed_poll_of_a_loop_that_gathers_counts_once),
		cmocka_unit_test(
			a_thread_that_only_sends_after_its_last_poll_is_still_watched_and_cheap),
		cmocka_unit_test(a_region_that_was_open_when_regions_were_switched_off_is_dropped),
		cmocka_unit_test(
			the_time_until_a_port_is_hooked_is_a_stall_only_of_a_worker_that_does_not_poll_it),
		cmocka_unit_test(a_loop_that_stops_polling_its_first_queue_is_still_watched),
		cmocka_unit_test(
			queues_that_are_worked_on_in_turn_keep_their_own_costs_without_any_tx),
		cmocka_unit_test(the_steps_between_empty_polls_are_no_cost_of_a_light_batch),
		cmocka_unit_test(a_graph_inside_a_node_is_not_that_nodes_cost_but_a_region_is),
		cmocka_unit_test(one_thread_may_walk_a_graph_and_poll_a_port),
		cmocka_unit_test(a_generator_has_the_work_between_its_bursts_in_an_app_row),
		cmocka_unit_test(idle_sleeps_are_no_stalls_and_hide_none),
		cmocka_unit_test(a_stage_that_is_always_slow_is_no_stall_at_any_load),
		cmocka_unit_test(a_pause_after_each_empty_poll_is_no_stall),
		cmocka_unit_test(a_node_that_only_does_housekeeping_has_a_time_and_is_a_stall),
		cmocka_unit_test(the_large_batch_after_an_overrun_is_a_sample),
		cmocka_unit_test(
			rows_do_not_exceed_the_time_when_samples_are_slower_than_other_calls),
		cmocka_unit_test(light_traffic_has_a_time),
		cmocka_unit_test(totals_that_the_dataplane_clears_make_no_long_call),
		cmocka_unit_test(the_time_until_a_new_graph_is_hooked_is_no_stall),
		cmocka_unit_test(
			a_flood_of_overruns_leaves_room_for_a_long_one_and_the_rest_are_counted),
		cmocka_unit_test(fractions_of_the_reads_overhead_are_not_lost),
		cmocka_unit_test(counts_pass_the_limits_of_a_bank),
		cmocka_unit_test(one_walk_in_every_n_is_drawn),
		cmocka_unit_test(in_random_programs_the_rows_add_up_and_no_long_call_is_lost),
	};

	if (perfmon_registry_init(&(struct perfmon_error){ 0 }))
		return EXIT_FAILURE;
	name_rows();
	return cmocka_run_group_tests(tests, NULL, NULL);
}
