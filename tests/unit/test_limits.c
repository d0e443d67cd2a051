/* What the profile and the monitor keep, once they are full. */
#include "monitor/stall.h"
#include "profile/stacks.h"
#include "unit.h"

TEST(samples_past_the_limit_keep_their_code_and_lose_their_stack)
{
	static struct perfmon_stacks stacks;

	for (uint64_t i = 1; i <= 150000; i++) {
		const struct perfmon_sample_sums *sums = perfmon_stacks_sums(
			&stacks, (struct perfmon_sample_key){ .code = i % 50, .stack = i });

		assert_int_equal(sums->key.code, i % 50);
		assert_int_equal(sums->key.stack, i <= 100000 ? i : 0);
	}
	assert_int_equal(stacks.sums.count, 100000 + 50);
	perfmon_stacks_free(&stacks);
}

TEST(stacks_past_the_limit_get_no_number_and_the_others_keep_theirs)
{
	static struct perfmon_stacks stacks;
	perfmon_packed kibibyte[1024 / sizeof(perfmon_packed)] = { 0 };

	while (perfmon_stacks_number(&stacks, kibibyte, PERFMON_COUNT_OF(kibibyte)))
		assert_in_range(++kibibyte[0], 1, 8192);
	assert_in_range(kibibyte[0], 8000, 8192);
	kibibyte[0] = 6;
	assert_int_equal(perfmon_stacks_number(&stacks, kibibyte, PERFMON_COUNT_OF(kibibyte)), 7);
	perfmon_stacks_free(&stacks);
}

TEST(short_stalls_push_no_long_one_out_of_the_log)
{
	static struct perfmon_stall_log log;
	struct perfmon_arena arena = { 0 };

	perfmon_stall_log_add(&log, &(struct perfmon_stall){ .seconds = 0.5 });
	for (int i = 0; i < 5000; i++)
		perfmon_stall_log_add(&log, &(struct perfmon_stall){ .seconds = 0.0002 });
	struct perfmon_stall_list list = perfmon_stall_log_list(&log, 0, &arena);

	assert_int_equal(list.count, 1 + 1024);
	assert_near(list.stalls[0]->seconds, 0.5, 0);
	assert_int_equal(list.stalls[1]->number, 5001 - 1023);
	perfmon_arena_free(&arena);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(samples_past_the_limit_keep_their_code_and_lose_their_stack),
		cmocka_unit_test(stacks_past_the_limit_get_no_number_and_the_others_keep_theirs),
		cmocka_unit_test(short_stalls_push_no_long_one_out_of_the_log),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
