#include "pmu/simulator.h"

#include "base/system.h"

#include <fcntl.h>
#include <limits.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>
#include <valgrind/callgrind.h>

enum {
	MAPPED_BYTES = 256 << 20,
	TRUNCATE_ABOVE = 1 << 20
};

/*
 * Callgrind appends the dumps of all threads to one file. It is read through a mapping, because at
 * each read() or open() Valgrind would let every worker run for a whole time slice.
 */
static struct {
	pthread_mutex_t lock;
	pid_t pid;
	char path[PATH_MAX];
	const char *bytes;
	size_t taken;
	perfmon_cost_fn *listener;
} dumps = { PTHREAD_MUTEX_INITIALIZER };

/* Switching the model on or off also turns collection off in every thread. */
static unsigned session = 1;

bool perfmon_simulating(void)
{
	return RUNNING_ON_VALGRIND && perfmon_getenv(PERFMON_SIMULATE_DIR);
}

const char *perfmon_simulated_caches(void)
{
	return perfmon_simulating() ? perfmon_getenv(PERFMON_SIMULATE_CACHES) ?: "unknown" : NULL;
}

void perfmon_simulator_switch(bool on)
{
	static bool is_on;

	if (!perfmon_simulating() || on == is_on)
		return;
	is_on = on;
	PERFMON_ADD(session, 1);
	if (on)
		CALLGRIND_START_INSTRUMENTATION;
	else
		CALLGRIND_STOP_INSTRUMENTATION;
}

void perfmon_simulator_lock(void)
{
	pthread_mutex_lock(&dumps.lock);
}

void perfmon_simulator_unlock(void)
{
	pthread_mutex_unlock(&dumps.lock);
}

void perfmon_simulator_listen(perfmon_cost_fn *listener)
{
	perfmon_simulator_lock();
	dumps.listener = listener;
	perfmon_simulator_unlock();
}

/* Callgrind leaves out the zeros at the end of a line. */
static void add_columns(const char *text, uint64_t *columns)
{
	for (size_t i = 0; i < PERFMON_SIM_COLUMNS && *text == ' '; i++)
		columns[i] += strtoull(text, (char **)&text, 10);
}

/* The line after "calls=" has the cost of the whole call, which the callee's lines have too. */
static void tell_listener(const char *line, const char *end)
{
	char file[PATH_MAX] = "";
	bool is_call = false;

	for (const char *line_end; line < end; line = line_end + 1) {
		line_end = rawmemchr(line, '\n');
		if (!strncmp(line, "ob=", 3)) {
			snprintf(file, sizeof(file), "%.*s", (int)(line_end - line) - 3, line + 3);
		} else if (*line == '0' && !is_call) {
			uint64_t columns[PERFMON_SIM_COLUMNS] = { 0 };
			char *rest;
			uint64_t address = strtoull(line, &rest, 16);

			add_columns(rest, columns);
			dumps.listener(file, address, columns);
		}
		is_call = !strncmp(line, "calls=", 6);
	}
}

static bool map_dumps(void)
{
	if (dumps.pid == getpid())
		return true;
	snprintf(dumps.path, sizeof(dumps.path), "%s/%d",
		 perfmon_getenv(PERFMON_SIMULATE_DIR) ?: "", getpid());
	int fd = open(dumps.path, O_RDONLY | O_CLOEXEC);

	if (fd < 0)
		return false;
	dumps.bytes = mmap(NULL, MAPPED_BYTES, PROT_READ, MAP_SHARED, fd, 0);
	close(fd);
	dumps.taken = 0;
	dumps.pid = dumps.bytes == MAP_FAILED ? 0 : getpid();
	return dumps.pid;
}

/* Adds the dump's last line, its totals, to `columns`. */
static bool take_dump(uint64_t *columns)
{
	static const char totals[] = "\ntotals:";
	struct stat about;

	CALLGRIND_DUMP_STATS;
	if (!map_dumps() || stat(dumps.path, &about) || about.st_size > MAPPED_BYTES ||
	    (size_t)about.st_size <= dumps.taken + sizeof(totals))
		return false;
	const char *start = dumps.bytes + dumps.taken, *end = dumps.bytes + about.st_size - 1,
		   *last = memrchr(start, '\n', (size_t)(end - start));
	bool is_whole = *end == '\n' && last && end - last >= (ptrdiff_t)strlen(totals) &&
			!memcmp(last, totals, strlen(totals));

	if (is_whole)
		add_columns(last + strlen(totals), columns);
	if (is_whole && dumps.listener)
		tell_listener(start, last);
	dumps.taken = (size_t)about.st_size;
	if (dumps.taken > TRUNCATE_ABOVE && !truncate(dumps.path, 0))
		dumps.taken = 0;
	return is_whole;
}

uint64_t perfmon_simulated_count(uint64_t config, const uint64_t *columns)
{
	uint64_t count = 0;

	for (; config; config &= config - 1)
		count += columns[__builtin_ctzll(config)];
	return count;
}

bool perfmon_simulator_read(const uint64_t *configs, size_t count, uint64_t *values)
{
	/* A dump holds what the thread did since its last. Collection is off while we read it. */
	static __thread uint64_t columns[PERFMON_SIM_COLUMNS];
	static __thread unsigned collecting_in;
	static __thread bool is_service;

	if (collecting_in == PERFMON_LOAD(session))
		CALLGRIND_TOGGLE_COLLECT;
	else
		is_service = perfmon_is_service(gettid());
	perfmon_simulator_lock();
	bool taken = take_dump(columns);

	perfmon_simulator_unlock();
	/* Valgrind runs one thread at a time, and a worker's dumps make its time slice long. */
	if (!is_service)
		sched_yield();
	for (size_t i = 0; i < count; i++)
		values[i] = perfmon_simulated_count(configs[i], columns);
	collecting_in = PERFMON_LOAD(session);
	CALLGRIND_TOGGLE_COLLECT;
	return taken;
}
