/* show perfmon placement: what is wrong with where the workers run. It needs no monitor. */
#include "base/text.h"
#include "command/handlers.h"
#include "monitor/machine.h"

#include <math.h>
#include <stdlib.h>
#include <unistd.h>

enum {
	MOST_NAMED = 3,
	POLLING_MICROSECONDS = 20000,
	/* A thread that is asleep has napped if it has slept this often. Else it has no work. */
	NAPS = 100
};

/* Below these, a neighbour is not worth a word: a share of a CPU, and interrupts a second. */
static const double BUSY_TASK = 0.01, BUSY_INTERRUPT = 1;

struct worker {
	const char *name;
	pid_t tid;
	int cpu, numa_node; /* where it last ran */
	int cpu_count;	    /* that it may run on */
	long preemptions;
};

struct survey {
	struct perfmon_table *table;
	struct worker workers[PERFMON_MAX_THREADS];
	size_t count;
	cpu_set_t pinned_cpus;
};

#define TEXT(...) perfmon_arena_printf(&survey->table->arena, __VA_ARGS__)
#define EACH_WORKER(each)                                                                          \
	for (const struct worker *(each) = survey->workers;                                        \
	     (each) < survey->workers + survey->count; (each)++)

static void report(struct survey *survey, const char *check, const char *subject,
		   const char *evidence, const char *remedy)
{
	struct perfmon_table *table = survey->table;

	PERFMON_ADD_ROW(table, perfmon_literal(check), perfmon_text_cell(table, subject),
			perfmon_text_cell(table, evidence), perfmon_text_cell(table, remedy));
}

static bool is_worker(size_t record)
{
	const struct perfmon_thread_name *name = perfmon_thread_name(record);
	const struct perfmon_thread *thread = &perfmon_threads[record];
	struct perfmon_thread_status status;

	if (!name)
		return false;
	perfmon_read_thread_status(&status, thread->tid);
	bool runs = *perfmon_status_text(&status, "State") == 'R';

	/* A main thread may be running for a moment, perhaps to run this very command. */
	if (name->is_main)
		return runs && (perfmon_nanoseconds(thread->cpu_clock) >
				1000000 * (uint64_t)perfmon_status_sleeps(&status));
	return runs || perfmon_status_number(&status, "voluntary_ctxt_switches") > NAPS;
}

static bool is_worker_or_ours(pid_t tid)
{
	for (size_t record = 0; record < PERFMON_MAX_THREADS; record++)
		if (perfmon_threads[record].tid == tid && is_worker(record))
			return true;
	return perfmon_is_service(tid);
}

static void add_worker(struct survey *survey, size_t record)
{
	pid_t tid = perfmon_threads[record].tid;
	struct perfmon_thread_status status;
	struct perfmon_task_stat stat;
	cpu_set_t allowed;

	if (sched_getaffinity(tid, sizeof(allowed), &allowed) ||
	    !perfmon_read_task_stat(&stat, 0, tid))
		return;
	perfmon_read_thread_status(&status, tid);
	survey->workers[survey->count++] =
		(struct worker){ perfmon_thread_name(record)->name,
				 tid,
				 stat.cpu,
				 perfmon_numa_node_of(stat.cpu),
				 CPU_COUNT(&allowed),
				 perfmon_status_number(&status, "nonvoluntary_ctxt_switches") };
	if (CPU_COUNT(&allowed) == 1)
		CPU_SET(stat.cpu, &survey->pinned_cpus);
	else
		report(survey, "unpinned", perfmon_thread_name(record)->name,
		       TEXT("%s is not pinned: it may run on CPUs %.*s",
			    perfmon_thread_name(record)->name,
			    (int)strcspn(perfmon_status_text(&status, "Cpus_allowed_list"), "\n"),
			    perfmon_status_text(&status, "Cpus_allowed_list")),
		       "give it one CPU, with EAL's -l or --lcores");
}

/* The first worker that is pinned to a CPU, or NULL. */
static const struct worker *worker_on(const struct survey *survey, int cpu)
{
	EACH_WORKER(each)
		if (each->cpu == cpu && each->cpu_count == 1)
			return each;
	return NULL;
}

static void check_sharing(struct survey *survey, const struct worker *worker)
{
	struct perfmon_buffer others = { 0 };
	cpu_set_t siblings;

	EACH_WORKER(each)
		if (each != worker && worker_on(survey, each->cpu) == worker &&
		    each->cpu_count == 1)
			perfmon_buffer_join(&others, ", ", each->name);
	if (others.length)
		report(survey, "shared_cpu", worker->name,
		       TEXT("%s shares CPU %d with %s", worker->name, worker->cpu, others.bytes),
		       "give each worker a CPU of its own, or use fewer workers");
	perfmon_buffer_free(&others);
	perfmon_siblings_of(worker->cpu, &siblings);
	for (int cpu = worker->cpu + 1; cpu < CPU_SETSIZE; cpu++)
		if (CPU_ISSET(cpu, &siblings) && worker_on(survey, cpu))
			report(survey, "smt_siblings", worker->name,
			       TEXT("%s and %s share a core: CPUs %d and %d are SMT siblings",
				    worker->name, worker_on(survey, cpu)->name, worker->cpu, cpu),
			       "if cores are free, give each worker a whole one; `lscpu -e` lists "
			       "them");
}

/* Their names with their weights, or NULL if there is none. */
static const char *name_neighbours(struct survey *survey, struct perfmon_neighbours neighbours,
				   int cpu, double least, double scale, const char *unit)
{
	const char *names = NULL;
	size_t named = 0;

	for (size_t i = 0; i < neighbours.count && named < MOST_NAMED; i++) {
		const struct perfmon_neighbour *each = &neighbours.all[i];

		if (each->cpu != cpu || each->weight < least)
			continue;
		names = TEXT("%s%s%s at %s%s", names ?: "", names ? ", " : "", each->name,
			     perfmon_short_text(&survey->table->arena, scale * each->weight), unit);
		named++;
	}
	return names;
}

static void check_neighbours(struct survey *survey, const struct worker *worker,
			     struct perfmon_neighbours tasks, struct perfmon_neighbours interrupts)
{
	const char *names =
		name_neighbours(survey, tasks, worker->cpu, BUSY_TASK, 100, "% of a CPU");

	if (names)
		report(survey, "other_tasks", worker->name,
		       TEXT("CPU %d of %s also runs %s; the worker has been preempted %ld times "
			    "since it started",
			    worker->cpu, worker->name, names, worker->preemptions),
		       "move them with taskset or a cpuset, or boot with isolcpus");
	names = name_neighbours(survey, interrupts, worker->cpu, BUSY_INTERRUPT, 1, " a second");
	if (names)
		report(survey, "interrupts", worker->name,
		       TEXT("CPU %d of %s also serves the interrupts of %s", worker->cpu,
			    worker->name, names),
		       "write other CPUs to /proc/irq/IRQ/smp_affinity_list, and ban this one in "
		       "irqbalance");
}

static void check_governors(struct survey *survey)
{
	struct perfmon_buffer cpus = { 0 };
	char governor[32], slow[32] = "";

	EACH_WORKER(each) {
		if (!perfmon_governor_of(each->cpu, governor, sizeof(governor)) ||
		    perfmon_list_has("performance userspace", governor))
			continue;
		perfmon_buffer_join(&cpus, ", ", TEXT("%d", each->cpu));
		perfmon_copy_text(slow, sizeof(slow), governor);
	}
	if (cpus.length)
		report(survey, "governor", slow,
		       TEXT("the frequency governor of CPU %s is %s, which may slow the workers",
			    cpus.bytes, slow),
		       "run `cpupower frequency-set -g performance`");
	perfmon_buffer_free(&cpus);
}

static void check_quota(struct survey *survey)
{
	struct perfmon_quota quota = perfmon_cpu_quota();

	if (quota.cpus <= (double)survey->count || quota.throttled_periods)
		report(survey, "cpu_quota", quota.folder,
		       TEXT("the cgroup %s allows %s CPUs for %zu worker%s, and has been throttled "
			    "%ld times",
			    quota.folder, perfmon_short_text(&survey->table->arena, quota.cpus),
			    survey->count, survey->count == 1 ? "" : "s", quota.throttled_periods),
		       "remove the CPU limit, and set the program's CPUs with a cpuset");
}

/* Which worker uses which port or pool is not known, so only a node with no worker is wrong. */
static void check_numa_node(void *context, const char *kind, const char *name, int numa_node)
{
	struct survey *survey = context;

	EACH_WORKER(each)
		if (each->numa_node == numa_node || each->numa_node < 0)
			return;
	report(survey, "numa", name,
	       TEXT("%s %s is on NUMA node %d, where no worker runs; %s is on node %d", kind, name,
		    numa_node, survey->workers->name, survey->workers->numa_node),
	       "keep a port, its pool and its workers on one node; `lscpu` lists each node's CPUs");
}

static void check_all(struct survey *survey)
{
	struct perfmon_arena *arena = &survey->table->arena;
	struct perfmon_neighbours tasks = perfmon_tasks_on(&survey->pinned_cpus, is_worker_or_ours,
							   arena),
				  interrupts = perfmon_interrupts_on(&survey->pinned_cpus, arena);

	check_quota(survey);
	EACH_WORKER(each) {
		if (worker_on(survey, each->cpu) != each)
			continue;
		check_sharing(survey, each);
		check_neighbours(survey, each, tasks, interrupts);
	}
	if (perfmon_host()->list_numa_nodes)
		perfmon_host()->list_numa_nodes(check_numa_node, survey);
	check_governors(survey);
	free(tasks.all);
	free(interrupts.all);
}

int perfmon_show_placement(const struct perfmon_request *request, struct perfmon_table *table,
			   struct perfmon_error *err)
{
	struct survey survey = { table };
	int rc = perfmon_engine_ready(err);

	(void)request;
	if (rc)
		return rc;
	/* A thread that the host does not know is a worker once it has been seen to poll for a
	 * while. */
	if (perfmon_host()->thread_id_by_name)
		usleep(POLLING_MICROSECONDS);
	perfmon_engine_before_command();
	table->layout = PERFMON_LAYOUT_DETAIL;
	perfmon_table_add_field(table, "check", NULL);
	perfmon_table_add_field(table, "subject", NULL);
	perfmon_table_add_field(table, "evidence", "Problem");
	perfmon_table_add_field(table, "remedy", "Remedy");
	for (size_t record = 0; record < PERFMON_MAX_THREADS; record++)
		if (is_worker(record))
			add_worker(&survey, record);
	if (survey.count)
		check_all(&survey);
	perfmon_table_set(table, "workers", perfmon_integer(survey.count));
	if (!table->row_count)
		perfmon_table_note(table,
				   survey.count ? "No problem was found with where the workers run."
						: "No worker is running, so nothing was checked.");
	return 0;
}
