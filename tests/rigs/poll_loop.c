/*
 * A poll loop with known costs, which knows nothing of perfmon. Port 0 is a null port whose burst
 * functions are ours. Commands come a line each, and are answered with "ok NUMBER".
 */
#include "commands.h"

#include "model.h"

#include <rte_cycles.h>
#include <rte_ethdev.h>
#include <sched.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>
#ifdef LOOP_REGIONS
#include <perfmon/region.h>
#endif

enum {
	INSTRUCTIONS = 0xc0
};

/* rx, app and tx are ticks for each call, and also the instructions that the PMU model is told. */
/* clang-format off */
#define SETTINGS(X)                                                                                \
	X(rx) X(app) X(tx)                                                                         \
	X(instructions) /* to run in the app, really */                                            \
	X(burst) X(queues)                                                                         \
	X(pieces) /* tx bursts for each rx burst, each after an equal part of the app's work */    \
	X(refuse) /* packets of each tx burst */                                                   \
	X(gaps)   /* empty polls before each batch */                                              \
	X(gathers) /* 1: it polls every queue before it works */ \
	X(received) X(accepted) X(refused)                                                         \
	X(pause) /* the longest time between two walks, in microseconds */                         \
	X(walks) /* that are left to do */
/* clang-format on */

static volatile struct {
#define FIELD(name) int64_t name;
	SETTINGS(FIELD)
} loop = { .burst = 32, .queues = 1, .pieces = 1 };

static volatile bool quits;
static struct rte_mempool *pool;

static inline __attribute__((always_inline)) void work(int64_t cost)
{
	if (pmu_model_work)
		pmu_model_work(INSTRUCTIONS, (uint64_t)cost, false);
	else if (cost)
		for (uint64_t start = rte_rdtsc(); rte_rdtsc() - start < (uint64_t)cost;)
			;
}

static void run_instructions(int64_t count)
{
	int64_t turns = count / 2;

#ifdef __x86_64__
	__asm__ volatile("1: dec %0; jg 1b" : "+r"(turns) : : "cc");
#else
	__asm__ volatile("1: subs %0, %0, #1; b.gt 1b" : "+r"(turns) : : "cc");
#endif
}

static uint16_t receive(void *queue, struct rte_mbuf **packets, uint16_t room)
{
	static int64_t empty_polls;

	(void)queue, (void)packets, (void)room;
	if (empty_polls++ < loop.gaps)
		return 0;
	empty_polls = 0;
	work(loop.rx);
	return (uint16_t)loop.burst;
}

static uint16_t transmit(void *queue, struct rte_mbuf **packets, uint16_t count)
{
	(void)queue, (void)packets;
	work(loop.tx);
	return (uint16_t)(count - loop.refuse);
}

static void walk(uint16_t queue)
{
	struct rte_mbuf *packets[1];
	uint16_t count;

	while (!(count = rte_eth_rx_burst(0, loop.gathers ? 0 : queue, packets, 1)))
		;
	for (uint16_t other = 1; loop.gathers && other < (uint16_t)loop.queues; other++)
		count += rte_eth_rx_burst(0, other, packets, 1);
	loop.received += count;
#ifdef LOOP_REGIONS
	static struct perfmon_region *region;

	region = region ?: perfmon_region_get("lookup", 0, NULL);
	perfmon_region_enter(region);
	work(loop.rx);
	perfmon_region_leave(region, count);
#endif
	run_instructions(loop.instructions);
	for (int64_t piece = 0; piece < loop.pieces; piece++) {
		uint16_t offered = (uint16_t)(count / loop.pieces);

		work(loop.app / loop.pieces);
		uint16_t taken = rte_eth_tx_burst(0, queue, packets, offered);

		loop.accepted += taken;
		loop.refused += offered - taken;
	}
}

static int forward(void *unused)
{
	uint64_t microsecond = rte_get_tsc_hz() / 1000000;

	(void)unused;
	for (uint64_t last = 0; !quits;) {
		if (!loop.walks) {
			usleep(1000);
			last = 0;
			continue;
		}
		walk((uint16_t)(loop.walks % loop.queues));
		uint64_t now = rte_rdtsc();

		if (last && now - last > (uint64_t)loop.pause * microsecond)
			loop.pause = (int64_t)((now - last) / microsecond) + 1;
		last = now;
		__atomic_sub_fetch(&loop.walks, 1, __ATOMIC_RELEASE);
	}
	return 0;
}

/* Like a stage between two rings, it polls but calls no port. */
static void *run_stage(void *unused)
{
	pthread_setname_np(pthread_self(), "stage");
	while (!quits)
		;
	return unused;
}

static int start_port(void)
{
	int rc = rte_eth_dev_configure(0, (uint16_t)loop.queues, (uint16_t)loop.queues,
				       &(struct rte_eth_conf){ 0 });

	for (uint16_t queue = 0; queue < (uint16_t)loop.queues; queue++) {
		rc |= rte_eth_rx_queue_setup(0, queue, 128, 0, NULL, pool);
		rc |= rte_eth_tx_queue_setup(0, queue, 128, 0, NULL);
	}
	rc |= rte_eth_dev_start(0);
	rte_eth_fp_ops[0].rx_pkt_burst = receive;
	rte_eth_fp_ops[0].tx_pkt_burst = transmit;
	return rc;
}

static int64_t finish_walks(int64_t most)
{
	while (loop.walks > most)
		__atomic_store_n(&loop.walks, most, __ATOMIC_RELAXED);
	while (loop.walks)
		usleep(1000);
	return 0;
}

static void take_first(const struct rte_memzone *zone, void *first)
{
	if (!*(void **)first)
		*(void **)first = zone->addr;
}

/* Any later mmap() may land in the hole that DPDK's memory leaves. This one makes sure of it. */
static int clean_up(void)
{
	size_t page = (size_t)getpagesize();
	void *first = NULL;

	rte_memzone_walk(take_first, (void *)&first);
	if (rte_eal_cleanup())
		return -1;
	return mmap(RTE_PTR_ALIGN_FLOOR(first, page), page, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS,
		    -1, 0) == MAP_FAILED;
}

/* As a program has that keeps a thread's stack among its variables. */
static int add_guard_page(void)
{
	static char stack[1 << 16] __attribute__((aligned(1 << 16)));

	return mprotect(stack, 1, PROT_NONE);
}

static int64_t obey(const char *word, const char *value)
{
	pthread_t stage;

#define IS(name) (!strcmp(word, name))
#define SET(name)                                                                                  \
	if (IS(#name))                                                                             \
		return *value ? loop.name = strtol(value, NULL, 0) : loop.name;
	SETTINGS(SET)
	if (IS("walk"))
		return finish_walks(loop.walks = strtol(value, NULL, 0));
	if (IS("run"))
		return loop.walks = INT64_MAX;
	if (IS("park"))
		return finish_walks(1);
	if (IS("hooked"))
		return (rte_eth_fp_ops[0].rx_pkt_burst != receive) +
		       (rte_eth_fp_ops[0].tx_pkt_burst != transmit);
	if (IS("stage"))
		return pthread_create(&stage, NULL, run_stage, NULL);
	if (IS("start"))
		return start_port();
	if (IS("guard"))
		return add_guard_page();
	if (IS("stop"))
		return rte_eth_dev_stop(0);
	if (IS("unplug"))
		return rte_eal_hotplug_remove("vdev", "net_null0");
	if (IS("plug"))
		return rte_eal_hotplug_add("vdev", "net_null0", "");
	if (!IS("cleanup"))
		abort();
	finish_walks(1);
	quits = true;
	rte_eal_mp_wait_lcore();
	return clean_up();
}

int main(int argc, char **argv)
{
	if (rte_eal_init(argc, argv) < 0)
		return 1;
	pool = rte_pktmbuf_pool_create("pool", 63, 0, 0, RTE_MBUF_DEFAULT_BUF_SIZE, 0);
	if (!pool || start_port())
		return 1;
	rte_eal_mp_remote_launch(forward, NULL, SKIP_MAIN);
	serve_commands(obey);
	return 0;
}
