#include "collect/team.h"

#include "base/clock.h"
#include "run/run.h"

#include <pthread.h>
#include <stdlib.h>

struct team {
	struct perfmon_target row;
	unsigned inside;
	double span_started;
	struct perfmon_counts *at_start; /* for each group of each unit */
};

/* Held only for a few reads or a copy, never while the control side does anything else. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static const struct perfmon_run *attached;
static struct team *teams;
static size_t team_count;

static struct team *find_team(uint32_t node)
{
	for (size_t i = 0; i < team_count; i++)
		if (teams[i].row.index == node)
			return &teams[i];
	return NULL;
}

static void add_team(const struct perfmon_run *run, size_t node)
{
	struct team team = {
		.row = { .index = (unsigned)node,
			 .kind = PERFMON_ROW_REGION,
			 .plan = run->plans,
			 .tallies.row_words = PERFMON_SLOT_WORDS + run->layout.words },
		.at_start = calloc(run->member_count * run->plans[0].group_count + 1,
				   sizeof(*team.at_start)),
	};
	struct team *added = team.at_start && perfmon_totals_grow(&team.row.tallies, 1)
				     ? PERFMON_APPEND(teams, team_count)
				     : NULL;

	memcpy(team.row.name, perfmon_node(node)->name, sizeof(team.row.name));
	if (added) {
		*added = team;
		return;
	}
	free(team.at_start);
	free(team.row.tallies.words);
}

void perfmon_team_attach(const struct perfmon_run *run)
{
	if (!run || !run->running || run->type != PERFMON_TYPE_SYSTEM)
		return;
	pthread_mutex_lock(&lock);
	for (size_t node = PERFMON_FIRST_NODE; node < perfmon_node_count(); node++)
		if (perfmon_node(node)->team && !find_team((uint32_t)node))
			add_team(run, node);
	PERFMON_STORE(attached, run);
	pthread_mutex_unlock(&lock);
}

void perfmon_team_detach(void)
{
	pthread_mutex_lock(&lock);
	PERFMON_STORE(attached, NULL);
	pthread_mutex_unlock(&lock);
}

void perfmon_team_forget(void)
{
	while (team_count) {
		free(teams[--team_count].at_start);
		free(teams[team_count].row.tallies.words);
	}
	free(teams);
	teams = NULL;
}

bool perfmon_team_each(bool (*visit)(void *context, const struct perfmon_target *member),
		       void *context)
{
	bool going = true;

	pthread_mutex_lock(&lock);
	for (size_t i = 0; i < team_count && going; i++)
		going = teams[i].row.seconds == 0 || visit(context, &teams[i].row);
	pthread_mutex_unlock(&lock);
	return going;
}

static void read_units(struct team *team, bool span_ends)
{
	const struct perfmon_plan *plan = attached->plans;
	struct perfmon_node_stats *tally = perfmon_tally(&team->row.tallies, 0);
	struct perfmon_counts *at_start = team->at_start;

	for (size_t unit = 0; unit < attached->member_count; unit++) {
		const struct perfmon_target *member = attached->members[unit];

		for (size_t i = 0; i < plan->group_count && member->plan == plan; i++, at_start++) {
			const struct perfmon_group *group = &member->timed[i].group;

			if (span_ends)
				perfmon_timed_advance(
					&plan->groups[i], group, at_start,
					perfmon_sums_at(tally, plan->groups[i].sums_at));
			else if (group->count)
				perfmon_group_counts(group, at_start);
		}
	}
}

/* Returns the team with the lock held, or NULL without. */
static struct team *lock_team(uint32_t node)
{
	if (!PERFMON_LOAD(attached))
		return NULL;
	pthread_mutex_lock(&lock);
	struct team *team = attached ? find_team(node) : NULL;

	if (!team)
		pthread_mutex_unlock(&lock);
	return team;
}

void perfmon_team_enter(uint32_t node)
{
	struct team *team = lock_team(node);

	if (!team)
		return;
	if (!team->inside++) {
		read_units(team, false);
		team->span_started = perfmon_seconds();
	}
	pthread_mutex_unlock(&lock);
}

void perfmon_team_leave(uint32_t node, uint64_t packets)
{
	struct team *team = lock_team(node);

	if (!team)
		return;
	if (team->inside) {
		perfmon_slot_add_call(perfmon_tally(&team->row.tallies, 0), packets);
		if (!--team->inside) {
			team->row.seconds += perfmon_seconds() - team->span_started;
			read_units(team, true);
		}
	}
	pthread_mutex_unlock(&lock);
}
