/* The control side of a probe: making it, opening its counters, and taking it back. */
#pragma once

#include "datapath/probe.h"
#include "plan/plan.h"

/* It measures nothing until it has lanes; with no words in `layout` it only ever counts. */
struct perfmon_probe *perfmon_probe_make(struct perfmon_layout_of_slots layout, uint32_t every,
					 double budget, struct perfmon_error *err);

/* Makes sure that there are slots for `nodes` nodes, with their pages present. */
int perfmon_probe_grow(struct perfmon_probe *probe, size_t nodes, struct perfmon_error *err);

/* For how many of `nodes` nodes there are slots. */
size_t perfmon_probe_room(const struct perfmon_probe *probe, size_t nodes);

/* Opens `count` groups for a thread. None is on until perfmon_probe_turn_to(). */
int perfmon_probe_open(struct perfmon_probe *probe, const struct perfmon_planned_group *groups,
		       size_t count, pid_t tid, struct perfmon_error *err);

/* Gives the PMU to one lane. The worker follows at its next walk. */
void perfmon_probe_turn_to(struct perfmon_probe *probe, size_t turn);

void perfmon_probe_publish(struct perfmon_probe *probe, struct perfmon_thread *thread,
			   bool borrows);

/* Unpublishes it. It is destroyed once the thread is known to be done with it. */
void perfmon_probe_retire(struct perfmon_probe *probe, struct perfmon_thread *thread);

/* For one that no other thread has seen. */
void perfmon_probe_destroy(struct perfmon_probe *probe);

/* Copies a slot without its histogram. False if the worker was descheduled while writing it. */
bool perfmon_probe_copy_slot(const struct perfmon_probe *probe, size_t node,
			     struct perfmon_node_stats *copy);
