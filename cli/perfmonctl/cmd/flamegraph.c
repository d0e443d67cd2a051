#include "base/text.h"
#include "cli/perfmonctl/cmd/cmd.h"
#include "cli/perfmonctl/report/report.h"
#include "cli/perfmonctl/symbols/symbols.h"

#include "profile/stacks.h"

#include <string.h>

static void add_frame(struct perfmon_buffer *line, const char *name)
{
	if (!*name)
		return;
	perfmon_buffer_add(line, ";", line->length > 0);
	size_t start = line->length;

	perfmon_escape(line, name, PERFMON_ESCAPE_CONTROLS);
	for (; start < line->length; start++)
		if (line->bytes[start] == ';')
			line->bytes[start] = ':';
}

static void fold_row(json_t *folded, const struct perfmon_table *stacks, size_t row,
		     struct symbols *symbols)
{
	const char *frames = perfmon_cell_text(perfmon_table_field(stacks, row, "frames")),
		   *modules[PERFMON_MAX_FRAMES];
	uint64_t addresses[PERFMON_MAX_FRAMES];
	struct perfmon_buffer line = { 0 };
	size_t depth = 0;

	while (depth < PERFMON_MAX_FRAMES &&
	       perfmon_next_frame(stacks, &frames, &modules[depth], &addresses[depth]))
		depth++;
	add_frame(&line, perfmon_cell_text(perfmon_table_field(stacks, row, "thread")));
	add_frame(&line, perfmon_cell_text(perfmon_table_field(stacks, row, "within")));
	add_frame(&line, perfmon_cell_text(perfmon_table_field(stacks, row, "node")));
	while (depth--)
		add_frame(&line,
			  symbols_resolve(symbols, modules[depth], addresses[depth]).function);
	json_int_t samples =
		(json_int_t)perfmon_cell_integer(perfmon_table_field(stacks, row, "samples"));

	json_object_set_new(folded, perfmon_buffer_text(&line),
			    json_integer(samples + json_integer_value(json_object_get(
							   folded, perfmon_buffer_text(&line)))));
	perfmon_buffer_free(&line);
}

json_t *fold_profile(struct ctl *ctl, const char *node, struct perfmon_error *err)
{
	struct perfmon_table stacks;
	json_t *folded = NULL;

	if (!ctl_ask(ctl, &stacks, err, "show perfmon profile stacks node \"%s\"", node ?: "*")) {
		struct symbols symbols = { .pid = perfmon_client_pid(ctl->client) };

		folded = json_object();
		for (size_t row = 0; row < stacks.row_count; row++)
			fold_row(folded, &stacks, row, &symbols);
		symbols_free(&symbols);
		if (!folded)
			perfmon_fail_memory(err);
	}
	perfmon_table_free(&stacks);
	return folded;
}

static int write_profile(json_t *folded, bool as_text, const char *path, bool replace,
			 struct perfmon_error *err)
{
	struct perfmon_buffer out = { 0 };
	const char *stack;
	json_t *samples;

	if (!json_object_size(folded))
		return perfmon_fail(
			err, -ENODATA,
			"the profile has no such sample; `show perfmon profile` lists the nodes");
	if (!as_text)
		draw_flames(&out, folded);
	json_object_foreach(as_text ? folded : NULL, stack, samples)
		perfmon_buffer_printf(&out, "%s %lld\n", stack, json_integer_value(samples));
	int rc = save_file(path, replace, &out, err);

	perfmon_buffer_free(&out);
	return rc;
}

int write_flamegraph(struct ctl *ctl, const struct arguments *given)
{
	struct perfmon_error err;
	json_t *folded = fold_profile(ctl, given->node, &err);
	int rc = folded ? write_profile(folded, given->folded, given->output ?: "-", given->force,
					&err)
			: err.code;

	json_decref(folded);
	return rc ? ctl_complain(&err) : EXIT_SUCCESS;
}
