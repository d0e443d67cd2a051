/*
 * A node's process function gets no argument that could lead to our state, and struct rte_node has
 * no room for one. So each hook has a few instructions of its own, which pass its address on as a
 * fifth argument and jump to its entry.
 */
#include "hosts/dpdk/thunks.h"

	.text
	.globl perfmon_dpdk_thunks
	.hidden perfmon_dpdk_thunks
	.hidden perfmon_dpdk_hooks
	.type perfmon_dpdk_thunks, %function
	.balign PERFMON_THUNK_BYTES
perfmon_dpdk_thunks:
	.set hook, 0
	.rept PERFMON_THUNKS
#ifdef __x86_64__
	endbr64
	lea perfmon_dpdk_hooks + hook(%rip), %r8
	jmp *(%r8)
#else
	adrp x4, perfmon_dpdk_hooks + hook
	add x4, x4, :lo12:perfmon_dpdk_hooks + hook
	ldr x16, [x4]
	br x16
#endif
	.balign PERFMON_THUNK_BYTES
	.set hook, hook + PERFMON_HOOK_BYTES
	.endr
	.size perfmon_dpdk_thunks, . - perfmon_dpdk_thunks

	.section .note.GNU-stack, "", %progbits
