/* Bundle `auto` measures in stages: level 1 first, then what the costly nodes call for. */
#include "run/run.h"

#include "stats/descent.h"

enum {
	/* The built-in rules need four, and more only for a node that is seldom called. */
	USUAL_STAGES = 4,
	MOST_STAGES = 10
};

static const double STAGE_SECONDS = 1;

double perfmon_stage_seconds(const struct perfmon_run *run)
{
	return run->duration > 0 ? run->duration / USUAL_STAGES : STAGE_SECONDS;
}

struct calls {
	const struct perfmon_run_plan *plan;
	bool any_work;
	uint32_t bundles;
};

static void hear_node(void *context, const struct perfmon_row *row)
{
	struct calls *calls = context;
	struct perfmon_descent descent;

	calls->any_work |= row->cost_share > 0;
	if (row->cost_share < PERFMON_COSTLY_SHARE)
		return;
	perfmon_descend(calls->plan, row, &descent);
	calls->bundles |= descent.next_in_run;
}

void perfmon_stage_end(struct perfmon_run *run)
{
	struct calls calls = { &run->plan };

	for (size_t i = 0; i < run->result.view_count; i++)
		run->descended |= run->result.views[i].dead_uses & 1;
	if (run->descended)
		return;
	/* Until packets come, level 1 goes on. */
	if (!perfmon_rows_of_total(&(struct perfmon_row_walk){ &run->plan, &run->result, NULL,
							       hear_node, &calls }) ||
	    !calls.any_work)
		return;
	run->descended = !calls.bundles || ++run->stages == MOST_STAGES;
	if (run->descended || calls.bundles == run->plan.counting)
		return;
	run->plan.counting = calls.bundles;
	run->plan.shown |= calls.bundles;
	perfmon_collect_follow_plan(&run->subscription);
}
