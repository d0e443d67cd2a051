/* The sampling profile. The kernel fills a ring for each thread; no signal is involved. */
#pragma once

#include "datapath/context_log.h"
#include "pmu/event.h"
#include "pmu/ring.h"
#include "profile/stacks.h"
#include "topology/topology.h"

struct perfmon_profile_settings {
	const char *event;
	uint32_t frequency, ring_pages, stack_bytes;
};

/* attempted = recorded + filtered. The last four are among the recorded. */
struct perfmon_profile_counts {
	uint64_t attempted, lost, throttled, recorded, filtered;
	uint64_t outside, without_stack, unresolved, precise;
};

struct perfmon_profiled_thread {
	struct perfmon_rcu_head rcu;
	struct perfmon_profile *profile;
	struct perf_event_mmap_page *page;
	const struct perfmon_event *event;
	uint64_t period, samples_of_period, cpu_ns_at_period;
	uint64_t forfeited; /* events that were counted towards no sample */
	size_t ring_pages;
	const struct perfmon_tracker *tracker;
	uint64_t packets_at_start; /* in all its stages together */
	int fd;
	uint64_t id;   /* see perfmon_kernel_id() */
	uint32_t name; /* an index into the profile's thread names */
	uint32_t read,
		known; /* entries of the context log: used up, and written when draining began */
	perfmon_context latest_context;
	struct perfmon_context_log context_log __attribute__((aligned(PERFMON_CACHE_LINE)));
};

struct perfmon_profile {
	bool running;
	struct perfmon_event events[PERFMON_MAX_CORE_TYPES];
	uint32_t frequency, ring_pages, stack_bytes;
	bool is_simulated, ring_may_shrink;
	double started, seconds;
	struct perfmon_profiled_thread *threads[PERFMON_MAX_THREADS];

	struct perfmon_error join_problem;
	struct perfmon_profiled_name {
		const char *name;
		bool has_handled_packets; /* as of the exit of a thread of that name */
	} * thread_names;
	size_t thread_name_count;
	struct perfmon_profile_counts counts;
	struct perfmon_stacks stacks;
	uint64_t packets[PERFMON_NODE_INDEXES]; /* of each row, less what its live threads have had
						 */
};

/* All under the engine's lock. One profile can run at a time. */

/* Opens a ring for each thread, with sampling still off. NULL on failure. */
struct perfmon_profile *perfmon_profile_create(const struct perfmon_profile_settings *settings,
					       struct perfmon_error *err);
void perfmon_profile_start(struct perfmon_profile *profile);
void perfmon_profile_stop(struct perfmon_profile *profile);

/* For one that is not running. Takes NULL. */
void perfmon_profile_free(struct perfmon_profile *profile);

/* While it runs. */
void perfmon_profile_thread_started(struct perfmon_profile *profile, size_t record);
void perfmon_profile_thread_exited(struct perfmon_profile *profile, size_t record);

/* Empties the rings. Takes NULL for no profile. */
void perfmon_profile_tick(struct perfmon_profile *profile);

/* Fills in the packets of each row so far, and for each thread's name whether it has had any. */
void perfmon_profile_packets(const struct perfmon_profile *profile, uint64_t *packets,
			     bool *has_handled_packets);

/* samples.c */

/* Asks the kernel for what the next function reads. */
void perfmon_sample_describe(struct perf_event_attr *attr, uint32_t stack_bytes);

/* Takes in one record of a thread's ring. */
void perfmon_profile_record(void *profiled_thread, const struct perfmon_record *record);

/* simulated.c: under callgrind, the profile has every instruction, and no samples. */

/* The events that follow the chosen one in a sample's counts. */
extern const struct perfmon_simulated_event {
	const char *key, *header;
	uint64_t config;
} perfmon_simulated_events[PERFMON_PROFILE_COUNTS - 1];

/* Workers add to this profile's stacks, under the simulator's lock. NULL ends that. */
void perfmon_profile_simulate(struct perfmon_profile *profile);

/* period.c */
uint64_t perfmon_first_period(const struct perfmon_profile *profile,
			      const struct perfmon_event *event);

/* How soon the periods should next be updated. Takes NULL. */
double perfmon_period_seconds(const struct perfmon_profile *profile);

/* Given the thread's CPU clock, returns whether its period has changed. */
bool perfmon_period_update(struct perfmon_profiled_thread *thread, uint64_t cpu_ns);

static inline bool perfmon_profile_running(const struct perfmon_profile *profile)
{
	return profile && profile->running;
}
