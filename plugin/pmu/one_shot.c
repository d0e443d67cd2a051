#include "pmu/one_shot.h"

#include "pmu/ring.h"

#include <asm/perf_regs.h>
#include <sys/ioctl.h>
#include <unistd.h>

enum {
	DELAY_NANOSECONDS = 20000,
	RING_PAGES = 1
};

/* A sample's words. The two registers come in the order of their numbers. */
enum {
	IDS,
	REGISTER_ABI,
	FIRST_REGISTER,
	PROGRAM_COUNTER,
	SAMPLE_WORDS
};

#ifdef __x86_64__
#define REGISTERS (1ULL << PERF_REG_X86_CX | 1ULL << PERF_REG_X86_IP)

/* The instruction puts its return address in rcx. */
static bool is_in_syscall(const struct perfmon_record *record)
{
	return perfmon_record_word(record, FIRST_REGISTER) ==
	       perfmon_record_word(record, PROGRAM_COUNTER);
}
#else
#define REGISTERS (1ULL << PERF_REG_ARM64_X8 | 1ULL << PERF_REG_ARM64_PC)

/* x8 has the call's number, and nothing else tells a system call from an interrupt. */
static bool is_in_syscall(const struct perfmon_record *record)
{
	return perfmon_record_word(record, FIRST_REGISTER) &&
	       perfmon_record_word(record, FIRST_REGISTER) < 512;
}
#endif

int perfmon_one_shot_open(struct perfmon_one_shot *sampler, struct perfmon_event_target target,
			  struct perfmon_error *err)
{
	struct perf_event_attr attr = { .type = PERF_TYPE_SOFTWARE,
					.size = sizeof(attr),
					.config = PERF_COUNT_SW_CPU_CLOCK,
					.sample_period = DELAY_NANOSECONDS,
					.sample_type = PERF_SAMPLE_TID | PERF_SAMPLE_REGS_USER,
					.sample_regs_user = REGISTERS,
					.disabled = 1,
					.exclude_hv = 1 };
	int fd = perfmon_kernel_open("cpu-clock", &attr, target, -1, err);

	attr.exclude_kernel = 1;
	if (fd == -EACCES && target.cpu < 0)
		fd = perfmon_kernel_open("cpu-clock", &attr, target, -1, err);
	if (fd < 0)
		return fd;
	*sampler = (struct perfmon_one_shot){ perfmon_kernel_map(fd, RING_PAGES, true, err), fd,
					      perfmon_kernel_id(fd) };
	if (sampler->page)
		return 0;
	close(fd);
	return err->code;
}

/* The host may have closed the descriptor, and be using its number. */
static bool is_ours(const struct perfmon_one_shot *sampler)
{
	return sampler->page && perfmon_kernel_id(sampler->fd) == sampler->id;
}

void perfmon_one_shot_close(struct perfmon_one_shot *sampler)
{
	if (is_ours(sampler))
		close(sampler->fd);
	perfmon_kernel_unmap(sampler->page, RING_PAGES);
	*sampler = (struct perfmon_one_shot){ 0 };
}

static void read_sample(void *result, const struct perfmon_record *record)
{
	struct perfmon_shot *shot = result;

	if (record->type != PERF_RECORD_SAMPLE || record->word_count <= REGISTER_ABI)
		return;
	shot->pid = (pid_t)(uint32_t)perfmon_record_word(record, IDS);
	shot->tid = (pid_t)(perfmon_record_word(record, IDS) >> 32);
	shot->in_kernel = (record->misc & PERF_RECORD_MISC_CPUMODE_MASK) != PERF_RECORD_MISC_USER;
	/* A kernel thread has no registers in user space. */
	if (record->word_count < SAMPLE_WORDS)
		return;
	shot->address = perfmon_record_word(record, PROGRAM_COUNTER);
	shot->in_syscall = shot->in_kernel && is_in_syscall(record);
}

bool perfmon_one_shot_take(struct perfmon_one_shot *sampler, struct perfmon_shot *shot)
{
	*shot = (struct perfmon_shot){ .tid = -1 };
	if (sampler->page)
		perfmon_ring_drain(sampler->page, RING_PAGES, perfmon_ring_head(sampler->page),
				   read_sample, shot);
	if (shot->tid < 0)
		return false;
	sampler->is_armed = sampler->has_credit = false;
	return true;
}

void perfmon_one_shot_arm(struct perfmon_one_shot *sampler)
{
	if (sampler->is_armed || !is_ours(sampler))
		return;
	/* Each refresh allows one more sample, so an unused one must not be added to. */
	if (sampler->has_credit)
		sampler->is_armed = !ioctl(sampler->fd, PERF_EVENT_IOC_ENABLE, 0);
	else
		sampler->is_armed = !ioctl(sampler->fd, PERF_EVENT_IOC_REFRESH, 1);
	sampler->has_credit |= sampler->is_armed;
}

void perfmon_one_shot_disarm(struct perfmon_one_shot *sampler)
{
	if (!sampler->is_armed)
		return;
	if (is_ours(sampler))
		ioctl(sampler->fd, PERF_EVENT_IOC_DISABLE, 0);
	perfmon_one_shot_take(sampler, &(struct perfmon_shot){ 0 });
	sampler->is_armed = false;
}
