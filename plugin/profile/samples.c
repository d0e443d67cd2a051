/* From the kernel's record of a sample to the profile's sums. */
#include "profile/profile.h"

#include <asm/perf_regs.h>

/* A sample's words. Registers come in the order of their numbers. */
enum {
	SAMPLED_ADDRESS,
	REGISTER_ABI,
	FRAME_POINTER,
#ifdef __aarch64__
	LINK_REGISTER,
#endif
	STACK_POINTER,
	PROGRAM_COUNTER,
	STACK_ROOM,
	STACK /* after its room comes the number of bytes that were copied */
};

#ifdef __x86_64__
#define REGISTERS (1ULL << PERF_REG_X86_BP | 1ULL << PERF_REG_X86_SP | 1ULL << PERF_REG_X86_IP)
#define ADDRESS_MASK UINT64_MAX
#else
#define REGISTERS (0xfULL << PERF_REG_ARM64_X29)
/* Pointer authentication puts a signature in the top of a return address. */
#define ADDRESS_MASK ((1ULL << 48) - 1)
#endif

void perfmon_sample_describe(struct perf_event_attr *attr, uint32_t stack_bytes)
{
	attr->sample_type = PERF_SAMPLE_IP | PERF_SAMPLE_REGS_USER | PERF_SAMPLE_STACK_USER;
	attr->sample_regs_user = REGISTERS;
	attr->sample_stack_user = stack_bytes;
}

/* Where a sample was taken, from the first boundary after it. False if the context log overran. */
static bool context_of(struct perfmon_profiled_thread *thread, uint64_t end,
		       perfmon_context *context)
{
	const struct perfmon_context_log *context_log = &thread->context_log;

	for (; thread->read != thread->known; thread->read++) {
		const struct perfmon_context_log_entry *entry =
			&context_log->entries[thread->read % PERFMON_CONTEXT_LOG_ENTRIES];
		uint64_t head = PERFMON_LOAD(entry->head);

		*context = PERFMON_ACQUIRE(entry->context);
		if (PERFMON_ACQUIRE(context_log->written) - thread->read >=
		    PERFMON_CONTEXT_LOG_ENTRIES)
			return false;
		if (head >= end)
			return true;
	}
	*context = thread->latest_context;
	return true;
}

static perfmon_packed pack_code(const struct perfmon_modules *modules, size_t slot,
				uint64_t address)
{
	size_t module = perfmon_module_at(modules, address);

	return perfmon_pack(slot, module,
			    module == PERFMON_NO_MODULE ? 0 : address - modules->all[module].base);
}

struct packing {
	const struct perfmon_modules *modules;
	uint64_t stack_pointer, bytes;
	perfmon_packed *words;
	size_t count;
};

static void keep_if_pointer(struct packing *packing, size_t slot, uint64_t value)
{
	uint64_t offset = value - packing->stack_pointer;
	perfmon_packed word = offset < packing->bytes
				      ? perfmon_pack(slot, PERFMON_IN_STACK, offset)
				      : pack_code(packing->modules, slot, value & ADDRESS_MASK);

	if (perfmon_packed_module(word) != PERFMON_NO_MODULE)
		packing->words[packing->count++] = word;
}

/* The number of the sample's packed stack, or 0. */
static uint32_t pack_stack(struct perfmon_stacks *stacks, const struct perfmon_record *record)
{
	static perfmon_packed words[PERFMON_FIRST_STACK_SLOT + UINT16_MAX / sizeof(uint64_t)];
	uint64_t room = perfmon_record_word(record, STACK_ROOM) / sizeof(uint64_t);

	if (!room || STACK + room >= record->word_count)
		return 0;
	uint64_t copied =
		PERFMON_MIN(room, perfmon_record_word(record, STACK + room) / sizeof(uint64_t));
	struct packing packing = { &stacks->modules, perfmon_record_word(record, STACK_POINTER),
				   copied * sizeof(uint64_t), words };

	words[packing.count++] = perfmon_pack(PERFMON_SLOT_END, PERFMON_IN_STACK, packing.bytes);
	keep_if_pointer(&packing, PERFMON_SLOT_FRAME_POINTER,
			perfmon_record_word(record, FRAME_POINTER));
#ifdef __aarch64__
	keep_if_pointer(&packing, PERFMON_SLOT_LINK_REGISTER,
			perfmon_record_word(record, LINK_REGISTER));
#endif
	for (size_t i = 0; i < copied; i++)
		if (perfmon_record_word(record, STACK + i))
			keep_if_pointer(&packing, PERFMON_FIRST_STACK_SLOT + i,
					perfmon_record_word(record, STACK + i));
	return perfmon_stacks_number(stacks, words, packing.count);
}

/* NULL if the sample cannot be used. */
static struct perfmon_sample_sums *sums_of(struct perfmon_profiled_thread *thread,
					   const struct perfmon_record *record)
{
	struct perfmon_stacks *stacks = &thread->profile->stacks;
	struct perfmon_sample_key key = { thread->name };

	/* A hardware sample can skid into the kernel. */
	if ((record->misc & PERF_RECORD_MISC_CPUMODE_MASK) != PERF_RECORD_MISC_USER ||
	    record->word_count < STACK || !context_of(thread, record->end, &key.context))
		return NULL;
	key.code = pack_code(&stacks->modules, 0, perfmon_record_word(record, SAMPLED_ADDRESS));
	key.stack = pack_stack(stacks, record);
	if (key.stack)
		key.program_counter = pack_code(&stacks->modules, 0,
						perfmon_record_word(record, PROGRAM_COUNTER));
	size_t module = perfmon_packed_module(key.code);

	if (module != PERFMON_NO_MODULE && perfmon_module_is_ours(stacks->modules.all[module].path))
		key.context = PERFMON_TIMING;
	return perfmon_stacks_sums(stacks, key);
}

void perfmon_profile_record(void *profiled_thread, const struct perfmon_record *record)
{
	struct perfmon_profiled_thread *thread = profiled_thread;
	struct perfmon_profile_counts *counts = &thread->profile->counts;

	counts->throttled += record->type == PERF_RECORD_THROTTLE;
	if (record->type == PERF_RECORD_LOST && record->word_count >= 2)
		counts->lost += perfmon_record_word(record, 1);
	if (record->type != PERF_RECORD_SAMPLE)
		return;
	struct perfmon_sample_sums *sums = sums_of(thread, record);

	counts->attempted++;
	thread->samples_of_period++;
	if (!sums) {
		counts->filtered++;
		return;
	}
	sums->samples++;
	sums->counts[0] += thread->period + thread->forfeited;
	thread->forfeited = 0;
	counts->recorded++;
	counts->outside += sums->key.context == PERFMON_OUTSIDE;
	counts->without_stack += !sums->key.stack;
	counts->unresolved += perfmon_packed_module(sums->key.code) == PERFMON_NO_MODULE;
	counts->precise += !!(record->misc & PERF_RECORD_MISC_EXACT_IP);
}
