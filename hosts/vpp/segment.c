/* `show perfmon counters` in VPP's statistics segment, whose entries are whole numbers. */
#include "command/command.h"
#include "hosts/vpp/host.h"

#include <math.h>
#include <vlib/stats/stats.h>

static const double PUBLISH_SECONDS = 1;

static const struct {
	const char *ours, *theirs;
	double scale;
} units[] = { { "_seconds", "_microseconds", 1e6 }, { "_ratio", "_percent", 100 } };

static u32 *entries; /* a vector */

/* Such as /perfmon/worker_stalls_total/vpp_wk_0/blocked. */
static u8 *path_of(const struct perfmon_table *table, const struct perfmon_cell *row, double *scale)
{
	const char *series = perfmon_cell_text(row[0]);
	u8 *path = NULL;

	for (size_t i = 0; i < PERFMON_COUNT_OF(units) && !path; i++) {
		const char *unit = strstr(series, units[i].ours);

		if (!unit)
			continue;
		path = format(NULL, "/perfmon/");
		vec_add(path, series, unit - series);
		path = format(path, "%s%s", units[i].theirs, unit + strlen(units[i].ours));
		*scale = strstr(series, "_count") ? 1 : units[i].scale;
	}
	path = path ?: format(NULL, "/perfmon/%s", series);
	for (size_t i = 1; i + 1 < table->column_count; i++)
		if (row[i].kind)
			path = format(path, "/%s", perfmon_cell_text(row[i]));
	return path;
}

static void publish_row(const struct perfmon_table *table, const struct perfmon_cell *row,
			u32 **published)
{
	double scale = 1;
	u8 *path = path_of(table, row, &scale);
	u32 entry = vlib_stats_find_entry_index("%v", path);

	if (entry == STAT_SEGMENT_INDEX_INVALID && vec_len(path) < VLIB_STATS_MAX_NAME_SZ - 1)
		entry = vlib_stats_add_gauge("%v", path);
	vec_free(path);
	if (entry == STAT_SEGMENT_INDEX_INVALID)
		return;
	vlib_stats_set_gauge(
		entry,
		(u64)llround(fmax(0, scale * perfmon_cell_number(row[table->column_count - 1]))));
	vec_add1(*published, entry);
}

static void publish(void *unused)
{
	struct perfmon_table table;
	struct perfmon_error err;
	u32 *published = NULL;
	int rc = perfmon_execute(&perfmon_commands[PERFMON_SHOW_COUNTERS],
				 &(struct perfmon_request){ 0 }, &table, &err);

	(void)unused;
	if (rc || !perfmon_cell_integer(perfmon_table_get(&table, "monitoring")))
		table.row_count = 0;
	for (size_t row = 0; row < table.row_count; row++)
		if (!perfmon_table_field(&table, row, "le").kind)
			publish_row(&table, perfmon_table_row(&table, row), &published);
	perfmon_table_free(&table);
	for (u32 i = 0; i < vec_len(entries); i++)
		if (vec_search(published, entries[i]) < 0)
			vlib_stats_remove_entry(entries[i]);
	vec_free(entries);
	entries = published;
}

void perfmon_vpp_publish_counters(vlib_main_t *vm)
{
	static double due;

	perfmon_engine_lock();
	bool is_on = perfmon_monitor_running(perfmon_shared_reader()->monitor);

	perfmon_engine_unlock();
	if (is_on ? vlib_time_now(vm) < due : !vec_len(entries))
		return;
	due = vlib_time_now(vm) + PUBLISH_SECONDS;
	perfmon_vpp_run(publish, NULL);
}
