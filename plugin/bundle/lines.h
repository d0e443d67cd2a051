/* The lines of a bundle file, however they were saved: CRLF, a BOM, indentation, any length. */
#pragma once

#include "base/error.h"

struct perfmon_line {
	int number;
	const char *section;
	const char *key, *value; /* NULL on the section's heading */
};

typedef int perfmon_line_fn(void *context, const struct perfmon_line *line,
			    struct perfmon_error *err);

/* Stops at the first error, and puts "file:line: " before its text. */
int perfmon_read_lines(const char *file, const char *text, size_t length, perfmon_line_fn *on_line,
		       void *context, struct perfmon_error *err);
