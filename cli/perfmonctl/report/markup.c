#include "cli/perfmonctl/report/report.h"

#include "base/system.h"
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

void add_number_cell(struct perfmon_buffer *out, double value, double decimals)
{
	perfmon_buffer_add_text(out, "<td>");
	perfmon_cell_format(out, perfmon_real(value),
			    decimals >= 0 && decimals < 10 ? (unsigned)decimals : 2);
	perfmon_buffer_add_text(out, "</td>");
}

void begin_table(struct perfmon_buffer *out, const char *attributes, const char *headers)
{
	perfmon_buffer_printf(out, "<div class=\"wide\"><table %s><thead><tr>", attributes);
	for (size_t length; (length = strcspn(headers, ",")); headers += length + !!headers[length])
		perfmon_buffer_printf(out, "<th class=\"text\">%.*s</th>", (int)length, headers);
}

void begin_table_body(struct perfmon_buffer *out)
{
	perfmon_buffer_add_text(out, "</tr></thead><tbody>\n");
}

void end_table(struct perfmon_buffer *out)
{
	perfmon_buffer_add_text(out, "</tbody></table></div>\n");
}

extern const struct perfmon_embedded_file page_files[];

void add_page_file(struct perfmon_buffer *out, const char *name)
{
	for (const struct perfmon_embedded_file *file = page_files; file->name; file++)
		if (!strcmp(file->name, name))
			perfmon_buffer_add_text(out, file->text);
}
