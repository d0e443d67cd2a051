#include "pmu/preemption.h"

#include "base/clock.h"
#include "base/service.h"

/* The kernel insists on the signature before an abort address, though it will never jump there. */
static const uint32_t signed_address[2] = { RSEQ_SIG, 0 };
static const struct rseq_cs empty_section = {
	.start_ip = (uintptr_t)&signed_address[1],
	.abort_ip = (uintptr_t)&signed_address[1],
};
static bool detectable, test_over;

volatile uint64_t *perfmon_preemption_flag(void)
{
	static uint64_t never_cleared = 1;
	struct rseq *area = (struct rseq *)((char *)__builtin_thread_pointer() + __rseq_offset);

	return __rseq_size ? (volatile uint64_t *)&area->rseq_cs : &never_cleared;
}

bool perfmon_preemption_rearm(volatile uint64_t *flag)
{
	if (*flag)
		return false;
	*flag = (uintptr_t)&empty_section;
	return true;
}

static void *keep_waking(void *unused)
{
	while (!PERFMON_LOAD(test_over))
		nanosleep(&(struct timespec){ .tv_nsec = 20000 }, NULL);
	return unused;
}

/* Newer kernels clear the field only when they interrupt user code, so sleeping proves nothing. */
static void *spin_until_preempted(void *cpus)
{
	volatile uint64_t *flag = perfmon_preemption_flag();
	double patience = 0.05 * perfmon_ticks_per_second();
	pthread_t rival;

	if (perfmon_spawn(&rival, cpus, keep_waking, NULL))
		return NULL;
	perfmon_preemption_rearm(flag);
	for (uint64_t start = perfmon_ticks();
	     *flag && (double)(perfmon_ticks() - start) < patience;)
		;
	detectable = !*flag;
	PERFMON_STORE(test_over, true);
	pthread_join(rival, NULL);
	return NULL;
}

bool perfmon_preemption_detectable(void)
{
	pthread_t spinner;
	cpu_set_t one_cpu;

	if (test_over || !__rseq_size)
		return detectable;
	CPU_ZERO(&one_cpu);
	CPU_SET(sched_getcpu(), &one_cpu);
	if (!perfmon_spawn(&spinner, &one_cpu, spin_until_preempted, &one_cpu))
		pthread_join(spinner, NULL);
	return detectable;
}
