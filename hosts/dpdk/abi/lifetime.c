/*
 * EAL tells only buses about its start and its clean-up, so we register an empty one. Without it
 * our thread could be reading the list of memzones while rte_eal_cleanup() unmaps that.
 */
#include "hosts/dpdk/abi/abi.h"

#include <stddef.h>

#if RTE_VERSION >= RTE_VERSION_NUM(26, 8, 0, 0) || RTE_VERSION < RTE_VERSION_NUM(22, 11, 0, 0)
#error "perfmon knows the layout of struct rte_bus in DPDK 22.11 to 26.07 only"
#endif
#define HAS_DEVICE_LISTS (RTE_VERSION >= RTE_VERSION_NUM(26, 7, 0, 0))

/* Distributions do not ship the header of struct rte_bus, so its layout is spelled out here. */
struct bus {
	void *links[2];
	const char *name;
#if HAS_DEVICE_LISTS
	void *flags;
#endif
	int (*scan)(void);
	int (*probe)(void);
	void *(*find_device)(void);
	void *optional[HAS_DEVICE_LISTS ? 14 : 11];
	int (*cleanup)(void);
	void *lists[4];
};

__attribute__((weak)) void rte_bus_register(struct bus *bus);

static void (*ready)(void), (*cleaning_up)(void);

static int scan(void)
{
	return 0;
}

static int probe(void)
{
	ready();
	return 0;
}

static void *find_device(void)
{
	return NULL;
}

static int cleanup(void)
{
	cleaning_up();
	return 0;
}

void perfmon_dpdk_watch_eal(void (*on_ready)(void), void (*on_cleanup)(void))
{
	static struct bus bus = { .name = "perfmon",
				  .scan = scan,
				  .probe = probe,
				  .find_device = find_device,
				  .cleanup = cleanup };

	ready = on_ready;
	cleaning_up = on_cleanup;
	rte_bus_register(&bus);
}
