/* What a file says of its functions without debug information. */
#include "cli/perfmonctl/symbols/file.h"

#include <dwarf.h>
#include <string.h>

enum {
	PLT_ENTRY_BYTES = 16,
#ifdef __x86_64__
	PLT_HEADER_BYTES = 16
#else
	PLT_HEADER_BYTES = 32
#endif
};

static Elf *elf_of(const struct symbol_file *file)
{
	GElf_Addr bias;

	return file->module ? dwfl_module_getelf(file->module, &bias) : NULL;
}

const char *symbol_file_symbol(const struct symbol_file *file, uint64_t address)
{
	GElf_Off offset = 0;
	GElf_Sym symbol;
	const char *name = file->module ? dwfl_module_addrinfo(file->module, file->bias + address,
							       &offset, &symbol, NULL, NULL, NULL)
					: NULL;

	/* In a stripped file, the nearest exported name is usually another function's. */
	return name && offset < symbol.st_size ? name : NULL;
}

static Elf_Scn *section_named(Elf *elf, const char *name, GElf_Shdr *header)
{
	size_t names;

	if (elf_getshdrstrndx(elf, &names))
		return NULL;
	for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));)
		if (gelf_getshdr(section, header) &&
		    !strcmp(elf_strptr(elf, names, header->sh_name) ?: "", name))
			return section;
	return NULL;
}

/* The entries are in the order of their relocations. */
static int plt_index(Elf *elf, uint64_t address)
{
	GElf_Shdr plt;
	bool is_second = section_named(elf, ".plt.sec", &plt);

	if (!is_second && !section_named(elf, ".plt", &plt))
		return -1;
	uint64_t first = plt.sh_addr + (is_second ? 0 : PLT_HEADER_BYTES);

	return address >= first && address < plt.sh_addr + plt.sh_size
		       ? (int)((address - first) / PLT_ENTRY_BYTES)
		       : -1;
}

const char *symbol_file_plt_target(const struct symbol_file *file, uint64_t address)
{
	Elf *elf = elf_of(file);
	int index = plt_index(elf, address);
	GElf_Shdr header;
	GElf_Rela relocation;
	GElf_Sym symbol;
	Elf_Scn *section = index < 0 ? NULL : section_named(elf, ".rela.plt", &header);

	if (!section || !gelf_getrela(elf_getdata(section, NULL), index, &relocation))
		return NULL;
	section = elf_getscn(elf, header.sh_link);
	if (!gelf_getshdr(section, &header) ||
	    !gelf_getsym(elf_getdata(section, NULL), GELF_R_SYM(relocation.r_info), &symbol))
		return NULL;
	return symbol.st_name ? elf_strptr(elf, header.sh_link, symbol.st_name) : NULL;
}

/* The unwinder's index has the start of every function, in order. */
uint64_t symbol_file_function_start(const struct symbol_file *file, uint64_t address)
{
	static const unsigned char encodings[] = { 1, DW_EH_PE_pcrel | DW_EH_PE_sdata4,
						   DW_EH_PE_udata4,
						   DW_EH_PE_datarel | DW_EH_PE_sdata4 };
	enum {
		FIRST_ENTRY = 3,
		ENTRY_WORDS = 2
	};
	GElf_Shdr header = { 0 };
	Elf_Data *data = elf_getdata(section_named(elf_of(file), ".eh_frame_hdr", &header), NULL);
	uint64_t start = address;

	if (!data || !data->d_buf || data->d_size < FIRST_ENTRY * sizeof(int32_t) ||
	    memcmp(data->d_buf, encodings, sizeof(encodings)) != 0)
		return address;
	const int32_t *entries = (const int32_t *)data->d_buf + FIRST_ENTRY;

	for (size_t low = 0, high = (data->d_size / sizeof(int32_t) - FIRST_ENTRY) / ENTRY_WORDS;
	     low < high;) {
		size_t middle = (low + high) / 2;
		uint64_t candidate = header.sh_addr + (uint64_t)entries[ENTRY_WORDS * middle];

		if (candidate > address) {
			high = middle;
		} else {
			start = candidate;
			low = middle + 1;
		}
	}
	return start;
}
