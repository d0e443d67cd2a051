#include "bundle/bundle.h"

#include "base/text.h"
#include "bundle/formula.h"
#include "pmu/event.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

enum {
	FORMAT_VERSION = 1,
	DEFAULT_DECIMALS = 2,
	MOST_DECIMALS = 9
};

const char *const perfmon_type_names[PERFMON_TYPES + 1] = { "node", "thread", "system" };

struct parser {
	struct perfmon_bundle *bundle;
	const struct perfmon_line *line;
	const char *argument; /* what follows the first word of the section's heading */
	struct perfmon_error *err;
};

/* A key of a section, and where its value goes. */
struct setting {
	const char *key;
	int (*set)(struct parser *parser, void *field);
	size_t offset;
};

enum perfmon_type perfmon_type_named(const char *name)
{
	enum perfmon_type type = 0;

	while (type < PERFMON_TYPES && strcasecmp(name, perfmon_type_names[type]) != 0)
		type++;
	return type;
}

void perfmon_bundle_list_types(const struct perfmon_bundle *bundle, const char *separator,
			       struct perfmon_buffer *out)
{
	for (enum perfmon_type type = 0; type < PERFMON_TYPES; type++)
		if (bundle->types & 1U << type)
			perfmon_buffer_join(out, separator, perfmon_type_names[type]);
}

static const char *keep(struct parser *parser, const char *text)
{
	return perfmon_arena_copy(&parser->bundle->arena, text);
}

static const char *keep_lowercase(struct parser *parser, const char *text)
{
	char *copy = (char *)keep(parser, text);

	for (char *at = copy; *at; at++)
		*at = (char)tolower((unsigned char)*at);
	return copy;
}

static int check_key(struct parser *parser, const char *key)
{
	if (!*key || key[perfmon_name_length(key)] || strlen(key) > PERFMON_MAX_KEY)
		return perfmon_fail(parser->err, -EINVAL,
				    "'%.60s' cannot be a name; use up to %d letters, digits and "
				    "'_', not starting with a digit",
				    key, PERFMON_MAX_KEY);
	return 0;
}

static int check_cpus(struct parser *parser, const char *cpus)
{
	while (*cpus) {
		size_t length = strcspn(cpus, " \t,+");
		char tag[64];

		perfmon_copy_text(tag, PERFMON_MIN(sizeof(tag), length + 1), cpus);
		if (length && perfmon_cpu_check_tag(tag, parser->err))
			return -EINVAL;
		cpus += length ? length : 1;
	}
	return 0;
}

static int define(struct parser *parser, enum perfmon_definition_kind kind, const char *key,
		  const char *cpus, const char *text)
{
	struct perfmon_bundle *bundle = parser->bundle;
	int rc = check_key(parser, key);

	if (!rc)
		rc = check_cpus(parser, cpus);

	if (rc)
		return rc;
	if (bundle->definition_count == PERFMON_MAX_BUNDLE_DEFINITIONS)
		return perfmon_fail(parser->err, -E2BIG,
				    "more than %d events and formulas; split the bundle",
				    PERFMON_MAX_BUNDLE_DEFINITIONS);
	for (size_t i = 0; i < bundle->definition_count; i++) {
		const struct perfmon_definition *earlier = &bundle->definitions[i];

		if (earlier->kind == kind && !strcasecmp(earlier->key, key) &&
		    !strcasecmp(earlier->cpus, cpus))
			return perfmon_fail(parser->err, -EINVAL,
					    "'%s' is already defined on line %d; remove one", key,
					    earlier->line);
	}
	struct perfmon_definition *added =
		PERFMON_APPEND(bundle->definitions, bundle->definition_count);

	if (!added)
		return perfmon_fail_memory(parser->err);
	*added = (struct perfmon_definition){ kind, keep_lowercase(parser, key), keep(parser, text),
					      keep(parser, cpus), parser->line->number };
	return 0;
}

static int set_text(struct parser *parser, void *field)
{
	const char **text = field;

	if (*text)
		return perfmon_fail(parser->err, -EINVAL, "'%s' is given twice; remove one",
				    parser->line->key);
	*text = keep(parser, parser->line->value);
	return 0;
}

static int set_name(struct parser *parser, void *field)
{
	const char *name = keep_lowercase(parser, parser->line->value);

	if (strlen(name) > PERFMON_MAX_BUNDLE_NAME ||
	    name[strspn(name, "abcdefghijklmnopqrstuvwxyz0123456789-_")] || *name == '-')
		return perfmon_fail(
			parser->err, -EINVAL,
			"'%.60s' cannot name a bundle; use up to %d letters, digits, '-' and '_'",
			name, PERFMON_MAX_BUNDLE_NAME);
	if (*(const char **)field)
		return perfmon_fail(parser->err, -EINVAL,
				    "a second name; put each bundle in a file of its own");
	*(const char **)field = name;
	return 0;
}

static int set_flag(struct parser *parser, void *field)
{
	const char *value = parser->line->value;

	*(bool *)field = perfmon_list_has("yes true on 1", value);
	if (!*(bool *)field && !perfmon_list_has("no false off 0", value))
		return perfmon_fail(parser->err, -EINVAL, "'%s' must be yes or no, not '%.40s'",
				    parser->line->key, value);
	return 0;
}

static int set_decimals(struct parser *parser, void *field)
{
	const char *value = parser->line->value;

	if (!isdigit((unsigned char)value[0]) || value[1])
		return perfmon_fail(parser->err, -EINVAL, "decimals must be 0 to %d, not '%.40s'",
				    MOST_DECIMALS, value);
	*(unsigned *)field = (unsigned)(value[0] - '0');
	return 0;
}

static int set_types(struct parser *parser, void *field)
{
	struct perfmon_bundle *bundle = field;
	char *rest = (char *)keep(parser, parser->line->value);

	for (const char *word; (word = strsep(&rest, " \t,"));) {
		enum perfmon_type type = perfmon_type_named(word);

		if (*word && type == PERFMON_TYPES)
			return perfmon_fail(
				parser->err, -EINVAL,
				"unknown type '%.40s'; the types are node, thread and system",
				word);
		if (*word && !bundle->types)
			bundle->default_type = type;
		bundle->types |= *word ? 1U << type : 0;
	}
	return 0;
}

static int check_format(struct parser *parser, void *field)
{
	(void)field;
	if (strtol(parser->line->value, NULL, 10) != FORMAT_VERSION)
		return perfmon_fail(parser->err, -EINVAL,
				    "this release reads format %d, not '%.20s'; upgrade perfmon",
				    FORMAT_VERSION, parser->line->value);
	return 0;
}

static int set_text_by_cpu(struct parser *parser, void *field)
{
	(void)field;
	return define(parser, PERFMON_DEFINES_TEXT, parser->line->key, parser->argument,
		      parser->line->value);
}

static int set_formula(struct parser *parser, void *field)
{
	return define(parser, PERFMON_DEFINES_FORMULA, ((struct perfmon_metric *)field)->key, "",
		      parser->line->value);
}

static int set_finding_text(struct parser *parser, void *field)
{
	struct perfmon_finding *finding =
		&parser->bundle->findings[parser->bundle->finding_count - 1];

	*(field == &finding->when ? &finding->when_line : &finding->text_line) =
		parser->line->number;
	return set_text(parser, field);
}

static const struct setting bundle_settings[] = {
	{ "name", set_name, offsetof(struct perfmon_bundle, name) },
	{ "aliases", set_text, offsetof(struct perfmon_bundle, aliases) },
	{ "summary", set_text, offsetof(struct perfmon_bundle, summary) },
	{ "title", set_text, offsetof(struct perfmon_bundle, title) },

	{ "definitions", set_text, offsetof(struct perfmon_bundle, parent) },
	{ "unit", set_text, offsetof(struct perfmon_bundle, unit_label) },
	{ "remainder", set_flag, offsetof(struct perfmon_bundle, shows_remainder) },
	{ "types", set_types, 0 },
	{ "type", set_types, 0 },
	{ "format", check_format, 0 },
	{ "legend", set_text_by_cpu, 0 },
	{ "unavailable", set_text_by_cpu, 0 },
	{ 0 },
};

static const struct setting metric_settings[] = {
	{ "formula", set_formula, 0 },
	{ "header", set_text, offsetof(struct perfmon_metric, header) },
	{ "unit", set_text, offsetof(struct perfmon_metric, unit) },
	{ "help", set_text, offsetof(struct perfmon_metric, help) },
	{ "decimals", set_decimals, offsetof(struct perfmon_metric, decimals) },
	{ "cost", set_flag, offsetof(struct perfmon_metric, cost) },
	{ "stacked", set_flag, offsetof(struct perfmon_metric, stacked) },
	{ "hidden", set_flag, offsetof(struct perfmon_metric, hidden) },
	{ 0 },
};

static const struct setting finding_settings[] = {
	{ "when", set_finding_text, offsetof(struct perfmon_finding, when) },
	{ "text", set_finding_text, offsetof(struct perfmon_finding, text) },
	{ "thread", set_flag, offsetof(struct perfmon_finding, of_thread) },
	{ 0 },
};

static const struct setting bottleneck_settings[] = {
	{ "when", set_finding_text, offsetof(struct perfmon_finding, when) },
	{ "text", set_finding_text, offsetof(struct perfmon_finding, text) },
	{ "under", set_text, offsetof(struct perfmon_finding, under) },
	{ "next", set_text, offsetof(struct perfmon_finding, next) },
	{ 0 },
};

static int apply_setting(struct parser *parser, const struct setting *settings, void *object)
{
	struct perfmon_suggestion suggestion = { .word = parser->line->key };

	for (; settings->key; settings++) {
		if (!strcasecmp(settings->key, parser->line->key))
			return settings->set(parser, (char *)object + settings->offset);
		perfmon_suggest(&suggestion, settings->key);
	}
	return perfmon_fail(
		parser->err, -EINVAL, "unknown key '%.60s' in [%s]%s", parser->line->key,
		parser->line->section,
		perfmon_suggestion_text(&suggestion, "; docs/bundle-format.md lists the keys"));
}

static int add_metric(struct parser *parser, const char *key)
{
	struct perfmon_bundle *bundle = parser->bundle;
	int rc = check_key(parser, key);

	for (size_t i = 0; i < bundle->metric_count && !rc; i++)
		if (!strcasecmp(bundle->metrics[i].key, key))
			rc = perfmon_fail(parser->err, -EINVAL,
					  "the metric '%s' is already on line %d; remove one", key,
					  bundle->metrics[i].line);
	if (rc)
		return rc;
	if (bundle->metric_count == PERFMON_MAX_BUNDLE_METRICS)
		return perfmon_fail(parser->err, -E2BIG, "more than %d metrics; split the bundle",
				    PERFMON_MAX_BUNDLE_METRICS);
	struct perfmon_metric *added = PERFMON_APPEND(bundle->metrics, bundle->metric_count);

	if (!added)
		return perfmon_fail_memory(parser->err);
	*added = (struct perfmon_metric){ .key = keep_lowercase(parser, key),
					  .decimals = DEFAULT_DECIMALS,
					  .line = parser->line->number };
	return 0;
}

static int add_finding(struct parser *parser, const char *key, bool is_bottleneck)
{
	struct perfmon_bundle *bundle = parser->bundle;

	if (bundle->finding_count == PERFMON_MAX_BUNDLE_FINDINGS)
		return perfmon_fail(parser->err, -E2BIG, "more than %d findings; remove some",
				    PERFMON_MAX_BUNDLE_FINDINGS);
	struct perfmon_finding *added = PERFMON_APPEND(bundle->findings, bundle->finding_count);

	if (!added)
		return perfmon_fail_memory(parser->err);
	*added = (struct perfmon_finding){ .key = keep_lowercase(parser, key),
					   .is_bottleneck = is_bottleneck,
					   .line = parser->line->number };
	return check_key(parser, key);
}

/* People read these, so a # or ; in them is text. */
static bool is_prose(const char *kind, const char *key)
{
	return key && !perfmon_list_has("events formulas", kind) &&
	       perfmon_list_has("summary title legend unavailable header unit help text", key);
}

static int on_line(void *context, const struct perfmon_line *given, struct perfmon_error *err)
{
	struct perfmon_bundle *bundle = context;
	struct perfmon_line copy = *given, *line = &copy;
	size_t length = strcspn(line->section, " \t");
	struct parser parser = { bundle, line,
				 line->section + length + strspn(line->section + length, " \t"),
				 err };
	char kind[16];

	perfmon_copy_text(kind, PERFMON_MIN(sizeof(kind), length + 1), line->section);
	if (is_prose(kind, line->key))
		line->value = line->prose;
	if (line->key && !*line->value)
		return perfmon_fail(err, -EINVAL,
				    "'%.60s' has no value; give it one or remove the line",
				    line->key);
	if (!perfmon_list_has("bundle events formulas metric finding bottleneck", kind))
		return perfmon_fail(err, -EINVAL,
				    "%s; the sections are [bundle], [events], [formulas], [metric "
				    "NAME], [finding NAME] and [bottleneck NAME]",
				    line->key ? "this line is outside any section"
					      : "unknown section");
	if (!strcasecmp(kind, "metric"))
		return line->key ? apply_setting(&parser, metric_settings,
						 &bundle->metrics[bundle->metric_count - 1])
				 : add_metric(&parser, parser.argument);
	bool is_bottleneck = !strcasecmp(kind, "bottleneck");

	if (is_bottleneck || !strcasecmp(kind, "finding"))
		return line->key ? apply_setting(&parser,
						 is_bottleneck ? bottleneck_settings
							       : finding_settings,
						 &bundle->findings[bundle->finding_count - 1])
				 : add_finding(&parser, parser.argument, is_bottleneck);
	if (!line->key)
		return check_cpus(&parser, parser.argument);
	if (strcasecmp(kind, "bundle") != 0)
		return define(&parser,
			      strcasecmp(kind, "events") ? PERFMON_DEFINES_FORMULA
							 : PERFMON_DEFINES_EVENT,
			      line->key, parser.argument, line->value);
	if (*parser.argument && !perfmon_list_has("legend unavailable", line->key))
		return perfmon_fail(err, -EINVAL,
				    "only legend and unavailable may depend on the CPU; move "
				    "'%.40s' to [bundle]",
				    line->key);
	return apply_setting(&parser, bundle_settings, bundle);
}

static bool mentions(const char *text, const char *key)
{
	while (text && *text) {
		size_t length = perfmon_name_length(text);

		if (length == strlen(key) && !strncasecmp(text, key, length))
			return true;
		text += length ? length : 1;
	}
	return false;
}

static bool is_used(const struct perfmon_bundle *bundle, const char *key)
{
	for (size_t i = 0; i < bundle->definition_count; i++)
		if (bundle->definitions[i].kind == PERFMON_DEFINES_FORMULA &&
		    mentions(bundle->definitions[i].text, key))
			return true;
	return false;
}

static int add_plain_metric(struct parser *parser, const char *event, bool per_packet)
{
	struct perfmon_bundle *bundle = parser->bundle;
	struct perfmon_arena *arena = &bundle->arena;
	const char *key =
		perfmon_arena_printf(arena, per_packet ? "%.36s_per_packet" : "%.36s_total", event);
	const char *formula = perfmon_arena_printf(
		arena, per_packet ? "%s / packets" : "%s * extrapolation", event);
	int rc = add_metric(parser, key);

	if (!rc)
		rc = define(parser, PERFMON_DEFINES_FORMULA, key, "", formula);

	if (rc)
		return rc;
	struct perfmon_metric *metric = &bundle->metrics[bundle->metric_count - 1];

	metric->header = per_packet ? perfmon_arena_printf(arena, "%s/pkt", event) : event;
	metric->decimals = per_packet ? DEFAULT_DECIMALS : 0;
	metric->cost = per_packet;
	return 0;
}

/* An event that no formula uses is there to be seen. */
static int show_unused_events(struct perfmon_bundle *bundle, struct perfmon_error *err)
{
	for (size_t i = 0; i < bundle->definition_count; i++) {
		struct perfmon_definition event = bundle->definitions[i];
		struct parser parser = { bundle, &(struct perfmon_line){ .number = event.line }, "",
					 err };

		if (event.kind != PERFMON_DEFINES_EVENT || is_used(bundle, event.key))
			continue;
		int rc = add_plain_metric(&parser, event.key, false);

		if (!rc && !perfmon_event_is_uncore(event.text))
			rc = add_plain_metric(&parser, event.key, true);
		if (rc) {
			perfmon_error_prefix(err, "%s:%d: ", bundle->file, event.line);
			return rc;
		}
	}
	return 0;
}

static int complete(struct perfmon_bundle *bundle, struct perfmon_error *err)
{
	bool uncore = false;

	if (!bundle->name)
		return perfmon_fail(err, -EINVAL,
				    "%s:1: no name; start with [bundle] and name = NAME",
				    bundle->file);
	for (size_t i = 0; i < bundle->definition_count; i++)
		uncore |= bundle->definitions[i].kind == PERFMON_DEFINES_EVENT &&
			  perfmon_event_is_uncore(bundle->definitions[i].text);
	if (!bundle->types) {
		bundle->types = uncore ? 1U << PERFMON_TYPE_SYSTEM : (1U << PERFMON_TYPES) - 1;
		bundle->default_type = uncore ? PERFMON_TYPE_SYSTEM : PERFMON_TYPE_NODE;
	}
	bundle->summary = bundle->summary ?: bundle->name;
	bundle->title = bundle->title ?: bundle->summary;
	int rc = show_unused_events(bundle, err);

	if (!rc && !bundle->metric_count)
		rc = perfmon_fail(err, -EINVAL, "%s:1: nothing to measure; add [events]",
				  bundle->file);
	if (!rc && bundle->arena.failed)
		rc = perfmon_fail_memory(err);
	return rc;
}

struct perfmon_bundle *perfmon_bundle_parse(const char *file, const char *text, size_t length,
					    struct perfmon_error *err)
{
	struct perfmon_bundle *bundle = calloc(1, sizeof(*bundle));

	if (!bundle) {
		perfmon_fail_memory(err);
		return NULL;
	}
	bundle->references = 1;
	bundle->file = perfmon_arena_copy(&bundle->arena, file);
	if (perfmon_read_lines(file, text, length, on_line, bundle, err) || complete(bundle, err)) {
		perfmon_bundle_release(bundle);
		return NULL;
	}
	return bundle;
}

void perfmon_bundle_release(struct perfmon_bundle *bundle)
{
	if (!bundle || --bundle->references)
		return;
	free(bundle->definitions);
	free(bundle->metrics);
	free(bundle->findings);
	perfmon_arena_free(&bundle->arena);
	free(bundle);
}
