/* The commands of perfmon-lab. Each is answered with one line: "ok" and a number. */
#include "lab.h"

#include "model.h"

#include <pthread.h>
#include <rte_eal.h>
#include <rte_launch.h>
#include <rte_lcore.h>
#include <semaphore.h>
#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>
#ifdef LAB_STATIC
#include <perfmon/dpdk.h>
#endif

enum {
	MOST_WORKERS = 320,
	FOREVER = -1,
	LEAVE = -2
};

/* Worker n is lcore n if there is one, and otherwise a plain thread. */
struct worker {
	struct rte_graph *graph;
	bool alive, running;
	long walks;
	sem_t go, done;
	pthread_t thread;
};

static struct worker workers[MOST_WORKERS];
static unsigned worker_count;

static bool watching;
static uint64_t longest_walk;

static void note_walk(void)
{
	static uint64_t last;
	uint64_t now = rte_rdtsc();

	if (last && now - last > __atomic_load_n(&longest_walk, __ATOMIC_RELAXED))
		__atomic_store_n(&longest_walk, now - last, __ATOMIC_RELAXED);
	last = now;
}

/* In nanoseconds, since the last call. */
static long take_longest_walk(void)
{
	return (long)((double)__atomic_exchange_n(&longest_walk, 0, __ATOMIC_RELAXED) * 1e9 /
		      (double)rte_get_tsc_hz());
}

static int work(void *argument)
{
	struct worker *worker = argument;

	while (!sem_wait(&worker->go) && worker->walks != LEAVE) {
		for (long done = 0;
		     worker->walks == FOREVER ? __atomic_load_n(&worker->running, __ATOMIC_RELAXED)
					      : done < worker->walks;
		     done++) {
			rte_graph_walk(worker->graph);
			lab_rest();
			if (watching)
				note_walk();
		}
		sem_post(&worker->done);
	}
	return 0;
}

static void *work_in_thread(void *worker)
{
	cpu_set_t all;

	memset(&all, 0xff, sizeof(all));
	sched_setaffinity(0, sizeof(all), &all);
	pthread_setname_np(pthread_self(), "plain");
	work(worker);
	return NULL;
}

static unsigned number_of(const struct worker *worker)
{
	return (unsigned)(worker - workers) + 1;
}

static void order(struct worker *worker, long walks)
{
	worker->walks = walks;
	worker->running = walks == FOREVER;
	if (!worker->alive) {
		sem_init(&worker->go, 0, 0);
		sem_init(&worker->done, 0, 0);
		if (rte_lcore_is_enabled(number_of(worker)))
			rte_eal_remote_launch(work, worker, number_of(worker));
		else
			pthread_create(&worker->thread, NULL, work_in_thread, worker);
	}
	worker->alive = walks != LEAVE;
	sem_post(&worker->go);
	if (walks == LEAVE && rte_lcore_is_enabled(number_of(worker)))
		rte_eal_wait_lcore(number_of(worker));
	else if (walks == LEAVE)
		pthread_join(worker->thread, NULL);
}

static bool park_all(void)
{
	bool any = false;

	for (struct worker *worker = workers; worker < workers + worker_count; worker++) {
		if (!__atomic_exchange_n(&worker->running, false, __ATOMIC_RELAXED))
			continue;
		sem_wait(&worker->done);
		any = true;
	}
	return any;
}

static long order_all(long walks)
{
	park_all();
	for (unsigned i = 0; i < worker_count; i++)
		order(&workers[i], walks);
	for (unsigned i = 0; i < worker_count && walks >= 0; i++)
		sem_wait(&workers[i].done);
	return 0;
}

static void give_graph(struct worker *worker)
{
	char name[RTE_GRAPH_NAMESIZE];

	snprintf(name, sizeof(name), "graph-%u", number_of(worker));
	worker->graph = lab_make_graph(name);
	if (!worker->graph)
		rte_exit(EXIT_FAILURE, "cannot create %s\n", name);
}

/* The newest first: DPDK 22.11 gives two graphs one id otherwise. */
static long rebuild(long milliseconds_between)
{
	bool were_running = park_all();

	for (unsigned i = worker_count; i--;)
		lab_destroy_graph(workers[i].graph);
	usleep((useconds_t)(1000 * milliseconds_between));
	for (unsigned i = 0; i < worker_count; i++)
		give_graph(&workers[i]);
	return were_running ? order_all(FOREVER) : 0;
}

#ifdef RTE_GRAPH_MODEL_MCORE_DISPATCH
static long share_one_graph(unsigned count)
{
	struct rte_graph_param shape = { 0 };

	give_graph(workers);
	rte_graph_t parent = workers->graph->id;

	rte_graph_worker_model_set(RTE_GRAPH_MODEL_MCORE_DISPATCH);
	for (; worker_count < count; worker_count++) {
		rte_graph_t clone =
			rte_graph_clone(parent, (char[]){ (char)('1' + worker_count), 0 }, &shape);

		workers[worker_count].graph = rte_graph_lookup(rte_graph_id_to_name(clone));
		rte_graph_model_mcore_dispatch_core_bind(clone, (int)worker_count + 1);
	}
	return 0;
}
#endif

/* The child walks a graph that may be hooked, with none of our threads or counters. */
static long walk_in_child(void)
{
	int status = -1;

	park_all();
	pid_t child = fork();

	if (!child) {
		for (int i = 0; i < 100; i++)
			rte_graph_walk(workers[0].graph);
		_exit(0);
	}
	waitpid(child, &status, 0);
	return status;
}

/* The child naps after each walk. With `detaches`, it forks again and leaves an orphan. */
static long leave_graph_to_child(bool detaches)
{
	int ends[2];
	pid_t walker = 0;

	if (pipe(ends))
		return -1;
	if (fork()) {
		bool has_pid = read(ends[0], &walker, sizeof(walker)) > 0;

		close(ends[0]);
		close(ends[1]);
		return has_pid ? walker : -1;
	}
	if (detaches && fork())
		_exit(0);
	walker = getpid();
	if (write(ends[1], &walker, sizeof(walker)) < 0)
		_exit(1);
	for (alarm(60);; usleep(100000))
		rte_graph_walk(workers[0].graph);
}

static void keep_function(bool restore)
{
	static rte_node_process_t saved;
	struct rte_node *first = RTE_PTR_ADD(workers->graph, workers->graph->nodes_start);

	if (restore)
		first->process = saved;
	saved = first->process;
}

/* Names come with %XX escapes, so that they can hold any byte. */
static char *unescape(char *name)
{
	char *to = name;

	for (const char *from = name; *from; to++) {
		if (*from == '%') {
			*to = (char)strtol((char[]){ from[1], from[2], 0 }, NULL, 16);
			from += 3;
		} else {
			*to = *from++;
		}
	}
	*to = '\0';
	return name;
}

static long obey(const char *command, char *first, char *rest)
{
	long number = strtol(first, NULL, 0), result = 0;

#define IS(word) !strcmp(command, word)
	if (IS("node"))
		lab_add_node(unescape(first), rest);
	else if (IS("set"))
		lab_change_node(unescape(first), rest);
	else if (IS("workers"))
		while (worker_count < number)
			give_graph(&workers[worker_count++]);
	else if (IS("walk") || IS("run") || IS("leave"))
		result = order_all(IS("walk") ? number : IS("run") ? FOREVER : LEAVE);
	else if (IS("main"))
		while (number--)
			rte_graph_walk(workers[0].graph);
	else if (IS("watch"))
		watching = true;
	else if (IS("longest"))
		result = take_longest_walk();
	else if (IS("park"))
		park_all();
	else if (IS("rebuild"))
		result = rebuild(number);
	else if (IS("replace") || IS("chain"))
		lab_replace_functions(workers[0].graph, IS("chain"));
	else if (IS("save") || IS("restore"))
		keep_function(IS("restore"));
	else if (IS("hooked"))
		for (unsigned i = 0; i < worker_count; i++)
			result += lab_hooked_nodes(workers[i].graph);
	else if (IS("made") || IS("lost"))
		result = (long)(lab_made - (IS("lost") ? lab_delivered : 0));
	else if (IS("fork"))
		result = walk_in_child();
	else if (IS("prefork"))
		result = leave_graph_to_child(number);
	else if (IS("model"))
		result = pmu_model_knob(first, *rest ? strtol(rest, NULL, 0) : -1);
	else if (IS("cleanup"))
		result = order_all(LEAVE) + rte_eal_cleanup();
	else if (IS("exit"))
		exit(0);
#ifdef RTE_GRAPH_MODEL_MCORE_DISPATCH
	else if (IS("dispatch"))
		result = share_one_graph((unsigned)number);
#endif
	else
		rte_exit(EXIT_FAILURE, "unknown command %s\n", command);
	return result;
}

int main(int argc, char **argv)
{
	char line[1024];

#ifdef LAB_STATIC
	perfmon_dpdk_init();
#endif
	if (rte_eal_init(argc, argv) < 0)
		return EXIT_FAILURE;
	setvbuf(stdout, NULL, _IOLBF, 0);
	puts("ok 0");
	while (fgets(line, sizeof(line), stdin)) {
		char *rest = line, nothing[] = "";

		line[strcspn(line, "\n")] = '\0';
		const char *command = strsep(&rest, " ");
		char *first = strsep(&rest, " ");

		printf("ok %ld\n", obey(command, first ?: nothing, rest ?: nothing));
	}
	return EXIT_SUCCESS;
}
