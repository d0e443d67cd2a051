#include "pmu/simulator.h"

#include "base/system.h"

#include <dirent.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <valgrind/callgrind.h>

enum {
	TAIL_BYTES = 512
};

/* All threads dump into one folder, so one thread at a time makes and reads one. */
static pthread_mutex_t dump_lock = PTHREAD_MUTEX_INITIALIZER;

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

/* Adds the "totals:" line at the end of a dump to `columns`. */
static bool add_totals(int fd, uint64_t *columns)
{
	off_t size = lseek(fd, 0, SEEK_END);
	char tail[TAIL_BYTES];
	ssize_t got =
		pread(fd, tail, sizeof(tail) - 1, PERFMON_MAX(0, size - (off_t)sizeof(tail) + 1));

	tail[PERFMON_MAX(got, 0)] = '\0';
	char *at = strstr(tail, "\ntotals:");

	if (!at)
		return false;
	at += strlen("\ntotals:");
	/* Callgrind leaves trailing zeros out, and those read as 0. */
	for (size_t i = 0; i < PERFMON_SIM_COLUMNS; i++)
		columns[i] += strtoull(at, &at, 10);
	return true;
}

static bool take_dump(uint64_t *columns)
{
	DIR *folder = opendir(perfmon_getenv(PERFMON_SIMULATE_DIR) ?: "");
	char prefix[16];
	bool taken = false;

	if (!folder)
		return false;
	snprintf(prefix, sizeof(prefix), "%d.", getpid());
	pthread_mutex_lock(&dump_lock);
	CALLGRIND_DUMP_STATS;
	for (struct dirent *entry; (entry = readdir(folder));) {
		int fd = strncmp(entry->d_name, prefix, strlen(prefix))
				 ? -1
				 : openat(dirfd(folder), entry->d_name, O_RDONLY | O_CLOEXEC);

		if (fd < 0)
			continue;
		taken = add_totals(fd, columns);
		close(fd);
		unlinkat(dirfd(folder), entry->d_name, 0);
	}
	pthread_mutex_unlock(&dump_lock);
	closedir(folder);
	return taken;
}

bool perfmon_simulator_read(const uint64_t *configs, size_t count, uint64_t *values)
{
	/* A dump holds what the thread did since its last. Collection is off while we read it. */
	static __thread uint64_t columns[PERFMON_SIM_COLUMNS];
	static __thread unsigned collecting_in;

	if (collecting_in == PERFMON_LOAD(session))
		CALLGRIND_TOGGLE_COLLECT;
	bool taken = take_dump(columns);

	for (size_t i = 0; i < count; i++) {
		values[i] = 0;
		for (size_t column = 0; column < PERFMON_SIM_COLUMNS; column++)
			values[i] += configs[i] >> column & 1 ? columns[column] : 0;
	}
	collecting_in = PERFMON_LOAD(session);
	CALLGRIND_TOGGLE_COLLECT;
	return taken;
}
