/*
 * An rte_graph program with one awkward habit, which AWKWARD names. Its graph is
 * source -> work -> sink, walked on the last lcore. It prints what it knows to be true, and ends
 * after AWKWARD_SECONDS (60). test_awkward.py uses each case.
 */
#include <err.h>
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <pthread.h>
#include <rte_eal.h>
#include <rte_graph.h>
#include <rte_graph_worker.h>
#include <rte_memzone.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#define NODE(name)                                                                                 \
	static uint16_t name(struct rte_graph *graph, struct rte_node *node, void **objs,          \
			     uint16_t count)

static const char *habit;
static struct rte_graph *the_graph, *inner_graph, *other_graph;
static unsigned batch, work_multiplies, sink_multiplies, chores;
static int zero_fd = -1;
static volatile sig_atomic_t signalled;

static bool is(const char *name)
{
	return !strcmp(habit, name);
}

static unsigned option(const char *name, unsigned otherwise)
{
	const char *value = getenv(name);

	return value ? (unsigned)strtoul(value, NULL, 10) : otherwise;
}

static double now(void)
{
	return (double)rte_rdtsc() / (double)rte_get_tsc_hz();
}

NODE(pass)
{
	(void)objs;
	rte_node_next_stream_move(graph, node, 0);
	return count;
}

NODE(source)
{
	(void)count;
	node->idx = batch;
	return pass(graph, node, objs, batch);
}

/*
 * Each multiply waits for the one before it, also from node to node. So none can hide behind the
 * rest of the walk, and the time that they add to a walk is the time that they take.
 */
static void multiply(unsigned times)
{
	static uint64_t product = 3;
	uint64_t value = product;

	while (times--)
		value *= value;
	product = value | 3;
}

static double cpu_seconds(void)
{
	struct timespec time;

	clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
	return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

/* One call after SIGUSR1 takes 100 ms of CPU time. */
static void do_chore(void)
{
	for (double end = cpu_seconds() + 0.1; cpu_seconds() < end;)
		multiply(10000);
	signalled = 0;
	printf("chore %u\n", chores++);
}

NODE(work)
{
	static char bytes[32768];

	if (chores && signalled)
		do_chore();
	if (inner_graph && graph != inner_graph)
		rte_graph_walk(inner_graph);
	multiply(count * work_multiplies);
	for (unsigned i = 0; zero_fd >= 0 && i < count; i++)
		if (read(zero_fd, bytes, sizeof(bytes)) < 0)
			err(1, "read");
	return pass(graph, node, objs, count);
}

NODE(sink)
{
	(void)graph, (void)node, (void)objs;
	multiply(count * sink_multiplies);
	return count;
}

static void add_node(const char *name, rte_node_process_t process, const char *next)
{
	struct rte_node_register *node = calloc(1, sizeof(*node) + sizeof(next));

	snprintf(node->name, sizeof(node->name), "%s", name);
	node->process = process;
	node->flags = process == source ? RTE_NODE_SOURCE_F : 0;
	node->parent_id = RTE_NODE_ID_INVALID;
	node->nb_edges = next != NULL;
	node->next_nodes[0] = next;
	if (__rte_node_register(node) == RTE_NODE_ID_INVALID)
		errx(1, "cannot register %s", name);
	free(node);
}

/* A chain of so many nodes, whose names all end in `suffix`. */
static rte_graph_t make_graph(unsigned nodes, const char *suffix)
{
	char name[RTE_NODE_NAMESIZE], next[RTE_NODE_NAMESIZE];
	const char *pattern = name;

	for (unsigned i = nodes; i--; memcpy(next, name, sizeof(next))) {
		bool last = i == nodes - 1;

		if (i < 2 || last)
			sprintf(name, "%s%s", last ? "sink" : i ? "work" : "source", suffix);
		else
			sprintf(name, "pass-%u%s", i, suffix);
		add_node(name, last ? sink : i > 1 ? pass : i ? work : source, last ? NULL : next);
	}
	struct rte_graph_param param = { .nb_node_patterns = 1, .node_patterns = &pattern };
	snprintf(next, sizeof(next), "worker%s", suffix);
	rte_graph_t id = rte_graph_create(next, &param);

	the_graph = rte_graph_lookup(next);
	if (!the_graph)
		errx(1, "cannot create the graph");
	return id;
}

static void *walk_times(void *times)
{
	for (uintptr_t i = 0; i < (uintptr_t)times; i++)
		rte_graph_walk(the_graph);
	return NULL;
}

static void walk_for(double seconds)
{
	for (double end = now() + seconds; now() < end;) {
		for (int i = 0; i < 16; i++) {
			rte_graph_walk(the_graph);
			if (other_graph)
				rte_graph_walk(other_graph);
		}
	}
}

static int compare(const void *a, const void *b)
{
	return (*(const double *)a > *(const double *)b) -
	       (*(const double *)a < *(const double *)b);
}

/*
 * A tenth of what ten times more of work's multiplies add to a walk, by the median of paired
 * rounds. Leaving them out would save less, because on some CPUs the first few run while the walk
 * reads its clock.
 */
static void print_true_cost(void)
{
	unsigned wanted = work_multiplies;
	uintptr_t walks = 1 + 200 / batch;
	double added[101];

	for (size_t round = 0; round < RTE_DIM(added); round++) {
		uint64_t start = rte_rdtsc();

		work_multiplies = 11 * wanted;
		walk_times((void *)walks);
		uint64_t middle = rte_rdtsc();

		work_multiplies = wanted;
		walk_times((void *)walks);
		added[round] = (double)(middle - start) - (double)(rte_rdtsc() - middle);
	}
	qsort(added, RTE_DIM(added), sizeof(added[0]), compare);
	printf("work costs %.1f cycles a packet\n",
	       added[RTE_DIM(added) / 2] / 10 / (double)walks / batch);
}

/* As grout does each time that it has read them. */
static void clear_totals(void)
{
	struct rte_node *node;
	rte_graph_off_t at;
	rte_node_t i;

	rte_graph_foreach_node(i, at, the_graph, node)
		node->total_cycles = node->total_calls = node->total_objs = 0;
}

/* After SIGUSR1, all descriptors are closed and their numbers taken. They must stay ours. */
static void take_all_descriptors(void)
{
	int ends[2], top = 64;
	char byte;

	while (!signalled)
		walk_for(0.001);
	closefrom(3);
	if (pipe2(ends, O_NONBLOCK) || write(ends[1], "x", 1) != 1)
		err(1, "pipe");
	for (int fd = 5; fd < top; fd++)
		dup2(ends[fd % 2], fd);
	puts("descriptors taken");
	for (signalled = 0; !signalled;)
		walk_for(0.001);
	while (top > 0 && fcntl(top - 1, F_GETFD) >= 0)
		top--;
	printf("descriptors %s\n",
	       top < 3 && read(ends[0], &byte, 1) == 1 && read(ends[0], &byte, 1) < 0
		       ? "intact"
		       : "disturbed");
}

static void walk_in_short_threads(void)
{
	uintptr_t walks = option("AWKWARD_WALKS", 10);
	pthread_t thread;

	while (!signalled)
		usleep(1000);
	for (int i = 0; i < 1000; i++)
		if (pthread_create(&thread, NULL, walk_times, (void *)walks) ||
		    pthread_join(thread, NULL))
			errx(1, "cannot run a thread");
	printf("%zu walks\n", 1000 * walks);
	pause();
}

static int walk(void *unused)
{
	char suffix[16];

	(void)unused;
	if (is("nested") || is("alternate"))
		make_graph(3, "-2");
	struct rte_graph *second = the_graph;
	rte_graph_t id = make_graph(option("AWKWARD_NODES", 3), "");

	if (!is("syscalls"))
		print_true_cost();
	inner_graph = is("nested") ? second : NULL;
	other_graph = is("alternate") ? second : NULL;
	chores = is("chore");

	printf("ready %d\n", getpid());
	if (is("threads"))
		walk_in_short_threads();
	if (is("closefrom"))
		take_all_descriptors();
	for (unsigned generation = 1; is("new-names") && generation <= 20; generation++) {
		walk_for(0.3);
		rte_graph_destroy(id);
		sprintf(suffix, "-g%u", generation);
		id = make_graph(500, suffix);
		printf("generation %u\n", generation);
	}
	for (bool sleeps = is("sleep"), spins = is("spin"), clears = is("clear");;) {
		walk_for(0.001);
		if (sleeps)
			usleep(3000);
		if (spins)
			rte_delay_us_block(3000);
		if (clears)
			clear_totals();
	}
	return 0;
}

/* EAL does not know this worker, and it pins itself only after EAL has started. */
static void *walk_in_plain_thread(void *unused)
{
	cpu_set_t cpu;

	CPU_ZERO(&cpu);
	CPU_SET(option("AWKWARD_CPU", 0), &cpu);
	sched_setaffinity(0, sizeof(cpu), &cpu);
	walk(unused);
	return NULL;
}

/* For 2 s after SIGUSR1, or until a long stall. The kernel ends it if it spins for 1.5 s. */
static void reserve_zones_in_real_time(void)
{
	double longest = 0;

	while (!signalled)
		usleep(1000);
	if (setrlimit(RLIMIT_RTTIME, &(struct rlimit){ 1500000, 1500000 }) ||
	    sched_setscheduler(0, SCHED_FIFO, &(struct sched_param){ 1 }))
		err(1, "SCHED_FIFO");
	for (double end = now() + 2, start; (start = now()) < end && longest < 0.1; usleep(100)) {
		rte_memzone_free(rte_memzone_reserve("scratch", 64, SOCKET_ID_ANY, 0));
		longest = RTE_MAX(longest, now() - start);
	}
	sched_setscheduler(0, SCHED_OTHER, &(struct sched_param){ 0 });
	printf("longest memzone call %.2f ms\n", 1000 * longest);
}

/* With SECCOMP_RET_KILL_PROCESS, this is what systemd's SystemCallFilter= does by default. */
static void forbid_calls(uint32_t action)
{
	struct sock_filter rules[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_membarrier, 2, 0),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_sched_setscheduler, 1, 0),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_perf_event_open, 0, 1),
		BPF_STMT(BPF_RET | BPF_K, action),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
	};

	setrlimit(RLIMIT_CORE, &(struct rlimit){ 0 });
	if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) ||
	    prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER,
		  &(struct sock_fprog){ RTE_DIM(rules), rules }))
		err(1, "seccomp");
}

static void on_signal(int number)
{
	signalled = number;
}

int main(int argc, char **argv)
{
	habit = getenv("AWKWARD") ?: "none";
	batch = option("AWKWARD_BATCH", is("chain") ? 1 : 32);
	work_multiplies = option("AWKWARD_MULTIPLIES", 100);
	sink_multiplies = is("chain") ? 200 : 0;
	setlinebuf(stdout);
	signal(SIGUSR1, on_signal);
	if (is("syscalls"))
		zero_fd = open("/dev/zero", O_RDONLY);
	if (is("seccomp-kill") || is("seccomp-errno"))
		forbid_calls(is("seccomp-kill") ? SECCOMP_RET_KILL_PROCESS
						: SECCOMP_RET_ERRNO | EPERM);
	if (is("daemon-first") && daemon(1, 1))
		err(1, "daemon");
	if (rte_eal_init(argc, argv) < 0)
		errx(1, "cannot start EAL");
	if (is("daemon") && daemon(1, 1))
		err(1, "daemon");
	if (is("mlockall") && mlockall(MCL_CURRENT | MCL_FUTURE))
		err(1, "mlockall");
	alarm(option("AWKWARD_SECONDS", 60));
	pthread_t plain;

	if (is("pthread"))
		return pthread_create(&plain, NULL, walk_in_plain_thread, NULL) ||
		       pthread_join(plain, NULL);
	if (is("service")) {
		printf("ready %d\n", getpid());
		pause();
	}
	if (rte_lcore_count() == 1)
		return walk(NULL);
	rte_eal_remote_launch(walk, NULL, rte_get_next_lcore(-1, true, false));
	if (is("realtime"))
		reserve_zones_in_real_time();
	rte_eal_mp_wait_lcore();
}
