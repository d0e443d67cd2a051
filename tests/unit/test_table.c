#include "base/text.h"
#include "pmu/reader.h"
#include "table/table.h"
#include "unit.h"

static struct perfmon_cell random_cell(struct perfmon_table *table)
{
	char text[12] = "";

	for (size_t i = dice(sizeof(text)); i--;)
		text[i] = (char)(1 + dice(255));
	struct perfmon_cell choices[] = { perfmon_absent(), perfmon_flag(dice(2)),
					  perfmon_integer(UINT64_MAX >> dice(64)),
					  perfmon_real(dice(1000000) / 7.0 - 1000),
					  perfmon_text_cell(table, text) };

	return choices[dice(PERFMON_COUNT_OF(choices))];
}

TEST(a_random_table_survives_the_wire_and_cannot_drive_a_terminal)
{
	for (int round = 0; round < 200; round++) {
		struct perfmon_buffer wire = { 0 }, text = { 0 }, text_after = { 0 };
		struct perfmon_table table = { .layout = dice(2) }, copy = { 0 }, cut = { 0 };

		for (int i = 0; i < 3; i++)
			perfmon_table_add_field(&table, "key", "Header");
		for (uint32_t rows = dice(5); rows; rows--)
			PERFMON_ADD_ROW(&table, random_cell(&table), random_cell(&table),
					random_cell(&table));
		perfmon_table_note(&table, "%s", perfmon_cell_text(random_cell(&table)));
		perfmon_table_encode(&wire, &table);
		assert_int_equal(perfmon_table_decode(&copy, wire.bytes, wire.length, NULL), 0);
		assert_int_equal(
			perfmon_table_decode(&cut, wire.bytes, dice((uint32_t)wire.length), NULL),
			-EPROTO);
		perfmon_table_format(&text, &table);
		perfmon_table_format(&text_after, &copy);
		assert_string_equal(text.bytes, text_after.bytes);
		assert_null(strpbrk(text.bytes, "\033\r\b\a\177\xff"));
		perfmon_buffer_free(&wire);
		perfmon_buffer_free(&text);
		perfmon_buffer_free(&text_after);
		perfmon_table_free(&table);
		perfmon_table_free(&copy);
		perfmon_table_free(&cut);
	}
}

TEST(what_is_not_a_number_is_absent_and_zero_has_no_sign)
{
	struct perfmon_buffer text = { 0 };

	perfmon_cell_format(&text, perfmon_real(NAN), 2);
	perfmon_cell_format(&text, perfmon_real(INFINITY), 2);
	perfmon_cell_format(&text, perfmon_real(-0.001), 2);
	assert_string_equal(text.bytes, "--0.00");
	perfmon_buffer_free(&text);
}

TEST(numbers_are_written_as_printf_writes_them)
{
	for (int round = 0; round < 100000; round++) {
		double value = (round % 3 ? (double)dice(1000000) / 8
					  : (double)dice(1 << 30) / (1 + (double)dice(999))) *
			       pow(10, (double)dice(30) - 18) * (round % 2 ? 1 : -1);
		struct perfmon_buffer ours = { 0 };
		char theirs[128];

		perfmon_format_precise(&ours, value);
		perfmon_buffer_add_text(&ours, " ");
		perfmon_format_real(&ours, fabs(value), round % 7);
		snprintf(theirs, sizeof(theirs), "%.12g %.*f", value, round % 7, fabs(value));
		assert_string_equal(ours.bytes, theirs);
		perfmon_buffer_free(&ours);
	}
}

TEST(a_count_of_100_is_100_across_any_wrap)
{
	for (int round = 0; round < 1000; round++) {
		struct perfmon_counter counter = { .shift = round % 2 ? 16 : 32 };
		uint64_t mask = UINT64_MAX >> counter.shift, from = (mask >> dice(2)) - dice(200);

		assert_int_equal(perfmon_counter_delta(&counter, from, (from + 100) & mask), 100);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_random_table_survives_the_wire_and_cannot_drive_a_terminal),
		cmocka_unit_test(what_is_not_a_number_is_absent_and_zero_has_no_sign),
		cmocka_unit_test(numbers_are_written_as_printf_writes_them),
		cmocka_unit_test(a_count_of_100_is_100_across_any_wrap),

	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
