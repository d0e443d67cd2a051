#include "analysis/recurrence.h"
#include "base/system.h"
#include "watchdog/inspect.h"

#include <unistd.h>

static const double PERIOD = 0.001, SLOW_PERIOD = 0.01;
/* Most workers move within this time, which spares a second wake-up. */
static const double GLANCE = 3e-6;
static const double SAMPLE_DELAY = 50e-6;
/* For a stall that recurs it wakes this early, because a sleep may overshoot by that much. */
static const double WAKE_EARLY = 100e-6;
/* A thread that was seen to sleep when idle is not asked for its system call again for this long.
 */
static const double IDLE_SLEEP_MEMORY = 0.1;
/* A standstill that lasts is looked at again each time that its age has doubled, within these. */
static const double SOONEST_REVISIT = 0.05, LATEST_REVISIT = 5;

enum {
	OBSERVATIONS = 32,
	/* In a row, until one is outside the kernel. */
	MOST_SAMPLES = 3,
	/* A thread that waits for a CPU is looked at each period, or this part of its wait. */
	BACKOFF_SHIFT = 3
};

static struct watched {
	const struct perfmon_tracker *tracker; /* NULL unless the thread is watched */
	struct perfmon_one_shot sampler;
	bool wants_sampler;
	uint64_t first_walk;
	uint64_t progress, still_since, due; /* of its next inspection */
	bool is_observed; /* the latest observation is of the present standstill */
	unsigned samples;
	uint64_t cpu_nanoseconds; /* when it was observed */
	uint64_t slept_idle_at;
	struct perfmon_observation observations[OBSERVATIONS]; /* a ring */
	uint32_t observation_count;
	struct perfmon_recurrence short_stalls;
	uint32_t overruns_seen;
	uint64_t next_stall; /* when the next of those should begin, or 0 */
} all[PERFMON_MAX_THREADS];

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static bool is_wanted, runs, shares_cpu;
static uint64_t stall_threshold, period;
static size_t record_count; /* none is watched from here on */
static struct perfmon_error problem;

#define EACH_WATCHED(each)                                                                         \
	for (struct watched * (each) = all; (each) < all + record_count; (each)++)                 \
		if ((each)->tracker)

static struct perfmon_thread *thread_of(const struct watched *watched)
{
	return &perfmon_threads[watched - all];
}

static struct perfmon_observation *latest_observation(struct watched *watched)
{
	return &watched->observations[(watched->observation_count - 1) % OBSERVATIONS];
}

/* A number that changes with every call. */
static uint64_t progress_of(const struct perfmon_tracker *tracker)
{
	return PERFMON_LOAD(tracker->walks) << 32 ^ PERFMON_LOAD(tracker->spent) ^
	       (uint64_t)PERFMON_LOAD(tracker->place.inner) << 48;
}

/* A healthy worker reads its clock sooner. Half a threshold leaves time to sample a short stall. */
static uint64_t timeout(const struct watched *watched)
{
	const struct perfmon_tracker_settings *settings = &watched->tracker->settings;
	uint64_t healthy = PERFMON_LOAD(settings->most_credit) + PERFMON_LOAD(settings->margin);

	return PERFMON_MAX(healthy, stall_threshold / 2) + PERFMON_LOAD(settings->slowest) * 3 / 2;
}

static uint64_t late_at(const struct watched *watched)
{
	return PERFMON_LOAD(watched->tracker->checked_at) + timeout(watched);
}

static bool has_moved(struct watched *watched, uint64_t now)
{
	uint64_t progress = progress_of(watched->tracker);

	if (progress == watched->progress)
		return false;
	perfmon_one_shot_disarm(&watched->sampler);
	watched->progress = progress;
	watched->still_since = now;
	watched->is_observed = false;
	watched->samples = 0;
	watched->due = UINT64_MAX;
	return true;
}

static bool has_slept_idle(const struct watched *watched, uint64_t now)
{
	return watched->slept_idle_at &&
	       now < watched->slept_idle_at + perfmon_ticks_in(IDLE_SLEEP_MEMORY);
}

/*
 * A sample counts only if the thread has not moved by the time that it is read. Returns whether it
 * will do: one in the kernel may have met a passing interrupt or page fault.
 */
static bool take_sample(struct watched *watched)
{
	struct perfmon_observation *observation = latest_observation(watched);
	struct perfmon_shot shot;

	if (!watched->sampler.is_armed || !perfmon_one_shot_take(&watched->sampler, &shot) ||
	    progress_of(watched->tracker) != watched->progress)
		return false;
	if (shot.in_kernel && observation->address && !observation->in_kernel)
		return false;
	observation->address = shot.address;
	observation->in_kernel = shot.in_kernel;
	observation->syscall = shot.in_syscall ? PERFMON_UNKNOWN_SYSCALL : PERFMON_NO_SYSCALL;
	return shot.address && !shot.in_kernel;
}

/* False if the thread has moved, because the place may then be of what came after the stall. */
static bool begin_observation(struct watched *watched, uint64_t now)
{
	struct perfmon_observation observation = {
		.since = watched->still_since,
		.at = now,
		.place.word = PERFMON_LOAD(watched->tracker->place.word),
		.syscall = PERFMON_UNKNOWN_SYSCALL,
	};

	if (has_moved(watched, now))
		return false;
	watched->is_observed = true;
	watched->observation_count++;
	*latest_observation(watched) = observation;
	if (stall_threshold)
		watched->cpu_nanoseconds = perfmon_nanoseconds(thread_of(watched)->cpu_clock);
	return true;
}

/* Whether it has had its CPU for longer than a stall, and still not moved. */
static bool has_run_in_vain(const struct watched *watched)
{
	uint64_t now = perfmon_nanoseconds(thread_of(watched)->cpu_clock);

	return perfmon_ticks_in((double)(now - watched->cpu_nanoseconds) / 1e9) >
	       stall_threshold + timeout(watched);
}

static void look_again_later(struct watched *watched, uint64_t now)
{
	const struct perfmon_observation *observation = latest_observation(watched);
	uint64_t pause = PERFMON_MAX(now - watched->still_since, perfmon_ticks_in(SOONEST_REVISIT));

	/* A thread that enters no hook only seems to stand still, and these may go on to such work.
	 */
	bool is_done =
		PERFMON_LOAD(watched->tracker->walks) == watched->first_walk ||
		observation->has_returned ||
		(observation->activity == PERFMON_SLEEPING && thread_of(watched)->tid == getpid());

	perfmon_one_shot_disarm(&watched->sampler);
	watched->samples = 0;
	watched->due =
		is_done ? UINT64_MAX : now + PERFMON_MIN(pause, perfmon_ticks_in(LATEST_REVISIT));
}

/* A stall may both run and sleep, and only its record will tell which mattered. */
static void keep_observation(struct watched *watched, const struct perfmon_observation *seen)
{
	enum perfmon_task_state before = latest_observation(watched)->activity;

	if (seen->activity != before && (before == PERFMON_ON_A_CPU || before == PERFMON_SLEEPING))
		watched->observation_count++;
	*latest_observation(watched) = *seen;
}

/* What the thread does at this moment. It is not seen if it is taken to be in another idle sleep.
 */
static enum perfmon_task_state find_state(struct watched *watched, struct perfmon_observation *seen,
					  uint64_t now)
{
	if (perfmon_is_on_a_cpu(thread_of(watched)))
		return PERFMON_ON_A_CPU;
	if (perfmon_is_idle_at(seen->place) && has_slept_idle(watched, now))
		return PERFMON_NOT_SEEN;
	enum perfmon_task_state state =
		perfmon_inspect_waiting(seen, thread_of(watched), watched->sampler.page);

	if (state == PERFMON_SLEEPING && perfmon_is_idle_at(seen->place) &&
	    perfmon_syscall_waits(seen->syscall))
		watched->slept_idle_at = now;
	return state;
}

/* A short stall would be over before the watchdog woke again. */
static bool await_sample(struct watched *watched)
{
	uint64_t end = perfmon_ticks() + perfmon_ticks_in(SAMPLE_DELAY);

	while (watched->sampler.is_armed && perfmon_ticks() < end)
		if (take_sample(watched))
			return true;
	return false;
}

/* A thread that only sends has nothing to do between its bursts, however it waits. */
static bool is_between_sends(struct watched *watched)
{
	return PERFMON_LOAD(watched->tracker->has_bursts) &&
	       !PERFMON_LOAD(watched->tracker->polls) &&
	       !perfmon_is_in_hook(latest_observation(watched)->place);
}

static void inspect(struct watched *watched, uint64_t now)
{
	if (!watched->is_observed && !begin_observation(watched, now))
		return;
	if (!stall_threshold || is_between_sends(watched)) {
		watched->due = UINT64_MAX;
		return;
	}
	if (take_sample(watched) || watched->samples == MOST_SAMPLES) {
		look_again_later(watched, now);
		return;
	}
	struct perfmon_observation seen = *latest_observation(watched);
	enum perfmon_task_state state = find_state(watched, &seen, now);
	/* A rival, or the watchdog itself, may have taken the CPU from a thread that hangs. */
	bool is_running = state == PERFMON_ON_A_CPU ||
			  (state == PERFMON_RUNNABLE && has_run_in_vain(watched));
	bool was_armed = watched->sampler.is_armed;

	if (is_running && !has_moved(watched, now)) {
		perfmon_one_shot_arm(&watched->sampler);
		perfmon_inspect_running(&seen, thread_of(watched));
	}
	if (has_moved(watched, now) || !watched->is_observed)
		return;
	bool has_armed = watched->sampler.is_armed && !was_armed;

	seen.was_sampled |= watched->sampler.is_armed;
	keep_observation(watched, &seen);
	if (state == PERFMON_RUNNABLE && !has_armed) {
		watched->due =
			now + PERFMON_MAX(period, (now - watched->still_since) >> BACKOFF_SHIFT);
	} else if (!is_running || (state == PERFMON_ON_A_CPU && await_sample(watched))) {
		look_again_later(watched, now);
	} else {
		watched->samples++;
		watched->due = perfmon_ticks() + perfmon_ticks_in(SAMPLE_DELAY);
	}
}

/* The engine may be reading these records too, and a torn one would only cost a look in vain. */
__attribute__((no_sanitize("thread"))) static void follow_short_stalls(struct watched *watched,
								       uint64_t now)
{
	const struct perfmon_tracker *tracker = watched->tracker;
	uint32_t written = PERFMON_ACQUIRE(tracker->overruns_written);

	if (written - watched->overruns_seen > PERFMON_OVERRUN_RECORDS)
		watched->overruns_seen = written;
	for (; watched->overruns_seen != written; watched->overruns_seen++) {
		const struct perfmon_overrun *overrun =
			&tracker->overruns[watched->overruns_seen % PERFMON_OVERRUN_RECORDS];

		if (perfmon_on_cpu(overrun) > overrun->expected + stall_threshold &&
		    perfmon_excess(overrun) < 2 * period)
			perfmon_recurrence_add(&watched->short_stalls, overrun->start);
	}
	watched->next_stall = perfmon_next_recurrence(
		&watched->short_stalls, now + perfmon_ticks_in(WAKE_EARLY), stall_threshold);
}

static void look_at_all(void)
{
	bool any_moved = false;

	EACH_WATCHED(each)
		any_moved |= has_moved(each, perfmon_ticks());
	if (any_moved)
		perfmon_spin(GLANCE);
	uint64_t now = perfmon_ticks();

	EACH_WATCHED(each) {
		if (!has_moved(each, now) && !each->is_observed && now >= late_at(each))
			each->due = now;
		if (stall_threshold && !shares_cpu && !each->next_stall)
			follow_short_stalls(each, now);
	}
}

/* Spins until the worker is late, or until its stall is. */
static void await_stall(struct watched *watched)
{
	uint64_t end = watched->next_stall + timeout(watched) + stall_threshold;

	watched->next_stall = 0;
	while (perfmon_ticks() < end) {
		has_moved(watched, perfmon_ticks());
		perfmon_spin(GLANCE);
		uint64_t now = perfmon_ticks();

		if (!has_moved(watched, now) && now >= late_at(watched)) {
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

		if (now >= each->due && !has_moved(each, now))
			inspect(each, now);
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
			next_look =
				perfmon_ticks() + period -
				(uint64_t)(perfmon_scatter(perfmon_seconds()) * (double)period / 8);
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
	struct watched *watched = &all[record];
	bool is_wanted_now = watched->tracker && stall_threshold;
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
		all[record] = (struct watched){
			.tracker = tracker,
			.first_walk = PERFMON_LOAD(tracker->walks),
			.progress = progress_of(tracker),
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
	if (stall_threshold && !threshold) {
		problem.code = 0;
		perfmon_inspect_end(true);
	}
	stall_threshold = threshold;
	shares_cpu = shares;
	period = perfmon_ticks_in(shares ? SLOW_PERIOD : PERIOD);
	pthread_mutex_unlock(&lock);
}

uint64_t perfmon_watchdog_period(void)
{
	return period;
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
	     each < all[record].observations + OBSERVATIONS; each++)
		if (each->at > overrun->start && each->at < overrun->end &&
		    worth_of(each, wanted) >= worth_of(&found, wanted))
			found = *each;
	pthread_mutex_unlock(&lock);
	return found;
}

bool perfmon_watchdog_saw_idle_sleep(size_t record, uint64_t at)
{
	pthread_mutex_lock(&lock);
	bool saw = has_slept_idle(&all[record], at);

	pthread_mutex_unlock(&lock);
	return saw;
}

struct perfmon_observation perfmon_watchdog_present(size_t record)
{
	struct perfmon_observation found = { 0 };
	struct watched *watched = &all[record];

	pthread_mutex_lock(&lock);
	if (watched->tracker && !has_moved(watched, perfmon_ticks()) && watched->is_observed)
		found = *latest_observation(watched);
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
	record_count = stall_threshold = 0;
	perfmon_inspect_end(false);
}
