/* The rules of plugin/analysis, on evidence that is written out here. Each rule has a case. */
#include "analysis/expected.h"
#include "analysis/load.h"
#include "analysis/recurrence.h"
#include "analysis/stall.h"
#include "unit.h"

#include <sys/syscall.h>

/* A tick is a microsecond. */
enum {
	SECOND = 1000000,
	NODE = PERFMON_FIRST_NODE,
	LENGTH = 2000
};

#define ON_CPU(...) .overrun = { .ticks = LENGTH, .knows_usage = true, __VA_ARGS__ }
#define ASLEEP(...) ON_CPU(.off_cpu = LENGTH, .usage.sleeps = 1, __VA_ARGS__)
#define SEEN(state, ...) .seen = { .at = 1, .activity = PERFMON_##state, __VA_ARGS__ }
#define AFTER_BATCH .place.outer = PERFMON_OUTSIDE
#define SLEEP_CALL .syscall = SYS_nanosleep

struct stall_case {
	const char *rule;
	enum perfmon_cause cause;
	struct perfmon_stall_evidence evidence;
};

static void check_cases(const struct stall_case *cases, size_t count,
			__typeof__(perfmon_judge_overrun) *judge)
{
	for (size_t i = 0; i < count; i++) {
		struct perfmon_stall_evidence evidence = cases[i].evidence;

		evidence.threshold = 100;
		evidence.ticks_per_second = SECOND;
		struct perfmon_verdict verdict = judge(&evidence);

		if (strcmp(verdict.rule, cases[i].rule) != 0 || verdict.cause != cases[i].cause)
			fail_msg("case %zu: '%s' gave cause %d, not '%s'", i, verdict.rule,
				 verdict.cause, cases[i].rule);
	}
}

TEST(each_overrun_meets_its_rule)
{
	/* clang-format off */
	static const struct stall_case cases[] = {
		{ "short", PERFMON_NO_STALL, { ON_CPU(.expected = 1300) } },
		{ "not yet hooked", PERFMON_NO_STALL, { ON_CPU(), .was_unhooked = true } },
		{ "nothing to do", PERFMON_NO_STALL, { ON_CPU(), .only_sends = true } },
		{ "nothing to do", PERFMON_NO_STALL, { ON_CPU(), .has_nothing_to_poll = true } },
		{ "not seen", PERFMON_CAUSE_UNKNOWN, { ON_CPU(), .only_sends = true, .node = NODE } },
		{ "asleep in a fault", PERFMON_CAUSE_PAGE_FAULTS,
		  { ASLEEP(.had_empty_poll = true), SEEN(SLEEPING, .syscall = PERFMON_NO_SYSCALL) } },
		{ "asleep at work", PERFMON_CAUSE_BLOCKED,
		  { ASLEEP(.had_empty_poll = true), SEEN(SLEEPING, .syscall = SYS_write) } },
		{ "returned", PERFMON_NO_STALL,
		  { ASLEEP(), SEEN(SLEEPING, AFTER_BATCH, .syscall = SYS_read, .has_returned = true) } },
		{ "asleep amid traffic", PERFMON_CAUSE_BLOCKED,
		  { ASLEEP(.walks_awake = 50000), SEEN(SLEEPING, SLEEP_CALL), .had_traffic = true } },
		{ "idle sleep", PERFMON_NO_STALL, { ASLEEP(.walks_awake = 50000), SEEN(SLEEPING, SLEEP_CALL) } },
		{ "idle sleep", PERFMON_NO_STALL, { ASLEEP(.had_empty_poll = true), .had_traffic = true } },
		{ "idle sleep", PERFMON_NO_STALL, { .overrun = { .ticks = LENGTH, .had_empty_poll = true } } },
		{ "usual sleep", PERFMON_NO_STALL, { ASLEEP(), .sleeps_when_idle = true } },
		{ "asleep", PERFMON_CAUSE_BLOCKED, { ASLEEP(), .sleeps_when_idle = true, .node = NODE } },
		{ "asleep", PERFMON_CAUSE_BLOCKED,
		  { ASLEEP(.had_empty_poll = true), SEEN(SLEEPING, AFTER_BATCH, SLEEP_CALL) } },
		{ "earlier sleeps", PERFMON_CAUSE_PREEMPTED,
		  { ASLEEP(.usage.preemptions = 1, .walks_awake = 9), .sleeps_when_idle = true, .node = NODE } },
		{ "preempted", PERFMON_CAUSE_PREEMPTED, { ON_CPU(.off_cpu = 1200, .usage.preemptions = 1) } },
		{ "preempted", PERFMON_CAUSE_PREEMPTED, { ASLEEP(.usage.preemptions = 1), SEEN(RUNNABLE) } },
		{ "preempted", PERFMON_CAUSE_PREEMPTED, { .overrun.ticks = LENGTH, SEEN(RUNNABLE) } },
		{ "running", PERFMON_CAUSE_RUNNING,
		  { ON_CPU(.off_cpu = 1200, .usage.preemptions = 1), SEEN(ON_A_CPU, .address = 1) } },
		{ "no switch", PERFMON_CAUSE_INTERRUPTS, { ON_CPU(.off_cpu = LENGTH) } },
		{ "off the CPU", PERFMON_CAUSE_UNKNOWN, { .overrun = { .ticks = LENGTH, .off_cpu = LENGTH } } },
		{ "faults", PERFMON_CAUSE_PAGE_FAULTS, { ON_CPU(.usage.faults = 100) } },
		{ "faults", PERFMON_CAUSE_PAGE_FAULTS,
		  { ON_CPU(.usage.faults = 1, .all_faults = 1), SEEN(ON_A_CPU, .was_sampled = true) } },
		{ "running", PERFMON_CAUSE_RUNNING,
		  { ON_CPU(.usage.faults = 100, .all_faults = 100), SEEN(ON_A_CPU, .faults = 100, .address = 1) } },
		{ "in an interrupt", PERFMON_CAUSE_INTERRUPTS,
		  { ON_CPU(), SEEN(ON_A_CPU, .address = 1, .in_kernel = true, .syscall = PERFMON_NO_SYSCALL) } },
		{ "running", PERFMON_CAUSE_RUNNING, { ON_CPU(), SEEN(ON_A_CPU) } },
		{ "not seen", PERFMON_CAUSE_UNKNOWN, { ON_CPU(), SEEN(ON_A_CPU), .can_sample = true } },
	};
	/* clang-format on */

	check_cases(cases, PERFMON_COUNT_OF(cases), perfmon_judge_overrun);
}

TEST(each_standstill_meets_its_rule)
{
	/* clang-format off */
	static const struct stall_case cases[] = {
		{ "nothing to do", PERFMON_NO_STALL, { SEEN(ON_A_CPU), .only_sends = true } },
		{ "preempted", PERFMON_CAUSE_PREEMPTED, { SEEN(RUNNABLE) } },
		{ "running", PERFMON_CAUSE_RUNNING, { SEEN(ON_A_CPU) } },
		{ "asleep in a fault", PERFMON_CAUSE_PAGE_FAULTS, { SEEN(SLEEPING, .syscall = PERFMON_NO_SYSCALL) } },
		{ "asleep at work", PERFMON_CAUSE_BLOCKED, { SEEN(SLEEPING, .syscall = SYS_write) } },
		{ "idle sleep", PERFMON_NO_STALL, { SEEN(SLEEPING, SLEEP_CALL) } },
		{ "returned", PERFMON_NO_STALL, { SEEN(SLEEPING, AFTER_BATCH, SLEEP_CALL), .is_main = true } },
		{ "asleep", PERFMON_CAUSE_BLOCKED, { SEEN(SLEEPING, AFTER_BATCH, SLEEP_CALL) } },
		{ "asleep", PERFMON_CAUSE_BLOCKED,
		  { SEEN(SLEEPING, SLEEP_CALL), .overrun.walks_awake = 50000, .had_traffic = true } },
	};
	/* clang-format on */

	check_cases(cases, PERFMON_COUNT_OF(cases), perfmon_judge_standstill);
}

TEST(each_want_meets_its_rule)
{
	/* clang-format off */
	static const struct {
		struct perfmon_want want;
		struct perfmon_want_evidence evidence;
	} cases[] = {
		{ { "unplaced time", 1 }, { .was_sampled = true, .unplaced_share = 0.5 } },
		{ { "light traffic", 4 }, { true, true, .batches = 1, .thread_batches = 1, .empty_polls = 99 } },
		{ { "has a sample", 0 }, { .was_sampled = true } },
		{ { "no sample", 1 }, { 0 } },
		{ { "no traffic", 1 }, { true } },
		{ { "no traffic", 1 }, { true, .has_had_batch = true, .thread_has_had_batch = true } },
		{ { "too dear", 0 }, { true, .thread_has_had_batch = true } },
		{ { "busy source", 1 }, { true, .batches = 500, .thread_batches = 1000, .sources = 2 } },
		{ { "too dear", 0 }, { true, .batches = 1, .thread_batches = 1000, .sources = 2 } },
		{ { "quiet source", 1 }, { true, .batches = 1, .seconds_unsampled = 2, .thread_batches = 1000, .sources = 2 } },
	};
	/* clang-format on */

	for (size_t i = 0; i < PERFMON_COUNT_OF(cases); i++) {
		assert_string_equal(perfmon_want(&cases[i].evidence).rule, cases[i].want.rule);
		assert_int_equal(perfmon_want(&cases[i].evidence).batches, cases[i].want.batches);
	}
}

static float learn(struct perfmon_part_model *model, uint64_t sample, double long_ticks,
		   bool is_rare)
{
	perfmon_learn(model, &(struct perfmon_part_evidence){
				     .calls = sample ? 100 : 1,
				     .mean_packets = 1,
				     .sampled = { !!sample, !!sample, !!sample, sample },
				     .long_calls = long_ticks > 0,
				     .long_ticks = long_ticks,
				     .is_rare = is_rare,
				     .ticks_per_second = SECOND });
	return model->ticks;
}

TEST(expected_time_rises_at_once_and_falls_slowly)
{
	struct perfmon_part_model model = { 0 };

	assert_near(learn(&model, 8, 0, false), 8, 0);
	assert_near(learn(&model, 16, 0, false), 16, 0);
	assert_near(learn(&model, 8, 0, false), 14, 0);
	assert_near(learn(&model, 0, 0, false), 14, 0);
}

TEST(long_calls_become_expected_only_as_the_first_or_three_in_a_row)
{
	struct perfmon_part_model model = { 0 };

	assert_near(learn(&model, 0, 100, false), 100, 0);
	for (int round = 0; round < 3; round++) {
		assert_near(learn(&model, 100, LENGTH, false), 100, 0);
		assert_near(learn(&model, 0, LENGTH, false), 100, 0);
		assert_near(learn(&model, 0, LENGTH, false), 100, 0);
	}
	assert_near(learn(&model, 0, LENGTH, false), LENGTH, 0);
	assert_near(learn(&(struct perfmon_part_model){ 0 }, 0, LENGTH, true), 25, 0.01);
}

TEST(a_larger_batch_is_expected_to_take_longer_and_a_smaller_no_less)
{
	struct perfmon_part_model parts[PERFMON_PARTS] = { { 80, 8, .is_known = true } };
	struct perfmon_expected expected =
		perfmon_expect(parts, &(struct perfmon_part_model){ 160 }, 0, SECOND);

	assert_int_equal(perfmon_expected_ticks(&expected, 1), 240);
	assert_int_equal(perfmon_expected_ticks(&expected, 32), 960);
}

TEST(an_excess_comes_mostly_off_a_light_app_row)
{
	struct perfmon_time_sums times[] = { { 100000 }, { 1000000 } };
	struct perfmon_cost_row light = { 1000, &times[0], .is_app = true },
				heavy = { 1000, &times[1] };
	struct perfmon_cost_fit fit = { .ticks_per_second = 2e9 };

	perfmon_cost_fit_add(&fit, light);
	perfmon_cost_fit_add(&fit, heavy);
	fit.available = 2000000;
	assert_near(perfmon_cost_fit_ticks(&fit, light), 100000, 0);
	for (int available = 1050000; available > 0; available -= 250000) {
		fit.available = available;
		double ticks = perfmon_cost_fit_ticks(&fit, light);

		assert_near(ticks + perfmon_cost_fit_ticks(&fit, heavy), available, 1);
		assert_true(ticks > 0 && ticks < 0.8 * available / 11);
	}
}

TEST(empty_polls_give_back_their_excess_before_any_stage)
{
	struct perfmon_time_sums times[] = { { 1000 }, { 4000 } };
	struct perfmon_cost_row app = { 1, &times[0], .is_app = true };
	struct perfmon_cost_row polls = { 50, &times[1], .is_empty_polls = true };
	struct perfmon_cost_fit fit = { .available = 3000, .ticks_per_second = 2e9 };

	perfmon_cost_fit_add(&fit, app);
	perfmon_cost_fit_add(&fit, polls);
	assert_near(perfmon_cost_fit_ticks(&fit, app), 1000, 0);
	assert_near(perfmon_cost_fit_ticks(&fit, polls), 2000, 0);
	fit.available = 1900;
	assert_near(perfmon_cost_fit_ticks(&fit, app), 900, 0.01);
	assert_near(perfmon_cost_fit_ticks(&fit, polls), 1000, 0);
}

TEST(long_calls_stand_for_the_others_only_if_they_are_most)
{
	struct perfmon_time_sums time = { .long_calls = { 6, 6, 6000 } };

	assert_near(perfmon_estimate_ticks(10, 10, &time, PERFMON_ALL_REPLICATES), 10000, 0.01);
	assert_near(perfmon_estimate_ticks(99, 99, &time, PERFMON_ALL_REPLICATES), 6000, 0.01);
	assert_true(isnan(perfmon_estimate_ticks(1, 1, &(struct perfmon_time_sums){ 0 },
						 PERFMON_ALL_REPLICATES)));
}

/* A second with batches of 1 and 3 packets, each of which takes 10 ticks, and 1 for a packet. */
static const struct perfmon_fit_sums TRUE_FIT = { 100, 200, 500, 1200, 14500, 2500 };

static struct perfmon_load load_with_fit(struct perfmon_load_evidence evidence, uint64_t long_ticks,
					 struct perfmon_fit_sums fit)
{
	static const uint64_t sizes[PERFMON_SIZE_CLASSES];
	struct perfmon_time_sums time = { 120000 + long_ticks,
					  { .ticks = long_ticks },
					  .samples.fit = fit };
	struct perfmon_loaded_stage stage = { 10000, 20000, &time,
					      .is_source = !evidence.only_sends };

	evidence.ticks_per_second = evidence.elapsed = SECOND;
	evidence.batches = stage.calls;
	evidence.packets = stage.packets;
	evidence.empty_polls = evidence.walks = SECOND;
	evidence.sources = !evidence.only_sends;
	evidence.rx_burst = 32;
	evidence.batch_sizes = sizes;
	evidence.stages = &stage;
	evidence.stage_count = 1;
	return perfmon_judge_load(&evidence);
}

static struct perfmon_load load_with(struct perfmon_load_evidence evidence, uint64_t long_ticks)
{
	return load_with_fit(evidence, long_ticks, TRUE_FIT);
}

TEST(samples_that_are_all_too_long_by_the_same_ticks_change_no_capacity)
{
	struct perfmon_fit_sums two_more = { 100, 200, 500, 1400, 19700, 2900 };

	assert_near(load_with_fit((struct perfmon_load_evidence){ 0 }, 0, two_more).capacity,
		    32.0 * SECOND / (10 + 32), 1);
}

TEST(capacity_is_the_rate_of_full_batches_in_the_time_that_is_not_lost)
{
	const double full = 32.0 * SECOND / (10 + 32);
	struct perfmon_load load = load_with((struct perfmon_load_evidence){ 0 }, 0);

	assert_near(load.capacity, full, 1);
	assert_near(load.busy, 0.12, 1e-9);
	assert_near(load.ticks_per_packet, 6, 1e-9);
	load = load_with((struct perfmon_load_evidence){ .off_cpu = 500000, .waiting = 500000 }, 0);
	assert_near(load.capacity, full / 2, 1);
	load = load_with((struct perfmon_load_evidence){ .stalled.on_cpu = 120000 }, 120000);
	assert_near(load.capacity, 0.88 * full, 1);
	assert_near(load.ticks_per_packet, 12, 1e-9);
}

TEST(long_calls_that_are_no_stalls_grow_with_the_packets)
{
	assert_near(load_with((struct perfmon_load_evidence){ 0 }, 120000).capacity,
		    16.0 * SECOND / (10 + 32), 1);
}

TEST(a_thread_that_only_sends_has_a_rate_and_no_capacity)
{
	struct perfmon_load load =
		load_with((struct perfmon_load_evidence){ .only_sends = true }, 0);

	assert_near(load.packets_per_second, 20000, 1e-6);
	assert_true(isnan(load.capacity) && isnan(load.busy) && isnan(load.ticks_per_packet));
}

TEST(a_stall_that_recurs_is_foreseen_among_others_until_it_ends)
{
	static const uint64_t starts[] = { 1000, 3300, 6000, 11010, 12700 };
	struct perfmon_recurrence recurrence = { 0 };

	for (size_t i = 0; i < PERFMON_COUNT_OF(starts); i++) {
		assert_int_equal(perfmon_next_recurrence(&recurrence, starts[i], 100) != 0, i > 3);
		perfmon_recurrence_add(&recurrence, starts[i]);
	}
	assert_int_equal(perfmon_next_recurrence(&recurrence, 13000, 100), 16015);
	assert_int_equal(perfmon_next_recurrence(&recurrence, 99000, 100), 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(each_overrun_meets_its_rule),
		cmocka_unit_test(each_standstill_meets_its_rule),
		cmocka_unit_test(each_want_meets_its_rule),
		cmocka_unit_test(expected_time_rises_at_once_and_falls_slowly),
		cmocka_unit_test(long_calls_become_expected_only_as_the_first_or_three_in_a_row),
		cmocka_unit_test(a_larger_batch_is_expected_to_take_longer_and_a_smaller_no_less),
		cmocka_unit_test(an_excess_comes_mostly_off_a_light_app_row),
		cmocka_unit_test(empty_polls_give_back_their_excess_before_any_stage),
		cmocka_unit_test(long_calls_stand_for_the_others_only_if_they_are_most),
		cmocka_unit_test(
			samples_that_are_all_too_long_by_the_same_ticks_change_no_capacity),
		cmocka_unit_test(capacity_is_the_rate_of_full_batches_in_the_time_that_is_not_lost),
		cmocka_unit_test(long_calls_that_are_no_stalls_grow_with_the_packets),
		cmocka_unit_test(a_thread_that_only_sends_has_a_rate_and_no_capacity),
		cmocka_unit_test(a_stall_that_recurs_is_foreseen_among_others_until_it_ends),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
