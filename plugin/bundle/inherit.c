/* `definitions = PARENT`: what a bundle takes over from another. */
#include "bundle/bundle.h"

/* A bundle with bottlenecks of its own can then start a descent where its parent can. */
static int inherit_bottlenecks(struct perfmon_bundle *bundle, const struct perfmon_bundle *parent,
			       struct perfmon_error *err)
{
	struct perfmon_arena *arena = &bundle->arena;
	bool has_own = false;

	for (size_t i = 0; i < bundle->finding_count; i++)
		has_own |= bundle->findings[i].is_bottleneck;
	for (size_t i = 0; has_own && i < parent->finding_count; i++) {
		const struct perfmon_finding *from = &parent->findings[i];

		if (!from->is_bottleneck)
			continue;
		if (bundle->finding_count == PERFMON_MAX_BUNDLE_FINDINGS)
			return perfmon_fail(
				err, -E2BIG,
				"%s:1: more than %d findings and bottlenecks with those of %s",
				bundle->file, PERFMON_MAX_BUNDLE_FINDINGS, parent->name);
		struct perfmon_finding *to =
			PERFMON_APPEND(bundle->findings, bundle->finding_count);

		if (!to)
			return perfmon_fail_memory(err);
		*to = (struct perfmon_finding){ .key = perfmon_arena_copy(arena, from->key),
						.when = perfmon_arena_copy(arena, from->when),
						.text = perfmon_arena_copy(arena, from->text),
						.is_bottleneck = true,
						.under = perfmon_arena_copy(arena, from->under),
						.next = perfmon_arena_copy(arena, from->next),
						.line = 1,
						.when_line = 1,
						.text_line = 1 };
	}
	return arena->failed ? perfmon_fail_memory(err) : 0;
}

int perfmon_bundle_inherit(struct perfmon_bundle *bundle, const struct perfmon_bundle *parent,
			   struct perfmon_error *err)
{
	struct perfmon_arena *arena = &bundle->arena;

	if (bundle->definition_count + parent->definition_count > PERFMON_MAX_BUNDLE_DEFINITIONS)
		return perfmon_fail(err, -E2BIG,
				    "%s:1: more than %d events and formulas with those of %s",
				    bundle->file, PERFMON_MAX_BUNDLE_DEFINITIONS, parent->name);
	for (size_t i = 0; i < parent->definition_count; i++) {
		const struct perfmon_definition *from = &parent->definitions[i];
		struct perfmon_definition *to =
			PERFMON_APPEND(bundle->definitions, bundle->definition_count);

		if (!to)
			return perfmon_fail_memory(err);
		*to = (struct perfmon_definition){ from->kind, perfmon_arena_copy(arena, from->key),
						   perfmon_arena_copy(arena, from->text),
						   perfmon_arena_copy(arena, from->cpus), 1 };
	}
	return inherit_bottlenecks(bundle, parent, err);
}
