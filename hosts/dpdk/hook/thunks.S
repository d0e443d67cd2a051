/*
 * Node and burst functions get no argument that could lead to our state, and DPDK has no room
 * for one. So each hook has a few instructions of its own, which pass its address on as a
 * fifth argument and jump to its entry.
 */
#include "hosts/dpdk/hook/thunks.h"

/* One object without these notes would turn control-flow protection off for the whole process. */
#ifdef __x86_64__
#include <cet.h>
#elif defined(__ARM_FEATURE_BTI_DEFAULT)
	.section .note.gnu.property, "a"
	.balign 8
	.long 4, 16, 5 /* the sizes of the name and the property, and NT_GNU_PROPERTY_TYPE_0 */
	.asciz "GNU"
	.long 0xc0000000, 4, 3, 0 /* GNU_PROPERTY_AARCH64_FEATURE_1_AND: BTI and PAC */
#endif

	.text
	.globl perfmon_dpdk_thunks
	.hidden perfmon_dpdk_thunks
	.hidden perfmon_dpdk_hooks
	.type perfmon_dpdk_thunks, %function
	.balign 16
perfmon_dpdk_thunks:
	.set hook, 0
	.rept PERFMON_THUNKS
#ifdef __x86_64__
	endbr64
	mov perfmon_dpdk_hooks + hook(%rip), %r8
	jmp *(%r8)
#else
#ifdef __ARM_FEATURE_BTI_DEFAULT
	hint 34 /* bti c */
#endif
	adrp x4, perfmon_dpdk_hooks + hook
	ldr x4, [x4, :lo12:perfmon_dpdk_hooks + hook]
	ldr x16, [x4]
	br x16
#endif
	.org perfmon_dpdk_thunks + (hook / 8 + 1) * PERFMON_THUNK_BYTES
	.set hook, hook + 8
	.endr
	.size perfmon_dpdk_thunks, . - perfmon_dpdk_thunks

	.section .note.GNU-stack, "", %progbits
