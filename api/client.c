#include "api/run_dir.h"
#include "api/wire.h"
#include "base/capacity.h"
#include "base/text.h"

#include <endian.h>
#include <perfmon/client.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

enum {
	UNKNOWN = PERFMON_MESSAGES,
	READ_SIZE = 256 << 10
};

struct perfmon_client {
	int fd, timeout_ms;
	uint32_t index, context;
	uint16_t ids[PERFMON_MESSAGES]; /* 0 where the server lacks the message */
	struct perfmon_buffer in;
	size_t consumed;
};

static int wait_until_ready(const struct perfmon_client *client, short event,
			    struct perfmon_error *err)
{
	int ready;

	do
		ready = poll(&(struct pollfd){ client->fd, event, 0 }, 1, client->timeout_ms);
	while (ready < 0 && errno == EINTR);
	return ready > 0 ? 0
			 : perfmon_fail(err, -ETIMEDOUT,
					"the dataplane did not answer within %g s; is it stopped?",
					client->timeout_ms / 1000.0);
}

static int fail_closed(struct perfmon_error *err)
{
	return perfmon_fail(err, -ECONNRESET,
			    "the dataplane closed the connection: it has exited, has %d clients "
			    "already, or does not admit this user",
			    PERFMON_MAX_CLIENTS);
}

static int send_message(struct perfmon_client *client, enum perfmon_message kind,
			const void *request, size_t size, struct perfmon_error *err)
{
	const struct perfmon_field *index = perfmon_field_named(kind, "client_index");
	struct perfmon_buffer frame = { 0 };
	char *bytes = perfmon_frame_add(&frame, kind, 0, size - perfmon_messages[kind].size);
	int rc = bytes ? 0 : perfmon_fail_memory(err);

	if (bytes) {
		memcpy(bytes, request, size);
		memcpy(bytes, &(uint16_t){ htobe16(client->ids[kind]) }, sizeof(uint16_t));
		perfmon_message_set_context(kind, bytes, client->context);
		if (index)
			perfmon_field_store(bytes, index, perfmon_integer(client->index));
	}
	for (size_t done = 0; done < frame.length && !rc;) {
		ssize_t sent =
			send(client->fd, frame.bytes + done, frame.length - done, MSG_NOSIGNAL);

		if (sent >= 0)
			done += (size_t)sent;
		else
			rc = errno == EAGAIN ? wait_until_ready(client, POLLOUT, err)
					     : fail_closed(err);
	}
	perfmon_buffer_free(&frame);
	return rc;
}

static int fill(struct perfmon_client *client, size_t wanted, struct perfmon_error *err)
{
	struct perfmon_buffer *in = &client->in;

	while (in->length - client->consumed < wanted) {
		perfmon_buffer_drop_front(in, client->consumed);
		client->consumed = 0;
		char *room = perfmon_buffer_reserve(in, READ_SIZE);

		if (!room)
			return perfmon_fail_memory(err);
		ssize_t got = recv(client->fd, room, READ_SIZE, 0);

		in->length -= READ_SIZE - (size_t)PERFMON_MAX(got, 0);
		if (!got || (got < 0 && errno != EAGAIN))
			return fail_closed(err);
		if (got < 0 && wait_until_ready(client, POLLIN, err))
			return -ETIMEDOUT;
	}
	return 0;
}

/* Returns the message's kind, or UNKNOWN for one of VPP's own. */
static int next_message(struct perfmon_client *client, const char **message,
			struct perfmon_error *err)
{
	int rc = fill(client, PERFMON_FRAME_HEADER, err), kind = 0;

	if (rc)
		return rc;
	size_t length = perfmon_frame_length(client->in.bytes + client->consumed);

	if (length < sizeof(uint16_t) || length > PERFMON_MAX_QUEUED_BYTES)
		return perfmon_fail(err, -EPROTO,
				    "this socket does not speak the binary API; use api.sock");
	rc = fill(client, PERFMON_FRAME_HEADER + length, err);
	if (rc)
		return rc;
	*message = client->in.bytes + client->consumed + PERFMON_FRAME_HEADER;
	client->consumed += PERFMON_FRAME_HEADER + length;
	uint16_t id = (uint16_t)((uint8_t)(*message)[0] << 8 | (uint8_t)(*message)[1]);

	while (kind < UNKNOWN && !(id && client->ids[kind] == id))
		kind++;
	if (kind != UNKNOWN &&
	    !perfmon_message_is_whole((enum perfmon_message)kind, *message, length))
		return perfmon_fail(err, -EPROTO, "the dataplane sent a damaged %s",
				    perfmon_messages[kind].name);
	return kind;
}

int perfmon_client_receive(struct perfmon_client *client, perfmon_message_fn *on_message,
			   void *context, struct perfmon_error *err)
{
	const char *message = "";
	int kind = next_message(client, &message, err);

	if (kind >= 0 && kind != UNKNOWN && on_message)
		on_message(context, (enum perfmon_message)kind, message);
	return PERFMON_MIN(kind, 0);
}

/* A failed reply's last field is its text. */
static int result_of(enum perfmon_message kind, const char *reply, struct perfmon_error *err)
{
	const struct perfmon_message_shape *shape = &perfmon_messages[kind];
	const struct perfmon_field *retval = perfmon_field_named(kind, "retval"),
				   *last = &shape->fields[shape->field_count - 1];
	int rc = retval ? (int32_t)perfmon_field_number(reply, retval) : 0;

	if (!rc)
		return 0;
	int length = last->kind < PERFMON_FIELD_LONG_TEXT
			     ? 0
			     : (int)perfmon_field_number(
				       reply, last - (last->kind == PERFMON_FIELD_ARRAY));

	length -= length && reply[shape->size + (size_t)length - 1] == '\n';
	return perfmon_fail(err, rc, "%.*s", length, reply + shape->size);
}

int perfmon_client_call(struct perfmon_client *client, enum perfmon_message kind,
			const void *request, size_t size, perfmon_message_fn *on_message,
			void *context, struct perfmon_error *err)
{
	if (kind >= PERFMON_MESSAGES || size > PERFMON_MAX_MESSAGE_BYTES ||
	    !perfmon_message_is_whole(kind, request, size))
		return perfmon_fail(err, -EINVAL,
				    "the request is not a whole message of at most %d bytes",
				    PERFMON_MAX_MESSAGE_BYTES);
	if (!client->ids[kind])
		return perfmon_fail(
			err, -ENOSYS,
			"the dataplane does not know %s; load a perfmon plugin of this release",
			perfmon_messages[kind].name);
	bool dump = strstr(perfmon_messages[kind].name, "_dump_");

	client->context++;
	int rc = send_message(client, kind, request, size, err);

	if (!rc && dump)
		rc = send_message(client, PERFMON_MSG_CONTROL_PING,
				  &(struct perfmon_msg_control_ping){ 0 },
				  sizeof(struct perfmon_msg_control_ping), err);
	while (!rc) {
		const char *message = "";
		int got = next_message(client, &message, err);

		if (got < 0)
			return got;
		if (got == UNKNOWN)
			continue;
		bool ends = strstr(perfmon_messages[got].name, "_reply_") &&
			    perfmon_message_context((enum perfmon_message)got, message) ==
				    client->context;

		if (on_message && !(ends && dump))
			on_message(context, (enum perfmon_message)got, message);
		if (ends)
			return result_of((enum perfmon_message)got, message, err);
	}
	return rc;
}

static void learn_ids(void *context, enum perfmon_message kind, const void *message)
{
	const struct perfmon_msg_sockclnt_create_reply *reply = message;
	struct perfmon_client *client = context;

	if (kind != PERFMON_MSG_SOCKCLNT_CREATE_REPLY)
		return;
	client->index = be32toh(reply->index);
	for (size_t entry = 0; entry < be16toh(reply->count); entry++)
		for (size_t i = 0; i < PERFMON_MESSAGES; i++)
			if (!strncmp(reply->message_table[entry].name, perfmon_messages[i].name,
				     sizeof(reply->message_table[entry].name)))
				client->ids[i] = be16toh(reply->message_table[entry].index);
}

static int find_the_one(struct perfmon_buffer *paths, struct perfmon_error *err)
{
	perfmon_find_sockets(paths);
	if (!paths->length)
		return perfmon_fail(err, -ENOENT,
				    "no dataplane with perfmon is running for this user; use "
				    "`perfmonctl attach PID` or "
				    "`perfmonctl run -- PROGRAM`, or set PERFMON_RUN_DIR");
	paths->bytes[--paths->length] = '\0';
	if (strchr(paths->bytes, '\n'))
		return perfmon_fail(
			err, -ENOTUNIQ,
			"several dataplanes are running; choose one with --pid, --socket or "
			"PERFMON_RUN_DIR:\n%s",
			paths->bytes);
	return 0;
}

static int connect_to(struct perfmon_client *client, const char *path, struct perfmon_error *err)
{
	struct perfmon_msg_sockclnt_create hello = { .name = "perfmon-client" };

	client->fd = perfmon_connect(path, SOCK_STREAM);
	if (client->fd < 0)
		return perfmon_fail(
			err, client->fd, "cannot connect to %s: %s; %s", path,
			strerror(-client->fd),
			client->fd == -EACCES
				? "be the dataplane's user, root, or in its PERFMON_GROUP"
				: "is the dataplane running, with perfmon loaded?");
	client->ids[PERFMON_MSG_SOCKCLNT_CREATE] = PERFMON_FIRST_MESSAGE_ID;
	client->ids[PERFMON_MSG_SOCKCLNT_CREATE_REPLY] = PERFMON_FIRST_MESSAGE_ID + 1;
	return perfmon_client_call(client, PERFMON_MSG_SOCKCLNT_CREATE, &hello, sizeof(hello),
				   learn_ids, client, err);
}

struct perfmon_client *perfmon_client_open(const char *socket_path, double timeout_seconds,
					   struct perfmon_error *err)
{
	struct perfmon_client *client = calloc(1, sizeof(*client));
	struct perfmon_buffer found = { 0 };

	if (!client) {
		perfmon_fail_memory(err);
		return NULL;
	}
	client->fd = -1;
	client->timeout_ms =
		timeout_seconds > 0 && timeout_seconds < 1e6 ? (int)(timeout_seconds * 1000) : -1;
	int rc = socket_path ? 0 : find_the_one(&found, err);

	if (!rc)
		rc = connect_to(client, socket_path ?: found.bytes, err);
	perfmon_buffer_free(&found);
	if (!rc)
		return client;
	perfmon_client_close(client);
	return NULL;
}

void perfmon_client_close(struct perfmon_client *client)
{
	if (!client)
		return;
	if (client->fd >= 0)
		close(client->fd);
	perfmon_buffer_free(&client->in);
	free(client);
}

int perfmon_client_pid(const struct perfmon_client *client)
{
	struct ucred peer = { 0 };
	socklen_t size = sizeof(peer);

	getsockopt(client->fd, SOL_SOCKET, SO_PEERCRED, &peer, &size);
	return peer.pid;
}
