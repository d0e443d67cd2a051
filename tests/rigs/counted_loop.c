/* One loop of known length, counted by an event set and by PAPI. Prints JSON. */
#include "lab.h"

#include <papi.h>
#include <perfmon/eventset.h>
#include <unistd.h>

enum {
	INSTRUCTIONS = 2000000,
	SYSTEM_CALLS = 1000,
	TURNS = 12
};

static struct perfmon_eventset *start(enum perfmon_domain domain, int events)
{
	struct perfmon_eventset *set = perfmon_eventset_create();
	struct perfmon_error err;
	int rc = perfmon_eventset_set_domain(set, domain, &err)
			 ?: perfmon_eventset_set_multiplex(set, events > 1, &err);

	/* The same event under several spellings, to outnumber the counters. */
	for (int i = 0; i < events && !rc; i++) {
		char name[32] = "instructions";

		if (i)
			snprintf(name, sizeof(name), "r%0*d", i, 8);
		rc = perfmon_eventset_add(set, name, &err);
	}
	if (rc || perfmon_eventset_start(set, &err))
		rte_exit(EXIT_FAILURE, "%s\n", err.text);
	return set;
}

static unsigned long count_loop(enum perfmon_domain domain, int events, uint64_t instructions,
				int system_calls)
{
	struct perfmon_eventset *set = start(domain, events);
	uint64_t counts[TURNS] = { 0 };

	perfmon_eventset_reset(set);
	lab_run_instructions(instructions / 2);
	while (system_calls--)
		getppid();
	perfmon_eventset_read(set, counts, TURNS);
	perfmon_eventset_destroy(set);
	return counts[events - 1];
}

static long long count_with_papi(void)
{
	long long before = 0, after = 0;
	int set = PAPI_NULL;

	if (PAPI_library_init(PAPI_VER_CURRENT) != PAPI_VER_CURRENT || PAPI_create_eventset(&set) ||
	    PAPI_add_named_event(set, "perf::INSTRUCTIONS") || PAPI_start(set)) {
		fprintf(stderr, "PAPI: %s\n",
			PAPI_get_component_info(0) ? PAPI_get_component_info(0)->disabled_reason
						   : "no component");
		return -1;
	}
	PAPI_read(set, &before);
	lab_run_instructions(INSTRUCTIONS / 2);
	PAPI_read(set, &after);
	return after - before;
}

int main(void)
{
	struct perfmon_hardware hardware;

	perfmon_hardware_info(&hardware);
	printf("{\"cpu\": \"%s\", \"counters\": %u, \"user_reads\": %d, ", hardware.cpu,
	       hardware.free_counters, hardware.user_reads);
	printf("\"user\": %lu, ", count_loop(PERFMON_DOMAIN_USER, 1, INSTRUCTIONS, 0));
	printf("\"kernel\": %lu, ",
	       count_loop(PERFMON_DOMAIN_KERNEL, 1, INSTRUCTIONS, SYSTEM_CALLS));
	printf("\"both\": %lu, ", count_loop(PERFMON_DOMAIN_BOTH, 1, INSTRUCTIONS, SYSTEM_CALLS));
	printf("\"multiplexed\": %lu, ",
	       count_loop(PERFMON_DOMAIN_USER, TURNS, 50ULL * INSTRUCTIONS, 0));
	printf("\"papi\": %lld}\n", count_with_papi());
	return EXIT_SUCCESS;
}
