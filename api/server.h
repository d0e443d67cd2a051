/* The thread that serves the sockets. It never blocks on a client. */
#pragma once

#include "api/peer.h"

/* More output than this is not produced until the client has taken some. */
enum {
	PERFMON_OUTPUT_FILL = 128 << 10
};

struct perfmon_connection {
	struct perfmon_buffer in, out;
	size_t held;  /* further bytes that wait for this client */
	double due;   /* when the protocol next needs advance(), without any input */
	bool ended;   /* the client will send no more */
	bool closing; /* close once `out` is sent */
	void *state;  /* the protocol's, zeroed at first */
};

enum perfmon_progress {
	PERFMON_WAITING, /* for input, for `due`, or for room in `out` */
	PERFMON_READY,	 /* there is more to do at once */
	PERFMON_WORKED,	 /* the same, and a command was run */
};

struct perfmon_protocol {
	const char *socket_name;
	size_t state_size;
	/* Takes one step. Commands may be slow, so it runs one only if `may_work`. */
	enum perfmon_progress (*advance)(struct perfmon_connection *connection, perfmon_cli_fn *cli,
					 bool may_work);
	void (*notify)(struct perfmon_connection *connection,
		       const struct perfmon_notification *notification); /* optional */
	void (*close)(struct perfmon_connection *connection);		 /* optional */
};

extern const struct perfmon_protocol perfmon_api_protocol;

/* Serves api.sock, and a second socket, from the run folder. Once for each process, forked ones
 * too. */
int perfmon_server_start(const struct perfmon_protocol *second, perfmon_cli_fn *cli,
			 struct perfmon_error *err);

/* Removes the sockets' names. Any thread, also at exit. */
void perfmon_server_withdraw(void);

/* From a command that came by a socket: ends the server once it has sent the reply. */
void perfmon_server_stop(void);
