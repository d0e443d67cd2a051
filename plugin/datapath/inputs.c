/* All that the tracker learns from outside, in one file so that tests can replace it. */
#include "datapath/tracker.h"

#include "base/clock.h"

#include <errno.h>
#include <sys/resource.h>

uint64_t perfmon_now(void)
{
	return perfmon_ticks();
}

uint64_t perfmon_fenced_now(void)
{
	return perfmon_fenced_ticks();
}

struct perfmon_kernel_counts perfmon_ask_kernel(const struct perfmon_tracker_settings *settings)
{
	struct perfmon_kernel_counts counts = { 0 };
	int host_errno = errno;
	struct rusage used;

	if (PERFMON_ACQUIRE(settings->may_read_cpu_clock))
		counts.cpu_ns = perfmon_nanoseconds(CLOCK_THREAD_CPUTIME_ID);
	if (PERFMON_LOAD(settings->may_read_usage) && !getrusage(RUSAGE_THREAD, &used)) {
		counts.knows_usage = true;
		counts.usage = (struct perfmon_usage){
			.sleeps = (uint32_t)used.ru_nvcsw,
			.preemptions = (uint32_t)used.ru_nivcsw,
			.faults = (uint32_t)(used.ru_minflt + used.ru_majflt),
		};
	}
	errno = host_errno;
	return counts;
}
