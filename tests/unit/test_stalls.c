/* What a worker learns from the kernel about a stall. */
#include "datapath/stalls.h"
#include "unit.h"

#include <unistd.h>

TEST(asking_twice_for_one_stall_keeps_the_first_answer)
{
	static struct perfmon_node_stats rows[PERFMON_CHUNK_NODES];
	static struct perfmon_node_array stats = { .element_bytes = sizeof(*rows) };
	static struct perfmon_stall_watch watch = { .stats = &stats };
	struct perfmon_usage first;

	stats.chunks[0] = (void *)rows;
	perfmon_stalls_start_period(&watch, 1000, true, 0);
	/* A preemption between the two is a real second answer. */
	do {
		usleep(1000);
		perfmon_stalls_read_usage(&watch, perfmon_ticks());
		first = watch.usage;
		perfmon_stalls_read_usage(&watch, watch.usage_at + 999);
	} while (watch.usage.preemptions != first.preemptions);
	assert_true(watch.added_usage.sleeps > 0);
	perfmon_stalls_read_usage(&watch, watch.usage_at + 1000);
	assert_int_equal(watch.added_usage.sleeps, 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(asking_twice_for_one_stall_keeps_the_first_answer),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
