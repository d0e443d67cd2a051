/* Regions: parts of your own code that the active bundle measures, beside the graph's nodes. */
#ifndef PERFMON_REGION_H
#define PERFMON_REGION_H

#include "error.h"

#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

struct perfmon_region;

/**
 * Several threads run the region together. With a bundle of type system, it gets a row for its
 * span: from the first thread's enter to the last one's leave. Those two calls then take a lock and
 * make system calls, so keep this for spans of a millisecond or more.
 */
#define PERFMON_REGION_TEAM 1U

/**
 * The region called @p name (1 to 63 bytes), which is made if it is new.
 *
 * Any thread. It takes a lock, so call it at set-up. The region lasts as long as the process.
 *
 * @return The region, or NULL with @p err filled in. Enter and leave accept NULL and do nothing.
 */
struct perfmon_region *perfmon_region_get(const char *name, unsigned flags,
					  struct perfmon_error *err);

/* For the two functions below only. */
extern int perfmon_regions_on;
void perfmon_region_enter_on(struct perfmon_region *region);
void perfmon_region_leave_on(struct perfmon_region *region, uint64_t packets);

/**
 * Starts a call of @p region on the calling thread.
 *
 * Any thread, inside a node or not. Regions nest 16 deep, but not within themselves. While nothing
 * is measured this is one branch; otherwise it neither allocates nor locks.
 */
static inline void perfmon_region_enter(struct perfmon_region *region)
{
	if (__builtin_expect(__atomic_load_n(&perfmon_regions_on, __ATOMIC_RELAXED), 0))
		perfmon_region_enter_on(region);
}

/** Ends the call, which handled @p packets packets. An unbalanced call is counted and ignored. */
static inline void perfmon_region_leave(struct perfmon_region *region, uint64_t packets)
{
	if (__builtin_expect(__atomic_load_n(&perfmon_regions_on, __ATOMIC_RELAXED), 0))
		perfmon_region_leave_on(region, packets);
}

#ifdef __cplusplus
}
#endif

#endif
