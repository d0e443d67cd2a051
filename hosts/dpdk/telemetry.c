/*
 * Telemetry has no floats, cuts strings at 127 bytes and replies at 16 KiB, all silently. So reals
 * travel as decimal strings, long texts in numbered pieces, and tables in pages of one snapshot.
 */
#include "base/text.h"
#include "cli/words.h"
#include "hosts/dpdk/abi/abi.h"
#include "hosts/dpdk/host.h"

#include <ctype.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

struct rte_tel_data;

typedef int add_integer_fn(struct rte_tel_data *dict, const char *name, uint64_t value);

/* The first has replaced the second since 23.03. */
WEAK add_integer_fn rte_tel_data_add_dict_uint, rte_tel_data_add_dict_u64;
WEAK int rte_tel_data_add_dict_string(struct rte_tel_data *dict, const char *name,
				      const char *value);
WEAK int rte_tel_data_add_dict_container(struct rte_tel_data *dict, const char *name,
					 struct rte_tel_data *value, int keep);
WEAK int rte_tel_data_start_dict(struct rte_tel_data *dict);
WEAK struct rte_tel_data *rte_tel_data_alloc(void);
WEAK void rte_tel_data_free(struct rte_tel_data *dict);
WEAK int rte_telemetry_register_cmd(const char *path,
				    int (*handler)(const char *path, const char *options,
						   struct rte_tel_data *reply),
				    const char *help);

enum {
	RTE_TEL_MAX_STRING_LEN = 128,
	RTE_TEL_MAX_DICT_ENTRIES = 256,
	PAGE_BYTES = 12000,
	ENTRY_BYTES = 28,
	MOST_ENTRIES = RTE_TEL_MAX_DICT_ENTRIES - 32,
	SNAPSHOTS = 4,
	DECIMALS = 6
};

static const struct {
	const char *path;
	enum perfmon_command_id command;
} endpoints[] = {
	{ "/perfmon/start", PERFMON_START },
	{ "/perfmon/stop", PERFMON_STOP },
	{ "/perfmon/reset", PERFMON_RESET },
	{ "/perfmon/status", PERFMON_SHOW_STATUS },
	{ "/perfmon/stats", PERFMON_SHOW_STATISTICS },
	{ "/perfmon/history", PERFMON_SHOW_HISTORY },
	{ "/perfmon/health", PERFMON_SHOW_HEALTH },
	{ "/perfmon/findings", PERFMON_SHOW_FINDINGS },
	{ "/perfmon/bundles", PERFMON_SHOW_BUNDLE },
	{ "/perfmon/events", PERFMON_SHOW_EVENTS },
	{ "/perfmon/monitor_start", PERFMON_MONITOR_START },
	{ "/perfmon/monitor_stop", PERFMON_MONITOR_STOP },
	{ "/perfmon/load", PERFMON_SHOW_LOAD },
	{ "/perfmon/stalls", PERFMON_SHOW_STALLS },
	{ "/perfmon/drops", PERFMON_SHOW_DROPS },
	{ "/perfmon/placement", PERFMON_SHOW_PLACEMENT },
};

/* Tables that have further pages. Each telemetry client has a thread of its own. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct snapshot {
	unsigned number;
	struct perfmon_table table;
	size_t rows_before; /* on the table's own earlier pages */
} snapshots[SNAPSHOTS];
static unsigned last_snapshot;

struct page {
	size_t bytes;
	bool failed;
};

/* Returns the entries that it took. */
static size_t add_text(struct page *page, struct rte_tel_data *dict, const char *key,
		       const char *text)
{
	struct perfmon_buffer ascii = { 0 };
	size_t pieces = 0, size = RTE_TEL_MAX_STRING_LEN - 1;

	perfmon_escape(&ascii, text, PERFMON_ESCAPE_NON_ASCII);
	for (size_t at = 0; at < ascii.length || !pieces; at += size) {
		char name[RTE_TEL_MAX_STRING_LEN], piece[RTE_TEL_MAX_STRING_LEN];

		pieces++;
		snprintf(name, sizeof(name), pieces == 1 ? "%.100s" : "%.100s/%zu", key, pieces);
		perfmon_copy_text(piece, sizeof(piece), perfmon_buffer_text(&ascii) + at);
		page->failed |= rte_tel_data_add_dict_string(dict, name, piece) || ascii.failed;
		page->bytes += strlen(name) + 2 * strlen(piece) + ENTRY_BYTES;
	}
	perfmon_buffer_free(&ascii);
	return pieces;
}

static size_t add_cell(struct page *page, struct rte_tel_data *dict, const char *prefix,
		       const char *key, struct perfmon_cell cell)
{
	struct perfmon_buffer digits = { 0 };
	char name[RTE_TEL_MAX_STRING_LEN];
	size_t entries = 1;

	snprintf(name, sizeof(name), "%s%.80s", prefix, key);
	for (char *at = name; *at; at++)
		*at = isalnum((unsigned char)*at) || *at == '/' ? *at : '_';
	if (cell.kind == PERFMON_CELL_REAL) {
		perfmon_format_real(&digits, cell.real, DECIMALS);
		cell = perfmon_literal(perfmon_buffer_text(&digits));
	}
	if (cell.kind == PERFMON_CELL_TEXT) {
		entries = add_text(page, dict, name, cell.text);
	} else if (cell.kind != PERFMON_CELL_ABSENT) {
		page->failed |= (rte_tel_data_add_dict_uint ?: rte_tel_data_add_dict_u64)(
					dict, name, cell.integer) != 0;
		page->bytes += strlen(name) + ENTRY_BYTES;
	}
	perfmon_buffer_free(&digits);
	return entries;
}

static struct rte_tel_data *add_dict(struct page *page, struct rte_tel_data *parent,
				     const char *key)
{
	struct rte_tel_data *dict = rte_tel_data_alloc();

	page->bytes += ENTRY_BYTES;
	if (dict && !rte_tel_data_start_dict(dict) &&
	    !rte_tel_data_add_dict_container(parent, key, dict, 0))
		return dict;
	rte_tel_data_free(dict);
	page->failed = true;
	return NULL;
}

/* NULL for a column that telemetry leaves out. */
static const char *prefix_of(const struct perfmon_column *column)
{
	static const char *const prefixes[PERFMON_ROLE_DISPLAY + 1] = {
		[PERFMON_ROLE_FIELD] = "",
		[PERFMON_ROLE_COUNT] = "counts/",
		[PERFMON_ROLE_COUNT_PACKETS] = "measured_packets/",
		[PERFMON_ROLE_METRIC] = "metrics/",
		[PERFMON_ROLE_ERROR] = "errors/",
	};

	return column->header && !*column->header ? NULL : prefixes[column->role];
}

/* Adds cells from `cell` on, and returns the first that did not fit. A wide row may be split. */
static size_t add_rows(struct page *page, struct rte_tel_data *reply,
		       const struct snapshot *snapshot, size_t cell)
{
	const struct perfmon_table *table = &snapshot->table;
	struct rte_tel_data *rows = add_dict(page, reply, "rows");
	size_t end = table->row_count * table->column_count;

	for (size_t count = 0;
	     rows && cell < end && count < MOST_ENTRIES && page->bytes < PAGE_BYTES * 2 / 3;
	     count++) {
		size_t row = cell / table->column_count, entries = 0;
		char number[24];

		snprintf(number, sizeof(number), "%zu", snapshot->rows_before + row);
		struct rte_tel_data *dict = add_dict(page, rows, number);

		for (; dict && cell / table->column_count == row; cell++) {
			const struct perfmon_column *column =
				&table->columns[cell % table->column_count];

			if (entries >= MOST_ENTRIES || page->bytes >= PAGE_BYTES)
				return cell;
			if (prefix_of(column))
				entries += add_cell(page, dict, prefix_of(column), column->key,
						    table->cells[cell]);
		}
	}
	return cell;
}

static void add_heading(struct page *page, struct rte_tel_data *reply,
			const struct perfmon_table *table)
{
	struct rte_tel_data *notes = table->note_count ? add_dict(page, reply, "notes") : NULL;
	size_t shown = 0;

	for (size_t i = 0;
	     i < table->property_count && i < MOST_ENTRIES / 2 && page->bytes < PAGE_BYTES / 3; i++)
		add_cell(page, reply, "", table->properties[i].key, table->properties[i].value);
	for (; notes && shown < table->note_count &&
	       page->bytes + 8 * strlen(table->notes[shown]) < PAGE_BYTES;
	     shown++) {
		char number[24];

		snprintf(number, sizeof(number), "%zu", shown);
		add_text(page, notes, number, table->notes[shown]);
	}
	if (shown < table->note_count)
		add_cell(page, reply, "", "notes_left_out",
			 perfmon_integer(table->note_count - shown));
}

static void add_page(struct page *page, struct rte_tel_data *reply, struct snapshot *snapshot,
		     size_t first)
{
	struct perfmon_table *table = &snapshot->table;
	size_t next = table->column_count ? add_rows(page, reply, snapshot, first) : 0;
	struct perfmon_error err;
	char cursor[48];

	/* It is not known before the table's last page. */
	if (!table->rest)
		add_cell(page, reply, "", "total_rows",
			 perfmon_integer(snapshot->rows_before + table->row_count));
	if (table->rest && next == table->row_count * table->column_count) {
		snapshot->rows_before += table->row_count;
		next = 0;
		page->failed |= perfmon_table_next_page(table, &err) != 0;
	}
	snprintf(cursor, sizeof(cursor), "%u:%zu", snapshot->number,
		 snapshot->rows_before * table->column_count + next);
	if (!page->failed && next < table->row_count * table->column_count)
		add_text(page, reply, "next", cursor);
	else
		perfmon_table_free(table);
}

static int on_page(const char *path, const char *cursor, struct rte_tel_data *reply)
{
	struct page page = { 0 };
	char *end;
	unsigned long number = strtoul(cursor ?: "", &end, 10);
	size_t cell = *end == ':' ? strtoul(end + 1, NULL, 10) : SIZE_MAX;
	struct snapshot *snapshot = &snapshots[number % SNAPSHOTS];

	(void)path;
	rte_tel_data_start_dict(reply);
	pthread_mutex_lock(&lock);
	cell -= snapshot->rows_before * snapshot->table.column_count;
	if (snapshot->number == number &&
	    cell < snapshot->table.row_count * snapshot->table.column_count)
		add_page(&page, reply, snapshot, cell);
	else
		add_text(&page, reply, "error",
			 "no such page: give the `next` of the latest reply, or ask for the table "
			 "again");
	pthread_mutex_unlock(&lock);
	return page.failed ? -ENOMEM : 0;
}

static int on_command(const char *path, const char *options, struct rte_tel_data *reply)
{
	char line[PERFMON_MAX_COMMAND_BYTES] = "";
	struct perfmon_table table;
	struct perfmon_error err;
	struct page page = { 0 };

	for (size_t i = 0; i < PERFMON_COUNT_OF(endpoints); i++)
		if (!strcmp(endpoints[i].path, path))
			snprintf(line, sizeof(line), "%s %s",
				 perfmon_commands[endpoints[i].command].words, options ?: "");
	rte_tel_data_start_dict(reply);
	if (perfmon_cli_run(line, NULL, &table, &err)) {
		add_text(&page, reply, "error", err.text);
		perfmon_table_free(&table);
		return 0;
	}
	add_heading(&page, reply, &table);
	pthread_mutex_lock(&lock);
	struct snapshot *snapshot = &snapshots[++last_snapshot % SNAPSHOTS];

	perfmon_table_free(&snapshot->table);
	*snapshot = (struct snapshot){ last_snapshot, table };
	add_page(&page, reply, snapshot, 0);
	pthread_mutex_unlock(&lock);
	return page.failed ? -ENOMEM : 0;
}

void perfmon_dpdk_telemetry_register(void)
{
	static bool registered;

	if (!rte_telemetry_register_cmd || registered)
		return;
	registered = true;
	for (size_t i = 0; i < PERFMON_COUNT_OF(endpoints); i++) {
		const struct perfmon_command *command = &perfmon_commands[endpoints[i].command];
		char help[RTE_TEL_MAX_STRING_LEN];

		snprintf(help, sizeof(help), "%s. Parameters: %s", command->help,
			 command->options ? "the CLI's options" : "none");
		rte_telemetry_register_cmd(endpoints[i].path, on_command, help);
	}
	rte_telemetry_register_cmd(
		"/perfmon/page", on_page,
		"The next page of a table. Parameters: the `next` of the last reply");
}
