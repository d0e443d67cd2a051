/* Shared by the modelled PMU and the system calls in front of it. */
#pragma once

#include "model.h"

#include <dlfcn.h>
#include <errno.h>
#include <linux/perf_event.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <time.h>
#include <ucontext.h>
#include <unistd.h>

enum {
	MOST_FDS = 4096,
	FIXED = 1 << 30,
	METRICS = 1 << 29,
	SLOTS = 0x400,
	FIRST_UNCORE_TYPE = 20,
	TICK_NS = 1000,
	PAGE = 4096
};

#define KNOBS(X)                                                                                   \
	X(counters, 8) /* general ones */                                                          \
	X(intel, 1)    /* fixed counters, and PERF_METRICS unless no_metrics */                    \
	X(no_metrics, 0)                                                                           \
	X(watchdog, 0) /* the NMI watchdog holds a cycle counter */                                \
	X(taken, 0)    /* general counters that somebody else holds */                             \
	X(width, 48)                                                                               \
	X(headroom, 1000) /* counters start this far below a wrap, or below the sign bit */        \
	X(read_cost, 0)	  /* what an rdpmc adds to every counter */                                \
	X(move_every, 0)  /* rdpmcs between shuffles of the counters, in mid-reading */            \
	X(lose_every, 0)  /* declarations of work between times off the PMU */                     \
	X(off, 0)	  /* nothing gets on the PMU, for threads other than the opener */         \
	X(no_rdpmc, 0)                                                                             \
	X(dead, 0)	/* counters open and never move */                                         \
	X(fail_open, 0) /* the Nth open from now fails */                                          \
	X(fail_mmap, 0)                                                                            \
	X(reads, 0) /* results: rdpmcs, those of no assigned counter, open events */               \
	X(stray_reads, 0)                                                                          \
	X(open_events, 0)

#define DECLARE(name, initial) int64_t name;
struct knobs {
	KNOBS(DECLARE)
};

struct event {
	int fd;
	pid_t tid, opener;
	struct perf_event_attr attr;
	struct event *leader, *next;
	struct perf_event_mmap_page *page;
	bool enabled, on_pmu, low;
	uint32_t selector;
	uint64_t count, base, since_reset, enabled_ns, running_ns, opened_ns;
};

#define REAL(name) ((__typeof__(&(name)))dlsym(RTLD_NEXT, #name))
#define EACH(each, condition)                                                                      \
	for (struct event * (each) = events; (each); (each) = (each)->next)                        \
		if (condition)

#pragma GCC visibility push(hidden)
extern struct knobs knob;
extern struct event *events;

pid_t self(void);
void lock(void);
void unlock(void);
bool is_metric(const struct event *event);
bool assign(struct event *leader, unsigned *fixed_used, int64_t *general_used, int64_t general,
	    bool commit);
void schedule(pid_t tid, bool all_off);
void pass_time(pid_t tid);
uint64_t metric_byte(const struct event *metric);
#pragma GCC visibility pop
