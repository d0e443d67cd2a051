#include "cli/perfmonctl/report/report.h"
#include "cli/perfmonctl/cmd/cmd.h"

static int read_runs(struct side *old, struct side *new, const struct arguments *given,
		     struct perfmon_error *err)
{
	if (given->operand_count > 1 && given->baseline)
		return perfmon_fail(err, -EINVAL,
				    "--baseline is for one run on each side; for several, write "
				    "report OLD... vs NEW...");
	if (given->operand_count > 1)
		return read_sides(old, new, given, err);
	int rc = read_side(new, given->operands, 1, given->thread, err);

	if (!rc && given->baseline)
		rc = read_side(old, (char **)&given->baseline, 1, given->thread, err);
	return rc;
}

int write_report(struct ctl *ctl, const struct arguments *given)
{
	struct side old = { 0 }, new = { 0 };
	struct perfmon_buffer page = { 0 };
	struct perfmon_error err;
	int rc = read_runs(&old, &new, given, &err);

	(void)ctl;
	if (!rc)
		rc = write_page(&page, old, new, (struct gate){ given->fail_above, given->metric },
				&err);
	if (!rc)
		rc = save_file(given->output, given->force, &page, &err);
	perfmon_buffer_free(&page);
	free_side(&old);
	free_side(&new);
	return rc ? ctl_complain(&err) : EXIT_SUCCESS;
}
