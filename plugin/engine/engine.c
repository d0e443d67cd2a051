#include "engine/engine.h"

#include "base/clock.h"
#include "base/file.h"
#include "base/service.h"
#include "base/text.h"
#include "pmu/event.h"
#include "profile/profile.h"
#include "run/run.h"

#include <math.h>
#include <perfmon/region.h>
#include <poll.h>
#include <stdio.h>
#include <sys/eventfd.h>
#include <unistd.h>

/* Threads that the host does not know are numbered from here. */
enum {
	FIRST_FOREIGN_INDEX = 1000
};

static const double TICK_SECONDS = 0.01;
/* Searching for graphs takes at most this share of the time. */
static const double SEARCH_SHARE = 0.02;

struct perfmon_engine perfmon_engine;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static int wake_fd = -1;
static cpu_set_t process_cpus;
static bool threads_changed;

void perfmon_engine_lock(void)
{
	pthread_mutex_lock(&lock);
}

void perfmon_engine_unlock(void)
{
	pthread_mutex_unlock(&lock);
}

void perfmon_engine_wake(void)
{
	eventfd_write(wake_fd, 1);
}

static void on_thread_change(void)
{
	PERFMON_STORE(threads_changed, true);
	perfmon_engine_wake();
}

int perfmon_engine_ready(struct perfmon_error *err)
{
	if (perfmon_engine.refusal.code)
		return perfmon_fail(err, perfmon_engine.refusal.code, "%s",
				    perfmon_engine.refusal.text);
	if (!perfmon_engine.host)
		return perfmon_fail(err, -ENODEV,
				    "no dataplane is attached, or it is shutting down");
	return 0;
}

int perfmon_engine_rewrap(unsigned starting, struct perfmon_error *err)
{
	struct perfmon_engine *engine = &perfmon_engine;
	unsigned running = perfmon_run_wrapping(engine->run) |
			   (perfmon_profile_running(engine->profile) ? PERFMON_WRAP_PROFILE : 0);
	int graphs = engine->host->wrap((running | starting) & ~PERFMON_WRAP_REGIONS, err);

	if (graphs < 0 && starting) {
		engine->host->wrap(running & ~PERFMON_WRAP_REGIONS, &(struct perfmon_error){ 0 });
		return graphs;
	}
	if (starting)
		engine->wrap_problem.code = 0;
	engine->hook_mode = running | starting;
	engine->graphs = graphs < 0 ? engine->graphs : graphs;
	__atomic_store_n(&perfmon_regions_on, engine->hook_mode != 0, __ATOMIC_RELAXED);
	if (starting || !running)
		perfmon_engine_wake();
	return PERFMON_MIN(graphs, 0);
}

int perfmon_engine_add_row(const char *name, enum perfmon_row_kind kind, struct perfmon_error *err)
{
	int node = perfmon_node_intern(name, kind, err);

	return node < 0 ? node : perfmon_run_make_room(perfmon_engine.run, err) ?: node;
}

int perfmon_engine_add_node(const char *name, bool source, struct perfmon_error *err)
{
	int node = perfmon_engine_add_row(name, PERFMON_ROW_NODE, err);

	if (node >= 0)
		perfmon_node((size_t)node)->source |= source;
	return node;
}

void perfmon_engine_note_lost_call(void)
{
	if (perfmon_run_wrapping(perfmon_engine.run))
		perfmon_engine.run->calls_lost_with_graphs++;
}

unsigned perfmon_engine_name_thread(const struct perfmon_thread *thread,
				    char name[PERFMON_NAME_SIZE])
{
	unsigned index = FIRST_FOREIGN_INDEX + (unsigned)(thread - perfmon_threads);
	char own_name[32] = "thread";
	bool is_main;

	if (thread->host_id >= 0)
		return perfmon_engine.host->name_thread(thread->host_id, name, &is_main);
	perfmon_read_line(own_name, sizeof(own_name), "/proc/self/task/%d/comm", thread->tid);
	snprintf(name, PERFMON_NAME_SIZE, "%s-%u", own_name, index);
	return index;
}

/* To the CPUs of no known thread; failing that, to the main thread's; failing that, anywhere. */
static void keep_off_workers(void)
{
	cpu_set_t unused = process_cpus, not_workers = process_cpus, pinned, taken;

	for (const struct perfmon_thread *thread = perfmon_threads;
	     thread < perfmon_threads + PERFMON_MAX_THREADS; thread++) {
		char name[PERFMON_NAME_SIZE];
		bool is_main = false;

		if (PERFMON_ACQUIRE(thread->state) != PERFMON_LIVE ||
		    sched_getaffinity(thread->tid, sizeof(pinned), &pinned) ||
		    CPU_EQUAL(&pinned, &process_cpus))
			continue;
		if (thread->host_id >= 0)
			perfmon_engine.host->name_thread(thread->host_id, name, &is_main);
		CPU_AND(&taken, &unused, &pinned);
		CPU_XOR(&unused, &unused, &taken);
		CPU_AND(&taken, &not_workers, &pinned);
		if (!is_main)
			CPU_XOR(&not_workers, &not_workers, &taken);
	}
	perfmon_service_move(CPU_COUNT(&unused)	       ? &unused
			     : CPU_COUNT(&not_workers) ? &not_workers
						       : &process_cpus);
}

static void search_for_graphs(void)
{
	static double next_search;
	struct perfmon_error problem;
	double start = perfmon_seconds();

	if (start < next_search)
		return;
	if (perfmon_engine_rewrap(0, &problem))
		perfmon_engine.wrap_problem = problem;
	next_search = start + PERFMON_MIN((perfmon_seconds() - start) / SEARCH_SHARE, 0.25);
}

/* Returns the seconds until there is more to do. */
static double tick(void)
{
	struct perfmon_engine *engine = &perfmon_engine;
	double wait = INFINITY;

	if (engine->host && __atomic_exchange_n(&threads_changed, false, __ATOMIC_RELAXED))
		keep_off_workers();
	if (engine->hook_mode) {
		search_for_graphs();
		perfmon_profile_tick(engine->profile);
		wait = fmin(TICK_SECONDS, perfmon_run_tick(engine->run));
	}
	return perfmon_rcu_reclaim() ? fmin(wait, TICK_SECONDS) : wait;
}

static void *keep_time(void *unused)
{
	for (;;) {
		struct pollfd wake = { .fd = wake_fd, .events = POLLIN };
		eventfd_t ignored;

		perfmon_engine_lock();
		double wait = fmax(0, tick());

		perfmon_engine_unlock();
		ppoll(&wake, 1,
		      isinf(wait) ? NULL : &(struct timespec){ .tv_nsec = (long)(wait * 1e9) },
		      NULL);
		eventfd_read(wake_fd, &ignored);
	}
	return unused;
}

/* Our threads and the counters' pages stay with the parent. */
static void after_fork_in_child(void)
{
	lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
	perfmon_engine = (struct perfmon_engine){ 0 };
	perfmon_regions_on = 0;
	wake_fd = -1;
	perfmon_threads_abandon();
}

void perfmon_engine_prepare(void)
{
	sched_getaffinity(0, sizeof(process_cpus), &process_cpus);
	perfmon_events_init();
}

int perfmon_engine_start(const struct perfmon_host *host, struct perfmon_error *err)
{
	cpu_set_t main_cpus;

	wake_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
	if (wake_fd < 0)
		return perfmon_fail(err, -errno, "cannot make an eventfd: %m; raise `ulimit -n`");
	int rc = perfmon_threads_init(on_thread_change, host->thread_id);

	if (rc)
		return perfmon_fail(err, rc, "cannot make a thread-specific key: %s",
				    strerror(-rc));
	if (!sched_getaffinity(0, sizeof(main_cpus), &main_cpus))
		CPU_OR(&process_cpus, &process_cpus, &main_cpus);
	pthread_atfork(NULL, NULL, after_fork_in_child);
	perfmon_engine.host = host;
	return perfmon_service_start("perfmon-tick", keep_time, NULL, err);
}

void perfmon_engine_shut_down(void)
{
	perfmon_engine_lock();
	if (perfmon_engine.host) {
		perfmon_run_stop(NULL);
		perfmon_profile_stop(NULL);
	}
	perfmon_engine.host = NULL;
	perfmon_engine_unlock();
}
