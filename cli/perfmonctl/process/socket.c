/* Finding a dataplane's socket from its pid, wherever that is. */
#include "cli/perfmonctl/process/process.h"

#include "api/run_dir.h"
#include "base/text.h"

#include <fcntl.h>
#include <glob.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

static const char BY_DESCRIPTOR[] = "/proc/self/fd/";

enum {
	MOST_SEARCHES = 3
};

pid_t process_behind_socket(const char *path)
{
	int fd = perfmon_connect(path, SOCK_STREAM);
	struct ucred peer = { 0 };
	socklen_t size = sizeof(peer);

	if (fd < 0)
		return fd;
	getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &size);
	close(fd);
	return peer.pid;
}

void process_forget_socket(const char *path)
{
	if (!strncmp(path, BY_DESCRIPTOR, strlen(BY_DESCRIPTOR)))
		close((int)strtol(path + strlen(BY_DESCRIPTOR), NULL, 10));
}

/* `bound` is the path as the process gave it, which may be in a container. */
static bool reach(pid_t pid, const char *bound, char *path, size_t size)
{
	char outside[PATH_MAX];

	perfmon_copy_text(path, size, bound);
	if (process_behind_socket(path) == pid)
		return true;
	snprintf(outside, sizeof(outside), "/proc/%d/%s%s", pid, *bound == '/' ? "root" : "cwd/",
		 bound);
	perfmon_copy_text(path, size, outside);
	/* A socket's address is short. The descriptor that stands in for a long one stays open. */
	if (strlen(outside) >= PERFMON_SOCKET_PATH_SIZE)
		snprintf(path, size, "%s%d", BY_DESCRIPTOR, open(outside, O_PATH | O_CLOEXEC));
	if (process_behind_socket(path) == pid)
		return true;
	process_forget_socket(path);
	return false;
}

/* True also if its descriptors are not ours to list. */
static bool may_hold_socket(pid_t pid, const char *inode)
{
	char pattern[64], wanted[64];
	bool holds = false;
	glob_t found;

	snprintf(pattern, sizeof(pattern), "/proc/%d/fd/*", pid);
	snprintf(wanted, sizeof(wanted), "socket:[%s]", inode);
	if (glob(pattern, GLOB_NOSORT, NULL, &found))
		return true;
	for (size_t i = 0; i < found.gl_pathc && !holds; i++) {
		char target[64] = "";

		holds = readlink(found.gl_pathv[i], target, sizeof(target) - 1) < 0
				? errno == EACCES
				: !strcmp(target, wanted);
	}
	globfree(&found);
	return holds;
}

static bool search_sockets(pid_t pid, char *path, size_t size)
{
	char line[512], flags[16], inode[32], bound[PERFMON_SOCKET_PATH_SIZE + 1];
	bool found = false;

	snprintf(line, sizeof(line), "/proc/%d/net/unix", pid);
	FILE *sockets = fopen(line, "re");

	while (sockets && !found && fgets(line, sizeof(line), sockets)) {
		bool listens = sscanf(line, "%*s %*s %*s %15s %*s %*s %31s %108[^\n]", flags, inode,
				      bound) == 3 &&
			       !strcmp(flags, "00010000");

		found = listens && !strcmp(basename(bound), "api.sock") &&
			may_hold_socket(pid, inode) && reach(pid, bound, path, size);
	}
	if (sockets)
		fclose(sockets);
	return found;
}

/*
 * A program may have an api.sock of its own, so our threads must be there too. The kernel's list
 * can skip a socket when another one closes while the list is being read.
 */
bool process_find_socket(pid_t pid, char *path, size_t size)
{
	for (int search = 0; search < MOST_SEARCHES && process_has_our_threads(pid); search++)
		if (search_sockets(pid, path, size))
			return true;
	return false;
}
