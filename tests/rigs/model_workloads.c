/*
 * What the workloads of `perfmonctl doctor --verify` do to a core. The product knows nothing of the
 * model, so this finds them by name and sets breakpoints, as a uprobe would.
 */
#include "../../cli/perfmonctl/verify/workloads.h"
#include "model_state.h"

#include <fcntl.h>
#include <link.h>
#include <sys/auxv.h>
#include <sys/stat.h>

enum {
	INT3 = 0xcc,
	TLB_PAGES = 2048
};

static struct breakpoint {
	const char *name;
	struct behaviour behaviour;
	uint8_t *address, original;
} breakpoints[] = {
	{ "workload_loop", { 1, 2, 1, 1, 0, 0.25, 0.01, 0.64, 0.1, 0 } },
	{ "workload_random_branches", { 12, 5.5, 2, 1.5, 0.5, 0.1, 0.5, 0.3, 0.1, 0 } },
	{ "workload_adds", { 16, 66, 1, 1, 0, 0.8, 0, 0.02, 0.18, 0 } },
	{ "workload_jumps", { 8, 1, 1, 1, 0, 0.03, 0.02, 0.9, 0.05, 0, .fetch_misses = 1 } },
	{ "workload_blocked_loads",
	  { 15, 4, 1, 1, 0, 0.05, 0, 0, 0.95, 0.9, 1, .blocked_loads = 1 } },
	{ "workload_chase", { 5, 3, 1, 1, 0, 0.02, 0.01, 0.01, 0.96, 0.9, 1 } },
	{ "workload_read_stream", { 10, 4, 1, 1, .loads = 1, .lines_read = 1 } },
	{ "workload_write_stream", { 10, 4, 1, 1, .lines_read = 1, .lines_written = 1 } },
	{ "workload_faults", { 3000, 2000, 400, 200, .in_kernel = true } },
};

/* A workload returns to this, so that its breakpoint can be set again. */
extern const char trap_on_return[] __attribute__((visibility("hidden")));
__asm__(".pushsection .text\ntrap_on_return: int3\n.popsection");

static struct breakpoint *running;
static greg_t return_address;

/* Follows the cycle itself, so that the product's idea of its size is put to the test. */
static void add_misses(struct behaviour *behaviour, const struct footprint *footprint)
{
	static struct footprint known;
	static uint64_t lines;

	if (footprint->base != known.base || footprint->bytes != known.bytes) {
		known = *footprint;
		lines = 0;
		for (void **at = known.cursor; !lines || at != known.cursor; at = *at)
			lines++;
	}
	behaviour->l1_misses = lines * LINE_BYTES > (uint64_t)knob.l1_bytes;
	behaviour->l2_misses = lines * LINE_BYTES > (uint64_t)knob.l2_bytes;
	behaviour->l3_misses = lines * LINE_BYTES > (uint64_t)knob.l3_bytes;
	behaviour->walks = lines > TLB_PAGES && known.bytes / lines > PAGE / 2;
	behaviour->cycles +=
		10 * behaviour->l1_misses + 40 * behaviour->l2_misses + 250 * behaviour->l3_misses;
}

static void on_trap(int number, siginfo_t *info, void *context)
{
	greg_t *registers = ((ucontext_t *)context)->uc_mcontext.gregs;
	struct breakpoint *hit = breakpoints;

	(void)number, (void)info;
	if (running) {
		*running->address = INT3;
		running = NULL;
		registers[REG_RIP] = return_address;
		return;
	}
	for (registers[REG_RIP]--; hit->address != (uint8_t *)registers[REG_RIP];)
		hit++;
	struct behaviour behaviour = hit->behaviour;

	if (!strcmp(hit->name, "workload_chase"))
		add_misses(&behaviour, (const struct footprint *)registers[REG_RSI]);
	behave(&behaviour, (uint64_t)registers[REG_RDI]);
	*hit->address = hit->original;
	running = hit;
	return_address = *(greg_t *)registers[REG_RSP];
	*(greg_t *)registers[REG_RSP] = (greg_t)trap_on_return;
}

static void set_breakpoint(const char *name, uint8_t *address)
{
	for (struct breakpoint *each = breakpoints;
	     each < breakpoints + sizeof(breakpoints) / sizeof(*each); each++) {
		if (strcmp(each->name, name) != 0)
			continue;
		mprotect((void *)((uintptr_t)address & -(uintptr_t)PAGE), PAGE,
			 PROT_READ | PROT_WRITE | PROT_EXEC);
		each->address = address;
		each->original = *address;
		*address = INT3;
		REAL(sigaction)
		(SIGTRAP, &(struct sigaction){ .sa_sigaction = on_trap, .sa_flags = SA_SIGINFO },
		 NULL);
	}
}

__attribute__((constructor)) static void find_workloads(void)
{
	struct stat about;

	if (strcmp(program_invocation_short_name, "perfmonctl") != 0)
		return;
	int fd = open("/proc/self/exe", O_RDONLY | O_CLOEXEC);

	fstat(fd, &about);
	const char *file = mmap(NULL, (size_t)about.st_size, PROT_READ, MAP_PRIVATE, fd, 0);
	const ElfW(Ehdr) *header = (const void *)file;
	const ElfW(Shdr) *sections = (const void *)(file + header->e_shoff);
	uint8_t *base = (uint8_t *)getauxval(AT_ENTRY) - header->e_entry;

	close(fd);
	for (const ElfW(Shdr) *table = sections; table < sections + header->e_shnum; table++) {
		const ElfW(Sym) *symbols = (const void *)(file + table->sh_offset);

		for (size_t i = 0;
		     table->sh_type == SHT_SYMTAB && i < table->sh_size / sizeof(*symbols); i++)
			set_breakpoint(file + sections[table->sh_link].sh_offset +
					       symbols[i].st_name,
				       base + symbols[i].st_value);
	}
}
