/*
 * Preloaded, it measures a DPDK program of one worker as others do: by a reading before and after
 * each node, or each burst. Its socket takes "tsc", "papi" or "off", and then a graph's name or
 * none. "count" only adds up the packets, which is the least that any hook can do.
 */
#include "papi_pair.h"

#include <pthread.h>
#include <rte_ethdev.h>
#include <rte_graph_worker.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/un.h>

enum {
	MOST_NODES = 256,
	PORTS = 2
};

static rte_node_process_t node_functions[MOST_NODES];
static eth_rx_burst_t burst_functions[2]; /* rx and tx, which are the same on both ports */
static uint64_t sums[MOST_NODES][3];
static volatile bool uses_papi;

static inline __attribute__((always_inline)) void take_reading(long long values[2], bool by_papi)
{
	static int set = PAPI_NULL;

	if (by_papi && set == PAPI_NULL) {
		const char *problem =
			papi_start(&set, (char[]){ "perf::PAGE-FAULTS,perf::CONTEXT-SWITCHES" });

		if (problem)
			rte_exit(EXIT_FAILURE, "PAPI: %s\n", problem);
	}
	if (by_papi)
		PAPI_read(set, values);
	else
		values[0] = (long long)rte_rdtsc();
}

#define BETWEEN_READINGS(row, call)                                                                \
	long long before[2] = { 0 }, after[2] = { 0 };                                             \
	bool by_papi = uses_papi;                                                                  \
                                                                                                   \
	take_reading(before, by_papi);                                                             \
	uint16_t result = call;                                                                    \
                                                                                                   \
	take_reading(after, by_papi);                                                              \
	sums[row][0] += (uint64_t)(after[0] - before[0]);                                          \
	sums[row][1] += (uint64_t)(after[1] - before[1]);                                          \
	sums[row][2] += result;                                                                    \
	__asm__ volatile("" ::"r"(sums) : "memory");                                               \
	return result

#define ONLY_COUNTING(row, call)                                                                   \
	uint16_t result = call;                                                                    \
                                                                                                   \
	sums[row][2] += result;                                                                    \
	__asm__ volatile("" ::"r"(sums) : "memory");                                               \
	return result

struct wrappers {
	rte_node_process_t node;
	eth_rx_burst_t rx, tx;
};

/* Each way has functions of its own, so that none pays for a choice between them. */
#define WRAPPERS(name, AROUND)                                                                     \
	static uint16_t name##_node(struct rte_graph *graph, struct rte_node *node, void **objs,   \
				    uint16_t count)                                                \
	{                                                                                          \
		AROUND(node->id, node_functions[node->id](graph, node, objs, count));              \
	}                                                                                          \
	static uint16_t name##_rx(void *queue, struct rte_mbuf **packets, uint16_t count)          \
	{                                                                                          \
		AROUND(0, burst_functions[0](queue, packets, count));                              \
	}                                                                                          \
	static uint16_t name##_tx(void *queue, struct rte_mbuf **packets, uint16_t count)          \
	{                                                                                          \
		AROUND(1, burst_functions[1](queue, packets, count));                              \
	}                                                                                          \
	static const struct wrappers name = { name##_node, name##_rx, name##_tx }

WRAPPERS(reading, BETWEEN_READINGS);
WRAPPERS(counting, ONLY_COUNTING);

static void wrap_graph(struct rte_graph *graph, const struct wrappers *on)
{
	struct rte_node *node;
	rte_graph_off_t at;
	rte_node_t i;

	rte_graph_foreach_node(i, at, graph, node) {
		if (on)
			node_functions[node->id] = node->process;
		__atomic_store_n(&node->process, on ? on->node : node_functions[node->id],
				 __ATOMIC_RELEASE);
	}
}

static void wrap_ports(const struct wrappers *on)
{
	if (on) {
		burst_functions[0] = rte_eth_fp_ops->rx_pkt_burst;
		burst_functions[1] = rte_eth_fp_ops->tx_pkt_burst;
	}
	for (struct rte_eth_fp_ops *port = rte_eth_fp_ops; port < rte_eth_fp_ops + PORTS; port++) {
		__atomic_store_n(&port->rx_pkt_burst, on ? on->rx : burst_functions[0],
				 __ATOMIC_RELEASE);
		__atomic_store_n(&port->tx_pkt_burst, on ? on->tx : burst_functions[1],
				 __ATOMIC_RELEASE);
	}
}

static void *serve(void *unused)
{
	struct sockaddr_un address = { .sun_family = AF_UNIX };
	int listener = socket(AF_UNIX, SOCK_SEQPACKET, 0);

	snprintf(address.sun_path, sizeof(address.sun_path), "%s/peers",
		 getenv("RUNTIME_DIRECTORY"));
	if (bind(listener, (struct sockaddr *)&address, sizeof(address)) || listen(listener, 1))
		return unused;
	int client = accept(listener, NULL, NULL);

	for (char line[64] = ""; recv(client, line, sizeof(line) - 1, 0) > 0;
	     memset(line, 0, sizeof(line))) {
		char *name = line;
		const char *how = strsep(&name, " ");
		struct rte_graph *graph = name && *name ? rte_graph_lookup(name) : NULL;
		const char *answer = graph || !name || !*name ? "ok" : "there is no such graph";
		const struct wrappers *on = strcmp(how, "count") ? &reading : &counting;

		if (!strcmp(how, "off"))
			on = NULL;
		uses_papi = !strcmp(how, "papi");
		if (graph)
			wrap_graph(graph, on);
		else
			wrap_ports(on);
		send(client, answer, strlen(answer), 0);
	}
	return unused;
}

__attribute__((constructor)) static void start(void)
{
	pthread_t thread;

	pthread_create(&thread, NULL, serve, NULL);
}
