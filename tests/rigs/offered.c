/*
 * A dataplane with known costs under an offered rate, with planted stalls. It knows nothing of
 * perfmon. It is a poll loop, or the graph "rx", "work", "tx". Port 0 is a null port whose burst
 * functions and counts are ours, with an rx ring that can overflow. Commands come a line each, and
 * are answered with "ok NUMBER".
 */
#include "commands.h"

#include <rte_cycles.h>
#include <rte_ethdev.h>
#include <rte_graph_worker.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

enum {
	BURST = 32,
	MOST_PLANTED = 4096,
	PAGE_BYTES = 4096
};

enum place {
	IN_APP,
	IN_RX,
	IN_TX,
	BETWEEN_WALKS
};

enum kind {
	NO_STALL,
	SPIN,
	SLEEP,
	FAULT,
	HANG, /* until the kind changes */
	LOCK,
	READ /* one byte, as an lcore that has returned does; until the next `feed` */
};

/* clang-format off */
#define SETTINGS(X)                                                                                \
	X(graph)  /* before `run` */                                                               \
	X(rate)   /* packets a second; 0 for as many as it takes */                                \
	X(ring)                                                                                    \
	X(fixed)  /* ticks of the app for each batch; rx and tx each take a quarter as many */     \
	X(each)   /* the same for each packet */                                                   \
	X(nap)    /* microseconds of sleep after an empty poll */                                  \
	X(pause)  /* the same, spinning */                                                         \
	X(refuse) /* packets of each tx burst */                                                   \
	X(kind) X(place) X(length) X(period) /* of the stall; the last two in microseconds */      \
	X(received) X(missed) X(refused) X(starved) X(planted)
/* clang-format on */

static volatile struct {
#define FIELD(name) int64_t name;
	SETTINGS(FIELD)
} rig = { .ring = 1024, .fixed = 2000, .each = 200, .length = 2000, .period = 500000 };

static int64_t planted_at[MOST_PLANTED]; /* in microseconds since 1970 */
static volatile bool quits;
static uint64_t hertz;

#define ALWAYS_INLINE static inline __attribute__((always_inline))

ALWAYS_INLINE void work(int64_t ticks)
{
	for (uint64_t start = rte_rdtsc(); rte_rdtsc() - start < (uint64_t)ticks;)
		;
}

static int64_t ticks_of(int64_t microseconds)
{
	return microseconds * (int64_t)hertz / 1000000;
}

/* It is inlined, as most static functions are, and must be named all the same. */
static inline __attribute__((always_inline)) void sweep_table(void)
{
	uint64_t end = rte_rdtsc() + (uint64_t)ticks_of(rig.length);

	while (rte_rdtsc() < end || rig.kind == HANG) /* the planted line */
		;
}

static __attribute__((noinline)) void grow_table(void)
{
	static char *page;

	page = page
		       ?: mmap(NULL, PAGE_BYTES, PROT_READ | PROT_WRITE,
			       MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	for (uint64_t end = rte_rdtsc() + (uint64_t)ticks_of(rig.length); rte_rdtsc() < end;) {
		*(volatile char *)page = 1;
		madvise(page, PAGE_BYTES, MADV_DONTNEED);
	}
}

static pthread_mutex_t held_by_main = PTHREAD_MUTEX_INITIALIZER;

static int pipe_ends[2];

static void stall(enum place place)
{
	static uint64_t due;
	struct timespec now;

	if (!rig.kind || rig.place != place || rte_rdtsc() < due)
		return;
	due = rte_rdtsc() + (uint64_t)ticks_of(rig.period);
	clock_gettime(CLOCK_REALTIME, &now);
	planted_at[rig.planted % MOST_PLANTED] = now.tv_sec * 1000000 + now.tv_nsec / 1000;
	if (rig.kind == SLEEP) {
		usleep((useconds_t)rig.length);
	} else if (rig.kind == READ) {
		if (read(pipe_ends[0], &(char){ 0 }, 1) != 1)
			abort();
	} else if (rig.kind == LOCK) {
		pthread_mutex_lock(&held_by_main);
		pthread_mutex_unlock(&held_by_main);
		if (rig.kind == HANG)
			sweep_table();
	} else {
		rig.kind == FAULT ? grow_table() : sweep_table();
	}
	rig.planted++;
}

static uint16_t take_from_ring(void)
{
	static uint64_t last;
	static double waiting;
	uint64_t now = rte_rdtsc();

	waiting += last ? (double)(now - last) * (double)rig.rate / (double)hertz : 0;
	last = now;
	int64_t over = RTE_MAX((int64_t)waiting - rig.ring, 0),
		count = RTE_MIN((int64_t)waiting - over, (int64_t)BURST);

	rig.missed += over;
	waiting -= (double)(over + count);
	return rig.rate ? (uint16_t)count : BURST;
}

static uint16_t receive(void *queue, struct rte_mbuf **packets, uint16_t room)
{
	uint16_t count = take_from_ring();

	(void)queue, (void)packets, (void)room;
	if (!count)
		return 0;
	rig.received += count;
	work((rig.fixed + rig.each * count) / 4);
	stall(IN_RX);
	return count;
}

static uint16_t transmit(void *queue, struct rte_mbuf **packets, uint16_t count)
{
	int64_t refused = RTE_MIN(rig.refuse, (int64_t)count);

	(void)queue, (void)packets;
	work((rig.fixed + rig.each * count) / 4);
	stall(IN_TX);
	rig.refused += refused;
	return (uint16_t)(count - refused);
}

#ifndef OFFERED_STATIC
/* These take the place of DPDK's, as a driver's counts would. */
__attribute__((visibility("default"))) int rte_eth_stats_get(uint16_t port,
							     struct rte_eth_stats *stats)
{
	(void)port;
	*stats = (struct rte_eth_stats){ .ipackets = (uint64_t)rig.received,
					 .imissed = (uint64_t)rig.missed,
					 .rx_nombuf = (uint64_t)rig.starved };
	return 0;
}

__attribute__((visibility("default"))) int rte_eth_rx_queue_info_get(uint16_t port, uint16_t queue,
								     struct rte_eth_rxq_info *info)
{
	(void)port, (void)queue;
	*info = (struct rte_eth_rxq_info){ .nb_desc = (uint16_t)rig.ring };
	return 0;
}
#endif

static void process(uint16_t count)
{
	work(rig.fixed + rig.each * count);
	stall(IN_APP);
}

static uint16_t rx_node(struct rte_graph *graph, struct rte_node *node, void **objs, uint16_t count)
{
	count = rte_eth_rx_burst(0, 0, (struct rte_mbuf **)objs, BURST);
	node->idx = count;
	if (count)
		rte_node_next_stream_move(graph, node, 0);
	return count;
}

static uint16_t work_node(struct rte_graph *graph, struct rte_node *node, void **objs,
			  uint16_t count)
{
	(void)objs;
	process(count);
	rte_node_next_stream_move(graph, node, 0);
	return count;
}

static uint16_t tx_node(struct rte_graph *graph, struct rte_node *node, void **objs, uint16_t count)
{
	(void)graph, (void)node;
	return rte_eth_tx_burst(0, 0, (struct rte_mbuf **)objs, count);
}

static struct rte_node_register rx = { .name = "rx",
				       .flags = RTE_NODE_SOURCE_F,
				       .process = rx_node,
				       .nb_edges = 1,
				       .next_nodes = { "work" } };
static struct rte_node_register app = {
	.name = "work", .process = work_node, .nb_edges = 1, .next_nodes = { "tx" }
};
static struct rte_node_register tx = { .name = "tx", .process = tx_node };

RTE_NODE_REGISTER(rx)
RTE_NODE_REGISTER(app)
RTE_NODE_REGISTER(tx)

static void poll_once(void)
{
	struct rte_mbuf *packets[BURST];
	uint16_t count = rte_eth_rx_burst(0, 0, packets, BURST);

	if (!count)
		return;
	process(count);
	rte_eth_tx_burst(0, 0, packets, count);
}

static int forward(void *graph)
{
	while (!quits) {
		int64_t before = rig.received;

		if (graph)
			rte_graph_walk(graph);
		else
			poll_once();
		stall(BETWEEN_WALKS);
		if (rig.received == before && rig.nap)
			usleep((useconds_t)rig.nap);
		if (rig.received == before && rig.pause)
			work(ticks_of(rig.pause));
	}
	return 0;
}

static int launch(void)
{
	struct rte_graph_param shape = { .socket_id = SOCKET_ID_ANY,
					 .nb_node_patterns = 1,
					 .node_patterns = (const char *[]){ "rx" } };

	if (rig.graph && rte_graph_create("graph", &shape) == RTE_GRAPH_ID_INVALID)
		abort();
	return rte_eal_remote_launch(forward, rig.graph ? rte_graph_lookup("graph") : NULL, 1);
}

static int64_t obey(const char *word, const char *value)
{
#define IS(name) (!strcmp(word, name))
#define SET(name)                                                                                  \
	if (IS(#name))                                                                             \
		return *value ? rig.name = strtol(value, NULL, 0) : rig.name;
	SETTINGS(SET)
	if (IS("run"))
		return launch();
	if (IS("planted_at"))
		return planted_at[strtol(value, NULL, 0) % MOST_PLANTED];
	if (IS("feed"))
		return write(pipe_ends[1], "", 1);
	if (IS("lock") || IS("unlock"))
		return (IS("lock") ? pthread_mutex_lock : pthread_mutex_unlock)(&held_by_main);
	if (!IS("cleanup"))
		abort();
	rig.kind = NO_STALL;
	quits = true;
	rte_eal_mp_wait_lcore();
	return rte_eal_cleanup();
}

static int start_port(void)
{
	struct rte_mempool *pool =
		rte_pktmbuf_pool_create("pool", 63, 0, 0, RTE_MBUF_DEFAULT_BUF_SIZE, 0);
	int rc = rte_eth_dev_configure(0, 1, 1, &(struct rte_eth_conf){ 0 });

	rc |= rte_eth_rx_queue_setup(0, 0, 128, 0, NULL, pool);
	rc |= rte_eth_tx_queue_setup(0, 0, 128, 0, NULL);
	rc |= rte_eth_dev_start(0);
	rte_eth_fp_ops[0].rx_pkt_burst = receive;
	rte_eth_fp_ops[0].tx_pkt_burst = transmit;
	return rc;
}

int main(int argc, char **argv)
{
	if (rte_eal_init(argc, argv) < 0 || start_port() || pipe(pipe_ends))
		return 1;
	hertz = rte_get_tsc_hz();
	serve_commands(obey);
	return 0;
}
