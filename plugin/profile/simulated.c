/* From callgrind's cost of an instruction to the profile's sums. */
#include "profile/profile.h"

#include "pmu/simulator.h"

const struct perfmon_simulated_event perfmon_simulated_events[] = {
	{ "instructions_per_packet", "Instr/pkt", PERFMON_SIM_INSTRUCTIONS },
	{ "l1_misses_per_packet", "L1 miss/pkt", PERFMON_SIM_L1_LOAD_MISSES },
	{ "l3_misses_per_packet", "L3 miss/pkt", PERFMON_SIM_LAST_LOAD_MISSES },
	{ "l3_store_misses_per_packet", "L3 store miss/pkt", PERFMON_SIM_LAST_STORE_MISSES },
	{ "mispredicts_per_packet", "Mispred/pkt",
	  PERFMON_SIM_BRANCH_MISSES | PERFMON_SIM_INDIRECT_MISSES },
};

static struct perfmon_profile *simulated;

static size_t module_named(const struct perfmon_modules *modules, const char *path)
{
	static size_t latest;

	if (latest < modules->count && !strcmp(modules->all[latest].path, path))
		return latest;
	for (latest = 0; latest < modules->count; latest++)
		if (!strcmp(modules->all[latest].path, path))
			return latest;
	return PERFMON_NO_MODULE;
}

static void add_cost(const char *file, uint64_t address, const uint64_t *columns)
{
	const struct perfmon_context_log *log = PERFMON_LOAD(perfmon_self->context_log);

	/* Calibration has a log of its own. */
	if (!log || !log->is_simulated || perfmon_module_is_ours(file))
		return;
	const struct perfmon_profiled_thread *thread =
		(const void *)((const char *)log -
			       offsetof(struct perfmon_profiled_thread, context_log));
	size_t module = module_named(&simulated->stacks.modules, file);
	struct perfmon_sample_sums *sums = perfmon_stacks_sums(
		&simulated->stacks,
		(struct perfmon_sample_key){ thread->name, log->context,
					     perfmon_pack(0, module, address) });
	uint64_t count = perfmon_simulated_count(simulated->events[0].config, columns);

	simulated->counts.attempted += count;
	if (!sums) {
		simulated->counts.filtered += count;
		return;
	}
	simulated->counts.recorded += count;
	sums->samples += count;
	sums->counts[0] += count;
	for (size_t i = 1; i < PERFMON_PROFILE_COUNTS; i++)
		sums->counts[i] +=
			perfmon_simulated_count(perfmon_simulated_events[i - 1].config, columns);
}

void perfmon_profile_simulate(struct perfmon_profile *profile)
{
	if (profile)
		simulated = profile;
	perfmon_simulator_listen(profile ? add_cost : NULL);
}
