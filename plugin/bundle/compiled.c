#include "bundle/compiled.h"

#include "base/text.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const char *const variable_names[PERFMON_VARIABLES - PERFMON_VAR_CALLS] = {
	"calls",     "packets",	    "seconds",	  "worker_ticks", "extrapolation",
	"all_calls", "all_packets", "preempted",  "ticks_p50",	  "ticks_p99",
	"ticks_max", "workers",	    "load_share", "saturated",	  "waiting_share",
};

struct compiler {
	struct perfmon_compiled_bundle *compiled;
	const struct perfmon_core *core;
	char tags[128];
	const struct perfmon_definition *expanding[PERFMON_MAX_FORMULA_DEPTH + 1];
	size_t depth;
	const char *undefined;
	int line; /* of the innermost formula that failed */
	struct perfmon_compiler formula;
};

/* How closely "spr+metrics zen4" fits a core: -1 for not at all, 0 for an empty list. */
static int fit(const struct compiler *compiler, const char *cpus)
{
	int best = *cpus ? -1 : 0, score = 0;

	while (*cpus) {
		size_t length = strcspn(cpus, " \t,+");
		char tag[32];

		perfmon_copy_text(tag, PERFMON_MIN(sizeof(tag), length + 1), cpus);
		if (!perfmon_list_has(compiler->tags, tag))
			score = INT16_MIN;
		score += strcasecmp(tag, compiler->core->uarch->name) ? 2 : 3;
		cpus += length;
		if (*cpus != '+') {
			best = PERFMON_MAX(best, score);
			score = 0;
		}
		cpus += *cpus != '\0';
	}
	return best;
}

static bool being_expanded(const struct compiler *compiler,
			   const struct perfmon_definition *definition)
{
	for (size_t i = 0; i < compiler->depth; i++)
		if (compiler->expanding[i] == definition)
			return true;
	return false;
}

/* The closest fit among `kinds` (a bit for each). An event wins a tie with a formula. */
static const struct perfmon_definition *choose(const struct compiler *compiler, const char *key,
					       unsigned kinds)
{
	const struct perfmon_bundle *bundle = compiler->compiled->bundle;
	const struct perfmon_definition *chosen = NULL;
	int best = -1;

	for (size_t i = 0; i < bundle->definition_count; i++) {
		const struct perfmon_definition *candidate = &bundle->definitions[i];

		if (!(kinds & 1U << candidate->kind) || strcasecmp(candidate->key, key) != 0)
			continue;
		int score = 2 * fit(compiler, candidate->cpus) +
			    (candidate->kind == PERFMON_DEFINES_EVENT);

		if (score > best) {
			best = score;
			chosen = candidate;
		}
	}
	return chosen;
}

static int use_event(struct compiler *compiler, const struct perfmon_definition *definition)
{
	struct perfmon_compiled_bundle *compiled = compiler->compiled;
	struct perfmon_error problem;

	for (size_t i = 0; i < compiled->event_count; i++)
		if (compiled->events[i].key == definition->key)
			return perfmon_compile_variable(&compiler->formula, i);
	if (compiled->event_count == PERFMON_MAX_BUNDLE_EVENTS)
		return perfmon_fail(compiler->formula.err, -E2BIG,
				    "more than %d events on one CPU; split the bundle",
				    PERFMON_MAX_BUNDLE_EVENTS);
	struct perfmon_compiled_event *added = &compiled->events[compiled->event_count];

	added->key = definition->key;
	added->code =
		perfmon_event_resolve(compiler->core, definition->text, &added->event, &problem);
	if (added->code == -ENOENT && !compiled->bundle->built_in) {
		compiler->line = definition->line;
		return perfmon_fail(compiler->formula.err, -ENOENT, "%s", problem.text);
	}
	if (added->code)
		added->problem = perfmon_arena_copy(&compiled->arena, problem.text);
	return perfmon_compile_variable(&compiler->formula, compiled->event_count++);
}

static int expand(struct compiler *compiler, const struct perfmon_definition *definition)
{
	if (being_expanded(compiler, definition))
		return perfmon_fail(compiler->formula.err, -EINVAL,
				    "'%s' is defined in terms of itself", definition->key);
	compiler->expanding[compiler->depth++] = definition;
	int rc = perfmon_compile_text(&compiler->formula, definition->text);

	compiler->depth--;
	if (rc && !compiler->line)
		compiler->line = definition->line;
	return rc;
}

static int variable_named(const char *name)
{
	for (size_t i = 0; i < PERFMON_COUNT_OF(variable_names); i++)
		if (!strcasecmp(variable_names[i], name))
			return (int)(PERFMON_VAR_CALLS + i);
	return -1;
}

static bool is_reserved(const char *name)
{
	return variable_named(name) >= 0 && variable_named(name) < PERFMON_VAR_SATURATED;
}

static bool counts_ticks(const struct perfmon_bundle *bundle)
{
	for (size_t i = 0; i < bundle->definition_count; i++)
		if (bundle->definitions[i].kind == PERFMON_DEFINES_EVENT &&
		    !strcasecmp(bundle->definitions[i].text, "ticks"))
			return true;
	return false;
}

/* A name that only other CPUs define is absent here; one that nobody defines is a mistake. */
static int resolve_elsewhere(struct perfmon_compiler *formula, const char *name)
{
	struct compiler *compiler = formula->context;
	const struct perfmon_bundle *bundle = compiler->compiled->bundle;
	struct perfmon_suggestion suggestion = { .word = name };

	int variable = variable_named(name);

	if (variable >= PERFMON_VAR_TICKS_P50 && variable <= PERFMON_VAR_TICKS_MAX &&
	    !counts_ticks(bundle))
		return perfmon_fail(formula->err, -EINVAL,
				    "'%s' needs batch times; add `time = ticks` to [events]", name);
	if (is_reserved(name))
		return perfmon_compile_variable(formula, (size_t)variable);
	for (size_t i = 0; i < bundle->definition_count; i++) {
		if (bundle->definitions[i].kind == PERFMON_DEFINES_TEXT ||
		    strcasecmp(bundle->definitions[i].key, name) != 0)
			continue;
		compiler->undefined = bundle->definitions[i].key;
		return perfmon_compile_number(formula, NAN);
	}
	if (variable >= 0)
		return perfmon_compile_variable(formula, (size_t)variable);
	for (size_t i = 0; i < bundle->definition_count; i++)
		perfmon_suggest(&suggestion, bundle->definitions[i].key);
	for (size_t i = 0; i < PERFMON_COUNT_OF(variable_names); i++)
		perfmon_suggest(&suggestion, variable_names[i]);
	return perfmon_fail(
		formula->err, -EINVAL, "unknown name '%s'%s", name,
		perfmon_suggestion_text(&suggestion, "; define it in [events] or [formulas]"));
}

static int resolve(struct perfmon_compiler *formula, const char *name)
{
	struct compiler *compiler = formula->context;
	const struct perfmon_definition *definition =
		choose(compiler, name, 1U << PERFMON_DEFINES_EVENT | 1U << PERFMON_DEFINES_FORMULA);

	if (!definition || is_reserved(name))
		return resolve_elsewhere(formula, name);
	return definition->kind == PERFMON_DEFINES_EVENT ? use_event(compiler, definition)
							 : expand(compiler, definition);
}

static int compile(struct compiler *compiler, const struct perfmon_definition *definition,
		   struct perfmon_compiled_formula *result)
{
	if (!definition)
		return 0;
	compiler->undefined = NULL;
	int rc = expand(compiler, definition);

	*result = (struct perfmon_compiled_formula){
		perfmon_compile_finish(&compiler->formula, &compiler->compiled->arena),
		compiler->undefined
	};
	return rc;
}

static int compile_finding(struct compiler *compiler, const struct perfmon_finding *finding,
			   struct perfmon_compiled_finding *result)
{
	struct perfmon_definition part = { .key = finding->key,
					   .text = finding->when ?: "1",
					   .line = finding->when_line };
	size_t values = 0;
	int rc = 0;

	if (!finding->is_bottleneck && (!finding->when || !finding->text))
		rc = perfmon_fail(compiler->formula.err, -EINVAL,
				  "a finding needs both when and text");
	else
		rc = compile(compiler, &part, &result->when);
	part.line = finding->text_line;
	for (const char *at = finding->text ?: ""; !rc && (at = strchr(at, '{')); at++) {
		const char *end = strchr(at, '}');

		if (!end || values == PERFMON_MAX_FINDING_VALUES) {
			compiler->line = part.line;
			rc = perfmon_fail(
				compiler->formula.err, -EINVAL,
				"a finding's text may hold up to %d formulas, each in { }",
				PERFMON_MAX_FINDING_VALUES);
			break;
		}
		part.text = perfmon_arena_printf(&compiler->compiled->arena, "%.*s",
						 (int)(end - at - 1), at + 1);
		rc = compile(compiler, &part, &result->values[values++]);
	}
	if (rc && !compiler->line)
		compiler->line = finding->line;
	return rc;
}

static const char *text_of(const struct compiler *compiler, const char *key)
{
	const struct perfmon_definition *definition =
		choose(compiler, key, 1U << PERFMON_DEFINES_TEXT);

	return definition ? definition->text : NULL;
}

static int compile_all(struct compiler *compiler)
{
	struct perfmon_compiled_bundle *compiled = compiler->compiled;
	const struct perfmon_bundle *bundle = compiled->bundle;
	int rc = 0;

	compiled->legend = text_of(compiler, "legend");
	compiled->unavailable = text_of(compiler, "unavailable");
	for (size_t i = 0; i < bundle->metric_count && !rc; i++)
		rc = compile(
			compiler,
			choose(compiler, bundle->metrics[i].key, 1U << PERFMON_DEFINES_FORMULA),
			&compiled->metrics[i]);
	for (size_t i = 0; i < bundle->finding_count && !rc; i++)
		rc = compile_finding(compiler, &bundle->findings[i], &compiled->findings[i]);
	if (rc)
		return rc;
	return compile(compiler, choose(compiler, "valid", 1U << PERFMON_DEFINES_FORMULA),
		       &compiled->valid);
}

/* The lines that this CPU does not use must make sense too. */
static int check_all_lines(struct compiler *compiler)
{
	const struct perfmon_bundle *bundle = compiler->compiled->bundle;
	int rc = 0;

	compiler->formula.resolve = resolve_elsewhere;
	for (size_t i = 0; i < bundle->definition_count && !rc; i++) {
		const struct perfmon_definition *definition = &bundle->definitions[i];

		compiler->formula.count = 0;
		compiler->line = definition->line;
		if (definition->kind == PERFMON_DEFINES_FORMULA)
			rc = expand(compiler, definition);
		else if (is_reserved(definition->key))
			rc = perfmon_fail(compiler->formula.err, -EINVAL,
					  "'%s' is a built-in name; call the event something else",
					  definition->key);
	}
	for (size_t i = 0; i < bundle->metric_count && !rc; i++) {
		bool defined = false;

		for (size_t j = 0; j < bundle->definition_count; j++)
			defined |= bundle->definitions[j].kind == PERFMON_DEFINES_FORMULA &&
				   !strcmp(bundle->definitions[j].key, bundle->metrics[i].key);
		compiler->line = bundle->metrics[i].line;
		if (!defined)
			rc = perfmon_fail(compiler->formula.err, -EINVAL,
					  "the metric '%s' has no formula; add formula = ...",
					  bundle->metrics[i].key);
	}
	return rc;
}

static struct perfmon_compiled_bundle *make(struct perfmon_bundle *bundle,
					    const struct perfmon_core *core, const char *extra_tag,
					    int (*work)(struct compiler *),
					    struct perfmon_error *err)
{
	struct perfmon_compiled_bundle *compiled = calloc(1, sizeof(*compiled));
	struct compiler compiler = {
		.compiled = compiled,
		.core = core,
		.formula = { .resolve = resolve, .context = &compiler, .err = err }
	};

	if (!compiled) {
		perfmon_fail_memory(err);
		return NULL;
	}
	compiled->bundle = bundle;
	bundle->references++;
	snprintf(compiler.tags, sizeof(compiler.tags), "%s %s", core->tags, extra_tag);
	int rc = work(&compiler);

	if (rc && !bundle->strict)
		perfmon_error_prefix(err, "%s:%d: ", bundle->file, compiler.line);
	if (!rc && compiled->arena.failed)
		rc = perfmon_fail_memory(err);
	if (!rc)
		return compiled;
	perfmon_compiled_free(compiled);
	return NULL;
}

struct perfmon_compiled_bundle *perfmon_bundle_compile(struct perfmon_bundle *bundle,
						       const struct perfmon_core *core,
						       bool metrics_register,
						       struct perfmon_error *err)
{
	return make(bundle, core, metrics_register ? "metrics" : "", compile_all, err);
}

static bool is_countable(const struct perfmon_compiled_bundle *compiled,
			 const struct perfmon_compiled_formula *formula)
{
	for (size_t i = 0; i < compiled->event_count; i++)
		if (perfmon_formula_events(formula) >> i & 1 && compiled->events[i].code)
			return false;
	return !formula->undefined;
}

bool perfmon_finding_is_countable(const struct perfmon_compiled_bundle *compiled, size_t finding)
{
	bool countable = is_countable(compiled, &compiled->findings[finding].when);

	for (size_t i = 0; i < PERFMON_MAX_FINDING_VALUES; i++)
		countable &= is_countable(compiled, &compiled->findings[finding].values[i]);
	return countable;
}

void perfmon_compiled_free(struct perfmon_compiled_bundle *compiled)
{
	if (!compiled)
		return;
	perfmon_bundle_release(compiled->bundle);
	perfmon_arena_free(&compiled->arena);
	free(compiled);
}

int perfmon_bundle_check(struct perfmon_bundle *bundle, struct perfmon_error *err)
{
	const struct perfmon_cpu *cpu = perfmon_cpu();

	for (size_t i = 0; i <= cpu->core_count; i++) {
		struct perfmon_compiled_bundle *compiled =
			i ? make(bundle, &cpu->cores[i - 1], "", compile_all, err)
			  : make(bundle, cpu->cores, "", check_all_lines, err);

		if (!compiled)
			return err ? err->code : -EINVAL;
		perfmon_compiled_free(compiled);
	}
	return 0;
}
