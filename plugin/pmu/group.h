/* Events that count together: opening, switching and closing them. reader.h reads them. */
#pragma once

#include "base/capacity.h"
#include "pmu/kernel.h"

/* How a thread reads a group. */
enum perfmon_read_method {
	PERFMON_READ_NOTHING,
	PERFMON_READ_WORDS,    /* words that the kernel updates in mapped pages */
	PERFMON_READ_CLOCK,    /* the tick counter */
	PERFMON_READ_COUNTERS, /* rdpmc, or arm64's counter registers */
	PERFMON_READ_METRICS,  /* the same, with Intel's PERF_METRICS register */
	PERFMON_READ_SYSCALL,
	PERFMON_READ_SIMULATOR,
};

/* Why two readings cannot be subtracted. */
enum perfmon_break {
	PERFMON_PREEMPTED,
	PERFMON_LOST,
	PERFMON_MOVED,
	PERFMON_BREAKS
};

enum {
	PERFMON_MAX_TRACEPOINTS = 5
};

struct perfmon_group {
	enum perfmon_read_method method;
	uint32_t count;

	/* Only the measured thread touches these. Readings of one epoch can be subtracted. */
	uint32_t epoch;
	uint32_t locks; /* the sum of the pages' sequence locks when the selectors were noted */
	bool on_pmu;
	enum perfmon_break last_break;
	uint64_t last_slots, last_running, time_off_pmu;
	uint32_t switches_seen;

	uint32_t switches; /* rises when the control thread switches the group on or off */
	bool hybrid;
	uint64_t id; /* of the first event: see perfmon_kernel_id() */
	struct perfmon_counter {
		const volatile struct perf_event_mmap_page *page;
		const volatile uint64_t *word;
		uint64_t offset;
		uint32_t selector;
		uint8_t shift;	    /* 64 less the counter's width */
		int8_t metric_byte; /* of PERF_METRICS, or -1 */
		uint8_t ring_pages;
		uint8_t units; /* of a reading that make one event */
		int fd;
	} counters[PERFMON_MAX_GROUP_EVENTS];
	/* Of words that our own interrupts move. The worker adds what they did to the `offset`. */
	struct perfmon_own_effect {
		bool possible;
		uint64_t announced, before; /* the control side's */
		uint64_t seen;		    /* the worker's */
	} own[PERFMON_MAX_GROUP_EVENTS];
	uint64_t simulated[PERFMON_MAX_GROUP_EVENTS];
	int tracepoints[PERFMON_MAX_TRACEPOINTS], tracepoint_count;
};

struct perfmon_group_spec {
	const struct perfmon_event *events[PERFMON_MAX_GROUP_EVENTS];
	size_t count;
	enum perfmon_read_method method;
	bool pinned, hybrid;
	bool trial; /* nothing is mapped: unmapping a page interrupts every thread of the process */
	uint64_t sample_period; /* of the first event, into a ring that wakes pollers; 0 for none */
};

/* What read() gives: whole counts, and for how long the group was wanted and on the PMU. */
struct perfmon_counts {
	uint64_t count, enabled, running;
	uint64_t values[PERFMON_MAX_GROUP_EVENTS];
};

/*
 * The cheapest way to read an event. `in_user_space` is for a thread that reads its own events
 * often, and `whole_cpu` for an event of all threads on a CPU.
 */
enum perfmon_read_method perfmon_read_method_for(const struct perfmon_event *event,
						 bool in_user_space, bool whole_cpu);

/* Opens a group, switched off. On failure nothing is left open. */
int perfmon_group_open(struct perfmon_group *group, const struct perfmon_group_spec *spec,
		       struct perfmon_event_target target, struct perfmon_error *err);
void perfmon_group_switch(struct perfmon_group *group, bool on);
void perfmon_group_close(struct perfmon_group *group);

/* Around a call that may interrupt the thread of a group of words, so that it is not counted. */
void perfmon_group_announce_interrupt(struct perfmon_group *group);
void perfmon_group_confirm_interrupt(struct perfmon_group *group);

/* Switches a new group on, and gives the counts that it starts from. */
void perfmon_group_start(struct perfmon_group *group, struct perfmon_counts *baseline);

/* False if the host has closed the group's descriptors. */
bool perfmon_group_is_open(const struct perfmon_group *group);

/* From any thread. It zeroes PERF_METRICS, so never while the owner reads that register. */
bool perfmon_group_counts(const struct perfmon_group *group, struct perfmon_counts *totals);

/* An event's count between two reads, scaled up for the time that its group was off the PMU. */
uint64_t perfmon_group_scaled(const struct perfmon_group *group, size_t event,
			      const struct perfmon_counts *from, const struct perfmon_counts *to);

/* How many units of a reading make one event. */
uint64_t perfmon_group_units(enum perfmon_read_method method, const struct perfmon_event *event);

/* Opens a group on the calling thread for a moment, to learn whether it really gets on the PMU. */
int perfmon_group_try(const struct perfmon_group_spec *spec, struct perfmon_error *err);

/*
 * Around many trials, by one thread at a time. When the first hardware event opens and the last one
 * closes, Intel's driver interrupts every CPU, so one event is kept open in between.
 */
void perfmon_trials_begin(void);
void perfmon_trials_end(void);

/* 1 if a thread may read a hardware event without a system call, 0 if not, or an error. It maps a
 * page. */
int perfmon_user_reads_work(const struct perfmon_event *event, struct perfmon_error *err);
