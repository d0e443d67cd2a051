#include "profile/hotspots.h"

#include "base/text.h"

#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct spot {
	const char *node, *function, *source;
	uint64_t samples, hottest_samples;
};

struct perfmon_location perfmon_resolve_to_offset(void *context, const char *module,
						  uint64_t address)
{
	static __thread char name[NAME_MAX + 32];

	(void)context;
	snprintf(name, sizeof(name), "%.*s+0x%" PRIx64, NAME_MAX, basename(module), address);
	return (struct perfmon_location){ name, NULL };
}

bool perfmon_next_frame(const struct perfmon_table *stacks, const char **frames,
			const char **module, uint64_t *address)
{
	char key[32], *end;
	unsigned long index = strtoul(*frames, &end, 10);

	if (end == *frames || *end != '+')
		return false;
	snprintf(key, sizeof(key), "module_%lu", index);
	*module = perfmon_cell_text(perfmon_table_get(stacks, key));
	*address = strtoull(end + 1, &end, 16);
	*frames = end;
	return true;
}

static int compare_places(const void *left, const void *right)
{
	const struct spot *a = left, *b = right;

	int order = strcmp(a->node, b->node);

	if (!order)
		order = strcmp(a->function, b->function);
	if (!order)
		order = strcmp(a->source ?: "", b->source ?: "");
	return order;
}

/* Merges neighbours of one node, or of one line. Each keeps the place of its hottest part. */
static size_t merge(struct spot *spots, size_t count, bool whole_nodes)
{
	size_t kept = 0;

	for (size_t i = 0; i < count; i++) {
		struct spot part = spots[i], *last = &spots[kept - (kept > 0)];

		part.hottest_samples = part.samples;
		if (!kept || (whole_nodes ? strcmp(last->node, part.node) != 0
					  : compare_places(last, &part) != 0)) {
			spots[kept++] = part;
			continue;
		}
		uint64_t samples = last->samples + part.samples;

		if (part.samples > last->hottest_samples)
			*last = part;
		last->samples = samples;
	}
	return kept;
}

static struct spot spot_of(const struct perfmon_table *stacks, size_t row,
			   perfmon_resolver *resolve, void *context, struct perfmon_arena *arena)
{
	const char *frames = perfmon_cell_text(perfmon_table_field(stacks, row, "frames")), *module;
	struct perfmon_location location = { "[unknown]", NULL };
	uint64_t address;

	if (perfmon_next_frame(stacks, &frames, &module, &address))
		location = resolve(context, module, address);
	return (struct spot){ perfmon_cell_text(perfmon_table_field(stacks, row, "node")),
			      perfmon_arena_copy(arena, location.function),
			      perfmon_arena_copy(arena, location.source),
			      perfmon_cell_integer(perfmon_table_field(stacks, row, "samples")),
			      0 };
}

void perfmon_hotspots(const struct perfmon_table *stacks, bool by_line, perfmon_resolver *resolve,
		      void *context, struct perfmon_table *summary)
{
	struct spot *spots =
		perfmon_arena_alloc(&summary->arena, stacks->row_count * sizeof(*spots));
	uint64_t total = 0;

	if (!spots)
		return;
	for (size_t row = 0; row < stacks->row_count; row++) {
		spots[row] = spot_of(stacks, row, resolve, context, &summary->arena);
		total += spots[row].samples;
	}
	qsort(spots, stacks->row_count, sizeof(*spots), compare_places);
	size_t count = merge(spots, stacks->row_count, false);

	count = by_line ? count : merge(spots, count, true);
	perfmon_table_add_field(summary, "node", "Node");
	perfmon_table_add_field(summary, "samples", "Samples");
	perfmon_table_add_field(summary, "percent", "%");
	perfmon_table_add_field(summary, "function", by_line ? "Function" : "Hottest function");
	perfmon_table_add_field(summary, "source", "Line");
	for (const struct spot *spot = spots; spot < spots + count; spot++)
		PERFMON_ADD_ROW(summary, perfmon_text_cell(summary, spot->node),
				perfmon_integer(spot->samples),
				perfmon_real(100.0 * (double)spot->samples / (double)total),
				perfmon_text_cell(summary, spot->function),
				perfmon_text_cell(summary, spot->source));
	perfmon_table_sort(summary, 0, summary->row_count, 1);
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
