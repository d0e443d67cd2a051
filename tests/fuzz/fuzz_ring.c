#include "fuzz.h"
#include "profile/profile.h"

#include <unistd.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static struct perfmon_profiled_thread thread;
	static struct perfmon_profile profile;
	size_t page_size = (size_t)getpagesize();
	uint16_t ends[2];

	if (size < sizeof(ends))
		return 0;
	struct perf_event_mmap_page *page = calloc(2, page_size);

	memcpy(ends, data, sizeof(ends));
	page->data_tail = ends[0] & ~7U;
	for (size_t i = sizeof(ends); i < size; i++)
		((uint8_t *)page)[page_size + (page->data_tail + i - sizeof(ends)) % page_size] =
			data[i];
	thread.profile = &profile;
	perfmon_modules_find(&profile.stacks.modules);
	perfmon_ring_drain(page, 1, page->data_tail + ends[1], perfmon_profile_record, &thread);
	perfmon_stacks_free(&profile.stacks);
	memset(&profile, 0, sizeof(profile));
	free(page);
	return 0;
}
