#include "fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	char *line = strndup((const char *)data, size);
	struct perfmon_buffer text = { 0 };
	struct perfmon_table table;
	struct perfmon_error err;

	if (!perfmon_cli_run(line, NULL, &table, &err))
		perfmon_table_format(&text, &table);
	perfmon_table_free(&table);
	perfmon_buffer_free(&text);
	free(line);
	return 0;
}
