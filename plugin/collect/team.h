/* Team regions: what the units of a system-wide run counted while any thread was inside. */
#pragma once

#include "collect/member.h"

struct perfmon_run;

/* The control side, under the engine's lock. Attach again when a team region is added. */
void perfmon_team_attach(const struct perfmon_run *run);
void perfmon_team_detach(void);
void perfmon_team_forget(void);

/* Calls `visit` for each region with a finished span, until one call returns false. */
bool perfmon_team_each(bool (*visit)(void *context, const struct perfmon_target *member),
		       void *context);

/* Any thread. They do nothing unless a run of type system is attached. */
void perfmon_team_enter(uint32_t node);
void perfmon_team_leave(uint32_t node, uint64_t packets);
