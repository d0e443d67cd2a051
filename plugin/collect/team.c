#include "collect/internal.h"

#include "base/system.h"

#include <stdio.h>
#include <stdlib.h>

/* One team region in one run. Core types that do not count alike have one each. */
struct team {
	struct team *next;
	const struct perfmon_subscription *subscription;
	struct perfmon_view view;
	bool all_cores;
	unsigned inside;
	double span_started;
	struct perfmon_counts at_start[]; /* for each group of each unit */
};

/* Held only for a few reads or a copy, never while the control side does anything else. */
static pthread_mutex_t lock;
static struct team *teams;

void perfmon_teams_init(void)
{
	perfmon_mutex_init(&lock);
	teams = NULL;
}

static bool has_team(const struct perfmon_subscription *subscription,
		     const struct perfmon_plan *plan, size_t node)
{
	for (const struct team *team = teams; team; team = team->next)
		if (team->subscription == subscription && team->view.id.index == node &&
		    team->view.plan == plan)
			return true;
	return false;
}

static bool add_team(const struct perfmon_subscription *subscription,
		     const struct perfmon_plan *plan, size_t node, bool all_cores)
{
	struct team *team = calloc(1, sizeof(*team) + subscription->unit_count * plan->group_count *
							      sizeof(team->at_start[0]));

	if (!team)
		return false;
	team->next = teams;
	team->subscription = subscription;
	team->all_cores = all_cores;
	team->view = (struct perfmon_view){ .id.index = (unsigned)node,
					    .kind = PERFMON_ROW_REGION,
					    .plan = plan };
	snprintf(team->view.id.name, sizeof(team->view.id.name), all_cores ? "%s" : "%.48s-%.14s",
		 perfmon_node(node)->name, plan->core->uarch->name);
	if (!perfmon_view_grow(&team->view, 1, false)) {
		free(team);
		return false;
	}
	pthread_mutex_lock(&lock);
	PERFMON_RELEASE(teams, team);
	pthread_mutex_unlock(&lock);
	return true;
}

bool perfmon_teams_add(const struct perfmon_subscription *subscription)
{
	const struct perfmon_run_plan *run = subscription->plan;
	bool alike = run->core_count == 1 || perfmon_plans_alike(&run->cores[0], &run->cores[1]);

	for (size_t node = PERFMON_FIRST_NODE; node < perfmon_node_count(); node++)
		for (size_t core = 0;
		     perfmon_node(node)->region.team && core < (alike ? 1 : run->core_count);
		     core++)
			if (!has_team(subscription, &run->cores[core], node) &&
			    !add_team(subscription, &run->cores[core], node, alike))
				return false;
	return true;
}

void perfmon_teams_remove(const struct perfmon_subscription *subscription)
{
	for (struct team **link = &teams, *team; (team = *link);) {
		if (team->subscription != subscription) {
			link = &team->next;
			continue;
		}
		pthread_mutex_lock(&lock);
		PERFMON_STORE(*link, team->next);
		pthread_mutex_unlock(&lock);
		perfmon_view_free(&team->view);
		free(team);
	}
}

bool perfmon_teams_copy(const struct perfmon_subscription *subscription,
			struct perfmon_snapshot *snapshot)
{
	bool copied = true;

	for (struct team *team = teams; team && copied; team = team->next) {
		if (team->subscription != subscription)
			continue;
		pthread_mutex_lock(&lock);
		if (team->view.seconds > 0)
			copied = perfmon_snapshot_add(
				snapshot,
				&(struct perfmon_snapshot){ .views = &team->view, .view_count = 1 },
				1, false);
		pthread_mutex_unlock(&lock);
	}
	return copied;
}

static void read_units(struct team *team, bool span_ends)
{
	const struct perfmon_subscription *subscription = team->subscription;
	const struct perfmon_plan *plan = team->view.plan;
	struct perfmon_totals *totals = perfmon_view_row(&team->view, 0);
	struct perfmon_counts *at_start = team->at_start;

	for (size_t index = 0; index < subscription->unit_count; index++) {
		const struct perfmon_counted_unit *unit = subscription->units[index];

		for (size_t i = 0;
		     i < plan->group_count && (team->all_cores || unit->view.plan == plan);
		     i++, at_start++) {
			const struct perfmon_group *group = &unit->groups[i].group;

			if (span_ends)
				perfmon_unit_advance(group, at_start,
						     perfmon_sums(totals, &plan->groups[i], 0));
			else if (perfmon_group_is_open(group))
				perfmon_group_counts(group, at_start);
		}
	}
}

static void cross(struct team *team, bool enters, uint64_t packets)
{
	struct perfmon_totals *totals = perfmon_view_row(&team->view, 0);

	if (enters && !team->inside++) {
		read_units(team, false);
		team->span_started = perfmon_seconds();
	}
	if (enters || !team->inside)
		return;
	totals->calls++;
	totals->packets += packets;
	if (!--team->inside) {
		team->view.seconds += perfmon_seconds() - team->span_started;
		team->view.worker_seconds = team->view.seconds;
		read_units(team, true);
	}
}

void perfmon_team_cross(uint32_t node, bool enters, uint64_t packets)
{
	if (!PERFMON_ACQUIRE(teams))
		return;
	int host_errno = errno;

	pthread_mutex_lock(&lock);
	for (struct team *team = teams; team; team = team->next)
		if (team->view.id.index == node)
			cross(team, enters, packets);
	pthread_mutex_unlock(&lock);
	errno = host_errno;
}
