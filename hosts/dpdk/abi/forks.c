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

/* Whether a process maps that file. With `any`, it takes the first that DPDK could have made. */
static bool find_mapping(const char *process, struct file_id *file, bool any)
{
	struct file_id each;
	char path[PATH_MAX];
	bool found = false;

	snprintf(path, sizeof(path), "/proc/%s/maps", process);
	FILE *maps = fopen(path, "re");

	if (!maps)
		return false;
	while (!found && next_dpdk_mapping(maps, &each))
		found = any ||
			(!strcmp(each.device, file->device) && !strcmp(each.inode, file->inode));
	fclose(maps);
	if (found)
		*file = each;
	return found;
}

/* Another instance of the same program has memory of its own. */
static bool shares_memory(pid_t pid)
{
	struct file_id file;
	char process[16];

	snprintf(process, sizeof(process), "%d", pid);
	return find_mapping(process, &file, true) && find_mapping("self", &file, false);
}

static bool stat_program(pid_t pid, struct stat *program)
{
	char path[32];

	snprintf(path, sizeof(path), "/proc/%d/exe", pid);
	return !stat(path, program);
}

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
