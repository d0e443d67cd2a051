/* Measuring poll loops, by hooks in the burst functions of rte_eth_fp_ops. Under the engine's lock.
 */
#pragma once

#include "hosts/dpdk/abi/abi.h"
#include "hosts/dpdk/hook/hook.h"

enum {
	PERFMON_MOST_QUEUES = 1024,
	PERFMON_REFUSAL_LINES = 16
};

/* The rx or the tx half of a port. Its memory is never freed, because hooks point at it. */
struct perfmon_port_side {
	void **const *queues; /* the field of its slot that points at the port's queues */
	uint32_t queue_count; /* that have rows */
	struct perfmon_queue_rows {
		uint16_t node, app;
	} rows[PERFMON_MOST_QUEUES];

	struct perfmon_hook *hooks; /* one for each burst function that it has had */
	struct perfmon_hook *installed;

	/* Packets that tx did not take: the sum of each cache line's first word. */
	uint64_t refused[PERFMON_REFUSAL_LINES][PERFMON_CACHE_LINE / sizeof(uint64_t)];
};

/* bursts.c */

/* With a mode of 0, the hook only passes calls on. */
void perfmon_burst_hook_set_mode(struct perfmon_hook *hook, enum perfmon_direction direction,
				 unsigned mode);

/* What the latest search for graphs saw, so that no graph is mistaken for a poll loop. */
void perfmon_bursts_expect(uint32_t zone_count, bool has_graphs);

void perfmon_ethdev_calibrate(unsigned mode, unsigned walks);

/* slots.c */

/* A port as DPDK's shared data describe it. */
struct perfmon_port_data {
	char name[64];
	void **queues[PERFMON_DIRECTIONS];
	uint16_t queue_counts[PERFMON_DIRECTIONS];
};

/* A copy for each possible port, or none if there are no ports. Returns their number. Free it. */
int perfmon_ports_read(struct perfmon_port_data **ports, struct perfmon_error *err);

/* Whether rte_eth_fp_ops has been found. Without its symbol, that needs a port that has started. */
bool perfmon_slots_find(const struct perfmon_port_data *ports, size_t count);

/* The fields of a port's slot. */
void **perfmon_slot_burst(size_t port, enum perfmon_direction direction);
void ***perfmon_slot_queues(size_t port, enum perfmon_direction direction);

/* Only the slot of a port that has started holds its queues. This also verifies the layout. */
bool perfmon_slot_is_started(size_t port, const struct perfmon_port_data *data);

/* counts.c */

/* Before a round of questions; and when no monitor is on. */
void perfmon_counts_open(void);
void perfmon_counts_close(void);

/* Fills in the counts of the driver, for the port's `id`. False if it cannot be asked. */
bool perfmon_counts_read(struct perfmon_port *port);

/* The room in the port's first rx ring, or 0. */
uint32_t perfmon_first_ring_packets(uint32_t port);

/* ports.c */
int perfmon_ethdev_sync(unsigned mode, struct perfmon_error *err);

/* The `read_ports` of a struct perfmon_host. */
size_t perfmon_ethdev_read(struct perfmon_port ports[PERFMON_MAX_PORTS], bool ask);
