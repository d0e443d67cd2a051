/* The columns of a statistics table, and where each bundle's figures go in a row. */
#pragma once

#include "command/command.h"

enum {
	PERFMON_NO_COLUMN = 0
};

struct perfmon_bundle_columns {
	uint16_t coverage;
	uint16_t metrics[PERFMON_MAX_BUNDLE_METRICS];
	uint16_t counts[PERFMON_MAX_CORE_TYPES][PERFMON_MAX_BUNDLE_EVENTS];
};

struct perfmon_columns {
	uint16_t interval, time; /* of history */
	uint16_t elapsed;	 /* of regions */
	struct perfmon_bundle_columns bundles[PERFMON_MAX_RUN_BUNDLES];
};

void perfmon_columns_add(struct perfmon_columns *columns, struct perfmon_table *table,
			 const struct perfmon_run *run, const struct perfmon_request *request,
			 bool history);

/* The column that a user means by a key or a header, or an error that names the nearest. */
int perfmon_columns_find(const struct perfmon_table *table, const char *name,
			 struct perfmon_error *err);
