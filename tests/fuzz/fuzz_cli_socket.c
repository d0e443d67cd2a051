#include "fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	converse(&perfmon_cli_protocol, data, size);
	return 0;
}
