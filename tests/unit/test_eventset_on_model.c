/* Event sets on the x86 PMU model, which is linked in. */
#include "../rigs/model.h"
#include "unit.h"

#include <perfmon/eventset.h>

enum {
	BRANCHES = 0xc4,
	STEPS = 1000,
	EACH_STEP = 100
};

static void work(void)
{
	for (int i = 0; i < STEPS; i++)
		pmu_model_work(BRANCHES, EACH_STEP, 0);
}

/* Half of the work after the reset is done off the PMU, so the count must be doubled. */
static void check_scaling_after(int (*reset)(struct perfmon_eventset *set))
{
	struct perfmon_eventset *set = perfmon_eventset_create();
	uint64_t count = 0;

	assert_int_equal(perfmon_eventset_add(set, "branches", NULL), 0);
	assert_int_equal(perfmon_eventset_start(set, NULL), 0);
	perfmon_eventset_read(set, &count, 1);
	if (!pmu_model_knob("reads", -1)) {
		print_message("rdpmc never faults here, so the PMU model cannot answer it\n");
		skip();
	}
	for (int i = 0; i < 20; i++)
		work();
	assert_true(reset(set) >= 0);
	work();
	pmu_model_knob("taken", 8);
	work();
	pmu_model_knob("taken", 0);
	assert_int_equal(perfmon_eventset_read(set, &count, 1), 1);
	assert_near(count, 2 * STEPS * EACH_STEP, 0.01 * 2 * STEPS * EACH_STEP);
	perfmon_eventset_destroy(set);
}

static int accumulate(struct perfmon_eventset *set)
{
	return perfmon_eventset_accumulate(set, &(uint64_t){ 0 }, 1);
}

TEST(a_set_that_loses_the_pmu_after_a_reset_is_scaled_from_the_reset)
{
	check_scaling_after(perfmon_eventset_reset);
}

TEST(the_same_holds_after_an_accumulation)
{
	check_scaling_after(accumulate);
}

int main(void)
{
	/* The kernel keeps a counter from passing its sign bit, which whole counts rely on. */
	pmu_model_knob("headroom", 1LL << 40);
	setenv("PERFMON_CPU", "spr", 1);
	setenv("PERFMON_SYSFS", "/nonexistent", 1);
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_set_that_loses_the_pmu_after_a_reset_is_scaled_from_the_reset),
		cmocka_unit_test(the_same_holds_after_an_accumulation),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
