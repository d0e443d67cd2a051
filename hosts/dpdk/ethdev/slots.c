/* Finding the ports, and their slots in rte_eth_fp_ops. */
#include "hosts/dpdk/ethdev/ethdev.h"

#include <link.h>
#include <stdlib.h>
#include <unistd.h>

enum {
	SLOT_BYTES = 128,
	HALF_SLOT = SLOT_BYTES / 2
};

/* A search reads all of the program's variables, so one that fails is not soon repeated. */
static const double SEARCH_PAUSE = 1;

static char *slots;

struct reading {
	struct perfmon_port_data *ports;
	int result; /* their number, or an error */
};

static bool is_port_zone(const struct perfmon_zone *zone)
{
	return !strncmp(zone->name, "rte_eth_dev_data", sizeof(zone->name));
}

static void copy_ports(const struct perfmon_zone *zone, void *context)
{
	struct perfmon_port_array array = perfmon_find_port_array(perfmon_eal.layout, zone->bytes);
	const char *first = (const char *)zone->address + array.first;
	struct reading *reading = context;

	reading->result = -ENOTSUP;
	if (!array.count)
		return;
	reading->ports = calloc(array.count, sizeof(*reading->ports));
	reading->result = reading->ports ? (int)array.count : -ENOMEM;
	for (size_t i = 0; reading->ports && i < array.count; i++)
		memcpy(&reading->ports[i], first + i * array.stride, sizeof(*reading->ports));
}

int perfmon_ports_read(struct perfmon_port_data **ports, struct perfmon_error *err)
{
	struct reading reading = { 0 };
	int rc = perfmon_dpdk_each_zone(is_port_zone, copy_ports, &reading, err);

	*ports = reading.ports;
	if (!rc && reading.result == -ENOTSUP)
		return perfmon_fail_layout(perfmon_eal.release, "ports", err);
	if (!rc && reading.result < 0)
		return perfmon_fail_memory(err);
	return rc ? rc : reading.result;
}

void **perfmon_slot_burst(size_t port, enum perfmon_direction direction)
{
	return (void **)(slots + port * SLOT_BYTES + (size_t)direction * HALF_SLOT +
			 perfmon_eal.layout->burst);
}

void ***perfmon_slot_queues(size_t port, enum perfmon_direction direction)
{
	return (void ***)(slots + port * SLOT_BYTES + (size_t)direction * HALF_SLOT +
			  perfmon_eal.layout->queues);
}

/* The search reads other people's variables, and the gaps that a sanitizer puts between them. */
__attribute__((no_sanitize("address", "thread"))) static bool
holds_queues(const char *slot, const struct perfmon_port_data *data)
{
	void **const volatile *rx = (void *)(slot + perfmon_eal.layout->queues);

	return *rx == data->queues[PERFMON_RX_SIDE] &&
	       rx[HALF_SLOT / sizeof(*rx)] == data->queues[PERFMON_TX_SIDE];
}

static bool is_configured(const struct perfmon_port_data *data)
{
	return *data->name && (data->queues[PERFMON_RX_SIDE] || data->queues[PERFMON_TX_SIDE]);
}

bool perfmon_slot_is_started(size_t port, const struct perfmon_port_data *data)
{
	return is_configured(data) && holds_queues(slots + port * SLOT_BYTES, data);
}

struct search {
	const struct perfmon_port_data *ports;
	size_t count, used; /* no port from `used` on is configured */
};

/* A slot also has two burst functions, so a stray copy of the queues' addresses will not pass. */
static bool is_slot_of(const char *slot, const struct perfmon_port_data *data)
{
	const char *burst = slot + perfmon_eal.layout->burst;

	return is_configured(data) && holds_queues(slot, data) &&
	       perfmon_is_code(*(void *const *)burst) &&
	       perfmon_is_code(*(void *const *)(burst + HALF_SLOT));
}

static bool search_range(uintptr_t start, uintptr_t end, const struct search *search)
{
	size_t array_bytes = search->count * SLOT_BYTES;

	for (uintptr_t at = start + -start % PERFMON_CACHE_LINE; at + array_bytes <= end;
	     at += PERFMON_CACHE_LINE) {
		for (size_t port = 0; port < search->used; port++) {
			if (!is_slot_of((const char *)at + port * SLOT_BYTES, &search->ports[port]))
				continue;
			slots = (char *)at;
			return true;
		}
	}
	return false;
}

/* A program may have guard pages among its variables. */
static bool search_readable(uintptr_t start, uintptr_t end, const struct search *search)
{
	uintptr_t page_bytes = (uintptr_t)getpagesize();

	for (uintptr_t page = start - start % page_bytes; page < end; page += page_bytes) {
		if (perfmon_is_readable((const void *)page))
			continue;
		if (search_range(start, page, search))
			return true;
		start = page + page_bytes;
	}
	return search_range(start, end, search);
}

static int search_file(struct dl_phdr_info *file, size_t size, void *search)
{
	(void)size;
	for (const ElfW(Phdr) *part = file->dlpi_phdr; part < file->dlpi_phdr + file->dlpi_phnum;
	     part++)
		if (part->p_type == PT_LOAD && part->p_flags & PF_W &&
		    search_readable(file->dlpi_addr + part->p_vaddr,
				    file->dlpi_addr + part->p_vaddr + part->p_memsz, search))
			return 1;
	return 0;
}

bool perfmon_slots_find(const struct perfmon_port_data *ports, size_t count)
{
	struct search search = { ports, count };
	static double next_search;

	slots = slots ?: rte_eth_fp_ops;
	for (size_t port = 0; !slots && port < count; port++)
		search.used = is_configured(&ports[port]) ? port + 1 : search.used;
	if (search.used && perfmon_seconds() >= next_search) {
		dl_iterate_phdr(search_file, &search);
		next_search = perfmon_seconds() + SEARCH_PAUSE;
	}
	return slots;
}
