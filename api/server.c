#include "api/server.h"

#include "api/listeners.h"
#include "base/clock.h"
#include "base/system.h"

#include <math.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

enum {

	OWN_FDS = 2 + PERFMON_SOCKETS,
	MOST_CLIENTS = PERFMON_SOCKETS * PERFMON_MAX_CLIENTS,
	STEPS_A_TURN = 64
};

/* How long to leave new connections waiting when there is no descriptor for them. */
static const double ACCEPT_PAUSE = 0.1;
/* Whoever deletes a socket may be about to delete its folder, so we let them finish. */
static const double REPAIR_PAUSE = 1;

struct client {
	struct perfmon_socket link;
	size_t socket, sent;
	bool broken, ready;
	struct perfmon_connection connection;
};

static struct {
	struct perfmon_listeners listeners;
	const struct perfmon_protocol *protocols[PERFMON_SOCKETS];
	perfmon_cli_fn *cli;
	size_t client_count, next_to_work;
	double accept_after, repair_at;
	bool stops;
	struct client *clients[MOST_CLIENTS];
} server;

static void wake_server(void)
{
	perfmon_listeners_wake(&server.listeners);
}

static void accept_client(size_t socket)
{
	int fd = accept4(server.listeners.sockets[socket].fd, NULL, NULL,
			 SOCK_CLOEXEC | SOCK_NONBLOCK);
	size_t already = 0;

	if (fd < 0) {
		server.accept_after = errno == EAGAIN ? 0 : perfmon_seconds() + ACCEPT_PAUSE;
		return;
	}
	for (size_t i = 0; i < server.client_count; i++)
		already += server.clients[i]->socket == socket;
	struct client *client =
		already < PERFMON_MAX_CLIENTS && perfmon_run_dir_admits(&server.listeners.dir, fd)
			? calloc(1, sizeof(*client) + server.protocols[socket]->state_size)
			: NULL;

	if (!client) {
		close(fd);
		return;
	}
	*client = (struct client){ .link = perfmon_socket_of(fd),
				   .socket = socket,
				   .ready = true,
				   .connection = { .due = INFINITY, .state = client + 1 } };
	server.clients[server.client_count++] = client;
}

static void drop_client(size_t index)
{
	struct client *client = server.clients[index];

	server.clients[index] = server.clients[--server.client_count];
	if (server.protocols[client->socket]->close)
		server.protocols[client->socket]->close(&client->connection);
	perfmon_socket_close(&client->link);
	perfmon_buffer_free(&client->connection.in);
	perfmon_buffer_free(&client->connection.out);
	free(client);
}

static bool wants_input(const struct client *client)
{
	return !client->connection.ended &&
	       client->connection.in.length < PERFMON_FRAME_HEADER + PERFMON_MAX_MESSAGE_BYTES;
}

static void receive(struct client *client, short happened)
{
	char bytes[16384];

	client->broken |= !perfmon_socket_is_ours(client->link);
	if (client->broken || !wants_input(client)) {
		client->broken |= happened & (POLLHUP | POLLERR);
		return;
	}
	ssize_t got = recv(client->link.fd, bytes, sizeof(bytes), 0);

	if (got > 0)
		perfmon_buffer_add(&client->connection.in, bytes, (size_t)got);
	else if (!got || errno != EAGAIN)
		client->connection.ended = true;
}

static void transmit(struct client *client)
{
	struct perfmon_buffer *out = &client->connection.out;

	client->broken |= out->length && !perfmon_socket_is_ours(client->link);
	if (!out->length || out->failed || client->broken)
		return;
	ssize_t sent = send(client->link.fd, out->bytes + client->sent, out->length - client->sent,
			    MSG_NOSIGNAL);

	client->broken |= sent < 0 && errno != EAGAIN;
	client->sent += sent > 0 ? (size_t)sent : 0;
	if (client->sent < out->length)
		return;
	client->ready = true;
	client->sent = out->length = 0;
	if (out->capacity > 4 * (size_t)PERFMON_OUTPUT_FILL)
		perfmon_buffer_free(out);
}

/* Returns whether a command was run. */
static bool take_turn(struct client *client, bool may_work)
{
	struct perfmon_connection *connection = &client->connection;
	enum perfmon_progress progress = PERFMON_READY;

	for (int step = 0; step < STEPS_A_TURN && progress == PERFMON_READY; step++) {
		if (connection->closing || connection->out.length >= PERFMON_OUTPUT_FILL)
			progress = PERFMON_WAITING;
		else
			progress = server.protocols[client->socket]->advance(connection, server.cli,
									     may_work);
	}
	client->ready = progress != PERFMON_WAITING;
	transmit(client);
	return progress == PERFMON_WORKED;
}

/* Everybody gets the quick answers, then one client a command: a ping waits for one at most. */
static void take_turns(void)
{
	size_t count = server.client_count;

	for (size_t i = 0; i < count; i++)
		take_turn(server.clients[i], false);
	for (size_t i = 0; i < count; i++)
		if (server.clients[++server.next_to_work % count]->ready &&
		    take_turn(server.clients[server.next_to_work % count], true))
			break;
}

static void drop_finished(void)
{
	size_t queued = 0, most = 0, greediest = 0;

	for (size_t i = server.client_count; i--;) {
		const struct perfmon_connection *connection = &server.clients[i]->connection;

		if (server.clients[i]->broken || connection->in.failed || connection->out.failed ||
		    (connection->closing && !connection->out.length))
			drop_client(i);
	}
	for (size_t i = 0; i < server.client_count; i++) {
		size_t bytes = server.clients[i]->connection.out.length +
			       server.clients[i]->connection.held;

		queued += bytes;
		greediest = bytes > most ? i : greediest;
		most = PERFMON_MAX(most, bytes);
	}
	if (queued > PERFMON_MAX_QUEUED_BYTES)
		drop_client(greediest);
}

static void notify_clients(void)
{
	for (struct perfmon_notification notification; perfmon_notifications_take(&notification);)
		for (size_t i = 0; i < server.client_count; i++)
			if (server.protocols[server.clients[i]->socket]->notify)
				server.protocols[server.clients[i]->socket]->notify(
					&server.clients[i]->connection, &notification);
}

/* The descriptor to poll, or -1 if the host has taken it. */
static int checked(struct perfmon_socket socket)
{
	if (perfmon_socket_is_ours(socket))
		return socket.fd;
	server.repair_at = fmin(server.repair_at, perfmon_seconds() + REPAIR_PAUSE);
	return -1;
}

static void fill_own_fds(struct pollfd *fds, double now)
{
	const struct perfmon_listeners *listeners = &server.listeners;

	if (now >= server.repair_at)
		server.repair_at =
			perfmon_listeners_repair(&server.listeners) ? INFINITY : now + REPAIR_PAUSE;
	fds[0] = (struct pollfd){ checked(listeners->wake[0]), POLLIN, 0 };
	fds[1] = (struct pollfd){ isinf(server.repair_at) ? listeners->folder_watch.fd : -1, POLLIN,
				  0 };
	for (size_t i = 0; i < PERFMON_SOCKETS; i++)
		fds[2 + i] = (struct pollfd){ checked(listeners->sockets[i]),
					      server.accept_after > now ? 0 : POLLIN, 0 };
}

static void serve_own_fds(const struct pollfd *fds)
{
	char ignored[256];

	if (fds[0].revents && checked(server.listeners.wake[0]) >= 0 &&
	    !recv(fds[0].fd, ignored, sizeof(ignored), 0))
		perfmon_socket_close(&server.listeners.wake[0]);
	if (fds[1].revents)
		server.repair_at = fmin(server.repair_at, perfmon_seconds() + REPAIR_PAUSE);
	for (size_t i = 0; i < PERFMON_SOCKETS; i++)
		if (fds[2 + i].revents && checked(server.listeners.sockets[i]) >= 0)
			accept_client(i);
}

static void wait_for_something(void)
{
	struct pollfd fds[OWN_FDS + MOST_CLIENTS], *of_clients = fds + OWN_FDS;
	double now = perfmon_seconds();
	size_t count = server.client_count;

	fill_own_fds(fds, now);
	double due =
		fmin(server.repair_at, server.accept_after > now ? server.accept_after : INFINITY);

	for (size_t i = 0; i < count; i++) {
		const struct client *client = server.clients[i];
		bool stalled = client->connection.out.length >= PERFMON_OUTPUT_FILL ||
			       client->connection.closing;

		of_clients[i] =
			(struct pollfd){ client->link.fd,
					 (short)((wants_input(client) ? POLLIN : 0) |
						 (client->connection.out.length ? POLLOUT : 0)),
					 0 };
		due = stalled ? due : fmin(due, client->ready ? now : client->connection.due);
	}
	if (poll(fds, OWN_FDS + count,
		 isinf(due) ? -1 : (int)ceil(1000 * fmin(60, fmax(0, due - now)))) < 0)
		usleep((useconds_t)(ACCEPT_PAUSE * 1e6));

	for (size_t i = 0; i < count; i++)
		if (of_clients[i].revents & ~POLLOUT)
			receive(server.clients[i], of_clients[i].revents);
	serve_own_fds(fds);
}

static void close_all(void)
{
	perfmon_notifications_listen(NULL);
	perfmon_server_withdraw();
	while (server.client_count)
		drop_client(0);
	perfmon_listeners_close(&server.listeners);
}

static void *serve(void *unused)
{
	while (!server.stops) {
		wait_for_something();
		notify_clients();
		take_turns();
		if (server.client_count)
			perfmon_service_unlock_reserve();
		drop_finished();
	}
	close_all();
	perfmon_service_leave();
	return unused;
}

/* A child that kept the sockets would make a dead dataplane look alive. */
static void after_fork_in_child(void)
{
	perfmon_listeners_close(&server.listeners);
	while (server.client_count)
		perfmon_socket_close(&server.clients[--server.client_count]->link);
}

void perfmon_server_stop(void)
{
	server.stops = true;
}

void perfmon_server_withdraw(void)
{
	perfmon_listeners_withdraw(&server.listeners);
}

int perfmon_server_start(const struct perfmon_protocol *second, perfmon_cli_fn *cli,
			 struct perfmon_error *err)
{
	static bool has_handlers;

	/* api.sock last, since clients take it for the sign that all is ready. */
	server.protocols[0] = second;
	server.protocols[1] = &perfmon_api_protocol;
	for (size_t i = 0; i < PERFMON_SOCKETS; i++)
		server.listeners.names[i] = server.protocols[i]->socket_name;
	server.cli = cli;
	server.repair_at = 0;
	server.stops = false;
	perfmon_notifications_listen(wake_server);
	int rc = perfmon_listeners_open(&server.listeners, err);

	if (!rc)
		rc = perfmon_service_start(PERFMON_SERVER_THREAD, serve, NULL, err);
	if (rc) {
		close_all();
		return rc;
	}
	if (!has_handlers) {
		pthread_atfork(NULL, NULL, after_fork_in_child);
		atexit(perfmon_server_withdraw);
	}
	has_handlers = true;
	return 0;
}
