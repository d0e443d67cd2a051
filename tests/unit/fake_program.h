/* A program of rx, work and tx for the fake worker, as a graph or as a poll loop. */
#pragma once

#include "bundle/registry.h"
#include "fake_worker.h"

#define EACH_SHAPE(shape) for (enum shape(shape) = 0; (shape) < SHAPES; (shape)++)

enum {
	BATCH = 32,
	/* Ticks for each packet. */
	RX_COST = 40,
	APP_COST = 100,
	TX_COST = 20,
	POLL_TICKS = 50,
	GRAPH_ID = 2
};

enum position {
	IN_RX,
	IN_APP,
	IN_TX,
	BETWEEN_WALKS,
	POSITIONS
};

/* What one walk does besides its usual work. */
struct extra {
	enum position position;
	uint64_t work, preempted, asleep;
};

static uint32_t rows[SHAPES][POSITIONS], second_rx, second_app, second_tx;
static uint64_t app_cost;

static inline void spend(enum position position, uint64_t usual, struct extra extra)
{
	work(usual);
	if (extra.position != position)
		return;
	work(extra.work);
	pass_as(extra.preempted, PERFMON_RUNNABLE);
	pass_as(extra.asleep, PERFMON_SLEEPING);
}

static inline void call_stage(enum shape shape, enum position position, uint64_t packets,
			      uint64_t ticks, struct extra extra)
{
	uint64_t entered = fake.now;
	uint32_t node = rows[shape][position];

	if (shape == LOOP && position == IN_APP) {
		spend(position, ticks, extra);
		return;
	}
	struct perfmon_call call =
		shape == LOOP ? enter_burst(node)
			      : enter_node(node, shape == GRAPH ? GRAPH_ID : 0, position == IN_RX);

	spend(position, ticks, extra);
	leave_node(&call, packets, entered);
}

static inline void walk(enum shape shape, uint64_t packets, struct extra extra)
{
	call_stage(shape, IN_RX, packets, packets ? packets * RX_COST : POLL_TICKS, extra);
	if (packets) {
		call_stage(shape, IN_APP, packets, packets * app_cost, extra);
		call_stage(shape, IN_TX, packets, packets * TX_COST, extra);
	}
	spend(BETWEEN_WALKS, 0, extra);
}

static inline void walk_for(uint64_t ticks, enum shape shape, uint64_t packets)
{
	for (uint64_t end = fake.now + ticks; fake.now < end;)
		walk(shape, packets, (struct extra){ 0 });
}

static inline void start(void)
{
	app_cost = APP_COST;
	start_worker();
}

static inline void start_warm(enum shape shape)
{
	start();
	walk_for(30 * MILLISECOND, shape, BATCH);
}

static inline void assert_usual_costs(enum shape shape)
{
	assert_near(cost_per_packet(rows[shape][IN_RX]), RX_COST, 0.3);
	assert_near(cost_per_packet(rows[shape][IN_APP]), app_cost, 0.3 + 0.001 * app_cost);
	assert_near(cost_per_packet(rows[shape][IN_TX]), TX_COST, 0.3);
}

/* The ticks that a row has beyond the usual cost of its packets. */
static inline double extra_ticks(enum shape shape, enum position position)
{
	static const double costs[] = { RX_COST, APP_COST, TX_COST };
	uint32_t node = rows[shape][position];

	return ticks_of(node) - costs[position] * (double)row_of(node)->packets;
}

static inline int set_up_rows(void **state)
{
	(void)state;
	if (perfmon_registry_init(&(struct perfmon_error){ 0 }))
		return -1;
	rows[GRAPH][IN_RX] = rows[BARE_NODES][IN_RX] = add_node("rx", true);
	rows[GRAPH][IN_APP] = rows[BARE_NODES][IN_APP] = add_node("work", false);
	rows[GRAPH][IN_TX] = rows[BARE_NODES][IN_TX] = add_node("tx", false);
	rows[LOOP][IN_RX] = add_queue("rx-0", true, "app-0");
	rows[LOOP][IN_APP] = perfmon_node(rows[LOOP][IN_RX])->app;
	rows[LOOP][IN_TX] = add_queue("tx-0", false, "app-0");
	second_rx = add_queue("rx-1", true, "app-1");
	second_app = perfmon_node(second_rx)->app;
	second_tx = add_queue("tx-1", false, "app-1");
	EACH_SHAPE(shape)
		rows[shape][BETWEEN_WALKS] = PERFMON_OUTSIDE;
	return 0;
}
