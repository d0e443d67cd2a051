#include "cli/perfmonctl/cmd/cmd.h"
#include "cli/perfmonctl/compare/compare.h"

#include <math.h>
#include <string.h>

enum {
	EXIT_REGRESSION = 1
};

int diff_runs(struct ctl *ctl, const struct arguments *given)
{
	double limit = isnan(given->fail_above) ? DEFAULT_LIMIT_PERCENT : given->fail_above;
	struct saved_run old = { 0 }, new = { 0 };
	struct perfmon_table table = { 0 };
	struct perfmon_error err;
	int rc = run_file_read(&old, given->operands[0], &err);

	if (!rc)
		rc = run_file_read(&new, given->operands[1], &err);
	if (!rc)
		rc = compare_runs(&old, &new, limit, given->all, &table, &err);
	bool failed = rc ? ctl_complain(&err) : ctl_print(ctl, &table);
	bool regressed = perfmon_cell_integer(perfmon_table_get(&table, "regressions"));

	perfmon_table_free(&table);
	run_file_free(&old);
	run_file_free(&new);
	return failed ? EXIT_USAGE : regressed ? EXIT_REGRESSION : EXIT_SUCCESS;
}
