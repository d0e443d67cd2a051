/*
 * inih splits the lines. It gives no line numbers, reports no headings, and takes an indented
 * line for a continuation, so we feed it one trimmed line at a time.
 */
#include "bundle/lines.h"

#include "base/capacity.h"
#include "base/text.h"

#include <ini.h>
#include <stdlib.h>
#include <string.h>

/* inih cuts lines at a fixed length, so it sees only this much; the value is taken from ours. */
enum {
	SHOWN_TO_INIH = 120
};

struct reading {
	struct perfmon_line line;
	char *text;
	bool has_key;
};

static int on_key(void *context, const char *section, const char *key, const char *value)
{
	struct reading *reading = context;
	char *separator = strpbrk(reading->text, "=:");

	(void)section, (void)value;
	if (!separator || !*key)
		return 0;
	*separator = '\0';
	reading->line.key = perfmon_trim(reading->text);
	reading->line.value = perfmon_trim(separator + 1);
	return reading->has_key = true;
}

/* A comment fills a line, or follows white space and has white space after its mark. */
static void cut_comment(char *line)
{
	for (char *at = line; (at = strpbrk(at, "#;")); at++) {
		if (at == line || (strchr(" \t", at[-1]) && strchr(" \t\r", at[1]))) {
			*at = '\0';
			return;
		}
	}
}

static int split(struct reading *reading, char *text, struct perfmon_error *err)
{
	char shown[SHOWN_TO_INIH];

	reading->line.key = reading->line.value = NULL;
	if (*text == '[') {
		if (text[strlen(text) - 1] != ']')
			return perfmon_fail(err, -EINVAL, "a section's heading must end with ']'");
		text[strlen(text) - 1] = '\0';
		reading->line.section = perfmon_trim(text + 1);
		return 0;
	}
	reading->text = text;
	reading->has_key = false;
	perfmon_copy_text(shown, sizeof(shown), text);
	if (ini_parse_string(shown, on_key, reading) || !reading->has_key)
		return perfmon_fail(err, -EINVAL, "expected [section] or key = value, not '%.40s'",
				    shown);
	if (!*reading->line.value)
		return perfmon_fail(err, -EINVAL,
				    "'%.60s' has no value; give it one or remove the line",
				    reading->line.key);
	return 0;
}

int perfmon_read_lines(const char *file, const char *text, size_t length, perfmon_line_fn *on_line,
		       void *context, struct perfmon_error *err)
{
	struct reading reading = { .line.section = "" };
	int rc = 0;

	if (length > PERFMON_MAX_BUNDLE_BYTES)
		return perfmon_fail(err, -EFBIG,
				    "%s is larger than the limit of %d bytes; split the bundle",
				    file, PERFMON_MAX_BUNDLE_BYTES);
	if (memchr(text, '\0', length))
		return perfmon_fail(err, -EINVAL,
				    "%s:1: this is UTF-16 or not text; save it as UTF-8", file);
	char *copy = strndup(text, length), *rest = copy;

	if (!copy)
		return perfmon_fail_memory(err);
	if (!strncmp(rest, "\xef\xbb\xbf", 3))
		rest += 3;
	const char *line_end = strchr(rest, '\n') ? "\n" : "\r";

	while (rest && !rc) {
		char *line = perfmon_trim(strsep(&rest, line_end));

		reading.line.number++;
		cut_comment(line);
		if (*line)
			rc = split(&reading, perfmon_trim(line), err)
				     ?: on_line(context, &reading.line, err);
	}
	if (rc)
		perfmon_error_prefix(err, "%s:%d: ", file, reading.line.number);
	free(copy);
	return rc;
}
