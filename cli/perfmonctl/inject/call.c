/*
 * Calling a function in another process, so that our death at any moment does it no harm. The
 * thread's registers go into a signal frame on its own stack, and the function returns to
 * rt_sigreturn, which restores them. One write of the registers starts the call; the thread then
 * needs nothing more from us. No code is written.
 */
#include "cli/perfmonctl/inject/inject.h"

#include "base/clock.h"

#include <elf.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/user.h>
#include <sys/wait.h>
#include <ucontext.h>
#include <unistd.h>

enum {
	RED_ZONE = 128,
	STACK_ALIGNMENT = 64,
	STACK_NEEDED = 256 << 10,
	PAUSE_MICROSECONDS = 200
};

struct state {
	struct user_regs_struct general;
#ifdef __x86_64__
	struct user_fpregs_struct vector;
#else
	struct user_fpsimd_struct vector;
#endif
	uint64_t blocked_signals;
};

static bool is_epoll_wait(long number)
{
#ifdef SYS_epoll_wait
	if (number == SYS_epoll_wait)
		return true;
#endif
	return number == SYS_epoll_pwait;
}

#ifdef __x86_64__

/* mov $15, %rax; syscall */
static const unsigned char RESTORER[] = { 0x48, 0xc7, 0xc0, 0x0f, 0, 0, 0, 0x0f, 0x05 };
#define RESTORERS_LIBRARY "libc.so"
#define STACK_POINTER(registers) ((registers).rsp)

/* The function finds its return address on top of a stack that is otherwise aligned. */
struct frame {
	uint64_t padding, return_address;
	ucontext_t context;
	struct user_fpregs_struct vector __attribute__((aligned(STACK_ALIGNMENT)));
};

static bool was_waiting(const struct user_regs_struct *registers)
{
	return is_epoll_wait((long)registers->orig_rax) && (long)registers->rax == -EINTR;
}

/* The upper halves of vector registers are not saved: no caller of epoll_wait() may rely on them.
 */
static void save_state(struct frame *frame, uintptr_t address, const struct state *state)
{
	const struct user_regs_struct *r = &state->general;

	frame->context.uc_mcontext = (mcontext_t){
		.gregs = { (greg_t)r->r8, (greg_t)r->r9, (greg_t)r->r10, (greg_t)r->r11,
			   (greg_t)r->r12, (greg_t)r->r13, (greg_t)r->r14, (greg_t)r->r15,
			   (greg_t)r->rdi, (greg_t)r->rsi, (greg_t)r->rbp, (greg_t)r->rbx,
			   (greg_t)r->rdx, (greg_t)r->rax, (greg_t)r->rcx, (greg_t)r->rsp,
			   (greg_t)r->rip, (greg_t)r->eflags, (greg_t)(r->cs | r->ss << 48) },
		.fpregs = (fpregset_t)(address + offsetof(struct frame, vector))
	};
	frame->vector = state->vector;
	memset(frame->vector.padding, 0, sizeof(frame->vector.padding));
}

static void aim(struct user_regs_struct *registers, struct frame *frame, uintptr_t address,
		uintptr_t function, uintptr_t restorer, const uintptr_t arguments[2])
{
	frame->return_address = restorer;
	registers->rsp = address + offsetof(struct frame, return_address);
	registers->rip = function;
	registers->rdi = arguments[0];
	registers->rsi = arguments[1];
	registers->orig_rax = -1ULL;
}

#else

/* mov x8, #139; svc #0 */
static const uint32_t RESTORER[] = { 0xd2801168, 0xd4000001 };
#define RESTORERS_LIBRARY "[vdso]"
#define STACK_POINTER(registers) ((registers).sp)

struct frame {
	siginfo_t signal;
	ucontext_t context;
};

static bool was_waiting(const struct user_regs_struct *registers)
{
	return is_epoll_wait((long)registers->regs[8]) && (long)registers->regs[0] == -EINTR;
}

static void save_state(struct frame *frame, uintptr_t address, const struct state *state)
{
	struct fpsimd_context vector = { { FPSIMD_MAGIC, sizeof(vector) },
					 state->vector.fpsr,
					 state->vector.fpcr };
	mcontext_t *context = &frame->context.uc_mcontext;

	(void)address;
	memcpy(context->regs, state->general.regs, sizeof(context->regs));
	context->sp = state->general.sp;
	context->pc = state->general.pc;
	context->pstate = state->general.pstate;
	memcpy(vector.vregs, state->vector.vregs, sizeof(vector.vregs));
	memcpy(context->__reserved, &vector, sizeof(vector));
}

static void aim(struct user_regs_struct *registers, struct frame *frame, uintptr_t address,
		uintptr_t function, uintptr_t restorer, const uintptr_t arguments[2])
{
	(void)frame;
	registers->sp = address;
	registers->pc = function;
	registers->regs[0] = arguments[0];
	registers->regs[1] = arguments[1];
	registers->regs[30] = restorer;
}

#endif

uintptr_t target_find_restorer(const struct process *process)
{
	const struct mapping *library = process_library(process, RESTORERS_LIBRARY);
	uintptr_t found = 0;

	for (const struct mapping *mapping = library;
	     library && !found && mapping < process->mappings + process->mapping_count; mapping++)
		if (mapping->executable && !strcmp(mapping->path, library->path))
			found = process_search(process, mapping, RESTORER, sizeof(RESTORER), NULL);
	return found;
}

/* This looks without stopping the thread. */
static int await_wait(const struct target *target, struct perfmon_error *err)
{
	char line[256];

	while (perfmon_read_line(line, sizeof(line), "/proc/%d/task/%d/syscall",
				 target->process.pid, target->thread)) {
		if (is_epoll_wait(strtol(line, NULL, 10)))
			return 0;
		if (perfmon_seconds() > target->deadline)
			return perfmon_fail(err, -ETIMEDOUT,
					    "EAL's interrupt thread in process %d stays busy; try "
					    "again, or raise --timeout",
					    target->process.pid);
		usleep(PAUSE_MICROSECONDS);
	}
	return perfmon_fail(err, -ESRCH, "process %d has ended", target->process.pid);
}

static bool transfer(enum __ptrace_request request, pid_t thread, uintptr_t set, void *registers,
		     size_t size)
{
	return !ptrace(request, thread, set, &(struct iovec){ registers, size });
}

void target_release(const struct target *target)
{
	ptrace(PTRACE_DETACH, target->thread, 0, 0);
}

/* Returns 1 if the thread was about something else, and has been let go again. */
static int try_to_seize(const struct target *target, struct perfmon_error *err)
{
	struct user_regs_struct registers;
	int status = 0;

	if (ptrace(PTRACE_SEIZE, target->thread, 0, 0))
		return perfmon_fail(err, -errno,
				    "cannot trace thread %d: %m; end any debugger, and in a "
				    "container allow ptrace",
				    target->thread);
	ptrace(PTRACE_INTERRUPT, target->thread, 0, 0);
	if (waitpid(target->thread, &status, __WALL) < 0 || !WIFSTOPPED(status))
		return perfmon_fail(err, -ESRCH, "process %d has ended", target->process.pid);
	bool is_our_stop = status >> 16 == PTRACE_EVENT_STOP;

	if (is_our_stop && WSTOPSIG(status) == SIGTRAP &&
	    transfer(PTRACE_GETREGSET, target->thread, NT_PRSTATUS, &registers,
		     sizeof(registers)) &&
	    was_waiting(&registers))
		return 0;
	/* A signal that came first is the program's, and must reach it. */
	ptrace(PTRACE_DETACH, target->thread, 0, (uintptr_t)(is_our_stop ? 0 : WSTOPSIG(status)));
	return 1;
}

int target_seize(const struct target *target, struct perfmon_error *err)
{
	int rc;

	do {
		rc = await_wait(target, err);
		if (!rc)
			rc = try_to_seize(target, err);
	} while (rc > 0 && perfmon_seconds() < target->deadline);
	return rc > 0 ? perfmon_fail(err, -ETIMEDOUT,
				     "process %d is stopped, or is flooded with signals; try again",
				     target->process.pid)
		      : rc;
}

static bool has_stack_room(const struct process *process, uintptr_t pointer)
{
	for (size_t i = 0; i < process->mapping_count; i++)
		if (pointer >= process->mappings[i].start + STACK_NEEDED &&
		    pointer < process->mappings[i].end)
			return true;
	return false;
}

static bool read_state(pid_t thread, struct state *state)
{
	return transfer(PTRACE_GETREGSET, thread, NT_PRSTATUS, &state->general,
			sizeof(state->general)) &&
	       transfer(PTRACE_GETREGSET, thread, NT_PRFPREG, &state->vector,
			sizeof(state->vector)) &&
	       !ptrace(PTRACE_GETSIGMASK, thread, sizeof(state->blocked_signals),
		       &state->blocked_signals);
}

static int start_call(const struct target *target, uintptr_t function, const void *data,
		      size_t bytes, uintptr_t number, struct perfmon_error *err)
{
	/* The kernel ignores invalid flags here, and so keeps the thread's alternate stack. */
	struct frame frame = { .context.uc_stack.ss_flags = -1 };
	int memory = target->process.memory;
	struct state state;

	if (!read_state(target->thread, &state))
		return perfmon_fail(err, -errno, "cannot read the registers of thread %d: %m",
				    target->thread);
	if (!has_stack_room(&target->process, STACK_POINTER(state.general)))
		return perfmon_fail(err, -ENOSPC,
				    "EAL's interrupt thread has under %d KiB of stack; start the "
				    "program with a larger `ulimit -s`",
				    STACK_NEEDED >> 10);
	uintptr_t data_at = (STACK_POINTER(state.general) - RED_ZONE - bytes) &
			    -(uintptr_t)STACK_ALIGNMENT,
		  frame_at = (data_at - sizeof(frame)) & -(uintptr_t)STACK_ALIGNMENT;

	memcpy(&frame.context.uc_sigmask, &state.blocked_signals, sizeof(state.blocked_signals));
	save_state(&frame, frame_at, &state);
	aim(&state.general, &frame, frame_at, function, target->restorer,
	    (uintptr_t[]){ data_at, number });
	if (pwrite(memory, data, bytes, (off_t)data_at) != (ssize_t)bytes ||
	    pwrite(memory, &frame, sizeof(frame), (off_t)frame_at) != sizeof(frame) ||
	    !transfer(PTRACE_SETREGSET, target->thread, NT_PRSTATUS, &state.general,
		      sizeof(state.general)))
		return perfmon_fail(err, -EIO, "cannot prepare a call on thread %d: %m",
				    target->thread);
	return 0;
}

int target_call(const struct target *target, uintptr_t function, const void *data, size_t bytes,
		uintptr_t number, struct perfmon_error *err)
{
	if (!function)
		return perfmon_fail(err, -ENOENT,
				    "process %d lacks a function that attaching needs; start it "
				    "with `perfmonctl run`",
				    target->process.pid);
	int rc = target_seize(target, err);

	if (rc)
		return rc;
	rc = start_call(target, function, data, bytes, number, err);
	target_release(target);
	return rc ? rc : await_wait(target, err);
}
