#include "lab.h"
#include "model.h"

#include <rte_cycles.h>
#include <rte_lcore.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>
#ifdef LAB_REGIONS
#include <perfmon/region.h>
#endif

enum {
	MOST_NODES = 8192,
	MOST_WORK = 32
};

#define SETTINGS(X)                                                                                \
	X(burst) /* packets that a source makes; by default 32 */                                  \
	X(idle)	 /* a source's empty polls after each batch */                                     \
	X(empty) /* a source that never has a packet */                                            \
	X(source)                                                                                  \
	X(spin)		/* ticks to wait */                                                        \
	X(instructions) /* to run, for each call */                                                \
	X(faults)	/* page faults to take */                                                  \
	X(syscalls)                                                                                \
	X(sleep)    /* microseconds */                                                             \
	X(table)    /* kilobytes of a table in which each packet reads a random line */            \
	X(branches) /* for each packet; random ones if `random` */                                 \
	X(random)                                                                                  \
	X(period)   /* one call in this many declares ten times the work */                        \
	X(rare)	    /* only one call in this many spins */                                         \
	X(by_lcore) /* the work is multiplied by the lcore's number */                             \
	X(region)   /* instructions to run inside a region called "inner" */                       \
	X(team)	    /* that region is a team region, and has the sleep inside */                   \
	X(lcore)    /* in the mcore-dispatch model */

/*
 * Besides these, "0x3c=2000" declares work to the PMU model, "k0x3c=..." does so in kernel mode,
 * and "kind=memory" declares a kind of code for each packet.
 */
struct behaviour {
#define DECLARE(name) uint64_t name;
	SETTINGS(DECLARE)
	char name[RTE_NODE_NAMESIZE], kind[16];
	bool last;
	uint8_t *memory;
	size_t work_count;
	struct {
		uint64_t config, count;
		bool kernel;
	} work[MOST_WORK];
};

struct context {
	struct behaviour *behaviour;
	uint64_t calls;
};

uint64_t lab_made, lab_delivered;

static struct behaviour behaviours[MOST_NODES], between_walks = { .name = "outside" };
static size_t node_count;
static rte_node_process_t chained[MOST_NODES];

static __attribute__((noinline)) void spin_for(uint64_t ticks)
{
	for (uint64_t start = rte_rdtsc(); rte_rdtsc() - start < ticks;)
		lab_run_instructions(10);
}

static void take_fault(void)
{
	static __thread char *page;

	page = page ?: mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	*(volatile char *)page = 1;
	madvise(page, 4096, MADV_DONTNEED);
}

static void touch_packets(const struct behaviour *behaviour, uint16_t count)
{
	static __thread uint64_t state = 1;

	for (uint64_t i = 0; i < count * (behaviour->branches ?: 1); i++) {
		state = state * 6364136223846793005ULL + 1442695040888963407ULL;
		if (behaviour->table)
			(void)*(volatile uint8_t *)&behaviour
				->memory[((state >> 32) * behaviour->table) >> 22];
		if ((state >> 63) & behaviour->random)
			__asm__ volatile("nop");
	}
}

/* With no packets, it only makes the region. */
static void run_region(const struct behaviour *behaviour, uint16_t count)
{
#ifdef LAB_REGIONS
	static struct perfmon_region *inner;

	if (!count) {
		inner = perfmon_region_get("inner", behaviour->team ? PERFMON_REGION_TEAM : 0,
					   NULL);
		return;
	}
	perfmon_region_enter(inner);
	lab_run_instructions(behaviour->region / 2);
	if (pmu_model_work)
		pmu_model_work(0xc0, behaviour->region, false);
	if (behaviour->team)
		usleep((useconds_t)behaviour->sleep);
	perfmon_region_leave(inner, count);
#else
	(void)behaviour, (void)count;
#endif
}

static void behave(const struct behaviour *behaviour, uint64_t call, uint16_t count)
{
	uint64_t times = (behaviour->period && call % behaviour->period == 0 ? 10 : 1) *
			 (behaviour->by_lcore ? rte_lcore_id() : 1);

	for (size_t i = 0; i < behaviour->work_count && pmu_model_work; i++)
		pmu_model_work(behaviour->work[i].config, times * behaviour->work[i].count,
			       behaviour->work[i].kernel);
	if (*behaviour->kind && pmu_model_run)
		pmu_model_run(behaviour->kind, times * count);
	if (behaviour->spin && (!behaviour->rare || call % behaviour->rare == 0))
		spin_for(times * behaviour->spin);
	if (behaviour->instructions)
		lab_run_instructions(behaviour->instructions / 2);
	if (behaviour->region)
		run_region(behaviour, count);
	for (uint64_t i = 0; i < behaviour->faults; i++)
		take_fault();
	for (uint64_t i = 0; i < behaviour->syscalls; i++)
		getppid();
	if (behaviour->sleep && !behaviour->team)
		usleep((useconds_t)behaviour->sleep);
	if (behaviour->table || behaviour->branches)
		touch_packets(behaviour, count);
}

void lab_rest(void)
{
	behave(&between_walks, 1, 0);
}

/* Like ethdev_tx, the last node does not return its packets. */
static uint16_t process(struct rte_graph *graph, struct rte_node *node, void **objs, uint16_t count)
{
	struct context *context = (struct context *)node->ctx;
	const struct behaviour *behaviour = context->behaviour;
	uint64_t call = context->calls++;

	(void)objs;
	if (behaviour->source) {
		count = behaviour->empty || call % (behaviour->idle + 1)
				? 0
				: (uint16_t)(behaviour->burst ?: 32);
		__atomic_add_fetch(&lab_made, count, __ATOMIC_RELAXED);
		node->idx = count;
	}
	behave(behaviour, call, count);
	if (behaviour->last) {
		__atomic_add_fetch(&lab_delivered, count, __ATOMIC_RELAXED);
		return 0;
	}
	if (count)
		rte_node_next_stream_move(graph, node, 0);
	return count;
}

static struct behaviour *named(const char *name)
{
	for (size_t i = 0; i < node_count; i++)
		if (!strcmp(behaviours[i].name, name))
			return &behaviours[i];
	return &between_walks;
}

static int initialise(const struct rte_graph *graph, struct rte_node *node)
{
	(void)graph;
	*(struct context *)node->ctx = (struct context){ named(node->name), 0 };
	return 0;
}

static void apply(struct behaviour *behaviour, const char *key, uint64_t value)
{
	bool kernel = key[0] == 'k';

#define SET(name)                                                                                  \
	if (!strcmp(key, #name)) {                                                                 \
		behaviour->name = value;                                                           \
		return;                                                                            \
	}
	SETTINGS(SET)
	if (key[kernel] != '0' || behaviour->work_count == MOST_WORK)
		rte_exit(EXIT_FAILURE, "unknown setting %s\n", key);
	behaviour->work[behaviour->work_count].config = strtoull(key + kernel, NULL, 0);
	behaviour->work[behaviour->work_count].count = value;
	behaviour->work[behaviour->work_count++].kernel = kernel;
}

void lab_change_node(const char *name, char *settings)
{
	struct behaviour *behaviour = named(name);

	for (char *value; (value = strsep(&settings, " ")) && *value;) {
		const char *key = strsep(&value, "=");

		if (value && !strcmp(key, "kind"))
			snprintf(behaviour->kind, sizeof(behaviour->kind), "%s", value);
		else
			apply(behaviour, key, value ? strtoull(value, NULL, 0) : 1);
	}
	if (behaviour->table && !behaviour->memory &&
	    (behaviour->memory = malloc(behaviour->table << 10)))
		memset(behaviour->memory, 1, behaviour->table << 10);
	if (behaviour->region)
		run_region(behaviour, 0);
}

void lab_add_node(const char *name, char *settings)
{
	static struct behaviour *linked = behaviours; /* the first that feeds no node yet */
	struct behaviour *behaviour = &behaviours[node_count++];
	struct rte_node_register registration = { .process = process, .init = initialise };

	snprintf(behaviour->name, sizeof(behaviour->name), "%s", name);
	behaviour->source = node_count == 1;
	lab_change_node(behaviour->name, settings);
	behaviour->last = !behaviour->source;
	memcpy(registration.name, behaviour->name, sizeof(registration.name));
	registration.flags = behaviour->source ? RTE_NODE_SOURCE_F : 0;
	/* A node called "a-1" is a clone of "a", if there is one. */
	char parent[RTE_NODE_NAMESIZE];

	snprintf(parent, sizeof(parent), "%.*s", (int)strcspn(name, "-"), name);
	registration.parent_id = rte_node_from_name(parent);
	__rte_node_register(&registration);
#ifdef RTE_GRAPH_MODEL_MCORE_DISPATCH
	if (behaviour->lcore)
		rte_graph_model_mcore_dispatch_node_lcore_affinity_set(behaviour->name,
								       (unsigned)behaviour->lcore);
#endif
	for (; linked < behaviour && !behaviour->source; linked++) {
		rte_node_edge_update(rte_node_from_name(linked->name), 0,
				     (const char *[]){ behaviour->name }, 1);
		linked->last = false;
	}
}

struct rte_graph *lab_make_graph(const char *name)
{
	const char *sources[MOST_NODES];
	struct rte_graph_param shape = { .socket_id = SOCKET_ID_ANY, .node_patterns = sources };

	for (size_t i = 0; i < node_count; i++)
		if (behaviours[i].source)
			sources[shape.nb_node_patterns++] = behaviours[i].name;
	return rte_graph_create(name, &shape) == RTE_GRAPH_ID_INVALID ? NULL
								      : rte_graph_lookup(name);
}

void lab_destroy_graph(struct rte_graph *graph)
{
	rte_graph_destroy(graph->id);
}

static uint16_t replacement(struct rte_graph *graph, struct rte_node *node, void **objs,
			    uint16_t count)
{
	return (chained[((struct context *)node->ctx)->behaviour - behaviours]
			?: process)(graph, node, objs, count);
}

unsigned lab_hooked_nodes(const struct rte_graph *graph)
{
	const struct rte_node *node;
	unsigned hooked = 0;
	rte_graph_off_t at;
	rte_node_t i;

	rte_graph_foreach_node(i, at, graph, node)
		hooked += node->process != process && node->process != replacement;
	return hooked;
}

void lab_replace_functions(struct rte_graph *graph, bool chain)
{
	struct rte_node *node;
	rte_graph_off_t at;
	rte_node_t i;

	rte_graph_foreach_node(i, at, graph, node) {
		chained[named(node->name) - behaviours] = chain ? node->process : NULL;
		__atomic_store_n(&node->process, replacement, __ATOMIC_RELEASE);
	}
}
