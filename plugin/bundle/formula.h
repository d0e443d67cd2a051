/* Metric formulas: compiled once, evaluated for each row. NaN stands for an absent value. */
#pragma once

#include "base/arena.h"
#include "base/capacity.h"
#include "base/error.h"

struct perfmon_step {
	char operation;
	uint8_t variable;
	double number;
};

struct perfmon_formula {
	const struct perfmon_step *steps;
	size_t count;
	uint64_t variables; /* a bit for each that it reads */
};

struct perfmon_compiler {
	/* Gives a name its meaning, by calling one of the three functions below. */
	int (*resolve)(struct perfmon_compiler *compiler, const char *name);
	void *context;
	struct perfmon_error *err;

	struct perfmon_step steps[PERFMON_MAX_FORMULA_STEPS];
	size_t count, depth;
};

int perfmon_compile_text(struct perfmon_compiler *compiler, const char *text);
int perfmon_compile_variable(struct perfmon_compiler *compiler, size_t variable);
int perfmon_compile_number(struct perfmon_compiler *compiler, double number);

/* Moves what was compiled into `arena`, and leaves the compiler ready for another formula. */
struct perfmon_formula perfmon_compile_finish(struct perfmon_compiler *compiler,
					      struct perfmon_arena *arena);

double perfmon_formula_evaluate(const struct perfmon_formula *formula, const double *variables);

/* The length of the name at the start of `text`; 0 if there is none. */
size_t perfmon_name_length(const char *text);
