#include "cli/perfmonctl/report/report.h"
#include "cli/perfmonctl/cmd/cmd.h"

int write_report(struct ctl *ctl, const struct arguments *given)
{
	struct saved_run run = { 0 }, old = { 0 };
	struct perfmon_buffer page = { 0 };
	struct perfmon_error err;
	int rc = run_file_read(&run, given->operands[0], given->thread, &err);

	(void)ctl;
	if (!rc && given->baseline)
		rc = run_file_read(&old, given->baseline, given->thread, &err);
	if (!rc)
		rc = write_page(&page, &run, given->baseline ? &old : NULL,
				(struct gate){ given->fail_above, given->metric }, &err);
	if (!rc)
		rc = save_file(given->output, given->force, &page, &err);
	perfmon_buffer_free(&page);
	run_file_free(&run);
	run_file_free(&old);
	return rc ? ctl_complain(&err) : EXIT_SUCCESS;
}
