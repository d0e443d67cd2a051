/* Taking records out of the kernel's sample ring. */
#pragma once

#include "base/common.h"

#include <linux/perf_event.h>

struct perfmon_record {
	uint32_t type;
	uint16_t misc;
	size_t word_count; /* after the header */
	const uint64_t *ring;
	size_t first, mask;
	uint64_t end; /* the ring's head just after this record was written */
};

/* A record is read in place, and may wrap around the ring's end. */
static inline uint64_t perfmon_record_word(const struct perfmon_record *record, size_t index)
{
	return record->ring[(record->first + index) & record->mask];
}

typedef void perfmon_record_fn(void *context, const struct perfmon_record *record);

static inline uint64_t perfmon_ring_head(const struct perf_event_mmap_page *page)
{
	return PERFMON_ACQUIRE(page->data_head);
}

/* Hands over the records before `head` and frees their room. The ring has `ring_pages` pages. */
void perfmon_ring_drain(struct perf_event_mmap_page *page, size_t ring_pages, uint64_t head,
			perfmon_record_fn *on_record, void *context);
