#include "api/server.h"

#include "api/run_dir.h"
#include "base/clock.h"
#include "base/service.h"

#include <math.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <sys/socket.h>
#include <unistd.h>

enum {
	SOCKETS = 2,
	MOST_CLIENTS = SOCKETS * PERFMON_MAX_CLIENTS,
	STEPS_A_TURN = 64
};

/* How long to leave new connections waiting when there is no descriptor for them. */
static const double ACCEPT_PAUSE = 0.1;

struct client {
	int fd;
	size_t socket, sent;
	bool broken, ready;
	struct perfmon_connection connection;
};

static struct {
	pid_t owner;
	struct perfmon_run_dir dir;
	const struct perfmon_protocol *protocols[SOCKETS];
	perfmon_cli_fn *cli;
	int listeners[SOCKETS], wake;
	size_t listener_count, client_count, next_to_work;
	double accept_after;
	struct client *clients[MOST_CLIENTS];
} server;

static void wake_server(void)
{
	eventfd_write(server.wake, 1);
}

static void accept_client(size_t socket)
{
	int fd = accept4(server.listeners[socket], NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);
	size_t already = 0;

	if (fd < 0) {
		server.accept_after = errno == EAGAIN ? 0 : perfmon_seconds() + ACCEPT_PAUSE;
		return;
	}
	for (size_t i = 0; i < server.client_count; i++)
		already += server.clients[i]->socket == socket;
	struct client *client =
		already < PERFMON_MAX_CLIENTS && perfmon_run_dir_admits(&server.dir, fd)
			? calloc(1, sizeof(*client) + server.protocols[socket]->state_size)
			: NULL;

	if (!client) {
		close(fd);
		return;
	}
	*client = (struct client){ .fd = fd,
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
	close(client->fd);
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

	if (!wants_input(client)) {
		client->broken |= happened & (POLLHUP | POLLERR);
		return;
	}
	ssize_t got = recv(client->fd, bytes, sizeof(bytes), 0);

	if (got > 0)
		perfmon_buffer_add(&client->connection.in, bytes, (size_t)got);
	else if (!got || errno != EAGAIN)
		client->connection.ended = true;
}

static void transmit(struct client *client)
{
	struct perfmon_buffer *out = &client->connection.out;

	if (!out->length || out->failed)
		return;
	ssize_t sent = send(client->fd, out->bytes + client->sent, out->length - client->sent,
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

static void wait_for_something(void)
{
	struct pollfd fds[1 + SOCKETS + MOST_CLIENTS] = { { server.wake, POLLIN, 0 } },
					*of_clients = fds + 1 + SOCKETS;
	double now = perfmon_seconds(),
	       due = server.accept_after > now ? server.accept_after : INFINITY;
	size_t count = server.client_count;
	eventfd_t ignored;

	for (size_t i = 0; i < SOCKETS; i++)
		fds[1 + i] = (struct pollfd){ server.listeners[i],
					      server.accept_after > now ? 0 : POLLIN, 0 };
	for (size_t i = 0; i < count; i++) {
		const struct client *client = server.clients[i];
		bool stalled = client->connection.out.length >= PERFMON_OUTPUT_FILL ||
			       client->connection.closing;

		of_clients[i] =
			(struct pollfd){ client->fd,
					 (short)((wants_input(client) ? POLLIN : 0) |
						 (client->connection.out.length ? POLLOUT : 0)),
					 0 };
		due = stalled ? due : fmin(due, client->ready ? now : client->connection.due);
	}
	if (poll(fds, 1 + SOCKETS + count,
		 isinf(due) ? -1 : (int)ceil(1000 * fmin(60, fmax(0, due - now)))) < 0)
		usleep((useconds_t)(ACCEPT_PAUSE * 1e6));
	if (fds[0].revents)
		eventfd_read(server.wake, &ignored);
	for (size_t i = 0; i < count; i++)
		if (of_clients[i].revents & ~POLLOUT)
			receive(server.clients[i], of_clients[i].revents);
	for (size_t i = 0; i < SOCKETS; i++)
		if (fds[1 + i].revents)
			accept_client(i);
}

static void *serve(void *unused)
{
	for (;;) {
		wait_for_something();
		notify_clients();
		take_turns();
		drop_finished();
	}
	return unused;
}

/* A child that kept them would make a dead dataplane's socket look alive. */
static void close_listeners(void)
{
	while (server.listener_count)
		close(server.listeners[--server.listener_count]);
}

void perfmon_server_withdraw(void)
{
	pid_t self = getpid();

	if (!__atomic_compare_exchange_n(&server.owner, &self, 0, false, __ATOMIC_ACQ_REL,
					 __ATOMIC_RELAXED))
		return;
	for (size_t i = 0; i < server.listener_count; i++)
		perfmon_run_dir_unlink(&server.dir, server.protocols[i]->socket_name);
}

int perfmon_server_start(const struct perfmon_protocol *second, perfmon_cli_fn *cli,
			 struct perfmon_error *err)
{
	int rc = perfmon_run_dir_prepare(&server.dir, err);

	/* api.sock last, since clients take it for the sign that all is ready. */
	server.protocols[0] = second;
	server.protocols[1] = &perfmon_api_protocol;
	server.cli = cli;
	server.owner = getpid();
	while (!rc && server.listener_count < SOCKETS) {
		int fd = perfmon_run_dir_listen(
			&server.dir, server.protocols[server.listener_count]->socket_name, err);

		if (fd < 0)
			rc = fd;
		else
			server.listeners[server.listener_count++] = fd;
	}
	server.wake = rc ? -1 : eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
	if (!rc && server.wake < 0)
		rc = perfmon_fail(err, -errno, "cannot make an eventfd: %m; raise `ulimit -n`");
	rc = rc ?: perfmon_service_start("perfmon-serve", serve, NULL, err);
	if (rc) {
		perfmon_server_withdraw();
		close_listeners();
		return rc;
	}
	perfmon_notifications_listen(wake_server);
	pthread_atfork(NULL, NULL, close_listeners);
	atexit(perfmon_server_withdraw);
	return 0;
}
