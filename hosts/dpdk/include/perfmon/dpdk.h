/* For a statically linked DPDK dataplane. A dynamically linked one needs no code at all. */
#ifndef PERFMON_DPDK_H
#define PERFMON_DPDK_H

#ifdef __cplusplus
extern "C" {
#endif

/**
 * Links perfmon in. Call it on the main thread, before or after rte_eal_init(). It may be repeated.
 *
 * @return 0, or a negative errno value after logging the reason. The dataplane can go on either
 * way.
 */
int perfmon_dpdk_init(void);

#ifdef __cplusplus
}
#endif

#endif
