#include "cli/perfmonctl/compare/compare.h"
#include "cli/perfmonctl/ctl.h"

#include <getopt.h>
#include <math.h>
#include <string.h>

enum {
	EXIT_REGRESSION = 1
};

int diff_runs(struct ctl *ctl, int argc, char **argv)
{
	static const struct option options[] = { { "fail-above", required_argument, NULL, 'f' },
						 { "all", no_argument, NULL, 'a' },
						 { "help", no_argument, NULL, 'h' },
						 { 0 } };
	struct saved_run old = { 0 }, new = { 0 };
	struct perfmon_table table = { 0 };
	double limit = DEFAULT_LIMIT_PERCENT;
	struct perfmon_error err;
	bool all = false;

	for (int option; (option = getopt_long(argc, argv, "h", options, NULL)) != -1;) {
		if (option != 'f' && option != 'a')
			return ctl_usage(argv[0], option);
		all |= option == 'a';
		limit = option == 'a'	      ? limit
			: strcmp(optarg, "0") ? ctl_number("fail-above", optarg)
					      : 0;
	}
	if (argc - optind != 2 || isnan(limit))
		return ctl_usage(argv[0], '?');
	int rc = run_file_read(&old, argv[optind], &err) ?: run_file_read(&new, argv[optind + 1], &err) ?: compare_runs(&old, &new, limit, all, &table, &err);
	bool failed = rc ? ctl_complain(&err) : ctl_print(ctl, &table);
	bool regressed = perfmon_cell_integer(perfmon_table_get(&table, "regressions"));

	perfmon_table_free(&table);
	run_file_free(&old);
	run_file_free(&new);
	return failed ? EXIT_USAGE : regressed ? EXIT_REGRESSION : EXIT_SUCCESS;
}
