#include "bundle/recipe.h"

#include "base/text.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const char *const variable_names[PERFMON_VARIABLES - PERFMON_VAR_CALLS] = {
	"calls",     "packets",	    "seconds",	  "worker_ticks", "extrapolation",
	"all_calls", "all_packets", "preempted",  "ticks_p50",	  "ticks_p99",
	"ticks_max", "workers",	    "load_share",
};

struct cook {
	struct perfmon_recipe *recipe;
	const struct perfmon_core *core;
	char tags[128];
	const struct perfmon_definition *expanding[PERFMON_MAX_FORMULA_DEPTH + 1];
	size_t depth;
	const char *undefined;
	int line; /* of the innermost formula that failed */
	struct perfmon_compiler compiler;
};

/* How closely "spr+metrics zen4" fits a core: -1 for not at all, 0 for an empty list. */
static int fit(const struct cook *cook, const char *cpus)
{
	int best = *cpus ? -1 : 0, score = 0;

	while (*cpus) {
		size_t length = strcspn(cpus, " \t,+");
		char tag[32];

		perfmon_copy_text(tag, PERFMON_MIN(sizeof(tag), length + 1), cpus);
		if (!perfmon_list_has(cook->tags, tag))
			score = INT16_MIN;
		score += strcasecmp(tag, cook->core->uarch->name) ? 2 : 3;
		cpus += length;
		if (*cpus != '+') {
			best = PERFMON_MAX(best, score);
			score = 0;
		}
		cpus += *cpus != '\0';
	}
	return best;
}

static bool being_expanded(const struct cook *cook, const struct perfmon_definition *definition)
{
	for (size_t i = 0; i < cook->depth; i++)
		if (cook->expanding[i] == definition)
			return true;
	return false;
}

/* The closest fit among `kinds` (a bit for each). An event wins a tie with a formula. */
static const struct perfmon_definition *choose(const struct cook *cook, const char *key,
					       unsigned kinds)
{
	const struct perfmon_bundle *bundle = cook->recipe->bundle;
	const struct perfmon_definition *chosen = NULL;
	int best = -1;

	for (size_t i = 0; i < bundle->definition_count; i++) {
		const struct perfmon_definition *candidate = &bundle->definitions[i];

		if (!(kinds & 1U << candidate->kind) || strcasecmp(candidate->key, key) != 0)
			continue;
		int score =
			2 * fit(cook, candidate->cpus) + (candidate->kind == PERFMON_DEFINES_EVENT);

		if (score > best) {
			best = score;
			chosen = candidate;
		}
	}
	return chosen;
}

static int use_event(struct cook *cook, const struct perfmon_definition *definition)
{
	struct perfmon_recipe *recipe = cook->recipe;
	struct perfmon_error problem;

	for (size_t i = 0; i < recipe->event_count; i++)
		if (recipe->events[i].key == definition->key)
			return perfmon_compile_variable(&cook->compiler, i);
	if (recipe->event_count == PERFMON_MAX_BUNDLE_EVENTS)
		return perfmon_fail(cook->compiler.err, -E2BIG,
				    "more than %d events on one CPU; split the bundle",
				    PERFMON_MAX_BUNDLE_EVENTS);
	struct perfmon_recipe_event *added = &recipe->events[recipe->event_count];

	added->key = definition->key;
	added->code = perfmon_event_resolve(cook->core, definition->text, &added->event, &problem);
	if (added->code == -ENOENT && !recipe->bundle->built_in) {
		cook->line = definition->line;
		return perfmon_fail(cook->compiler.err, -ENOENT, "%s", problem.text);
	}
	if (added->code)
		added->problem = perfmon_arena_copy(&recipe->arena, problem.text);
	return perfmon_compile_variable(&cook->compiler, recipe->event_count++);
}

static int expand(struct cook *cook, const struct perfmon_definition *definition)
{
	if (being_expanded(cook, definition))
		return perfmon_fail(cook->compiler.err, -EINVAL,
				    "'%s' is defined in terms of itself", definition->key);
	cook->expanding[cook->depth++] = definition;
	int rc = perfmon_compile_text(&cook->compiler, definition->text);

	cook->depth--;
	if (rc && !cook->line)
		cook->line = definition->line;
	return rc;
}

static int variable_named(const char *name)
{
	for (size_t i = 0; i < PERFMON_COUNT_OF(variable_names); i++)
		if (!strcasecmp(variable_names[i], name))
			return (int)(PERFMON_VAR_CALLS + i);
	return -1;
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
static int resolve_elsewhere(struct perfmon_compiler *compiler, const char *name)
{
	struct cook *cook = compiler->context;
	const struct perfmon_bundle *bundle = cook->recipe->bundle;
	struct perfmon_suggestion suggestion = { .word = name };

	int variable = variable_named(name);

	if (variable >= PERFMON_VAR_TICKS_P50 && variable <= PERFMON_VAR_TICKS_MAX &&
	    !counts_ticks(bundle))
		return perfmon_fail(compiler->err, -EINVAL,
				    "'%s' needs batch times; add `time = ticks` to [events]", name);
	if (variable >= 0)
		return perfmon_compile_variable(compiler, (size_t)variable);
	for (size_t i = 0; i < bundle->definition_count; i++) {
		if (bundle->definitions[i].kind == PERFMON_DEFINES_TEXT ||
		    strcasecmp(bundle->definitions[i].key, name) != 0)
			continue;
		cook->undefined = bundle->definitions[i].key;
		return perfmon_compile_number(compiler, NAN);
	}
	for (size_t i = 0; i < bundle->definition_count; i++)
		perfmon_suggest(&suggestion, bundle->definitions[i].key);
	for (size_t i = 0; i < PERFMON_COUNT_OF(variable_names); i++)
		perfmon_suggest(&suggestion, variable_names[i]);
	return perfmon_fail(compiler->err, -EINVAL, "unknown name '%s'%s", name,
			    perfmon_suggestion_text(&suggestion));
}

static int resolve(struct perfmon_compiler *compiler, const char *name)
{
	struct cook *cook = compiler->context;
	const struct perfmon_definition *definition =
		choose(cook, name, 1U << PERFMON_DEFINES_EVENT | 1U << PERFMON_DEFINES_FORMULA);

	if (!definition || variable_named(name) >= 0)
		return resolve_elsewhere(compiler, name);
	return definition->kind == PERFMON_DEFINES_EVENT ? use_event(cook, definition)
							 : expand(cook, definition);
}

static int compile(struct cook *cook, const struct perfmon_definition *definition,
		   struct perfmon_recipe_formula *result)
{
	if (!definition)
		return 0;
	cook->undefined = NULL;
	int rc = expand(cook, definition);

	*result = (struct perfmon_recipe_formula){
		perfmon_compile_finish(&cook->compiler, &cook->recipe->arena), cook->undefined
	};
	return rc;
}

static int compile_finding(struct cook *cook, const struct perfmon_finding *finding,
			   struct perfmon_recipe_finding *result)
{
	struct perfmon_definition part = { .key = finding->key,
					   .text = finding->when,
					   .line = finding->when_line };
	size_t values = 0;
	int rc = 0;

	if (!finding->when || !finding->text)
		rc = perfmon_fail(cook->compiler.err, -EINVAL,
				  "a finding needs both when and text");
	rc = rc ?: compile(cook, &part, &result->when);
	part.line = finding->text_line;
	for (const char *at = finding->text; !rc && (at = strchr(at, '{')); at++) {
		const char *end = strchr(at, '}');

		if (!end || values == PERFMON_MAX_FINDING_VALUES) {
			cook->line = part.line;
			rc = perfmon_fail(
				cook->compiler.err, -EINVAL,
				"a finding's text may hold up to %d formulas, each in { }",
				PERFMON_MAX_FINDING_VALUES);
			break;
		}
		part.text = perfmon_arena_printf(&cook->recipe->arena, "%.*s", (int)(end - at - 1),
						 at + 1);
		rc = compile(cook, &part, &result->values[values++]);
	}
	if (rc && !cook->line)
		cook->line = finding->line;
	return rc;
}

static const char *text_of(const struct cook *cook, const char *key)
{
	const struct perfmon_definition *definition = choose(cook, key, 1U << PERFMON_DEFINES_TEXT);

	return definition ? definition->text : NULL;
}

static int cook_recipe(struct cook *cook)
{
	struct perfmon_recipe *recipe = cook->recipe;
	const struct perfmon_bundle *bundle = recipe->bundle;
	int rc = 0;

	recipe->legend = text_of(cook, "legend");
	recipe->unavailable = text_of(cook, "unavailable");
	for (size_t i = 0; i < bundle->metric_count && !rc; i++)
		rc = compile(cook,
			     choose(cook, bundle->metrics[i].key, 1U << PERFMON_DEFINES_FORMULA),
			     &recipe->metrics[i]);
	for (size_t i = 0; i < bundle->finding_count && !rc; i++)
		rc = compile_finding(cook, &bundle->findings[i], &recipe->findings[i]);
	return rc
		       ?: compile(cook, choose(cook, "valid", 1U << PERFMON_DEFINES_FORMULA),
				  &recipe->valid);
}

/* The lines that this CPU does not use must make sense too. */
static int check_all_lines(struct cook *cook)
{
	const struct perfmon_bundle *bundle = cook->recipe->bundle;
	int rc = 0;

	cook->compiler.resolve = resolve_elsewhere;
	for (size_t i = 0; i < bundle->definition_count && !rc; i++) {
		const struct perfmon_definition *definition = &bundle->definitions[i];

		cook->compiler.count = 0;
		cook->line = definition->line;
		if (definition->kind == PERFMON_DEFINES_FORMULA)
			rc = expand(cook, definition);
		else if (variable_named(definition->key) >= 0)
			rc = perfmon_fail(cook->compiler.err, -EINVAL,
					  "'%s' is a built-in name; call the event something else",
					  definition->key);
	}
	for (size_t i = 0; i < bundle->metric_count && !rc; i++) {
		bool defined = false;

		for (size_t j = 0; j < bundle->definition_count; j++)
			defined |= bundle->definitions[j].kind == PERFMON_DEFINES_FORMULA &&
				   !strcmp(bundle->definitions[j].key, bundle->metrics[i].key);
		cook->line = bundle->metrics[i].line;
		if (!defined)
			rc = perfmon_fail(cook->compiler.err, -EINVAL,
					  "the metric '%s' has no formula; add formula = ...",
					  bundle->metrics[i].key);
	}
	return rc;
}

static struct perfmon_recipe *make(struct perfmon_bundle *bundle, const struct perfmon_core *core,
				   const char *extra_tag, int (*work)(struct cook *),
				   struct perfmon_error *err)
{
	struct perfmon_recipe *recipe = calloc(1, sizeof(*recipe));
	struct cook cook = { .recipe = recipe,
			     .core = core,
			     .compiler = { .resolve = resolve, .context = &cook, .err = err } };

	if (!recipe) {
		perfmon_fail_memory(err);
		return NULL;
	}
	recipe->bundle = bundle;
	bundle->references++;
	snprintf(cook.tags, sizeof(cook.tags), "%s %s", core->tags, extra_tag);
	int rc = work(&cook);

	if (rc && !bundle->strict)
		perfmon_error_prefix(err, "%s:%d: ", bundle->file, cook.line);
	if (!rc && recipe->arena.failed)
		rc = perfmon_fail_memory(err);
	if (!rc)
		return recipe;
	perfmon_recipe_free(recipe);
	return NULL;
}

struct perfmon_recipe *perfmon_recipe_make(struct perfmon_bundle *bundle,
					   const struct perfmon_core *core, bool metrics_register,
					   struct perfmon_error *err)
{
	return make(bundle, core, metrics_register ? "metrics" : "", cook_recipe, err);
}

void perfmon_recipe_free(struct perfmon_recipe *recipe)
{
	if (!recipe)
		return;
	perfmon_bundle_release(recipe->bundle);
	perfmon_arena_free(&recipe->arena);
	free(recipe);
}

int perfmon_recipe_check(struct perfmon_bundle *bundle, struct perfmon_error *err)
{
	const struct perfmon_cpu *cpu = perfmon_cpu();

	for (size_t i = 0; i <= cpu->core_count; i++) {
		struct perfmon_recipe *recipe =
			i ? make(bundle, &cpu->cores[i - 1], "", cook_recipe, err)
			  : make(bundle, cpu->cores, "", check_all_lines, err);

		if (!recipe)
			return err ? err->code : -EINVAL;
		perfmon_recipe_free(recipe);
	}
	return 0;
}
