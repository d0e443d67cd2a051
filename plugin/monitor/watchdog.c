#include "base/system.h"
#include "monitor/inspect.h"

#include <unistd.h>

static const double PERIOD = 0.001, SLOW_PERIOD = 0.01;
/* Most workers move within this time, which spares a second wake-up. */
static const double GLANCE = 3e-6;
static const double SAMPLE_DELAY = 50e-6;
/* A thread that was seen to nap is not asked for its system call again for this long. */
static const double NAP_MEMORY = 0.1;

enum {
	SIGHTINGS = 16,
	MOVES = 32,
	/* For one standstill, until one gives an address. */
	MOST_INSPECTIONS = 4
};

static struct watched {
	const struct perfmon_probe *probe; /* NULL unless the thread is watched */
	struct perfmon_one_shot sampler;
	uint64_t progress, still_since, due; /* of its next inspection */
	unsigned inspections;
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
	watched->inspections = 0;
	watched->due = UINT64_MAX;
	return true;
}

static bool has_napped(const struct watched *watched, uint64_t now)
{
	return watched->napped_at && now < watched->napped_at + perfmon_ticks_in(NAP_MEMORY);
}

/* A sample counts only if the thread has not moved by the time that it is read. */
static void take_sample(struct watched *watched)
{
	struct perfmon_sighting *sighting = latest_sighting(watched);
	struct perfmon_shot shot;

	if (!perfmon_one_shot_take(&watched->sampler, &shot) ||
	    perfmon_progress_of(thread_of(watched)) != watched->progress)
		return;
	sighting->address = shot.address;
	sighting->in_kernel = shot.in_kernel;
	sighting->syscall = shot.in_syscall ? PERFMON_UNKNOWN_SYSCALL : PERFMON_NO_SYSCALL;
}

static void begin_sighting(struct watched *watched, uint64_t now)
{
	struct perfmon_thread *thread = thread_of(watched);

	watched->sighting_count++;
	*latest_sighting(watched) = (struct perfmon_sighting){ watched->still_since, now,
							       .syscall = PERFMON_UNKNOWN_SYSCALL };
	perfmon_inspect_place(latest_sighting(watched), thread, watched->probe);
	/* Its next burst then takes the slow path, which tells where the stall ended. */
	if (latest_sighting(watched)->in_poll_loop)
		PERFMON_STORE(thread->fast.key, 0);
}

static void inspect(struct watched *watched, uint64_t now)
{
	const struct perfmon_thread *thread = thread_of(watched);

	if (!watched->inspections++)
		begin_sighting(watched, now);
	struct perfmon_sighting *sighting = latest_sighting(watched), seen;

	if (watched->sampler.is_armed)
		take_sample(watched);
	/* One sample may meet a passing interrupt or page fault, so a second is tried. */
	if ((sighting->address && !sighting->in_kernel) ||
	    watched->inspections > MOST_INSPECTIONS) {
		perfmon_one_shot_disarm(&watched->sampler);
		watched->due = UINT64_MAX;
		return;
	}
	seen = *sighting;
	bool is_on_a_cpu = perfmon_is_on_a_cpu(thread);

	if (is_on_a_cpu) {
		perfmon_inspect_running(&seen, thread);
	} else if (!seen.rests || !has_napped(watched, now)) {
		perfmon_inspect_waiting(&seen, thread, watched->sampler.page);
		if (seen.rests && perfmon_syscall_waits(seen.syscall))
			watched->napped_at = now;
	}
	if (has_moved(watched, now))
		return;
	*sighting = seen;
	if (is_on_a_cpu && watched->inspections < MOST_INSPECTIONS) {
		perfmon_one_shot_arm(&watched->sampler);
		sighting->was_sampled |= watched->sampler.is_armed;
	}
	if (is_on_a_cpu)
		watched->due = perfmon_ticks() + perfmon_ticks_in(SAMPLE_DELAY);
	else
		watched->due = now + (seen.activity ? period : perfmon_ticks_in(NAP_MEMORY));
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
		else if (!each->inspections)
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

struct perfmon_sighting perfmon_watchdog_sighting(size_t record, uint64_t start, uint64_t end)
{
	struct perfmon_sighting found = { .syscall = PERFMON_UNKNOWN_SYSCALL };

	pthread_mutex_lock(&lock);
	for (const struct perfmon_sighting *each = all[record].sightings;
	     each < all[record].sightings + SIGHTINGS; each++)
		if (each->at > start && each->at < end && (!found.address || each->address))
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
	if (watched->probe && !has_moved(watched, perfmon_ticks()) && watched->inspections)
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
