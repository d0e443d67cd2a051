#include "bundle/compiled.h"
#include "fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct perfmon_error err;
	struct perfmon_bundle *bundle =
		perfmon_bundle_parse("fuzz.ini", (const char *)data, size, &err);
	struct perfmon_cpu cpu;

	if (!bundle)
		return 0;
	perfmon_events_init();
	if (!perfmon_bundle_check(bundle, &err) && !perfmon_cpu_describe(&cpu, "spr", &err))
		perfmon_compiled_free(perfmon_bundle_compile(bundle, cpu.cores, size % 2, &err));
	perfmon_bundle_release(bundle);
	return 0;
}
