/* What the files of this folder share. All under the engine's lock. */
#pragma once

#include "command/command.h"
#include "engine/engine.h"

perfmon_handler perfmon_show_statistics, perfmon_show_history, perfmon_show_findings,
	perfmon_show_profile, perfmon_show_health, perfmon_show_bundle, perfmon_show_active_bundle,
	perfmon_show_source, perfmon_show_events;

/* The latest run with its tallies up to date, or NULL. */
struct perfmon_run *perfmon_folded_run(struct perfmon_error *err);

/* run_notes.c: the run's settings as properties, and what a reader must know as notes. */
void perfmon_describe_run(struct perfmon_table *table, const struct perfmon_run *run);
void perfmon_note_run(struct perfmon_table *table, const struct perfmon_run *run);
void perfmon_describe_simulation(struct perfmon_table *table);
void perfmon_note_simulation(struct perfmon_table *table);
const char *perfmon_read_method_name(enum perfmon_read_method method);
