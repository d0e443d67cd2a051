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
	MOST_ON_PMU = 64,
	FIXED = 1 << 30,
	METRICS = 1 << 29,
	SLOTS = 0x400,
	FIRST_UNCORE_TYPE = 20,
	TICK_NS = 1000,
	PAGE = 4096
};

#define KNOBS(X)                                                                                   \
	X(counters, 0) /* general ones, if not as many as the CPU has */                           \
	X(no_metrics, 0)                                                                           \
	X(guest, 0)	 /* KVM: no SLOTS and no PERF_METRICS */                                   \
	X(old_kernel, 0) /* it knows no constraints, and PERF_METRICS events read zero */          \
	X(watchdog, 0)	 /* the NMI watchdog holds a cycle counter */                              \
	X(taken, 0)	 /* general counters that somebody else holds */                           \
	X(width, 48)                                                                               \
	X(headroom, 1000) /* counters start this far below a wrap, or below the sign bit */        \
	X(read_cost, 0)	  /* what an rdpmc adds to every counter */                                \
	X(move_every, 0)  /* rdpmcs between shuffles of the counters, in mid-reading */            \
	X(lose_every, 0)  /* declarations of work between times off the PMU */                     \
	X(off, 0)	  /* nothing gets on the PMU, for threads other than the opener */         \
	X(no_rdpmc, 0)                                                                             \
	X(dead, 0) /* counters open and never move */                                              \
	X(zero, 0) /* the event with this key never moves */                                       \
	X(swap, 0) /* the events with these keys count each other */                               \
	X(swap_with, 0)                                                                            \
	X(quiet_system, 0) /* CPUs and sockets count only declared work */                         \
	X(l1_bytes, 32 << 10)                                                                      \
	X(l2_bytes, 512 << 10)                                                                     \
	X(l3_bytes, 4 << 20)                                                                       \
	X(fail_open, 0) /* the Nth open from now fails */                                          \
	X(fail_mmap, 0)                                                                            \
	X(reads, 0) /* results: rdpmcs, those of no assigned counter, open events */               \
	X(stray_reads, 0)                                                                          \
	X(open_events, 0)                                                                          \
	X(reservations, 0) /* opens that found no other hardware event */                          \
	X(ipis, 0)	   /* that Linux would have sent to another thread of the process */

#define DECLARE(name, initial) int64_t name;
struct knobs {
	KNOBS(DECLARE)
};

enum family {
	BDX,
	SKX,
	ICX,
	SPR,
	GLM,
	SNR,
	GRT,
	SRF,
	CWF,
	ZEN,
	ARM,
	GENERIC
};

struct cpu {
	const char *name;
	enum family family;
	int counters, width;		   /* general counters with SMT on; slots in a cycle */
	int metrics;			   /* bytes of PERF_METRICS */
	int flush_frontend, flush_backend; /* Arm: cycles of a mispredict that count as stalls */
};

/* What a piece of code does to a core, for each packet. The shares are of its slots. */
struct behaviour {
	double cycles, instructions, branches, taken, mispredicts;
	double retiring, bad, frontend, backend, memory;
	double loads, l1_misses, l2_misses, l3_misses, walks, fetch_misses;
	double lines_read, lines_written; /* in DRAM */
	double blocked_loads;
	bool in_kernel; /* as well as in user mode */
};

struct event {
	int fd;
	pid_t tid, opener;
	struct perf_event_attr attr;
	struct event *leader, *next;
	struct perf_event_mmap_page *page, unmapped_page;
	const struct cpu *cpu;
	int cpu_number;
	uint64_t key; /* what it counts */
	bool enabled, on_pmu, in_error;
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

void schedule(pid_t tid, bool all_off);
void pass_time(pid_t tid);
uint64_t metric_byte(const struct event *metric);
void behave(const struct behaviour *behaviour, uint64_t packets);

/* model_cpu.c */
const struct cpu *cpu_of_pmu(uint32_t type);
bool is_metric(const struct event *event);
bool is_slots(const struct event *event);
bool is_valid(struct event *event);
/* Gives each event a counter. Without `in_earnest`, as if the PMU were empty. */
bool assign(struct event **set, size_t count, unsigned rotation, bool in_earnest);

/* model_core.c: how much of an event one packet causes. */
double count_of(const struct event *event, const struct behaviour *behaviour);
const struct behaviour *behaviour_named(const char *kind);
#pragma GCC visibility pop
