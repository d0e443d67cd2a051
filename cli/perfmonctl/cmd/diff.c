#include "cli/perfmonctl/cmd/cmd.h"
#include "cli/perfmonctl/compare/compare.h"

#include <stdlib.h>
#include <string.h>

enum {
	EXIT_REGRESSION = 1
};

int read_side(struct side *side, char **paths, size_t count, const char *threads,
	      struct perfmon_error *err)
{
	int rc = 0;

	side->runs = calloc(count, sizeof(*side->runs));
	if (!side->runs)
		return perfmon_fail_memory(err);
	for (; side->count < count && !rc; side->count++)
		rc = run_file_read(&side->runs[side->count], paths[side->count], threads, err);
	return rc;
}

void free_side(struct side *side)
{
	while (side->count)
		run_file_free(&side->runs[--side->count]);
	free(side->runs);
}

int read_sides(struct side *old, struct side *new, const struct arguments *given,
	       struct perfmon_error *err)
{
	size_t count = (size_t)given->operand_count, last_old = 0;

	while (count > 2 && last_old + 2 < count &&
	       strcasecmp(given->operands[last_old + 1], "vs") != 0)
		last_old++;
	size_t first_new = count > 2 ? last_old + 2 : 1;

	if (first_new >= count)
		return perfmon_fail(
			err, -EINVAL,
			"put `vs` between the old runs and the new ones: diff OLD... vs NEW...");
	int rc = read_side(old, given->operands, last_old + 1, given->thread, err);

	return rc ? rc
		  : read_side(new, given->operands + first_new, count - first_new, given->thread,
			      err);
}

int diff_runs(struct ctl *ctl, const struct arguments *given)
{
	struct side old = { 0 }, new = { 0 };
	struct perfmon_table table = { 0 };
	struct perfmon_error err;
	int rc = read_sides(&old, &new, given, &err);

	if (!rc)
		rc = compare_runs(old, new,
				  (struct gate){ given->fail_above, given->metric, given->all },
				  &table, &err);
	bool failed = rc ? ctl_complain(&err) : ctl_print(ctl, &table);
	bool regressed = perfmon_cell_integer(perfmon_table_get(&table, "regressions"));

	perfmon_table_free(&table);
	free_side(&old);
	free_side(&new);
	return failed ? EXIT_USAGE : regressed ? EXIT_REGRESSION : EXIT_SUCCESS;
}
