/* Finding EAL's configuration, and keeping it within reach. */
#include "hosts/dpdk/abi/abi.h"

#include "base/text.h"

#include <limits.h>
#include <link.h>
#include <linux/futex.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

struct perfmon_eal perfmon_eal;

uint32_t perfmon_eal_named_release(void)
{
	const char *text = strrchr(rte_version(), ' ') ?: "";
	char *end;
	unsigned long year = strtoul(text, &end, 10);
	unsigned long month = *end == '.' ? strtoul(end + 1, &end, 10) : 0;
	unsigned long update = *end == '.' ? strtoul(end + 1, NULL, 10) : 0;

	return PERFMON_RELEASE_OF(year, month) | (uint32_t)(update & 0xff) << 8;
}

/* This futex call wakes nobody. It only compares the word, and every seccomp filter allows it. */
static int compare_word(const void *address, uint32_t word)
{
	return syscall(SYS_futex, address, FUTEX_CMP_REQUEUE_PRIVATE, 0, 0, address, word) ? errno
											   : 0;
}

bool perfmon_is_readable(const void *address)
{
	return compare_word(address, 0) != EFAULT;
}

bool perfmon_memory_holds(const void *address, uint64_t value)
{
	return !compare_word(address, (uint32_t)value) &&
	       !compare_word((const uint32_t *)address + 1, (uint32_t)(value >> 32));
}

static int has_code_at(struct dl_phdr_info *file, size_t size, void *address)
{
	(void)size;
	for (const ElfW(Phdr) *part = file->dlpi_phdr; part < file->dlpi_phdr + file->dlpi_phnum;
	     part++)
		if (part->p_type == PT_LOAD && part->p_flags & PF_X &&
		    (uintptr_t)address - file->dlpi_addr - part->p_vaddr < part->p_memsz)
			return 1;
	return 0;
}

bool perfmon_is_code(const void *address)
{
	return dl_iterate_phdr(has_code_at, (void *)address);
}

/* A configuration that other processes can share is the file `config` in the runtime folder. */
static void find_runtime_dir(const void *config)
{
	FILE *maps = fopen("/proc/self/maps", "re");
	char line[PATH_MAX];

	while (maps && fgets(line, sizeof(line), maps)) {
		char *path = strchr(line, '/'), *name = strrchr(line, '/');

		if (strtoul(line, NULL, 16) != (uintptr_t)config || !name ||
		    strcmp(name, "/config\n") != 0)
			continue;
		*name = '\0';
		perfmon_copy_text(perfmon_eal.runtime_dir, sizeof(perfmon_eal.runtime_dir), path);
	}
	if (maps)
		fclose(maps);
}

int perfmon_eal_use(struct perfmon_eal_config *config, struct perfmon_error *err)
{
	if (perfmon_eal.config)
		return 0;
	if (!perfmon_is_readable(config))
		return perfmon_fail(err, -ENODEV, "the program is shutting down");
	int rc = perfmon_check_config(config, err);

	if (rc)
		return rc;
	perfmon_eal.release = config->release;
	perfmon_eal.layout = perfmon_layout_of(config->release, NULL);
	find_runtime_dir(config);
	/* rte_eal_cleanup() unmaps a shared configuration, so we take its locks by a mapping of our
	 * own. */
	void *own = *perfmon_eal.runtime_dir
			    ? mremap(config, 0, PERFMON_MEMSEG_LISTS_BYTES, MREMAP_MAYMOVE)
			    : MAP_FAILED;

	PERFMON_RELEASE(perfmon_eal.config, own == MAP_FAILED ? config : own);
	return 0;
}

static int take_first(const void *list, void *first)
{
	*(const void **)first = list;
	return 1;
}

/* The memzones lie just before the lists of memsegs, of which --legacy-mem may leave some unused.
 */
static struct perfmon_eal_config *find_before(char *list)
{
	char *first = list - sizeof(struct perfmon_eal_array) - perfmon_eal.layout->memzones;

	for (char *at = first; at > first - PERFMON_MEMSEG_LISTS_BYTES && perfmon_is_readable(at);
	     at -= sizeof(void *)) {
		struct perfmon_eal_config *config = (void *)at;

		if (config->release >> 16 == perfmon_eal.release >> 16 &&
		    !perfmon_check_config(config, NULL))
			return config;
	}
	return NULL;
}

int perfmon_eal_find(struct perfmon_error *err)
{
	char *memsegs = NULL;

	if (perfmon_eal.config)
		return 0;
	rte_memseg_list_walk_thread_unsafe(take_first, (void *)&memsegs);
	if (!memsegs)
		return 0;
	struct perfmon_eal_config *config = find_before(memsegs);

	if (!config)
		return perfmon_fail_layout(perfmon_eal.release, "the memzones", err);
	return PERFMON_ACQUIRE(config->magic) == PERFMON_EAL_MAGIC ? perfmon_eal_use(config, err)
								   : 0;
}
