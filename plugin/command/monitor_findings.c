/* What the monitor has found, in words, each with a remedy. */
#include "base/text.h"
#include "command/handlers.h"

#include <math.h>

/* A run's findings have an importance of at most 1. Within a rank, a share decides. */
enum rank {
	OF_THE_MACHINE = 1,
	OF_THE_PROGRAM,
	LOSS,
	STUCK
};

/* The program's own stalls are notable if they recur, and the machine's if they take this share. */
static const double NOTABLE_SHARE = 0.003;
static const size_t RECURRING = 3;
/* One stall is enough from these lengths on: of the program's own, and of the machine's. */
static const double NOTABLE_OWN = 0.001, NOTABLE_OF_MACHINE = 0.02;
static const double LITTLE_HEADROOM = 0.1;
/* Seconds. Older stalls are no finding, or a monitor that is left on would never be rid of them. */
static const double OLDEST_NEWS = 300;

struct finder {
	struct perfmon_table *table;
	struct perfmon_arena *arena;
	const struct perfmon_monitor *monitor;
	struct perfmon_modules modules;
	struct perfmon_loss loss;
};

#define TEXT(...) perfmon_arena_printf(arena, __VA_ARGS__)

/* Of the time in question. The log may have lost the older ones of many stalls. */
static double share_of(const struct perfmon_stall_group *group,
		       const struct perfmon_monitor *monitor)
{
	double seconds = perfmon_monitored_seconds(monitor), end = monitor->started + seconds;

	if (group->count >= PERFMON_MAX_STALLS_OF_A_LENGTH / 2)
		return group->total / (end - group->earliest);
	return group->total / fmax(fmin(seconds, OLDEST_NEWS), end - group->earliest);
}

bool perfmon_group_is_notable(const struct perfmon_stall_group *group,
			      const struct perfmon_monitor *monitor)
{
	if (perfmon_is_programs_own(group->example->cause))
		return group->count >= RECURRING || group->longest >= NOTABLE_OWN;
	return group->longest >= NOTABLE_OF_MACHINE ||
	       (group->count >= RECURRING && share_of(group, monitor) >= NOTABLE_SHARE);
}

static struct perfmon_stall_list news_of(const struct perfmon_monitor *monitor,
					 struct perfmon_arena *arena)
{
	struct perfmon_stall_list list = perfmon_stall_log_list(&monitor->log, 0, arena);
	double oldest = monitor->started + perfmon_monitored_seconds(monitor) - OLDEST_NEWS;

	for (; !monitor->sums_all && list.count &&
	       (*list.stalls)->start + (*list.stalls)->seconds < oldest;
	     list.count--)
		list.stalls++;
	return list;
}

static const char *hint_for(struct perfmon_arena *arena, const struct perfmon_loss *loss)
{
	if (loss->lacks_buffers)
		return "; their pool runs out of buffers";
	if (!loss->napper)
		return "";
	return TEXT("; %s sleeps after empty polls for %s%% of its time", loss->napper->thread.name,
		    perfmon_short_text(arena, 100 * loss->napper->napping));
}

const char *perfmon_loss_text(struct perfmon_arena *arena, const struct perfmon_loss *loss)
{
	const char *missed = TEXT("the ports miss %s%% of their packets",
				  perfmon_short_text(arena, 100 * loss->share));

	switch (loss->cause) {
	case PERFMON_LOSS_BY_STALLS:
		return TEXT("%s, and stalls %sexplain it", missed,
			    isnan(loss->ring_seconds) ? "probably " : "");
	case PERFMON_LOSS_BY_OVERLOAD:
		return TEXT("%s, because %s is overloaded", missed, loss->busiest->thread.name);
	case PERFMON_LOSS_UNEXPLAINED:
		return TEXT("%s, and neither stalls nor overload explain it%s", missed,
			    hint_for(arena, loss));
	default:
		return loss->lacks_buffers
			       ? "the ports miss no packet, but their pool runs out of buffers"
			       : "the ports miss no packet";
	}
}

static void add(struct finder *finder, double importance, const char *subject, const char *key,
		const char *text, const char *remedy, uintptr_t address)
{
	struct perfmon_table *table = finder->table;
	struct perfmon_cell *cell = perfmon_table_add_row(table);

	if (!cell)
		return;
	*cell++ = perfmon_real(importance);
	*cell++ = perfmon_text_cell(table, subject);
	*cell++ = perfmon_literal("monitor");
	*cell++ = perfmon_literal(key);
	*cell++ = perfmon_text_cell(table, text);
	*cell++ = perfmon_absent();
	*cell++ = perfmon_text_cell(table, remedy);
	perfmon_put_code(table, cell, &finder->modules, address);
}

static const char *cause_text(struct perfmon_arena *arena, const struct perfmon_stall *stall)
{
	switch (stall->cause) {
	case PERFMON_CAUSE_BLOCKED:
		return *stall->detail ? TEXT("blocked in %s", stall->detail) : "blocked";
	case PERFMON_CAUSE_PREEMPTED:
		return *stall->detail ? TEXT("preempted by %s", stall->detail) : "preempted";
	case PERFMON_CAUSE_PAGE_FAULTS:
		return "in page faults";
	case PERFMON_CAUSE_INTERRUPTS:
		return "in interrupts or the hypervisor";
	case PERFMON_CAUSE_RUNNING:
		return *stall->detail ? TEXT("running %s", stall->detail) : "running";
	default:
		return "for a cause that was not seen";
	}
}

static const char *place_text(struct perfmon_arena *arena, const char *node)
{
	if (!node || !*node)
		return "";
	return strcmp(node, perfmon_node(PERFMON_OUTSIDE)->name) ? TEXT(" in %s", node)
								 : " outside the nodes";
}

static const char *remedy_for(const struct finder *finder, enum perfmon_cause cause)
{
	struct perfmon_arena *arena = finder->arena;

	switch (cause) {
	case PERFMON_CAUSE_RUNNING:
		if (isnan(finder->loss.ring_seconds))
			return "split that work into small pieces, or move it off the worker";
		return TEXT(
			"split that work into pieces of under %s, which is what the rx ring lasts",
			perfmon_time_text(arena, finder->loss.ring_seconds));
	case PERFMON_CAUSE_BLOCKED:
		return "move that call to another thread";
	case PERFMON_CAUSE_PAGE_FAULTS:
		return "allocate and touch that memory at the start, and lock it with mlockall()";
	case PERFMON_CAUSE_PREEMPTED:
		return "keep other tasks off the worker's CPU, with isolcpus or a cpuset";
	case PERFMON_CAUSE_INTERRUPTS:
		return "keep interrupts off the worker's CPU; in a VM, give that CPU a core of its "
		       "own on the host";
	default:
		return "watch for longer, so that the watchdog meets more of these stalls";
	}
}

static const char *stalls_text(struct perfmon_arena *arena, const struct perfmon_stall_group *group)
{
	const char *often = group->count == 1 ? "once" : TEXT("%zu times", group->count);

	if (isfinite(group->period))
		often = TEXT("every %s", perfmon_time_text(arena, group->period));
	return TEXT("%s stalls%s %s, for %s%s, %s", group->example->thread.name,
		    place_text(arena, group->node), often, group->count > 1 ? "up to " : "",
		    perfmon_time_text(arena, group->longest), cause_text(arena, group->example));
}

/* The group that has lost the most packets; `count` if stalls do not explain the loss. */
static size_t find_culprit(const struct finder *finder, const struct perfmon_stall_group *groups,
			   size_t count)
{
	size_t culprit = count;
	double most = 0;

	for (size_t i = 0; finder->loss.cause == PERFMON_LOSS_BY_STALLS && i < count; i++) {
		double lost = perfmon_lost_in_stalls(&finder->monitor->recent, groups[i].members,
						     finder->loss.ring_seconds);

		culprit = lost > most ? i : culprit;
		most = fmax(most, lost);
	}
	return culprit;
}

/* Returns whether one of them has taken the blame for the loss. */
static bool add_stalls(struct finder *finder)
{
	struct perfmon_arena *arena = finder->arena;
	struct perfmon_stall_group *groups;
	size_t count = perfmon_group_stalls(news_of(finder->monitor, arena), &groups, arena);
	size_t culprit = find_culprit(finder, groups, count);

	for (size_t i = 0; i < count; i++) {
		const struct perfmon_stall *example = groups[i].example;
		enum rank rank =
			perfmon_is_programs_own(example->cause) ? OF_THE_PROGRAM : OF_THE_MACHINE;
		double share = fmin(0.99, share_of(&groups[i], finder->monitor));
		const char *text = stalls_text(arena, &groups[i]);

		if (i == culprit)
			add(finder, LOSS + share, example->thread.name, "drops_by_stalls",
			    TEXT("the ports miss %s%% of their packets: %s",
				 perfmon_short_text(arena, 100 * finder->loss.share), text),
			    remedy_for(finder, example->cause), example->address);
		else if (perfmon_group_is_notable(&groups[i], finder->monitor))
			add(finder, (share > LITTLE_HEADROOM ? OF_THE_PROGRAM : rank) + share,
			    example->thread.name, "stalls", text,
			    remedy_for(finder, example->cause), example->address);
	}
	return culprit < count;
}

static const char MORE_CAPACITY[] =
	"spread the traffic over more workers, or make the costliest node cheaper; "
	"`perfmon profile start` finds its lines";

static void add_loss(struct finder *finder)
{
	const struct perfmon_loss *loss = &finder->loss;
	const char *text = perfmon_loss_text(finder->arena, loss);

	if (loss->cause == PERFMON_LOSS_BY_OVERLOAD)
		add(finder, LOSS + loss->share, loss->busiest->thread.name, "drops_by_overload",
		    text, MORE_CAPACITY, 0);
	else if (loss->lacks_buffers)
		add(finder, LOSS, "ports", "no_buffers", text,
		    "make the mbuf pool larger, or look for a leak of mbufs", 0);
	else if (loss->cause > PERFMON_NO_LOSS)
		add(finder, LOSS + loss->share, "ports", "drops", text,
		    loss->napper ? "make its naps shorter than the rx ring lasts"
				 : "make the rx rings larger, in case traffic comes in bursts; "
				   "check that every rx queue is polled",
		    0);
}

static void add_worker(struct finder *finder, const struct perfmon_load *load)
{
	struct perfmon_arena *arena = finder->arena;
	const char *name = load->thread.name;
	double used = load->packets_per_second / load->capacity;
	struct perfmon_stall stall;

	if (perfmon_worker_now(finder->monitor, &load->thread, &stall) == PERFMON_STUCK)
		add(finder, STUCK, name, "stuck",
		    TEXT("%s has been stuck%s for %s, %s", name, place_text(arena, stall.node),
			 perfmon_time_text(arena, stall.seconds), cause_text(arena, &stall)),
		    stall.cause == PERFMON_CAUSE_PREEMPTED
			    ? remedy_for(finder, stall.cause)
			    : "look for an endless loop, or a lock that is never released",
		    stall.address);
	else if (used > 1 - LITTLE_HEADROOM &&
		 load->packets_per_second > load->most_capacity * (1 - 2 * LITTLE_HEADROOM) &&
		 (finder->loss.cause != PERFMON_LOSS_BY_OVERLOAD || load != finder->loss.busiest))
		add(finder, OF_THE_MACHINE, name, "little_headroom",
		    TEXT("%s has little headroom: its %s Mpps are %ld%% of its capacity", name,
			 perfmon_short_text(arena, load->packets_per_second / 1e6),
			 lround(100 * used)),
		    MORE_CAPACITY, 0);
}

static void add_refusals(struct finder *finder, const struct perfmon_port *port)
{
	struct perfmon_arena *arena = finder->arena;
	double rate = (double)port->counts[PERFMON_REFUSED] / finder->monitor->recent.seconds;

	if (rate > 0)
		add(finder, OF_THE_PROGRAM, port->name, "tx_refused",
		    TEXT("port %u refuses to send %s packets a second, which are lost unless the "
			 "program tries again",
			 port->id, perfmon_short_text(arena, rate)),
		    "check that port's link and speed, or make its tx rings larger", 0);
}

void perfmon_add_monitor_findings(struct perfmon_table *table,
				  const struct perfmon_monitor *monitor)
{
	struct finder finder = { table, &table->arena, monitor,
				 .loss = perfmon_explain_loss(monitor, &table->arena) };

	if (!add_stalls(&finder))
		add_loss(&finder);
	for (size_t i = 0; i < monitor->recent.load_count; i++)
		add_worker(&finder, &monitor->recent.loads[i]);
	for (size_t i = 0; i < monitor->recent.port_count; i++)
		add_refusals(&finder, &monitor->recent.ports[i]);
	perfmon_modules_free(&finder.modules);
}
