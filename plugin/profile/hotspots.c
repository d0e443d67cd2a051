#include "profile/hotspots.h"

#include "profile/stacks.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

struct spot {
	const char *node;
	struct perfmon_location location;
	uint64_t samples, count, hottest_count;
	double costs[PERFMON_PROFILE_COUNTS];
};

const char *perfmon_offset_name(struct perfmon_arena *arena, const char *module, uint64_t address)
{
	return perfmon_arena_printf(arena, "%s+0x%" PRIx64, basename(module), address);
}

static int compare_spots(const struct spot *a, const struct spot *b, enum perfmon_hotspot_kind by)
{
	int order = strcmp(a->node, b->node);

	if (!order && by >= PERFMON_BY_FUNCTION)
		order = strcmp(a->location.function, b->location.function);
	if (!order && by >= PERFMON_BY_FUNCTION)
		order = strcmp(a->location.inlined ?: "", b->location.inlined ?: "");
	if (!order && by >= PERFMON_BY_LINE)
		order = strcmp(a->location.source ?: "", b->location.source ?: "");
	return order;
}

static int compare_lines(const void *left, const void *right)
{
	return compare_spots(left, right, PERFMON_BY_LINE);
}

/* The samples of a thread that handles no packet have no cost, and so come after all that have. */
static bool has_cost(const struct spot *spot)
{
	return !isnan(spot->costs[0]);
}

static int compare_heat(const void *left, const void *right)
{
	const struct spot *a = left, *b = right;

	if (has_cost(a) != has_cost(b))
		return has_cost(a) ? -1 : 1;
	return (a->count < b->count) - (a->count > b->count) ?: compare_lines(a, b);
}

static double add_costs(double one, double other)
{
	return isnan(one) || isnan(other) ? fmax(one, other) : one + other;
}

/* Merges sorted neighbours. Each keeps the location of its hottest part. */
static size_t merge(struct spot *spots, size_t count, enum perfmon_hotspot_kind by)
{
	size_t kept = 0;

	for (size_t i = 0; i < count; i++) {
		struct spot part = spots[i], *last = &spots[kept - (kept > 0)];

		part.hottest_count = part.count;
		if (!kept || compare_spots(last, &part, by)) {
			spots[kept++] = part;
			continue;
		}
		if (has_cost(&part) != has_cost(last) ? has_cost(&part)
						      : part.count > last->hottest_count) {
			last->location = part.location;
			last->hottest_count = part.count;
		}
		last->samples += part.samples;
		last->count += part.count;
		for (size_t cost = 0; cost < PERFMON_PROFILE_COUNTS; cost++)
			last->costs[cost] = add_costs(last->costs[cost], part.costs[cost]);
	}
	return kept;
}

static size_t cost_count(const struct perfmon_table *stacks)
{
	return PERFMON_MIN(stacks->column_count - PERFMON_STACKS_FIRST_COST,
			   (size_t)PERFMON_PROFILE_COUNTS);
}

static void add_columns(struct perfmon_table *summary, const struct perfmon_table *stacks,
			enum perfmon_hotspot_kind by, bool any_inlined)
{
	bool is_simulated = perfmon_cell_integer(perfmon_table_get(stacks, "simulated"));

	perfmon_table_add_field(summary, "node", "Node");
	perfmon_table_add_field(summary, "samples", is_simulated ? NULL : "Samples");
	perfmon_table_add_field(summary, "percent", "%");
	for (size_t i = 0; i < cost_count(stacks); i++)
		perfmon_table_add_column(summary, stacks->columns[PERFMON_STACKS_FIRST_COST + i]);
	perfmon_table_add_field(summary, "function", by ? "Function" : "Hottest function");
	perfmon_table_add_field(summary, "inlined", any_inlined ? "Inlined" : NULL);
	perfmon_table_add_field(summary, "source", by == PERFMON_BY_LINE ? "Line" : "Hottest line");
	perfmon_table_add_field(summary, "path", NULL);
}

static void add_row(struct perfmon_table *summary, const struct spot *spot, size_t costs,
		    uint64_t total)
{
	struct perfmon_cell *cell = perfmon_table_add_row(summary);

	if (!cell)
		return;
	*cell++ = perfmon_text_cell(summary, spot->node);
	*cell++ = perfmon_integer(spot->samples);
	*cell++ = perfmon_real(100.0 * (double)spot->count / (double)total);
	for (size_t i = 0; i < costs; i++)
		*cell++ = perfmon_real(spot->costs[i]);
	*cell++ = perfmon_text_cell(summary, spot->location.function);
	*cell++ = perfmon_text_cell(summary, spot->location.inlined);
	*cell++ = perfmon_text_cell(summary, spot->location.source);
	*cell = perfmon_text_cell(summary, spot->location.path);
}

static void copy_description(struct perfmon_table *summary, const struct perfmon_table *stacks)
{
	for (size_t i = 0; i < stacks->property_count; i++) {
		struct perfmon_cell value = stacks->properties[i].value;

		if (strncmp(stacks->properties[i].key, "module_", 7) != 0)
			perfmon_table_set(summary, stacks->properties[i].key,
					  value.kind == PERFMON_CELL_TEXT
						  ? perfmon_text_cell(summary, value.text)
						  : value);
	}
	for (size_t i = 0; i < stacks->note_count; i++)
		perfmon_table_note(summary, "%s", stacks->notes[i]);
}

void perfmon_hotspots(const struct perfmon_table *stacks, perfmon_resolver *resolve, void *context,
		      struct perfmon_table *summary)
{
	enum perfmon_hotspot_kind by = perfmon_cell_integer(perfmon_table_get(stacks, "by"));
	struct spot *spots = calloc(stacks->row_count + 1, sizeof(*spots));
	bool any_inlined = false;
	uint64_t total = 0;

	summary->arena.failed |= !spots;
	if (!spots)
		return;
	for (size_t i = 0; i < stacks->row_count; i++) {
		const struct perfmon_cell *row = perfmon_table_row(stacks, i);

		spots[i] = (struct spot){ perfmon_cell_text(row[PERFMON_STACKS_NODE]),
					  resolve(context, row),
					  perfmon_cell_integer(row[PERFMON_STACKS_SAMPLES]),
					  perfmon_cell_integer(row[PERFMON_STACKS_COUNT]) };
		for (size_t cost = 0; cost < cost_count(stacks); cost++)
			spots[i].costs[cost] =
				perfmon_cell_number(row[PERFMON_STACKS_FIRST_COST + cost]);
		total += spots[i].count;
	}
	qsort(spots, stacks->row_count, sizeof(*spots), compare_lines);
	size_t count = stacks->row_count;

	for (int level = PERFMON_BY_LINE; level >= (int)by; level--)
		count = merge(spots, count, level);
	for (size_t i = 0; i < count; i++)
		any_inlined |= spots[i].location.inlined != NULL;
	qsort(spots, count, sizeof(*spots), compare_heat);
	add_columns(summary, stacks, by, any_inlined);
	for (size_t i = 0; i < count; i++)
		add_row(summary, &spots[i], cost_count(stacks), total);
	free(spots);
	copy_description(summary, stacks);
}
