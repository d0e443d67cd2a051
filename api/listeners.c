#include "api/listeners.h"

#include <sys/inotify.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

struct perfmon_socket perfmon_socket_of(int fd)
{
	struct stat about;

	return fd < 0 || fstat(fd, &about) ? (struct perfmon_socket){ -1 }
					   : (struct perfmon_socket){ fd, about.st_ino };
}

bool perfmon_socket_is_ours(struct perfmon_socket socket)
{
	struct perfmon_socket now = perfmon_socket_of(socket.fd);

	return now.fd >= 0 && now.inode == socket.inode;
}

void perfmon_socket_close(struct perfmon_socket *socket)
{
	if (perfmon_socket_is_ours(*socket))
		close(socket->fd);
	PERFMON_STORE(socket->fd, -1);
}

static int open_wake(struct perfmon_listeners *listeners, struct perfmon_error *err)
{
	int pair[2];

	if (perfmon_socket_is_ours(listeners->wake[0]) &&
	    perfmon_socket_is_ours(listeners->wake[1]))
		return 0;
	perfmon_socket_close(&listeners->wake[0]);
	perfmon_socket_close(&listeners->wake[1]);
	/* An inotify descriptor has no inode of its own to be known by, so it goes with these. */
	listeners->folder_watch.fd = -1;
	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0, pair))
		return perfmon_fail(err, -errno, "cannot make a socket: %m; raise `ulimit -n`");
	listeners->wake[0] = perfmon_socket_of(pair[0]);
	PERFMON_STORE(listeners->wake[1].inode, perfmon_socket_of(pair[1]).inode);
	PERFMON_STORE(listeners->wake[1].fd, pair[1]);
	return 0;
}

/* Watching costs an idle dataplane nothing, where looking now and then would wake our thread. */
static bool watch_folder(struct perfmon_listeners *listeners)
{
	char events[4096];

	if (!perfmon_socket_is_ours(listeners->folder_watch))
		listeners->folder_watch =
			perfmon_socket_of(inotify_init1(IN_CLOEXEC | IN_NONBLOCK));
	if (inotify_add_watch(listeners->folder_watch.fd, listeners->dir.path,
			      IN_DELETE | IN_MOVED_FROM | IN_MOVE_SELF) < 0)
		return false;
	while (read(listeners->folder_watch.fd, events, sizeof(events)) > 0)
		;
	return true;
}

static bool is_in_order(const struct perfmon_listeners *listeners, size_t i)
{
	return perfmon_socket_is_ours(listeners->sockets[i]) &&
	       perfmon_run_dir_has(&listeners->dir, listeners->names[i]);
}

static int open_missing(struct perfmon_listeners *listeners, struct perfmon_error *err)
{
	int rc = open_wake(listeners, err);

	for (size_t i = 0; i < PERFMON_SOCKETS && !rc; i++) {
		if (is_in_order(listeners, i))
			continue;
		rc = perfmon_run_dir_prepare(&listeners->dir, err);
		if (rc)
			return rc;
		perfmon_socket_close(&listeners->sockets[i]);
		int fd = perfmon_run_dir_listen(&listeners->dir, listeners->names[i], err);

		listeners->sockets[i] = perfmon_socket_of(fd);
		rc = PERFMON_MIN(fd, 0);
	}
	return rc;
}

int perfmon_listeners_open(struct perfmon_listeners *listeners, struct perfmon_error *err)
{
	const struct perfmon_socket none = { -1 };

	listeners->owner = getpid();
	listeners->sockets[0] = listeners->sockets[1] = listeners->folder_watch = none;
	listeners->wake[0] = listeners->wake[1] = none;
	return open_missing(listeners, err);
}

bool perfmon_listeners_repair(struct perfmon_listeners *listeners)
{
	if (!PERFMON_ACQUIRE(listeners->owner)) {
		perfmon_socket_close(&listeners->folder_watch);
		return true;
	}
	if (open_missing(listeners, &(struct perfmon_error){ 0 }))
		return false;
	return watch_folder(listeners) && is_in_order(listeners, 0) && is_in_order(listeners, 1);
}

void perfmon_listeners_wake(const struct perfmon_listeners *listeners)
{
	struct perfmon_socket wake = { PERFMON_LOAD(listeners->wake[1].fd),
				       PERFMON_LOAD(listeners->wake[1].inode) };

	if (perfmon_socket_is_ours(wake))
		send(wake.fd, "", 1, MSG_NOSIGNAL);
}

void perfmon_listeners_withdraw(struct perfmon_listeners *listeners)
{
	pid_t self = getpid();

	if (!__atomic_compare_exchange_n(&listeners->owner, &self, 0, false, __ATOMIC_ACQ_REL,
					 __ATOMIC_RELAXED))
		return;
	for (size_t i = 0; i < PERFMON_SOCKETS; i++)
		if (listeners->sockets[i].fd >= 0)
			perfmon_run_dir_unlink(&listeners->dir, listeners->names[i]);
}

void perfmon_listeners_close(struct perfmon_listeners *listeners)
{
	if (perfmon_socket_is_ours(listeners->wake[0]))
		perfmon_socket_close(&listeners->folder_watch);
	for (size_t i = 0; i < PERFMON_SOCKETS; i++)
		perfmon_socket_close(&listeners->sockets[i]);
	perfmon_socket_close(&listeners->wake[0]);
	perfmon_socket_close(&listeners->wake[1]);
}
