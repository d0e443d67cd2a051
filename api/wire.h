/* Frames and fields of VPP's socket protocol, for the server and the client alike. */
#pragma once

#include "base/buffer.h"
#include "table/table.h"

#include <perfmon/messages.h>

/* The id of sockclnt_create. On our socket the others follow in order. */
enum {
	PERFMON_FIRST_MESSAGE_ID = 15,
	PERFMON_FRAME_HEADER = 16
};

/* What perfmonctl can send in a perfmon_table message, besides a line of the CLI. */
#define PERFMON_LINE_NEXT_PAGE "(next page)"
#define PERFMON_LINE_FOR_PEOPLE "(for people) "	 /* before a command whose answer people read */
#define PERFMON_LINE_OPEN_READER "(open reader)" /* the connection gets a private reader */
#define PERFMON_LINE_CLOSE_READER "(close reader)"
#define PERFMON_LINE_KEEP_READER                                                                   \
	"(keep reader)" /* the same, but it keeps its data if there is room */

enum perfmon_field_kind {
	PERFMON_FIELD_NUMBER,
	PERFMON_FIELD_REAL,
	PERFMON_FIELD_CHOICE,
	PERFMON_FIELD_TEXT,
	/* These two come last. The offset is of their elements, and their count is just before. */
	PERFMON_FIELD_LONG_TEXT,
	PERFMON_FIELD_ARRAY,
};

struct perfmon_field {
	const char *name;
	enum perfmon_field_kind kind;
	size_t offset, size; /* the size of an element, for the last two kinds */
	const char *const *choices;
};

struct perfmon_message_shape {
	const char *name; /* with its checksum */
	size_t size;	  /* without a variable tail */
	size_t field_count;
	const struct perfmon_field *fields;
};

extern const struct perfmon_message_shape perfmon_messages[PERFMON_MESSAGES];
/* A list of both files' definitions, and those of perfmon.api alone. */
extern const char perfmon_api_json[], perfmon_own_api_json[];

/* The payload's length in a frame's header. */
size_t perfmon_frame_length(const char *header);

/* Adds a frame with a zeroed message and `tail` more bytes. Sets id, context and a tail's count. */
void *perfmon_frame_add(struct perfmon_buffer *out, enum perfmon_message message, uint32_t context,
			size_t tail);

/* The size that a message claims to have, from its fixed part. */
size_t perfmon_message_size(enum perfmon_message message, const void *bytes);

/* Whether `size` bytes hold a whole message, with all of its variable tail. */
bool perfmon_message_is_whole(enum perfmon_message message, const void *bytes, size_t size);

uint32_t perfmon_message_context(enum perfmon_message message, const void *bytes);
void perfmon_message_set_context(enum perfmon_message message, void *bytes, uint32_t context);

const struct perfmon_field *perfmon_field_named(enum perfmon_message message, const char *name);
uint64_t perfmon_field_number(const void *message, const struct perfmon_field *field);

/* Stores a cell in a field of fixed size. Text becomes ASCII, which is all that vpp_papi takes. */
void perfmon_field_store(void *message, const struct perfmon_field *field,
			 struct perfmon_cell cell);
