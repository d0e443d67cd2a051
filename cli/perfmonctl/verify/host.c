#include "base/text.h"
#include "cli/perfmonctl/verify/verify.h"
#include "engine/engine.h"

#include <pthread.h>
#include <semaphore.h>
#include <stdio.h>

static uint32_t nodes[ROUNDS];
static struct order ordered;
static sem_t order_given, order_done;
static __thread bool is_worker;

static void do_nothing(uint64_t units, struct footprint *footprint)
{
	(void)units, (void)footprint;
}

/* Not inlined, so that calibration runs the very instructions that the workloads have around them.
 */
__attribute__((noinline)) static void walk(const uint32_t *graph, const struct order *order)
{
	for (unsigned i = 0; i < order->walks * order->nodes; i++) {
		struct perfmon_call call = { .kind = PERFMON_NODE,
					     .node = graph[i % order->nodes],
					     .starts_walk = i % order->nodes == 0 };

		perfmon_call_begin(&call);
		order->run(order->units, order->footprint);
		perfmon_call_end(&call, order->units);
	}
}

static void *work(void *unused)
{
	is_worker = true;
	for (;;) {
		while (sem_wait(&order_given))
			;
		walk(nodes, &ordered);
		sem_post(&order_done);
	}
	return unused;
}

void host_run(const struct order *order)
{
	ordered = *order;
	sem_post(&order_given);
	while (sem_wait(&order_done))
		;
}

/* The calls of walk() are always hooked. */
static int sync_hooks(unsigned mode, struct perfmon_error *err)
{
	(void)mode, (void)err;
	return 1;
}

static void calibrate(unsigned mode, unsigned walks)
{
	uint32_t dummies[PERFMON_DUMMY_NODES];

	(void)mode;
	for (uint32_t i = 0; i < PERFMON_DUMMY_NODES; i++)
		dummies[i] = PERFMON_DUMMY_SOURCE + i;
	walk(dummies, &(struct order){ do_nothing, NULL, 1, PERFMON_DUMMY_NODES, walks });
}

static int thread_id(void)
{
	return is_worker ? 0 : -1;
}

static unsigned name_thread(int id, char name[PERFMON_NAME_SIZE], bool *is_main)
{
	*is_main = false;
	perfmon_copy_text(name, PERFMON_NAME_SIZE, "worker");
	return (unsigned)id;
}

static int add_nodes(struct perfmon_error *err)
{
	int node = 0;

	perfmon_engine_lock();
	for (size_t round = 0; round < ROUNDS && node >= 0; round++) {
		char name[16];

		snprintf(name, sizeof(name), "round-%zu", round);
		node = perfmon_engine_add_node(name, true, err);
		nodes[round] = (uint32_t)node;
	}
	perfmon_engine_unlock();
	return PERFMON_MIN(node, 0);
}

/* On a hybrid CPU, the big cores have the most bundles. */
static int choose_cpu(void)
{
	int here = sched_getcpu();
	cpu_set_t allowed;

	if (!perfmon_cpu_core_at(here) || sched_getaffinity(0, sizeof(allowed), &allowed))
		return here;
	for (int cpu = 0; cpu < CPU_SETSIZE; cpu++)
		if (CPU_ISSET(cpu, &allowed) && !perfmon_cpu_core_at(cpu))
			return cpu;
	return here;
}

static int start_worker(struct perfmon_error *err)
{
	int cpu = choose_cpu();
	pthread_attr_t attributes;
	pthread_t worker;
	cpu_set_t cpus;

	sem_init(&order_given, 0, 0);
	sem_init(&order_done, 0, 0);
	CPU_ZERO(&cpus);
	CPU_SET(cpu, &cpus);
	pthread_attr_init(&attributes);
	pthread_attr_setaffinity_np(&attributes, sizeof(cpus), &cpus);
	int rc = pthread_create(&worker, &attributes, work, NULL);

	pthread_attr_destroy(&attributes);
	if (rc)
		return perfmon_fail(err, -rc, "cannot start a worker on CPU %d: %s", cpu,
				    strerror(rc));
	/* Its first call makes it known. */
	host_run(&(struct order){ do_nothing, NULL, 1, 1, 1 });
	return cpu;
}

int host_start(struct perfmon_error *err)
{
	static const struct perfmon_hook_ops hooks[] = { { sync_hooks, calibrate }, { 0 } };
	static const struct perfmon_host host = { "perfmonctl", hooks, thread_id, name_thread };
	static int cpu = -1;

	if (cpu >= 0)
		return cpu;
	int rc = perfmon_engine_start(&host, err);

	if (!rc)
		rc = add_nodes(err);
	return rc ? rc : (cpu = start_worker(err));
}
