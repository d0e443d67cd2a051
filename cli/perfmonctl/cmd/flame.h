/* A profile as folded stacks, {"thread;node;outer;inner": samples}, and those as a picture. */
#pragma once

#include "cli/perfmonctl/ctl.h"

#include <jansson.h>

/* Asks the dataplane. `node` may be NULL. Returns NULL on failure. */
json_t *fold_profile(struct ctl *ctl, const char *node, struct perfmon_error *err);

void draw_flames(struct perfmon_buffer *out, const json_t *folded);
