#include "watchdog/watched.h"

#include <unistd.h>

static const double SAMPLE_DELAY = 50e-6;
/* A thread seen to sleep when idle is not asked for its system call again for this long. */
static const double IDLE_SLEEP_MEMORY = 0.1;
/* A standstill that lasts is looked at again each time that its age has doubled, within these. */
static const double SOONEST_REVISIT = 0.05, LATEST_REVISIT = 5;

enum {
	/* In a row, until one is outside the kernel. */
	MOST_SAMPLES = 3,
	/* A thread that waits for a CPU is looked at each period, or this part of its wait. */
	BACKOFF_SHIFT = 3
};

/* A number that changes with every call. */
static uint64_t progress_of(const struct perfmon_tracker *tracker)
{
	return PERFMON_LOAD(tracker->walks) << 32 ^ PERFMON_LOAD(tracker->spent) ^
	       (uint64_t)PERFMON_LOAD(tracker->place.inner) << 48;
}

/* A healthy worker reads its clock sooner. Half a threshold leaves time to sample a short stall. */
uint64_t perfmon_timeout(const struct perfmon_watched *watched)
{
	const struct perfmon_tracker_settings *settings = &watched->tracker->settings;
	uint64_t healthy = 2 * PERFMON_LOAD(settings->margin);

	return PERFMON_MAX(healthy, watched->pace->stall_threshold / 2) +
	       PERFMON_LOAD(settings->slowest) * 3 / 2;
}

uint64_t perfmon_late_at(const struct perfmon_watched *watched)
{
	return PERFMON_LOAD(watched->tracker->checked_at) + perfmon_timeout(watched);
}

bool perfmon_has_moved(struct perfmon_watched *watched, uint64_t now)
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

bool perfmon_has_slept_idle(const struct perfmon_watched *watched, uint64_t now)
{
	return watched->slept_idle_at &&
	       now < watched->slept_idle_at + perfmon_ticks_in(IDLE_SLEEP_MEMORY);
}

/*
 * A sample counts only if the thread has not moved by the time that it is read. Returns whether it
 * will do: one in the kernel may have met a passing interrupt or page fault.
 */
static bool take_sample(struct perfmon_watched *watched)
{
	struct perfmon_observation *observation = perfmon_latest_observation(watched);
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
static bool begin_observation(struct perfmon_watched *watched, uint64_t now)
{
	struct perfmon_observation observation = {
		.since = watched->still_since,
		.at = now,
		.place.word = PERFMON_LOAD(watched->tracker->place.word),
		.syscall = PERFMON_UNKNOWN_SYSCALL,
	};

	if (perfmon_has_moved(watched, now))
		return false;
	watched->is_observed = true;
	watched->observation_count++;
	*perfmon_latest_observation(watched) = observation;
	if (watched->pace->stall_threshold)
		watched->cpu_nanoseconds = perfmon_nanoseconds(watched->thread->cpu_clock);
	return true;
}

/* Whether it has had its CPU for longer than a stall, and still not moved. */
static bool has_run_in_vain(const struct perfmon_watched *watched)
{
	uint64_t now = perfmon_nanoseconds(watched->thread->cpu_clock);

	return perfmon_ticks_in((double)(now - watched->cpu_nanoseconds) / 1e9) >
	       watched->pace->stall_threshold + perfmon_timeout(watched);
}

static void look_again_later(struct perfmon_watched *watched, uint64_t now)
{
	const struct perfmon_observation *observation = perfmon_latest_observation(watched);
	uint64_t pause = PERFMON_MAX(now - watched->still_since, perfmon_ticks_in(SOONEST_REVISIT));

	/* A thread that enters no hook only seems to stand still, and these may go on to that. */
	bool is_done =
		PERFMON_LOAD(watched->tracker->walks) == watched->first_walk ||
		observation->has_returned ||
		(observation->activity == PERFMON_SLEEPING && watched->thread->tid == getpid());

	perfmon_one_shot_disarm(&watched->sampler);
	watched->samples = 0;
	watched->due =
		is_done ? UINT64_MAX : now + PERFMON_MIN(pause, perfmon_ticks_in(LATEST_REVISIT));
}

/* A stall may both run and sleep, and only its record will tell which mattered. */
static void keep_observation(struct perfmon_watched *watched,
			     const struct perfmon_observation *seen)
{
	enum perfmon_task_state before = perfmon_latest_observation(watched)->activity;

	if (seen->activity != before && (before == PERFMON_ON_A_CPU || before == PERFMON_SLEEPING))
		watched->observation_count++;
	*perfmon_latest_observation(watched) = *seen;
}

/* What the thread does now. It is not seen if it is taken to be in another idle sleep. */
static enum perfmon_task_state find_state(struct perfmon_watched *watched,
					  struct perfmon_observation *seen, uint64_t now)
{
	if (perfmon_is_on_a_cpu(watched->thread))
		return PERFMON_ON_A_CPU;
	if (perfmon_is_idle_at(seen->place) && perfmon_has_slept_idle(watched, now))
		return PERFMON_NOT_SEEN;
	enum perfmon_task_state state =
		perfmon_inspect_waiting(seen, watched->thread, watched->sampler.page);

	if (state == PERFMON_SLEEPING && watched->has_returned)
		seen->has_returned = watched->has_returned(watched->index, seen->read_bytes);
	if (state == PERFMON_SLEEPING && perfmon_is_idle_at(seen->place) &&
	    perfmon_syscall_waits(seen->syscall))
		watched->slept_idle_at = now;
	return state;
}

/* A short stall would be over before the watchdog woke again. */
static bool await_sample(struct perfmon_watched *watched)
{
	uint64_t end = perfmon_ticks() + perfmon_ticks_in(SAMPLE_DELAY);

	while (watched->sampler.is_armed && perfmon_ticks() < end)
		if (take_sample(watched))
			return true;
	return false;
}

/* A thread that only sends has nothing to do between its bursts, however it waits. */
static bool is_between_sends(struct perfmon_watched *watched)
{
	return PERFMON_LOAD(watched->tracker->has_bursts) &&
	       !PERFMON_LOAD(watched->tracker->polls) &&
	       !perfmon_is_in_hook(perfmon_latest_observation(watched)->place);
}

void perfmon_inspect(struct perfmon_watched *watched, uint64_t now)
{
	if (!watched->is_observed && !begin_observation(watched, now))
		return;
	if (!watched->pace->stall_threshold || is_between_sends(watched)) {
		watched->due = UINT64_MAX;
		return;
	}
	if (take_sample(watched) || watched->samples == MOST_SAMPLES) {
		look_again_later(watched, now);
		return;
	}
	struct perfmon_observation seen = *perfmon_latest_observation(watched);
	enum perfmon_task_state state = find_state(watched, &seen, now);
	/* A rival, or the watchdog itself, may have taken the CPU from a thread that hangs. */
	bool is_running = state == PERFMON_ON_A_CPU ||
			  (state == PERFMON_RUNNABLE && has_run_in_vain(watched));
	bool was_armed = watched->sampler.is_armed;

	if (is_running && !perfmon_has_moved(watched, now)) {
		perfmon_one_shot_arm(&watched->sampler);
		perfmon_inspect_running(&seen, watched->thread);
	}
	if (perfmon_has_moved(watched, now) || !watched->is_observed)
		return;
	bool has_armed = watched->sampler.is_armed && !was_armed;

	seen.was_sampled |= watched->sampler.is_armed;
	keep_observation(watched, &seen);
	if (state == PERFMON_RUNNABLE && !has_armed) {
		watched->due = now + PERFMON_MAX(watched->pace->period,
						 (now - watched->still_since) >> BACKOFF_SHIFT);
	} else if (!is_running || (state == PERFMON_ON_A_CPU && await_sample(watched))) {
		look_again_later(watched, now);
	} else {
		watched->samples++;
		watched->due = perfmon_ticks() + perfmon_ticks_in(SAMPLE_DELAY);
	}
}
