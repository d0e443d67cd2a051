/* Preloaded, it gives port 0 of any DPDK program no more than THROTTLE_RATE packets a second. */
#include <dlfcn.h>
#include <rte_cycles.h>
#include <rte_ethdev.h>
#include <stdlib.h>

static eth_rx_burst_t original;
static double packets_per_tick;

static uint16_t receive(void *queue, struct rte_mbuf **packets, uint16_t room)
{
	static uint64_t last;
	static double waiting;
	uint64_t now = rte_rdtsc();

	waiting = RTE_MIN(waiting + (double)(now - last) * packets_per_tick, 4096.0);
	last = now;
	uint16_t count = (uint16_t)RTE_MIN(waiting, (double)room);

	waiting -= count;
	return count ? original(queue, packets, count) : 0;
}

__attribute__((visibility("default"))) int rte_eth_dev_start(uint16_t port)
{
	int rc = ((int (*)(uint16_t))dlsym(RTLD_NEXT, "rte_eth_dev_start"))(port);

	packets_per_tick =
		strtod(getenv("THROTTLE_RATE") ?: "1e12", NULL) / (double)rte_get_tsc_hz();
	original = rte_eth_fp_ops[0].rx_pkt_burst;
	rte_eth_fp_ops[0].rx_pkt_burst = receive;
	return rc;
}
