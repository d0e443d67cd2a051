#include "cli/perfmonctl/client/ctl.h"

#include <endian.h>
#include <stdarg.h>

struct answer {
	struct perfmon_table *table;
	struct perfmon_error *err;
	bool came;
	int rc;
};

int ctl_connect(struct ctl *ctl, struct perfmon_error *err)
{
	if (!ctl->client)
		ctl->client = perfmon_client_open(ctl->socket, ctl->timeout, err);
	return ctl->client ? 0 : err->code;
}

void ctl_disconnect(struct ctl *ctl)
{
	perfmon_client_close(ctl->client);
	ctl->client = NULL;
}

static void take_table(void *context, enum perfmon_message kind, const void *message)
{
	const struct perfmon_msg_table_reply *reply = message;
	struct answer *answer = context;

	if (kind != PERFMON_MSG_TABLE_REPLY)
		return;
	answer->came = true;
	if (!reply->retval && answer->table)
		answer->rc = perfmon_table_decode(answer->table, reply->data,
						  be32toh(reply->length), answer->err);
}

int ctl_ask(struct ctl *ctl, struct perfmon_table *table, struct perfmon_error *err,
	    const char *format, ...)
{
	struct answer answer = { table, err, false, 0 };
	struct perfmon_buffer request = { 0 };
	struct perfmon_arena arena = { 0 };
	va_list arguments;

	if (table)
		*table = (struct perfmon_table){ 0 };
	va_start(arguments, format);
	perfmon_buffer_extend(&request, sizeof(struct perfmon_msg_table));
	perfmon_buffer_add_text(&request, perfmon_arena_vprintf(&arena, format, arguments));
	va_end(arguments);
	int rc = request.failed || arena.failed ? perfmon_fail_memory(err) : ctl_connect(ctl, err);

	if (!rc) {
		((struct perfmon_msg_table *)request.bytes)->command_length =
			htobe32((uint32_t)(request.length - sizeof(struct perfmon_msg_table)));
		rc = perfmon_client_call(ctl->client, PERFMON_MSG_TABLE, request.bytes,
					 request.length, take_table, &answer, err);
	}
	/* The next question connects anew, perhaps to a dataplane that has restarted. */
	if (!answer.came)
		ctl_disconnect(ctl);
	perfmon_buffer_free(&request);
	perfmon_arena_free(&arena);
	return rc ? rc : answer.rc;
}
