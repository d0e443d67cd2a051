/* perfmon.api through VPP's own binary API. */
#include "api/peer.h"
#include "base/clock.h"
#include "cli/words.h"
#include "hosts/vpp/host.h"

#include <math.h>
#include <vlibapi/api.h>
#include <vlibmemory/api.h>

enum {
	FIRST = PERFMON_FIRST_OWN_MESSAGE,
	FRAME_BYTES_AT_A_TIME = 1 << 20
};

struct header {
	uint16_t id;
	uint32_t client_index;
} __attribute__((packed));

static uint16_t first_id;
/* A vector of the clients that wait for an event, a reply or a page, or have a private reader. */
static struct perfmon_peer *waiting;
static struct perfmon_buffer frames;

static enum perfmon_message kind_of(const struct header *message)
{
	return (enum perfmon_message)(ntohs(message->id) - first_id + FIRST);
}

/* Messages live in VPP's API segment, which the table of a large profile may not fit. */
static struct header *copy_to_segment(const char *bytes, size_t length)
{
	static const char refusal[] = "the answer does not fit VPP's API segment; ask for fewer "
				      "rows, or raise api-segment { api-size }";
	void *copy = vl_msg_api_alloc_or_null((int)length);
	struct perfmon_msg_table_reply *reply;

	if (copy)
		return memcpy(copy, bytes, length);
	if (ntohs(((const struct header *)bytes)->id) !=
		    PERFMON_FIRST_MESSAGE_ID + PERFMON_MSG_TABLE_REPLY ||
	    !(reply = vl_msg_api_alloc_or_null(sizeof(*reply) + sizeof(refusal))))
		return NULL;
	memcpy(reply, bytes, sizeof(*reply));
	reply->retval = (int32_t)htonl((uint32_t)-E2BIG);
	reply->length = htonl(sizeof(refusal) - 1);
	memcpy(reply->data, refusal, sizeof(refusal));
	return (struct header *)reply;
}

/* Sending to a full queue would stop VPP's main thread. */
static bool has_room(const struct perfmon_peer *peer)
{
	vl_api_registration_t *client = vl_api_client_index_to_registration(peer->client_index);

	return client && vl_api_can_send_msg(client) &&
	       vec_len(client->output_vector) < PERFMON_MAX_QUEUED_BYTES;
}

static void send_frames(const struct perfmon_peer *peer)
{
	for (size_t at = 0; at < frames.length && !frames.failed;) {
		vl_api_registration_t *client =
			vl_api_client_index_to_registration(peer->client_index);
		size_t length = perfmon_frame_length(frames.bytes + at);

		struct header *message =
			client ? copy_to_segment(frames.bytes + at + PERFMON_FRAME_HEADER, length)
			       : NULL;

		if (!message)
			break;
		message->id =
			htons(ntohs(message->id) - PERFMON_FIRST_MESSAGE_ID - FIRST + first_id);
		vl_api_send_msg(client, (u8 *)message);
		at += PERFMON_FRAME_HEADER + length;
	}
	perfmon_buffer_free(&frames);
}

static struct perfmon_peer *peer_of(uint32_t client_index)
{
	struct perfmon_peer *peer;

	for (peer = waiting; peer < vec_end(waiting); peer++)
		if (peer->client_index == client_index)
			return peer;
	vec_add2(waiting, peer, 1);
	*peer = (struct perfmon_peer){ .out = &frames,
				       .cli = perfmon_cli_run,
				       .client_index = client_index };
	return peer;
}

static void answer(void *request)
{
	struct perfmon_peer *peer = peer_of(((struct header *)request)->client_index);

	perfmon_peer_request(peer, kind_of(request), request);
	while (perfmon_peer_continue(peer, FRAME_BYTES_AT_A_TIME))
		send_frames(peer);
	send_frames(peer);
}

static void handle(void *request)
{
	perfmon_vpp_run(answer, request);
}

static uword claimed_size(void *message)
{
	return perfmon_message_size(kind_of(message), message);
}

static void notify_all(void *notification)
{
	for (uint32_t i = 0; i < vec_len(waiting); i++) {
		perfmon_peer_notify(&waiting[i], notification);
		frames.failed |= !has_room(&waiting[i]);
		send_frames(&waiting[i]);
	}
}

bool perfmon_vpp_tell_clients(void)
{
	bool replies_to_come = false;

	for (struct perfmon_notification notification; perfmon_notifications_take(&notification);) {
		perfmon_vpp_run(notify_all, &notification);
	}
	for (uint32_t i = vec_len(waiting); i--;) {
		if (has_room(&waiting[i]))
			perfmon_peer_answer_due(&waiting[i], perfmon_seconds());
		send_frames(&waiting[i]);
		replies_to_come |= waiting[i].deferred_count > 0;
		if (!perfmon_peer_is_busy(&waiting[i]))
			vec_del1(waiting, i);
	}
	return replies_to_come;
}

static void free_peer(void *peer)
{
	perfmon_peer_free(peer);
}

static clib_error_t *forget_client(u32 client_index)
{
	for (uint32_t i = vec_len(waiting); i--;) {
		if (waiting[i].client_index != client_index)
			continue;
		perfmon_vpp_run(free_peer, &waiting[i]);
		vec_del1(waiting, i);
	}
	return NULL;
}

VL_MSG_API_REAPER_FUNCTION(forget_client);

static void leave_to_next_round(void)
{
}

void perfmon_vpp_register_messages(void)
{
	api_main_t *api = vlibapi_get_main();

	first_id = vl_msg_api_get_msg_ids("perfmon_" PERFMON_VERSION, PERFMON_MESSAGES - FIRST);
	for (int kind = FIRST; kind < PERFMON_MESSAGES; kind++) {
		const struct perfmon_message_shape *shape = &perfmon_messages[kind];
		int id = first_id + kind - FIRST;
		bool request = kind != PERFMON_MSG_EVENT && kind != PERFMON_MSG_STALL_EVENT &&
			       perfmon_field_named(kind, "client_index");

		vl_msg_api_add_msg_name_crc(api, shape->name, id);
		vl_msg_api_config(&(vl_msg_api_msg_config_t){ .id = id,
							      .name = (char *)shape->name,
							      .handler = request ? handle : NULL,
							      .calc_size = claimed_size,
							      .size = (int)shape->size,
							      .is_mp_safe = 1 });
	}
	vec_add1(api->json_api_repr, (u8 *)perfmon_own_api_json);
	perfmon_notifications_listen(leave_to_next_round);
}
