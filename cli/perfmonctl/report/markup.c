#include "cli/perfmonctl/report/report.h"

#include "base/text.h"

#include <string.h>

void add_markup_text(struct perfmon_buffer *out, const char *text)
{
	struct perfmon_buffer safe = { 0 };

	perfmon_escape(&safe, text, PERFMON_ESCAPE_CONTROLS);
	for (size_t i = 0; i < safe.length; i++) {
		if (strchr("<>&\"'", safe.bytes[i]))
			perfmon_buffer_printf(out, "&#%d;", safe.bytes[i]);
		else
			perfmon_buffer_add(out, &safe.bytes[i], 1);
	}
	out->failed |= safe.failed;
	perfmon_buffer_free(&safe);
}

void add_element(struct perfmon_buffer *out, const char *tag, const char *text)
{
	perfmon_buffer_printf(out, "<%s>", tag);
	add_markup_text(out, text);
	perfmon_buffer_printf(out, "</%.*s>", (int)strcspn(tag, " "), tag);
}
