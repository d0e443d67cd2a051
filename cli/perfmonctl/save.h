/* Writing a file whole or not at all, and never over one that the user did not mean to replace. */
#pragma once

#include "base/buffer.h"
#include "base/error.h"

/* Finds out early what save_file() would refuse. */
int check_destination(const char *path, bool replace, struct perfmon_error *err);

/* "-" is standard output. */
int save_file(const char *path, bool replace, const struct perfmon_buffer *content,
	      struct perfmon_error *err);
