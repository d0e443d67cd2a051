/* What the files of this folder share. All under the engine's lock. */
#pragma once

#include "command/command.h"
#include "stats/figures.h"

perfmon_handler perfmon_show_statistics, perfmon_show_history, perfmon_show_findings,
	perfmon_show_profile, perfmon_show_health, perfmon_show_bundle, perfmon_show_active_bundle,
	perfmon_show_source, perfmon_show_events;

/* run_notes.c */

/* The reader's latest run with its result up to date, or NULL. */
struct perfmon_run *perfmon_updated_run(const struct perfmon_request *request,
					struct perfmon_error *err);

/* The run's settings as properties, and what a user must know as notes. */
void perfmon_describe_run(struct perfmon_table *table, const struct perfmon_run *run);
void perfmon_note_run(struct perfmon_table *table, const struct perfmon_run *run);
bool perfmon_has_poll_loop(const struct perfmon_run *run);
void perfmon_describe_simulation(struct perfmon_table *table);
void perfmon_note_restriction(struct perfmon_table *table);
void perfmon_note_simulation(struct perfmon_table *table);
const char *perfmon_read_method_name(enum perfmon_read_method method);

/* show_findings.c: a note for each costly node, with its bottleneck. */
void perfmon_note_bottlenecks(struct perfmon_table *table, const struct perfmon_run *run);

/* columns.c: the columns of a statistics table, and where each bundle's figures go in a row. */

enum {
	PERFMON_NO_COLUMN = 0
};

struct perfmon_bundle_columns {
	uint16_t coverage;
	uint16_t metrics[PERFMON_MAX_BUNDLE_METRICS];
	uint16_t counts[PERFMON_MAX_CORE_TYPES][PERFMON_MAX_BUNDLE_EVENTS];
};

struct perfmon_columns {
	uint32_t shown;		 /* the bundles that have columns, a bit for each */
	uint16_t interval, time; /* of history */
	uint16_t elapsed;	 /* of regions */
	uint16_t refused;	 /* of tx queues */
	struct perfmon_bundle_columns bundles[PERFMON_MAX_RUN_BUNDLES];
};

void perfmon_columns_add(struct perfmon_columns *columns, struct perfmon_table *table,
			 const struct perfmon_run_plan *run, const struct perfmon_request *request,
			 bool history);

/* The column that a user means by a key or a header, or an error that names the nearest. */
int perfmon_columns_find(const struct perfmon_table *table, const char *name,
			 struct perfmon_error *err);
