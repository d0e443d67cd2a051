#include "topology/topology.h"

#include "base/system.h"
#include "base/text.h"

#include <stdio.h>

/* Threads that the host does not know are numbered from here. */
enum {
	FIRST_FOREIGN_INDEX = 1000
};

static struct perfmon_thread_name names[PERFMON_MAX_THREADS];
static bool known[PERFMON_MAX_THREADS];

const struct perfmon_thread_name *perfmon_thread_name(size_t record)
{
	return known[record] ? &names[record] : NULL;
}

bool perfmon_thread_matches(const char *patterns, const struct perfmon_thread_name *thread)
{
	char digits[16];

	snprintf(digits, sizeof(digits), "%u", thread->index);
	return perfmon_matches(patterns, thread->name) || perfmon_matches(patterns, digits);
}

static void name_thread(size_t record)
{
	const struct perfmon_thread *thread = &perfmon_threads[record];
	struct perfmon_thread_name *name = &names[record];
	char own_name[32] = "thread";

	*name = (struct perfmon_thread_name){ .index = FIRST_FOREIGN_INDEX + (unsigned)record };
	perfmon_read_line(own_name, sizeof(own_name), "/proc/self/task/%d/comm", thread->tid);
	int id = thread->host_id < 0 && perfmon_host()->thread_id_by_name
			 ? perfmon_host()->thread_id_by_name(thread->tid, own_name)
			 : thread->host_id;

	if (id >= 0)
		name->index = perfmon_host()->name_thread(id, name->name, &name->is_main);
	else
		snprintf(name->name, sizeof(name->name), "%s-%u", own_name, name->index);
}

void perfmon_threads_follow(void (*started)(size_t record), void (*exited)(size_t record))
{
	for (size_t record = 0; perfmon_host() && record < PERFMON_MAX_THREADS; record++) {
		enum perfmon_thread_state state = PERFMON_ACQUIRE(perfmon_threads[record].state);

		if (state >= PERFMON_LIVE && !known[record]) {
			name_thread(record);
			known[record] = true;
			started(record);
		}
		if (state == PERFMON_EXITED) {
			exited(record);
			known[record] = false;
			PERFMON_RELEASE(perfmon_threads[record].state, PERFMON_FREE);
		}
	}
}

void perfmon_threads_forget(void)
{
	memset(known, 0, sizeof(known));
	perfmon_thread_records_forget();
}
