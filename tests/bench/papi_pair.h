/* PAPI with two events, as a peer to compare with. */
#pragma once

#include <dlfcn.h>
#include <papi.h>
#include <perfmon/pfmlib.h>
#include <stdbool.h>
#include <string.h>

/*
 * PAPI turns all its perf events off unless libpfm4 knows the CPU, and Debian 12's knows no Zen 5.
 * So where it knows none, the kernel's generic events are passed off as the CPU's own. That changes
 * nothing in PAPI_read().
 */
__attribute__((visibility("default"))) pfm_err_t pfm_get_pmu_info(pfm_pmu_t pmu,
								  pfm_pmu_info_t *info)
{
	__typeof__(pfm_get_pmu_info) *real = dlsym(RTLD_NEXT, "pfm_get_pmu_info");
	pfm_err_t rc = real(pmu, info);
	bool is_known = false;
	Dl_info caller;

	if (rc || pmu != PFM_PMU_PERF_EVENT || !dladdr(__builtin_return_address(0), &caller) ||
	    !strstr(caller.dli_fname, "libpapi"))
		return rc;
	for (pfm_pmu_t each = PFM_PMU_NONE; each < PFM_PMU_MAX; each++) {
		pfm_pmu_info_t other = { .size = sizeof(other) };

		is_known |=
			!real(each, &other) && other.is_present && other.type == PFM_PMU_TYPE_CORE;
	}
	info->type = is_known ? info->type : PFM_PMU_TYPE_CORE;
	return rc;
}

/* On the calling thread. Returns why it cannot start, or NULL. */
static inline const char *papi_start(int *set, char *events)
{
	int rc = PAPI_is_initialized() || PAPI_library_init(PAPI_VER_CURRENT) == PAPI_VER_CURRENT
			 ? PAPI_create_eventset(set)
			 : PAPI_ENOINIT;

	while (events && !rc)
		rc = PAPI_add_named_event(*set, strsep(&events, ","));
	if (!rc)
		rc = PAPI_start(*set);
	if (rc && PAPI_get_component_info(0) && PAPI_get_component_info(0)->disabled)
		return PAPI_get_component_info(0)->disabled_reason;
	return rc ? PAPI_strerror(rc) : NULL;
}
