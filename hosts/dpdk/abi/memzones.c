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
#include <sys/resource.h>
#include <unistd.h>

enum {
	/* From 22.11 on, a lock's lowest bits are for writers. Before, a writer made it negative.
	 */
	WRITER_BITS = 3,
	ONE_READER = 4,
	HIGHEST_PRIORITY = 99,
	RETRY_MICROSECONDS = 50
};

static const double LONGEST_WAIT = 1;

struct scheduling {
	int policy;
	struct sched_param parameters;
	bool forbidden, raised;
};

static const struct perfmon_eal_array *zone_array(void)
{
	return (const void *)((const char *)perfmon_eal.config + perfmon_eal.layout->memzones);
}

uint32_t perfmon_zone_count(void)
{
	return PERFMON_LOAD(zone_array()->count);
}

/* rte_eal_cleanup() unmaps all memory under this lock, without taking that of the memzones. */
static int32_t *hotplug_lock(void)
{
	return (void *)((char *)perfmon_eal.config + perfmon_eal.layout->hotplug_lock);
}

static int32_t one_reader(void)
{
	return perfmon_eal.layout->has_waiting_bit ? ONE_READER : 1;
}

static bool try_read_lock(int32_t *lock)
{
	int32_t now = PERFMON_LOAD(*lock);

	return now >= 0 && !(perfmon_eal.layout->has_waiting_bit && now & WRITER_BITS) &&
	       __atomic_compare_exchange_n(lock, &now, now + one_reader(), false, __ATOMIC_ACQUIRE,
					   __ATOMIC_RELAXED);
}

static void read_unlock(int32_t *lock)
{
	__atomic_sub_fetch(lock, one_reader(), __ATOMIC_RELEASE);
}

static bool try_both_locks(void)
{
	if (!try_read_lock(&perfmon_eal.config->memzone_lock))
		return false;
	if (try_read_lock(hotplug_lock()))
		return true;
	read_unlock(&perfmon_eal.config->memzone_lock);
	return false;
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
		if (try_both_locks())
			return 0;
		restore_priority(before);
	}
	return perfmon_fail(err, -EBUSY,
			    "the dataplane has held its memzone lock for %g s; try again",
			    LONGEST_WAIT);
}

/*
 * After rte_eal_cleanup() the memzones are still listed, and other mappings may have taken the
 * place of their memory. A page's memseg is unmapped with the page, and no stranger looks like it.
 */
static bool is_dpdks_memory(uintptr_t address)
{
	const struct perfmon_memseg_list *list = (const void *)(zone_array() + 1);
	const char *end = (const char *)perfmon_eal.config + PERFMON_MEMSEG_LISTS_BYTES;

	for (; (const char *)(list + 1) <= end && perfmon_is_readable(&list->memsegs.lock);
	     list++) {
		if (!list->base || !list->page_bytes || address - list->base >= list->bytes)
			continue;
		size_t page = (address - list->base) / list->page_bytes;
		const struct perfmon_memseg *memseg =
			(const void *)((const char *)list->memsegs.elements +
				       page * list->memsegs.element_bytes);

		return perfmon_memory_holds(&memseg->address, list->base + page * list->page_bytes);
	}
	return false;
}

/* Returns the index after the zone that it has found, or the capacity. */
static size_t visit_next(size_t index, bool (*wanted)(const struct perfmon_zone *zone),
			 void (*found)(const struct perfmon_zone *zone, void *context),
			 void *context)
{
	const struct perfmon_eal_array *array = zone_array();
	const struct perfmon_zone *zones = array->elements;
	bool is_mapped = false;

	if (!perfmon_is_readable(zones))
		return array->capacity;
	for (; index < array->capacity; index++) {
		const struct perfmon_zone *zone = &zones[index];

		if (!zone->address)
			continue;
		if (!is_mapped && !is_dpdks_memory((uintptr_t)zone->address))
			break;
		is_mapped = true;
		if (!wanted(zone))
			continue;
		found(zone, context);
		return index + 1;
	}
	return array->capacity;
}

int perfmon_dpdk_each_zone(bool (*wanted)(const struct perfmon_zone *zone),
			   void (*found)(const struct perfmon_zone *zone, void *context),
			   void *context, struct perfmon_error *err)
{
	int rc = perfmon_eal_find(err);

	/* No graph or port can be older than EAL's start. */
	if (rc || !perfmon_eal.config)
		return rc;
	struct scheduling before = { .forbidden =
					     perfmon_seccomp_kills(PERFMON_SCHED_SETSCHEDULER) };

	/* The locks are given back after each wanted zone, so the host waits for one at most. */
	for (size_t index = 0; index < zone_array()->capacity;) {
		rc = lock_zones(&before, err);
		if (rc)
			return rc;
		index = visit_next(index, wanted, found, context);
		read_unlock(hotplug_lock());
		read_unlock(&perfmon_eal.config->memzone_lock);
		restore_priority(&before);
	}
	return 0;
}
