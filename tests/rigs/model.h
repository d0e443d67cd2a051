/* What a test program says to the PMU model. The symbols are weak: the model may not be loaded. */
#pragma once

#include <stdint.h>

/* The calling thread has just caused `count` of an event. `key` is config | config1 << 48. */
__attribute__((weak)) void pmu_model_work(uint64_t key, uint64_t count, int in_kernel);

/* The same for all events at once: `packets` of a kind of code that model_core.c names. */
__attribute__((weak)) void pmu_model_run(const char *kind, uint64_t packets);

/* Sets one of the model's knobs, or with a negative value only reads it. See model_state.h. */
__attribute__((weak)) int64_t pmu_model_knob(const char *name, int64_t value);
