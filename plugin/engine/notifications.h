/* Carries the ends of intervals and runs from whichever thread saw them to the one that serves. */
#pragma once

#include "engine/engine.h"

/* Becomes the engine's listener. `wake` is called, on any thread, when there is notification. */
void perfmon_notifications_listen(void (*wake)(void));

struct perfmon_notification {
	enum perfmon_notification_kind what;
	uint32_t run, interval;
};

/* The oldest notification that has not been taken; false if there is none. */
bool perfmon_notifications_take(struct perfmon_notification *notification);
