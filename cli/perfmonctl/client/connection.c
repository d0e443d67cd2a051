#include "cli/perfmonctl/client/ctl.h"

#include "api/wire.h"

#include <endian.h>
#include <stdarg.h>
#include <string.h>

struct answer {
	struct perfmon_table *table;
	struct perfmon_error *err;
	bool came;
	int rc;
};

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

/* Returns 1 if the table has another page. */
static int exchange(struct ctl *ctl, const char *line, struct perfmon_table *table,
		    struct perfmon_error *err)
{
	struct perfmon_msg_table heading = { .command_length = htobe32((uint32_t)strlen(line)) };
	struct answer answer = { table, err, false, 0 };
	struct perfmon_buffer request = { 0 };

	perfmon_buffer_add(&request, &heading, sizeof(heading));
	perfmon_buffer_add_text(&request, line);
	int rc = request.failed ? perfmon_fail_memory(err)
				: perfmon_client_call(ctl->client, PERFMON_MSG_TABLE, request.bytes,
						      request.length, take_table, &answer, err);

	/* The next question connects anew, perhaps to a dataplane that has restarted. */
	if (!answer.came)
		ctl_disconnect(ctl);
	perfmon_buffer_free(&request);
	return rc ? rc : answer.rc;
}

int ctl_connect(struct ctl *ctl, struct perfmon_error *err)
{
	if (ctl->client)
		return 0;
	ctl->client = perfmon_client_open(ctl->socket, ctl->timeout, err);
	if (!ctl->client)
		return err->code;

	int rc = ctl->private_reader ? exchange(ctl, PERFMON_LINE_OPEN_READER, NULL, err) : 0;

	if (rc == -EINVAL)
		perfmon_fail(
			err, rc,
			"the plugin is of another release; use the perfmonctl that came with it");
	if (rc)
		ctl_disconnect(ctl);
	return rc;
}

void ctl_set_private(struct ctl *ctl, bool private_reader)
{
	ctl_disconnect(ctl);
	ctl->private_reader = private_reader;
}

int ctl_ask(struct ctl *ctl, struct perfmon_table *table, struct perfmon_error *err,
	    const char *format, ...)
{
	struct perfmon_arena arena = { 0 };
	va_list arguments;

	if (table)
		*table = (struct perfmon_table){ 0 };
	va_start(arguments, format);
	const char *line = perfmon_arena_vprintf(&arena, format, arguments);

	va_end(arguments);
	int rc = arena.failed ? perfmon_fail_memory(err) : ctl_connect(ctl, err);

	if (!rc)
		rc = exchange(ctl, line, table, err);
	while (rc > 0)
		rc = exchange(ctl, PERFMON_LINE_NEXT_PAGE, table, err);
	perfmon_arena_free(&arena);
	return rc;
}
