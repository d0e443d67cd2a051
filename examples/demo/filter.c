/* A firewall on rte_acl. Its cost is instructions: it walks a trie for each byte of the 5-tuple. */
#include "demo.h"

#include <rte_acl.h>

enum {
	PASS,
	DROP
};
enum {
	PROTOCOL,
	SOURCE,
	DESTINATION,
	SOURCE_PORT,
	DESTINATION_PORT,
	FIELDS
};

RTE_ACL_RULE_DEF(rule, FIELDS);

static struct rte_acl_ctx *deny_list;

static uint16_t filter(struct rte_graph *graph, struct rte_node *node, void **packets,
		       uint16_t count)
{
	for (uint16_t done = 0, chunk; done < count; done += chunk) {
		const uint8_t *headers[RTE_GRAPH_BURST_SIZE];
		uint32_t denied[RTE_GRAPH_BURST_SIZE];

		chunk = RTE_MIN(count - done, RTE_GRAPH_BURST_SIZE);
		for (uint16_t i = 0; i < chunk; i++)
			headers[i] = (const uint8_t *)ip_header(packets[done + i]);
		rte_acl_classify(deny_list, headers, denied, chunk, 1);
		for (uint16_t i = 0; i < chunk; i++)
			rte_node_enqueue_x1(graph, node, denied[i] ? DROP : PASS,
					    packets[done + i]);
	}
	return count;
}

static struct rule make_rule(uint32_t n)
{
	struct rule rule = { .data = { .category_mask = 1, .priority = 1, .userdata = 1 } };
	uint32_t mixed = (n + 1) * 2246822519U;

	rule.field[PROTOCOL] =
		(struct rte_acl_field){ .value.u8 = IPPROTO_UDP, .mask_range.u8 = UINT8_MAX };
	rule.field[SOURCE] =
		(struct rte_acl_field){ .value.u32 = RTE_IPV4(10U, 0, 0, 0), .mask_range.u32 = 8 };
	rule.field[DESTINATION] =
		(struct rte_acl_field){ .value.u32 = RTE_IPV4(198U, 18, 0, 0) + (mixed & 0xff00),
					.mask_range.u32 = 24 };
	rule.field[SOURCE_PORT] = (struct rte_acl_field){ .value.u16 = mixed >> 17,
							  .mask_range.u16 = (mixed >> 17) + 500 };
	rule.field[DESTINATION_PORT] =
		(struct rte_acl_field){ .value.u16 = 0, .mask_range.u16 = UINT16_MAX };
	return rule;
}

void filter_set_up(void)
{
	struct rte_acl_param shape = { "deny-list", SOCKET_ID_ANY, RTE_ACL_RULE_SZ(FIELDS),
				       settings.rules };
	struct rte_acl_config fields = {
		.num_categories = 1,
		.num_fields = FIELDS,
		.defs = {
			{ RTE_ACL_FIELD_TYPE_BITMASK, 1, PROTOCOL, 0, offsetof(struct rte_ipv4_hdr, next_proto_id) },
			{ RTE_ACL_FIELD_TYPE_MASK, 4, SOURCE, 1, offsetof(struct rte_ipv4_hdr, src_addr) },
			{ RTE_ACL_FIELD_TYPE_MASK, 4, DESTINATION, 2, offsetof(struct rte_ipv4_hdr, dst_addr) },
			{ RTE_ACL_FIELD_TYPE_RANGE, 2, SOURCE_PORT, 3, sizeof(struct rte_ipv4_hdr) },
			{ RTE_ACL_FIELD_TYPE_RANGE, 2, DESTINATION_PORT, 3, sizeof(struct rte_ipv4_hdr) + 2 },
		},
	};
	int rc = 0;

	deny_list = rte_acl_create(&shape);
	for (uint32_t i = 0; deny_list && i < settings.rules && !rc; i++) {
		struct rule rule = make_rule(i);

		rc = rte_acl_add_rules(deny_list, (struct rte_acl_rule *)&rule, 1);
	}
	if (!deny_list || rc || rte_acl_build(deny_list, &fields))
		rte_exit(EXIT_FAILURE, "cannot build a filter of %u rules; use fewer\n",
			 settings.rules);
}

static struct rte_node_register filter_node = {
	.name = "acl_filter",
	.process = filter,
	.nb_edges = 2,
	.next_nodes = { [PASS] = "flow_table", [DROP] = "pkt_drop" }
};

RTE_NODE_REGISTER(filter_node)
