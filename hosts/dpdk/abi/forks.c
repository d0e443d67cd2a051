/*
 * Processes that share DPDK's memory through fork(): children, their children, or the parent. All
 * of them run our program's file. Whether one is asleep says nothing of what it will do next.
 */
#include "hosts/dpdk/abi/abi.h"

#include "base/system.h"
#include "base/text.h"

#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
	/* A child that was forked to call exec() or to exit gets this many milliseconds for it. */
	MILLISECONDS_TO_LEAVE = 20
};

struct file_id {
	char device[16], inode[24];
};

/* DPDK's memory is files PREFIXmap_N on hugetlbfs, or else memfds. */
static bool next_dpdk_mapping(FILE *maps, struct file_id *file)
{
	char line[PATH_MAX];

	while (fgets(line, sizeof(line), maps))
		if (perfmon_matches("*map_[0-9]*,*memfd:nohuge*,*memfd:seg_*", line) &&
		    sscanf(line, "%*s rw-s %*s %15s %23s", file->device, file->inode) == 2)
			return true;
	return false;
}

static bool is_own_memory(const struct file_id *file)
{
	FILE *maps = fopen("/proc/self/maps", "re");
	struct file_id own;
	bool found = false;

	if (!maps)
		return false;
	while (!found && next_dpdk_mapping(maps, &own))
		found = !strcmp(own.device, file->device) && !strcmp(own.inode, file->inode);
	fclose(maps);
	return found;
}

/* Another instance of the same program has memory of its own, so its first mapping tells. */
static bool shares_memory(pid_t pid)
{
	struct file_id first;
	char path[32];

	snprintf(path, sizeof(path), "/proc/%d/maps", pid);
	FILE *maps = fopen(path, "re");

	if (!maps)
		return false;
	bool has_dpdk_memory = next_dpdk_mapping(maps, &first);

	fclose(maps);
	return has_dpdk_memory && is_own_memory(&first);
}

static bool stat_program(pid_t pid, struct stat *program)
{
	char path[32];

	snprintf(path, sizeof(path), "/proc/%d/exe", pid);
	return !stat(path, program);
}

/* A refused run asks again at every tick, so no process is waited for twice in a row. */
static bool stays(pid_t pid)
{
	static pid_t known_to_stay;

	for (int waited = 0; pid != known_to_stay && waited < MILLISECONDS_TO_LEAVE; waited++) {
		usleep(1000);
		if (!shares_memory(pid))
			return false;
	}
	known_to_stay = pid;
	return true;
}

struct search {
	pid_t own, found;
	struct stat program;
};

static void examine(pid_t pid, void *context)
{
	struct search *search = context;
	struct stat program;

	if (search->found || pid == search->own || !stat_program(pid, &program))
		return;
	if (program.st_dev != search->program.st_dev || program.st_ino != search->program.st_ino)
		return;
	if (shares_memory(pid) && stays(pid))
		search->found = pid;
}

pid_t perfmon_find_fork(void)
{
	struct search search = { .own = getpid() };

	if (stat_program(search.own, &search.program))
		perfmon_each_id("/proc", examine, &search);
	return search.found;
}
