#include "cli/perfmonctl/client/ctl.h"

#include "api/wire.h"
#include "cli/perfmonctl/process/process.h"

#include <endian.h>
#include <limits.h>
#include <stdarg.h>
#include <stdlib.h>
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

bool ctl_choose_pid(struct ctl *ctl, const char *text, struct perfmon_error *err)
{
	char *end;
	long pid = strtol(text, &end, 10);

	if (end[strspn(end, " \t\r\n")] || pid <= 0 || pid > INT_MAX) {
		perfmon_fail(err, -EINVAL,
			     "'%s' is not one pid; `perfmonctl attach` lists the DPDK processes",
			     text);
		return false;
	}
	ctl->pid = (pid_t)pid;
	return true;
}

int ctl_find_socket(pid_t pid, char *path, size_t size, struct perfmon_error *err)
{
	struct perfmon_thread_status status;

	if (process_find_socket(pid, path, size))
		return 0;

	if (!process_status(pid, pid, &status))
		return perfmon_fail(err, -ESRCH, "there is no process %d", pid);
	if (process_has_our_threads(pid))
		return perfmon_fail(err, -EACCES,
				    "cannot reach the socket of process %d; run perfmonctl as its "
				    "user or as root",
				    pid);
	return perfmon_fail(
		err, -ENOENT,
		"perfmon is not attached to process %d; run `perfmonctl attach %d` first", pid,
		pid);
}

static void suggest_attaching(struct perfmon_error *err)
{
	struct perfmon_buffer lines = { 0 };

	process_list_dpdk(&lines);
	if (lines.length)
		perfmon_fail(err, -ENOENT,
			     "no dataplane with perfmon was found, but these DPDK processes are "
			     "running:%s",
			     lines.bytes);
	perfmon_buffer_free(&lines);
}

static void note_if_served(pid_t pid, void *only)
{
	if (process_has_our_threads(pid))
		*(pid_t *)only = *(pid_t *)only ? -1 : pid;
}

static int open_client(struct ctl *ctl, struct perfmon_error *err)
{
	char of_pid[PATH_MAX];
	pid_t only = 0;

	if (ctl->pid && ctl_find_socket(ctl->pid, of_pid, sizeof(of_pid), err))
		return err->code;
	ctl->client = perfmon_client_open(ctl->pid ? of_pid : ctl->socket, ctl->timeout, err);
	if (ctl->pid)
		process_forget_socket(of_pid);
	if (ctl->client)
		return 0;
	if (ctl->pid || ctl->socket || err->code != -ENOENT || perfmon_getenv("PERFMON_RUN_DIR"))
		return err->code;
	/* VPP, and a dataplane with a run folder of its own, are found by our threads in them. */
	perfmon_each_id("/proc", note_if_served, &only);
	if (only > 0 && process_find_socket(only, of_pid, sizeof(of_pid)))
		ctl->client = perfmon_client_open(of_pid, ctl->timeout, err);
	else
		suggest_attaching(err);
	return ctl->client ? 0 : err->code;
}

int ctl_connect(struct ctl *ctl, struct perfmon_error *err)
{
	if (ctl->client)
		return 0;
	if (open_client(ctl, err))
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
