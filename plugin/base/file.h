#pragma once

#include "base/buffer.h"
#include "base/error.h"

/* A file that the build put into the binary. */
struct perfmon_embedded_file {
	const char *name, *text;
};

/* Adds a file of at most `limit` bytes to `out`. */
int perfmon_read_file(const char *path, size_t limit, struct perfmon_buffer *out,
		      struct perfmon_error *err);

/* The first line of a small kernel file, without its line end. False if it cannot be read. */
PERFMON_PRINTF(3) bool perfmon_read_line(char *line, size_t size, const char *path_format, ...);

/* The number in a small kernel file, or `otherwise`. */
PERFMON_PRINTF(2) long perfmon_read_number(long otherwise, const char *path_format, ...);
