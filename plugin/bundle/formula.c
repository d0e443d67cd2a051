#include "bundle/formula.h"

#include "base/text.h"

#include <math.h>
#include <string.h>

enum {
	NUMBER = 'n',
	VARIABLE = 'v',
	NEGATE = '~',
	SMALLER = 'm',
	LARGER = 'M',
	AT_MOST = '[',
	AT_LEAST = ']'
};

/* Binary operators, the loosest first. */
static const struct {
	const char *text;
	char operation;
	int precedence;
} operators[] = {
	{ "or", '|', 1 }, { "and", '&', 2 }, { "<=", AT_MOST, 3 }, { ">=", AT_LEAST, 3 },
	{ "<", '<', 3 },  { ">", '>', 3 },   { "+", '+', 4 },	   { "-", '-', 4 },
	{ "*", '*', 5 },  { "/", '/', 5 },
};

static int compile_expression(struct perfmon_compiler *compiler, const char **at, int precedence);

size_t perfmon_name_length(const char *text)
{
	if (*text >= '0' && *text <= '9')
		return 0;
	return strspn(text, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ_0123456789");
}

static int emit(struct perfmon_compiler *compiler, struct perfmon_step step)
{
	if (compiler->count == PERFMON_MAX_FORMULA_STEPS)
		return perfmon_fail(compiler->err, -E2BIG,
				    "the formula has more than %d terms with its parts written "
				    "out; simplify it",
				    PERFMON_MAX_FORMULA_STEPS);
	compiler->steps[compiler->count++] = step;
	return 0;
}

static int emit_operation(struct perfmon_compiler *compiler, char operation)
{
	return emit(compiler, (struct perfmon_step){ .operation = operation });
}

int perfmon_compile_variable(struct perfmon_compiler *compiler, size_t variable)
{
	return emit(compiler,
		    (struct perfmon_step){ .operation = VARIABLE, .variable = (uint8_t)variable });
}

int perfmon_compile_number(struct perfmon_compiler *compiler, double number)
{
	return emit(compiler, (struct perfmon_step){ .operation = NUMBER, .number = number });
}

static const char *skip_spaces(const char **at)
{
	return *at += strspn(*at, " \t");
}

/* Takes a symbol, or a whole word. */
static bool take(const char **at, const char *text)
{
	size_t length = strlen(text);

	if (strncasecmp(skip_spaces(at), text, length) != 0 ||
	    (perfmon_name_length(text) && perfmon_name_length(*at) != length))
		return false;
	*at += length;
	return true;
}

static int expected(struct perfmon_compiler *compiler, const char *what, const char *at)
{
	if (!*at)
		return perfmon_fail(compiler->err, -EINVAL,
				    "the formula ends where %s should follow", what);
	return perfmon_fail(compiler->err, -EINVAL, "expected %s at '%.30s'", what, at);
}

static int close_bracket(struct perfmon_compiler *compiler, const char **at)
{
	return take(at, ")") ? 0 : expected(compiler, "')'", *at);
}

/* Compiles the last operand of an operation, then the operation. */
static int compile_operation(struct perfmon_compiler *compiler, const char **at, int precedence,
			     char operation)
{
	int rc = compile_expression(compiler, at, precedence);

	if (rc)
		return rc;
	return emit_operation(compiler, operation);
}

static int compile_call(struct perfmon_compiler *compiler, const char **at, const char *function)
{
	bool smaller = !strcasecmp(function, "min");

	if (!smaller && strcasecmp(function, "max") != 0)
		return perfmon_fail(compiler->err, -EINVAL,
				    "unknown function '%s'; there are min and max", function);
	int rc = compile_expression(compiler, at, 0);

	while (!rc && take(at, ","))
		rc = compile_operation(compiler, at, 0, smaller ? SMALLER : LARGER);
	if (rc)
		return rc;
	return close_bracket(compiler, at);
}

static int compile_operand(struct perfmon_compiler *compiler, const char **at)
{
	size_t length = perfmon_name_length(skip_spaces(at));
	char name[PERFMON_MAX_KEY + 2], *end;

	if (take(at, "-"))
		return compile_operation(compiler, at, INT8_MAX, NEGATE);
	if (take(at, "(")) {
		int rc = compile_expression(compiler, at, 0);

		if (rc)
			return rc;
		return close_bracket(compiler, at);
	}
	if (length) {
		perfmon_copy_text(name, PERFMON_MIN(sizeof(name), length + 1), *at);
		*at += length;
		return take(at, "(") ? compile_call(compiler, at, name)
				     : compiler->resolve(compiler, name);
	}
	double number = perfmon_parse_real(*at, &end);

	if (end == *at || !isfinite(number))
		return expected(compiler, "a number, a name or '('", *at);
	*at = end;
	return perfmon_compile_number(compiler, number);
}

static int take_operator(const char **at, int above_precedence)
{
	for (size_t i = 0; i < PERFMON_COUNT_OF(operators); i++)
		if (operators[i].precedence > above_precedence && take(at, operators[i].text))
			return (int)i;
	return -1;
}

static int compile_expression(struct perfmon_compiler *compiler, const char **at, int precedence)
{
	if (compiler->depth == PERFMON_MAX_FORMULA_DEPTH)
		return perfmon_fail(compiler->err, -E2BIG,
				    "the formula nests more than %d deep; simplify it",
				    PERFMON_MAX_FORMULA_DEPTH);
	compiler->depth++;
	int rc = compile_operand(compiler, at);

	for (int found; !rc && (found = take_operator(at, precedence)) >= 0;)
		rc = compile_operation(compiler, at, operators[found].precedence,
				       operators[found].operation);
	compiler->depth--;
	return rc;
}

int perfmon_compile_text(struct perfmon_compiler *compiler, const char *text)
{
	int rc = compile_expression(compiler, &text, 0);

	return !rc && *skip_spaces(&text) ? expected(compiler, "an operator", text) : rc;
}

struct perfmon_formula perfmon_compile_finish(struct perfmon_compiler *compiler,
					      struct perfmon_arena *arena)
{
	struct perfmon_step *steps = perfmon_arena_alloc(arena, compiler->count * sizeof(*steps));
	struct perfmon_formula formula = { .steps = steps, .count = steps ? compiler->count : 0 };

	for (size_t i = 0; i < formula.count; i++) {
		steps[i] = compiler->steps[i];
		if (steps[i].operation == VARIABLE)
			formula.variables |= 1ULL << steps[i].variable;
	}
	compiler->count = 0;
	return formula;
}

static double apply(char operation, double a, double b)
{
	if (isnan(a) || isnan(b))
		return NAN;
	switch (operation) {
	case '+':
		return a + b;
	case '-':
		return a - b;
	case '*':
		return a * b;
	case '/':
		return b != 0 ? a / b : NAN;
	case SMALLER:
		return fmin(a, b);
	case LARGER:
		return fmax(a, b);
	case '<':
		return a < b;
	case '>':
		return a > b;
	case AT_MOST:
		return a <= b;
	case AT_LEAST:
		return a >= b;
	case '&':
		return a != 0 && b != 0;
	default:
		return a != 0 || b != 0;
	}
}

double perfmon_formula_evaluate(const struct perfmon_formula *formula, const double *variables)
{
	/* Each level of nesting holds at most two values. */
	double below[2 * PERFMON_MAX_FORMULA_DEPTH + 2], top = NAN;
	size_t height = 0;

	for (const struct perfmon_step *step = formula->steps;
	     step < formula->steps + formula->count; step++) {
		if (step->operation == NUMBER || step->operation == VARIABLE) {
			below[height++] = top;
			top = step->operation == NUMBER ? step->number : variables[step->variable];
		} else if (step->operation == NEGATE) {
			top = -top;
		} else if (height) {
			top = apply(step->operation, below[--height], top);
		}
	}
	return isfinite(top) ? top : NAN;
}
