#include "base/text.h"
#include "cli/perfmonctl/render/render.h"

#include <string.h>

static const struct {
	const char *name, *type, *help;
} families[FAMILIES] = {
	[FAMILY_UP] = { "perfmon_up", "gauge", "Whether the dataplane answered." },
	[FAMILY_EXITED] = { "perfmon_exited", "gauge",
			    "Whether its process has ended, with none in its place." },
	[FAMILY_RESTARTED] = { "perfmon_restarted_timestamp_seconds", "gauge",
			       "When it took the place of a process that had ended." },
	[FAMILY_MONITORING] = { "perfmon_monitoring", "gauge", "Whether the monitor is on." },
	[FAMILY_RUNNING] = { "perfmon_running", "gauge", "Whether a run is being measured." },
	[FAMILY_CALLS] = { "perfmon_calls_total", "counter", "Batches, measured or not." },
	[FAMILY_PACKETS] = { "perfmon_packets_total", "counter", "Packets, measured or not." },
	[FAMILY_EVENTS] = { "perfmon_events_total", "counter",
			    "An event's count in the measured batches." },
	[FAMILY_EVENT_PACKETS] = { "perfmon_event_packets_total", "counter",
				   "The packets that perfmon_events_total was measured over." },
	[FAMILY_EVENT_CALLS] = { "perfmon_event_calls_total", "counter",
				 "The batches that perfmon_events_total was measured over." },
	[FAMILY_REGION_SECONDS] = { "perfmon_region_seconds_total", "counter",
				    "Time inside a region." },
	[FAMILY_METRIC] = { "perfmon_metric", "gauge", "A bundle's metric over the whole run." },
	[FAMILY_COVERAGE] = { "perfmon_coverage_ratio", "gauge",
			      "The measured share of the batches." },
	[FAMILY_HEALTH] = { "perfmon_health", "gauge", "A figure of `show perfmon health`." },
	{ "perfmon_worker_packets_total", "counter", "Packets that a worker took in." },
	{ "perfmon_worker_seconds_total", "counter", "A worker's time, by what it did." },
	{ "perfmon_worker_stalls_total", "counter", "A worker's stalls." },
	{ "perfmon_worker_stuck_seconds", "gauge", "How long a worker has been stuck, or 0." },
	{ "perfmon_worker_capacity_packets_per_second", "gauge",
	  "The rate that a worker is predicted to reach." },
	{ "perfmon_worker_headroom_ratio", "gauge", "The share of that rate that is unused." },
	{ "perfmon_worker_most_headroom_ratio", "gauge",
	  "The same at the upper end of the prediction's range." },
	{ "perfmon_stall_seconds", "histogram", "The length of stalls." },
	{ "perfmon_port_packets_total", "counter", "Packets that a port received." },
	{ "perfmon_port_drops_total", "counter", "Packets that a port lost." },
	{ "perfmon_node_packets_total", "counter",
	  "Packets of a node, with its clones, on all workers." },
	{ "perfmon_node_batch_cycles", "histogram",
	  "A node's cycles for a batch, estimated from a sample and every long one." },
};

void add_label(struct perfmon_buffer *labels, const char *name, const char *value)
{
	struct perfmon_buffer safe = { 0 };

	if (!*value)
		return;
	perfmon_buffer_add_text(labels, name);
	perfmon_buffer_add_text(labels, "=\"");
	if (!perfmon_is_plain_ascii(value)) {
		perfmon_escape(&safe, value, PERFMON_ESCAPE_CONTROLS);
		value = perfmon_buffer_text(&safe);
	}
	for (size_t plain; *value; value += plain) {
		perfmon_buffer_add(labels, "\\", *value == '"' || *value == '\\');
		plain = 1 + strcspn(value + 1, "\"\\");
		perfmon_buffer_add(labels, value, plain);
	}
	perfmon_buffer_add_text(labels, "\",");
	labels->failed |= safe.failed;
	perfmon_buffer_free(&safe);
}

static void add_sample(struct exposition *exposition, enum family family, const char *suffix,
		       const char *labels, struct perfmon_cell value)
{
	struct perfmon_buffer *out = &exposition->samples[family];

	if (value.kind == PERFMON_CELL_ABSENT || value.kind == PERFMON_CELL_TEXT)
		return;
	perfmon_buffer_add_text(out, families[family].name);
	if (*suffix)
		perfmon_buffer_add_text(out, suffix);
	if (*labels) {
		perfmon_buffer_add(out, "{", 1);
		perfmon_buffer_add(out, labels, strlen(labels) - 1);
	}
	perfmon_buffer_add_text(out, *labels ? "} " : " ");
	if (value.kind == PERFMON_CELL_REAL)
		perfmon_format_precise(out, value.real);
	else
		perfmon_format_integer(out, value.integer);
	perfmon_buffer_add(out, "\n", 1);
}

void exposition_sample(struct exposition *exposition, enum family family, const char *labels,
		       struct perfmon_cell value)
{
	add_sample(exposition, family, "", labels, value);
}

/* Goes back to the labels that several samples share. */
static const char *rewind_labels(struct perfmon_buffer *labels, size_t length)
{
	if (labels->length > length)
		labels->bytes[labels->length = length] = '\0';
	return perfmon_buffer_text(labels);
}

/* Each column's own labels, which are the same in every row. */
static const char **label_columns(const struct perfmon_table *table, struct perfmon_arena *arena)
{
	const char **all = perfmon_arena_alloc(arena, (table->column_count + 1) * sizeof(*all));
	struct perfmon_buffer labels = { 0 };

	for (size_t i = 0; all && i < table->column_count; i++) {
		const struct perfmon_column *column = &table->columns[i];
		/* The bundle has a label of its own, so it need not stay in front of a key. */
		const char *key =
			strchr(column->key, '.') ? strchr(column->key, '.') + 1 : column->key;

		if (column->role != PERFMON_ROLE_COUNT && column->role != PERFMON_ROLE_METRIC &&
		    column->role != PERFMON_ROLE_COVERAGE)
			continue;
		rewind_labels(&labels, 0);
		add_label(&labels, "bundle", table->parts[column->part].name);
		if (column->role != PERFMON_ROLE_COVERAGE)
			add_label(&labels, column->role == PERFMON_ROLE_METRIC ? "metric" : "event",
				  key);
		all[i] = perfmon_arena_copy(arena, perfmon_buffer_text(&labels));
	}
	arena->failed |= labels.failed;
	perfmon_buffer_free(&labels);
	return all;
}

static void add_column(struct exposition *exposition, enum perfmon_role role,
		       const struct perfmon_cell *row, size_t i, const char *labels)
{
	if (role == PERFMON_ROLE_COVERAGE)
		exposition_sample(exposition, FAMILY_COVERAGE, labels, row[i]);
	else if (role == PERFMON_ROLE_METRIC)
		exposition_sample(exposition, FAMILY_METRIC, labels, row[i]);
	/* The times outside nodes are what is left of estimates, and may fall. */
	else if (perfmon_row_kind(row) != PERFMON_ROW_OUTSIDE)
		for (enum family family = FAMILY_EVENTS; family <= FAMILY_EVENT_CALLS; family++)
			exposition_sample(exposition, family, labels,
					  row[i + family - FAMILY_EVENTS]);
}

static void add_row(struct exposition *exposition, const struct perfmon_table *table, size_t index,
		    const char **of_columns, struct perfmon_buffer *labels)
{
	const struct perfmon_cell *row = perfmon_table_row(table, index);

	/* A total among its parts would be counted twice by sum(). */
	if (index && perfmon_row_kind(row) == PERFMON_ROW_UNIT &&
	    !strncmp(perfmon_cell_text(row[PERFMON_COLUMN_THREAD]), "total", strlen("total")))
		return;
	add_label(labels, "thread", perfmon_cell_text(row[PERFMON_COLUMN_THREAD]));
	add_label(labels, "node", perfmon_cell_text(row[PERFMON_COLUMN_NODE]));
	add_label(labels, "kind", perfmon_cell_text(row[PERFMON_COLUMN_KIND]));
	size_t shared = labels->length;

	exposition_sample(exposition, FAMILY_CALLS, perfmon_buffer_text(labels),
			  row[PERFMON_COLUMN_CALLS]);
	exposition_sample(exposition, FAMILY_PACKETS, perfmon_buffer_text(labels),
			  row[PERFMON_COLUMN_PACKETS]);
	if (perfmon_row_kind(row) == PERFMON_ROW_REGION)
		exposition_sample(exposition, FAMILY_REGION_SECONDS, perfmon_buffer_text(labels),
				  perfmon_table_field(table, index, "elapsed"));
	for (size_t i = 0; i < table->column_count; i++) {
		if (!row[i].kind || !of_columns[i])
			continue;
		rewind_labels(labels, shared);
		perfmon_buffer_add_text(labels, of_columns[i]);
		add_column(exposition, table->columns[i].role, row, i, perfmon_buffer_text(labels));
	}
}

/* Its cells are a series' name, its labels and its value. */
static void add_counter(struct exposition *exposition, const struct perfmon_table *table,
			const struct perfmon_cell *row, struct perfmon_buffer *labels)
{
	const char *series = perfmon_cell_text(row[0]);
	size_t last = table->column_count - 1;

	for (size_t i = 1; i < last; i++)
		add_label(labels, table->columns[i].key, perfmon_cell_text(row[i]));
	for (size_t family = FIRST_MONITOR_FAMILY; family < FAMILIES; family++) {
		const char *name = families[family].name + strlen("perfmon_");

		if (!strncmp(series, name, strlen(name)))
			add_sample(exposition, family, series + strlen(name),
				   perfmon_buffer_text(labels), row[last]);
	}
}

int exposition_add(struct exposition *exposition, const struct perfmon_table *table,
		   const char *common, struct perfmon_error *err)
{
	bool statistics = table->layout == PERFMON_LAYOUT_THREADS &&
			  perfmon_table_find(table, PERFMON_ROLE_FIELD, "interval") < 0;
	bool health = perfmon_table_get(table, "batches_seen").kind,
	     status = perfmon_table_get(table, "profiling").kind;
	bool counters = !perfmon_table_find(table, PERFMON_ROLE_FIELD, "series");
	struct perfmon_buffer labels = { 0 };

	if (table->column_count && !statistics && !health && !status && !counters)
		return perfmon_fail(
			err, -EINVAL,
			"only statistics, status, health and counters have a Prometheus form; "
			"use --format json");
	perfmon_buffer_add_text(&labels, common);
	add_label(&labels, "simulated",
		  perfmon_cell_text(perfmon_table_get(table, "simulated_caches")));
	size_t shared = labels.length;

	struct perfmon_arena arena = { 0 };
	const char **of_columns = statistics ? label_columns(table, &arena) : NULL;

	for (size_t i = 0; of_columns && i < table->row_count; i++) {
		add_row(exposition, table, i, of_columns, &labels);
		rewind_labels(&labels, shared);
	}
	for (size_t i = 0; counters && i < table->row_count; i++) {
		add_counter(exposition, table, perfmon_table_row(table, i), &labels);
		rewind_labels(&labels, shared);
	}
	if (counters)
		exposition_sample(exposition, FAMILY_MONITORING, perfmon_buffer_text(&labels),
				  perfmon_table_get(table, "monitoring"));
	for (size_t i = 0; health && i < table->property_count; i++) {
		add_label(&labels, "name", table->properties[i].key);
		exposition_sample(exposition, FAMILY_HEALTH, perfmon_buffer_text(&labels),
				  table->properties[i].value);
		rewind_labels(&labels, shared);
	}
	if (statistics || status) {
		add_label(&labels, "bundle", perfmon_cell_text(perfmon_table_get(table, "bundle")));
		exposition_sample(exposition, FAMILY_RUNNING, perfmon_buffer_text(&labels),
				  perfmon_table_get(table, "running"));
	}
	exposition->samples[FAMILY_UP].failed |= labels.failed || arena.failed;
	perfmon_arena_free(&arena);
	perfmon_buffer_free(&labels);
	return 0;
}

void exposition_join(struct exposition *exposition, struct exposition *other)
{
	for (enum family family = 0; family < FAMILIES; family++) {
		struct perfmon_buffer *samples = &other->samples[family];

		perfmon_buffer_add(&exposition->samples[family], samples->bytes, samples->length);
		exposition->samples[family].failed |= samples->failed;
		perfmon_buffer_free(samples);
	}
}

bool exposition_write(struct exposition *exposition, FILE *out)
{
	bool failed = false;

	for (enum family family = 0; family < FAMILIES; family++)
		failed |= exposition->samples[family].failed;
	for (enum family family = 0; family < FAMILIES; family++) {
		struct perfmon_buffer *samples = &exposition->samples[family];

		if (samples->length && !failed) {
			fprintf(out, "# HELP %s %s\n# TYPE %s %s\n", families[family].name,
				families[family].help, families[family].name,
				families[family].type);
			fwrite(samples->bytes, 1, samples->length, out);
		}
		perfmon_buffer_free(samples);
	}
	return !failed;
}
