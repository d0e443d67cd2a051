#include "topology/topology.h"

#include "base/system.h"

#include <linux/membarrier.h>
#include <sys/syscall.h>
#include <unistd.h>

/* Without membarrier, a worker's store is taken to be visible after this long. */
static const double FENCE_SECONDS = 0.1;

static struct perfmon_rcu_head *deferred;

/* A seccomp filter may kill for this call, and we can do without it. */
static bool membarrier(int command)
{
	return !perfmon_seccomp_filters(gettid()) && !syscall(SYS_membarrier, command, 0, 0);
}

void perfmon_rcu_forget(void)
{
	deferred = NULL;
}

void perfmon_rcu_init(void)
{
	membarrier(MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED);
}

void perfmon_rcu_defer(struct perfmon_rcu_head *head, const struct perfmon_thread *thread,
		       void (*destroy)(struct perfmon_rcu_head *))
{
	*head = (struct perfmon_rcu_head){ .next = deferred,
					   .destroy = destroy,
					   .thread = thread,
					   .deferred_at = perfmon_seconds() };
	deferred = head;
}

/*
 * A worker enters a read section with a plain store, which may still be in its store buffer. After
 * the barrier, either that store is visible to us, or the worker sees what we unpublished.
 */
static void start_grace_periods(void)
{
	if (!deferred || deferred->fenced)
		return;
	bool fenced = membarrier(MEMBARRIER_CMD_PRIVATE_EXPEDITED);

	for (struct perfmon_rcu_head *head = deferred; head; head = head->next) {
		if (head->fenced ||
		    !(fenced || perfmon_seconds() > head->deferred_at + FENCE_SECONDS))
			continue;
		head->fenced = true;
		head->sequence = PERFMON_ACQUIRE(head->thread->rcu_sequence);
	}
}

static bool may_be_in_use(const struct perfmon_rcu_head *head)
{
	return !head->fenced || PERFMON_ACQUIRE(head->thread->in_leaf_section) ||
	       (head->sequence & 1 &&
		head->sequence == PERFMON_ACQUIRE(head->thread->rcu_sequence));
}

bool perfmon_rcu_reclaim(void)
{
	start_grace_periods();
	for (struct perfmon_rcu_head **link = &deferred; *link;) {
		struct perfmon_rcu_head *head = *link;

		if (may_be_in_use(head)) {
			link = &head->next;
			continue;
		}
		*link = head->next;
		head->destroy(head);
	}
	return deferred;
}
