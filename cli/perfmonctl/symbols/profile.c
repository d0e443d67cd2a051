#include "cli/perfmonctl/symbols/profile.h"

#include "base/text.h"
#include "profile/modules.h"

#include <stdlib.h>

enum {
	LONGEST_SOURCE_LINE = 160
};

static const char UNKNOWN[] = "[unknown]", OURS[] = "[perfmon]";

struct resolving {
	struct unwinder *unwinder;
	enum perfmon_hotspot_kind by;
};

/* The user's line that called into a library. What is beyond our hook only called the node. */
static const struct code *users_caller(struct unwinder *unwinder, const struct perfmon_cell *row)
{
	unwind(unwinder, row);
	for (size_t i = 0; i < unwinder->frame_count; i++) {
		if (perfmon_module_is_ours(unwinder->frames[i]->file->path))
			break;
		if (unwinder->frames[i]->is_users)
			return unwinder->frames[i];
	}
	return NULL;
}

static struct perfmon_location resolve(void *context, const struct perfmon_cell *row)
{
	const struct resolving *resolving = context;
	const struct code *code = sampled_code(resolving->unwinder, row);

	if (!code)
		return (struct perfmon_location){ UNKNOWN };
	if (perfmon_module_is_ours(code->file->path))
		return (struct perfmon_location){ OURS };
	const struct code *caller = code->is_users ? NULL : users_caller(resolving->unwinder, row);
	struct perfmon_location location = code->location;

	if (caller)
		return (struct perfmon_location){ location.function, NULL, caller->location.source,
						  caller->location.path };
	if (!code->has_name && resolving->by == PERFMON_BY_LINE)
		location.function = perfmon_offset_name(&resolving->unwinder->symbols.arena,
							code->file->path, code->address);
	return location;
}

void profile_summarise(struct unwinder *unwinder, const struct perfmon_table *stacks,
		       struct perfmon_table *summary)
{
	struct resolving resolving = { unwinder,
				       perfmon_cell_integer(perfmon_table_get(stacks, "by")) };

	perfmon_hotspots(stacks, resolve, &resolving, summary);
	symbols_note_missing(&unwinder->symbols, summary);
	summary->arena.failed |= unwinder->symbols.arena.failed;
}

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

static void add_frames(struct perfmon_buffer *line, const struct unwinder *unwinder)
{
	for (size_t i = unwinder->frame_count; i--;) {
		const struct code *code = unwinder->frames[i];

		/* Our own frames stand between every node and its caller, and say nothing. */
		if (i && perfmon_module_is_ours(code->file->path))
			continue;
		add_frame(line, code ? code->location.function : UNKNOWN);
		for (size_t inlined = code ? code->inlined_count : 0; inlined--;)
			add_frame(line, code->inlined[inlined]);
	}
}

json_t *profile_fold(struct unwinder *unwinder, const struct perfmon_table *stacks)
{
	bool is_simulated = perfmon_cell_integer(perfmon_table_get(stacks, "simulated"));
	struct perfmon_buffer line = { 0 };
	json_t *folded = json_object();

	for (size_t i = 0; i < stacks->row_count; i++) {
		const struct perfmon_cell *row = perfmon_table_row(stacks, i);
		json_int_t samples = (json_int_t)perfmon_cell_integer(row[PERFMON_STACKS_SAMPLES]);

		if (!samples)
			continue;
		const struct code *code = sampled_code(unwinder, row);

		line.length = 0;
		add_frame(&line, is_simulated ? "(simulated)" : "");
		add_frame(&line, perfmon_cell_text(row[PERFMON_STACKS_THREAD]));
		add_frame(&line, perfmon_cell_text(row[PERFMON_STACKS_WITHIN]));
		add_frame(&line, perfmon_cell_text(row[PERFMON_STACKS_NODE]));
		if (code && perfmon_module_is_ours(code->file->path)) {
			add_frame(&line, OURS);
		} else {
			unwind(unwinder, row);
			add_frame(&line,
				  unwinder->is_whole || is_simulated ? "" : "[callers unknown]");
			add_frames(&line, unwinder);
		}
		samples += json_integer_value(json_object_get(folded, perfmon_buffer_text(&line)));
		json_object_set_new(folded, perfmon_buffer_text(&line), json_integer(samples));
	}
	perfmon_buffer_free(&line);
	return folded;
}

json_t *read_source_line(const char *path, const char *source)
{
	/* The path is the program's word, and must not lead us to any other kind of file. */
	FILE *file = perfmon_matches("*.[chS],*.cc,*.[ch]pp,*.[ch]xx,*.hh,*.inl,*.rs", path) &&
				     strchr(source, ':')
			     ? fopen(path, "re")
			     : NULL;
	char *line = NULL;
	size_t size = 0;

	if (!file)
		return json_null();
	unsigned long left = strtoul(strrchr(source, ':') + 1, NULL, 10);

	while (left && getline(&line, &size, file) > 0)
		left--;
	json_t *text = line && !left ? json_sprintf("%.*s", LONGEST_SOURCE_LINE, perfmon_trim(line))
				     : NULL;

	free(line);
	fclose(file);
	return text ?: json_null();
}
