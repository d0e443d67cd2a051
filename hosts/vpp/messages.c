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

static const double PAUSE_SECONDS = 0.0001, PATIENCE_SECONDS = 10;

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

/* Sending to a full queue would stop VPP's main thread, so a quarter is left for VPP's own replies.
 */
static bool has_room(const vl_api_registration_t *client)
{
	if (!client || client->registration_type > REGISTRATION_TYPE_SHMEM)
		return client && vec_len(client->output_vector) < PERFMON_MAX_QUEUED_BYTES;
	const svm_queue_t *queue = client->vl_input_queue;

	return queue && PERFMON_LOAD(queue->cursize) < queue->maxsize - queue->maxsize / 4;
}

/* Returns how far it got. */
static size_t send_what_fits(uint32_t client_index, const struct perfmon_buffer *from, size_t at)
{
	while (at < from->length && !from->failed) {
		vl_api_registration_t *client = vl_api_client_index_to_registration(client_index);
		size_t length = perfmon_frame_length(from->bytes + at);
		struct header *message =
			has_room(client)
				? copy_to_segment(from->bytes + at + PERFMON_FRAME_HEADER, length)
				: NULL;

		if (!message)
			break;
		message->id =
			htons(ntohs(message->id) - PERFMON_FIRST_MESSAGE_ID - FIRST + first_id);
		vl_api_send_msg(client, (u8 *)message);
		at += PERFMON_FRAME_HEADER + length;
	}
	return at;
}

/* For events, which a client that lags must do without. */
static void send_frames(const struct perfmon_peer *peer)
{
	send_what_fits(peer->client_index, &frames, 0);
	perfmon_buffer_free(&frames);
}

/*
 * While the client's queue is full, the API's process sleeps and the main loop goes on. All
 * further requests, such as the ping that ends a dump, wait their turn. False if the client
 * takes nothing.
 */
static bool send_all_frames(uint32_t client_index)
{
	vlib_main_t *vm = vlib_get_main();
	struct perfmon_buffer ours = frames;
	double last_sent = vlib_time_now(vm);
	size_t at = 0;

	frames = (struct perfmon_buffer){ 0 };
	for (size_t before = 0; (at = send_what_fits(client_index, &ours, before)) < ours.length;
	     before = at) {
		last_sent = at > before ? vlib_time_now(vm) : last_sent;
		if (ours.failed || !vlib_in_process_context(vm) ||
		    !vl_api_client_index_to_registration(client_index) ||
		    vlib_time_now(vm) > last_sent + PATIENCE_SECONDS)
			break;
		vlib_process_suspend(vm, PAUSE_SECONDS);
	}
	bool is_sent = at == ours.length && !ours.failed;

	perfmon_buffer_free(&ours);
	return is_sent;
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

struct answer {
	void *request; /* NULL once it has been read */
	uint32_t client_index;
	bool has_more;
};

static void add_frames(void *argument)
{
	struct answer *answer = argument;
	struct perfmon_peer *peer = peer_of(answer->client_index);

	if (answer->request)
		perfmon_peer_request(peer, kind_of(answer->request), answer->request);
	answer->request = NULL;
	answer->has_more = perfmon_peer_continue(peer, FRAME_BYTES_AT_A_TIME);
}

static void abandon(void *answer)
{
	perfmon_peer_end_dump(peer_of(((struct answer *)answer)->client_index));
}

static void handle(void *request)
{
	struct answer answer = { request, ((struct header *)request)->client_index, true };

	while (answer.has_more) {
		perfmon_vpp_run(add_frames, &answer);
		if (send_all_frames(answer.client_index))
			continue;
		clib_warning("perfmon: a client takes no replies, so its answer is cut short");
		perfmon_vpp_run(abandon, &answer);
		break;
	}
}

static uword claimed_size(void *message)
{
	return perfmon_message_size(kind_of(message), message);
}

static void notify_all(void *notification)
{
	for (uint32_t i = 0; i < vec_len(waiting); i++) {
		perfmon_peer_notify(&waiting[i], notification);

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
		if (has_room(vl_api_client_index_to_registration(waiting[i].client_index)))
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
