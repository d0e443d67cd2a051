/*
 * What measuring adds to a dispatch. Every way runs on the same graph of empty nodes, in turns, so
 * that they share the machine's moods. It prints one JSON line for each way.
 *
 * Usage: perfmon-bench NODES BATCH ROUNDS WALKS WAY...
 * A WAY is "none", "tsc-pair", "papi:EVENT,EVENT", "rdpmc-pair:EVENT,EVENT", or a command of the
 * plugin such as "perfmon start bundle clocks". With "+region" after it, each node is a region.
 * With BENCH_COUNT=instructions it counts those, not ticks.
 */
#include "../rigs/model.h"
#include "cli/words.h"
#include "papi_pair.h"
#include "pmu/reader.h"

#include <perfmon/dpdk.h>
#include <perfmon/eventset.h>
#include <perfmon/region.h>
#include <rte_eal.h>
#include <rte_graph_worker.h>
#include <stdlib.h>

enum {
	MOST_WAYS = 24,
	MOST_ROUNDS = 2000,
	WARM_UP_WALKS = 200
};

static struct rte_graph *graph;
static uint16_t batch;
static uint64_t sums[RTE_GRAPH_BURST_SIZE][PERFMON_MAX_GROUP_EVENTS];
static int papi_set = PAPI_NULL;
static struct perfmon_group pair_group;
static struct perfmon_region *region;
static struct perfmon_eventset *meter;

#define NODE(name)                                                                                 \
	static uint16_t name(struct rte_graph *walked, struct rte_node *node, void **objs,         \
			     uint16_t count)
#define CALL_NODE() (node->id ? forward : produce)(walked, node, objs, count)
#define SUMS sums[node->id % RTE_GRAPH_BURST_SIZE]

__attribute__((noinline)) NODE(forward)
{
	(void)objs;
	if (node->nb_edges)
		rte_node_next_stream_move(walked, node, 0);
	return count;
}

__attribute__((noinline)) NODE(produce)
{
	(void)count;
	node->idx = batch;
	return batch ? forward(walked, node, objs, batch) : 0;
}

NODE(between_tsc_pair)
{
	uint64_t before = rte_rdtsc();
	uint16_t result = CALL_NODE();

	SUMS[0] += rte_rdtsc() - before;
	SUMS[1] += result;
	return result;
}

NODE(between_papi_pair)
{
	long long before[2], after[2];

	PAPI_read(papi_set, before);
	uint16_t result = CALL_NODE();

	PAPI_read(papi_set, after);
	SUMS[0] += (uint64_t)(after[0] - before[0]);
	SUMS[1] += (uint64_t)(after[1] - before[1]);
	return result;
}

/* VPP's method: every counter before and after, by indexes that were noted once. */
NODE(between_rdpmc_pair)
{
	uint64_t before[PERFMON_MAX_GROUP_EVENTS];
	size_t events = pair_group.count;

	for (size_t i = 0; i < events; i++)
		before[i] = perfmon_read_counter(pair_group.counters[i].selector);
	uint16_t result = CALL_NODE();

	for (size_t i = 0; i < events; i++)
		SUMS[i] += perfmon_read_counter(pair_group.counters[i].selector) - before[i];
	return result;
}

NODE(in_region)
{
	perfmon_region_enter(region);
	uint16_t result = CALL_NODE();

	perfmon_region_leave(region, result);
	return result;
}

static void set_functions(rte_node_process_t wrapper)
{
	struct rte_node *node;
	rte_graph_off_t at;
	rte_node_t i;

	rte_graph_foreach_node(i, at, graph, node)
		node->process = wrapper ?: node->id ? forward : produce;
}

static void make_graph(long nodes)
{
	for (long i = 0; i < nodes; i++) {
		struct rte_node_register node = { .process = forward,
						  .flags = i ? 0 : RTE_NODE_SOURCE_F,
						  .parent_id = RTE_NODE_ID_INVALID };

		snprintf(node.name, sizeof(node.name), "n%ld", i);
		if (__rte_node_register(&node) != i)
			rte_exit(EXIT_FAILURE, "other nodes are registered\n");
		if (i)
			rte_node_edge_update((rte_node_t)i - 1, 0, (const char *[]){ node.name },
					     1);
	}
	rte_graph_create("bench",
			 &(struct rte_graph_param){ .socket_id = SOCKET_ID_ANY,
						    .nb_node_patterns = 1,
						    .node_patterns = (const char *[]){ "n0" } });
	graph = rte_graph_lookup("bench");
}

static const char *command(const char *line)
{
	static struct perfmon_error err;
	struct perfmon_table table;
	int rc = perfmon_cli_run(line, NULL, &table, &err);

	perfmon_table_free(&table);
	return rc ? err.text : NULL;
}

static const char *start_papi(char *events)
{
	set_functions(between_papi_pair);
	return papi_start(&papi_set, events);
}

static const char *start_rdpmc_pair(char *names)
{
	static struct perfmon_error err;
	struct perfmon_event events[PERFMON_MAX_GROUP_EVENTS];
	struct perfmon_group_spec spec = { .method = PERFMON_READ_COUNTERS };

	for (; names; spec.count++) {
		if (perfmon_event_resolve(perfmon_cpu()->cores, strsep(&names, ","),
					  &events[spec.count], &err))
			return err.text;
		spec.events[spec.count] = &events[spec.count];
	}
	if (perfmon_group_open(&pair_group, &spec, PERFMON_THIS_THREAD, &err))
		return err.text;
	perfmon_group_switch(&pair_group, true);
	set_functions(between_rdpmc_pair);
	return perfmon_group_resync(&pair_group) ? NULL : "user-space reads are off";
}

/* Returns why the way cannot be taken here, or NULL. */
static const char *begin(const char *way)
{
	char copy[256], *rest = copy;

	snprintf(copy, sizeof(copy), "%s", way);
	const char *kind = strsep(&rest, ":+");

	set_functions(strstr(way, "+region")	  ? in_region
		      : !strcmp(kind, "tsc-pair") ? between_tsc_pair
						  : NULL);
	if (strstr(way, "+region"))
		region = perfmon_region_get("region", 0, NULL);
	if (!strcmp(kind, "papi"))
		return start_papi(rest);
	if (!strcmp(kind, "rdpmc-pair"))
		return start_rdpmc_pair(rest);
	return strncmp(kind, "perfmon ", strlen("perfmon ")) ? NULL : command(kind);
}

static void end(void)
{
	command("perfmon monitor stop");
	command("perfmon reset");
	perfmon_group_close(&pair_group);
	if (papi_set != PAPI_NULL) {
		PAPI_stop(papi_set, NULL);
		PAPI_cleanup_eventset(papi_set);
		PAPI_destroy_eventset(&papi_set);
	}
}

static uint64_t now(void)
{
	uint64_t count = 0;

	if (!meter)
		return rte_rdtsc_precise();
	perfmon_eventset_read(meter, &count, 1);
	return count;
}

static __attribute__((noinline)) void walk(long walks)
{
	while (walks--)
		rte_graph_walk(graph);
}

struct result {
	const char *problem;
	double costs[MOST_ROUNDS], reads;
};

static void take_round(const char *way, long walks, struct result *result, long round)
{
	result->problem = result->problem ?: begin(way);
	if (result->problem) {
		result->problem = round ? result->problem : strdup(result->problem);
	} else {
		walk(WARM_UP_WALKS);
		int64_t reads = pmu_model_knob ? pmu_model_knob("reads", -1) : 0;
		uint64_t start = now();

		walk(walks);
		result->costs[round] = (double)(now() - start) / (double)walks;
		result->reads = pmu_model_knob ? (double)(pmu_model_knob("reads", -1) - reads) /
							 (double)walks
					       : 0;
	}
	end();
}

int main(int argc, char **argv)
{
	static struct result results[MOST_WAYS];
	char lcores[32];

	if (argc < 6 || argc - 5 > MOST_WAYS || strtol(argv[3], NULL, 10) > MOST_ROUNDS)
		return EXIT_FAILURE;
	long rounds = strtol(argv[3], NULL, 10), walks = strtol(argv[4], NULL, 10);
	char *eal[] = { argv[0], "--no-huge",		"--no-pci", "--no-shconf", "--no-telemetry",
			"-m64",	 "--log-level=*:error", lcores };

	snprintf(lcores, sizeof(lcores), "--lcores=0@%d", sched_getcpu());
	perfmon_dpdk_init();
	if (rte_eal_init(RTE_DIM(eal), eal) < 0)
		return EXIT_FAILURE;
	batch = (uint16_t)strtol(argv[2], NULL, 10);
	make_graph(strtol(argv[1], NULL, 10));
	if (getenv("BENCH_COUNT")) {
		meter = perfmon_eventset_create();
		if (perfmon_eventset_add(meter, getenv("BENCH_COUNT"), NULL) ||
		    perfmon_eventset_start(meter, NULL))
			return EXIT_FAILURE;
	}
	for (long round = 0; round < rounds; round++)
		for (int way = 5; way < argc; way++)
			take_round(argv[way], walks, &results[way - 5], round);
	for (int way = 5; way < argc; way++) {
		const struct result *result = &results[way - 5];

		printf("{\"way\": \"%s\", \"problem\": \"%s\", \"reads\": %.2f, \"walks\": [",
		       argv[way], result->problem ?: "", result->reads);
		for (long round = 0; round < rounds && !result->problem; round++)
			printf("%s%.2f", round ? ", " : "", result->costs[round]);
		puts("]}");
	}
	return EXIT_SUCCESS;
}
