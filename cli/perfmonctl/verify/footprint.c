/* Memory of the right size for this machine's caches, laid out for a chase or a stream. */
#include "base/system.h"
#include "cli/perfmonctl/verify/workloads.h"
#include "pmu/sysfs.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum {
	HUGE_PAGE = 2 << 20,
	PAST_A_CACHE = 4, /* times its size */
	MOST_CACHES = 8,
	/* More small pages than any TLB holds, and a stream that dwarfs the start of a run. */
	LARGE_BYTES = 256 << 20,
	MOST_BYTES = 1280 << 20,
	SMALL_PAGE = 4096
};

/* 0 if the kernel does not say. */
static size_t cache_bytes(int cpu, long level)
{
	for (int index = 0; index < MOST_CACHES; index++) {
		char folder[512], type[16] = "";

		snprintf(folder, sizeof(folder), "%s/devices/system/cpu/cpu%d/cache/index%d",
			 perfmon_sysfs(), cpu, index);
		perfmon_read_line(type, sizeof(type), "%s/type", folder);
		if (perfmon_read_number(0, "%s/level", folder) == level &&
		    strcmp(type, "Instruction") != 0)
			return (size_t)perfmon_read_number(0, "%s/size", folder) << 10;
	}
	return 0;
}

/* It includes the page cache, which the kernel would give up. */
static size_t available_bytes(void)
{
	struct perfmon_buffer text = { 0 };

	perfmon_read_file("/proc/meminfo", 1 << 16, &text, NULL);
	const char *line = strstr(perfmon_buffer_text(&text), "MemAvailable:");
	size_t bytes = line ? strtoul(strchr(line, ':') + 1, NULL, 10) << 10 : 0;

	perfmon_buffer_free(&text);
	return bytes;
}

static int map(struct footprint *footprint, size_t bytes, bool huge, struct perfmon_error *err)
{
	char modes[64] = "";

	perfmon_read_line(modes, sizeof(modes), "%s/kernel/mm/transparent_hugepage/enabled",
			  perfmon_sysfs());
	/* Page walks would add misses of their own. */
	if (huge && bytes > HUGE_PAGE / 8 && strstr(modes, "[never]"))
		return perfmon_fail(err, -ENOTSUP,
				    "it needs transparent huge pages, which are off");
	if (bytes > MOST_BYTES)
		return perfmon_fail(err, -E2BIG, "it needs %zu MiB, which would take too long",
				    bytes >> 20);
	if (bytes > available_bytes() / 2)
		return perfmon_fail(err, -ENOMEM,
				    "it needs %zu MiB, more than half of the available memory",
				    bytes >> 20);
	size_t mapped = bytes + 2 * (size_t)HUGE_PAGE;
	char *mapping =
		mmap(NULL, mapped, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	if (mapping == MAP_FAILED)
		return perfmon_fail(err, -ENOMEM, "cannot map %zu MiB: %m", bytes >> 20);
	madvise(mapping, mapped, huge ? MADV_HUGEPAGE : MADV_NOHUGEPAGE);
	*footprint = (struct footprint){ NULL, mapping + (-(uintptr_t)mapping & (HUGE_PAGE - 1)),
					 bytes, mapped, mapping };
	return 0;
}

/* With a stride of pages, each link is at another place in its page, so that all cache sets are
 * used. */
static void **link_at(const struct footprint *footprint, size_t index, size_t stride)
{
	return (void **)(footprint->base + index * stride + index * LINE_BYTES % stride);
}

/* Links all lines into one cycle that no prefetcher follows: that of a full-period generator. */
static void link_cycle(struct footprint *footprint, size_t stride)
{
	size_t count = footprint->bytes / stride, mask = SIZE_MAX >> __builtin_clzl(count);

	for (size_t index = 0; index < count; index++) {
		size_t next = index;

		do
			next = (next * 6364136223846793005ULL + 1442695040888963407ULL) & mask;
		while (next >= count);
		*link_at(footprint, index, stride) = link_at(footprint, next, stride);
	}
	footprint->cursor = footprint->base;
	/* The lines that were written last are still cached, until the chase has pushed them out.
	 */
	for (size_t step = 0; step < count / 2; step++)
		footprint->cursor = *(void **)footprint->cursor;
}

static int make_chase(struct footprint *footprint, enum workload_id workload, int cpu,
		      struct perfmon_error *err)
{
	int level = PERFMON_MAX((int)workload - CHASE_IN_L1, 1);
	size_t cache = cache_bytes(cpu, level);

	/* Many Arm systems do not list the cache that their cores share. */
	if (!cache && level == 3 && cache_bytes(cpu, 2))
		cache = LARGE_BYTES / PAST_A_CACHE;
	if (!cache)
		return perfmon_fail(err, -ENOENT, "the kernel gives no size for an L%d cache",
				    level);
	int rc = map(footprint, workload == CHASE_IN_L1 ? cache / 2 : PAST_A_CACHE * cache, true,
		     err);

	if (!rc)
		link_cycle(footprint, LINE_BYTES);
	footprint->fits_next_cache = 2 * footprint->bytes <= cache_bytes(cpu, level + 1);
	return rc;
}

static int make_page_chase(struct footprint *footprint, struct perfmon_error *err)
{
	if (sysconf(_SC_PAGESIZE) != SMALL_PAGE)
		return perfmon_fail(err, -ENOTSUP, "it needs pages of 4 KiB");
	int rc = map(footprint, LARGE_BYTES, false, err);

	if (!rc)
		link_cycle(footprint, SMALL_PAGE);
	return rc;
}

static int make_stream(struct footprint *footprint, int cpu, struct perfmon_error *err)
{
	int rc =
		map(footprint, PERFMON_MAX(PAST_A_CACHE * cache_bytes(cpu, 3), (size_t)LARGE_BYTES),
		    true, err);

	if (!rc)
		memset(footprint->base, 1, footprint->bytes);
	return rc;
}

int footprint_make(struct footprint *footprint, enum workload_id workload, int cpu,
		   struct perfmon_error *err)
{
	*footprint = (struct footprint){ 0 };
	if (workload >= CHASE_IN_L1 && workload <= CHASE_PAST_L3)
		return make_chase(footprint, workload, cpu, err);
	if (workload == CHASE_PAGES)
		return make_page_chase(footprint, err);
	if (workload == READ_STREAM || workload == WRITE_STREAM)
		return make_stream(footprint, cpu, err);
	return workload == FAULTS ? map(footprint, (size_t)sysconf(_SC_PAGESIZE), false, err) : 0;
}

void footprint_free(struct footprint *footprint)
{
	if (footprint->mapping)
		munmap(footprint->mapping, footprint->mapped_bytes);
	*footprint = (struct footprint){ 0 };
}
