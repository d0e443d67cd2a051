/* The tracker's counts and costs, on a fake clock. The truth is what each script spends. */
#include "fake_program.h"

#include <perfmon/region.h>

TEST(counts_and_costs_are_exact_in_every_shape)
{
	EACH_SHAPE(shape) {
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
	EACH_SHAPE(shape) {
		start_warm(shape);
		fake.clock_reads = fake.kernel_calls = 0;
		walk_for(200 * MILLISECOND, shape, BATCH);
		/* One read ends each interval of 20 µs, and the samples take 0.1% of the time. */
		assert_in_range(fake.clock_reads, 8000,
				10000 + 200 * MILLISECOND / 1000 / FENCED_READ);
		assert_int_equal(fake.kernel_calls, 0);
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
		pass_as(i == 9000 ? 2 * MILLISECOND : 0, PERFMON_RUNNABLE);
		perfmon_region_leave_on(&region, 1ULL << 40);
		leave_node(&call, 1, entered);
	}
	finish();
	assert_near(cost_per_packet(outer), 1500, 2);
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
	/* The overhead of the reads is subtracted in whole ticks. */
	assert_near(cost_per_packet(rows[LOOP][IN_RX]), RX_COST, 1);
	assert_near(cost_per_packet(rows[LOOP][IN_APP]), APP_COST, 1);
	assert_near(cost_per_packet(rows[LOOP][IN_TX]), TX_COST, 1);
	assert_true(ticks_of(PERFMON_TIMING) < 0.01 * ticks_of(PERFMON_EMPTY_POLLS));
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

TEST(a_large_batch_in_light_traffic_is_a_sample)
{
	EACH_SHAPE(shape) {
		start();
		walk_for(95 * MILLISECOND, shape, 1);
		walk(shape, 8 * BATCH, (struct extra){ 0 });
		walk_for(MICROSECOND, shape, 1);
		finish();
		assert_near(row_of(rows[shape][IN_APP])->longest, 8 * BATCH * APP_COST, 1);
		assert_near(row_of(rows[shape][IN_TX])->longest, 8 * BATCH * TX_COST, 1);
	}
}

TEST(batches_that_are_timed_for_their_size_do_not_bias_the_cost)
{
	enum {
		CALL_TICKS = 500,
		BATCHES = 40000
	};
	uint64_t packets_in_all = 0;

	start();
	/* The few batches that would be drawn weigh so much that they would only add noise. */
	fake.target->probe.clock_rate = perfmon_rate_of(1000000000, 0);
	for (int i = 0; i < BATCHES; i++) {
		uint64_t packets = dice(20) ? 1 : BATCH;

		burst(rows[LOOP][IN_RX], packets, POLL_TICKS);
		work(CALL_TICKS + 10 * packets);
		burst(rows[LOOP][IN_TX], packets, TX_COST);
		for (int poll = 0; poll < 100; poll++)
			burst(rows[LOOP][IN_RX], 0, 5 * MICROSECOND);
		packets_in_all += packets;
	}
	finish();
	double truth = 10 + (double)CALL_TICKS * BATCHES / (double)packets_in_all;

	assert_near(cost_per_packet(rows[LOOP][IN_APP]), truth, 0.05 * truth);
}

TEST(a_large_batch_is_a_sample_when_the_worker_reads_new_settings_at_it)
{
	start();
	/* Nothing else may time that walk: no draw, no wanted stage and no earlier batch. */
	fake.target->probe.clock_rate = perfmon_rate_of(1000000000, 0);
	walk_for(95 * MILLISECOND, LOOP, 1);
	fake.engine_is_late = true;
	walk_for(MILLISECOND, LOOP, 1);
	perfmon_own_tracker->walks_to_time = 0;
	perfmon_target_next_generation(fake.target);
	perfmon_own_tracker->credit = 0;
	walk(LOOP, 8 * BATCH, (struct extra){ 0 });
	walk(LOOP, 1, (struct extra){ 0 });
	finish();
	assert_near(row_of(rows[LOOP][IN_APP])->longest, 8 * BATCH * APP_COST, 1);
}

TEST(the_walk_after_a_large_batch_is_a_sample_though_another_source_is_empty)
{
	uint32_t first = rows[GRAPH][IN_RX], second = add_node("second", true);

	start();
	for (uint64_t i = 0; i < 100002; i++) {
		uint64_t packets = i < 100000 ? 1 : 200 - (i & 1);

		call_node(first, GRAPH_ID, packets, packets * RX_COST);
		uint64_t entered = fake.now;
		struct perfmon_call call = enter_node(second, GRAPH_ID, false);

		leave_node(&call, 0, entered);
	}
	finish();
	assert_near(row_of(first)->longest, 199 * RX_COST, 1);
}

TEST(a_large_batch_is_a_sample_again_once_an_earlier_one_is_old)
{
	start_warm(LOOP);
	walk_for(95 * MILLISECOND, LOOP, 1);
	app_cost = 2 * APP_COST;
	walk(LOOP, BATCH, (struct extra){ 0 });
	walk(LOOP, 1, (struct extra){ 0 });
	finish();
	assert_near(row_of(rows[LOOP][IN_APP])->longest, BATCH * app_cost, 1);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(counts_and_costs_are_exact_in_every_shape),
		cmocka_unit_test(a_steady_worker_seldom_reads_the_clock_and_never_asks_the_kernel),
		cmocka_unit_test(a_region_that_was_open_when_regions_were_switched_off_is_dropped),
		cmocka_unit_test(a_graph_inside_a_node_is_not_that_nodes_cost_but_a_region_is),
		cmocka_unit_test(one_thread_may_walk_a_graph_and_poll_a_port),
		cmocka_unit_test(the_large_batch_after_an_overrun_is_a_sample),
		cmocka_unit_test(
			rows_do_not_exceed_the_time_when_samples_are_slower_than_other_calls),
		cmocka_unit_test(light_traffic_has_a_time),
		cmocka_unit_test(fractions_of_the_reads_overhead_are_not_lost),
		cmocka_unit_test(counts_pass_the_limits_of_a_bank),
		cmocka_unit_test(one_walk_in_every_n_is_drawn),
		cmocka_unit_test(in_random_programs_the_rows_add_up_and_no_long_call_is_lost),
		cmocka_unit_test(a_large_batch_in_light_traffic_is_a_sample),
		cmocka_unit_test(batches_that_are_timed_for_their_size_do_not_bias_the_cost),
		cmocka_unit_test(
			a_large_batch_is_a_sample_when_the_worker_reads_new_settings_at_it),
		cmocka_unit_test(
			the_walk_after_a_large_batch_is_a_sample_though_another_source_is_empty),
		cmocka_unit_test(a_large_batch_is_a_sample_again_once_an_earlier_one_is_old),
	};

	return cmocka_run_group_tests(tests, set_up_rows, NULL);
}
