/*
 * A small router that needs no NIC:
 * traffic -> pkt_cls -> acl_filter -> flow_table -> ip4_lookup -> ip4_rewrite -> ethdev_tx
 */
#pragma once

#include <rte_ether.h>
#include <rte_graph_worker.h>
#include <rte_ip.h>
#include <rte_mbuf.h>
#include <stdbool.h>
#include <stdlib.h>

struct settings {
	unsigned workers, flows, rules, burst, seconds, rate, sweep;
	const char *pcap;
	bool bulk_lookup;
};

extern struct settings settings;

/* In network byte order, as in a packet. */
struct flow_key {
	uint32_t source, destination;
	uint16_t source_port, destination_port;
	uint32_t protocol;
};

/* The generator's flow number n. */
struct flow_key generated_flow(uint32_t n);

/* Call these before creating graphs. They exit on failure. */
void traffic_set_up(void);
void filter_set_up(void);

uint64_t traffic_packets_made(void);

static inline struct rte_ipv4_hdr *ip_header(const void *packet)
{
	return rte_pktmbuf_mtod_offset((const struct rte_mbuf *)packet, struct rte_ipv4_hdr *,
				       sizeof(struct rte_ether_hdr));
}

/* A node's context holds one pointer, to its state. */
static inline void **node_state(struct rte_node *node)
{
	return (void **)node->ctx;
}
