/*
 * The trackers' memory. A hook may use its tracker at any time and takes no lock, so none is ever
 * unmapped: each serves one thread record for good. Only the stages in use take real memory.
 */
#include "collect/internal.h"

#include <sys/mman.h>

enum {
	/* In a host that locks its memory, this much stays locked: about 1,000 stages. */
	LOCKED_BYTES = 128 << 10
};

static struct perfmon_tracker *trackers[PERFMON_MAX_THREADS + 1];

static void initialise(struct perfmon_tracker *tracker)
{
	memset(tracker, 0, sizeof(*tracker) + tracker->stage_count * sizeof(tracker->stages[0]));
	tracker->site = &perfmon_no_site;
	tracker->settings.ticks_per_ns = perfmon_ticks_per_second() / 1e9;
	tracker->stage_count = PERFMON_FIRST_NODE;
	for (size_t node = 0; node < PERFMON_FIRST_NODE; node++) {
		tracker->stages[node].node = (uint16_t)node;
		tracker->stage_offsets[node] = node * sizeof(tracker->stages[0]);
	}
	/* A node that has no stage yet finds this one, which sends it to the slow path. */
	tracker->stages[0].wanted = 1;
}

struct perfmon_tracker *perfmon_tracker_get(size_t record)
{
	if (trackers[record])
		return trackers[record];
	void *block = mmap(NULL, PERFMON_TRACKER_BYTES, PROT_READ | PROT_WRITE,
			   MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	if (block == MAP_FAILED)
		return NULL;
	/* A huge page would make all of several trackers resident, and so would mlockall(). */
	madvise(block, PERFMON_TRACKER_BYTES, MADV_NOHUGEPAGE);
	munlock((char *)block + LOCKED_BYTES, PERFMON_TRACKER_BYTES - LOCKED_BYTES);
	madvise((char *)block + LOCKED_BYTES, PERFMON_TRACKER_BYTES - LOCKED_BYTES, MADV_DONTNEED);
	initialise(block);
	return trackers[record] = block;
}

void perfmon_tracker_clear(size_t record)
{
	if (trackers[record])
		initialise(trackers[record]);
}

/* The forking thread may be inside a hook, so its tracker must stay as it is. */
void perfmon_trackers_forget(void)
{
	memset(trackers, 0, sizeof(trackers));
}
