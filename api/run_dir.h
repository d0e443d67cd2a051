/* Where the sockets are, and who may use them. */
#pragma once

#include "base/buffer.h"
#include "base/error.h"

#include <sys/types.h>
#include <sys/un.h>

enum {
	PERFMON_SOCKET_PATH_SIZE = sizeof(((struct sockaddr_un *)0)->sun_path)
};

struct perfmon_run_dir {
	char path[PERFMON_SOCKET_PATH_SIZE - sizeof("/api.sock") + 1];
	char chosen[PERFMON_SOCKET_PATH_SIZE]; /* the PERFMON_RUN_DIR that `path` came from, or ""
						*/
	bool is_private;		       /* made for this process, and removed with it */
	bool has_group;
	gid_t group;
};

/* $PERFMON_RUN_DIR or a private folder, made if need be; refused if others could tamper with it. */
int perfmon_run_dir_prepare(struct perfmon_run_dir *dir, struct perfmon_error *err);

/* Whether a socket is still there under its name. */
bool perfmon_run_dir_has(const struct perfmon_run_dir *dir, const char *name);

/* A listening socket. One that was left behind is replaced; a live one is not. */
int perfmon_run_dir_listen(const struct perfmon_run_dir *dir, const char *name,
			   struct perfmon_error *err);
void perfmon_run_dir_unlink(const struct perfmon_run_dir *dir, const char *name);

/* Whether the other end is our user, root, or in the configured group. */
bool perfmon_run_dir_admits(const struct perfmon_run_dir *dir, int connection);

/* A connected socket that does not block, or a negative errno value. */
int perfmon_connect(const char *path, int type);

/* The api.sock of each dataplane that answers, a line each. */
void perfmon_find_sockets(struct perfmon_buffer *paths);
