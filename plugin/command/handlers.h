/* What the files of this folder share. All under the engine's lock. */
#pragma once

#include "command/command.h"
#include "stats/figures.h"

perfmon_handler perfmon_show_statistics, perfmon_show_history, perfmon_show_findings,
	perfmon_show_profile, perfmon_show_health, perfmon_show_bundle, perfmon_show_active_bundle,
	perfmon_show_source, perfmon_show_events, perfmon_show_load, perfmon_show_stalls,
	perfmon_show_drops, perfmon_show_counters, perfmon_show_placement;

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
void perfmon_note_folding(struct perfmon_table *table);
const char *perfmon_read_method_name(enum perfmon_read_method method);

/* show_findings.c: a note for each costly node, with its bottleneck. */
void perfmon_note_bottlenecks(struct perfmon_table *table, const struct perfmon_run *run);

/* monitor_tables.c: what the monitor's tables share. */

/* The reader's monitor, up to date, or NULL. It describes it in the table's properties. */
const struct perfmon_monitor *perfmon_updated_monitor(const struct perfmon_request *request,
						      struct perfmon_table *table,
						      struct perfmon_error *err);

/* The summaries that a request asks for: the recent one, or with `history` those of intervals. */
size_t perfmon_summary_count(const struct perfmon_monitor *monitor,
			     const struct perfmon_request *request);
const struct perfmon_summary *perfmon_summary_at(const struct perfmon_monitor *monitor,
						 const struct perfmon_request *request,
						 size_t index);

/* The worker's state now. A monitor that has stopped knows none, and says PERFMON_WORKER_STATES. */
enum perfmon_worker_state perfmon_worker_now(const struct perfmon_monitor *monitor,
					     const struct perfmon_thread_name *thread,
					     struct perfmon_stall *stall);

void perfmon_add_real_field(struct perfmon_table *table, const char *key, const char *header,
			    uint8_t decimals);
void perfmon_add_display(struct perfmon_table *table, const char *header, uint8_t decimals);

/* Sets of columns that a row is given in one go. Each call returns the cell after them. */
void perfmon_add_time_columns(struct perfmon_table *table, bool shown);
struct perfmon_cell *perfmon_put_time(struct perfmon_table *table, struct perfmon_cell *cell,
				      uint64_t unix_microseconds);
void perfmon_add_code_columns(struct perfmon_table *table, bool shown);
struct perfmon_cell *perfmon_put_code(struct perfmon_table *table, struct perfmon_cell *cell,
				      struct perfmon_modules *modules, uintptr_t address);

/* monitor_findings.c */

/* Whether a group of stalls is more than any machine has now and then. */
bool perfmon_group_is_notable(const struct perfmon_stall_group *group,
			      const struct perfmon_monitor *monitor);

/* A sentence on the packets that were lost, with no full stop. */
const char *perfmon_loss_text(struct perfmon_arena *arena, const struct perfmon_loss *loss);

/* The table has the columns of findings, and after them the remedy and the code's. */
void perfmon_add_monitor_findings(struct perfmon_table *table,
				  const struct perfmon_monitor *monitor);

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
	uint16_t clones;	 /* of folded rows */
	struct perfmon_bundle_columns bundles[PERFMON_MAX_RUN_BUNDLES];
};

void perfmon_columns_add(struct perfmon_columns *columns, struct perfmon_table *table,
			 const struct perfmon_run_plan *run, const struct perfmon_request *request,
			 bool history);

/* The column that a user means by a key or a header, or an error that names the nearest. */
int perfmon_columns_find(const struct perfmon_table *table, const char *name,
			 struct perfmon_error *err);
