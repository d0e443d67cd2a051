#include "engine/engine.h"

#include "base/system.h"

#include <math.h>
#include <perfmon/region.h>
#include <semaphore.h>

static const double RECLAIM_SECONDS = 0.01, LAST_RECLAIM_SECONDS = 0.5, LONGEST_RETRY_SECONDS = 10;
/* How old our view of the host's threads may be: at a command, and during a run. */
static const double PLACEMENT_FOR_COMMAND = 0.1, PLACEMENT_FOR_RUN = 1;

static pthread_mutex_t lock;
static pthread_once_t lock_made = PTHREAD_ONCE_INIT;
static sem_t wake; /* not an eventfd, which the host could close */
static struct perfmon_error refusal;
static double placed_at = -INFINITY, stopped_at;
static bool threads_changed, timer_runs;
static __thread bool locked_for_fork;
static bool (*first_job)(void);

static void make_lock(void)
{
	perfmon_mutex_init(&lock);
	sem_init(&wake, 0, 0);
}

void perfmon_engine_lock(void)
{
	pthread_once(&lock_made, make_lock);
	pthread_mutex_lock(&lock);
}

void perfmon_engine_unlock(void)
{
	pthread_mutex_unlock(&lock);
}

static void on_thread_change(void)
{
	PERFMON_STORE(threads_changed, true);
	sem_post(&wake);
}

void perfmon_engine_refuse(const struct perfmon_error *reason)
{
	refusal = *reason;
}

const struct perfmon_error *perfmon_engine_refusal(void)
{
	return &refusal;
}

int perfmon_engine_ready(struct perfmon_error *err)
{
	if (refusal.code)
		return perfmon_fail(err, refusal.code, "%s", refusal.text);
	if (!perfmon_host())
		return perfmon_fail(err, -ENODEV,
				    "no dataplane is attached, or it is shutting down");
	return 0;
}

static int add_row(const char *name, enum perfmon_row_kind kind, struct perfmon_error *err)
{
	int node = perfmon_node_get(name, kind, err);

	if (node < 0)
		return node;
	int rc = perfmon_collect_make_room(err);

	if (rc)
		perfmon_node_put((size_t)node);
	return rc ? rc : node;
}

int perfmon_engine_add_node(const char *name, bool source, struct perfmon_error *err)
{
	int node = add_row(name, PERFMON_ROW_NODE, err);

	if (node >= 0)
		perfmon_node((size_t)node)->source |= source;
	return node;
}

struct perfmon_region *perfmon_region_get(const char *name, unsigned flags,
					  struct perfmon_error *err)
{
	if (!name || !*name || strlen(name) >= PERFMON_NAME_SIZE || flags & ~PERFMON_REGION_TEAM) {
		perfmon_fail(err, -EINVAL,
			     "a region needs a name of 1 to %d bytes, and no flag but "
			     "PERFMON_REGION_TEAM",
			     PERFMON_NAME_SIZE - 1);
		return NULL;
	}
	perfmon_engine_lock();
	int node = add_row(name, PERFMON_ROW_REGION, err);
	struct perfmon_region *region = node < 0 ? NULL : &perfmon_node((size_t)node)->region;

	if (region && !region->node) {
		*region = (struct perfmon_region){ (uint32_t)node, flags & PERFMON_REGION_TEAM
									   ? perfmon_team_cross
									   : NULL };
		if (region->team && perfmon_collect_add_teams(err))
			region = NULL;
	}
	perfmon_engine_unlock();
	return region;
}

/* Returns when it can next be done. */
static double place_threads(double now, double oldest)
{
	if (now < placed_at + oldest)
		return placed_at + oldest;
	PERFMON_STORE(threads_changed, false);
	placed_at = now;
	perfmon_adoption_search();
	perfmon_readers_follow_threads();
	perfmon_keep_off_workers();
	return INFINITY;
}

void perfmon_engine_before_command(void)
{
	perfmon_adoption_follow();
	perfmon_readers_follow_threads();
	if (perfmon_host())
		place_threads(perfmon_seconds(), PLACEMENT_FOR_COMMAND);
}

void perfmon_engine_after_command(void)
{
	if (timer_runs)
		sem_post(&wake);
}

/* Returns when there is more to do. */
static double tick(void)
{
	double now = perfmon_seconds();

	perfmon_adoption_follow();
	perfmon_readers_follow_threads();
	double due = perfmon_readers_tick(now);

	if (PERFMON_LOAD(threads_changed))
		due = fmin(due, place_threads(now, PLACEMENT_FOR_COMMAND));
	else if (perfmon_readers_active())
		place_threads(now, PLACEMENT_FOR_RUN);
	return perfmon_rcu_reclaim() ? fmin(due, now + RECLAIM_SECONDS) : due;
}

void perfmon_engine_do_first(bool (*job)(void))
{
	PERFMON_RELEASE(first_job, job);
	sem_post(&wake);
}

/* Returns when to try again. Each wait is a part of the time so far, so a lasting failure is cheap.
 */
static double try_first_job(void)
{
	static double first_tried, due;
	bool (*job)(void) = PERFMON_ACQUIRE(first_job);
	double now = perfmon_seconds();

	if (job && now >= due) {
		first_tried = due > 0 ? first_tried : now;
		due = now + fmin(RECLAIM_SECONDS + (now - first_tried) / 2, LONGEST_RETRY_SECONDS);
		job = job() ? NULL : job;
		PERFMON_RELEASE(first_job, job);
	}
	due = job ? due : 0;
	return job ? due : INFINITY;
}

static void *keep_time(void *unused)
{
	for (;;) {
		double retry = try_first_job();

		perfmon_engine_lock();
		double due = fmin(tick(), retry);
		bool active = perfmon_readers_active();
		/* A worker that sleeps inside a hook keeps its probe until the next start. */
		bool ends = !timer_runs &&
			    (isinf(due) || perfmon_seconds() > stopped_at + LAST_RECLAIM_SECONDS);

		perfmon_engine_unlock();
		if (ends)
			break;
		if (active)
			perfmon_service_unlock_reserve();
		if (isinf(due))
			sem_wait(&wake);
		else
			sem_clockwait(
				&wake, CLOCK_MONOTONIC,
				&(struct timespec){ (time_t)due, (long)(fmod(due, 1) * 1e9) });
		while (!sem_trywait(&wake))
			;
	}
	perfmon_service_leave();
	return unused;
}

/* The child must not copy a command half done. A crash handler may fork with the lock held. */
static void before_fork(void)
{
	struct timespec limit;

	clock_gettime(CLOCK_REALTIME, &limit);
	limit.tv_sec++;
	locked_for_fork = !pthread_mutex_timedlock(&lock, &limit);
}

static void after_fork_in_parent(void)
{
	if (locked_for_fork)
		perfmon_engine_unlock();
}

/* Our threads and the counters' pages stay with the parent. Hooks only pass calls on from here. */
static void after_fork_in_child(void)
{
	static const uint64_t still_head;

	if (perfmon_self->probe)
		perfmon_probe_forget_counters(perfmon_self->probe);
	if (perfmon_self->context_log) {
		perfmon_self->context_log->head = &still_head;
		perfmon_self->context_log->is_simulated = false;
	}
	make_lock();
	timer_runs = false;
	first_job = NULL;
	perfmon_host_set(NULL);
	perfmon_notifications_listen(NULL);
	perfmon_readers_forget();
	perfmon_threads_forget();
	perfmon_rcu_forget();
	perfmon_services_forget();
	if (!locked_for_fork)
		perfmon_fail(&refusal, -EBUSY, "the process forked during a command; restart it");
}

void perfmon_engine_prepare(void)
{
	perfmon_placement_add_own_cpus();
	perfmon_events_init();
}

static int start_once(const struct perfmon_host *host, struct perfmon_error *err)
{
	static bool done;
	int rc = done ? 0 : perfmon_thread_records_init(on_thread_change, host->thread_id);

	if (rc)
		return perfmon_fail(err, rc, "cannot make a thread-specific key: %s",
				    strerror(-rc));
	if (!done)
		pthread_atfork(before_fork, after_fork_in_parent, after_fork_in_child);
	done = true;
	return 0;
}

int perfmon_engine_start(const struct perfmon_host *host, struct perfmon_error *err)
{
	perfmon_engine_lock();
	int rc = start_once(host, err);

	if (!rc) {
		perfmon_environment_copy();
		perfmon_placement_add_own_cpus();
		perfmon_rcu_init();
		perfmon_host_set(host);
		perfmon_adoption_search();
		rc = perfmon_service_start(PERFMON_TIMER_THREAD, keep_time, NULL, err);
	}
	timer_runs = !rc;
	if (rc)
		perfmon_host_set(NULL);
	perfmon_engine_unlock();
	return rc;
}

void perfmon_engine_shut_down(void)
{
	perfmon_engine_lock();
	if (perfmon_host()) {
		perfmon_readers_follow_threads();
		perfmon_readers_stop_all();
	}
	perfmon_host_set(NULL);
	perfmon_engine_unlock();
}

int perfmon_engine_stop(struct perfmon_error *err)
{
	perfmon_readers_follow_threads();
	perfmon_readers_stop_all();
	if (perfmon_hooks_are_in())
		return perfmon_fail(err, -EBUSY, "some hooks are still in: %s",
				    perfmon_hook_problem()->text);
	perfmon_reader_reset(perfmon_shared_reader());
	perfmon_host_set(NULL);
	PERFMON_STORE(threads_changed, false);
	timer_runs = false;
	stopped_at = perfmon_seconds();
	sem_post(&wake);
	return 0;
}
