#include "cli/perfmonctl/symbols/symbols.h"

#include "base/text.h"
#include "cli/perfmonctl/symbols/file.h"

#include <dwarf.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* NULL if it cannot be read. */
static struct symbol_file *open_file(struct symbols *symbols, const char *path)
{
	for (size_t i = 0; i < symbols->file_count; i++)
		if (!strcmp(symbols->files[i].path, path))
			return symbols->files[i].module ? &symbols->files[i] : NULL;
	struct symbol_file *file = PERFMON_APPEND(symbols->files, symbols->file_count);

	if (!file)
		return NULL;
	file->path = path;
	symbol_file_open(file, symbols->pid);
	return file->module ? file : NULL;
}

/* libstdc++'s, whose header is for C++ only. */
char *demangle(const char *name, char *buffer, size_t *length,
	       int *status) __asm__("__cxa_demangle");

/* Without its parameters, and without a suffix such as ".isra.0" that the compiler gave a copy. */
static void copy_readable_name(char *to, size_t size, const char *symbol)
{
	perfmon_copy_text(to, PERFMON_MIN(size, strcspn(symbol, ".@") + 1), symbol);
	char *whole = strncmp(to, "_Z", 2) ? NULL : demangle(to, NULL, NULL, NULL);
	char *end = whole ? strrchr(whole, ')') : NULL;

	for (int depth = 1; end && depth && end > whole;) {
		end--;
		depth += (*end == ')') - (*end == '(');
	}
	if (end)
		*end = '\0';
	if (whole)
		perfmon_copy_text(to, size, whole);
	free(whole);
}

struct source_line {
	const char *file;
	int number;
};

static bool is_library_header(const char *file)
{
	return perfmon_matches(
		"/usr/include/*,/usr/local/include/*,/usr/lib/*,*/rte_*.h,*/vppinfra/*", file);
}

/* The place that a function was inlined at. */
static struct source_line call_site(Dwarf_Die *unit, Dwarf_Die *inlined)
{
	Dwarf_Attribute attribute;
	Dwarf_Word file, number;
	Dwarf_Files *files;

	if (dwarf_formudata(dwarf_attr(inlined, DW_AT_call_file, &attribute), &file) ||
	    dwarf_formudata(dwarf_attr(inlined, DW_AT_call_line, &attribute), &number) ||
	    dwarf_getsrcfiles(unit, &files, NULL))
		return (struct source_line){ 0 };
	return (struct source_line){ dwarf_filesrc(files, file, NULL, NULL), (int)number };
}

/* The innermost line that is not in a library's header, or else the innermost. */
static struct source_line own_line(Dwarf_Die *unit, uint64_t address)
{
	Dwarf_Line *entry = unit ? dwarf_getsrc_die(unit, address) : NULL;
	struct source_line innermost = { dwarf_linesrc(entry, NULL, NULL) }, line;
	Dwarf_Die *scopes = NULL, *chain = NULL;

	dwarf_lineno(entry, &innermost.number);
	if (!innermost.file || !is_library_header(innermost.file))
		return innermost;
	/* The first list goes on in the inlined function's definition, and the second in its
	 * callers. */
	int count = dwarf_getscopes(unit, address, &scopes) > 0
			    ? dwarf_getscopes_die(scopes, &chain)
			    : 0;

	line = innermost;
	for (int i = 0; i < count && line.file && is_library_header(line.file); i++)
		if (dwarf_tag(&chain[i]) == DW_TAG_inlined_subroutine)
			line = call_site(unit, &chain[i]);
	free(scopes);
	free(chain);
	return line.file && !is_library_header(line.file) ? line : innermost;
}

struct perfmon_location symbols_resolve(void *context, const char *path, uint64_t address)
{
	struct symbols *symbols = context;
	struct symbol_file *file = open_file(symbols, path);
	struct perfmon_location location = perfmon_resolve_to_offset(NULL, path, address);
	GElf_Off offset = 0;
	GElf_Sym symbol;

	if (!file)
		return location;
	const char *name =
		dwfl_module_addrinfo(file->module, address, &offset, &symbol, NULL, NULL, NULL);
	struct source_line line = own_line(symbol_file_unit(file, address), address);

	/* In a stripped file, the nearest exported name is usually another function's. */
	if (name && offset < symbol.st_size) {
		copy_readable_name(symbols->function, sizeof(symbols->function), name);
		location.function = symbols->function;
	}
	if (line.file && line.number) {
		snprintf(symbols->source, sizeof(symbols->source), "%s:%d", basename(line.file),
			 line.number);
		location.source = symbols->source;
	}
	return location;
}

void symbols_fill_in(struct perfmon_table *table, pid_t pid)
{
	int function = perfmon_table_find(table, PERFMON_ROLE_FIELD, "function"),
	    source = perfmon_table_find(table, PERFMON_ROLE_FIELD, "source");
	struct symbols symbols = { pid };

	for (size_t row = 0; function >= 0 && source >= 0 && row < table->row_count; row++) {
		struct perfmon_cell module = perfmon_table_field(table, row, "module");

		if (!module.kind)
			continue;
		struct perfmon_location location = symbols_resolve(
			&symbols, perfmon_cell_text(module),
			perfmon_cell_integer(perfmon_table_field(table, row, "address")));

		perfmon_table_row(table, row)[function] =
			perfmon_text_cell(table, location.function);
		perfmon_table_row(table, row)[source] = perfmon_text_cell(table, location.source);
	}
	symbols_free(&symbols);
}

void symbols_free(struct symbols *symbols)
{
	while (symbols->file_count)
		symbol_file_close(&symbols->files[--symbols->file_count]);
	free(symbols->files);
	symbols->files = NULL;
}
