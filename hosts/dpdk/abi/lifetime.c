/*
 * EAL tells only buses about its start and its clean-up, so we register an empty one. A bus's
 * layout cannot be verified, so on a release that is newer than we know, a thread waits instead.
 */
#include "hosts/dpdk/abi/abi.h"

#include "base/system.h"

#include <unistd.h>

enum {
	BUS_WORDS = 32,
	BUS_NAME = 2,
	LONGEST_PAUSE_MICROSECONDS = 500000
};

static void (*ready)(void), (*cleaning_up)(void);

/* It serves for both scan and find_device. */
static void *find_nothing(void)
{
	return NULL;
}

static int probe(void)
{
	ready();
	return 0;
}

static int cleanup(void)
{
	cleaning_up();
	return 0;
}

static void register_bus(const struct perfmon_dpdk_layout *layout)
{
	static const void *bus[BUS_WORDS] = { [BUS_NAME] = "perfmon" };
	size_t scan = layout->bus_scan / sizeof(*bus);

	bus[scan] = bus[scan + 2] = (const void *)find_nothing;
	bus[scan + 1] = (const void *)probe;
	if (layout->bus_cleanup)
		bus[layout->bus_cleanup / sizeof(*bus)] = (const void *)cleanup;
	rte_bus_register((void *)bus);
}

static void *wait_for_eal(void *unused)
{
	struct perfmon_error later;

	for (useconds_t pause = 1000; !perfmon_eal.config;
	     pause = PERFMON_MIN(2 * pause, LONGEST_PAUSE_MICROSECONDS)) {
		usleep(pause);
		/* A layout that stays wrong is reported when a run starts. */
		if (perfmon_eal_find(&later) && pause == LONGEST_PAUSE_MICROSECONDS)
			break;
	}
	ready();
	return unused;
}

void perfmon_dpdk_watch_eal(void (*on_ready)(void), void (*on_cleanup)(void))
{
	pthread_t waiter;

	ready = on_ready;
	cleaning_up = on_cleanup;
	if (!perfmon_release_is_newer(perfmon_eal.release))
		register_bus(perfmon_eal.layout);
	else if (!perfmon_spawn(&waiter, 0, wait_for_eal, NULL))
		pthread_detach(waiter);
}
