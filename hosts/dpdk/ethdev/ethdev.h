/* Measuring poll loops, by hooks in the burst functions of rte_eth_fp_ops. Under the engine's lock.
 */
#pragma once

#include "hosts/dpdk/abi/abi.h"
#include "hosts/dpdk/hook/hook.h"

enum {
	PERFMON_MOST_QUEUES = 1024,
	PERFMON_REFUSAL_LINES = 16,
	PERFMON_QUEUE_HASH_BITS = 11,
	PERFMON_QUEUE_PROBES = 16,
	PERFMON_QUEUE_SLOTS = (1 << PERFMON_QUEUE_HASH_BITS) + PERFMON_QUEUE_PROBES
};

struct perfmon_queue_rows {
	uint16_t node, app;
};

/* Several workers may write one and the engine clears it, so it changes in one store. */
union perfmon_queue_slot {
	struct {
		uint32_t key; /* the low half of the queue's address */
		uint32_t node;
	};
	uint64_t word;
};

/* The rx or the tx half of a port. Its memory is never freed, because hooks point at it. */
struct perfmon_port_side {
	/* A burst function is given only its queue's address. This hash table has the rest. */
	union perfmon_queue_slot slots[PERFMON_QUEUE_SLOTS];
	uint16_t numbers[PERFMON_QUEUE_SLOTS];

	void **const *queues; /* the field of its slot that points at the port's queues */
	uint32_t queue_count; /* that have rows */
	struct perfmon_queue_rows rows[PERFMON_MOST_QUEUES];

	struct perfmon_hook *hooks; /* one for each burst function that it has had */
	struct perfmon_hook *installed;

	/* Packets that tx did not take: the sum of each cache line's first word. */
	uint64_t refused[PERFMON_REFUSAL_LINES][PERFMON_CACHE_LINE / sizeof(uint64_t)];
};

/* queues.c */

/* Fibonacci hashing, because queues are aligned and evenly spaced. */
PERFMON_INLINE size_t perfmon_first_slot(const void *queue)
{
	return (uint32_t)(uintptr_t)queue * 0x9e3779b1U >> (32 - PERFMON_QUEUE_HASH_BITS);
}

/* A worker: the node of a queue that is in the table; else 0, which takes the slow path. */
PERFMON_INLINE uint32_t perfmon_known_queue(const struct perfmon_port_side *side, const void *queue)
{
	const union perfmon_queue_slot *first = &side->slots[perfmon_first_slot(queue)],
				       *at = first;
	union perfmon_queue_slot slot = { .word = PERFMON_LOAD(at->word) };

	while (PERFMON_UNLIKELY(slot.key != (uint32_t)(uintptr_t)queue)) {
		if (++at == first + PERFMON_QUEUE_PROBES)
			return 0;
		slot.word = PERFMON_LOAD(at->word);
	}
	return slot.node;
}

/* A worker: the rows of a queue, by the port itself. This corrects the table. */
struct perfmon_queue_rows perfmon_find_queue(struct perfmon_port_side *side, const void *queue);

void perfmon_forget_queues(struct perfmon_port_side *side);

/* bursts.c */

/* A side is never freed, so an entry of a row that has gone does no harm. */
extern struct perfmon_port_side *perfmon_side_of_tx_row[PERFMON_NODE_INDEXES]
	__attribute__((visibility("hidden")));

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
