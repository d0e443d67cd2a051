#include "stats/snapshot.h"

#include <stdlib.h>

static size_t bytes_of(const struct perfmon_interval *interval)
{
	return interval->rows.capacity +
	       interval->snapshot.view_count * sizeof(struct perfmon_view);
}

static void free_interval(struct perfmon_interval *interval)
{
	perfmon_snapshot_free(&interval->snapshot);
	perfmon_buffer_free(&interval->rows);
}

static void pack_row(struct perfmon_buffer *out, const struct perfmon_view *view, size_t row)
{
	const uint64_t *words = (const uint64_t *)perfmon_view_row(view, row);

	perfmon_buffer_add_number(out, row);
	for (size_t word = 0; word < perfmon_row_words(view->plan); word++)
		perfmon_buffer_add_number(out, words[word]);
}

/* Each view becomes its `row_count`, then the node and words of each row, then that count again. */
static bool pack(struct perfmon_interval *interval)
{
	struct perfmon_buffer *out = &interval->rows;

	for (size_t i = 0; i < interval->snapshot.view_count; i++) {
		struct perfmon_view *view = &interval->snapshot.views[i];

		perfmon_buffer_add_number(out, view->row_count);
		for (size_t row = 0; row < view->row_count; row++)
			if (view->places[row])
				pack_row(out, view, row);
		perfmon_buffer_add_number(out, view->row_count);
		perfmon_view_free(view);
	}
	char *tight = out->failed ? NULL : realloc(out->bytes, out->length + 1);

	if (tight)
		*out = (struct perfmon_buffer){ tight, out->length, out->length + 1 };
	return tight;
}

bool perfmon_history_add(struct perfmon_history *history, struct perfmon_snapshot *snapshot,
			 double time)
{
	struct perfmon_interval added = { time, *snapshot };

	*snapshot = (struct perfmon_snapshot){ 0 };
	if (!pack(&added)) {
		free_interval(&added);
		return false;
	}
	history->oldest = history->oldest ?: 1;
	history->ended++;
	history->bytes += bytes_of(&added);
	while (history->ended - history->oldest >= PERFMON_MAX_INTERVALS ||
	       (history->bytes > PERFMON_MAX_HISTORY_BYTES && history->oldest < history->ended)) {
		struct perfmon_interval *oldest =
			&history->intervals[history->oldest++ % PERFMON_MAX_INTERVALS];

		history->bytes -= bytes_of(oldest);
		free_interval(oldest);
	}
	history->intervals[history->ended % PERFMON_MAX_INTERVALS] = added;
	return true;
}

static bool unpack_view(struct perfmon_view *view, const unsigned char **at,
			const unsigned char *end)
{
	uint64_t rows, row;

	perfmon_take_number(at, end, &rows);
	if (!perfmon_view_grow(view, rows, false))
		return false;
	for (perfmon_take_number(at, end, &row); row < rows; perfmon_take_number(at, end, &row)) {
		uint64_t *words = (uint64_t *)perfmon_view_add_row(view, row);

		if (!words)
			return false;
		for (size_t word = 0; word < perfmon_row_words(view->plan); word++)
			perfmon_take_number(at, end, &words[word]);
	}
	return true;
}

bool perfmon_history_get(const struct perfmon_history *history, uint32_t number,
			 struct perfmon_snapshot *snapshot, double *time)
{
	const struct perfmon_interval *interval =
		&history->intervals[number % PERFMON_MAX_INTERVALS];
	const unsigned char *at = (const unsigned char *)interval->rows.bytes;
	const unsigned char *end = at + interval->rows.length;

	*snapshot = (struct perfmon_snapshot){ 0 };
	*time = interval->time;
	if (!perfmon_snapshot_add(snapshot, &interval->snapshot, 1, false))
		return false;
	for (size_t i = 0; i < snapshot->view_count; i++)
		if (!unpack_view(&snapshot->views[i], &at, end))
			return false;
	return true;
}

void perfmon_history_free(struct perfmon_history *history)
{
	for (size_t i = 0; i < PERFMON_MAX_INTERVALS; i++)
		free_interval(&history->intervals[i]);
}
