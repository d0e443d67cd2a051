/* A bundle as its file says it, for all CPUs. docs/bundle-format.md describes the file. */
#pragma once

#include "base/arena.h"
#include "base/buffer.h"
#include "base/capacity.h"
#include "base/error.h"

enum perfmon_type {
	PERFMON_TYPE_NODE,
	PERFMON_TYPE_THREAD,
	PERFMON_TYPE_SYSTEM,
	PERFMON_TYPES
};

extern const char *const perfmon_type_names[PERFMON_TYPES + 1];

/* The name that asks for a descent from level 1, unless a user's bundle has it. */
#define PERFMON_AUTO "auto"

enum perfmon_definition_kind {
	PERFMON_DEFINES_EVENT,
	PERFMON_DEFINES_FORMULA,
	PERFMON_DEFINES_TEXT, /* "legend" and "unavailable" */
};

/* A line whose meaning may depend on the CPU. */
struct perfmon_definition {
	enum perfmon_definition_kind kind;
	const char *key, *text;
	const char *cpus; /* as in its section's heading; "" for all */
	int line;
};

struct perfmon_metric {
	const char *key, *header, *unit, *help;
	unsigned decimals;
	bool cost, stacked, hidden;
	int line;
};

/* A [finding], or a [bottleneck]: one step on the way down from level 1. */
struct perfmon_finding {
	const char *key, *when, *text;
	bool is_bottleneck;
	const char *under, *next; /* lists: the steps that it follows, and bundles to go on with */
	bool of_thread;		  /* about a whole thread, not one node */
	int line, when_line, text_line;
};

struct perfmon_bundle {
	const char *file, *name, *aliases, *summary, *title, *unit_label;
	const char *parent; /* the bundle whose events and formulas this one also has */
	unsigned types;	    /* a bit for each enum perfmon_type */
	enum perfmon_type default_type;
	bool shows_remainder, built_in, strict;
	struct perfmon_definition *definitions;
	struct perfmon_metric *metrics;
	struct perfmon_finding *findings;
	size_t definition_count, metric_count, finding_count;
	size_t brace_count; /* of `events {a,b}`: a bit for each event that should share a group */
	uint32_t braces[PERFMON_MAX_BUNDLE_EVENTS];
	unsigned references;
	struct perfmon_arena arena;
};

/* Checks the file's form. perfmon_bundle_check() checks its meaning. */
struct perfmon_bundle *perfmon_bundle_parse(const char *file, const char *text, size_t length,
					    struct perfmon_error *err);

/* A bundle of nothing but the comma-separated events, every one of which must count. */
struct perfmon_bundle *perfmon_bundle_of_events(const char *events, struct perfmon_error *err);

/* PERFMON_TYPES for a name that is none of them. */
enum perfmon_type perfmon_type_named(const char *name);
void perfmon_bundle_list_types(const struct perfmon_bundle *bundle, const char *separator,
			       struct perfmon_buffer *out);

int perfmon_bundle_inherit(struct perfmon_bundle *bundle, const struct perfmon_bundle *parent,
			   struct perfmon_error *err);

void perfmon_bundle_release(struct perfmon_bundle *bundle);

/* lines.c: the lines of a bundle file, however it was saved: CRLF, a BOM, indentation. */
struct perfmon_line {
	int number;
	const char *section;
	const char *key, *value; /* NULL on the section's heading */
	const char *prose;	 /* the value with what would be a comment after it */
};

typedef int perfmon_line_fn(void *context, const struct perfmon_line *line,
			    struct perfmon_error *err);

/* Stops at the first error, and puts "file:line: " before its text. */
int perfmon_read_lines(const char *file, const char *text, size_t length, perfmon_line_fn *on_line,
		       void *context, struct perfmon_error *err);
