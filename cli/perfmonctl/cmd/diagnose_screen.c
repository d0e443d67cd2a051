/* The screen of a diagnosis: the verdict, the evidence, and the next step. */
#include "base/text.h"
#include "cli/perfmonctl/cmd/diagnose.h"
#include "table/table.h"

#include <string.h>

enum {
	COLUMNS = 80,
	MOST_WORKERS = 3,
	MOST_STALLS = 3,
	MOST_NODES = 3,
	MOST_REMARKS = 2,
	LONGEST_THREAD = 12,
	LONGEST_NODE = 20,
};

#define TEXT(...) perfmon_arena_printf(arena, __VA_ARGS__)

const char *where_text(struct perfmon_arena *arena, const json_t *row)
{
	const char *function = text_at(row, "function"), *source = text_at(row, "source");

	return function && source ? TEXT("%s (%s)", function, source) : function;
}

/* A blocked thread is in the C library, which says no more than the system call does. */
const char *culprit_text(struct perfmon_arena *arena, const json_t *finding)
{
	return strstr(text_at(finding, "module") ?: "", "/libc.so") ? NULL
								    : where_text(arena, finding);
}

/* The bytes of a line's first `columns` characters. */
static size_t bytes_of(const char *text, size_t columns)
{
	size_t at = 0;

	for (; text[at] && text[at] != '\n'; at++)
		if ((text[at] & 0xc0) != 0x80 && !columns--)
			break;
	return at;
}

static void add_paragraph(struct perfmon_buffer *out, const char *text)
{
	struct perfmon_buffer safe = { 0 };

	perfmon_escape(&safe, text, PERFMON_ESCAPE_CONTROLS);
	for (const char *line = perfmon_buffer_text(&safe); *line;) {
		size_t length = bytes_of(line, COLUMNS);
		const char *space = line[length] ? memrchr(line, ' ', length + 1) : NULL;

		length = space ? (size_t)(space - line) : length;
		perfmon_buffer_printf(out, "%.*s\n", (int)length, line);
		line += length + (space != NULL);
	}
	out->failed |= safe.failed;
	perfmon_buffer_free(&safe);
}

/* It frees the table. A line that is too long loses its end. */
static void add_table(struct perfmon_buffer *out, struct perfmon_table *table)
{
	struct perfmon_buffer text = { 0 };

	if (table->row_count) {
		perfmon_buffer_add_text(out, "\n");
		perfmon_table_format(&text, table);
	}
	for (const char *line = perfmon_buffer_text(&text); *line && !text.failed;
	     line = strchr(line, '\n') + 1) {
		bool fits = line[bytes_of(line, COLUMNS)] == '\n';

		perfmon_buffer_printf(out, "%.*s%s\n",
				      (int)bytes_of(line, fits ? COLUMNS : COLUMNS - 1), line,
				      fits ? "" : "~");
	}
	out->failed |= text.failed || perfmon_table_failed(table);
	perfmon_buffer_free(&text);
	perfmon_table_free(table);
}

static struct perfmon_table table_of(const char *const *headers)
{
	struct perfmon_table table = { 0 };

	for (; *headers; headers++)
		perfmon_table_add_column(&table, (struct perfmon_column){ *headers, *headers });
	return table;
}

static struct perfmon_cell name_cell(struct perfmon_arena *arena, const char *name, size_t columns)
{
	if (!name)
		return perfmon_absent();
	if (!name[bytes_of(name, columns)])
		return perfmon_literal(name);
	return perfmon_literal(TEXT("%.*s~", (int)bytes_of(name, columns - 1), name));
}

static struct perfmon_cell time_cell(struct perfmon_arena *arena, double microseconds)
{
	return isnan(microseconds) ? perfmon_absent()
				   : perfmon_literal(perfmon_time_text(arena, microseconds / 1e6));
}

static struct perfmon_cell capacity_cell(struct perfmon_arena *arena, const json_t *load)
{
	double least = number_at(load, "least_capacity_packets_per_second") / 1e6,
	       most = number_at(load, "most_capacity_packets_per_second") / 1e6;

	if (isnan(least))
		return perfmon_absent();
	const char *from = perfmon_short_text(arena, least), *to = perfmon_short_text(arena, most);

	return perfmon_literal(strcmp(from, to) ? TEXT("%s-%s Mpps", from, to)
						: TEXT("%s Mpps", from));
}

/* The worker that the verdict is about comes first, and then those with the least headroom. */
static void add_workers(struct perfmon_buffer *out, struct perfmon_arena *arena,
			const json_t *diagnosis)
{
	struct perfmon_table table = table_of((const char *[]){
		"Worker", "Mpps", "% Busy", "% Stalled", "Clocks/Packet", "Capacity", NULL });
	const char *subject = text_at(json_array_get(rows_of(diagnosis, "findings"), 0), "subject");
	const json_t *loads = rows_of(diagnosis, "load");

	table.columns[1].decimals = 3;
	table.columns[3].decimals = 1;
	perfmon_table_add_field(&table, "order", NULL);
	for (size_t i = 0; i < json_array_size(loads); i++) {
		const json_t *load = json_array_get(loads, i);
		bool is_subject = subject && !strcmp(subject, text_at(load, "thread"));

		PERFMON_ADD_ROW(
			&table, name_cell(arena, text_at(load, "thread"), LONGEST_THREAD),
			perfmon_real(number_at(load, "packets_per_second") / 1e6),
			perfmon_real(number_at(load, "busy_percent")),
			perfmon_real(number_at(load, "stalled_percent")),
			perfmon_real(number_at(load, "clocks_per_packet")),
			capacity_cell(arena, load),
			perfmon_real(is_subject ? 1 : -number_at(load, "headroom_percent")));
	}
	perfmon_table_sort(&table, 0, table.row_count, table.column_count - 1);
	size_t others = table.row_count - PERFMON_MIN(table.row_count, MOST_WORKERS);

	table.row_count -= others;
	add_table(out, &table);
	if (others)
		perfmon_buffer_printf(out, "and %zu more, with no less headroom\n", others);
}

static void add_ports(struct perfmon_buffer *out, struct perfmon_arena *arena,
		      const json_t *diagnosis)
{
	const json_t *ports = rows_of(diagnosis, "drops"), *worst = NULL;

	for (size_t i = 0; i < json_array_size(ports); i++) {
		const json_t *port = json_array_get(ports, i);
		double missed = number_at(port, "missed"),
		       most = worst ? number_at(worst, "missed") : 0;

		if (missed > most ||
		    (missed == most && !worst && isfinite(number_at(port, "ring_microseconds"))))
			worst = port;
	}
	if (!text_at(json_object_get(diagnosis, "drops"), "loss_cause"))
		add_paragraph(out, "Missed packets are not known, because no port can be asked.");
	if (!worst)
		return;
	struct perfmon_cell ring = time_cell(arena, number_at(worst, "ring_microseconds"));

	add_paragraph(out, TEXT("Port %.0f misses %s packets a second.%s", number_at(worst, "port"),
				perfmon_short_text(arena, number_at(worst, "missed_per_second")),
				ring.kind ? TEXT(" Its rx ring lasts %s.", ring.text) : ""));
}

/* After the first group, only those that matter. */
static void add_stalls(struct perfmon_buffer *out, struct perfmon_arena *arena,
		       const json_t *diagnosis)
{
	struct perfmon_table table = table_of(
		(const char *[]){ "Stalls in", "Count", "Longest", "Cause", "Where", NULL });
	const json_t *groups = rows_of(diagnosis, "stalls");

	for (size_t i = 0; i < json_array_size(groups) && table.row_count < MOST_STALLS; i++) {
		const json_t *group = json_array_get(groups, i);
		const char *cause = text_at(group, "cause"), *where = where_text(arena, group);

		if (!json_is_true(json_object_get(group, "notable")) && i)
			continue;
		if (!where || !strcmp(cause, "blocked"))
			where = text_at(group, "detail");
		PERFMON_ADD_ROW(&table, name_cell(arena, text_at(group, "node"), LONGEST_NODE),
				perfmon_real(number_at(group, "count")),
				time_cell(arena, number_at(group, "longest_microseconds")),
				perfmon_literal(cause), perfmon_literal(where ?: ""));
	}
	add_table(out, &table);
}

static void add_nodes(struct perfmon_buffer *out, struct perfmon_arena *arena,
		      const json_t *diagnosis)
{
	struct perfmon_table table =
		table_of((const char *[]){ "Node", "Clocks/Packet", "% Time", NULL });
	const json_t *nodes = rows_of(diagnosis, "nodes");

	for (size_t i = 0; i < json_array_size(nodes) && table.row_count < MOST_NODES; i++) {
		const json_t *node = json_array_get(nodes, i);

		if (number_at(node, "packets") > 0)
			PERFMON_ADD_ROW(
				&table,
				name_cell(arena, text_at(node, "node"), 2 * (size_t)LONGEST_NODE),
				perfmon_real(number_at(node, "clocks_per_packet")),
				perfmon_real(number_at(node, "worker_share")));
	}
	add_table(out, &table);
	if (text_at(diagnosis, "bottleneck"))
		add_paragraph(out, TEXT("Bottleneck of %s.", text_at(diagnosis, "bottleneck")));
}

static void add_remarks(struct perfmon_buffer *out, struct perfmon_arena *arena,
			const json_t *diagnosis)
{
	const json_t *findings = rows_of(diagnosis, "findings"),
		     *misplaced = rows_of(diagnosis, "placement");
	size_t remarks = 0;

	/* The other stalls are in their table, but the machine's must not hide the program's own.
	 */
	bool names_code = culprit_text(arena, json_array_get(findings, 0));

	for (size_t i = 1; i < json_array_size(findings); i++) {
		const json_t *finding = json_array_get(findings, i);
		const char *where = names_code ? NULL : culprit_text(arena, finding);

		names_code |= where != NULL;
		if ((where || strcmp(text_at(finding, "finding"), "stalls") != 0) &&
		    remarks++ < MOST_REMARKS)
			add_paragraph(out, TEXT("Also, %s.%s", text_at(finding, "text"),
						where ? TEXT(" Look at %s.", where) : ""));
	}
	for (size_t i = 0; i < json_array_size(misplaced); i++)
		if (remarks++ < MOST_REMARKS)
			add_paragraph(out, TEXT("Placement: %s.",
						text_at(json_array_get(misplaced, i), "evidence")));
	if (remarks > MOST_REMARKS)
		perfmon_buffer_printf(out, "--format json has %zu more of these remarks.\n",
				      remarks - MOST_REMARKS);
}

void draw_diagnosis(struct perfmon_buffer *out, const json_t *diagnosis)
{
	struct perfmon_arena texts = { 0 }, *arena = &texts;

	add_paragraph(out,
		      TEXT("%s (pid %.0f, %s), watched for %g s", text_at(diagnosis, "program"),
			   number_at(diagnosis, "pid"), text_at(diagnosis, "dataplane") ?: "?",
			   number_at(diagnosis, "seconds")));
	add_paragraph(out, text_at(diagnosis, "verdict"));
	add_workers(out, arena, diagnosis);
	add_ports(out, arena, diagnosis);
	add_stalls(out, arena, diagnosis);
	add_nodes(out, arena, diagnosis);
	perfmon_buffer_add_text(out, "\n");
	add_remarks(out, arena, diagnosis);
	add_paragraph(out, TEXT("Next: %s", text_at(diagnosis, "next")));
	out->failed |= texts.failed;
	perfmon_arena_free(arena);
}
