/* Filling in a port's table of queues. A worker does it, because only then is the port sure to
 * exist. */
#include "hosts/dpdk/ethdev/ethdev.h"

static bool is_queue(const struct perfmon_port_side *side, uint32_t number, const void *queue)
{
	void *const *queues = PERFMON_LOAD(*side->queues);

	return queues && number < PERFMON_ACQUIRE(side->queue_count) &&
	       PERFMON_LOAD(queues[number]) == queue;
}

/* Its own slot, or else a free one, or else the first that it may have. */
static size_t slot_for(const struct perfmon_port_side *side, const void *queue)
{
	size_t first = perfmon_first_slot(queue);

	for (size_t at = first; at < first + PERFMON_QUEUE_PROBES; at++) {
		union perfmon_queue_slot slot = { .word = PERFMON_LOAD(side->slots[at].word) };

		if (!slot.word || slot.key == (uint32_t)(uintptr_t)queue)
			return at;
	}
	return first;
}

struct perfmon_queue_rows perfmon_find_queue(struct perfmon_port_side *side, const void *queue)
{
	size_t at = slot_for(side, queue);
	uint32_t number = PERFMON_LOAD(side->numbers[at]),
		 count = PERFMON_ACQUIRE(side->queue_count);

	/* A queue that is set up again may get the address that another had. */
	if (!is_queue(side, number, queue)) {
		for (number = 0; number < count && !is_queue(side, number, queue);)
			number++;
		if (number == count)
			return (struct perfmon_queue_rows){ 0 };
		PERFMON_STORE(side->numbers[at], (uint16_t)number);
	}
	struct perfmon_queue_rows rows = { PERFMON_LOAD(side->rows[number].node),
					   PERFMON_LOAD(side->rows[number].app) };
	union perfmon_queue_slot slot = { .key = (uint32_t)(uintptr_t)queue, .node = rows.node };

	/* No store without a change: other workers read this line too. */
	if (PERFMON_LOAD(side->slots[at].word) != slot.word)
		PERFMON_STORE(side->slots[at].word, slot.word);
	return rows;
}

void perfmon_forget_queues(struct perfmon_port_side *side)
{
	for (size_t at = 0; at < PERFMON_COUNT_OF(side->slots); at++) {
		PERFMON_STORE(side->slots[at].word, 0);
		PERFMON_STORE(side->numbers[at], 0);
	}
}
