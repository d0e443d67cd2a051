#include "monitor/machine.h"

#include "base/clock.h"
#include "base/text.h"
#include "pmu/sysfs.h"

#include <glob.h>
#include <limits.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define CPU_FOLDER "%s/devices/system/cpu/cpu%d"

enum {
	LARGEST_INTERRUPT_TABLE = 64 << 20,
	LARGEST_CGROUP_FILE = 64 << 10
};

int perfmon_numa_node_of(int cpu)
{
	char pattern[PATH_MAX];
	glob_t found;

	int length = snprintf(pattern, sizeof(pattern), CPU_FOLDER "/node*", perfmon_sysfs(), cpu);

	if (glob(pattern, 0, NULL, &found))
		return -1;
	int node = (int)strtol(found.gl_pathv[0] + length - 1, NULL, 10);

	globfree(&found);
	return node;
}

bool perfmon_siblings_of(int cpu, cpu_set_t *siblings)
{
	char list[256] = "";

	perfmon_read_line(list, sizeof(list), CPU_FOLDER "/topology/thread_siblings_list",
			  perfmon_sysfs(), cpu);
	return perfmon_parse_cpus(list, siblings);
}

bool perfmon_governor_of(int cpu, char *name, size_t size)
{
	return perfmon_read_line(name, size, CPU_FOLDER "/cpufreq/scaling_governor",
				 perfmon_sysfs(), cpu);
}

struct search {
	const cpu_set_t *cpus;
	struct perfmon_arena *arena;
	bool (*ignores)(pid_t tid);
	pid_t pid;
	double uptime;
	struct perfmon_neighbours found;
};

static struct search begin_search(const cpu_set_t *cpus, struct perfmon_arena *arena)
{
	return (struct search){ cpus, arena,
				.uptime = (double)perfmon_nanoseconds(CLOCK_BOOTTIME) / 1e9 };
}

static void add(struct search *search, struct perfmon_neighbour neighbour)
{
	struct perfmon_neighbour *added = PERFMON_APPEND(search->found.all, search->found.count);

	search->arena->failed |= !added;
	if (added)
		*added = neighbour;
}

static int heaviest_first(const void *left, const void *right)
{
	const struct perfmon_neighbour *a = left, *b = right;

	return (a->weight < b->weight) - (a->weight > b->weight);
}

static struct perfmon_neighbours end_search(struct search *search)
{
	if (search->found.count)
		qsort(search->found.all, search->found.count, sizeof(*search->found.all),
		      heaviest_first);
	return search->found;
}

static void add_task(pid_t tid, void *context)
{
	struct search *search = context;
	struct perfmon_task_stat stat;

	if (!perfmon_read_task_stat(&stat, search->pid, tid) ||
	    !CPU_ISSET(stat.cpu, search->cpus) || stat.cpu_seconds == 0 ||
	    (search->pid == getpid() && search->ignores(tid)))
		return;
	add(search,
	    (struct perfmon_neighbour){
		    stat.cpu,
		    perfmon_arena_printf(search->arena, "%s (pid %d)", stat.name, search->pid),
		    stat.cpu_seconds / fmax(search->uptime - stat.started, 0.1) });
}

static void add_process(pid_t pid, void *search)
{
	char folder[32];

	((struct search *)search)->pid = pid;
	snprintf(folder, sizeof(folder), "/proc/%d/task", pid);
	perfmon_each_id(folder, add_task, search);
}

struct perfmon_neighbours perfmon_tasks_on(const cpu_set_t *cpus, bool (*ignores)(pid_t tid),
					   struct perfmon_arena *arena)
{
	struct search search = begin_search(cpus, arena);

	search.ignores = ignores;
	perfmon_each_id("/proc", add_process, &search);
	return end_search(&search);
}

/* A line has the interrupt's number, a count for each CPU of the header, and last the device. */
static void add_interrupt(struct search *search, const char *header, char *line)
{
	char *at, list[1024] = "";
	long number = strtol(line, &at, 10);
	cpu_set_t targets;

	if (at == line || *at++ != ':')
		return;
	const char *device = strrchr(perfmon_trim(at), ' ');

	perfmon_read_line(list, sizeof(list), "/proc/irq/%ld/effective_affinity_list", number);
	if (!device || !perfmon_parse_cpus(list, &targets))
		return;
	while ((header = strstr(header, "CPU"))) {
		header += strlen("CPU");
		int cpu = (int)strtol(header, NULL, 10);
		double count = (double)strtoull(at, &at, 10);

		if (count > 0 && CPU_ISSET(cpu, search->cpus) && CPU_ISSET(cpu, &targets))
			add(search, (struct perfmon_neighbour){
					    cpu,
					    perfmon_arena_printf(search->arena, "%s (IRQ %ld)",
								 device + 1, number),
					    count / search->uptime });
	}
}

struct perfmon_neighbours perfmon_interrupts_on(const cpu_set_t *cpus, struct perfmon_arena *arena)
{
	struct search search = begin_search(cpus, arena);
	struct perfmon_buffer table = { 0 };

	if (!perfmon_read_file("/proc/interrupts", LARGEST_INTERRUPT_TABLE, &table, NULL)) {
		char *rest = table.bytes;
		const char *header = strsep(&rest, "\n");

		while (rest)
			add_interrupt(&search, header, strsep(&rest, "\n"));
	}
	perfmon_buffer_free(&table);
	return end_search(&search);
}

static long throttled_periods(const char *folder)
{
	struct perfmon_buffer text = { 0 };
	char path[PATH_MAX];

	snprintf(path, sizeof(path), "%s/cpu.stat", folder);
	perfmon_read_file(path, LARGEST_CGROUP_FILE, &text, NULL);
	const char *field = strstr(perfmon_buffer_text(&text), "nr_throttled ");
	long periods = field ? strtol(strchr(field, ' '), NULL, 10) : 0;

	perfmon_buffer_free(&text);
	return periods;
}

/* Version 2 of cgroups has both numbers in one file, and version 1 has two files. */
static double quota_of(const char *folder)
{
	long quota = perfmon_read_number(0, "%s/cpu.cfs_quota_us", folder),
	     period = perfmon_read_number(0, "%s/cpu.cfs_period_us", folder);
	char line[64], *rest;

	if (perfmon_read_line(line, sizeof(line), "%s/cpu.max", folder)) {
		quota = strtol(line, &rest, 10);
		period = strtol(rest, NULL, 10);
	}
	return quota > 0 && period > 0 ? (double)quota / (double)period : INFINITY;
}

static void climb(struct perfmon_quota *tightest, const char *hierarchy, char *group)
{
	for (char *end = group + strlen(group); end; end = strrchr(group, '/')) {
		struct perfmon_quota quota;

		*end = '\0';
		snprintf(quota.folder, sizeof(quota.folder), "%s/fs/cgroup%s%s", perfmon_sysfs(),
			 hierarchy, group);
		quota.cpus = quota_of(quota.folder);
		if (quota.cpus >= tightest->cpus)
			continue;
		quota.throttled_periods = throttled_periods(quota.folder);
		*tightest = quota;
	}
}

struct perfmon_quota perfmon_cpu_quota(void)
{
	struct perfmon_quota tightest = { INFINITY };
	struct perfmon_buffer groups = { 0 };

	perfmon_read_file("/proc/self/cgroup", LARGEST_CGROUP_FILE, &groups, NULL);
	/* Each line is NUMBER:CONTROLLERS:PATH. */
	for (char *rest = groups.bytes, *line; (line = strsep(&rest, "\n"));) {
		strsep(&line, ":");
		const char *controllers = strsep(&line, ":");

		if (line && (!*controllers || perfmon_list_has(controllers, "cpu")))
			climb(&tightest, *controllers ? "/cpu" : "", line);
	}
	perfmon_buffer_free(&groups);
	return tightest;
}
