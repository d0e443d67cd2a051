/*
 * Putting hooks into the slots of started ports and taking them out. DPDK overwrites a slot
 * whenever its port starts or stops, and so do some drivers, so only the slot can tell whether a
 * hook is in.
 */
#include "base/text.h"
#include "engine/engine.h"
#include "hosts/dpdk/ethdev/ethdev.h"

#include <stdio.h>
#include <stdlib.h>

static struct port {
	struct perfmon_port_side *sides[PERFMON_DIRECTIONS];
} * known;
static size_t known_count;

static int add_row(const char *prefix, size_t port, size_t queue, bool source,
		   struct perfmon_error *err)
{
	char name[PERFMON_NAME_SIZE];

	snprintf(name, sizeof(name), "%s-%zu-%zu", prefix, port, queue);
	int index = perfmon_engine_add_node(name, source, err);

	if (index >= 0)
		perfmon_node((size_t)index)->parent_length = (uint8_t)strlen(prefix);
	return index;
}

static int add_queue(struct perfmon_port_side *side, size_t port, enum perfmon_direction direction,
		     struct perfmon_error *err)
{
	bool is_rx = direction == PERFMON_RX_SIDE;
	size_t queue = side->queue_count;
	int node = add_row(is_rx ? "ethdev_rx" : "ethdev_tx", port, queue, is_rx, err);

	if (node < 0)
		return node;
	/* A tx queue needs one in a program that only sends. */
	int app = add_row("app", port, queue, false, err);

	if (app < 0) {
		perfmon_node_put((size_t)node);
		return app;
	}
	perfmon_node((size_t)node)->is_tx_queue = !is_rx;
	perfmon_node((size_t)node)->app = (uint16_t)app;
	perfmon_node((size_t)app)->is_app = true;
	if (!is_rx)
		PERFMON_STORE(perfmon_side_of_tx_row[node], side);
	PERFMON_STORE(side->rows[queue].node, (uint16_t)node);
	PERFMON_STORE(side->rows[queue].app, (uint16_t)app);
	PERFMON_RELEASE(side->queue_count, side->queue_count + 1);
	return 0;
}

static void drop_queues(struct perfmon_port_side *side)
{
	while (side->queue_count) {
		struct perfmon_queue_rows rows = side->rows[side->queue_count - 1];

		PERFMON_RELEASE(side->queue_count, side->queue_count - 1);
		perfmon_node_put(rows.node);
		perfmon_node_put(rows.app);
	}
}

/* A hook stands in for one function only: whoever replaced it may have kept it, and may call it. */
static struct perfmon_hook *hook_for(struct perfmon_port_side *side, void *function,
				     struct perfmon_error *err)
{
	struct perfmon_hook *hook = side->hooks;

	while (hook && hook->original != function && perfmon_hook_function(hook) != function)
		hook = hook->next;
	if (hook)
		return hook;
	if (!perfmon_is_code(function)) {
		perfmon_fail_layout(perfmon_eal.release, "ports", err);
		return NULL;
	}
	hook = perfmon_hook_alloc(err);
	if (!hook)
		return NULL;
	PERFMON_STORE(hook->original, function);
	hook->side = side;
	hook->next = side->hooks;
	return side->hooks = hook;
}

static int install(struct perfmon_port_side *side, size_t port, enum perfmon_direction direction,
		   unsigned mode, struct perfmon_error *err)
{
	void **burst = perfmon_slot_burst(port, direction), *now = PERFMON_LOAD(*burst);
	struct perfmon_hook *hook = now ? hook_for(side, now, err) : NULL;

	if (!hook)
		return now ? err->code : 0;
	perfmon_burst_hook_set_mode(hook, direction, mode);
	if (now != perfmon_hook_function(hook)) {
		/* The port may have been set up anew since it last had the hook. */
		perfmon_forget_queues(side);
		perfmon_hooks_will_be_added(false);
		if (!perfmon_swap_function(burst, now, perfmon_hook_function(hook)))
			return 0;
	}
	side->installed = hook;
	return 0;
}

static void uninstall(struct perfmon_port_side *side, size_t port, enum perfmon_direction direction)
{
	void **burst = perfmon_slot_burst(port, direction);

	for (struct perfmon_hook *hook = side->hooks; hook; hook = hook->next) {
		if (PERFMON_LOAD(*burst) == perfmon_hook_function(hook))
			perfmon_swap_function(burst, perfmon_hook_function(hook), hook->original);
		perfmon_burst_hook_set_mode(hook, direction, 0);
	}
	side->installed = NULL;
	drop_queues(side);
}

static bool lost_hook(const struct perfmon_port_side *side, size_t port,
		      enum perfmon_direction direction)
{
	return side && side->installed &&
	       PERFMON_LOAD(*perfmon_slot_burst(port, direction)) !=
		       perfmon_hook_function(side->installed);
}

static int hook_side(size_t port, enum perfmon_direction direction, size_t queues, unsigned mode,
		     struct perfmon_error *err)
{
	struct perfmon_port_side **side = &known[port].sides[direction];
	int rc = 0;

	if (!*side && !(*side = calloc(1, sizeof(**side))))
		return perfmon_fail_memory(err);
	if (!(*side)->queues)
		(*side)->queues = perfmon_slot_queues(port, direction);
	while (!rc && (*side)->queue_count < PERFMON_MIN(queues, (size_t)PERFMON_MOST_QUEUES))
		rc = add_queue(*side, port, direction, err);
	int installed = install(*side, port, direction, mode, err);

	return installed ? installed : rc;
}

/* With no `data`, the port is unhooked. */
static int sync_port(size_t port, const struct perfmon_port_data *data, unsigned mode,
		     struct perfmon_error *err)
{
	struct perfmon_port_side **sides = known[port].sides;
	bool is_lost = lost_hook(sides[PERFMON_RX_SIDE], port, PERFMON_RX_SIDE) ||
		       lost_hook(sides[PERFMON_TX_SIDE], port, PERFMON_TX_SIDE);
	int rc = 0;

	if (is_lost && mode)
		perfmon_hook_was_lost();
	for (enum perfmon_direction direction = 0; direction < PERFMON_DIRECTIONS; direction++) {
		size_t queues = data && data->queues[direction] ? data->queue_counts[direction] : 0;
		int result = queues ? hook_side(port, direction, queues, mode, err) : 0;

		if (!queues && sides[direction])
			uninstall(sides[direction], port, direction);
		rc = result ? result : rc;
	}
	return rc;
}

static int sync_ports(const struct perfmon_port_data *ports, size_t count, unsigned mode,
		      struct perfmon_error *err)
{
	int rc = 0;

	if (count && !perfmon_slots_find(ports, count))
		return 0;
	while (known_count < count)
		if (!PERFMON_APPEND(known, known_count))
			return perfmon_fail_memory(err);
	for (size_t port = 0; port < known_count; port++) {
		bool is_started = port < count && perfmon_slot_is_started(port, &ports[port]);
		int result = sync_port(port, is_started ? &ports[port] : NULL, mode, err);

		rc = result ? result : rc;
	}
	return rc;
}

int perfmon_ethdev_sync(unsigned mode, struct perfmon_error *err)
{
	struct perfmon_port_data *ports = NULL;
	int rc = mode ? perfmon_ports_read(&ports, err) : 0;

	if (!(mode & PERFMON_HOOK_MONITOR))
		perfmon_counts_close();
	if (rc >= 0)
		rc = sync_ports(ports, (size_t)rc, mode, err);
	free(ports);
	return rc;
}

static uint64_t refused_by(const struct perfmon_port_side *side)
{
	uint64_t refused = 0;

	for (size_t i = 0; side && i < PERFMON_REFUSAL_LINES; i++)
		refused += PERFMON_LOAD(side->refused[i][0]);
	return refused;
}

/*
 * DPDK has no lock against a port being closed while it is asked. A port is stopped first, so
 * looking at its slot just before each question leaves only the time of one call for both.
 */
static void ask_driver(struct perfmon_port *port, const struct perfmon_port_data *data)
{
	uint32_t queues = data->queue_counts[PERFMON_RX_SIDE];

	port->was_asked = perfmon_counts_read(port);
	if (queues && perfmon_slot_is_started(port->id, data))
		port->ring_packets = queues * perfmon_first_ring_packets(port->id);
}

size_t perfmon_ethdev_read(struct perfmon_port ports[PERFMON_MAX_PORTS], bool ask)
{
	struct perfmon_port_data *data = NULL;
	struct perfmon_error ignored;
	int all = perfmon_ports_read(&data, &ignored);
	size_t count = 0;

	if (ask && known_count)
		perfmon_counts_open();
	for (size_t id = 0; (int)id < all && id < known_count && count < PERFMON_MAX_PORTS; id++) {
		if (!perfmon_slot_is_started(id, &data[id]))
			continue;
		struct perfmon_port *port = &ports[count++];

		*port = (struct perfmon_port){ .id = (uint32_t)id };
		perfmon_copy_text(port->name, sizeof(port->name), data[id].name);
		port->counts[PERFMON_REFUSED] = refused_by(known[id].sides[PERFMON_TX_SIDE]);
		if (ask)
			ask_driver(port, &data[id]);
	}
	free(data);
	return count;
}
