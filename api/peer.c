#include "api/peer.h"

#include "base/clock.h"
#include "base/text.h"

#include <endian.h>
#include <math.h>
#include <string.h>

enum {
	NONE = PERFMON_MESSAGES,
	/* A subscriber that has this much to read gets no stalls until it has caught up. */
	STALL_BACKLOG_BYTES = 4 << 20
};

struct perfmon_route {
	enum perfmon_message request;
	enum perfmon_command_id command;
	int details, reply;
};

#define CALL(name, command)                                                                        \
	{                                                                                          \
		PERFMON_MSG_##name, command, NONE, PERFMON_MSG_##name##_REPLY                      \
	}
#define DUMP(name, command)                                                                        \
	{                                                                                          \
		PERFMON_MSG_##name##_DUMP, command, PERFMON_MSG_##name##_DETAILS, NONE             \
	}

static const struct perfmon_route routes[] = {
	CALL(START, PERFMON_START),
	CALL(STOP, PERFMON_STOP),
	CALL(RESET, PERFMON_RESET),
	CALL(STATUS, PERFMON_SHOW_STATUS),
	CALL(LOAD_BUNDLE, PERFMON_LOAD_BUNDLE),
	CALL(PROFILE_START, PERFMON_PROFILE_START),
	CALL(PROFILE_STOP, PERFMON_PROFILE_STOP),
	DUMP(STATS, PERFMON_SHOW_STATISTICS),
	DUMP(HISTORY, PERFMON_SHOW_HISTORY),
	DUMP(BUNDLES, PERFMON_SHOW_BUNDLE),
	DUMP(SOURCES, PERFMON_SHOW_SOURCE),
	DUMP(EVENTS, PERFMON_SHOW_EVENTS),
	DUMP(HEALTH, PERFMON_SHOW_HEALTH),
	DUMP(FINDINGS, PERFMON_SHOW_FINDINGS),
	DUMP(GRAPH, PERFMON_SHOW_GRAPH),
	DUMP(PROFILE, PERFMON_SHOW_PROFILE),
	CALL(MONITOR_START, PERFMON_MONITOR_START),
	CALL(MONITOR_STOP, PERFMON_MONITOR_STOP),
	DUMP(LOAD, PERFMON_SHOW_LOAD),
	DUMP(STALLS, PERFMON_SHOW_STALLS),
	DUMP(STALL_GROUPS, PERFMON_SHOW_STALLS),
	DUMP(DROPS, PERFMON_SHOW_DROPS),
	DUMP(PLACEMENT, PERFMON_SHOW_PLACEMENT),
	{ PERFMON_MSG_STATS_GET, PERFMON_SHOW_STATISTICS, PERFMON_MSG_STATS_DETAILS,
	  PERFMON_MSG_STATS_GET_REPLY },
};

static void begin_dump(struct perfmon_peer *peer, const struct perfmon_route *route,
		       uint32_t context, const struct perfmon_table *table)
{
	perfmon_table_free(&peer->table);
	peer->route = route;
	peer->format = perfmon_row_format_for((enum perfmon_message)route->details, context, table);
	peer->table = *table;
	peer->next_row = 0;
}

void perfmon_peer_end_dump(struct perfmon_peer *peer)
{
	perfmon_table_free(&peer->table);
	peer->route = NULL;
}

bool perfmon_peer_continue(struct perfmon_peer *peer, size_t fill)
{
	struct perfmon_table *table = &peer->table;
	struct perfmon_error err = { 0 };

	if (!peer->route)
		return false;
	while (!err.code && !peer->out->failed &&
	       (peer->next_row < table->row_count || table->rest)) {
		if (peer->out->length >= fill)
			return true;
		if (peer->next_row < table->row_count) {
			perfmon_add_details(peer->out, &peer->format, table, peer->next_row++);
		} else {
			peer->next_row = 0;
			perfmon_table_next_page(table, &err);
		}
	}
	if (peer->route->reply != NONE)
		perfmon_add_reply(peer->out, (enum perfmon_message)peer->route->reply,
				  peer->format.context, err.code, err.text, NULL);
	/* A dump has no way to say that it is cut short, so its connection must close. */
	else if (err.code)
		peer->out->failed = true;
	perfmon_peer_end_dump(peer);
	return false;
}

static int check_room_to_wait(const struct perfmon_peer *peer, struct perfmon_error *err)
{
	if (peer->deferred_count < PERFMON_MAX_DEFERRED)
		return 0;
	return perfmon_fail(err, -EBUSY,
			    "this connection already has %d requests waiting; let one finish",
			    PERFMON_MAX_DEFERRED);
}

static void follow_route(struct perfmon_peer *peer, const struct perfmon_route *route,
			 const void *bytes)
{
	bool waits = route->request == PERFMON_MSG_START &&
		     ((const struct perfmon_msg_start *)bytes)->wait;
	uint32_t context = perfmon_message_context(route->request, bytes);
	struct perfmon_request request = { .sum = route->request == PERFMON_MSG_STALL_GROUPS_DUMP };
	struct perfmon_arena arena = { 0 };
	struct perfmon_table table = { 0 };
	struct perfmon_error err;
	int rc = perfmon_read_request(route->request, &perfmon_commands[route->command], bytes,
				      &request, &arena, &err);

	if (!rc && waits)
		rc = check_room_to_wait(peer, &err);
	if (!rc)
		rc = perfmon_execute(&perfmon_commands[route->command], &request, &table, &err);
	perfmon_arena_free(&arena);
	if (!rc && route->details != NONE) {
		begin_dump(peer, route, context, &table);
		return;
	}
	if (!rc && waits)
		peer->deferred[peer->deferred_count++] = (struct perfmon_deferred){
			context, (uint32_t)perfmon_cell_integer(perfmon_table_get(&table, "run")),
			INFINITY
		};
	else if (route->reply != NONE)
		perfmon_add_reply(peer->out, (enum perfmon_message)route->reply, context, rc,
				  rc ? err.text : "", &table);
	perfmon_table_free(&table);
}

static void close_reader(struct perfmon_peer *peer, bool keep)
{
	if (!peer->reader)
		return;
	perfmon_engine_lock();
	perfmon_reader_close(peer->reader, keep);
	perfmon_engine_after_command();
	perfmon_engine_unlock();
	peer->reader = NULL;
}

/* Leaves the answer in the peer's table. */
static int run_for_perfmonctl(struct perfmon_peer *peer, const char *line,
			      struct perfmon_error *err)
{
	if (peer->table.rest && !strcmp(line, PERFMON_LINE_NEXT_PAGE))
		return perfmon_table_next_page(&peer->table, err);
	perfmon_table_free(&peer->table);
	if (!strcmp(line, PERFMON_LINE_KEEP_READER) || !strcmp(line, PERFMON_LINE_CLOSE_READER)) {
		close_reader(peer, !strcmp(line, PERFMON_LINE_KEEP_READER));
		return 0;
	}
	if (strcmp(line, PERFMON_LINE_OPEN_READER) != 0)
		return peer->cli(line, peer->reader, &peer->table, err);
	perfmon_engine_lock();
	peer->reader = peer->reader ?: perfmon_reader_open();
	perfmon_engine_unlock();
	return peer->reader ? 0 : perfmon_fail_memory(err);
}

static void add_data_reply(struct perfmon_peer *peer, enum perfmon_message message,
			   uint32_t context, const struct perfmon_error *err,
			   struct perfmon_buffer *data)
{
	if (err) {
		perfmon_buffer_free(data);
		perfmon_format_error(data, err);
	}
	struct perfmon_msg_table_reply *reply =
		perfmon_frame_add(peer->out, message, context, data->length);

	peer->out->failed |= data->failed;
	if (reply) {
		reply->retval = (int32_t)htobe32(err ? (uint32_t)err->code : 0);
		memcpy(reply->data, perfmon_buffer_text(data), data->length);
	}
	perfmon_buffer_free(data);
}

static void answer_with_table(struct perfmon_peer *peer, uint32_t context, const char *line)
{
	struct perfmon_buffer page = { 0 };
	struct perfmon_error err;
	int rc = run_for_perfmonctl(peer, line, &err);

	if (!rc)
		perfmon_table_encode(&page, &peer->table);
	add_data_reply(peer, PERFMON_MSG_TABLE_REPLY, context, rc ? &err : NULL, &page);
	if (rc || !peer->table.rest)
		perfmon_table_free(&peer->table);
}

static void answer_with_text(struct perfmon_peer *peer, uint32_t context, const char *line)
{
	struct perfmon_buffer text = { 0 };
	struct perfmon_table table;
	struct perfmon_error err;
	int rc = peer->cli(line, NULL, &table, &err);
	double wait = perfmon_cell_number(perfmon_table_get(&table, "wait"));

	if (!rc)
		rc = wait > 0 ? check_room_to_wait(peer, &err)
			      : perfmon_table_format_all(&text, &table, &err);
	if (!rc && wait > 0)
		peer->deferred[peer->deferred_count++] =
			(struct perfmon_deferred){ context, 0, perfmon_seconds() + wait };
	else
		add_data_reply(peer, PERFMON_MSG_CLI_INBAND_REPLY, context, rc ? &err : NULL,
			       &text);
	perfmon_table_free(&table);
}

static void run_line(struct perfmon_peer *peer, enum perfmon_message message, const void *bytes)
{
	const struct perfmon_field *field = &perfmon_messages[message].fields[2];
	uint32_t context = perfmon_message_context(message, bytes);
	struct perfmon_buffer line = { 0 };

	perfmon_buffer_add(&line, (const char *)bytes + field->offset,
			   perfmon_field_number(bytes, field));
	if (line.failed)
		peer->out->failed = true;
	else if (message == PERFMON_MSG_TABLE)
		answer_with_table(peer, context, perfmon_buffer_text(&line));
	else
		answer_with_text(peer, context, perfmon_buffer_text(&line));
	perfmon_buffer_free(&line);
}

_Static_assert(sizeof(struct perfmon_msg_table_reply) ==
		       sizeof(struct perfmon_msg_cli_inband_reply),
	       "add_data_reply() fills both alike");

_Static_assert(sizeof(struct perfmon_msg_want_perfmon_events) ==
		       sizeof(struct perfmon_msg_want_perfmon_stalls),
	       "subscribe() reads both alike");

static void subscribe(struct perfmon_peer *peer, enum perfmon_message message,
		      const struct perfmon_msg_want_perfmon_events *want)
{
	bool to_stalls = message == PERFMON_MSG_WANT_PERFMON_STALLS;

	*(to_stalls ? &peer->wants_stalls : &peer->subscribed) = want->enable_disable;
	peer->client_index = want->client_index;
	peer->pid = want->pid;
	perfmon_add_reply(peer->out,
			  to_stalls ? PERFMON_MSG_WANT_PERFMON_STALLS_REPLY
				    : PERFMON_MSG_WANT_PERFMON_EVENTS_REPLY,
			  perfmon_message_context(message, want), 0, "", NULL);
}

bool perfmon_peer_request(struct perfmon_peer *peer, enum perfmon_message message,
			  const void *bytes)
{
	if (message == PERFMON_MSG_CLI_INBAND || message == PERFMON_MSG_TABLE) {
		run_line(peer, message, bytes);
		return true;
	}
	if (message == PERFMON_MSG_WANT_PERFMON_EVENTS ||
	    message == PERFMON_MSG_WANT_PERFMON_STALLS) {
		subscribe(peer, message, bytes);
		return true;
	}
	for (size_t i = 0; i < PERFMON_COUNT_OF(routes); i++) {
		if (routes[i].request == message) {
			follow_route(peer, &routes[i], bytes);
			return true;
		}
	}
	return false;
}

static void tell_stalls(struct perfmon_peer *peer, const struct perfmon_notification *notification)
{
	struct perfmon_request request = { .after_stall = notification->after_stall,
					   .last_stall = notification->last_stall };
	struct perfmon_table table;
	struct perfmon_error err;
	int rc = perfmon_execute(&perfmon_commands[PERFMON_SHOW_STALLS], &request, &table, &err);
	struct perfmon_row_format format =
		perfmon_row_format_for(PERFMON_MSG_STALL_EVENT, 0, &table);

	for (size_t row = 0; !rc && row < table.row_count; row++) {
		struct perfmon_msg_stall_event *event =
			perfmon_add_details(peer->out, &format, &table, row);

		if (event) {
			event->client_index = peer->client_index;
			event->pid = peer->pid;
		}
	}
	perfmon_table_free(&table);
}

static void tell_run(struct perfmon_peer *peer, const struct perfmon_notification *notification)
{
	struct perfmon_msg_event *event =
		peer->subscribed ? perfmon_frame_add(peer->out, PERFMON_MSG_EVENT, 0, 0) : NULL;
	bool has_ended = notification->what == PERFMON_RUN_ENDED;

	if (event)
		*event = (struct perfmon_msg_event){ event->id,
						     peer->client_index,
						     peer->pid,
						     htobe32(notification->run),
						     htobe32(notification->interval),
						     has_ended };
	for (size_t i = 0; i < peer->deferred_count; i++)
		if (has_ended && peer->deferred[i].run &&
		    peer->deferred[i].run <= notification->run)
			peer->deferred[i].due = 0;
}

void perfmon_peer_notify(struct perfmon_peer *peer, const struct perfmon_notification *notification)
{
	if (notification->what != PERFMON_STALLS_LOGGED)
		tell_run(peer, notification);
	else if (peer->wants_stalls && peer->out->length < STALL_BACKLOG_BYTES)
		tell_stalls(peer, notification);
}

double perfmon_peer_answer_due(struct perfmon_peer *peer, double now)
{
	double next = INFINITY;
	size_t kept = 0;

	for (const struct perfmon_deferred *wait = peer->deferred;
	     wait < peer->deferred + peer->deferred_count; wait++) {
		if (wait->due > now) {
			next = fmin(next, wait->due);
			peer->deferred[kept++] = *wait;
			continue;
		}
		struct perfmon_msg_start_reply *reply = perfmon_frame_add(
			peer->out,
			wait->run ? PERFMON_MSG_START_REPLY : PERFMON_MSG_CLI_INBAND_REPLY,
			wait->context, 0);

		if (reply && wait->run)
			reply->run = htobe32(wait->run);
	}
	peer->deferred_count = kept;
	return next;
}

bool perfmon_peer_is_busy(const struct perfmon_peer *peer)
{
	return peer->deferred_count || peer->subscribed || peer->wants_stalls || peer->reader ||
	       peer->route || peer->table.rest;
}

void perfmon_peer_free(struct perfmon_peer *peer)
{
	perfmon_peer_end_dump(peer);
	close_reader(peer, false);
}
