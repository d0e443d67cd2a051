/*
 * What the ports' drivers have counted. They are asked by DPDK's own functions. A static program
 * exports none, so there its telemetry socket is asked, whose thread calls the same functions.
 */
#include "api/listeners.h"
#include "base/system.h"
#include "base/text.h"
#include "hosts/dpdk/ethdev/ethdev.h"

#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/un.h>

/* The words of struct rte_eth_stats. Before DPDK 25.11, five arrays by queue follow them. */
enum {
	IPACKETS = 0,
	IMISSED = 4,
	RX_NOMBUF = 7,
	STATS_WORDS = 8 + 5 * PERFMON_MOST_QUEUES,
	QUEUE_INFO_BYTES = 512,
	REPLY_BYTES = 16384,
	REPLY_MILLISECONDS = 200,
};

WEAK int rte_eth_stats_get(uint16_t port, uint64_t *stats);
WEAK int rte_eth_rx_queue_info_get(uint16_t port, uint16_t queue, void *info);

static struct perfmon_socket telemetry = { -1 };
static char reply[REPLY_BYTES];

void perfmon_counts_close(void)
{
	perfmon_socket_close(&telemetry);
}

/* After a reply that is late, the next would be taken for another question's. */
static bool await_reply(void)
{
	struct pollfd readable = { telemetry.fd, POLLIN };
	ssize_t got = poll(&readable, 1, REPLY_MILLISECONDS) == 1
			      ? recv(telemetry.fd, reply, sizeof(reply) - 1, 0)
			      : 0;

	reply[PERFMON_MAX(got, 0)] = '\0';
	if (got <= 0)
		perfmon_counts_close();
	return got > 0;
}

/* With --no-shconf or --in-memory, only the program's own descriptor tells the socket's path. */
static void connect_if_telemetry(int fd, void *unused)
{
	struct sockaddr_un address = { 0 };
	socklen_t length = sizeof(address) - 1;

	(void)unused;
	if (telemetry.fd >= 0 || getsockname(fd, (struct sockaddr *)&address, &length) ||
	    address.sun_family != AF_UNIX || !strstr(address.sun_path, "/dpdk_telemetry.v2"))
		return;
	telemetry = perfmon_socket_of(perfmon_connect(address.sun_path, SOCK_SEQPACKET));
	if (telemetry.fd >= 0)
		await_reply();
}

void perfmon_counts_open(void)
{
	if (rte_eth_stats_get || perfmon_socket_is_ours(telemetry))
		return;
	telemetry.fd = -1;
	perfmon_each_id("/proc/self/fd", connect_if_telemetry, NULL);
}

static bool ask(const char *question)
{
	return telemetry.fd >= 0 &&
	       send(telemetry.fd, question, strlen(question), MSG_NOSIGNAL) > 0 && await_reply();
}

/* `key` is the text before the number. */
static bool take_number(const char *key, uint64_t *number)
{
	const char *found = strstr(reply, key);

	if (found)
		*number = strtoull(found + strlen(key), NULL, 10);
	return found;
}

bool perfmon_counts_read(struct perfmon_port *port)
{
	static uint64_t stats[STATS_WORDS];
	char question[48];

	snprintf(question, sizeof(question), "/ethdev/stats,%u", port->id);
	if (!rte_eth_stats_get)
		return ask(question) &&
		       take_number("\"ipackets\":", &port->counts[PERFMON_RECEIVED]) &&
		       take_number("\"imissed\":", &port->counts[PERFMON_MISSED]) &&
		       take_number("\"rx_nombuf\":", &port->counts[PERFMON_NO_BUFFERS]);
	if (rte_eth_stats_get((uint16_t)port->id, stats))
		return false;
	port->counts[PERFMON_RECEIVED] = stats[IPACKETS];
	port->counts[PERFMON_MISSED] = stats[IMISSED];
	port->counts[PERFMON_NO_BUFFERS] = stats[RX_NOMBUF];
	return true;
}

uint32_t perfmon_first_ring_packets(uint32_t port)
{
	uint16_t info[QUEUE_INFO_BYTES / sizeof(uint16_t)]
		__attribute__((aligned(PERFMON_CACHE_LINE))) = { 0 };
	uint64_t descriptors = 0;
	char question[48];

	/* Telemetry has this question from DPDK 23.07 on. */
	snprintf(question, sizeof(question), "/ethdev/rx_queue,%u,0", port);
	if (!rte_eth_rx_queue_info_get)
		return ask(question) && take_number("\"nb_desc\":", &descriptors)
			       ? (uint32_t)descriptors
			       : 0;
	if (rte_eth_rx_queue_info_get((uint16_t)port, 0, info))
		return 0;
	return info[perfmon_eal.layout->ring_size / sizeof(uint16_t)];
}
