/* What thunks.S and the hooks must agree on. */
#pragma once

#define PERFMON_THUNKS 65541
#ifdef __x86_64__
#define PERFMON_THUNK_BYTES 16
#else
#define PERFMON_THUNK_BYTES 20 /* with room for a BTI landing pad */
#endif
