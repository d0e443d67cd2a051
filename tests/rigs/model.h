/* What a test program says to the PMU model. The symbols are weak: the model may not be loaded. */
#pragma once

#include <stdint.h>

/* The calling thread has just caused `count` of the event with this config. */
__attribute__((weak)) void pmu_model_work(uint64_t config, uint64_t count, int in_kernel);

/* Sets one of the model's knobs, or with a negative value only reads it. See model.c. */
__attribute__((weak)) int64_t pmu_model_knob(const char *name, int64_t value);
