#include "bundle/registry.h"

#include "base/system.h"
#include "base/text.h"
#include "bundle/compiled.h"

#include <dirent.h>
#include <fnmatch.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

static struct perfmon_bundle *bundles[PERFMON_MAX_BUNDLES];
static size_t bundle_count;
static struct perfmon_buffer problems;

/* Takes over the caller's reference. */
static struct perfmon_bundle *add(struct perfmon_bundle *bundle, struct perfmon_error *err)
{
	size_t at = 0;

	while (at < bundle_count && strcmp(bundles[at]->name, bundle->name) < 0)
		at++;
	if (at < bundle_count && !strcmp(bundles[at]->name, bundle->name)) {
		perfmon_bundle_release(bundles[at]);
		return bundles[at] = bundle;
	}
	if (bundle_count == PERFMON_MAX_BUNDLES) {
		perfmon_fail(err, -E2BIG,
			     "there are already %d bundles, the limit; reuse a name to replace one",
			     PERFMON_MAX_BUNDLES);
		perfmon_bundle_release(bundle);
		return NULL;
	}
	for (size_t i = bundle_count++; i > at; i--)
		bundles[i] = bundles[i - 1];
	return bundles[at] = bundle;
}

static struct perfmon_bundle *parse(const char *file, const char *text, size_t length,
				    struct perfmon_error *err)
{
	struct perfmon_bundle *bundle = perfmon_bundle_parse(file, text, length, err);

	if (!bundle || !bundle->parent)
		return bundle;
	const struct perfmon_bundle *parent = perfmon_registry_find(bundle->parent, err);

	if (!parent)
		perfmon_error_prefix(err, "%s:1: definitions: ", file);
	else if (!perfmon_bundle_inherit(bundle, parent, err))
		return bundle;
	perfmon_bundle_release(bundle);
	return NULL;
}

struct perfmon_bundle *perfmon_registry_load(const char *file, const char *text, size_t length,
					     struct perfmon_error *err)
{
	struct perfmon_bundle *bundle = parse(file, text, length, err);

	if (bundle && !perfmon_bundle_check(bundle, err))
		return add(bundle, err);
	perfmon_bundle_release(bundle);
	return NULL;
}

static void load_file(const char *folder, const char *name)
{
	struct perfmon_buffer text = { 0 };
	struct perfmon_error problem;
	struct stat about;
	char path[PATH_MAX];

	snprintf(path, sizeof(path), "%s/%s", folder, name);
	/* Opening a pipe would wait for ever. */
	if (!stat(path, &about) && !S_ISREG(about.st_mode))
		return;
	if (perfmon_read_file(path, PERFMON_MAX_BUNDLE_BYTES, &text, &problem) ||
	    !perfmon_registry_load(path, perfmon_buffer_text(&text), text.length, &problem))
		perfmon_buffer_join(&problems, "\n", problem.text);
	perfmon_buffer_free(&text);
}

static int is_bundle_file(const struct dirent *entry)
{
	return !fnmatch("*.ini", entry->d_name, FNM_PERIOD | FNM_CASEFOLD);
}

static void load_folder(void)
{
	const char *chosen = perfmon_getenv("PERFMON_BUNDLE_DIR");
	const char *folder = chosen ?: "/etc/perfmon/bundles";
	struct dirent **entries = NULL;
	int count = scandir(folder, &entries, is_bundle_file, versionsort);

	if (count < 0 && (folder == chosen || errno != ENOENT))
		perfmon_buffer_printf(&problems, "cannot read the bundle folder %s: %m", folder);
	for (int i = 0; i < count; i++) {
		load_file(folder, entries[i]->d_name);
		free(entries[i]);
	}
	free(entries);
}

int perfmon_registry_init(struct perfmon_error *err)
{
	static const struct perfmon_embedded_file *next = perfmon_builtin_bundles;

	if (!next->name)
		return 0;
	for (; next->name; next++) {
		struct perfmon_bundle *bundle =
			parse(next->name, next->text, strlen(next->text), err);

		if (!bundle)
			return err ? err->code : -ENOMEM;
		bundle->built_in = true;
		add(bundle, NULL);
	}
	load_folder();
	return 0;
}

size_t perfmon_registry_count(void)
{
	return bundle_count;
}

struct perfmon_bundle *perfmon_registry_at(size_t index)
{
	return bundles[index];
}

struct perfmon_bundle *perfmon_registry_find(const char *name, struct perfmon_error *err)
{
	struct perfmon_suggestion suggestion = { .word = name };
	struct perfmon_bundle *aliased = NULL;

	for (size_t i = 0; i < bundle_count; i++) {
		if (!strcasecmp(bundles[i]->name, name))
			return bundles[i];
		if (perfmon_list_has(bundles[i]->aliases, name))
			aliased = bundles[i];
		perfmon_suggest(&suggestion, bundles[i]->name);
	}
	perfmon_suggest(&suggestion, PERFMON_AUTO);
	if (!aliased && !strcasecmp(name, PERFMON_AUTO))
		perfmon_fail(err, -ENOENT,
			     "auto chooses among the bundles, and has no events of its own; use it "
			     "as `perfmon start bundle auto`");
	else if (!aliased)
		perfmon_fail(
			err, -ENOENT, "unknown input '%.60s': no such bundle%s", name,
			perfmon_suggestion_text(&suggestion, "; `show perfmon bundle` lists them"));
	return aliased;
}

const char *perfmon_registry_problems(void)
{
	return perfmon_buffer_text(&problems);
}
