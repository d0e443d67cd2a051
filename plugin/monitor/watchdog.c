#include "base/system.h"
#include "monitor/inspect.h"

#include <unistd.h>

static const double PERIOD = 0.001, SLOW_PERIOD = 0.01;
/* Most workers move within this time, which spares a second wake-up. */
static const double GLANCE = 3e-6;
static const double SAMPLE_DELAY = 50e-6;
/* A thread that was seen to nap is not asked for its system call again for this long. */
static const double NAP_MEMORY = 0.1;
/* A standstill that lasts is looked at again each time that its age has doubled, within these. */
static const double SOONEST_REVISIT = 0.05, LATEST_REVISIT = 5;

enum {
	SIGHTINGS = 16,
	MOVES = 32,
	/* In a row, until one is outside the kernel. */
	MOST_SAMPLES = 3,
	/* A thread that waits for a CPU is looked at each period, or this part of its wait. */
	BACKOFF_SHIFT = 3
};

static struct watched {
	const struct perfmon_probe *probe; /* NULL unless the thread is watched */
	struct perfmon_one_shot sampler;
	uint64_t progress, still_since, due; /* of its next inspection */
	bool is_sighted;		     /* the latest sighting is of the present standstill */
	unsigned samples;
	uint64_t cpu_nanoseconds; /* when it was sighted */
	uint64_t napped_at;
	struct perfmon_sighting sightings[SIGHTINGS]; /* a ring */
	uint64_t moves[MOVES];			      /* a ring: the looks that found it moving */
	uint32_t sighting_count, move_count;
} all[PERFMON_MAX_THREADS];

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static bool is_wanted, runs;
static uint64_t stall_threshold, period;
static size_t record_count; /* none is watched from here on */
static struct perfmon_error problem;

#define EACH_WATCHED(each)                                                                         \
	for (struct watched * (each) = all; (each) < all + record_count; (each)++)                 \
		if ((each)->probe)

static struct perfmon_thread *thread_of(const struct watched *watched)
{
	return &perfmon_threads[watched - all];
}

static struct perfmon_sighting *latest_sighting(struct watched *watched)
{
	return &watched->sightings[(watched->sighting_count - 1) % SIGHTINGS];
}

/* A node that is always slow must not be sampled on each call. */
static uint64_t patience(const struct watched *watched)
{
	return stall_threshold + PERFMON_LOAD(watched->probe->timing.stalls.slowest) * 3 / 2;
}

static bool has_moved(struct watched *watched, uint64_t now)
{
	uint64_t progress = perfmon_progress_of(thread_of(watched));

	if (progress == watched->progress)
		return false;
	perfmon_one_shot_disarm(&watched->sampler);
	watched->progress = progress;
	watched->still_since = now;
	watched->is_sighted = false;
	watched->samples = 0;
	watched->due = UINT64_MAX;
	return true;
}

static bool has_napped(const struct watched *watched, uint64_t now)
{
	return watched->napped_at && now < watched->napped_at + perfmon_ticks_in(NAP_MEMORY);
}

/*
 * A sample counts only if the thread has not moved by the time that it is read. Returns whether it
 * will do: one in the kernel may have met a passing interrupt or page fault.
 */
static bool take_sample(struct watched *watched)
{
	struct perfmon_sighting *sighting = latest_sighting(watched);
	struct perfmon_shot shot;

	if (!watched->sampler.is_armed || !perfmon_one_shot_take(&watched->sampler, &shot) ||
	    perfmon_progress_of(thread_of(watched)) != watched->progress)
		return false;
	if (shot.in_kernel && sighting->address && !sighting->in_kernel)
		return false;
	sighting->address = shot.address;
	sighting->in_kernel = shot.in_kernel;
	sighting->syscall = shot.in_syscall ? PERFMON_UNKNOWN_SYSCALL : PERFMON_NO_SYSCALL;
	return shot.address && !shot.in_kernel;
}

/* False if the thread has moved, because the place may then be of what came after the stall. */
static bool begin_sighting(struct watched *watched, uint64_t now)
{
	struct perfmon_thread *thread = thread_of(watched);
	struct perfmon_sighting sighting = { watched->still_since, now,
					     .syscall = PERFMON_UNKNOWN_SYSCALL };

	perfmon_inspect_place(&sighting, thread, watched->probe);
	if (has_moved(watched, now))
		return false;
	watched->is_sighted = true;
	watched->sighting_count++;
	*latest_sighting(watched) = sighting;
	/* Its next burst then takes the slow path, which tells where the stall ended. */
	if (sighting.in_poll_loop)
		PERFMON_STORE(thread->fast.key, 0);
	watched->cpu_nanoseconds = perfmon_nanoseconds(thread->cpu_clock);
	return true;
}

/* Whether it has had its CPU for longer than a stall, and still not moved. */
static bool has_run_in_vain(const struct watched *watched)
{
	uint64_t now = perfmon_nanoseconds(thread_of(watched)->cpu_clock);

	return perfmon_ticks_in((double)(now - watched->cpu_nanoseconds) / 1e9) > patience(watched);
}

static void look_again_later(struct watched *watched, uint64_t now)
{
	const struct perfmon_sighting *sighting = latest_sighting(watched);
	uint64_t pause = PERFMON_MAX(now - watched->still_since, perfmon_ticks_in(SOONEST_REVISIT));

	/* A thread that enters no hook only seems to stand still, and these may go on to such work.
	 */
	bool is_done =
		!PERFMON_LOAD(watched->probe->walks) || sighting->has_returned ||
		(sighting->activity == PERFMON_SLEEPING && thread_of(watched)->tid == getpid());

	perfmon_one_shot_disarm(&watched->sampler);
	watched->samples = 0;
	watched->due =
		is_done ? UINT64_MAX : now + PERFMON_MIN(pause, perfmon_ticks_in(LATEST_REVISIT));
}

/* A stall may both run and sleep, and only its record will tell which mattered. */
static void keep_sighting(struct watched *watched, const struct perfmon_sighting *seen)
{
	enum perfmon_task_state before = latest_sighting(watched)->activity;

	if (seen->activity != before && (before == PERFMON_ON_A_CPU || before == PERFMON_SLEEPING))
		watched->sighting_count++;
	*latest_sighting(watched) = *seen;
}

/* What the thread does at this moment. It is not seen if it is taken to be in another nap. */
static enum perfmon_task_state find_state(struct watched *watched, struct perfmon_sighting *seen,
					  uint64_t now)
{
	if (perfmon_is_on_a_cpu(thread_of(watched)))
		return PERFMON_ON_A_CPU;
	if (seen->rests && has_napped(watched, now))
		return PERFMON_NOT_SEEN;
	enum perfmon_task_state state =
		perfmon_inspect_waiting(seen, thread_of(watched), watched->sampler.page);

	if (state == PERFMON_SLEEPING && seen->rests && perfmon_syscall_waits(seen->syscall))
		watched->napped_at = now;
	return state;
}

static void inspect(struct watched *watched, uint64_t now)
{
	if (!watched->is_sighted && !begin_sighting(watched, now))
		return;
	if (perfmon_rests_between_sends(latest_sighting(watched), watched->probe)) {
		watched->due = UINT64_MAX;
		return;
	}
	if (take_sample(watched) || watched->samples == MOST_SAMPLES) {
		look_again_later(watched, now);
		return;
	}
	struct perfmon_sighting seen = *latest_sighting(watched);
	enum perfmon_task_state state = find_state(watched, &seen, now);
	/* A rival, or the watchdog itself, may have taken the CPU from a thread that hangs. */
	bool is_running = state == PERFMON_ON_A_CPU ||
			  (state == PERFMON_RUNNABLE && has_run_in_vain(watched));

	if (is_running)
		perfmon_inspect_running(&seen, thread_of(watched));
	if (has_moved(watched, now))
		return;
	bool was_armed = watched->sampler.is_armed;

	if (is_running)
		perfmon_one_shot_arm(&watched->sampler);
	seen.was_sampled |= watched->sampler.is_armed;
	keep_sighting(watched, &seen);
	if (state == PERFMON_ON_A_CPU || (watched->sampler.is_armed && !was_armed)) {
		watched->samples++;
		watched->due = perfmon_ticks() + perfmon_ticks_in(SAMPLE_DELAY);
	} else if (state == PERFMON_RUNNABLE) {
		watched->due =
			now + PERFMON_MAX(period, (now - watched->still_since) >> BACKOFF_SHIFT);
	} else {
		look_again_later(watched, now);
	}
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
		if (has_moved(each, now))
			each->moves[each->move_count++ % MOVES] = now;
		else if (!each->is_sighted)
			each->due = each->still_since + patience(each);
	}
}

/* Returns when the next inspection is due. */
static uint64_t inspect_the_late(void)
{
	uint64_t next = UINT64_MAX;

	EACH_WATCHED(each) {
		uint64_t now = perfmon_ticks();

		if (now >= each->due && has_moved(each, now))
			each->moves[each->move_count++ % MOVES] = now;
		if (now >= each->due)
			inspect(each, now);
		next = PERFMON_MIN(next, each->due);
	}
	return next;
}

static void *watch(void *unused)
{
	uint64_t next_look = 0;

	pthread_mutex_lock(&lock);
	while (is_wanted) {
		if (perfmon_ticks() >= next_look) {
			next_look = perfmon_ticks() + period;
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
	period = period ?: perfmon_ticks_in(PERIOD);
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
	problem.code = 0;
	perfmon_inspect_end(true);
	pthread_mutex_unlock(&lock);
}

void perfmon_watchdog_add(size_t record, const struct perfmon_probe *probe)
{
	struct perfmon_event_target target = { perfmon_threads[record].tid, -1 };
	struct perfmon_one_shot sampler = { 0 };
	struct perfmon_error err;

	if (all[record].probe)
		return;
	int rc = perfmon_one_shot_open(&sampler, target, &err);

	if (rc && rc != -ESRCH)
		problem = err;
	pthread_mutex_lock(&lock);
	all[record] =
		(struct watched){ probe, sampler, perfmon_progress_of(&perfmon_threads[record]),
				  perfmon_ticks(), UINT64_MAX };
	record_count = PERFMON_MAX(record_count, record + 1);
	pthread_mutex_unlock(&lock);
}

void perfmon_watchdog_remove(size_t record)
{
	if (!all[record].probe)
		return;
	pthread_mutex_lock(&lock);
	all[record].probe = NULL;
	pthread_mutex_unlock(&lock);
	perfmon_one_shot_close(&all[record].sampler);
}

void perfmon_watchdog_set_pace(uint64_t threshold, bool slow)
{
	pthread_mutex_lock(&lock);
	stall_threshold = threshold;
	period = perfmon_ticks_in(slow ? SLOW_PERIOD : PERIOD);
	pthread_mutex_unlock(&lock);
}

const struct perfmon_error *perfmon_watchdog_problem(void)
{
	return &problem;
}

static int worth_of(const struct perfmon_sighting *sighting, enum perfmon_task_state wanted)
{
	return 2 * (sighting->activity == wanted) + !!sighting->address;
}

struct perfmon_sighting perfmon_watchdog_sighting(size_t record, uint64_t start, uint64_t end,
						  enum perfmon_task_state wanted)
{
	struct perfmon_sighting found = { .syscall = PERFMON_UNKNOWN_SYSCALL };

	pthread_mutex_lock(&lock);
	for (const struct perfmon_sighting *each = all[record].sightings;
	     each < all[record].sightings + SIGHTINGS; each++)
		if (each->at > start && each->at < end &&
		    worth_of(each, wanted) >= worth_of(&found, wanted))
			found = *each;
	pthread_mutex_unlock(&lock);
	return found;
}

bool perfmon_watchdog_saw_progress(size_t record, uint64_t start, uint64_t end)
{
	uint64_t first = end, last = start;

	pthread_mutex_lock(&lock);
	for (const uint64_t *move = all[record].moves; move < all[record].moves + MOVES; move++) {
		if (*move <= start || *move >= end)
			continue;
		first = PERFMON_MIN(first, *move);
		last = PERFMON_MAX(last, *move);
	}
	pthread_mutex_unlock(&lock);
	return last > first && 3 * (last - first) > end - start;
}

bool perfmon_watchdog_saw_naps(size_t record, uint64_t at)
{
	pthread_mutex_lock(&lock);
	bool saw = has_napped(&all[record], at);

	pthread_mutex_unlock(&lock);
	return saw;
}

struct perfmon_sighting perfmon_watchdog_present(size_t record)
{
	struct perfmon_sighting found = { 0 };
	struct watched *watched = &all[record];

	pthread_mutex_lock(&lock);
	if (watched->probe && !has_moved(watched, perfmon_ticks()) && watched->is_sighted)
		found = *latest_sighting(watched);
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
	record_count = 0;
	perfmon_inspect_end(false);
}
