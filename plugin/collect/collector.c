/* The subscriptions, and the targets that they need as threads come and go. */
#include "collect/internal.h"

#include "base/system.h"
#include "pmu/simulator.h"
#include "watchdog/watchdog.h"

#include <math.h>
#include <stdlib.h>

enum {
	MOST_SPARES = 64,
	/* While probes are small, this much is kept in spares for threads that come in bursts. */
	SPARE_BYTES = 512 << 10,
	MOST_ENDED_THREADS = 4 * PERFMON_MAX_THREADS
};

static const double TICK_SECONDS = 0.01, SIMULATED_TICK_SECONDS = 0.1;

static struct {
	struct perfmon_subscription *subscriptions;
	bool ready, profiling;
	struct perfmon_timing_needs needs;
	bool may_read_usage;
	unsigned dispatch_calibrated_for; /* a hook mode */
	double dispatch_ticks;
	double next_tick;
} collector;

#define EACH_SUBSCRIPTION(each)                                                                    \
	for (struct perfmon_subscription * (each) = collector.subscriptions; (each);               \
	     (each) = (each)->next)

static bool needs_probes(const struct perfmon_subscription *subscription)
{
	return subscription->plan->type != PERFMON_TYPE_SYSTEM;
}

unsigned perfmon_collect_hook_mode(void)
{
	unsigned mode = collector.profiling ? PERFMON_HOOK_PROBE | PERFMON_HOOK_PROFILE : 0;

	EACH_SUBSCRIPTION(each) {
		mode |= needs_probes(each) ? PERFMON_HOOK_PROBE : 0;
		mode |= each->stall_threshold ? PERFMON_HOOK_MONITOR : 0;
	}
	return mode;
}

static void note_problem(struct perfmon_subscription *subscription,
			 const struct perfmon_error *problem)
{
	for (size_t i = 0; i < subscription->problem_count; i++)
		if (!strcmp(subscription->problems[i].text, problem->text))
			return;
	if (subscription->problem_count < PERFMON_MOST_PROBLEMS && problem->code != -ESRCH)
		subscription->problems[subscription->problem_count++] = *problem;
}

static void apply_settings(struct perfmon_target *target)
{
	bool may_read_usage =
		collector.may_read_usage && !target->is_spare && !target->thread->is_sandboxed;

	perfmon_target_set_limits(target, collector.needs.stall_threshold);
	PERFMON_STORE(target->tracker->settings.may_read_usage, may_read_usage);
	PERFMON_RELEASE(target->probe.clock_rate.word, collector.needs.clock_rate.word);
	perfmon_groups_apply(target);
	perfmon_slices_apply(collector.subscriptions, target);
	perfmon_target_next_generation(target);
}

/* Each stage's next call then finds the new settings, and a new run has a sample of it. */
static void want_all_stages(struct perfmon_target *target)
{
	size_t stages = PERFMON_ACQUIRE(target->tracker->stage_count);

	for (size_t stage = PERFMON_FIRST_NODE; stage < stages; stage++)
		perfmon_target_want(target, stage, 1);
}

static void drain(size_t record)
{
	if (perfmon_live_target(record) && collector.needs.clock_rate.word)
		perfmon_target_drain(collector.subscriptions, perfmon_live_target(record), false);
}

static void drain_all(void)
{
	for (size_t record = 0; record < PERFMON_MAX_THREADS; record++)
		drain(record);
}

/* Brings rates and calibrations in line with the subscriptions. Without `err`, it does its best. */
static int configure(struct perfmon_error *err)
{
	struct perfmon_conditions conditions = { perfmon_collect_hook_mode() };
	union perfmon_rate clock_rate = { 0 };
	uint64_t stall_threshold = 0;
	struct perfmon_error ignored;
	bool by_node = false;

	EACH_SUBSCRIPTION(each) {
		clock_rate = perfmon_denser_rate(clock_rate, each->plan->clock_rate);
		by_node |= each->plan->type == PERFMON_TYPE_NODE;
		if (each->stall_threshold &&
		    (!stall_threshold || each->stall_threshold < stall_threshold))
			stall_threshold = each->stall_threshold;
	}
	conditions.timing = clock_rate.word;
	perfmon_simulator_switch(by_node || collector.profiling);
	int rc = perfmon_groups_configure(collector.subscriptions, conditions, err ?: &ignored);

	if (!rc && conditions.timing && collector.dispatch_calibrated_for != conditions.hook_mode)
		rc = perfmon_calibrate_dispatch(conditions.hook_mode, &collector.dispatch_ticks,
						err ?: &ignored);
	if (rc && err)
		return rc;
	collector.dispatch_calibrated_for = conditions.timing && !rc ? conditions.hook_mode : 0;
	collector.needs.clock_rate = clock_rate;
	collector.needs.stall_threshold = stall_threshold;
	collector.may_read_usage = stall_threshold && !perfmon_seccomp_kills(PERFMON_GETRUSAGE);
	perfmon_slices_restart();
	for (size_t record = 0; record < PERFMON_MAX_THREADS; record++)
		if (perfmon_targets[record])
			apply_settings(perfmon_targets[record]);
	return perfmon_follow_watchdog(collector.needs, err);
}

/* The probe counts and times from the moment that it is published. */
static int add_target(size_t record, bool timing, struct perfmon_error *err)
{
	struct perfmon_target *target =
		perfmon_target_create(&perfmon_threads[record], perfmon_tracker_get(record));

	if (!target || !perfmon_target_grow(target, perfmon_target_rows(target), timing)) {
		perfmon_target_destroy(target);
		return perfmon_fail_memory(err);
	}
	target->is_spare = !perfmon_thread_name(record);
	apply_settings(target);
	perfmon_targets[record] = target;
	PERFMON_RELEASE(target->thread->probe, &target->probe);
	want_all_stages(target);
	return 0;
}

/* Gives a known thread a target, unless it has one. */
static int adopt_thread(size_t record, bool timing, struct perfmon_error *err)
{
	if (perfmon_targets[record] && !perfmon_targets[record]->is_spare)
		return 0;
	int rc = perfmon_targets[record] ? 0 : add_target(record, timing, err);

	if (rc)
		return rc;
	struct perfmon_target *target = perfmon_targets[record];

	target->core = perfmon_cpu_core_of(target->thread->tid, &target->core_problem);
	perfmon_cpu_time_start(target);
	target->is_spare = false;
	return 0;
}

static int open_counters(struct perfmon_subscription *subscription, size_t record,
			 struct perfmon_error *err)
{
	struct perfmon_target *target = perfmon_targets[record];
	int rc;

	if (subscription->plan->needs_pmu && target->core < 0)
		rc = perfmon_fail(err, target->core, "%s", target->core_problem.text);
	else if (subscription->plan->type == PERFMON_TYPE_NODE)
		rc = perfmon_groups_open(subscription, target, err);
	else
		rc = perfmon_units_open_thread(subscription, record,
					       perfmon_target_core(target, subscription), err);
	if (rc) {
		perfmon_error_prefix(err, "%s: ", perfmon_thread_name(record)->name);
		note_problem(subscription, err);
	}
	return rc;
}

void perfmon_collect_thread_started(size_t record)
{
	struct perfmon_error problem;

	if (collector.profiling)
		adopt_thread(record, collector.needs.clock_rate.word, &problem);
	EACH_SUBSCRIPTION(each) {
		if (!needs_probes(each))
			continue;
		if (adopt_thread(record, collector.needs.clock_rate.word, &problem))
			note_problem(each, &problem);
		else
			open_counters(each, record, &problem);
	}
	if (perfmon_targets[record])
		apply_settings(perfmon_targets[record]);
	perfmon_follow_watchdog(collector.needs, NULL);
}

/* A thread that comes back under the same name continues its rows. */
void perfmon_collect_thread_exited(size_t record)
{
	struct perfmon_error problem;

	drain(record);
	perfmon_watchdog_remove(record);
	EACH_SUBSCRIPTION(each) {
		struct perfmon_snapshot *ended = &each->ended;
		size_t known_names = ended->view_count;

		if (needs_probes(each) && !perfmon_copy_thread(each, record, true, ended)) {
			perfmon_fail_memory(&problem);
			note_problem(each, &problem);
		}
		/* Dropping a thread from before the run would leave it in the baseline alone. */
		if (ended->view_count > PERFMON_MAX(known_names, (size_t)MOST_ENDED_THREADS) &&
		    perfmon_threads[record].registered.ticks > each->started_ticks) {
			perfmon_view_free(&ended->views[--ended->view_count]);
			perfmon_fail(&problem, -E2BIG,
				     "threads with more than %d different names have ended; start "
				     "a new run",
				     MOST_ENDED_THREADS);
			note_problem(each, &problem);
		}
		perfmon_unit_free(each->threads[record]);
		each->threads[record] = NULL;
	}
	PERFMON_STORE(perfmon_threads[record].probe, NULL);
	perfmon_target_destroy(perfmon_targets[record]);
	perfmon_targets[record] = NULL;
	perfmon_tracker_clear(record);
}

/* One for each graph that no known thread accounts for, so that new workers miss no batch. */
static void add_spares(void)
{
	size_t probe_bytes = sizeof(struct perfmon_target) + sizeof(struct perfmon_tracker) +
			     (perfmon_preallocated_rows() + PERFMON_CHUNK_ROWS) *
				     sizeof(struct perfmon_time_row);
	int spares = perfmon_graph_count() + 2, fewest = 1 + (int)(SPARE_BYTES / probe_bytes);

	for (size_t record = 0; record < PERFMON_MAX_THREADS; record++)
		spares -= perfmon_thread_name(record) != NULL;
	spares = PERFMON_MIN(PERFMON_MAX(spares, fewest), MOST_SPARES);
	for (size_t record = 0; record < PERFMON_MAX_THREADS && spares; record++) {
		if (PERFMON_ACQUIRE(perfmon_threads[record].state) != PERFMON_FREE)
			continue;
		if (!perfmon_targets[record] &&
		    add_target(record, collector.needs.clock_rate.word, NULL))
			return;
		spares--;
	}
}

/*
 * A maximum cannot be subtracted, so each new run clears them all. The other runs first keep theirs
 * among their ended threads: adding a snapshot and subtracting it again leaves only the maxima.
 */
static int restart_maxima(const struct perfmon_subscription *newcomer, struct perfmon_error *err)
{
	bool kept = true;

	/* An overrun that is still in a worker's ring is from before the newcomer. */
	drain_all();
	EACH_SUBSCRIPTION(each) {
		struct perfmon_snapshot live = { 0 }, maxima = { 0 };

		if (each == newcomer || !each->plan->clock_rate.word)
			continue;
		for (size_t record = 0; kept && record < PERFMON_MAX_THREADS; record++)
			kept = perfmon_copy_thread(each, record, false, &live);
		kept = kept && perfmon_snapshot_add(&maxima, &live, 1, false) &&
		       perfmon_snapshot_add(&maxima, &live, -1, false) &&
		       perfmon_snapshot_add(&each->ended, &maxima, 1, false);
		perfmon_snapshot_free(&live);
		perfmon_snapshot_free(&maxima);
	}
	for (size_t record = 0; kept && record < PERFMON_MAX_THREADS; record++) {
		struct perfmon_target *target = perfmon_targets[record];

		if (!target)
			continue;
		PERFMON_ADD(target->tracker->settings.maxima_epoch, 1);
		for (size_t stage = 0; stage < target->stage_count; stage++)
			target->notes[stage].longest = 0;
	}
	return kept ? 0 : perfmon_fail_memory(err);
}

static int join_threads(struct perfmon_subscription *subscription, struct perfmon_error *err)
{
	bool timing = subscription->plan->clock_rate.word;
	int rc = perfmon_targets_grow(timing, err);

	if (!rc && timing)
		rc = restart_maxima(subscription, err);
	if (!rc && subscription->plan->type == PERFMON_TYPE_NODE)
		rc = perfmon_groups_get(subscription, err);
	for (size_t record = 0; record < PERFMON_MAX_THREADS && !rc; record++) {
		if (!perfmon_thread_name(record))
			continue;
		rc = adopt_thread(record, timing || collector.needs.clock_rate.word, err);
		if (!rc)
			rc = open_counters(subscription, record, err);
		/* A thread that is unpinned, or has just exited, is no reason to leave out the
		 * others. */
		if (rc == -EXDEV || rc == -ESRCH)
			rc = 0;
	}
	return rc;
}

int perfmon_collect_subscribe(struct perfmon_subscription *subscription, struct perfmon_error *err)
{
	int rc;

	if (!collector.ready)
		perfmon_teams_init();
	collector.ready = true;
	subscription->started_ticks = perfmon_ticks();
	subscription->next = collector.subscriptions;
	collector.subscriptions = subscription;
	if (needs_probes(subscription))
		rc = join_threads(subscription, err);
	else
		rc = perfmon_units_open_system(subscription, err);
	if (!rc && !needs_probes(subscription) && !perfmon_teams_add(subscription))
		rc = perfmon_fail_memory(err);
	if (!rc)
		rc = configure(err);
	/* Once only, or a reader that joins would change the time that this run has already had. */
	subscription->plan->dispatch_ticks = collector.dispatch_ticks;
	for (size_t record = 0; !rc && record < PERFMON_MAX_THREADS; record++)
		if (perfmon_targets[record])
			want_all_stages(perfmon_targets[record]);
	if (rc)
		perfmon_collect_unsubscribe(subscription);
	return rc;
}

void perfmon_collect_follow_plan(struct perfmon_subscription *subscription)
{
	struct perfmon_error problem;

	if (perfmon_groups_get(subscription, &problem))
		note_problem(subscription, &problem);
	for (size_t record = 0; record < PERFMON_MAX_THREADS; record++)
		if (perfmon_thread_name(record) && perfmon_targets[record])
			open_counters(subscription, record, &problem);
	/* Counts that are not calibrated would be wrong, so those bundles then get no turn. */
	if (configure(&problem)) {
		note_problem(subscription, &problem);
		subscription->plan->counting = 0;
		configure(NULL);
	}
}

static void retire_unused_targets(void)
{
	for (size_t record = 0; record < PERFMON_MAX_THREADS && !perfmon_collect_hook_mode();
	     record++) {
		if (perfmon_targets[record])
			perfmon_target_retire(perfmon_targets[record]);
		perfmon_targets[record] = NULL;
	}
}

void perfmon_collect_unsubscribe(struct perfmon_subscription *subscription)
{
	struct perfmon_subscription **link = &collector.subscriptions;

	while (*link != subscription)
		link = &(*link)->next;
	*link = subscription->next;
	perfmon_teams_remove(subscription);
	perfmon_groups_put(subscription);
	while (subscription->unit_count)
		perfmon_unit_free(subscription->units[--subscription->unit_count]);
	free(subscription->units);
	perfmon_snapshot_free(&subscription->ended);
	for (size_t record = 0; record < PERFMON_MAX_THREADS; record++)
		perfmon_unit_free(subscription->threads[record]);
	retire_unused_targets();
	configure(NULL);
}

int perfmon_collect_snapshot(struct perfmon_subscription *subscription, bool histograms,
			     struct perfmon_snapshot *snapshot, struct perfmon_error *err)
{
	bool copied = true;

	if (needs_probes(subscription))
		drain_all();
	*snapshot = (struct perfmon_snapshot){ .seconds = perfmon_seconds(),
					       .lost_hooks = perfmon_hooks_lost() };
	memcpy(snapshot->lent_slices, subscription->lent_slices, sizeof(snapshot->lent_slices));
	for (size_t record = 0; needs_probes(subscription) && record <= PERFMON_MAX_THREADS;
	     record++) {
		snapshot->missed_batches += PERFMON_LOAD(perfmon_threads[record].missed_batches);
		if (copied && record < PERFMON_MAX_THREADS)
			copied = perfmon_copy_thread(subscription, record, histograms, snapshot);
	}
	for (size_t i = 0; copied && i < subscription->unit_count; i++) {
		struct perfmon_view view;

		copied = perfmon_unit_copy(subscription->units[i], &view) &&
			 perfmon_snapshot_take_view(snapshot, &view);
	}
	if (copied)
		copied = perfmon_teams_copy(subscription, snapshot);
	if (copied)
		copied = perfmon_snapshot_add(snapshot, &subscription->ended, 1, histograms);
	return copied ? 0 : perfmon_fail_memory(err);
}

int perfmon_collect_set_profiling(bool on, struct perfmon_error *err)
{
	int rc = 0;

	collector.profiling = on;
	for (size_t record = 0; on && !rc && record < PERFMON_MAX_THREADS; record++)
		if (perfmon_thread_name(record))
			rc = adopt_thread(record, collector.needs.clock_rate.word, err);
	retire_unused_targets();
	configure(NULL);
	return rc;
}

int perfmon_collect_make_room(struct perfmon_error *err)
{
	return perfmon_targets_grow(false, err);
}

int perfmon_collect_add_teams(struct perfmon_error *err)
{
	EACH_SUBSCRIPTION(each)
		if (!needs_probes(each) && !perfmon_teams_add(each))
			return perfmon_fail_memory(err);
	return 0;
}

/* Callgrind has one cache for all threads, so each tick of ours evicts the workers' lines. */
double perfmon_tick_seconds(void)
{
	return perfmon_simulating() ? SIMULATED_TICK_SECONDS : TICK_SECONDS;
}

double perfmon_collect_tick(double now)
{
	if (!(perfmon_collect_hook_mode() & PERFMON_HOOK_PROBE))
		return INFINITY;
	add_spares();
	if (now >= collector.next_tick) {
		collector.next_tick = now + perfmon_tick_seconds();
		perfmon_targets_tick(collector.subscriptions, collector.needs);
	}
	return fmin(collector.next_tick, perfmon_slices_tick(collector.subscriptions, now));
}

/* The parent's counters have no pages here, so nothing is closed. */
void perfmon_collect_forget(void)
{
	memset(&collector, 0, sizeof(collector));
	memset(perfmon_targets, 0, sizeof(perfmon_targets));
	perfmon_trackers_forget();
	perfmon_watchdog_forget();
	perfmon_groups_forget();
	perfmon_teams_init();
}
