/*
 * How a profile stores an address, and how it hands a stack over to perfmonctl.
 *
 * To unwind a stack takes only its return addresses and its saved frame pointers. So a packed stack
 * has just the words that point at code or into the stack, each with its slot. A loop then gives
 * the same few stacks over and over, and no packet data leaves the dataplane.
 */
#pragma once

#include "base/common.h"

/* From the top: a slot, a module's index, and an address as that module's ELF file counts. */
typedef uint64_t perfmon_packed;

enum {
	PERFMON_ADDRESS_BITS = 38,
	PERFMON_MODULE_BITS = 12,
	/* In place of a module: the address is an offset from the stack pointer. */
	PERFMON_IN_STACK = (1 << PERFMON_MODULE_BITS) - 1
};

enum perfmon_slot {
	PERFMON_SLOT_END, /* where the copy of the stack ends */
	PERFMON_SLOT_FRAME_POINTER,
	PERFMON_SLOT_LINK_REGISTER, /* arm64's */
	PERFMON_FIRST_STACK_SLOT    /* the word at the stack pointer */
};

static inline perfmon_packed perfmon_pack(size_t slot, size_t module, uint64_t address)
{
	return (slot << PERFMON_MODULE_BITS | module) << PERFMON_ADDRESS_BITS |
	       (address & ((1ULL << PERFMON_ADDRESS_BITS) - 1));
}

static inline size_t perfmon_packed_slot(perfmon_packed word)
{
	return word >> (PERFMON_MODULE_BITS + PERFMON_ADDRESS_BITS);
}

static inline size_t perfmon_packed_module(perfmon_packed word)
{
	return word >> PERFMON_ADDRESS_BITS & PERFMON_IN_STACK;
}

static inline uint64_t perfmon_packed_address(perfmon_packed word)
{
	return word & ((1ULL << PERFMON_ADDRESS_BITS) - 1);
}
