#include "bundle/formula.h"
#include "fuzz.h"

static const double variables[] = { 0, 1, -3, 1e300 };

static int resolve(struct perfmon_compiler *compiler, const char *name)
{
	if (*name == 'r')
		return perfmon_compile_text(compiler, "a * (r + 1)");
	return perfmon_compile_variable(compiler, (uint8_t)*name % PERFMON_COUNT_OF(variables));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	char *text = strndup((const char *)data, size);
	struct perfmon_arena arena = { 0 };
	struct perfmon_error err;
	struct perfmon_compiler compiler = { .resolve = resolve, .err = &err };

	if (!perfmon_compile_text(&compiler, text)) {
		struct perfmon_formula formula = perfmon_compile_finish(&compiler, &arena);

		perfmon_formula_evaluate(&formula, variables);
	}
	perfmon_arena_free(&arena);
	free(text);
	return 0;
}
