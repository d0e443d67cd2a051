/* api.sock: the framing, the handshake and the other messages of core.api. */
#include "api/server.h"
#include "base/clock.h"
#include "base/text.h"

#include <endian.h>
#include <string.h>
#include <unistd.h>

struct session {
	struct perfmon_peer peer;
	uint32_t index; /* 0 before the handshake */
};

static void shake_hands(struct session *session, uint32_t context)
{
	static uint32_t sessions;
	struct perfmon_msg_sockclnt_create_reply *reply =
		perfmon_frame_add(session->peer.out, PERFMON_MSG_SOCKCLNT_CREATE_REPLY, context,
				  PERFMON_MESSAGES * sizeof(reply->message_table[0]));

	/* VPP marks the indexes of socket clients with the top bit. */
	session->index = ++sessions | 1U << 31;
	if (!reply)
		return;
	reply->index = htobe32(session->index);
	for (int i = 0; i < PERFMON_MESSAGES; i++) {
		reply->message_table[i].index = htobe16(PERFMON_FIRST_MESSAGE_ID + i);
		perfmon_copy_text(reply->message_table[i].name,
				  sizeof(reply->message_table[i].name), perfmon_messages[i].name);
	}
}

static void answer_ping(const struct session *session, uint32_t context)
{
	struct perfmon_msg_control_ping_reply *reply =
		perfmon_frame_add(session->peer.out, PERFMON_MSG_CONTROL_PING_REPLY, context, 0);

	if (reply) {
		reply->client_index = htobe32(session->index);
		reply->vpe_pid = htobe32((uint32_t)getpid());
	}
}

static void tell_version(struct perfmon_buffer *out, uint32_t context)
{
	struct perfmon_msg_show_version_reply *reply =
		perfmon_frame_add(out, PERFMON_MSG_SHOW_VERSION_REPLY, context, 0);

	if (reply) {
		perfmon_copy_text(reply->program, sizeof(reply->program), "perfmon");
		perfmon_copy_text(reply->version, sizeof(reply->version), PERFMON_VERSION);
	}
}

static void tell_definitions(struct perfmon_buffer *out, uint32_t context)
{
	size_t length = strlen(perfmon_api_json);
	struct perfmon_msg_get_api_json_reply *reply =
		perfmon_frame_add(out, PERFMON_MSG_GET_API_JSON_REPLY, context, length);

	if (reply)
		memcpy(reply->json, perfmon_api_json, length);
}

/* False if the connection should close. */
static bool handle(struct session *session, enum perfmon_message message, const void *bytes)
{
	uint32_t context = perfmon_message_context(message, bytes);

	if (!session->index != (message == PERFMON_MSG_SOCKCLNT_CREATE))
		return false;
	switch (message) {
	case PERFMON_MSG_SOCKCLNT_CREATE:
		shake_hands(session, context);
		return true;
	case PERFMON_MSG_SOCKCLNT_DELETE:
		perfmon_frame_add(session->peer.out, PERFMON_MSG_SOCKCLNT_DELETE_REPLY, context, 0);
		return false;
	case PERFMON_MSG_CONTROL_PING:
		answer_ping(session, context);
		return true;
	case PERFMON_MSG_SHOW_VERSION:
		tell_version(session->peer.out, context);
		return true;
	case PERFMON_MSG_GET_API_JSON:
		tell_definitions(session->peer.out, context);
		return true;
	default:
		return perfmon_peer_request(&session->peer, message, bytes);
	}
}

static enum perfmon_progress take_message(struct perfmon_connection *connection, bool may_work)
{
	struct session *session = connection->state;
	size_t length = connection->in.length < PERFMON_FRAME_HEADER
				? sizeof(uint16_t)
				: perfmon_frame_length(connection->in.bytes);

	if (length > PERFMON_MAX_MESSAGE_BYTES || length < sizeof(uint16_t)) {
		connection->closing = true;
		return PERFMON_WAITING;
	}
	if (connection->in.length < PERFMON_FRAME_HEADER + length) {
		connection->closing = connection->ended && !session->peer.deferred_count;
		return PERFMON_WAITING;
	}
	const unsigned char *bytes =
		(const unsigned char *)connection->in.bytes + PERFMON_FRAME_HEADER;
	unsigned message = (unsigned)(bytes[0] << 8 | bytes[1]) - PERFMON_FIRST_MESSAGE_ID;
	bool quick = message <= PERFMON_MSG_CONTROL_PING;

	if (!quick && !may_work)
		return PERFMON_READY;
	connection->closing = message >= PERFMON_MESSAGES ||
			      !perfmon_message_is_whole(message, bytes, length) ||
			      !handle(session, message, bytes);
	perfmon_buffer_drop_front(&connection->in, PERFMON_FRAME_HEADER + length);
	return quick ? PERFMON_READY : PERFMON_WORKED;
}

static enum perfmon_progress advance(struct perfmon_connection *connection, perfmon_cli_fn *cli,
				     bool may_work)
{
	struct perfmon_peer *peer = &((struct session *)connection->state)->peer;

	peer->out = &connection->out;
	peer->cli = cli;
	/* Strictly in order: the ping that follows a dump is what ends it. */
	enum perfmon_progress progress = perfmon_peer_continue(peer, PERFMON_OUTPUT_FILL)
						 ? PERFMON_WAITING
						 : take_message(connection, may_work);

	connection->due = perfmon_peer_answer_due(peer, perfmon_seconds());
	connection->held =
		peer->table.row_count * peer->table.column_count * sizeof(struct perfmon_cell);
	return progress;
}

static void notify(struct perfmon_connection *connection,
		   const struct perfmon_notification *notification)
{
	if (!connection->closing)
		perfmon_peer_notify(&((struct session *)connection->state)->peer, notification);
}

static void close_session(struct perfmon_connection *connection)
{
	perfmon_peer_free(&((struct session *)connection->state)->peer);
}

const struct perfmon_protocol perfmon_api_protocol = { "api.sock", sizeof(struct session), advance,
						       notify, close_session };
