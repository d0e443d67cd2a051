/* The bundles that can be started: built in, from the bundle folder, and loaded at run time. */
#pragma once

#include "base/system.h"
#include "bundle/bundle.h"

/* The files of bundles/, put here by the build. Ends with a NULL name. */
extern const struct perfmon_embedded_file perfmon_builtin_bundles[];

/* Reads the built-in bundles and $PERFMON_BUNDLE_DIR, if that has not been done. */
int perfmon_registry_init(struct perfmon_error *err);

/* Sorted by name. */
size_t perfmon_registry_count(void);
struct perfmon_bundle *perfmon_registry_at(size_t index);

/* By name or alias. The error for an unknown one names the nearest. */
struct perfmon_bundle *perfmon_registry_find(const char *name, struct perfmon_error *err);

/* Adds a bundle, or replaces the one of its name. A bad file changes nothing. */
struct perfmon_bundle *perfmon_registry_load(const char *file, const char *text, size_t length,
					     struct perfmon_error *err);

/* Why files of the bundle folder were refused, a line each; "" if none was. */
const char *perfmon_registry_problems(void);
