/*
 * A DPDK forwarding loop with no graph, measured by regions.
 *   cc forwarder.c -o forwarder $(pkg-config --cflags --libs libdpdk perfmon-dpdk)
 *   ./forwarder --no-huge --no-pci --vdev net_null0 -l 0
 */
#include <perfmon/dpdk.h>
#include <perfmon/region.h>
#include <rte_ethdev.h>
#include <signal.h>
#include <stdlib.h>

enum {
	PORT = 0,
	BURST = 32,
	DESCRIPTORS = 512
};

static volatile sig_atomic_t stopping;

static void stop(int signal_number)
{
	stopping = signal_number;
}

static int start_port(void)
{
	struct rte_mempool *pool = rte_pktmbuf_pool_create(
		"packets", 4095, 256, 0, RTE_MBUF_DEFAULT_BUF_SIZE, SOCKET_ID_ANY);

	return !pool || rte_eth_dev_configure(PORT, 1, 1, &(struct rte_eth_conf){ 0 }) ||
	       rte_eth_rx_queue_setup(PORT, 0, DESCRIPTORS, rte_socket_id(), NULL, pool) ||
	       rte_eth_tx_queue_setup(PORT, 0, DESCRIPTORS, rte_socket_id(), NULL) ||
	       rte_eth_dev_start(PORT);
}

static void swap_addresses(struct rte_mbuf **packets, uint16_t count)
{
	for (uint16_t i = 0; i < count; i++) {
		struct rte_ether_hdr *header = rte_pktmbuf_mtod(packets[i], struct rte_ether_hdr *);
		struct rte_ether_addr source = header->src_addr;

		header->src_addr = header->dst_addr;
		header->dst_addr = source;
	}
}

int main(int argc, char **argv)
{
	struct perfmon_region *receive = perfmon_region_get("receive", 0, NULL);
	struct perfmon_region *forward = perfmon_region_get("forward", 0, NULL);
	struct perfmon_region *rewrite = perfmon_region_get("rewrite", 0, NULL);

	signal(SIGINT, stop);
	perfmon_dpdk_init();
	if (rte_eal_init(argc, argv) < 0 || start_port())
		rte_exit(EXIT_FAILURE,
			 "cannot start port 0; try --no-huge --no-pci --vdev net_null0\n");
	while (!stopping) {
		struct rte_mbuf *packets[BURST];

		perfmon_region_enter(receive);
		uint16_t count = rte_eth_rx_burst(PORT, 0, packets, BURST);

		perfmon_region_leave(receive, count);
		perfmon_region_enter(forward);
		perfmon_region_enter(rewrite);
		swap_addresses(packets, count);
		perfmon_region_leave(rewrite, count);
		uint16_t sent = rte_eth_tx_burst(PORT, 0, packets, count);

		rte_pktmbuf_free_bulk(packets + sent, count - sent);
		perfmon_region_leave(forward, count);
	}
	return rte_eal_cleanup();
}
