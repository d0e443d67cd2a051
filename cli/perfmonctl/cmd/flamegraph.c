#include "base/capacity.h"
#include "cli/perfmonctl/cmd/cmd.h"
#include "cli/perfmonctl/report/report.h"

static int write_profile(json_t *folded, bool as_text, const char *path, bool replace,
			 struct perfmon_error *err)
{
	struct perfmon_buffer out = { 0 };
	const char *stack;
	json_t *samples;

	if (!json_object_size(folded))
		return perfmon_fail(
			err, -ENODATA,
			"the profile has no such sample; `show perfmon profile` lists the nodes");
	if (!as_text)
		draw_flames(&out, folded);
	json_object_foreach(as_text ? folded : NULL, stack, samples)
		perfmon_buffer_printf(&out, "%s %lld\n", stack, json_integer_value(samples));
	int rc = save_file(path, replace, &out, err);

	perfmon_buffer_free(&out);
	return rc;
}

int write_flamegraph(struct ctl *ctl, const struct arguments *given)
{
	struct perfmon_error err;
	json_t *folded = NULL;
	char line[PERFMON_MAX_COMMAND_BYTES];

	snprintf(line, sizeof(line), "show perfmon profile node \"%s\"%s", given->node ?: "*",
		 given->folded ? "" : " fold");
	int rc = fetch_profile(ctl, line, NULL, &folded, &err);

	if (!rc)
		rc = write_profile(folded, given->folded, given->output ?: "-", given->force, &err);

	json_decref(folded);
	return rc ? ctl_complain(&err) : EXIT_SUCCESS;
}
