/* libdw unwinds a made-up thread, in which each file and the stack have addresses of our choice. */
#include "cli/perfmonctl/symbols/unwind.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define STACK_POINTER ((uint64_t)PERFMON_IN_STACK << PERFMON_ADDRESS_BITS)

enum {
	THREAD = 1,
#ifdef __x86_64__
	DWARF_FRAME_POINTER = 6,
	DWARF_STACK_POINTER = 7
#else
	DWARF_FRAME_POINTER = 29,
	DWARF_LINK_REGISTER = 30,
	DWARF_STACK_POINTER = 31
#endif
};

static uint64_t address_of(const struct unwinder *unwinder, perfmon_packed word)
{
	const struct symbol_file *file = unwinder->modules[perfmon_packed_module(word)];

	if (perfmon_packed_module(word) == PERFMON_IN_STACK)
		return STACK_POINTER + perfmon_packed_address(word);
	return file ? file->bias + perfmon_packed_address(word) : 0;
}

static pid_t next_thread(Dwfl *session, void *unwinder, void **thread)
{
	bool is_first = !*thread;

	(void)session;
	*thread = unwinder;
	return is_first ? THREAD : 0;
}

static bool read_word(Dwfl *session, Dwarf_Addr address, Dwarf_Word *word, void *context)
{
	struct unwinder *unwinder = context;
	uint64_t slot = PERFMON_FIRST_STACK_SLOT + (address - STACK_POINTER) / sizeof(*word);

	(void)session;
	*word = 0;
	/* In an epilogue, a register that has been popped is still said to be on the stack. */
	if (address < STACK_POINTER)
		*word = unwinder->slots[PERFMON_SLOT_FRAME_POINTER];
	else if (address < unwinder->slots[PERFMON_SLOT_END] &&
		 slot < PERFMON_COUNT_OF(unwinder->slots))
		*word = unwinder->slots[slot];
	/* A frame's return address is read last, and only a thread's first frame has none. */
	unwinder->lost_track = !*word;
	return true;
}

static bool set_registers(Dwfl_Thread *thread, void *context)
{
	const struct unwinder *unwinder = context;

	dwfl_thread_state_register_pc(thread, unwinder->program_counter);
#ifdef __aarch64__
	dwfl_thread_state_registers(thread, DWARF_LINK_REGISTER, 1,
				    &unwinder->slots[PERFMON_SLOT_LINK_REGISTER]);
#endif
	dwfl_thread_state_registers(thread, DWARF_FRAME_POINTER, 1,
				    &unwinder->slots[PERFMON_SLOT_FRAME_POINTER]);
	return dwfl_thread_state_registers(thread, DWARF_STACK_POINTER, 1,
					   &(Dwarf_Word){ STACK_POINTER });
}

static int add_caller(Dwfl_Frame *frame, void *context)
{
	struct unwinder *unwinder = context;
	bool was_interrupted;
	Dwarf_Addr address;

	if (!dwfl_frame_pc(frame, &address, &was_interrupted) ||
	    unwinder->frame_count == MOST_FRAMES)
		return DWARF_CB_ABORT;
	/* A return address lies after its call, perhaps on another line. */
	const struct code *code =
		symbols_code_in_session(&unwinder->symbols, address - !was_interrupted);

	if (!code)
		return DWARF_CB_ABORT;
	unwinder->frames[unwinder->frame_count++] = code;
	return DWARF_CB_OK;
}

static void set_slots(struct unwinder *unwinder, const char *words, bool clears)
{
	for (char *end; *words; words = end) {
		perfmon_packed word = strtoull(words, &end, 16);

		if (end == words)
			break;
		unwinder->slots[perfmon_packed_slot(word)] =
			clears ? 0 : address_of(unwinder, word);
	}
}

const struct code *sampled_code(struct unwinder *unwinder, const struct perfmon_cell *row)
{
	perfmon_packed code = perfmon_cell_integer(row[PERFMON_STACKS_CODE]);
	struct symbol_file *file = unwinder->modules[perfmon_packed_module(code)];

	return file ? symbols_code(&unwinder->symbols, file, perfmon_packed_address(code)) : NULL;
}

void unwind(struct unwinder *unwinder, const struct perfmon_cell *row)
{
	uint64_t number = perfmon_cell_integer(row[PERFMON_STACKS_NUMBER]);
	const char *words =
		number < PERFMON_COUNT_OF(unwinder->stacks) ? unwinder->stacks[number] : NULL;

	unwinder->frame_count = 0;
	unwinder->is_whole = false;
	unwinder->program_counter =
		address_of(unwinder, perfmon_cell_integer(row[PERFMON_STACKS_PROGRAM_COUNTER]));
	if (words && unwinder->is_attached && unwinder->program_counter) {
		set_slots(unwinder, words, false);
		unwinder->lost_track = false;
		int rc = dwfl_getthread_frames(unwinder->symbols.session, THREAD, add_caller,
					       unwinder);

		unwinder->is_whole = !rc && !unwinder->lost_track;
		set_slots(unwinder, words, true);
	}
	unwinder->frames[0] = sampled_code(unwinder, row);
	unwinder->frame_count += !unwinder->frame_count;
}

static bool open_modules(struct unwinder *unwinder, const struct perfmon_table *stacks)
{
	for (size_t i = 0; i < stacks->property_count; i++) {
		const char *key = stacks->properties[i].key;
		char *end, id_key[48];
		size_t index = strncmp(key, "module_", 7) ? SIZE_MAX : strtoul(key + 7, &end, 10);

		if (index >= PERFMON_IN_STACK || *end)
			continue;
		snprintf(id_key, sizeof(id_key), "module_%zu_build_id", index);
		unwinder->modules[index] = symbols_file(
			&unwinder->symbols, perfmon_cell_text(stacks->properties[i].value),
			perfmon_cell_text(perfmon_table_get(stacks, id_key)));
		if (!unwinder->modules[index])
			return false;
	}
	return true;
}

static void index_stacks(struct unwinder *unwinder, const struct perfmon_table *stacks)
{
	for (size_t i = 0; i < stacks->row_count; i++) {
		const struct perfmon_cell *row = perfmon_table_row(stacks, i);
		uint64_t number = perfmon_cell_integer(row[PERFMON_STACKS_NUMBER]);

		if (row[PERFMON_STACKS_WORDS].kind && number < PERFMON_COUNT_OF(unwinder->stacks))
			unwinder->stacks[number] = perfmon_cell_text(row[PERFMON_STACKS_WORDS]);
	}
}

struct unwinder *unwinder_create(const struct perfmon_table *stacks, pid_t pid,
				 struct perfmon_error *err)
{
	static const Dwfl_Thread_Callbacks callbacks = { .next_thread = next_thread,
							 .memory_read = read_word,
							 .set_initial_registers = set_registers };

	if (stacks->column_count <= PERFMON_STACKS_FIRST_COST) {
		perfmon_fail(
			err, -EPROTO,
			"the plugin is of another release; use the perfmonctl that came with it");
		return NULL;
	}
	struct unwinder *unwinder = calloc(1, sizeof(*unwinder));

	if (unwinder)
		unwinder->symbols.pid = pid;
	if (!unwinder || !open_modules(unwinder, stacks)) {
		unwinder_free(unwinder);
		perfmon_fail_memory(err);
		return NULL;
	}
	index_stacks(unwinder, stacks);
	unwinder->is_attached =
		unwinder->symbols.session &&
		dwfl_attach_state(unwinder->symbols.session, NULL, THREAD, &callbacks, unwinder);
	return unwinder;
}

void unwinder_free(struct unwinder *unwinder)
{
	if (!unwinder)
		return;
	symbols_free(&unwinder->symbols);
	free(unwinder);
}
