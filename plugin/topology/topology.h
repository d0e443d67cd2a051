/* The dataplane as we know it: its nodes, its threads and our hooks. Under the engine's lock. */
#pragma once

#include "table/table.h"
#include "topology/host.h"

/* nodes.c: the names of nodes and regions. */

struct perfmon_node {
	char name[PERFMON_NAME_SIZE];
	enum perfmon_row_kind kind;
	uint32_t index;
	bool exists;
	bool source; /* it brings packets in */
	bool is_tx_queue, is_app;
	uint16_t app; /* of an rx or tx queue: the row of the work that goes with its bursts */
	uint8_t parent_length; /* a clone's name starts with that of the node it was made from */
	unsigned users;	       /* hooks and regions */
	double first_used, last_used;
	struct perfmon_region region;
	uint32_t *edges;
	size_t edge_count;
};

static inline bool perfmon_is_of_poll_loop(const struct perfmon_node *node)
{
	return node->app || node->is_app;
}

/* One more than the highest index so far. */
size_t perfmon_node_count(void);
struct perfmon_node *perfmon_node(size_t index);

/* The index of a name, which is added if it is new. It holds until perfmon_node_put(). */
int perfmon_node_get(const char *name, enum perfmon_row_kind kind, struct perfmon_error *err);
void perfmon_node_put(size_t index);
void perfmon_node_link(size_t from, size_t to);

/* When a name last lost its last user. */
double perfmon_nodes_latest_release(void);

/* Frees the names that have no user, unless a run or profile of their time may still show them. */
void perfmon_nodes_reclaim(bool (*may_be_shown)(double first_used, double last_used));

bool perfmon_regions_exist(void);

/* hooks.c */

/* NULL before the start and after the shut-down. */
const struct perfmon_host *perfmon_host(void);
void perfmon_host_set(const struct perfmon_host *host);

/* Asks the host for this mode of hooks. */
int perfmon_hooks_sync(unsigned mode, struct perfmon_error *err);

/* Whether any hook may be in place, and how many graphs the host last found. */
bool perfmon_hooks_are_in(void);
int perfmon_graph_count(void);

/* The host reports that it is about to hook a graph or port. Until then, its calls went unseen. */
void perfmon_hooks_will_be_added(bool is_new_graph);

/* Whether that happened between two ticks, to the hooks that a worker met at the second. */
bool perfmon_hooks_were_added(uint64_t start, uint64_t end, bool changed_graph);

/* The host reports that the dataplane has overwritten a hook, so that calls went uncounted. */
void perfmon_hook_was_lost(void);
uint64_t perfmon_hooks_lost(void);

/* threads.c. A thread is known by the index of its record. */

struct perfmon_thread_name {
	char name[PERFMON_NAME_SIZE];
	unsigned index; /* shown beside the name */
	bool is_main;
};

/* The index alone is not enough: a static program's main thread has 0, as its worker-0 does. */
static inline bool perfmon_is_same_thread(const struct perfmon_thread_name *a,
					  const struct perfmon_thread_name *b)
{
	return a->index == b->index && a->is_main == b->is_main;
}

/* NULL unless the thread is known: perfmon_threads_follow() has seen it start, but not exit. */
const struct perfmon_thread_name *perfmon_thread_name(size_t record);

/* Whether the name or the index matches one of the comma-separated shell patterns. */
bool perfmon_thread_matches(const char *patterns, const struct perfmon_thread_name *thread);

/* Reports the threads that have started or exited since the last call. */
void perfmon_threads_follow(void (*started)(size_t record), void (*exited)(size_t record));

/* In the child of a fork. */
void perfmon_threads_forget(void);

/* adoption.c */

/* Adopts the threads that the host knows by name, and starts to watch the others that are running.
 */
void perfmon_adoption_search(void);

/* Adopts the watched threads that turn out to poll, and notices adopted ones that have exited. */
void perfmon_adoption_follow(void);

/* placement.c */

/* Notes the CPUs of all threads as ones that the process may use. */
void perfmon_placement_add_own_cpus(void);

/* Moves our threads to the CPUs where they disturb the host least. */
void perfmon_keep_off_workers(void);

/* Whether that found no CPU without a worker. */
bool perfmon_shares_a_workers_cpu(void);

/* rcu.c: freeing what a worker may still be using. */

struct perfmon_rcu_head {
	struct perfmon_rcu_head *next;
	void (*destroy)(struct perfmon_rcu_head *head);
	const struct perfmon_thread *thread;
	uint32_t sequence;
	bool fenced;
	double deferred_at;
};

/* Once for each process, and again in the child of a fork, which first forgets. */
void perfmon_rcu_init(void);
void perfmon_rcu_forget(void);

/* Call after unpublishing. `destroy` runs once the thread has left its present read section. */
void perfmon_rcu_defer(struct perfmon_rcu_head *head, const struct perfmon_thread *thread,
		       void (*destroy)(struct perfmon_rcu_head *));

/* Destroys what is safe to. True if more is waiting. */
bool perfmon_rcu_reclaim(void);
