/* DPDK's secondary processes, known by their sockets in the runtime folder (mp_socket_PID_*). */
#include "hosts/dpdk/abi/abi.h"

#include "api/run_dir.h"
#include "base/system.h"
#include "base/text.h"

#include <glob.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

/* Static builds of these link the graph library, but never call it. */
static const char HARMLESS_TOOLS[] = "dpdk-dumpcap dpdk-pdump dpdk-proc-info";

static bool is_alive(const char *socket_path)
{
	int fd = perfmon_connect(socket_path, SOCK_DGRAM);

	if (fd >= 0)
		close(fd);
	return fd != -ECONNREFUSED && fd != -ENOENT;
}

/* The pid of the first live secondary that `test` accepts, or 0. */
static pid_t find_secondary(bool (*test)(pid_t pid))
{
	char pattern[PATH_MAX];
	pid_t accepted = 0;
	glob_t found;

	snprintf(pattern, sizeof(pattern), "%s/mp_socket_*", perfmon_eal.runtime_dir);
	if (!*perfmon_eal.runtime_dir || glob(pattern, 0, NULL, &found))
		return 0;
	for (size_t i = 0; i < found.gl_pathc && !accepted; i++) {
		pid_t pid = (pid_t)strtol(found.gl_pathv[i] + strlen(pattern) - 1, NULL, 10);

		if (is_alive(found.gl_pathv[i]) && test(pid))
			accepted = pid;
	}
	globfree(&found);
	return accepted;
}

/* A process that we cannot see, perhaps in another container, may do anything. */
static bool may_walk_graphs(pid_t pid)
{
	bool shares_config = false, has_shared_eal = false, has_graphs = false;
	char line[PATH_MAX], name[32] = "";

	perfmon_read_line(name, sizeof(name), "/proc/%d/comm", pid);
	if (*name && perfmon_list_has(HARMLESS_TOOLS, name))
		return false;
	snprintf(line, sizeof(line), "/proc/%d/maps", pid);
	FILE *maps = fopen(line, "re");

	while (maps && fgets(line, sizeof(line), maps)) {
		shares_config |= strstr(line, "/config\n") != NULL;
		has_shared_eal |= strstr(line, "/librte_eal.so") != NULL;
		has_graphs |= strstr(line, "/librte_graph.so") != NULL;
	}
	if (maps)
		fclose(maps);
	return !shares_config || !has_shared_eal || has_graphs;
}

int perfmon_check_no_other_walks(struct perfmon_error *err)
{
	pid_t secondary = find_secondary(may_walk_graphs);
	pid_t other = secondary ?: perfmon_find_fork();

	if (other)
		return perfmon_fail(
			err, -EBUSY,
			"the %s process %d could be walking these graphs; let it exit, then start",
			secondary ? "DPDK secondary" : "forked", other);
	return 0;
}

static bool is_own(pid_t pid)
{
	return pid == getpid();
}

bool perfmon_is_secondary(void)
{
	return rte_eal_process_type ? rte_eal_process_type() != RTE_PROC_PRIMARY
				    : find_secondary(is_own);
}
