#include "base/text.h"
#include "bundle/compiled.h"
#include "bundle/registry.h"
#include "unit.h"

#define HEAD "[bundle]\nname = test\n[events]\nt = ticks\n"

static struct perfmon_error err;

static struct perfmon_bundle *load(const char *text)
{
	err.text[0] = '\0';
	return perfmon_registry_load("test.ini", text, strlen(text), &err);
}

/* The first metric on a CPU, where t is 10 and there are 4 packets. */
static double evaluate(const char *text, const char *cpu_name)
{
	double variables[PERFMON_VARIABLES] = { 10, [PERFMON_VAR_PACKETS] = 4 };
	struct perfmon_bundle *bundle = load(text);
	struct perfmon_cpu cpu;

	assert_string_equal(err.text, "");
	assert_int_equal(perfmon_cpu_describe(&cpu, cpu_name, &err), 0);
	struct perfmon_compiled_bundle *compiled =
		perfmon_bundle_compile(bundle, cpu.cores, false, &err);
	double value = perfmon_formula_evaluate(&compiled->metrics[0].formula, variables);

	perfmon_compiled_free(compiled);
	return value;
}

static double formula(const char *text)
{
	struct perfmon_buffer file = { 0 };

	perfmon_buffer_printf(&file, HEAD "[metric m]\nformula = %s\n", text);
	double value = evaluate(file.bytes, "spr");

	perfmon_buffer_free(&file);
	return value;
}

TEST(operators_bind_as_in_arithmetic)
{
	assert_near(formula("2 + 3 * t / packets - 1"), 8.5, 0);
	assert_near(formula("t - 4 - 3"), 3, 0);
	assert_near(formula("-t * -(1 + 1e1)"), 110, 0);
	assert_near(formula("MAX(0, 3 - t, min(t, 2))"), 2, 0);
	assert_near(formula("t >= 10 and t < 10 or t > 2 * packets"), 1, 0);
}

TEST(division_by_zero_is_absent_and_stays_so)
{
	assert_true(isnan(formula("t / 0")));
	assert_true(isnan(formula("max(0, t / (packets - 4))")));
	assert_true(isnan(formula("1e308 * t")));
}

static double random_formula(struct perfmon_buffer *text, int depth)
{
	if (!depth || !dice(4)) {
		uint32_t number = dice(9);

		perfmon_buffer_printf(text, number ? "%u" : "t", number);
		return number ?: 10;
	}
	char operation = "+-*"[dice(3)];

	perfmon_buffer_add_text(text, "(");
	double left = random_formula(text, depth - 1);

	perfmon_buffer_printf(text, "%*c", (int)dice(3), operation);
	double right = random_formula(text, depth - 1);

	perfmon_buffer_add_text(text, ")");
	return operation == '+' ? left + right : operation == '-' ? left - right : left * right;
}

TEST(random_formulas_give_what_c_gives)
{
	for (int i = 0; i < 300; i++) {
		struct perfmon_buffer text = { 0 };
		double expected = random_formula(&text, 7);

		assert_near(formula(text.bytes), expected, 0);
		perfmon_buffer_free(&text);
	}
}

TEST(a_file_reads_the_same_however_it_was_saved)
{
	static const char *const files[] = {
		HEAD "[metric m]\nformula = t / packets\n",
		"\xef\xbb\xbf[bundle]\r\nname = test\r\n\r\n[events]\r\nt = ticks\r\n[metric "
		"m]\r\nformula = t / packets",
		"[bundle]\rname = test\r[events]\rt = ticks\r[metric m]\rformula = t / packets\r",
		"  [ Bundle ] \n\tNAME=Test  \n [EVENTS]\n   T :  TICKS\n[Metric   M]\n  Formula = "
		"T/Packets \n\n\n",
		"# why\n[bundle] ; this\nname = test # one\n[events]\nt = ticks\n[metric "
		"m]\nformula = t / packets ; each\n",
	};

	for (size_t i = 0; i < PERFMON_COUNT_OF(files); i++) {
		assert_near(evaluate(files[i], "spr"), 2.5, 0);
		assert_string_equal(perfmon_registry_find("test", &err)->metrics[0].key, "m");
	}
}

TEST(the_closest_section_wins_whatever_the_order)
{
	static const char file[] =
		HEAD "[metric m]\nformula = t * w\n[formulas amd]\nw = 2\n[formulas zen4+smt]\nw = "
		     "4\n[formulas spr, zen4]\nw = 3\n";

	assert_near(evaluate(file, "zen3"), 20, 0);
	assert_near(evaluate(file, "spr"), 30, 0);
	assert_near(evaluate(file, "zen4+smt"), 40, 0);
	assert_true(isnan(evaluate(file, "icx")));
}

TEST(a_bad_file_is_refused_with_line_and_cause_and_the_old_one_stays)
{
	static const char *const cases[][2] = {
		{ "name = x\n", "test.ini:1: this line is outside any section" },
		{ "[events]\nt = ticks\n", "test.ini:1: no name" },
		{ "[bundle]\nname = a b\n", "test.ini:2: 'a b' cannot name a bundle" },
		{ "[bundle]\nname = test\n", "nothing to measure" },
		{ "[bundle]\nname = test\nformat = 2\n",
		  "test.ini:3: this release reads format 1" },
		{ "[bundle]\nname = test\nsumary = x\n", "did you mean summary" },
		{ HEAD "t = cycles\n", "test.ini:5: 't' is already defined on line 4" },
		{ HEAD "packets = ticks\n", "test.ini:5: 'packets' is a built-in name" },
		{ HEAD "x = tikcs\n", "test.ini:5: unknown event 'tikcs'" },
		{ HEAD "words only\n", "test.ini:5: expected [section] or key = value" },
		{ HEAD "[events sprr]\n", "test.ini:5: unknown CPU 'sprr'; did you mean spr" },
		{ HEAD "[metric m]\nhelp = x\n", "test.ini:5: the metric 'm' has no formula" },
		{ HEAD "[metric m]\nformula = (t\n",
		  "test.ini:6: the formula ends where ')' should follow" },
		{ HEAD "[metric m]\nformula = 1,5 * t\n",
		  "test.ini:6: expected an operator at ',5 * t'" },
		{ HEAD "[metric m]\nformula = t * a\n[formulas]\na = m\n", "in terms of itself" },
		{ HEAD "[formulas neoverse]\na = b\n", "test.ini:6: unknown name 'b'" },
		{ HEAD "[finding f]\nwhen = t > 1\ntext = has {u}\n",
		  "test.ini:7: unknown name 'u'" },
		{ "[bundle]\nname = test\ndefinitions = nothing\n[events]\nt = ticks\n",
		  "no such bundle" },
	};
	const struct perfmon_bundle *old = load(HEAD);

	for (size_t i = 0; i < PERFMON_COUNT_OF(cases); i++) {
		assert_null(load(cases[i][0]));
		assert_contains(err.text, cases[i][1]);
		assert_ptr_equal(perfmon_registry_find("test", &err), old);
	}
	assert_null(perfmon_registry_load("test.ini", "\xff\xfe[\0b\0", 6, &err));
	assert_contains(err.text, "UTF-16");
}

/* `item` is written `count` times, with its number where it has a %zu. */
static bool loads_with(const char *start, const char *item, size_t count, const char *middle,
		       const char *closing)
{
	struct perfmon_buffer file = { 0 };

	perfmon_buffer_add_text(&file, start);
	for (size_t i = 0; i < count; i++)
		perfmon_buffer_printf(&file, item, i, i + 1, i + 1);
	perfmon_buffer_add_text(&file, middle);
	for (size_t i = 0; i < count; i++)
		perfmon_buffer_add_text(&file, closing);
	bool loaded = load(file.bytes);

	perfmon_buffer_free(&file);
	return loaded;
}

TEST(limits_hold_just_below_and_far_above)
{
	assert_true(loads_with(HEAD "[metric m]\nformula = ", "(", PERFMON_MAX_FORMULA_DEPTH - 1,
			       "t", ")"));
	assert_false(loads_with(HEAD "[metric m]\nformula = ", "(", 30000, "t", ")"));
	assert_contains(err.text, "nests more than");
	assert_true(loads_with(HEAD "[metric m]\nformula = ", "t + ",
			       PERFMON_MAX_FORMULA_STEPS / 2 - 1, "t", ""));
	assert_false(loads_with(HEAD "[metric m]\nformula = a0\n[formulas]\n",
				"a%zu = a%zu + a%zu\n", 14, "a14 = t\n", ""));
	assert_contains(err.text, "terms");
	assert_true(loads_with(HEAD, "[metric m%zu]\nformula = t\n", PERFMON_MAX_BUNDLE_METRICS, "",
			       ""));
	assert_false(loads_with(HEAD, "[metric m%zu]\nformula = t\n", 1000, "", ""));
	assert_true(loads_with(HEAD, "e%zu = ticks\n", PERFMON_MAX_BUNDLE_EVENTS - 1, "", ""));
	assert_false(loads_with(HEAD, "e%zu = ticks\n", 1000, "", ""));
	assert_true(loads_with(HEAD, "#", PERFMON_MAX_BUNDLE_BYTES - strlen(HEAD), "", ""));
	assert_false(loads_with(HEAD, "#", 100 * PERFMON_MAX_BUNDLE_BYTES, "", ""));
	assert_contains(err.text, "larger than the limit");
}

TEST(every_built_in_bundle_makes_sense_on_every_cpu)
{
	assert_int_equal(perfmon_registry_init(&err), 0);
	for (size_t i = 0; i < perfmon_registry_count(); i++) {
		assert_int_equal(perfmon_bundle_check(perfmon_registry_at(i), &err), 0);
		for (const struct perfmon_uarch *uarch = perfmon_uarchs; uarch->events; uarch++) {
			struct perfmon_cpu cpu;

			perfmon_cpu_describe(&cpu, uarch->name, &err);
			struct perfmon_compiled_bundle *compiled = perfmon_bundle_compile(
				perfmon_registry_at(i), cpu.cores, true, &err);

			for (size_t event = 0; event < compiled->event_count; event++)
				assert_int_not_equal(compiled->events[event].code, -ENOENT);
			perfmon_compiled_free(compiled);
		}
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(operators_bind_as_in_arithmetic),
		cmocka_unit_test(division_by_zero_is_absent_and_stays_so),
		cmocka_unit_test(random_formulas_give_what_c_gives),
		cmocka_unit_test(a_file_reads_the_same_however_it_was_saved),
		cmocka_unit_test(the_closest_section_wins_whatever_the_order),
		cmocka_unit_test(a_bad_file_is_refused_with_line_and_cause_and_the_old_one_stays),
		cmocka_unit_test(limits_hold_just_below_and_far_above),
		cmocka_unit_test(every_built_in_bundle_makes_sense_on_every_cpu),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
