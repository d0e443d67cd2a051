/* The typed table in other programs' formats. */
#pragma once

#include "table/table.h"

#include <jansson.h>

enum {
	RUN_SCHEMA = 1
};

/* NULL if memory ran out. */
json_t *table_to_json(const struct perfmon_table *table);
void write_json(struct perfmon_buffer *out, const json_t *json);
/* With a `sink`, all but the end goes there, so that a large table needs no large buffer. */
void render_json(struct perfmon_buffer *out, const struct perfmon_table *table, FILE *sink);

/* These build an object piece by piece, between braces that the caller adds. */
typedef bool column_filter(const struct perfmon_column *column);

void add_json_key(struct perfmon_buffer *out, const char *key);
void add_json(struct perfmon_buffer *out, const json_t *json);
void add_json_members(struct perfmon_buffer *out, const struct perfmon_table *table);
/* Without `wanted`, the rows have all their columns. */
void add_json_rows(struct perfmon_buffer *out, const struct perfmon_table *table,
		   column_filter *wanted);

/* The object of a row's JSON that holds the columns of a role; NULL for the row itself. */
const char *json_section(enum perfmon_role role);

void render_csv(struct perfmon_buffer *out, const struct perfmon_table *table);
void render_markdown(struct perfmon_buffer *out, const struct perfmon_table *table);

enum family {
	FAMILY_UP,
	FAMILY_EXITED,
	FAMILY_RESTARTED,
	FAMILY_MONITORING,
	FAMILY_RUNNING,
	FAMILY_CALLS,
	FAMILY_PACKETS,
	FAMILY_EVENTS,
	FAMILY_EVENT_PACKETS,
	FAMILY_EVENT_CALLS,
	FAMILY_REGION_SECONDS,
	FAMILY_METRIC,
	FAMILY_COVERAGE,
	FAMILY_HEALTH,
	/* The rest are the series of `show perfmon counters`. */
	FIRST_MONITOR_FAMILY,
	FAMILIES = FIRST_MONITOR_FAMILY + 12
};

/* Prometheus wants each family's samples together, whichever dataplane they are from. */
struct exposition {
	struct perfmon_buffer samples[FAMILIES];
};

/* Labels are written as `name="value",` and so can be joined. */
void add_label(struct perfmon_buffer *labels, const char *name, const char *value);
void exposition_sample(struct exposition *exposition, enum family family, const char *labels,
		       struct perfmon_cell value);

/* Takes statistics, status, health and counters. */
int exposition_add(struct exposition *exposition, const struct perfmon_table *table,
		   const char *labels, struct perfmon_error *err);
/* These two free what they are given. The second returns false if memory had run out. */
void exposition_join(struct exposition *exposition, struct exposition *other);
bool exposition_write(struct exposition *exposition, FILE *out);
