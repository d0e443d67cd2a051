/* What thunks.S and hooks.c must agree on. */
#pragma once

#define PERFMON_THUNKS 65536
#define PERFMON_THUNK_BYTES 16
#define PERFMON_HOOK_BYTES 64
