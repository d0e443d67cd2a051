/*
 * The engine under a host of a few lines: regions, limits, and the hand-over of probes between
 * workers and the control side. The thread sanitizer runs this.
 */
#include "cli/words.h"
#include "engine/engine.h"
#include "unit.h"

#include <perfmon/region.h>
#include <pthread.h>
#include <unistd.h>

enum {
	WORKERS = 3,
	BATCH = 7
};

static struct perfmon_table table;
static struct perfmon_error err;
static uint32_t nodes[2];
static bool stopping;

static int sync_nothing(unsigned mode, struct perfmon_error *problem)
{
	(void)mode, (void)problem;
	return WORKERS;
}

static void dispatch(uint32_t node, bool starts_walk)
{
	struct perfmon_call call = { .kind = PERFMON_NODE,
				     .node = node,
				     .starts_walk = starts_walk };

	perfmon_call_begin(&call);
	perfmon_call_end(&call, BATCH);
}

static void calibrate(unsigned mode, unsigned walks)
{
	(void)mode;
	while (walks--)
		for (uint32_t node = PERFMON_DUMMY_SOURCE; node <= PERFMON_DUMMY_LAST; node++)
			dispatch(node, node == PERFMON_DUMMY_SOURCE);
}

static int no_thread_id(void)
{
	return -1;
}

static void run(const char *line)
{
	perfmon_table_free(&table);
	if (perfmon_cli_run(line, NULL, &table, &err))
		fail_msg("%s: %s", line, err.text);
}

static uint64_t health(const char *key)
{
	run("show perfmon health");
	return perfmon_cell_integer(perfmon_table_get(&table, key));
}

static struct perfmon_cell field_of(const char *node, const char *key)
{
	char line[128];

	snprintf(line, sizeof(line), "show perfmon statistics sum node %s", node);
	run(line);
	return table.row_count ? perfmon_table_field(&table, 0, key) : perfmon_absent();
}

static void *work(void *region)
{
	while (!PERFMON_LOAD(stopping)) {
		dispatch(nodes[0], true);
		perfmon_region_enter(region);
		dispatch(nodes[1], false);
		perfmon_region_leave(region, BATCH);
	}
	return NULL;
}

TEST(rows_stay_consistent_while_runs_and_workers_come_and_go)
{
	static const char *const starts[] = { "perfmon start bundle clocks",
					      "perfmon start bundle clocks every 3 interval 0.01",
					      "perfmon start bundle clocks budget 5" };
	struct perfmon_region *region = perfmon_region_get("around", 0, &err);
	pthread_t workers[WORKERS];
	size_t rows = 0;

	for (int round = 0; round < 60; round++) {
		for (int i = 0; i < WORKERS && round % 10 == 0; i++)
			pthread_create(&workers[i], NULL, work, region);
		run(starts[dice(PERFMON_COUNT_OF(starts))]);
		for (int look = 0; look < 5; look++, usleep(dice(2000))) {
			run("show perfmon statistics");
			for (size_t i = 0; i < table.row_count; i++, rows++)
				assert_int_equal(
					perfmon_table_row(&table, i)[PERFMON_COLUMN_PACKETS]
						.integer,
					BATCH * perfmon_table_row(&table, i)[PERFMON_COLUMN_CALLS]
							.integer);
		}
		PERFMON_STORE(stopping, round % 10 == 9);
		for (int i = 0; i < WORKERS && round % 10 == 9; i++)
			pthread_join(workers[i], NULL);
		PERFMON_STORE(stopping, false);
		run(dice(2) ? "perfmon stop" : "perfmon reset");
	}
	assert_true(rows > 100);
}

/* Counts the copies in which the worker has moved on, and those of them that are torn. */
static void check_copy(const struct perfmon_view *view, size_t *copies, size_t *torn)
{
	static uint64_t last_calls;
	const struct perfmon_totals *row = perfmon_view_row(view, nodes[0]);
	const struct perfmon_time_sums *time = perfmon_time_sums(row, view->plan);

	if (row->calls == last_calls)
		return;
	last_calls = row->calls;
	++*copies;
	for (size_t i = 0; i < PERFMON_REPLICATES; i++)
		*torn += time->samples.in_call[i].packets != BATCH * time->samples.in_call[i].calls;
}

static void *call_one_node(void *unused)
{
	while (!PERFMON_LOAD(stopping))
		dispatch(nodes[0], true);
	return unused;
}

TEST(sums_are_not_copied_in_the_middle_of_a_batch)
{
	size_t copies = 0, torn = 0;
	pthread_t worker;

	run("perfmon start bundle clocks every 1");
	pthread_create(&worker, NULL, call_one_node, NULL);
	for (int round = 0; round < 100000; round++) {
		struct perfmon_snapshot snapshot;

		perfmon_engine_lock();
		perfmon_collect_snapshot(&perfmon_shared_reader()->run->subscription, false,
					 &snapshot, &err);
		for (size_t i = 0; i < snapshot.view_count; i++)
			if (snapshot.views[i].row_count)
				check_copy(&snapshot.views[i], &copies, &torn);
		perfmon_snapshot_free(&snapshot);
		perfmon_readers_follow_threads();
		perfmon_engine_unlock();
	}
	PERFMON_STORE(stopping, true);
	pthread_join(worker, NULL);
	PERFMON_STORE(stopping, false);
	run("perfmon reset");
	print_message("%zu of %zu copies were torn\n", torn, copies);
	/* A worker that loses its CPU in the middle of a batch is not waited for. */
	assert_true(copies > 0 && torn <= 20);
}

TEST(packets_brought_in_do_not_fall_when_a_name_is_reclaimed)
{
	struct perfmon_settings settings = { .bundles = "clocks" };

	run("perfmon start bundle clocks");
	perfmon_engine_lock();
	uint32_t gone = (uint32_t)perfmon_engine_add_node("gone", true, &err);
	perfmon_engine_unlock();
	for (int i = 0; i < 100; i++) {
		dispatch(gone, true);
		run("show perfmon status");
	}
	perfmon_engine_lock();
	perfmon_node_put(gone);
	struct perfmon_reader *later = perfmon_reader_open();

	assert_int_equal(perfmon_reader_start(later, &settings, &err), 0);
	perfmon_reader_reset(perfmon_shared_reader());
	assert_false(perfmon_node(gone)->exists);
	dispatch(nodes[0], true);
	assert_int_equal(perfmon_run_update(later->run, &err), 0);
	uint64_t packets = later->run->result.packets;

	perfmon_reader_close(later, false);
	perfmon_engine_unlock();
	assert_int_equal(packets, BATCH);
}

TEST(unbalanced_regions_are_counted_and_spoil_no_other_row)
{
	struct perfmon_region *good = perfmon_region_get("good", 0, &err),
			      *open = perfmon_region_get("open", 0, &err),
			      *stray = perfmon_region_get("stray", 0, &err);

	run("perfmon start bundle clocks");
	for (int i = 0; i < 100; i++) {
		perfmon_region_enter(good);
		perfmon_region_enter(open);
		perfmon_region_leave(stray, 1);
		perfmon_region_leave(good, 3);
	}
	assert_int_equal(field_of("good", "packets").integer, 300);
	assert_int_equal(field_of("open", "calls").kind, PERFMON_CELL_ABSENT);
	assert_int_equal(health("regions_never_left"), 99);
	assert_int_equal(health("regions_never_entered"), 100);
	run("perfmon reset");
}

TEST(regions_nest_to_the_limit_and_deeper_ones_are_counted)
{
	struct perfmon_region *levels[1000];

	for (size_t i = 0; i < PERFMON_COUNT_OF(levels); i++) {
		char name[16];

		snprintf(name, sizeof(name), "level-%zu", i + 1);
		levels[i] = perfmon_region_get(name, 0, &err);
	}
	run("perfmon start bundle clocks");
	for (size_t i = 0; i < PERFMON_COUNT_OF(levels); i++)
		perfmon_region_enter(levels[i]);
	for (size_t i = PERFMON_COUNT_OF(levels); i--;)
		perfmon_region_leave(levels[i], 1);
	assert_int_equal(field_of("level-16", "calls").integer, 1);
	assert_int_equal(health("regions_too_deep"),
			 PERFMON_COUNT_OF(levels) - PERFMON_MAX_REGION_DEPTH);
	assert_int_equal(health("regions_never_entered"), 0);
	run("perfmon reset");
}

static void *sleep_in_team(void *region)
{
	perfmon_region_enter(region);
	usleep(100000);
	perfmon_region_leave(region, 5);
	return NULL;
}

TEST(a_team_region_spans_its_threads_in_a_system_wide_run)
{
	struct perfmon_region *team = perfmon_region_get("together", PERFMON_REGION_TEAM, &err);
	pthread_t workers[WORKERS];

	perfmon_table_free(&table);
	if (perfmon_cli_run("perfmon start events cpu-clock type system", NULL, &table, &err)) {
		print_message("skipped: %s\n", err.text);
		skip();
	}
	usleep(200000);
	for (int i = 0; i < WORKERS; i++)
		pthread_create(&workers[i], NULL, sleep_in_team, team);
	for (int i = 0; i < WORKERS; i++)
		pthread_join(workers[i], NULL);
	run("show perfmon statistics thread together");
	double elapsed = perfmon_table_field(&table, 0, "elapsed").real;

	assert_int_equal(table.row_count, 1);
	assert_int_equal(perfmon_table_field(&table, 0, "packets").integer, 5 * WORKERS);
	assert_true(elapsed >= 0.1 && elapsed < 0.29);
	assert_near(
		table.cells[perfmon_table_find(&table, PERFMON_ROLE_COUNT, "cpu_clock")].integer /
			1e9 / sysconf(_SC_NPROCESSORS_ONLN),
		elapsed, 0.03);
	run("perfmon reset");
}

TEST(names_past_the_limit_are_refused_and_the_others_still_count)
{
	struct perfmon_region *last = NULL, *next = NULL;

	run("perfmon start bundle clocks");
	for (int i = 0; i < 10 * PERFMON_MAX_NODES; i++) {
		char name[32];

		snprintf(name, sizeof(name), "many-%d", i);
		next = perfmon_region_get(name, 0, &err);
		last = next ?: last;
	}
	assert_null(next);
	assert_contains(err.text, "the limit");
	perfmon_region_enter(last);
	perfmon_region_enter(NULL);
	perfmon_region_leave(last, 9);
	assert_int_equal(field_of("many-*", "packets").integer, 9);
	run("perfmon reset");
	perfmon_table_free(&table);
}

static void *call_under_name(void *name)
{
	pthread_setname_np(pthread_self(), name);
	/* The first call only asks for a probe. */
	dispatch(nodes[0], true);
	run("show perfmon status");
	dispatch(nodes[0], true);
	return NULL;
}

TEST(ended_threads_past_the_limit_are_left_out_with_a_note)
{
	run("perfmon start bundle clocks");
	for (int i = 0; i < 1100; i++) {
		pthread_t thread;
		char name[16];

		snprintf(name, sizeof(name), "t%d", i);
		pthread_create(&thread, NULL, call_under_name, name);
		pthread_join(thread, NULL);
	}
	run("show perfmon statistics node source");
	assert_int_equal(table.row_count, 1024);
	size_t note = 0;

	while (note < table.note_count && !strstr(table.notes[note], "1024 different names"))
		note++;
	assert_true(note < table.note_count);
	run("perfmon reset");
}

int main(void)
{
	static const struct perfmon_hook_ops hooks[] = { { sync_nothing, calibrate }, { 0 } };
	static const struct perfmon_host host = { "test", hooks, no_thread_id };

	perfmon_engine_prepare();
	if (perfmon_engine_start(&host, &err))
		return EXIT_FAILURE;
	perfmon_engine_lock();
	nodes[0] = (uint32_t)perfmon_engine_add_node("source", true, &err);
	nodes[1] = (uint32_t)perfmon_engine_add_node("sink", false, &err);
	perfmon_engine_unlock();
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(rows_stay_consistent_while_runs_and_workers_come_and_go),
		cmocka_unit_test(sums_are_not_copied_in_the_middle_of_a_batch),
		cmocka_unit_test(packets_brought_in_do_not_fall_when_a_name_is_reclaimed),
		cmocka_unit_test(unbalanced_regions_are_counted_and_spoil_no_other_row),
		cmocka_unit_test(regions_nest_to_the_limit_and_deeper_ones_are_counted),
		cmocka_unit_test(a_team_region_spans_its_threads_in_a_system_wide_run),
		cmocka_unit_test(ended_threads_past_the_limit_are_left_out_with_a_note),
		cmocka_unit_test(names_past_the_limit_are_refused_and_the_others_still_count),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
