/* Poll loops that gather from several queues or only send, on a fake clock. */
#include "fake_program.h"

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

TEST(a_generator_whose_work_grows_has_the_new_cost)
{
	start();
	for (int i = 0; i < 50000; i++) {
		burst(rows[LOOP][IN_TX], BATCH, BATCH * TX_COST);
		work(BATCH * APP_COST);
	}
	fake.kernel_calls = 0;
	for (int i = 0; i < 50000; i++) {
		burst(rows[LOOP][IN_TX], BATCH, BATCH * TX_COST);
		work(BATCH * 40 * APP_COST);
	}
	finish();
	assert_in_range(fake.kernel_calls, 0, 1000);
	assert_near(cost_per_packet(rows[LOOP][IN_APP]), 20.5 * APP_COST, 3 * APP_COST);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_long_batch_between_two_tx_bursts_is_the_apps),
		cmocka_unit_test(a_loop_that_gathers_shares_its_work_among_the_queues),
		cmocka_unit_test(a_long_batch_of_a_loop_that_gathers_is_in_its_row),
		cmocka_unit_test(a_stall_in_a_timed_poll_of_a_loop_that_gathers_counts_once),
		cmocka_unit_test(
			a_thread_that_only_sends_after_its_last_poll_is_still_watched_and_cheap),
		cmocka_unit_test(a_loop_that_stops_polling_its_first_queue_is_still_watched),
		cmocka_unit_test(
			queues_that_are_worked_on_in_turn_keep_their_own_costs_without_any_tx),
		cmocka_unit_test(the_steps_between_empty_polls_are_no_cost_of_a_light_batch),
		cmocka_unit_test(a_generator_has_the_work_between_its_bursts_in_an_app_row),
		cmocka_unit_test(a_generator_whose_work_grows_has_the_new_cost),
	};

	return cmocka_run_group_tests(tests, set_up_rows, NULL);
}
