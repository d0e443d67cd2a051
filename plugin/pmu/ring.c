#include "pmu/ring.h"

#include <string.h>
#include <unistd.h>

void perfmon_ring_drain(struct perf_event_mmap_page *page, size_t ring_pages, uint64_t head,
			perfmon_record_fn *on_record, void *context)
{
	size_t page_size = (size_t)sysconf(_SC_PAGESIZE),
	       ring_words = ring_pages * page_size / sizeof(uint64_t);
	const uint64_t *ring = (const uint64_t *)((const char *)page + page_size);
	uint64_t tail = page->data_tail;

	while (tail != head && head - tail <= ring_words * sizeof(uint64_t)) {
		struct perf_event_header header;
		size_t at = tail / sizeof(uint64_t);

		memcpy(&header, &ring[at % ring_words], sizeof(header));
		if (!header.size || header.size % sizeof(uint64_t) || header.size > head - tail)
			break;
		tail += header.size;
		on_record(context, &(struct perfmon_record){ header.type, header.misc,
							     header.size / sizeof(uint64_t) - 1,
							     ring, at + 1, ring_words - 1, tail });
	}
	PERFMON_RELEASE(page->data_tail, head);
}
