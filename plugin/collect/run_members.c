/* Who takes part in a run: threads as they come and go, or CPUs and uncore units. */
#include "base/clock.h"
#include "engine/engine.h"
#include "run/run.h"

#include <stdio.h>
#include <stdlib.h>

enum {
	MOST_SPARES = 64,
	MOST_MEMBERS = 4 * PERFMON_MAX_THREADS
};

static struct perfmon_target *add_member(struct perfmon_run *run, enum perfmon_row_kind kind,
					 struct perfmon_error *err)
{
	struct perfmon_target *member = calloc(1, sizeof(*member));
	struct perfmon_target **place =
		member ? PERFMON_APPEND(run->members, run->member_count) : NULL;

	if (!place) {
		free(member);
		perfmon_fail_memory(err);
		return NULL;
	}
	member->kind = kind;
	member->tallies.row_words = PERFMON_SLOT_WORDS + run->layout.words;
	return *place = member;
}

static void remove_member(struct perfmon_run *run, struct perfmon_target *member)
{
	size_t at = 0;

	while (run->members[at] != member)
		at++;
	for (run->member_count--; at < run->member_count; at++)
		run->members[at] = run->members[at + 1];
	perfmon_target_free(member);
}

/* A probe that counts calls and packets at once, for a thread that may not even exist yet. */
static int add_probe(struct perfmon_run *run, struct perfmon_thread *thread,
		     struct perfmon_error *err)
{
	bool by_node = run->type == PERFMON_TYPE_NODE;

	if (run->member_count == MOST_MEMBERS)
		return perfmon_fail(
			err, -E2BIG,
			"more than %d differently named threads in one run; start a new one",
			MOST_MEMBERS);
	struct perfmon_target *member =
		add_member(run, by_node ? PERFMON_ROW_NODE : PERFMON_ROW_THREAD, err);

	if (!member)
		return err->code;
	member->thread = thread;
	member->probe = perfmon_probe_make(
		by_node ? run->layout : (struct perfmon_layout_of_slots){ .replicates = 1 },
		run->every, run->budget, err);
	if (!member->probe || perfmon_probe_grow(member->probe, perfmon_node_count(), err)) {
		remove_member(run, member);
		return err->code;
	}
	run->member_of[thread - perfmon_threads] = member;
	return 0;
}

static bool needs_the_pmu(const struct perfmon_run *run)
{
	for (const struct perfmon_plan *plan = run->plans; plan < run->plans + run->plan_count;
	     plan++)
		for (size_t i = 0; i < plan->group_count; i++)
			if (plan->groups[i].spec.events[0]->class == PERFMON_EVENT_HARDWARE)
				return true;
	return false;
}

/* Names a member after its thread, and opens its counters. */
static int adopt(struct perfmon_run *run, struct perfmon_target *member)
{
	struct perfmon_error *err = &member->problem;
	pid_t tid = member->thread->tid;
	int core = needs_the_pmu(run) ? perfmon_cpu_core_of(tid, err) : 0, rc = core;

	member->index = perfmon_engine_name_thread(member->thread, member->name);
	member->plan = &run->plans[PERFMON_MAX(core, 0)];
	member->started = perfmon_seconds();
	if (core >= 0 && run->type == PERFMON_TYPE_NODE)
		rc = perfmon_probe_open(member->probe, member->plan->groups,
					member->plan->group_count, tid, err);
	else if (core >= 0)
		rc = perfmon_target_open_timed(member, (struct perfmon_event_target){ tid, -1 },
					       NULL, err);
	perfmon_probe_turn_to(member->probe, run->turn);
	if (rc)
		perfmon_error_prefix(err, "%s: ", member->name);
	return rc;
}

static int add_unit(void *context, const struct perfmon_unit *unit, struct perfmon_error *err)
{
	struct perfmon_run *run = context;
	const char *label = run->plans[0].bundles[0].compiled->bundle->unit_label;
	char name[PERFMON_NAME_SIZE];

	if (label && run->plans[0].bundle_count == 1)
		snprintf(name, sizeof(name), "%.32s%u/%u", label, unit->socket, unit->instance);
	else
		snprintf(name, sizeof(name), "%.32s:%u/%u", unit->family, unit->socket,
			 unit->instance);
	for (size_t i = 0; i < run->member_count; i++)
		if (!strcmp(run->members[i]->name, name))
			return 0;
	struct perfmon_target *member = add_member(run, PERFMON_ROW_UNIT, err);

	if (!member)
		return err->code;
	memcpy(member->name, name, sizeof(name));
	member->plan = run->plans;
	return perfmon_target_open_timed(member, (struct perfmon_event_target){ -1, unit->cpu },
					 unit, err);
}

static int add_cpus(struct perfmon_run *run, struct perfmon_error *err)
{
	cpu_set_t online;
	int rc = 0;

	if (!perfmon_sysfs_online_cpus(&online))
		return perfmon_fail(err, -ENOENT, "cannot list the CPUs; mount sysfs on %s",
				    perfmon_sysfs());
	for (int cpu = 0; cpu < CPU_SETSIZE && !rc; cpu++) {
		if (!CPU_ISSET(cpu, &online))
			continue;
		struct perfmon_target *member = add_member(run, PERFMON_ROW_UNIT, err);

		if (!member)
			return err->code;
		snprintf(member->name, sizeof(member->name), "cpu%d", cpu);
		member->plan = &run->plans[perfmon_cpu_core_at(cpu)];
		rc = perfmon_target_open_timed(member, (struct perfmon_event_target){ -1, cpu },
					       NULL, err);
	}
	return rc;
}

static int gather_system(struct perfmon_run *run, struct perfmon_error *err)
{
	bool counts_cores = false;
	int rc = 0;

	for (size_t i = 0; i < run->plans[0].group_count && !rc; i++) {
		const struct perfmon_event *event = run->plans[0].groups[i].spec.events[0];

		if (event->class == PERFMON_EVENT_UNCORE)
			rc = perfmon_uncore_units(event, add_unit, run, err);
		else
			counts_cores = true;
	}
	return rc ?: counts_cores || !run->member_count ? add_cpus(run, err) : 0;
}

int perfmon_run_gather(struct perfmon_run *run, struct perfmon_error *err)
{
	if (run->type == PERFMON_TYPE_SYSTEM)
		return gather_system(run, err);
	for (size_t i = 0; i < PERFMON_MAX_THREADS; i++) {
		if (PERFMON_ACQUIRE(perfmon_threads[i].state) != PERFMON_LIVE)
			continue;
		if (add_probe(run, &perfmon_threads[i], err))
			return err->code;
		int rc = adopt(run, run->member_of[i]);

		/* A thread that is unpinned, or just exited, is no reason to leave out the others.
		 */
		if (rc && rc != -EXDEV && rc != -ESRCH)
			return perfmon_fail(err, rc, "%s", run->member_of[i]->problem.text);
	}
	return 0;
}

/* A thread that comes back under the same name continues its rows. */
static void end_thread(struct perfmon_run *run, struct perfmon_target *member)
{
	run->member_of[member->thread - perfmon_threads] = NULL;
	perfmon_target_end(member);
	for (size_t i = 0; i < run->member_count; i++) {
		struct perfmon_target *earlier = run->members[i];

		if (earlier != member && !earlier->thread && earlier->plan == member->plan &&
		    !strcmp(earlier->name, member->name) && perfmon_target_merge(earlier, member)) {
			remove_member(run, member);
			return;
		}
	}
}

void perfmon_run_follow_threads(struct perfmon_run *run)
{
	/* One for each graph that no known worker accounts for, and one more. */
	int spares = perfmon_engine.graphs + 2;

	if (run->type == PERFMON_TYPE_SYSTEM)
		return;
	for (size_t i = 0; i < PERFMON_MAX_THREADS; i++)
		spares -= PERFMON_LOAD(perfmon_threads[i].state) == PERFMON_LIVE;
	spares = PERFMON_MIN(PERFMON_MAX(spares, 1), MOST_SPARES);
	for (size_t i = 0; i < PERFMON_MAX_THREADS; i++) {
		struct perfmon_thread *thread = &perfmon_threads[i];
		enum perfmon_thread_state state = PERFMON_ACQUIRE(thread->state);
		bool is_new = !run->member_of[i] &&
			      (state == PERFMON_LIVE || (state == PERFMON_FREE && spares > 0));

		spares -= state == PERFMON_FREE;
		if (is_new && add_probe(run, thread, &run->join_problem))
			continue;
		struct perfmon_target *member = run->member_of[i];

		if (member && !member->plan && state >= PERFMON_LIVE)
			adopt(run, member);
		if (is_new)
			perfmon_probe_publish(member->probe, thread, run->borrows);
		if (member && state == PERFMON_EXITED)
			end_thread(run, member);
	}
}

int perfmon_run_publish(struct perfmon_run *run, struct perfmon_error *err)
{
	for (size_t i = 0; i < run->member_count; i++)
		if (run->members[i]->probe &&
		    perfmon_probe_grow(run->members[i]->probe, perfmon_node_count(), err))
			return err->code;
	run->started = perfmon_seconds();
	for (size_t i = 0; i < run->member_count; i++) {
		struct perfmon_target *member = run->members[i];

		member->started = run->started;
		if (member->probe)
			perfmon_probe_publish(member->probe, member->thread, run->borrows);
	}
	perfmon_run_follow_threads(run);
	return 0;
}
