/* Packets counted by flow, in an rte_hash. Its cost is memory: the table outgrows the caches. */
#include "demo.h"

#include <rte_cycles.h>
#include <rte_hash.h>
#include <rte_hash_crc.h>
#include <rte_malloc.h>

struct flow_table {
	struct rte_hash *index;
	uint64_t next_sweep;
	uint32_t size;
	uint64_t packets[];
};

static struct flow_key key_of(const void *packet)
{
	const struct rte_ipv4_hdr *ip = ip_header(packet);
	uint16_t ports[2];

	memcpy(ports, ip + 1, sizeof(ports));
	return (struct flow_key){ ip->src_addr, ip->dst_addr, ports[0], ports[1],
				  ip->next_proto_id };
}

static void count_packet(struct flow_table *table, const struct flow_key *key, int32_t position)
{
	if (position < 0)
		position = rte_hash_add_key(table->index, key);
	if (position >= 0)
		table->packets[position]++;
}

/* Each lookup waits for its own cache misses. */
static void look_up_one_by_one(struct flow_table *table, void **packets, uint16_t count)
{
	for (uint16_t i = 0; i < count; i++) {
		struct flow_key key = key_of(packets[i]);

		count_packet(table, &key, rte_hash_lookup(table->index, &key));
	}
}

/* The misses of many lookups overlap. */
static void look_up_in_bulk(struct flow_table *table, void **packets, uint16_t count)
{
	for (uint16_t done = 0, chunk; done < count; done += chunk) {
		struct flow_key keys[RTE_HASH_LOOKUP_BULK_MAX];
		const void *addresses[RTE_HASH_LOOKUP_BULK_MAX];
		int32_t positions[RTE_HASH_LOOKUP_BULK_MAX];

		chunk = RTE_MIN(count - done, RTE_HASH_LOOKUP_BULK_MAX);
		for (uint16_t i = 0; i < chunk; i++) {
			keys[i] = key_of(packets[done + i]);
			addresses[i] = &keys[i];
		}
		rte_hash_lookup_bulk(table->index, addresses, chunk, positions);
		for (uint16_t i = 0; i < chunk; i++)
			count_packet(table, &keys[i], positions[i]);
	}
}

/* The planted stall: it ages all flows in one go, while packets wait. */
static __rte_noinline void sweep_flows(struct flow_table *table)
{
	volatile uint64_t *packets = table->packets;

	for (uint32_t flow = 0; flow < table->size; flow++)
		packets[flow] =
			packets[flow] * 7 / (8 + flow % 3) + packets[flow ? flow - 1 : 0] % 5;
	table->next_sweep = rte_rdtsc() + rte_get_tsc_hz() / 1000 * settings.sweep;
}

static uint16_t count_flows(struct rte_graph *graph, struct rte_node *node, void **packets,
			    uint16_t count)
{
	struct flow_table *table = *node_state(node);

	(settings.bulk_lookup ? look_up_in_bulk : look_up_one_by_one)(table, packets, count);
	if (settings.sweep && rte_rdtsc() > table->next_sweep)
		sweep_flows(table);
	rte_node_next_stream_move(graph, node, 0);
	return count;
}

static int make_table(const struct rte_graph *graph, struct rte_node *node)
{
	struct rte_hash_parameters shape = { .name = graph->name,
					     .entries = settings.flows + settings.flows / 8 + 64,
					     .key_len = sizeof(struct flow_key),
					     .hash_func = rte_hash_crc,
					     .socket_id = graph->socket };
	struct flow_table *table =
		rte_zmalloc(NULL, sizeof(*table) + shape.entries * sizeof(table->packets[0]), 0);

	if (!table)
		return -ENOMEM;
	*node_state(node) = table;
	table->size = shape.entries;
	table->index = rte_hash_create(&shape);
	/* Filled beforehand, so that the first second is like any other. */
	for (uint32_t n = 0; table->index && !settings.pcap && n < settings.flows; n++) {
		struct flow_key key = generated_flow(n);

		count_packet(table, &key, -1);
	}
	return table->index ? 0 : -ENOMEM;
}

static struct rte_node_register flow_node = { .name = "flow_table",
					      .process = count_flows,
					      .init = make_table,
					      .nb_edges = 1,
					      .next_nodes = { "ip4_lookup" } };

RTE_NODE_REGISTER(flow_node)
