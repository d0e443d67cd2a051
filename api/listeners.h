/* The server's own descriptors, kept in order whatever the host or a clean-up job does to them. */
#pragma once

#include "api/run_dir.h"

enum {
	PERFMON_SOCKETS = 2
};

/* A host may close all descriptors and use their numbers again, so each is known by its inode. */
struct perfmon_socket {
	int fd; /* -1 if there is none */
	ino_t inode;
};

struct perfmon_socket perfmon_socket_of(int fd);
bool perfmon_socket_is_ours(struct perfmon_socket socket);
void perfmon_socket_close(struct perfmon_socket *socket);

struct perfmon_listeners {
	pid_t owner; /* 0 once the names are withdrawn */
	struct perfmon_run_dir dir;
	const char *names[PERFMON_SOCKETS];
	struct perfmon_socket sockets[PERFMON_SOCKETS];
	struct perfmon_socket
		wake[2]; /* a pair: perfmon_listeners_wake() makes the first readable */
	struct perfmon_socket folder_watch; /* readable when a name in the folder has gone */
};

/* Set `names` first. */
int perfmon_listeners_open(struct perfmon_listeners *listeners, struct perfmon_error *err);

/* Makes anew whatever is missing. False if that must be tried again later. */
bool perfmon_listeners_repair(struct perfmon_listeners *listeners);

/* Any thread. */
void perfmon_listeners_wake(const struct perfmon_listeners *listeners);

/* Removes the sockets' names. Any thread, also at exit. */
void perfmon_listeners_withdraw(struct perfmon_listeners *listeners);
void perfmon_listeners_close(struct perfmon_listeners *listeners);
