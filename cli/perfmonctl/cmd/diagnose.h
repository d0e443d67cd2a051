/* A diagnosis is one JSON object. diagnose.c makes it, and diagnose_screen.c shows it. */
#pragma once

#include "base/arena.h"
#include "base/buffer.h"

#include <jansson.h>
#include <math.h>

/* The rows of one of its tables: load, stalls, drops, nodes, findings or placement. */
static inline json_t *rows_of(const json_t *diagnosis, const char *table)
{
	return json_object_get(json_object_get(diagnosis, table), "rows");
}

/* NULL and NaN for what is absent. */
static inline const char *text_at(const json_t *object, const char *key)
{
	return json_string_value(json_object_get(object, key));
}

static inline double number_at(const json_t *object, const char *key)
{
	const json_t *value = json_object_get(object, key)
				      ?: json_object_get(json_object_get(object, "metrics"), key);

	return json_is_number(value) ? json_number_value(value) : NAN;
}

/* The function and line of a row, or NULL. */
const char *where_text(struct perfmon_arena *arena, const json_t *row);

/* The same for a finding, but NULL if that would give the user nothing to look at. */
const char *culprit_text(struct perfmon_arena *arena, const json_t *finding);

/* 80 columns, and about 24 lines. */
void draw_diagnosis(struct perfmon_buffer *out, const json_t *diagnosis);
