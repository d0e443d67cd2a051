/* Standard output and standard error. */
#include "base/text.h"
#include "cli/perfmonctl/client/ctl.h"
#include "cli/perfmonctl/render/render.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

int ctl_complain(const struct perfmon_error *err)
{
	struct perfmon_buffer text = { 0 };

	perfmon_format_error(&text, err);
	fflush(stdout);
	fprintf(stderr, "perfmonctl: %s", perfmon_buffer_text(&text));
	perfmon_buffer_free(&text);
	return EXIT_FAILURE;
}

double ctl_number(const char *option, const char *text)
{
	char *end;
	double value = perfmon_parse_real(text, &end);

	if (value > 0 && isfinite(value) && (!*end || (*end == '%' && !end[1])))
		return value;
	fprintf(stderr, "perfmonctl: --%s takes a number above 0, not '%s'\n", option, text);
	return NAN;
}

/* CSV has no place for them. */
static void print_notes(const struct perfmon_table *table)
{
	struct perfmon_table notes = { .layout = PERFMON_LAYOUT_DETAIL,
				       .notes = table->notes,
				       .note_count = table->note_count };
	struct perfmon_buffer text = { 0 };

	perfmon_table_format(&text, &notes);
	fputs(perfmon_buffer_text(&text), stderr);
	perfmon_buffer_free(&text);
}

int ctl_print(const struct ctl *ctl, const struct perfmon_table *table)
{
	struct perfmon_buffer out = { 0 };
	struct exposition exposition = { 0 };
	struct perfmon_error err;
	int rc = 0;

	switch (ctl->format) {
	case FORMAT_TEXT:
		perfmon_table_format(&out, table);
		break;
	case FORMAT_JSON:
		render_json(&out, table, stdout);
		break;
	case FORMAT_CSV:
		render_csv(&out, table);
		print_notes(table);
		break;
	case FORMAT_MARKDOWN:
		render_markdown(&out, table);
		break;
	case FORMAT_PROMETHEUS:
		rc = exposition_add(&exposition, table, "", &err);
		out.failed = !exposition_write(&exposition, stdout);
		break;
	}
	if (!rc && (out.failed || perfmon_table_failed(table)))
		rc = perfmon_fail_memory(&err);
	if (!rc && (fwrite(perfmon_buffer_text(&out), 1, out.length, stdout) != out.length ||
		    fflush(stdout) || ferror(stdout)))
		rc = perfmon_fail(&err, -errno, "cannot write the output: %m");
	perfmon_buffer_free(&out);
	return rc ? ctl_complain(&err) : EXIT_SUCCESS;
}
