/* perfmon-lab: a DPDK dataplane that does exactly what a test tells it to on standard input. */
#pragma once

#include <rte_graph_worker.h>
#include <stdbool.h>
#include <stdlib.h>

/*
 * Adds a node to the end of the chain. The first is the source; `source` makes another one.
 * Settings are words such as "spin=2000"; lab_nodes.c lists them.
 */
void lab_add_node(const char *name, char *settings);
void lab_change_node(const char *name, char *settings);

/* A graph of the whole chain. Returns NULL on failure. */
struct rte_graph *lab_make_graph(const char *name);
void lab_destroy_graph(struct rte_graph *graph);

/* Between walks. */
void lab_rest(void);

/* How many of a graph's nodes have a process function other than their own. */
unsigned lab_hooked_nodes(const struct rte_graph *graph);

/* As grout does after creating a graph; with `chain`, as a tracer does. */
void lab_replace_functions(struct rte_graph *graph, bool chain);

/* Packets that sources made, and that reached the last node. */
extern uint64_t lab_made, lab_delivered;

/* Runs `turns` turns of a loop of two instructions. */
static inline void lab_run_instructions(uint64_t turns)
{
#ifdef __x86_64__
	/* Aligned, because a copy that crosses a fetch boundary runs at half the speed. */
	__asm__ volatile(".p2align 4; 1: sub $1, %0; jnz 1b" : "+r"(turns)::"cc");
#else
	__asm__ volatile("1: subs %0, %0, #1; b.ne 1b" : "+r"(turns)::"cc");
#endif
}
