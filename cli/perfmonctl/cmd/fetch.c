#include "cli/perfmonctl/cmd/cmd.h"
#include "cli/perfmonctl/render/render.h"
#include "cli/perfmonctl/symbols/profile.h"

json_t *fetch_json(struct ctl *ctl, const char *command, struct perfmon_error *err)
{
	struct perfmon_table table;
	json_t *json = NULL;

	if (!ctl_ask(ctl, &table, err, "%s", command)) {
		symbols_fill_in(&table, perfmon_client_pid(ctl->client));
		json = table_to_json(&table);
		if (!json)
			perfmon_fail_memory(err);
	}
	perfmon_table_free(&table);
	return json;
}

int fetch_profile(struct ctl *ctl, const char *command, struct perfmon_table *summary,
		  json_t **folded, struct perfmon_error *err)
{
	struct perfmon_table stacks;
	int rc = ctl_ask(ctl, &stacks, err, "%s stacks", command);
	struct unwinder *unwinder =
		rc ? NULL : unwinder_create(&stacks, perfmon_client_pid(ctl->client), err);

	rc = unwinder ? 0 : err->code;
	if (!rc && summary)
		profile_summarise(unwinder, &stacks, summary);
	if (!rc && folded) {
		*folded = profile_fold(unwinder, &stacks);
		rc = *folded ? 0 : perfmon_fail_memory(err);
	}
	unwinder_free(unwinder);
	perfmon_table_free(&stacks);
	return rc;
}
