#pragma once

#include "api/server.h"
#include "cli/words.h"

#include <stdlib.h>
#include <string.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* Gives a protocol its input in two pieces, as a socket might, and takes all that it answers. */
static inline void converse(const struct perfmon_protocol *protocol, const uint8_t *data,
			    size_t size)
{
	struct perfmon_connection connection = { .state = calloc(1, protocol->state_size) };

	for (int piece = 0; piece < 2; piece++) {
		perfmon_buffer_add(&connection.in, data + (piece ? size / 2 : 0),
				   piece ? size - size / 2 : size / 2);
		connection.ended = piece;
		for (bool more = true; more && !connection.closing;) {
			more = protocol->advance(&connection, perfmon_cli_run, true) !=
				       PERFMON_WAITING ||
			       connection.out.length;
			perfmon_buffer_free(&connection.out);
		}
	}
	if (protocol->close)
		protocol->close(&connection);
	perfmon_buffer_free(&connection.in);
	free(connection.state);
}
