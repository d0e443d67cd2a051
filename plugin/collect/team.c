#include "collect/internal.h"

#include "base/system.h"

#include <stdlib.h>

/* One team region in one run. */
struct team {
	struct team *next;
	const struct perfmon_subscription *subscription;
	struct perfmon_view view;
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

static bool has_team(const struct perfmon_subscription *subscription, size_t node)
{
	for (const struct team *team = teams; team; team = team->next)
		if (team->subscription == subscription && team->view.id.index == node)
			return true;
	return false;
}

bool perfmon_teams_add(const struct perfmon_subscription *subscription)
{
	const struct perfmon_plan *plan = subscription->plan->cores;

	for (size_t node = PERFMON_FIRST_NODE; node < perfmon_node_count(); node++) {
		if (!perfmon_node(node)->region.team || has_team(subscription, node))
			continue;
		struct team *team =
			calloc(1, sizeof(*team) + subscription->unit_count * plan->group_count *
							  sizeof(team->at_start[0]));

		if (!team)
			return false;
		team->next = teams;
		team->subscription = subscription;
		team->view = (struct perfmon_view){ .id.index = (unsigned)node,
						    .kind = PERFMON_ROW_REGION,
						    .plan = plan };
		memcpy(team->view.id.name, perfmon_node(node)->name, sizeof(team->view.id.name));
		if (!perfmon_view_grow(&team->view, 1, false)) {
			free(team);
			return false;
		}
		pthread_mutex_lock(&lock);
		PERFMON_RELEASE(teams, team);
		pthread_mutex_unlock(&lock);
	}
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

		for (size_t i = 0; i < plan->group_count && unit->view.plan == plan;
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
