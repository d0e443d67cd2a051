/* When deferred memory is freed. This file's syscall() stands in for the kernel's membarrier. */
#include "base/system.h"
#include "topology/topology.h"
#include "unit.h"

#include <linux/membarrier.h>
#include <sys/syscall.h>
#include <unistd.h>

static struct perfmon_thread worker;
static struct perfmon_rcu_head head;
static uint32_t buffered_sequence; /* a store of the worker's that only a barrier makes visible */
static bool destroyed;

long syscall(long number, ...)
{
	va_list arguments;

	va_start(arguments, number);
	if (number == SYS_membarrier && va_arg(arguments, int) == MEMBARRIER_CMD_PRIVATE_EXPEDITED)
		worker.rcu_sequence = buffered_sequence;
	va_end(arguments);
	return 0;
}

static void destroy(struct perfmon_rcu_head *unused)
{
	(void)unused;
	destroyed = true;
}

static void defer(void)
{
	destroyed = false;
	perfmon_rcu_defer(&head, &worker, destroy);
}

/* Under a seccomp filter there is no barrier, and the store arrives in its own time. */
static bool reclaims(void)
{
	if (perfmon_seccomp_filters(gettid())) {
		worker.rcu_sequence = buffered_sequence;
		usleep(150000);
	}
	perfmon_rcu_reclaim();
	return destroyed;
}

TEST(a_read_section_whose_start_is_still_in_the_store_buffer_is_waited_for)
{
	buffered_sequence = 1;
	defer();
	assert_false(reclaims());
	/* The next section began too late to see what was unpublished. */
	worker.rcu_sequence = buffered_sequence = 3;
	assert_true(reclaims());
}

TEST(a_leaf_section_is_waited_for)
{
	worker.rcu_sequence = buffered_sequence = 4;
	worker.in_leaf_section = true;
	defer();
	assert_false(reclaims());
	worker.in_leaf_section = false;
	assert_true(reclaims());
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(
			a_read_section_whose_start_is_still_in_the_store_buffer_is_waited_for),
		cmocka_unit_test(a_leaf_section_is_waited_for),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
