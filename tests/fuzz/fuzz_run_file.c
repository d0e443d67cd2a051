#include "cli/perfmonctl/compare/compare.h"
#include "cli/perfmonctl/report/report.h"
#include "fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct perfmon_table table = { 0 };
	struct perfmon_buffer text = { 0 };
	struct perfmon_error err;
	struct saved_run run;

	if (!run_file_parse(&run, "fuzz.json", NULL, (const char *)data, size, &err)) {
		compare_runs((struct side){ &run, 1 }, (struct side){ &run, 1 },
			     (struct gate){ 5, NULL, true }, &table, &err);
		perfmon_table_format(&text, &table);
		write_page(&text, (struct side){ &run, 1 }, (struct side){ &run, 1 },
			   (struct gate){ 5 }, &err);
		write_page(&text, (struct side){ 0 }, (struct side){ &run, 1 }, (struct gate){ 5 },
			   &err);
	}
	run_file_free(&run);
	perfmon_table_free(&table);
	perfmon_buffer_free(&text);
	return 0;
}
