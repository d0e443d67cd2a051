#include "datapath/threads.h"

#include "base/clock.h"

#include <errno.h>
#include <linux/membarrier.h>
#include <pthread.h>
#include <sys/syscall.h>
#include <unistd.h>

/* Without membarrier, a worker's store is taken to be visible after this long. */
static const double FENCE_SECONDS = 0.1;

static struct perfmon_thread newcomer = { .visits = 1 }, outsider = { .visits = 1 };

struct perfmon_thread perfmon_threads[PERFMON_MAX_THREADS];
__thread struct perfmon_thread *perfmon_self __attribute__((tls_model("initial-exec"))) = &newcomer;

static struct perfmon_rcu_head *retirees;
static pthread_key_t exit_key;
static void (*changed)(void);
static int (*host_token)(void);
static unsigned refused;

static void on_thread_exit(void *record)
{
	struct perfmon_thread *thread = record;

	perfmon_self = &outsider;
	/* It may have been cancelled inside a node. */
	PERFMON_RELEASE(thread->visits, (thread->visits | 1) + 1);
	PERFMON_RELEASE(thread->state, PERFMON_EXITED);
	changed();
}

int perfmon_threads_init(void (*on_change)(void), int (*token_of_caller)(void))
{
	changed = on_change;
	host_token = token_of_caller;
	syscall(SYS_membarrier, MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED, 0, 0);
	return -pthread_key_create(&exit_key, on_thread_exit);
}

/* Records with a probe waiting on them come first: they count from the first batch. */
static struct perfmon_thread *claim_record(void)
{
	for (int any = 0; any < 2; any++) {
		for (struct perfmon_thread *thread = perfmon_threads;
		     thread < perfmon_threads + PERFMON_MAX_THREADS; thread++) {
			enum perfmon_thread_state state = PERFMON_LOAD(thread->state);

			if (state == PERFMON_FREE && (any || PERFMON_LOAD(thread->probe)) &&
			    __atomic_compare_exchange_n(&thread->state, &state, PERFMON_CLAIMED,
							false, __ATOMIC_ACQUIRE, __ATOMIC_RELAXED))
				return thread;
		}
	}
	return NULL;
}

bool perfmon_thread_register(void)
{
	if (perfmon_self != &newcomer || !changed)
		return false;
	struct perfmon_thread *thread = claim_record();
	int host_errno = errno;

	perfmon_self = thread ? thread : &outsider;
	if (!thread) {
		__atomic_add_fetch(&refused, 1, __ATOMIC_RELAXED);
		return false;
	}
	thread->tid = gettid();
	thread->host_id = host_token();
	pthread_setspecific(exit_key, thread);
	PERFMON_RELEASE(thread->state, PERFMON_LIVE);
	changed();
	errno = host_errno;
	return true;
}

void perfmon_rcu_defer(struct perfmon_rcu_head *rcu, const struct perfmon_thread *thread,
		       void (*destroy)(struct perfmon_rcu_head *))
{
	*rcu = (struct perfmon_rcu_head){ .next = retirees,
					  .destroy = destroy,
					  .thread = thread,
					  .retired_at = perfmon_seconds() };
	retirees = rcu;
}

static void fence_new_retirees(void)
{
	if (!retirees || retirees->fenced)
		return;
	bool fenced = !syscall(SYS_membarrier, MEMBARRIER_CMD_PRIVATE_EXPEDITED, 0, 0);

	for (struct perfmon_rcu_head *rcu = retirees; rcu; rcu = rcu->next) {
		if (rcu->fenced || !(fenced || perfmon_seconds() > rcu->retired_at + FENCE_SECONDS))
			continue;
		rcu->fenced = true;
		rcu->visit = PERFMON_ACQUIRE(rcu->thread->visits);
	}
}

bool perfmon_rcu_reclaim(void)
{
	fence_new_retirees();
	for (struct perfmon_rcu_head **link = &retirees; *link;) {
		struct perfmon_rcu_head *rcu = *link;

		if (!rcu->fenced ||
		    (rcu->visit & 1 && rcu->visit == PERFMON_ACQUIRE(rcu->thread->visits))) {
			link = &rcu->next;
			continue;
		}
		*link = rcu->next;
		rcu->destroy(rcu);
	}
	for (struct perfmon_thread *thread = perfmon_threads;
	     thread < perfmon_threads + PERFMON_MAX_THREADS; thread++)
		if (PERFMON_ACQUIRE(thread->state) == PERFMON_EXITED && !thread->probe &&
		    !thread->context_log)
			PERFMON_RELEASE(thread->state, PERFMON_FREE);
	return retirees;
}

unsigned perfmon_threads_refused(void)
{
	return PERFMON_LOAD(refused);
}

void perfmon_threads_abandon(void)
{
	for (size_t i = 0; i < PERFMON_MAX_THREADS; i++)
		perfmon_threads[i] =
			(struct perfmon_thread){ .visits = 1, .state = PERFMON_CLAIMED };
}
