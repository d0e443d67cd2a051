#include "base/system.h"
#include "watchdog/watched.h"

#include <unistd.h>

static const double PERIOD = 0.001, SLOW_PERIOD = 0.01;
/* Most workers move within this time, which spares a second wake-up. */
static const double GLANCE = 3e-6;
/* For a stall that recurs it wakes this early, because a sleep may overshoot by that much. */
static const double WAKE_EARLY = 100e-6;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static bool is_wanted, runs, shares_cpu;
static struct perfmon_watch_pace pace;
static struct perfmon_watched all[PERFMON_MAX_THREADS];
static size_t record_count; /* none is watched from here on */
static struct perfmon_error problem;

#define EACH_WATCHED(each)                                                                         \
	for (struct perfmon_watched * (each) = all; (each) < all + record_count; (each)++)         \
		if ((each)->tracker)

/* The engine may be reading these records too, and a torn one would only cost a look in vain. */
__attribute__((no_sanitize("thread"))) static void
follow_short_stalls(struct perfmon_watched *watched, uint64_t now)
{
	const struct perfmon_tracker *tracker = watched->tracker;
	uint32_t written = PERFMON_ACQUIRE(tracker->overruns_written);

	if (written - watched->overruns_seen > PERFMON_OVERRUN_RECORDS)
		watched->overruns_seen = written;
	for (; watched->overruns_seen != written; watched->overruns_seen++) {
		const struct perfmon_overrun *overrun =
			&tracker->overruns[watched->overruns_seen % PERFMON_OVERRUN_RECORDS];

		if (perfmon_on_cpu(overrun) > overrun->expected + pace.stall_threshold &&
		    perfmon_excess(overrun) < 2 * pace.period)
			perfmon_recurrence_add(&watched->short_stalls, overrun->start);
	}
	watched->next_stall = perfmon_next_recurrence(
		&watched->short_stalls, now + perfmon_ticks_in(WAKE_EARLY), pace.stall_threshold);
}

static void look_at_all(void)
{
	bool any_moved = false;

	EACH_WATCHED(each)
		any_moved |= perfmon_has_moved(each, perfmon_ticks());
	if (any_moved)
		perfmon_spin(GLANCE);
	uint64_t now = perfmon_ticks();

	EACH_WATCHED(each) {
		if (!perfmon_has_moved(each, now) && !each->is_observed &&
		    now >= perfmon_late_at(each))
			each->due = now;
		if (pace.stall_threshold && !shares_cpu && !each->next_stall)
			follow_short_stalls(each, now);
	}
}

/* Spins until the worker is late, or until its stall is. */
static void await_stall(struct perfmon_watched *watched)
{
	uint64_t end = watched->next_stall + perfmon_timeout(watched) + pace.stall_threshold;

	watched->next_stall = 0;
	while (perfmon_ticks() < end) {
		perfmon_has_moved(watched, perfmon_ticks());
		perfmon_spin(GLANCE);
		uint64_t now = perfmon_ticks();

		if (!perfmon_has_moved(watched, now) && now >= perfmon_late_at(watched)) {
			watched->due = watched->is_observed ? watched->due : now;
			return;
		}
	}
}

/* Returns when the next inspection is due. */
static uint64_t inspect_the_late(void)
{
	uint64_t next = UINT64_MAX, early = perfmon_ticks_in(WAKE_EARLY);

	EACH_WATCHED(each) {
		if (each->next_stall && perfmon_ticks() + early >= each->next_stall)
			await_stall(each);
		uint64_t now = perfmon_ticks();

		if (now >= each->due && !perfmon_has_moved(each, now))
			perfmon_inspect(each, now);
		next = PERFMON_MIN(next, each->due);
		if (each->next_stall)
			next = PERFMON_MIN(next, each->next_stall - early);
	}
	return next;
}

static void *watch(void *unused)
{
	uint64_t next_look = 0;

	pthread_mutex_lock(&lock);
	while (is_wanted) {
		if (perfmon_ticks() >= next_look) {
			/* Looks vary, so that they do not keep step with a periodic stall. */
			next_look = perfmon_ticks() + pace.period -
				    (uint64_t)(perfmon_scatter(perfmon_seconds()) *
					       (double)pace.period / 8);
			look_at_all();
		}
		uint64_t due = inspect_the_late(), now = perfmon_ticks();

		due = PERFMON_MAX(PERFMON_MIN(due, next_look), now);
		pthread_mutex_unlock(&lock);
		usleep(1 + (useconds_t)((double)(due - now) * 1e6 / perfmon_ticks_per_second()));
		pthread_mutex_lock(&lock);
	}
	runs = false;
	perfmon_service_leave();
	pthread_mutex_unlock(&lock);
	return unused;
}

int perfmon_watchdog_start(struct perfmon_error *err)
{
	int rc = 0;

	pthread_mutex_lock(&lock);
	if (!runs)
		rc = perfmon_service_start(PERFMON_WATCHDOG_THREAD, watch, NULL, err);
	runs = is_wanted = !rc;
	pthread_mutex_unlock(&lock);
	return rc;
}

void perfmon_watchdog_stop(void)
{
	for (size_t record = 0; record < record_count; record++)
		perfmon_watchdog_remove(record);
	pthread_mutex_lock(&lock);
	is_wanted = false;
	pthread_mutex_unlock(&lock);
}

/* Only the monitor wants a worker's address. Opening and closing interrupt the worker. */
static void update_sampler(size_t record)
{
	struct perfmon_event_target target = { perfmon_threads[record].tid, -1 };
	struct perfmon_watched *watched = &all[record];
	bool is_wanted_now = watched->tracker && pace.stall_threshold;
	struct perfmon_one_shot sampler = { 0 };
	struct perfmon_error err;

	if (is_wanted_now == watched->wants_sampler)
		return;
	int rc = is_wanted_now ? perfmon_one_shot_open(&sampler, target, &err) : 0;

	if (rc && rc != -ESRCH)
		problem = err;
	pthread_mutex_lock(&lock);
	struct perfmon_one_shot old = watched->sampler;

	watched->sampler = sampler;
	watched->wants_sampler = is_wanted_now;
	watched->is_observed = false;
	pthread_mutex_unlock(&lock);
	perfmon_one_shot_close(&old);
}

void perfmon_watchdog_add(size_t record, const struct perfmon_tracker *tracker)
{
	if (!all[record].tracker) {
		pthread_mutex_lock(&lock);
		all[record] = (struct perfmon_watched){
			.tracker = tracker,
			.first_walk = PERFMON_LOAD(tracker->walks),
			.thread = &perfmon_threads[record],
			.pace = &pace,
			.index = perfmon_thread_name(record)->index,
			.has_returned = perfmon_host() ? perfmon_host()->has_returned : NULL,
			.still_since = perfmon_ticks(),
			.due = UINT64_MAX,
			.overruns_seen = PERFMON_LOAD(tracker->overruns_written),
		};
		record_count = PERFMON_MAX(record_count, record + 1);
		pthread_mutex_unlock(&lock);
	}
	update_sampler(record);
}

void perfmon_watchdog_remove(size_t record)
{
	if (!all[record].tracker)
		return;
	pthread_mutex_lock(&lock);
	all[record].tracker = NULL;
	pthread_mutex_unlock(&lock);
	update_sampler(record);
}

void perfmon_watchdog_configure(uint64_t threshold, bool shares)
{
	pthread_mutex_lock(&lock);
	if (pace.stall_threshold && !threshold) {
		problem.code = 0;
		perfmon_inspect_end(true);
	}
	pace.stall_threshold = threshold;
	shares_cpu = shares;
	pace.period = perfmon_ticks_in(shares ? SLOW_PERIOD : PERIOD);
	pthread_mutex_unlock(&lock);
}

uint64_t perfmon_watchdog_period(void)
{
	return pace.period;
}

const struct perfmon_error *perfmon_watchdog_problem(void)
{
	return &problem;
}

static int worth_of(const struct perfmon_observation *observation, enum perfmon_task_state wanted)
{
	return 2 * (observation->activity == wanted) + !!observation->address;
}

struct perfmon_observation perfmon_watchdog_observation(size_t record,
							const struct perfmon_overrun *overrun)
{
	enum perfmon_task_state wanted = perfmon_main_activity(overrun);
	struct perfmon_observation found = { .syscall = PERFMON_UNKNOWN_SYSCALL };

	pthread_mutex_lock(&lock);
	for (const struct perfmon_observation *each = all[record].observations;
	     each < all[record].observations + PERFMON_OBSERVATIONS; each++)
		if (each->at > overrun->start && each->at < overrun->end &&
		    worth_of(each, wanted) >= worth_of(&found, wanted))
			found = *each;
	pthread_mutex_unlock(&lock);
	return found;
}

bool perfmon_watchdog_saw_idle_sleep(size_t record, uint64_t at)
{
	pthread_mutex_lock(&lock);
	bool saw = perfmon_has_slept_idle(&all[record], at);

	pthread_mutex_unlock(&lock);
	return saw;
}

struct perfmon_observation perfmon_watchdog_present(size_t record)
{
	struct perfmon_observation found = { 0 };
	struct perfmon_watched *watched = &all[record];

	pthread_mutex_lock(&lock);
	if (watched->tracker && !perfmon_has_moved(watched, perfmon_ticks()) &&
	    watched->is_observed)
		found = *perfmon_latest_observation(watched);
	pthread_mutex_unlock(&lock);
	found.at = perfmon_ticks();
	return found;
}

/* The child has the descriptors, but neither the thread nor the rings. */
void perfmon_watchdog_forget(void)
{
	memset(all, 0, record_count * sizeof(*all));
	lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
	is_wanted = runs = false;
	record_count = pace.stall_threshold = 0;
	perfmon_inspect_end(false);
}
