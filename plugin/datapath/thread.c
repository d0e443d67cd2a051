#include "datapath/thread.h"

#include "base/clock.h"

#include <errno.h>
#include <pthread.h>
#include <string.h>
#include <unistd.h>

static struct perfmon_thread unregistered = { .rcu_sequence = 1 };
static struct perfmon_tracker no_tracker;

struct perfmon_thread perfmon_threads[PERFMON_MAX_THREADS + 1] = {
	[PERFMON_MAX_THREADS].rcu_sequence = 1
};
__thread struct perfmon_thread *perfmon_self __attribute__((tls_model("initial-exec"))) =
	&unregistered;
__thread struct perfmon_tracker *perfmon_own_tracker __attribute__((tls_model("initial-exec"))) =
	&no_tracker;

static struct perfmon_thread *const shared_record = &perfmon_threads[PERFMON_MAX_THREADS];
static pthread_key_t exit_key;
static void (*changed)(void);
static int (*host_id)(void);
static unsigned refused;

static struct perfmon_thread_clocks read_clocks(const struct perfmon_thread *thread)
{
	struct perfmon_thread_clocks now = { .ticks = perfmon_ticks() };

	if (!PERFMON_LOAD(thread->is_sandboxed))
		now.cpu_ns = perfmon_nanoseconds(thread->cpu_clock);
	return now;
}

static void on_thread_exit(void *record)
{
	struct perfmon_thread *thread = record;

	perfmon_self = shared_record;
	perfmon_own_tracker = &no_tracker;
	thread->exited = read_clocks(thread);
	/* The thread may have been cancelled inside a node, and so inside a read section. */
	PERFMON_RELEASE(thread->rcu_sequence, (thread->rcu_sequence | 1) + 1);
	PERFMON_RELEASE(thread->state, PERFMON_EXITED);
	changed();
}

int perfmon_thread_records_init(void (*on_change)(void), int (*host_id_of_caller)(void))
{
	int rc = -pthread_key_create(&exit_key, on_thread_exit);

	host_id = host_id_of_caller;
	if (!rc)
		PERFMON_RELEASE(changed, on_change);
	return rc;
}

/* Records that have a spare probe come first, because they count from the first batch. */
static struct perfmon_thread *claim_record(void)
{
	for (int any = 0; any < 2; any++) {
		for (struct perfmon_thread *thread = perfmon_threads; thread < shared_record;
		     thread++) {
			enum perfmon_thread_state state = PERFMON_LOAD(thread->state);

			if (state == PERFMON_FREE && (any || PERFMON_LOAD(thread->probe)) &&
			    __atomic_compare_exchange_n(&thread->state, &state, PERFMON_CLAIMED,
							false, __ATOMIC_ACQUIRE, __ATOMIC_RELAXED))
				return thread;
		}
	}
	return NULL;
}

static struct perfmon_thread *add_record(pid_t tid, int id, bool is_adopted)
{
	struct perfmon_thread *thread = claim_record();

	if (!thread)
		return NULL;
	PERFMON_STORE(thread->tid, tid);
	thread->host_id = id;
	thread->is_sandboxed = thread->has_called_stage = false;
	thread->cpu_clock = perfmon_cpu_clock_of(tid);
	thread->registered = read_clocks(thread);
	PERFMON_RELEASE(thread->is_adopted, is_adopted);
	PERFMON_RELEASE(thread->state, PERFMON_LIVE);
	return thread;
}

static bool end_adoption(struct perfmon_thread *thread)
{
	return __atomic_exchange_n(&thread->is_adopted, false, __ATOMIC_ACQ_REL);
}

static struct perfmon_thread *take_adopted(pid_t tid)
{
	for (struct perfmon_thread *thread = perfmon_threads; thread < shared_record; thread++)
		if (PERFMON_ACQUIRE(thread->is_adopted) && PERFMON_LOAD(thread->tid) == tid &&
		    end_adoption(thread))
			return thread;
	return NULL;
}

bool perfmon_thread_register(void)
{
	if (perfmon_self != &unregistered || !PERFMON_ACQUIRE(changed))
		return false;
	int host_errno = errno;
	pid_t tid = gettid();
	struct perfmon_thread *thread = take_adopted(tid) ?: add_record(tid, host_id(), false);

	perfmon_self = thread ?: shared_record;
	if (thread) {
		pthread_setspecific(exit_key, thread);
		changed();
	} else {
		__atomic_add_fetch(&refused, 1, __ATOMIC_RELAXED);
	}
	errno = host_errno;
	return thread;
}

void perfmon_thread_adopt(pid_t tid, int id)
{
	add_record(tid, id, true);
}

void perfmon_thread_disown(struct perfmon_thread *thread)
{
	if (!end_adoption(thread))
		return;
	thread->exited = read_clocks(thread);
	PERFMON_RELEASE(thread->state, PERFMON_EXITED);
}

unsigned perfmon_threads_refused(void)
{
	return PERFMON_LOAD(refused);
}

void perfmon_thread_records_forget(void)
{
	memset(perfmon_threads, 0, PERFMON_MAX_THREADS * sizeof(perfmon_threads[0]));
	pthread_setspecific(exit_key, NULL);
	perfmon_self = &unregistered;
	perfmon_own_tracker = &no_tracker;
}
