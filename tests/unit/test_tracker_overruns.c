/* Long calls, preemptions and sleeps, on a fake clock: which row has them, and which are stalls. */
#include "fake_program.h"

TEST(preemption_is_a_stall_and_no_cost)
{
	EACH_SHAPE(shape) {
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

/* A millisecond passes while our own code ends a timed rx burst. */
static void stall_in_rx_hook(enum perfmon_task_state activity)
{
	start_warm(LOOP);
	perfmon_target_want(fake.target, perfmon_stage_of(perfmon_own_tracker, rows[LOOP][IN_RX]),
			    1);
	struct perfmon_call call = enter_burst(rows[LOOP][IN_RX]);

	perfmon_stop_clock(call.tracker);
	perfmon_probe_leave(&call, BATCH);
	pass_as(MILLISECOND, activity);
	perfmon_start_clock(call.tracker);
}

TEST(preemption_inside_our_own_code_is_a_stall_too)
{
	stall_in_rx_hook(PERFMON_RUNNABLE);
	burst(rows[LOOP][IN_TX], BATCH, BATCH * TX_COST);
	walk_for(MILLISECOND, LOOP, BATCH);
	finish();
	assert_int_equal(stalls_in(rows[LOOP][IN_APP], PERFMON_CAUSE_PREEMPTED), 1);
}

TEST(a_rare_long_batch_is_in_its_row_and_in_max)
{
	EACH_SHAPE(shape) {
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
	EACH_SHAPE(shape) {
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
	EACH_SHAPE(shape) {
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

TEST(idle_sleeps_are_no_stalls_and_hide_none)
{
	EACH_SHAPE(shape) {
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
	EACH_SHAPE(shape) {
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
	EACH_SHAPE(shape) {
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

TEST(time_off_the_cpu_before_the_first_call_is_not_taken_from_it)
{
	EACH_SHAPE(shape) {
		start();
		pass_as(50 * MILLISECOND, PERFMON_SLEEPING);
		walk(shape, BATCH, (struct extra){ IN_APP, .work = 20 * MILLISECOND });
		walk(shape, 0, (struct extra){ 0 });
		finish();
		assert_near(row_of(rows[shape][IN_APP])->longest, 20 * MILLISECOND,
			    5 * MICROSECOND);
	}
}

TEST(a_long_call_of_a_node_whose_hook_began_the_interval_is_that_nodes)
{
	start_warm(GRAPH);
	call_node(rows[GRAPH][IN_RX], GRAPH_ID, BATCH, BATCH * RX_COST);
	uint64_t entered = fake.now;

	/* rte_graph's total then has a little more than the interval. */
	work(MICROSECOND);
	perfmon_own_tracker->spent = perfmon_own_tracker->credit;
	struct perfmon_call call = enter_node(rows[GRAPH][IN_APP], GRAPH_ID, false);

	work(5 * MILLISECOND);
	leave_node(&call, BATCH, entered);
	walk_for(MILLISECOND, GRAPH, BATCH);
	finish();
	assert_int_equal(stalls_in(rows[GRAPH][IN_APP], PERFMON_CAUSE_RUNNING), 1);
}

TEST(the_usual_time_of_a_large_rx_burst_is_no_stall)
{
	start();
	for (int i = 0; i < 3000; i++) {
		uint64_t packets = i % 500 == 499 ? 2 * BATCH : 1;

		burst(rows[LOOP][IN_RX], packets, packets * 3 * MICROSECOND);
		burst(rows[LOOP][IN_TX], packets, TX_COST);
		walk_for(50 * MICROSECOND, LOOP, 0);
	}
	finish();
	assert_int_equal(fake.stall_count, 0);
}

TEST(an_interrupt_inside_our_own_code_is_a_stall_too)
{
	stall_in_rx_hook(PERFMON_ON_A_CPU);
	walk_for(MILLISECOND, LOOP, BATCH);
	finish();
	assert_int_equal(fake.stall_count, 1);
}

TEST(a_slow_graph_inside_a_node_is_no_long_call_of_that_node)
{
	uint32_t outer = rows[GRAPH][IN_RX], inner = rows[GRAPH][IN_APP];

	start();
	for (int i = 0; i < 2000; i++) {
		uint64_t entered = fake.now;
		struct perfmon_call call = enter_node(outer, GRAPH_ID, true);

		work(1000);
		call_node(inner, GRAPH_ID + 1, 1, 200 * MICROSECOND);
		leave_node(&call, 1, entered);
	}
	finish();
	assert_near(cost_per_packet(outer), 1000, 10);
	assert_int_equal(fake.stall_count, 0);
}

TEST(frequent_stalls_do_not_become_usual_while_no_walk_is_drawn)
{
	start_warm(GRAPH);
	fake.target->probe.clock_rate = perfmon_rate_of(1000000000, 0);
	for (int i = 0; i < 500; i++) {
		walk(GRAPH, BATCH, (struct extra){ IN_APP, .work = 150 * MICROSECOND });
		walk_for(250 * MICROSECOND, GRAPH, BATCH);
	}
	finish();
	assert_int_equal(fake.stall_count, 500);
}

TEST(a_stall_just_before_a_large_batch_is_not_lost)
{
	EACH_SHAPE(shape) {
		start();
		walk_for(95 * MILLISECOND, shape, 1);
		walk(shape, 8 * BATCH, (struct extra){ IN_RX, .preempted = 3 * MILLISECOND });
		walk_for(MILLISECOND, shape, 1);
		finish();
		assert_int_equal(stalls_in(rows[shape][IN_RX], PERFMON_CAUSE_PREEMPTED), 1);
		assert_int_equal(fake.stall_count, 1);
	}
}

TEST(a_pause_after_empty_polls_that_begins_later_is_soon_expected)
{
	EACH_SHAPE(shape) {
		start_warm(shape);
		for (int i = 0; i < 8000; i++)
			walk(shape, i % 8 ? BATCH : 0,
			     (struct extra){ BETWEEN_WALKS, i % 8 ? 0 : 300 * MICROSECOND });
		finish();
		assert_in_range(fake.stall_count, 0, 2);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(preemption_is_a_stall_and_no_cost),
		cmocka_unit_test(preemption_is_taken_out_of_a_timed_call_of_any_length),
		cmocka_unit_test(preemption_inside_our_own_code_is_a_stall_too),
		cmocka_unit_test(a_rare_long_batch_is_in_its_row_and_in_max),
		cmocka_unit_test(long_batches_that_the_watchdog_mostly_misses_are_in_their_row),
		cmocka_unit_test(housekeeping_between_walks_is_no_rows_cost_whether_timed_or_not),
		cmocka_unit_test(
			the_time_until_a_port_is_hooked_is_a_stall_only_of_a_worker_that_does_not_poll_it),
		cmocka_unit_test(idle_sleeps_are_no_stalls_and_hide_none),
		cmocka_unit_test(a_stage_that_is_always_slow_is_no_stall_at_any_load),
		cmocka_unit_test(a_pause_after_each_empty_poll_is_no_stall),
		cmocka_unit_test(a_node_that_only_does_housekeeping_has_a_time_and_is_a_stall),
		cmocka_unit_test(totals_that_the_dataplane_clears_make_no_long_call),
		cmocka_unit_test(the_time_until_a_new_graph_is_hooked_is_no_stall),
		cmocka_unit_test(
			a_flood_of_overruns_leaves_room_for_a_long_one_and_the_rest_are_counted),
		cmocka_unit_test(time_off_the_cpu_before_the_first_call_is_not_taken_from_it),
		cmocka_unit_test(a_long_call_of_a_node_whose_hook_began_the_interval_is_that_nodes),
		cmocka_unit_test(the_usual_time_of_a_large_rx_burst_is_no_stall),
		cmocka_unit_test(an_interrupt_inside_our_own_code_is_a_stall_too),
		cmocka_unit_test(a_slow_graph_inside_a_node_is_no_long_call_of_that_node),
		cmocka_unit_test(frequent_stalls_do_not_become_usual_while_no_walk_is_drawn),
		cmocka_unit_test(a_stall_just_before_a_large_batch_is_not_lost),
		cmocka_unit_test(a_pause_after_empty_polls_that_begins_later_is_soon_expected),
	};

	return cmocka_run_group_tests(tests, set_up_rows, NULL);
}
