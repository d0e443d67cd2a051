/* DPDK's layouts. The sizes are those that Debian's builds of DPDK reserve. */
#include "hosts/dpdk/abi/layouts.h"
#include "unit.h"

static void assert_ports(uint32_t release, size_t first, size_t stride)
{
	struct perfmon_port_array ports =
		perfmon_find_port_array(perfmon_layout_of(release, NULL), first + 32 * stride);

	assert_int_equal(ports.first, first);
	assert_int_equal(ports.stride, stride);
	assert_int_equal(ports.count, 32);
}

TEST(the_ports_are_found_on_x86_and_on_arm64_with_either_cache_line)
{
	assert_ports(PERFMON_RELEASE_OF(21, 11), 64, 6976);
	assert_ports(PERFMON_RELEASE_OF(22, 11), 64, 6144);
	assert_ports(PERFMON_RELEASE_OF(22, 11), 128, 6144);
	assert_ports(PERFMON_RELEASE_OF(24, 11), 64, 6144);
	assert_ports(PERFMON_RELEASE_OF(24, 11), 64, 6208);
	assert_ports(PERFMON_RELEASE_OF(24, 11), 128, 6272);
}

TEST(a_zone_of_another_size_has_no_ports)
{
	const struct perfmon_dpdk_layout *layout =
		perfmon_layout_of(PERFMON_RELEASE_OF(24, 11), NULL);

	assert_int_equal(perfmon_find_port_array(layout, 64 + 32 * 7168).count, 0);
	assert_int_equal(perfmon_find_port_array(layout, 64).count, 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(the_ports_are_found_on_x86_and_on_arm64_with_either_cache_line),
		cmocka_unit_test(a_zone_of_another_size_has_no_ports),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
