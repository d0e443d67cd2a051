#include "cli/perfmonctl/symbols/symbols.h"

#include "base/text.h"
#include "profile/modules.h"

#include <limits.h>
#include <search.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

static bool begin_session(struct symbols *symbols)
{
	symbols->debug_folders = (char *)perfmon_arena_printf(
		&symbols->arena, ":.debug:/proc/%d/root/usr/lib/debug:/usr/lib/debug:%s/.debug",
		symbols->pid, getenv("HOME") ?: "");
	/* These take separate debug information only if its build ID or checksum is the file's. */
	symbols->callbacks =
		(Dwfl_Callbacks){ dwfl_build_id_find_elf, dwfl_standard_find_debuginfo,
				  dwfl_offline_section_address, &symbols->debug_folders };
	symbols->session = dwfl_begin(&symbols->callbacks);
	return symbols->session;
}

/* Each file gets a range of its own in the session, unless it must be at a fixed address. */
static void report_file(struct symbols *symbols, struct symbol_file *file)
{
	char found[PATH_MAX];
	struct stat about;
	int fd = open_mapped_file(symbols->pid, file, found);

	file->bias = (uint64_t)symbols->file_count << PERFMON_ADDRESS_BITS;
	if (fd < 0)
		return;
	file->modified = fstat(fd, &about) ? 0 : about.st_mtime;
	dwfl_report_begin_add(symbols->session);
	file->module = dwfl_report_elf(symbols->session, file->path, found, fd, file->bias, true);
	dwfl_report_end(symbols->session, NULL, NULL);
	if (file->module)
		dwfl_module_getelf(file->module, &file->bias);
	else
		close(fd);
}

struct symbol_file *symbols_file(struct symbols *symbols, const char *path, const char *build_id)
{
	for (size_t i = 0; i < symbols->file_count; i++)
		if (!strcmp(symbols->files[i]->path, path) &&
		    !strcmp(symbols->files[i]->build_id, build_id))
			return symbols->files[i];
	struct symbol_file *file = perfmon_arena_alloc(&symbols->arena, sizeof(*file));

	if (!file || (!symbols->session && !begin_session(symbols)) ||
	    !PERFMON_APPEND(symbols->files, symbols->file_count))
		return NULL;
	symbols->files[symbols->file_count - 1] = file;
	file->path = perfmon_arena_copy(&symbols->arena, path);
	file->build_id = perfmon_arena_copy(&symbols->arena, build_id);
	report_file(symbols, file);
	return file;
}

/* libstdc++'s, whose header is for C++ only. */
char *demangle(const char *name, char *buffer, size_t *length,
	       int *status) __asm__("__cxa_demangle");

/* Drops template arguments, a template's return type, and anonymous namespaces. */
static void shorten(char *name)
{
	static const char anonymous[] = "(anonymous namespace)::";
	char *to = name;
	int depth = 0, parentheses = 0;

	for (const char *from = name; *from; from++) {
		if (!depth && !strncmp(from, "operator", strlen("operator"))) {
			memmove(to, from, strlen(from) + 1);
			return;
		}
		depth += *from == '<';
		parentheses += (*from == '(') - (*from == ')');
		if (!depth && !strncmp(from, anonymous, strlen(anonymous))) {
			from += strlen(anonymous) - 1;
			parentheses--;
		} else if (!depth && !parentheses && *from == ' ' &&
			   strncmp(from, " const", strlen(" const")) != 0) {
			to = name;
		} else if (!depth) {
			*to++ = *from;
		}
		depth -= depth && *from == '>';
	}
	*to = '\0';
}

/* Without its parameters, and without a suffix such as ".isra.0" that the compiler gave a copy. */
static const char *readable_name(struct perfmon_arena *arena, const char *symbol)
{
	const char *name = perfmon_arena_printf(arena, "%.*s", (int)strcspn(symbol, ".@"), symbol);
	char *whole = strncmp(name, "_Z", 2) ? NULL : demangle(name, NULL, NULL, NULL);
	char *end = whole ? strrchr(whole, ')') : NULL;

	for (int depth = 1; end && depth && end > whole;) {
		end--;
		depth += (*end == ')') - (*end == '(');
	}
	if (end)
		*end = '\0';
	char *kept = (char *)perfmon_arena_copy(arena, whole ?: name);

	free(whole);
	if (*kept)
		shorten(kept);
	return kept;
}

static void name_function(struct perfmon_arena *arena, struct code *code)
{
	const char *symbol = symbol_file_symbol(code->file, code->address);
	const char *target = symbol ? NULL : symbol_file_plt_target(code->file, code->address);

	code->has_name = symbol || target;
	if (symbol)
		code->location.function = readable_name(arena, symbol);
	else if (target)
		code->location.function =
			perfmon_arena_printf(arena, "%s@plt", readable_name(arena, target));
	else
		code->location.function =
			perfmon_offset_name(arena, code->file->path,
					    symbol_file_function_start(code->file, code->address));
}

static bool is_users_line(const struct symbol_file *file, const struct source_frame *frame)
{
	static const char libraries[] =
		"libc.so*,libm.so*,ld-linux*,libstdc++*,librte_*,libvppinfra*";
	static const char folders[] =
		"*/usr/include/*,/usr/local/include/*,/usr/lib/*,*/include/c++/*,"
		"*/drivers/net/*,*/drivers/common/*,*/drivers/crypto/*,*/drivers/event/*,*/drivers/"
		"mempool/*,*/vppinfra/*";

	return frame->file && frame->line && !perfmon_module_is_ours(file->path) &&
	       !perfmon_matches(libraries, basename(file->path)) &&
	       !perfmon_matches(folders, frame->file) &&
	       !perfmon_matches("rte_*", basename(frame->file));
}

/* NULL unless the source is here, and was not edited after the build. */
static const char *source_path(struct perfmon_arena *arena, const struct symbol_file *file,
			       const struct source_frame *frame)
{
	const char *path =
		*frame->file == '/' || !frame->folder
			? frame->file
			: perfmon_arena_printf(arena, "%s/%s", frame->folder, frame->file);
	struct stat about;

	return !stat(path, &about) && S_ISREG(about.st_mode) && about.st_mtime <= file->modified
		       ? path
		       : NULL;
}

/* The innermost line that is the user's own, or else the innermost. */
static void choose_line(struct perfmon_arena *arena, struct code *code,
			const struct source_frame *frames)
{
	size_t own = 0;

	while (own <= code->inlined_count && !is_users_line(code->file, &frames[own]))
		own++;
	code->is_users = own <= code->inlined_count;
	own = code->is_users ? own : 0;
	code->location.inlined = own < code->inlined_count ? code->inlined[own] : NULL;
	if (!frames[own].file || !frames[own].line)
		return;
	code->location.source =
		perfmon_arena_printf(arena, "%s:%d", basename(frames[own].file), frames[own].line);
	code->location.path = source_path(arena, code->file, &frames[own]);
}

static int compare_addresses(const void *left, const void *right)
{
	uint64_t a = *(const uint64_t *)left, b = *(const uint64_t *)right;

	return (a > b) - (a < b);
}

const struct code *symbols_code(struct symbols *symbols, struct symbol_file *file, uint64_t address)
{
	struct code *const *known = tfind(&address, &file->codes, compare_addresses);
	struct source_frame frames[MOST_INLINED];

	if (known)
		return *known;
	size_t inlined = symbol_file_frames(file, address, frames) - 1;
	struct code *code =
		perfmon_arena_alloc(&symbols->arena, sizeof(*code) + inlined * sizeof(char *));

	if (!code)
		return NULL;
	*code = (struct code){ address, file, .inlined_count = inlined };
	for (size_t i = 0; i < inlined; i++)
		code->inlined[i] = readable_name(
			&symbols->arena,
			frames[i].owner ? perfmon_arena_printf(&symbols->arena, "%s::%s",
							       frames[i].owner, frames[i].name)
					: frames[i].name);
	name_function(&symbols->arena, code);
	choose_line(&symbols->arena, code, frames);
	tsearch(code, &file->codes, compare_addresses);
	return code;
}

const struct code *symbols_code_in_session(struct symbols *symbols, uint64_t address)
{
	for (size_t i = 0; i < symbols->file_count; i++)
		if (symbols->files[i]->bias >> PERFMON_ADDRESS_BITS ==
		    address >> PERFMON_ADDRESS_BITS)
			return symbols_code(symbols, symbols->files[i],
					    address - symbols->files[i]->bias);
	return NULL;
}

void symbols_fill_in(struct perfmon_table *table, pid_t pid)
{
	int function = perfmon_table_find(table, PERFMON_ROLE_FIELD, "function"),
	    source = perfmon_table_find(table, PERFMON_ROLE_FIELD, "source");
	struct symbols symbols = { pid };

	for (size_t row = 0; function >= 0 && source >= 0 && row < table->row_count; row++) {
		struct perfmon_cell module = perfmon_table_field(table, row, "module"),
				    build_id = perfmon_table_field(table, row, "build_id"),
				    address = perfmon_table_field(table, row, "address");
		struct symbol_file *file =
			module.kind ? symbols_file(&symbols, perfmon_cell_text(module),
						   perfmon_cell_text(build_id))
				    : NULL;
		const struct code *code =
			file ? symbols_code(&symbols, file, perfmon_cell_integer(address)) : NULL;

		if (code && code->has_name)
			perfmon_table_row(table, row)[function] = perfmon_text_cell(
				table, code->location.inlined ?: code->location.function);
		if (code)
			perfmon_table_row(table, row)[source] =
				perfmon_text_cell(table, code->location.source);
	}
	symbols_free(&symbols);
}

void symbols_note_missing(const struct symbols *symbols, struct perfmon_table *table)
{
	for (size_t i = 0; i < symbols->file_count; i++)
		if (!symbols->files[i]->module && !perfmon_module_is_ours(symbols->files[i]->path))
			perfmon_table_note(
				table,
				"%s has no names, because the build that is running is no longer "
				"on disk, or cannot be read; run perfmonctl as root.",
				symbols->files[i]->path);
}

static void keep_code(void *code)
{
	(void)code;
}

void symbols_free(struct symbols *symbols)
{
	for (size_t i = 0; i < symbols->file_count; i++) {
		symbol_file_free_units(symbols->files[i]);
		tdestroy(symbols->files[i]->codes, keep_code);
	}
	free(symbols->files);
	dwfl_end(symbols->session);
	perfmon_arena_free(&symbols->arena);
}
