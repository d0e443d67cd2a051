/* Source lines and inlined functions, from a file's debug information. */
#include "cli/perfmonctl/symbols/file.h"

#include "base/arena.h"

#include <dwarf.h>
#include <stdlib.h>

static int add_ranges(Dwarf_Die *die, void *context)
{
	struct die_ranges *ranges = context;
	Dwarf_Addr base, start, end;

	for (ptrdiff_t at = 0; (at = dwarf_ranges(die, at, &base, &start, &end)) > 0;) {
		/* The linker moves code that it has dropped to address 0. */
		struct die_range *range = start ? PERFMON_APPEND(ranges->all, ranges->count) : NULL;

		if (range)
			*range = (struct die_range){ start, end, *die };
	}
	return DWARF_CB_OK;
}

static struct die_range *range_at(const struct die_ranges *ranges, uint64_t address)
{
	for (size_t i = 0; ranges && i < ranges->count; i++)
		if (address >= ranges->all[i].start && address < ranges->all[i].end)
			return &ranges->all[i];
	return NULL;
}

/* libdw would look in .debug_aranges, which clang does not write. */
static struct die_range *unit_at(struct symbol_file *file, uint64_t address)
{
	Dwarf_Addr bias;

	for (Dwarf_Die *unit = NULL;
	     !file->has_units && (unit = dwfl_module_nextcu(file->module, unit, &bias));)
		add_ranges(unit, &file->units);
	file->has_units = true;
	return range_at(&file->units, address);
}

/* dwarf_getscopes() would go through the whole unit for each address. */
static struct die_range *function_at(struct die_range *unit, uint64_t address)
{
	Dwarf_Die split = { 0 };

	if (unit->functions)
		return range_at(unit->functions, address);
	unit->functions = calloc(1, sizeof(*unit->functions));
	/* With -gsplit-dwarf, the functions are in a .dwo file. */
	dwarf_cu_info(unit->die.cu, NULL, NULL, NULL, &split, NULL, NULL, NULL);
	if (unit->functions)
		dwarf_getfuncs(split.cu ? &split : &unit->die, add_ranges, unit->functions, 0);
	return range_at(unit->functions, address);
}

/* Moves to the block or inlined call inside `scope` that has the address. */
static bool enter_scope(Dwarf_Die *scope, uint64_t address)
{
	Dwarf_Die child;

	for (int rc = dwarf_child(scope, &child); !rc; rc = dwarf_siblingof(&child, &child)) {
		if (dwarf_haspc(&child, address) > 0) {
			*scope = child;
			return true;
		}
	}
	return false;
}

static const char *text_of(Dwarf_Die *die, unsigned name)
{
	Dwarf_Attribute attribute;

	return dwarf_formstring(dwarf_attr_integrate(die, name, &attribute));
}

/* gcc gives no mangled name to a member of a class that is local to its file. */
static const char *class_of(Dwarf_Die *inlined)
{
	Dwarf_Die declaration, *scopes = NULL;
	Dwarf_Attribute attribute;

	if (!dwarf_formref_die(dwarf_attr_integrate(inlined, DW_AT_specification, &attribute),
			       &declaration))
		return NULL;
	const char *name =
		dwarf_getscopes_die(&declaration, &scopes) > 2 ? dwarf_diename(&scopes[1]) : NULL;

	free(scopes);
	return name;
}

/* The place that a function was inlined at. */
static void read_call_site(Dwarf_Die *unit, Dwarf_Die *inlined, struct source_frame *caller)
{
	Dwarf_Attribute attribute;
	Dwarf_Word file, line;
	Dwarf_Files *files;

	if (dwarf_formudata(dwarf_attr(inlined, DW_AT_call_file, &attribute), &file) ||
	    dwarf_formudata(dwarf_attr(inlined, DW_AT_call_line, &attribute), &line) ||
	    dwarf_getsrcfiles(unit, &files, NULL))
		return;
	caller->file = dwarf_filesrc(files, file, NULL, NULL);
	caller->line = (int)line;
}

size_t symbol_file_frames(struct symbol_file *file, uint64_t address,
			  struct source_frame frames[MOST_INLINED])
{
	struct die_range *unit = file->module ? unit_at(file, address) : NULL;
	struct source_frame outward[MOST_INLINED] = { 0 };
	size_t inner = 0;

	frames[0] = outward[0];
	if (!unit)
		return 1;
	const struct die_range *function = function_at(unit, address);
	Dwarf_Die scope = function ? function->die : unit->die;

	while (function && inner < MOST_INLINED - 1 && enter_scope(&scope, address)) {
		if (dwarf_tag(&scope) != DW_TAG_inlined_subroutine)
			continue;
		read_call_site(&unit->die, &scope, &outward[inner++]);
		const char *mangled = text_of(&scope, DW_AT_linkage_name);

		outward[inner].name = mangled ?: dwarf_diename(&scope) ?: "[inlined]";
		outward[inner].owner = mangled ? NULL : class_of(&scope);
	}
	Dwarf_Line *entry = dwarf_getsrc_die(&unit->die, address);

	outward[inner].file = dwarf_linesrc(entry, NULL, NULL);
	dwarf_lineno(entry, &outward[inner].line);
	for (size_t i = 0; i <= inner; i++) {
		frames[i] = outward[inner - i];
		frames[i].folder = text_of(&unit->die, DW_AT_comp_dir);
	}
	return inner + 1;
}

void symbol_file_free_units(struct symbol_file *file)
{
	for (size_t i = 0; i < file->units.count; i++) {
		if (file->units.all[i].functions)
			free(file->units.all[i].functions->all);
		free(file->units.all[i].functions);
	}
	free(file->units.all);
}
