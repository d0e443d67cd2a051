/* One client's side of perfmon.api, whatever carries the frames: our socket, or VPP's own. */
#pragma once

#include "api/translate.h"

/* Runs a line of the CLI. A table with the property "wait" asks for its reply to be that late. */
typedef int perfmon_cli_fn(const char *line, struct perfmon_reader *reader,
			   struct perfmon_table *table, struct perfmon_error *err);

/* Start with { .out = ..., .cli = ... }. */
struct perfmon_peer {
	struct perfmon_buffer *out;
	perfmon_cli_fn *cli;

	struct perfmon_reader *reader; /* a private one, or NULL */
	bool subscribed, wants_stalls;
	uint32_t client_index, pid;

	/* The dump that is being sent. Rows become frames only as the client takes them. */
	const struct perfmon_route *route;
	struct perfmon_row_format format;
	struct perfmon_table table; /* with no route, one whose next page perfmonctl may ask for */
	size_t next_row;

	struct perfmon_deferred {
		uint32_t context;
		uint32_t run; /* perfmon_start waits for the end of this run... */
		double due;   /* ...and cli_inband for this time */
	} deferred[PERFMON_MAX_DEFERRED];
	size_t deferred_count;
};

/* Handles a whole message. False if it is no request of perfmon.api, nor cli_inband. */
bool perfmon_peer_request(struct perfmon_peer *peer, enum perfmon_message message,
			  const void *bytes);

/* Adds rows of the dump in progress until `out` is `fill` long. True while rows are left. */
bool perfmon_peer_continue(struct perfmon_peer *peer, size_t fill);

void perfmon_peer_end_dump(struct perfmon_peer *peer);

/* It may take the engine's lock. */
void perfmon_peer_notify(struct perfmon_peer *peer,
			 const struct perfmon_notification *notification);

/* Sends the replies that are due. Returns the time of the next, or infinity. */
double perfmon_peer_answer_due(struct perfmon_peer *peer, double now);

/* Whether it holds anything that must outlast a request. */
bool perfmon_peer_is_busy(const struct perfmon_peer *peer);

void perfmon_peer_free(struct perfmon_peer *peer);
