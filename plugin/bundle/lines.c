/* Splits a bundle file into headings and `key = value` lines. */
#include "bundle/bundle.h"

#include "base/text.h"

#include <stdlib.h>
#include <string.h>

/* A comment fills a line, or follows white space and has white space after its mark. */
static char *cut_comment(char *text)
{
	for (char *at = text; (at = strpbrk(at, "#;")); at++) {
		if (at > text && strchr(" \t", at[-1]) && strchr(" \t\r", at[1])) {
			*at = '\0';
			break;
		}
	}
	return perfmon_trim(text);
}

/* `spare` has room for a copy of `text`. */
static int split(struct perfmon_line *line, char *text, char *spare, struct perfmon_error *err)
{
	char *whole = memcpy(spare, text, strlen(text) + 1);

	line->key = line->value = line->prose = NULL;
	cut_comment(text);
	if (*text == '[') {
		if (text[strlen(text) - 1] != ']')
			return perfmon_fail(err, -EINVAL, "a section's heading must end with ']'");
		text[strlen(text) - 1] = '\0';
		line->section = perfmon_trim(text + 1);
		return 0;
	}
	char *separator = strpbrk(text, "=:");

	if (!separator || separator == text)
		return perfmon_fail(err, -EINVAL, "expected [section] or key = value, not '%.40s'",
				    text);
	*separator = '\0';
	line->key = perfmon_trim(text);
	line->value = perfmon_trim(separator + 1);
	line->prose = perfmon_trim(whole + (separator - text) + 1);
	return 0;
}

int perfmon_read_lines(const char *file, const char *text, size_t length, perfmon_line_fn *on_line,
		       void *context, struct perfmon_error *err)
{
	struct perfmon_line parsed = { .section = "" };
	int rc = 0;

	if (length > PERFMON_MAX_BUNDLE_BYTES)
		return perfmon_fail(err, -EFBIG,
				    "%s is larger than the limit of %d bytes; split the bundle",
				    file, PERFMON_MAX_BUNDLE_BYTES);
	if (memchr(text, '\0', length))
		return perfmon_fail(err, -EINVAL,
				    "%s:1: this is UTF-16 or not text; save it as UTF-8", file);
	char *copy = calloc(2, length + 1), *rest = copy;

	if (!copy)
		return perfmon_fail_memory(err);
	memcpy(copy, text, length);
	if (!strncmp(rest, "\xef\xbb\xbf", 3))
		rest += 3;
	const char *line_end = strchr(rest, '\n') ? "\n" : "\r";

	while (rest && !rc) {
		char *line = perfmon_trim(strsep(&rest, line_end));

		parsed.number++;
		if (!*line || strchr("#;", *line))
			continue;
		rc = split(&parsed, line, copy + length + 1, err);
		if (!rc)
			rc = on_line(context, &parsed, err);
	}
	if (rc)
		perfmon_error_prefix(err, "%s:%d: ", file, parsed.number);
	free(copy);
	return rc;
}
