/* The counts that a kind of code causes, under the codes of the vendors' tables. */
#include "model_state.h"

/* How much of the frontend's share is latency, and of bad speculation is mispredicts. */
static const double LATENCY = 0.8, MISPREDICTS = 0.9;

static const struct {
	const char *name;
	struct behaviour behaviour;
} kinds[] = {
	{ "light", { 5, 15, 2, 1, 0, 0.75, 0.02, 0.08, 0.15, 0.05, 4 } },
	{ "compute", { 200, 600, 20, 10, 0, 0.8, 0.02, 0.05, 0.13, 0.03, 40 } },
	{ "memory", { 600, 150, 20, 10, 0.02, 0.2, 0.04, 0.15, 0.61, 0.54, 40, 3, 2.2, 1.9 } },
	{ "dividing", { 600, 150, 20, 10, 0, 0.08, 0, 0, 0.92, 0, 40 } },
	{ "mispredicting", { 200, 150, 20, 10, 4, 0.25, 0.45, 0.18, 0.12, 0.04, 40 } },
	{ "frontend",
	  { 300, 250, 40, 30, 0.05, 0.25, 0.05, 0.58, 0.12, 0.04, 40, .fetch_misses = 7 } },
};

const struct behaviour *behaviour_named(const char *kind)
{
	for (size_t i = 0; i < sizeof(kinds) / sizeof(*kinds); i++)
		if (!strcmp(kinds[i].name, kind))
			return &kinds[i].behaviour;
	abort();
}

struct row {
	uint64_t key;
	double count;
};

/* The first row with the key wins. */
static double look_up(uint64_t key, const struct row *rows)
{
	for (; rows->key != UINT64_MAX; rows++)
		if (rows->key == key)
			return rows->count;
	return 0;
}

#define COUNTS(key, ...) look_up(key, (const struct row[]){ __VA_ARGS__, { UINT64_MAX } })

/* Cycles that wait for loads which miss a level. */
static double stalled_past(const struct behaviour *b, double misses)
{
	return b->l1_misses > 0 ? b->memory * b->cycles * misses / b->l1_misses : 0;
}

static double of_big_core(uint64_t key, const struct cpu *cpu, const struct behaviour *b)
{
	double slots = cpu->width * b->cycles, on_loads = b->memory * b->cycles;
	bool spr = cpu->family == SPR;

	return COUNTS(key, { 0x13c, b->cycles }, { 0x23c, b->cycles }, { 0x2ec, b->cycles },
		      { 0x20c4, b->taken }, { 0x400, slots }, { 0x1a4, slots },
		      { 0x2c2, b->retiring * slots },
		      { b->fetch_misses > 0 ? 0x479 : 0x879, b->retiring * slots },
		      { spr ? 0x1b2 : 0x1a1, b->retiring * b->cycles }, { 0x728, b->cycles },
		      { spr ? 0x80ad : 0x800d, 3 * b->mispredicts },
		      { spr ? 0x8203 : 0x203, b->blocked_loads },
		      { spr ? 0x1ae : 0x10e, (b->retiring + b->bad) * slots },
		      { 0x19c, b->frontend * slots }, { 0x2a4, b->backend * slots },
		      { 0x19c | (uint64_t)cpu->width << 24, LATENCY * b->frontend * b->cycles },
		      { 0x8a4, MISPREDICTS * b->bad * slots }, { 0x10a4, b->memory * slots },
		      { 0x8000, b->retiring * slots }, { 0x8100, b->bad * slots },
		      { 0x8200, b->frontend * slots }, { 0x8300, b->backend * slots },
		      { 0x8500, MISPREDICTS * b->bad * slots },
		      { 0x8600, LATENCY * b->frontend * slots }, { 0x8700, b->memory * slots },
		      { 0x8d1, b->l1_misses }, { 0x2d1, b->l1_misses - b->l2_misses },
		      { 0x10d1, b->l2_misses }, { 0x4d1, b->l2_misses - b->l3_misses },
		      { 0x20d1, b->l3_misses }, { spr ? 0xe12 : 0xe08, b->walks },
		      { 0x40004a3, b->backend * b->cycles },
		      { spr		     ? 0x50021a6
			: cpu->family == BDX ? 0x60006a3
					     : 0x140014a3,
			on_loads },
		      { spr ? 0x3000347 : 0xc000ca3, stalled_past(b, b->l1_misses) },
		      { spr ? 0x5000547 : 0x50005a3, stalled_past(b, b->l2_misses) },
		      { spr ? 0x9000947 : 0x60006a3, stalled_past(b, b->l3_misses) },
		      { 0x480, b->fetch_misses > 0 ? 0.7 * b->frontend * b->cycles : 0 },
		      { cpu->family == BDX ? 0x280 : 0xe424, b->fetch_misses });
}

static double of_atom(uint64_t key, const struct cpu *cpu, const struct behaviour *b)
{
	double slots = cpu->width * b->cycles;
	bool cwf = cpu->family == CWF, server = cwf || cpu->family == SRF;

	return COUNTS(key,
		      { cwf		     ? 0xfbc4
			: cpu->family == GLM ? 0x80c4
					     : 0xc0c4,
			b->taken },
		      { cwf	 ? 0x2c2
			: server ? 0x72
				 : 0xc2,
			b->retiring * slots },
		      { cpu->family == SNR ? 0x673 : 0x73, b->bad * slots },
		      { cwf ? 0x19c : 0x71, b->frontend * slots },
		      { cwf ? 0x2a4 : 0x74, b->backend * slots },
		      { 0x473, MISPREDICTS * b->bad * slots },
		      { 0x7271, LATENCY * b->frontend * slots },
		      { 0x174, (b->backend - b->memory) * slots },
		      { server ? 0x40d1 : 0x8d1, b->l1_misses },
		      { server ? 0x80d1 : 0x10d1, b->l2_misses },
		      { server ? 0xffd3 : 0x80d1, b->l3_misses }, { 0x203, b->blocked_loads },
		      { 0xe08, b->walks }, { 0x280, b->fetch_misses });
}

static double of_zen(uint64_t key, const struct cpu *cpu, const struct behaviour *b)
{
	double slots = cpu->width * b->cycles;

	/* Demand fills by their source: the L2, the L3, and DRAM. */
	if ((key & ~0xff00ULL) == 0x43)
		return (key & 0x100 ? b->l1_misses - b->l2_misses : 0) +
		       (key & 0x200 ? b->l2_misses - b->l3_misses : 0) +
		       (key & 0x800 ? b->l3_misses : 0);
	return COUNTS(
		key, { 0x76, b->cycles }, { 0xc0, b->instructions }, { 0xc2, b->branches },
		{ 0xc3, b->mispredicts }, { 0xc4, b->taken }, { 0xc1, b->retiring * slots },
		{ 0x7aa, (b->retiring + b->bad) * slots }, { 0x1000001a0, b->frontend * slots },
		{ 0x1000001a0 | (uint64_t)cpu->width << 24, LATENCY * b->frontend * b->cycles },
		{ 0xa9, LATENCY * b->frontend * b->cycles }, { 0x100001ea0, b->backend * slots },
		{ 0x2d6, b->backend * b->cycles }, { 0xa2d6, b->memory * b->cycles },
		{ 0x129, b->loads }, { 0x141, b->l1_misses }, { 0xf045, b->walks },
		{ 0x82, b->fetch_misses });
}

static double of_arm(uint64_t key, const struct cpu *cpu, const struct behaviour *b)
{
	double slots = cpu->width * b->cycles;
	double frontend = b->frontend * slots + cpu->flush_frontend * cpu->width * b->mispredicts;
	double backend = b->backend * slots + cpu->flush_backend * cpu->width * b->mispredicts;

	return COUNTS(key, { 0x11, b->cycles }, { 0x8, b->instructions }, { 0x21, b->branches },
		      { 0x12, b->branches }, { 0x22, b->mispredicts }, { 0x10, b->mispredicts },
		      { 0x3a, b->retiring * slots }, { 0x3b, slots - frontend - backend },
		      { 0x3f, frontend + backend }, { 0x3e, frontend }, { 0x3d, backend },
		      { 0x23, b->frontend * b->cycles }, { 0x24, b->backend * b->cycles },
		      { 0x4005, b->memory * b->cycles }, { 0x8164, b->memory * b->cycles },
		      { 0x4, b->loads }, { 0x13, b->loads }, { 0x25, b->loads },
		      { 0x3, b->l1_misses }, { 0x16, b->l1_misses }, { 0x17, b->l2_misses },
		      { 0x2b, b->l2_misses }, { 0x2a, b->l3_misses }, { 0x37, b->l3_misses },
		      { 0x19, b->l2_misses }, { 0x5, b->walks }, { 0x2f, b->walks },
		      { 0x2d, b->walks }, { 0x34, b->walks }, { 0x14, b->instructions / 2 },
		      { 0x26, b->instructions / 2 }, { 0x1, b->fetch_misses });
}

static double of_memory_controller(uint64_t key, const struct behaviour *b)
{
	return COUNTS(key, { 0xcf05, b->lines_read }, { 0xf005, b->lines_written });
}

double count_of(const struct event *event, const struct behaviour *b)
{
	const struct cpu *cpu = event->cpu;
	uint64_t key = event->key;

	if (event->attr.type >= FIRST_UNCORE_TYPE)
		return of_memory_controller(key, b);
	if (event->attr.type == PERF_TYPE_HARDWARE)
		return COUNTS(key, { 0, b->cycles }, { 1, b->instructions }, { 4, b->branches },
			      { 5, b->mispredicts }, { 7, b->frontend * b->cycles },
			      { 8, b->backend * b->cycles });
	if (event->attr.type == PERF_TYPE_HW_CACHE)
		return COUNTS(key, { 0, b->loads }, { 0x10000, b->l1_misses },
			      { 0x10002, b->l3_misses }, { 0x10003, b->walks });
	if (cpu->family == ZEN)
		return of_zen(key, cpu, b);
	if (cpu->family == ARM)
		return of_arm(key, cpu, b);
	return COUNTS(
		key, { 0x3c, b->cycles }, { 0x300, b->cycles }, { 0xc0, b->instructions },
		{ 0xc4, b->branches }, { 0xc5, b->mispredicts }, { 0x1d1, b->loads - b->l1_misses },
		{ key, cpu->family <= SPR ? of_big_core(key, cpu, b) : of_atom(key, cpu, b) });
}
