#pragma once

#include "datapath/probe.h"

/* Whether the program has named any region. Under the engine's lock. */
bool perfmon_regions_exist(void);

/* For calibration: one call of `outer`, with nothing in it but an empty call of `inner`. */
void perfmon_regions_rehearse(size_t outer, size_t inner);
