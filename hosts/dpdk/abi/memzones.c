/*
 * EAL's lock on the memzones is a spinlock. A real-time thread that preempts us while we hold it
 * would spin until the kernel throttles it, nearly a second. So we hold it at the highest priority
 * that we may take. At that priority we must never spin ourselves, which rte_memzone_walk() would,
 * and so we find the lock and only try it.
 */
#include "hosts/dpdk/abi/abi.h"

#include "base/clock.h"
#include "base/system.h"

#include <pthread.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

enum {
	EAL_MAGIC = 19820526,
	LONGEST_HEAD = 128,
	HIGHEST_PRIORITY = 99,
	RETRY_MICROSECONDS = 50
};

static const double LONGEST_WAIT = 1;

/* The start of EAL's private struct rte_mem_config. Its memzones lie just before its memsegs. */
struct config_head {
	uint32_t magic, version, channels, ranks;
	rte_rwlock_t memzone_lock;
};

static struct config_head *config;
static struct rte_fbarray *zones;

struct scheduling {
	int policy;
	struct sched_param parameters;
	bool forbidden, raised;
};

static int find_before(const struct rte_memseg_list *first_list, void *unused)
{
	struct rte_fbarray *array = (struct rte_fbarray *)first_list - 1;

	(void)unused;
	if (strncmp(array->name, "memzone", sizeof(array->name)) != 0 ||
	    array->elt_sz != sizeof(struct rte_memzone))
		return 1;
	for (size_t back = sizeof(*config); back <= LONGEST_HEAD && !config;
	     back += sizeof(uint32_t)) {
		struct config_head *head = (struct config_head *)((char *)array - back);

		if (PERFMON_LOAD(head->magic) == EAL_MAGIC)
			config = head;
	}
	zones = array;
	return 1;
}

static void raise_priority(struct scheduling *before)
{
	struct rlimit allowed = { 0 };

	before->raised = false;
	if (before->forbidden)
		return;
	before->policy = sched_getscheduler(0);
	/* A thread of the host that runs a command may have a real-time policy of its own. */
	if ((before->policy != SCHED_OTHER && before->policy != SCHED_BATCH) ||
	    sched_getparam(0, &before->parameters))
		return;
	before->raised =
		!sched_setscheduler(0, SCHED_FIFO, &(struct sched_param){ HIGHEST_PRIORITY });
	if (!before->raised && !getrlimit(RLIMIT_RTPRIO, &allowed) && allowed.rlim_cur)
		before->raised = !sched_setscheduler(
			0, SCHED_FIFO, &(struct sched_param){ (int)allowed.rlim_cur });
}

static void restore_priority(const struct scheduling *before)
{
	if (before->raised)
		sched_setscheduler(0, before->policy, &before->parameters);
}

static int lock_zones(struct scheduling *before, struct perfmon_error *err)
{
	for (double end = perfmon_seconds() + LONGEST_WAIT; perfmon_seconds() < end;
	     usleep(RETRY_MICROSECONDS)) {
		raise_priority(before);
		if (!rte_rwlock_read_trylock(&config->memzone_lock))
			return 0;
		restore_priority(before);
	}
	return perfmon_fail(err, -EBUSY,
			    "the dataplane has held its memzone lock for %g s; try again",
			    LONGEST_WAIT);
}

int perfmon_dpdk_each_zone(bool (*wanted)(const struct rte_memzone *zone),
			   void (*found)(const struct rte_memzone *zone, void *context),
			   void *context, struct perfmon_error *err)
{
	if (!config)
		rte_memseg_list_walk_thread_unsafe(find_before, NULL);
	/* EAL writes its magic number when it has started, and no graph can be older. */
	if (!config && zones)
		return 0;
	if (!config)
		return perfmon_fail(
			err, -ENOTSUP,
			"cannot find the memzones of %s; build perfmon against that release",
			rte_version());
	struct scheduling before = { .forbidden =
					     perfmon_seccomp_kills(PERFMON_SCHED_SETSCHEDULER) };

	/* The lock is given back after each wanted zone, so the host waits for one at most. */
	for (int index = 0; index >= 0;) {
		bool is_wanted = false;
		int rc = lock_zones(&before, err);

		if (rc)
			return rc;
		while (!is_wanted &&
		       (index = (unsigned)index < zones->len
					? rte_fbarray_find_next_used(zones, (unsigned)index)
					: -1) >= 0) {
			const struct rte_memzone *zone = rte_fbarray_get(zones, (unsigned)index++);

			is_wanted = wanted(zone);
			if (is_wanted)
				found(zone, context);
		}
		rte_rwlock_read_unlock(&config->memzone_lock);
		restore_priority(&before);
	}
	return 0;
}
