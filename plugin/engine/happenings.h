/* Carries the ends of intervals and runs from whichever thread saw them to the one that serves. */
#pragma once

#include "engine/engine.h"

/* Becomes the engine's listener. `wake` is called, on any thread, when there is news. */
void perfmon_happenings_listen(void (*wake)(void));

struct perfmon_news {
	enum perfmon_happening what;
	uint32_t run, interval;
};

/* The oldest news that has not been taken; false if there is none. */
bool perfmon_happenings_take(struct perfmon_news *news);
