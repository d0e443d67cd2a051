#include "cli/perfmonctl/cmd/cmd.h"
#include "cli/perfmonctl/render/render.h"
#include "cli/perfmonctl/symbols/symbols.h"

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
