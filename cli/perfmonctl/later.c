#include "cli/perfmonctl/ctl.h"
#define L(n) int n(struct ctl *c, int a, char **v) { (void)c; (void)a; (void)v; return 2; }
L(show_top) L(record_run) L(diff_runs) L(write_report) L(write_flamegraph)
