/* What the files of event sets share. */
#pragma once

#include "pmu/group.h"

#include <perfmon/eventset.h>
#include <pthread.h>

enum {
	PERFMON_SET_EVENTS = 64
};

/* One group, on one thread or CPU. */
struct perfmon_set_group {
	struct perfmon_group group;
	uint8_t events[PERFMON_MAX_GROUP_EVENTS]; /* each one's index in the set */

	struct perfmon_counts at_reset, at_stop;
};

struct perfmon_eventset {
	struct perfmon_set_group *groups;
	size_t group_count, count;
	bool running, has_counts, multiplex;
	uint64_t reader;     /* the thread that may use rdpmc, if any; see thread_identity() */
	unsigned generation; /* of the process: it changes in the child of a fork */
	enum perfmon_domain domain;
	enum perfmon_scope scope;
	int id;

	struct perfmon_overflow {
		perfmon_overflow_fn *callback;
		void *context;
		uint64_t period;
		size_t event;
		int stop_fd;
		pthread_t thread;
	} overflow;
	char names[PERFMON_SET_EVENTS][sizeof(((struct perfmon_event *)0)->name)];
};

/* open.c. On failure nothing is left open. */
int perfmon_set_open(struct perfmon_eventset *set, struct perfmon_error *err);
void perfmon_set_close(struct perfmon_eventset *set);

/* overflow.c */
int perfmon_overflow_start(struct perfmon_eventset *set, struct perfmon_error *err);
void perfmon_overflow_stop(struct perfmon_eventset *set);
