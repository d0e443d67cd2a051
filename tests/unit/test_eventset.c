/* Event sets on the real kernel, with software events, which need no PMU. */
#include "unit.h"

#include <errno.h>
#include <perfmon/eventset.h>
#include <pthread.h>
#include <sched.h>
#include <stdbool.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

/* The tests' own code, and a sanitizer's, take a few faults too. */
enum {
	FAULTS = 1000,
	SLACK = 60
};

static struct perfmon_error err;

static void take_faults(size_t count)
{
	size_t page = (size_t)sysconf(_SC_PAGESIZE);
	volatile char *memory =
		mmap(NULL, page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	while (count--) {
		*memory = 1;
		madvise((void *)memory, page, MADV_DONTNEED);
	}
	munmap((void *)memory, page);
}

static struct perfmon_eventset *faults_set(void)
{
	if (perfmon_event_query("page-faults", &err)) {
		print_message("skipped: %s\n", err.text);
		skip();
	}
	struct perfmon_eventset *set = perfmon_eventset_create();

	assert_int_equal(perfmon_eventset_add(set, "page-faults", &err), 0);
	return set;
}

static uint64_t first_count(struct perfmon_eventset *set)
{
	uint64_t counts[2] = { 0 };

	assert_true(perfmon_eventset_read(set, counts, 2) > 0);
	return counts[0];
}

TEST(it_counts_resets_accumulates_and_keeps_its_counts_when_stopped)
{
	struct perfmon_eventset *set = faults_set();
	uint64_t sums[2] = { 5, 0 }, before = perfmon_real_ns(), when = 0, enabled = 0, running = 0;

	assert_int_equal(
		perfmon_eventset_add(set, "ticks", &err) | perfmon_eventset_start(set, &err), 0);
	take_faults(FAULTS);
	assert_in_range(first_count(set), FAULTS, FAULTS + SLACK);
	assert_int_equal(perfmon_eventset_reset(set), 0);
	for (int i = 0; i < 2; i++) {
		take_faults(FAULTS);
		assert_int_equal(perfmon_eventset_accumulate(set, sums, 2), 2);
	}
	assert_in_range(sums[0], 5 + 2 * FAULTS, 5 + 2 * FAULTS + SLACK);
	take_faults(FAULTS);
	assert_int_equal(perfmon_eventset_stop(set, &err), 0);
	take_faults(FAULTS);
	assert_int_equal(perfmon_eventset_read_timed(set, sums, 2, &when), 2);
	assert_in_range(sums[0], FAULTS, FAULTS + SLACK);
	assert_in_range(when, before, perfmon_real_ns());
	assert_int_equal(perfmon_eventset_times(set, 0, &enabled, &running), 0);
	assert_true(enabled == running && running > 0 && sums[1] > 0);
	perfmon_eventset_destroy(set);
}

TEST(a_call_in_the_wrong_state_is_an_error)
{
	struct perfmon_eventset *set = faults_set();
	uint64_t count = 7;

	assert_int_equal(perfmon_eventset_read(set, &count, 1), -ENODATA);
	assert_int_equal(perfmon_eventset_stop(set, &err), -EALREADY);
	assert_int_equal(perfmon_eventset_add(set, "page-faults", &err), -EEXIST);
	assert_int_equal(perfmon_eventset_add(set, "page-fault", &err), -ENOENT);
	assert_contains(err.text, "did you mean page-faults");
	assert_int_equal(perfmon_eventset_start(set, &err), 0);
	assert_int_equal(perfmon_eventset_start(set, &err), -EBUSY);
	assert_int_equal(perfmon_eventset_remove(set, "page-faults", NULL), -EBUSY);
	assert_int_equal(perfmon_eventset_read(set, &count, 0), -ENOSPC);
	assert_int_equal(perfmon_eventset_read(NULL, &count, 1), -EINVAL);
	assert_int_equal(count, 7);
	assert_int_equal(perfmon_eventset_stop(set, &err) |
				 perfmon_eventset_remove(set, "page-faults", &err),
			 0);
	assert_int_equal(perfmon_eventset_start(set, &err), -EINVAL);
	assert_contains(perfmon_strerror(-EBUSY), "stop it first");
	perfmon_eventset_destroy(set);
}

static void *start_and_exit(void *set)
{
	perfmon_eventset_start(set, &err);
	take_faults(FAULTS);
	return NULL;
}

TEST(a_thread_may_exit_with_its_counters_open)
{
	struct perfmon_eventset *set = faults_set();
	pthread_t thread;

	pthread_create(&thread, NULL, start_and_exit, set);
	pthread_join(thread, NULL);
	take_faults(FAULTS);
	assert_in_range(first_count(set), FAULTS, FAULTS + SLACK);
	perfmon_eventset_destroy(set);
}

TEST(another_process_can_be_counted_and_a_child_cannot_disturb_its_parents_set)
{
	struct perfmon_eventset *own = faults_set(), *other = faults_set();
	int go[2], status = -1;

	assert_int_equal(pipe(go) | perfmon_eventset_start(own, &err), 0);
	pid_t child = fork();

	if (!child) {
		bool refused = read(go[0], &status, 1) && perfmon_eventset_reset(own) == -ECHILD;

		perfmon_eventset_destroy(own);
		take_faults(10 * FAULTS);
		_exit(!refused);
	}
	assert_int_equal(perfmon_eventset_set_target(other, PERFMON_SCOPE_PROCESS, child, &err) |
				 perfmon_eventset_start(other, &err),
			 0);
	assert_int_equal(write(go[1], "", 1), 1);
	waitpid(child, &status, 0);
	assert_int_equal(status, 0);
	assert_in_range(first_count(other), 10 * FAULTS, 11 * FAULTS);
	perfmon_eventset_reset(own);
	take_faults(FAULTS);
	assert_in_range(first_count(own), FAULTS, FAULTS + SLACK);
	perfmon_eventset_destroy(own);
	perfmon_eventset_destroy(other);
}

TEST(a_cpu_can_be_counted_where_that_is_allowed)
{
	struct perfmon_eventset *set = faults_set();
	cpu_set_t here;

	CPU_ZERO(&here);
	CPU_SET(sched_getcpu(), &here);
	sched_setaffinity(0, sizeof(here), &here);
	assert_int_equal(perfmon_eventset_set_target(set, PERFMON_SCOPE_CPU, sched_getcpu(), &err),
			 0);
	if (perfmon_eventset_start(set, &err)) {
		assert_contains(err.text, "perf_event_paranoid=0");
	} else {
		take_faults(FAULTS);
		assert_true(first_count(set) >= FAULTS);
	}
	perfmon_eventset_destroy(set);
}

static void count_call(void *calls, uint64_t address)
{
	*(int *)calls += address != 0;
}

TEST(the_callback_comes_once_for_every_n_events)
{
	struct perfmon_eventset *set = faults_set();
	int calls = 0;

	assert_int_equal(
		perfmon_eventset_on_overflow(set, "page-faults", 100, count_call, &calls, &err) |
			perfmon_eventset_start(set, &err),
		0);
	take_faults(5 * FAULTS);
	assert_int_equal(perfmon_eventset_stop(set, &err), 0);
	assert_int_equal(calls, first_count(set) / 100);
	assert_true(calls >= 50);
	perfmon_eventset_destroy(set);
}

static void note_name(void *names, const char *name, const char *source, const char *description)
{
	assert_true(*source && *description);
	snprintf(strchr(names, '\0'), 64, " %s", name);
}

TEST(events_sources_hardware_and_clocks_are_described)
{
	char events[4096] = "", sources[4096] = "";
	struct perfmon_hardware hardware;
	uint64_t worked = perfmon_thread_ns(), ticks = perfmon_real_ticks();

	perfmon_events_each("*or-faults", note_name, events);
	perfmon_sources_each(note_name, sources);
	perfmon_hardware_info(&hardware);
	assert_string_equal(events, " minor-faults major-faults");
	assert_contains(sources, " linux");
	assert_true(hardware.cpus > 0 && hardware.ticks_per_second > 1e6 && *hardware.cpu);
	assert_true(perfmon_thread_ns() > worked && perfmon_real_ticks() > ticks);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(it_counts_resets_accumulates_and_keeps_its_counts_when_stopped),
		cmocka_unit_test(a_call_in_the_wrong_state_is_an_error),
		cmocka_unit_test(a_thread_may_exit_with_its_counters_open),
		cmocka_unit_test(
			another_process_can_be_counted_and_a_child_cannot_disturb_its_parents_set),
		cmocka_unit_test(a_cpu_can_be_counted_where_that_is_allowed),
		cmocka_unit_test(the_callback_comes_once_for_every_n_events),
		cmocka_unit_test(events_sources_hardware_and_clocks_are_described),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
