/* What thunks.S and the hooks must agree on. */
#pragma once

#define PERFMON_THUNKS 65541
#ifdef __x86_64__
#define PERFMON_THUNK_BYTES 16
#else
/*
 * With room for a BTI landing pad. As a multiple of 16, it keeps each adrp off a page's last two
 * words, where the linker would add a detour (erratum 843419) that calibration cannot see.
 */
#define PERFMON_THUNK_BYTES 32
#endif
