/* The loops whose counts are checked are in assembly, so that no compiler can change them. */
#include "cli/perfmonctl/verify/workloads.h"

#include "base/clock.h"

#include <sys/mman.h>
#include <unistd.h>

/* Jumps of a line each, which together are four times any first-level instruction cache. */
#define CHAIN_JUMPS 4096
#define TEXT(number) #number
#define REPEAT(count) ".rept " TEXT(count) "\n"

#ifdef __x86_64__
#define AGAIN "sub $1, %0\njnz 1b\n"
#define JUMP "jmp"
#define ADD(to) "add %0, %" #to "\n"
#define BRANCH_ON_TOP_BIT "imul %2, %1\nadd $1, %1\njns 2f\nnop\n2:\n"
#define LOAD_NEXT "mov (%1), %1\n"
#define STORE_NARROW_LOAD_WIDE "movb %b1, 1(%2)\nmov (%2), %1\n"
#else
#define AGAIN "subs %0, %0, #1\nb.ne 1b\n"
#define JUMP "b"
#define ADD(to) "add %" #to ", %" #to ", %0\n"
#define BRANCH_ON_TOP_BIT "mul %1, %1, %2\nadd %1, %1, #1\ntbz %1, #63, 2f\nnop\n2:\n"
#define LOAD_NEXT "ldr %1, [%1]\n"
#define STORE_NARROW_LOAD_WIDE "strb %w1, [%2, #1]\nldr %1, [%2]\n"
#endif
#define TOP ".p2align 5\n1:\n"

#define WORKLOAD(name)                                                                             \
	static void workload_##name(uint64_t units,                                                \
				    __attribute__((unused)) struct footprint *footprint)

/* A unit is a nanosecond, by a clock that is not the one under test. */
WORKLOAD(spin)
{
	for (uint64_t start = perfmon_nanoseconds(CLOCK_THREAD_CPUTIME_ID);
	     perfmon_nanoseconds(CLOCK_THREAD_CPUTIME_ID) - start < units;)
		;
}

WORKLOAD(faults)
{
	while (units--) {
		*(volatile char *)footprint->base = 1;
		madvise(footprint->base, footprint->bytes, MADV_DONTNEED);
	}
}

WORKLOAD(sleeps)
{
	while (units--)
		usleep(100);
}

/* Two instructions, of which one is a taken branch. */
WORKLOAD(loop)
{
	__asm__ volatile(TOP AGAIN : "+r"(units)::"cc");
}

/* The sequence goes on from call to call, so that no predictor learns it. */
WORKLOAD(random_branches)
{
	static uint64_t state = 1;

	__asm__ volatile(TOP BRANCH_ON_TOP_BIT AGAIN
			 : "+r"(units), "+r"(state)
			 : "r"(6364136223846793005ULL)
			 : "cc");
}

/* 64 adds in eight independent chains. */
WORKLOAD(adds)
{
	uint64_t sums[8] = { 0 };

	__asm__ volatile(TOP REPEAT(8) ADD(1) ADD(2) ADD(3) ADD(4) ADD(5) ADD(6) ADD(7)
				 ADD(8) ".endr\n" AGAIN
			 : "+r"(units), "+r"(sums[0]), "+r"(sums[1]), "+r"(sums[2]), "+r"(sums[3]),
			   "+r"(sums[4]), "+r"(sums[5]), "+r"(sums[6]), "+r"(sums[7])::"cc");
}

WORKLOAD(jumps)
{
	uint64_t passes = units / CHAIN_JUMPS;

	__asm__ volatile(TOP REPEAT(CHAIN_JUMPS) JUMP " 2f\n.p2align 6\n2:\n.endr\n" AGAIN
			 : "+r"(passes)::"cc");
}

/* A load cannot take its data from a store that covers only a part of it. */
WORKLOAD(blocked_loads)
{
	uint64_t word = 0, value = 0;

	__asm__ volatile(TOP STORE_NARROW_LOAD_WIDE AGAIN
			 : "+r"(units), "+&r"(value)
			 : "r"(&word)
			 : "cc", "memory");
}

WORKLOAD(chase)
{
	__asm__ volatile(TOP LOAD_NEXT AGAIN
			 : "+r"(units), "+r"(footprint->cursor)::"cc", "memory");
}

WORKLOAD(read_stream)
{
	for (const volatile char *line = footprint->base; units--; line += LINE_BYTES)
		(void)*line;
}

WORKLOAD(write_stream)
{
	for (volatile char *line = footprint->base; units--; line += LINE_BYTES)
		*line = 1;
}

const struct workload workloads[WORKLOADS] = {
	[SPIN] = { "a timed spin", workload_spin, 1000000 },
	[FAULTS] = { "page faults", workload_faults, 20 },
	[SLEEPS] = { "sleeps", workload_sleeps, 5 },
	[LOOP] = { "a counted loop", workload_loop, 150000 },
	[RANDOM_BRANCHES] = { "random branches", workload_random_branches, 50000 },
	[ADDS] = { "independent adds", workload_adds, 10000 },
	[JUMPS] = { "a chain of jumps", workload_jumps, 4 * CHAIN_JUMPS },
	[BLOCKED_LOADS] = { "blocked loads", workload_blocked_loads, 20000 },
	[CHASE_IN_L1] = { "a chase within L1", workload_chase, 50000 },
	[CHASE_PAST_L1] = { "a chase past L1", workload_chase, 20000 },
	[CHASE_PAST_L2] = { "a chase past L2", workload_chase, 5000 },
	[CHASE_PAST_L3] = { "a chase past L3", workload_chase, 2000 },
	[CHASE_PAGES] = { "a chase over pages", workload_chase, 2000 },
	[READ_STREAM] = { "a stream of loads", workload_read_stream },
	[WRITE_STREAM] = { "a stream of stores", workload_write_stream },
};
