/* The source node: it makes UDP packets of random flows, or replays a capture. */
#include "demo.h"

#include <pcap/pcap.h>
#include <rte_cycles.h>
#include <rte_errno.h>
#include <rte_malloc.h>
#include <rte_net.h>
#include <rte_udp.h>

enum {
	POOL_PACKETS = 16383,
	POOL_CACHE = 512,
	MOST_REPLAYED = 1 << 20,
	FRAME_BYTES = 64
};

struct frame {
	uint16_t length;
	uint32_t type;
	uint8_t bytes[];
};

struct source {
	uint64_t random, made;
	uint64_t polled_at;
	double waiting; /* packets that were offered and not taken yet */
} __rte_cache_aligned;

static struct rte_mempool *pool;
static struct frame *frames[MOST_REPLAYED];
static size_t frame_count;
static struct source sources[RTE_MAX_LCORE];

struct flow_key generated_flow(uint32_t n)
{
	uint32_t mixed = n * 2654435761U;

	return (struct flow_key){ rte_cpu_to_be_32(RTE_IPV4(10U, 0, 0, 0) + n),
				  rte_cpu_to_be_32(RTE_IPV4(198U, 18, 0, 0) + (mixed >> 16)),
				  rte_cpu_to_be_16(1024 + mixed % 60000),
				  rte_cpu_to_be_16(mixed >> 20), IPPROTO_UDP };
}

static void generate(struct rte_mbuf *packet, struct source *source)
{
	source->random = source->random * 6364136223846793005ULL + 1442695040888963407ULL;
	struct flow_key flow =
		generated_flow((uint32_t)((source->random >> 32) * settings.flows >> 32));
	struct rte_ipv4_hdr *ip = ip_header(packet);

	rte_pktmbuf_mtod(packet, struct rte_ether_hdr *)->ether_type =
		RTE_BE16(RTE_ETHER_TYPE_IPV4);
	*ip = (struct rte_ipv4_hdr){ .total_length =
					     RTE_BE16(FRAME_BYTES - sizeof(struct rte_ether_hdr)),
				     .time_to_live = 64,
				     .next_proto_id = IPPROTO_UDP,
				     .src_addr = flow.source,
				     .dst_addr = flow.destination };
	ip->version_ihl = RTE_IPV4_VHL_DEF;
	*(struct rte_udp_hdr *)(ip + 1) = (struct rte_udp_hdr){ .src_port = flow.source_port,
								.dst_port = flow.destination_port };
	packet->pkt_len = packet->data_len = FRAME_BYTES;
	packet->packet_type = RTE_PTYPE_L2_ETHER | RTE_PTYPE_L3_IPV4;
}

static void replay(struct rte_mbuf *packet, const struct frame *frame)
{
	memcpy(rte_pktmbuf_mtod(packet, void *), frame->bytes, frame->length);
	packet->pkt_len = packet->data_len = frame->length;
	packet->packet_type = frame->type;
}

/* Packets wait for up to a second, as if in a very large ring. */
static uint16_t take_offered(struct source *source)
{
	uint64_t now = rte_rdtsc();

	if (source->polled_at)
		source->waiting += (double)(now - source->polled_at) * settings.rate /
				   (double)rte_get_tsc_hz();
	source->waiting = RTE_MIN(source->waiting, (double)settings.rate);
	source->polled_at = now;
	uint16_t count = (uint16_t)RTE_MIN(source->waiting, (double)settings.burst);

	source->waiting -= count;
	return count;
}

static uint16_t make_packets(struct rte_graph *graph, struct rte_node *node, void **objs,
			     uint16_t count)
{
	struct rte_mbuf **packets = (struct rte_mbuf **)objs;
	struct source *source = &sources[graph->id];

	count = settings.rate ? take_offered(source) : (uint16_t)settings.burst;
	if (!count || rte_pktmbuf_alloc_bulk(pool, packets, count))
		return 0;
	for (uint16_t i = 0; i < count; i++) {
		if (frame_count)
			replay(packets[i], frames[(source->made + i) % frame_count]);
		else
			generate(packets[i], source);
	}
	source->made += count;
	node->idx = count;
	rte_node_next_stream_move(graph, node, 0);
	return count;
}

static void keep_frame(const uint8_t *bytes, size_t length)
{
	struct rte_mbuf *packet = rte_pktmbuf_alloc(pool);
	struct frame *frame = calloc(1, sizeof(*frame) + length);

	if (!packet || !frame)
		rte_exit(EXIT_FAILURE, "out of memory for %s; use a shorter capture\n",
			 settings.pcap);
	frame->length = (uint16_t)length;
	memcpy(frame->bytes, bytes, length);
	replay(packet, frame);
	frame->type = rte_net_get_ptype(packet, NULL, RTE_PTYPE_L2_MASK | RTE_PTYPE_L3_MASK);
	rte_pktmbuf_free(packet);
	frames[frame_count++] = frame;
}

static void read_capture(void)
{
	char problem[PCAP_ERRBUF_SIZE];
	pcap_t *capture = pcap_open_offline(settings.pcap, problem);
	struct pcap_pkthdr *header;
	const uint8_t *bytes;

	if (!capture)
		rte_exit(EXIT_FAILURE, "cannot replay %s: %s\n", settings.pcap, problem);
	if (pcap_datalink(capture) != DLT_EN10MB)
		rte_exit(EXIT_FAILURE,
			 "%s is not an Ethernet capture; capture on one interface, not on 'any'\n",
			 settings.pcap);
	while (frame_count < MOST_REPLAYED && pcap_next_ex(capture, &header, &bytes) == 1)
		keep_frame(bytes, RTE_MIN(header->caplen, (uint32_t)RTE_MBUF_DEFAULT_DATAROOM));
	pcap_close(capture);
	if (!frame_count)
		rte_exit(EXIT_FAILURE, "%s holds no packet\n", settings.pcap);
}

void traffic_set_up(void)
{
	pool = rte_pktmbuf_pool_create("packets", POOL_PACKETS + settings.workers * 2 * POOL_CACHE,
				       POOL_CACHE, 0, RTE_MBUF_DEFAULT_BUF_SIZE, SOCKET_ID_ANY);
	if (!pool)
		rte_exit(EXIT_FAILURE, "cannot make the packet pool: %s\n",
			 rte_strerror(rte_errno));
	if (settings.pcap)
		read_capture();
}

uint64_t traffic_packets_made(void)
{
	uint64_t total = 0;

	for (size_t i = 0; i < RTE_DIM(sources); i++)
		total += sources[i].made;
	return total;
}

static struct rte_node_register traffic_node = { .name = "traffic",
						 .flags = RTE_NODE_SOURCE_F,
						 .process = make_packets,
						 .nb_edges = 1,
						 .next_nodes = { "pkt_cls" } };

RTE_NODE_REGISTER(traffic_node)
