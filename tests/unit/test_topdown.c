/* Our codes and formulas against the vendors', from the tables in tests/data. */
#include "base/system.h"
#include "base/text.h"
#include "bundle/compiled.h"
#include "bundle/registry.h"
#include "unit.h"

enum {
	MOST_FIELDS = 16
};
enum {
	CASE_CPU,
	CASE_NAME,
	CASE_COUNTS,
	CASE_RETIRING
};
enum {
	CODE_CPU,
	CODE_VENDOR_NAME = 2,
	CODE_LIBPFM_NAME,
	CODE_CONFIG = 10,
	CODE_LIBPFM_AGREES
};

static struct perfmon_error err;

static size_t for_each_row(const char *path, void (*visit)(char **fields, void *context),
			   void *context)
{
	struct perfmon_buffer table = { 0 };
	size_t rows = 0;

	assert_int_equal(perfmon_read_file(path, 1 << 20, &table, &err), 0);
	char *rest = strchr(table.bytes, '\n') + 1;

	for (char *line; (line = strsep(&rest, "\n")) && *line; rows++) {
		char *fields[MOST_FIELDS];

		for (size_t i = 0; i < MOST_FIELDS; i++)
			fields[i] = strsep(&line, "\t");
		visit(fields, context);
	}
	perfmon_buffer_free(&table);
	return rows;
}

static void check_code(char **fields, void *checked)
{
	uint64_t expected = strtoull(fields[CODE_CONFIG], NULL, 16);
	struct perfmon_event event;
	struct perfmon_cpu cpu;

	assert_int_equal(perfmon_cpu_describe(&cpu, fields[CODE_CPU], &err), 0);
	for (int name = CODE_VENDOR_NAME; name <= CODE_LIBPFM_NAME; name++) {
		/* libpfm4's list of Zen 4 fills lacks a bit that no source uses. */
		if (perfmon_event_resolve(cpu.cores, fields[name], &event, &err) ||
		    strstr(fields[name], "ALT_MEM_NEAR_FAR"))
			continue;
		if (event.config != expected)
			fail_msg("%s on %s is %#lx", fields[name], fields[CODE_CPU], event.config);
		++*(size_t *)checked;
	}
}

TEST(every_name_that_resolves_gives_the_vendors_code)
{
	size_t checked = 0;

	assert_true(for_each_row(DATA "/encodings.tsv", check_code, &checked) > 380);
	assert_true(checked > 450);
}

static void check_shared_code(char **fields, void *checked)
{
	for (char *cpus = fields[0], *name; (name = strsep(&cpus, " "));) {
		struct perfmon_event event;
		struct perfmon_cpu cpu;

		assert_int_equal(perfmon_cpu_describe(&cpu, name, &err), 0);
		if (perfmon_event_resolve(cpu.cores, fields[1], &event, &err))
			continue;
		if (event.config != strtoull(fields[2], NULL, 16))
			fail_msg("%s on %s is %#lx", fields[1], name, event.config);
		++*(size_t *)checked;
	}
}

TEST(so_does_every_name_of_the_second_table)
{
	size_t checked = 0;

	for_each_row(DATA "/more-encodings.tsv", check_shared_code, &checked);
	assert_true(checked > 600);
}

struct lookup {
	const char *cpu, *name;
	uint64_t config;
};

static void find_code(char **fields, void *context)
{
	struct lookup *lookup = context;
	size_t length = strlen(lookup->name);

	if (!strcmp(fields[CODE_CPU], lookup->cpu) &&
	    !strncmp(fields[CODE_VENDOR_NAME], lookup->name, length) &&
	    perfmon_list_has("- _P", fields[CODE_VENDOR_NAME][length]
					     ? fields[CODE_VENDOR_NAME] + length
					     : "-") &&
	    !lookup->config)
		lookup->config = strtoull(fields[CODE_CONFIG], NULL, 16);
}

/* With a busy sibling, we count for one thread what Intel counts for the core. */
static void as_seen_by_one_thread(struct lookup *lookup, double *count)
{
	if (!strcmp(lookup->name, "CPU_CLK_UNHALTED.THREAD_ANY"))
		lookup->name = "CPU_CLK_UNHALTED.THREAD";
	if (!strcmp(lookup->name, "INT_MISC.RECOVERY_CYCLES_ANY")) {
		lookup->name = "INT_MISC.RECOVERY_CYCLES";
		*count /= 2;
	}
}

static void set_counts(const struct perfmon_compiled_bundle *compiled, char **fields,
		       double *variables)
{
	for (size_t i = 0; i < compiled->event_count; i++)
		variables[i] = !strcmp(compiled->events[i].key, "alone")       ? 0
			       : !strcmp(compiled->events[i].key, "reference") ? 1
									       : NAN;
	for (char *rest = fields[CASE_COUNTS], *value; (value = strsep(&rest, ";"));) {
		struct lookup lookup = { fields[CASE_CPU], strsep(&value, "="), 0 };
		double count = strtod(value, NULL);

		as_seen_by_one_thread(&lookup, &count);
		for_each_row(DATA "/encodings.tsv", find_code, &lookup);
		for (size_t i = 0; i < compiled->event_count; i++)
			variables[i] = compiled->events[i].event.config == lookup.config
					       ? count
					       : variables[i];
	}
}

static void check_case(char **fields, void *bundle_name)
{
	static const char *const keys[] = { "retiring", "bad_speculation", "frontend_bound",
					    "backend_bound" };
	struct perfmon_bundle *bundle = perfmon_registry_find(bundle_name, &err);
	bool metrics = strstr(fields[CASE_NAME], "perf-metrics");
	double variables[PERFMON_VARIABLES];
	struct perfmon_cpu cpu;
	char name[64];

	snprintf(name, sizeof(name), "%s%s", fields[CASE_CPU],
		 strstr(fields[CASE_NAME], "smt-on") ? "+smt"
		 : strstr(fields[CASE_NAME], "r0p2") ? "+early"
						     : "");
	perfmon_cpu_describe(&cpu, name, &err);
	struct perfmon_compiled_bundle *compiled =
		perfmon_bundle_compile(bundle, cpu.cores, metrics, &err);

	set_counts(compiled, fields, variables);
	for (size_t share = 0; share < PERFMON_COUNT_OF(keys); share++) {
		size_t metric = 0;

		while (strcmp(bundle->metrics[metric].key, keys[share]) != 0)
			metric++;
		double ours =
			perfmon_formula_evaluate(&compiled->metrics[metric].formula, variables);

		if (!(fabs(ours - strtod(fields[CASE_RETIRING + share], NULL)) < 1e-5))
			fail_msg("%s %s: %s is %f", name, fields[CASE_NAME], keys[share], ours);
	}
	assert_near(perfmon_formula_evaluate(&compiled->valid.formula, variables), 1, 0);
	perfmon_compiled_free(compiled);
}

TEST(every_case_gives_the_vendors_shares)
{
	assert_int_equal(perfmon_registry_init(&err), 0);
	assert_int_equal(for_each_row(DATA "/topdown-cases.tsv", check_case, "topdown-lvl1"), 63);
	assert_int_equal(for_each_row(DATA "/topdown-cases.tsv", check_case, "topdown"), 63);
}

TEST(cpus_are_known_by_their_identifiers)
{
	assert_string_equal(perfmon_cpu_name_x86(true, 6, 0x55, 4), "skx");
	assert_string_equal(perfmon_cpu_name_x86(true, 6, 0x55, 7), "clx");
	assert_string_equal(perfmon_cpu_name_x86(true, 6, 0x6c, 1), "icx");
	assert_string_equal(perfmon_cpu_name_x86(true, 6, 0xcf, 2), "emr");
	assert_string_equal(perfmon_cpu_name_x86(true, 6, 0xb7, 1), "adl");
	assert_string_equal(perfmon_cpu_name_x86(true, 6, 0x4f, 1), "bdx");
	assert_string_equal(perfmon_cpu_name_x86(true, 6, 0x56, 3), "bdx");
	assert_string_equal(perfmon_cpu_name_x86(true, 6, 0x5f, 1), "glm");
	assert_string_equal(perfmon_cpu_name_x86(true, 6, 0xdd, 0), "cwf");
	assert_string_equal(perfmon_cpu_name_x86(true, 19, 0x01, 0), "generic");
	assert_string_equal(perfmon_cpu_name_x86(false, 0x17, 0x01, 2), "zen1");
	assert_string_equal(perfmon_cpu_name_x86(false, 0x1a, 0x50, 0), "zen6");
	assert_string_equal(perfmon_cpu_name_x86(false, 0x1a, 0x60, 0), "zen5");
	assert_string_equal(perfmon_cpu_name_x86(false, 0x1a, 0x80, 0), "zen6");
	assert_string_equal(perfmon_cpu_name_arm(0x6d0fd490), "neoverse-n2+early");
	assert_string_equal(perfmon_cpu_name_arm(0x410fd8e0), "neoverse-n3");
	assert_string_equal(perfmon_cpu_name_arm(0x410fd841), "neoverse-v3");
	assert_string_equal(perfmon_cpu_name_arm(0xc00fac30), "ampereone");
	assert_string_equal(perfmon_cpu_name_arm(0xc00fac41), "ampereone");
	assert_string_equal(perfmon_cpu_name_arm(0x410fd083), "cortex-a72");
	assert_string_equal(perfmon_cpu_name_arm(0x411fd411), "cortex-a78");
	assert_string_equal(perfmon_cpu_name_arm(0x410fd421), "cortex-a78ae");
	assert_string_equal(perfmon_cpu_name_arm(0x481fd010), "armv8");

	assert_string_equal(perfmon_cpu_name_x86(false, 0x19, 0x50, 0), "zen3");
	assert_string_equal(perfmon_cpu_name_x86(false, 0x19, 0xa0, 2), "zen4");
	assert_string_equal(perfmon_cpu_name_x86(false, 0x1a, 0x02, 1), "zen5");
	assert_string_equal(perfmon_cpu_name_arm(0x410fd492), "neoverse-n2+early");
	assert_string_equal(perfmon_cpu_name_arm(0x410fd493), "neoverse-n2");
	assert_string_equal(perfmon_cpu_name_arm(0x411fd401), "neoverse-v1");
}

int main(void)
{
	/* The cases say whether SMT is on; this machine must not. */
	setenv("PERFMON_SYSFS", "/nonexistent", 1);
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(every_name_that_resolves_gives_the_vendors_code),
		cmocka_unit_test(so_does_every_name_of_the_second_table),
		cmocka_unit_test(every_case_gives_the_vendors_shares),
		cmocka_unit_test(cpus_are_known_by_their_identifiers),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
