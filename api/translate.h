/* Requests fill a command's options, and replies take a table's cells, by the fields' names. */
#pragma once

#include "api/wire.h"
#include "command/command.h"

/* The request's texts are in `arena` and in `bytes`. */
int perfmon_read_request(enum perfmon_message message, const struct perfmon_command *command,
			 const void *bytes, struct perfmon_request *request,
			 struct perfmon_arena *arena, struct perfmon_error *err);

/* A reply also takes the properties of `table`, which may be NULL. */
void perfmon_add_reply(struct perfmon_buffer *out, enum perfmon_message reply, uint32_t context,
		       int rc, const char *text, const struct perfmon_table *table);

enum {
	PERFMON_MOST_FIELDS = 32
};

/* How a table's rows become messages of one kind. */
struct perfmon_row_format {
	enum perfmon_message message;
	uint32_t context;
	size_t value_count;
	int columns[PERFMON_MOST_FIELDS]; /* of each field, or -1 */
	struct perfmon_cell properties[PERFMON_MOST_FIELDS];
};

struct perfmon_row_format perfmon_row_format_for(enum perfmon_message message, uint32_t context,
						 const struct perfmon_table *table);

/* Adds the message of one row, and returns it or NULL. */
void *perfmon_add_details(struct perfmon_buffer *out, const struct perfmon_row_format *format,
			  const struct perfmon_table *table, size_t index);
