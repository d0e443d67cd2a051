#pragma once

#include "base/common.h"

#include <errno.h>
#include <perfmon/error.h>

PERFMON_PRINTF(3)
void perfmon_error_set(struct perfmon_error *err, int code, const char *format, ...);

/* Puts context before the text of an error that is already set. */
PERFMON_PRINTF(2) void perfmon_error_prefix(struct perfmon_error *err, const char *format, ...);

/* Fills err and evaluates to code; a macro, so that analysers see that the result is the code. */
#define perfmon_fail(err, code, ...)                                                               \
	__extension__({                                                                            \
		int failure_ = (code);                                                             \
		perfmon_error_set(err, failure_, __VA_ARGS__);                                     \
		failure_ < 0 ? failure_ : -EIO;                                                    \
	})

#define perfmon_fail_memory(err)                                                                   \
	perfmon_fail(err, -ENOMEM, "out of memory; free some and try again")
