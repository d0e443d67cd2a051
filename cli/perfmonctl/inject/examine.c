/* All that can be checked before the process is touched. */
#include "cli/perfmonctl/inject/inject.h"

#include "hosts/dpdk/abi/layouts.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

int check_pid(pid_t pid, struct perfmon_error *err)
{
	struct perfmon_thread_status status;

	if (!process_status(pid, pid, &status))
		return perfmon_fail(
			err, -ESRCH,
			"there is no process %d; `perfmonctl attach` lists the DPDK processes",
			pid);
	if (perfmon_status_number(&status, "Tgid") != pid)
		return perfmon_fail(err, -EINVAL, "%d is a thread; give its process, %ld", pid,
				    perfmon_status_number(&status, "Tgid"));
	return 0;
}

static int check_state(pid_t pid, pid_t tid, struct perfmon_error *err)
{
	struct perfmon_thread_status status;

	process_status(pid, tid, &status);
	long tracer = perfmon_status_number(&status, "TracerPid");
	const char *features = perfmon_status_text(&status, "x86_Thread_features");

	if (tracer)
		return perfmon_fail(err, -EBUSY,
				    "process %d is being traced by process %ld; end that debugger "
				    "or tracer first",
				    pid, tracer);
	if (*perfmon_status_text(&status, "State") == 'T')
		return perfmon_fail(err, -EBUSY,
				    "process %d is stopped; let it go on with `kill -CONT %d`", pid,
				    pid);
	if (!strncmp(features, "shstk", strlen("shstk")))
		return perfmon_fail(err, -ENOTSUP,
				    "process %d has a shadow stack, which forbids a call from "
				    "outside; start it with `perfmonctl run`",
				    pid);
	return 0;
}

static int explain_denial(pid_t pid, struct perfmon_error *err)
{
	long scope = perfmon_read_number(0, "/proc/sys/kernel/yama/ptrace_scope");
	struct perfmon_thread_status status;

	process_status(pid, pid, &status);
	const char *reason =
		!geteuid() ? "this root lacks CAP_SYS_PTRACE, or a security module forbids it"
		: perfmon_status_number(&status, "Uid") != getuid() ? "it belongs to another user"
		: scope ? "kernel.yama.ptrace_scope keeps users out of their own processes"
			: "it has capabilities, or has changed its user";

	if (scope >= 3)
		return perfmon_fail(err, -EPERM,
				    "kernel.yama.ptrace_scope is 3, so nobody may attach; start "
				    "the program with `perfmonctl run`");
	return perfmon_fail(err, -EPERM, "not permitted to attach to process %d: %s; %s", pid,
			    reason,
			    geteuid() ? "run perfmonctl with sudo"
				      : "attach from the host, or add that capability");
}

/* A stray magic number is told by the release after it, and by the name of the memzones nearby. */
static bool is_config(const struct process *process, uintptr_t address)
{
	char bytes[PERFMON_LONGEST_CONFIG];
	struct perfmon_eal_config config;

	if (address % sizeof(void *) || !process_read(process, address, bytes, sizeof(bytes)))
		return false;
	memcpy(&config, bytes, sizeof(config));
	return config.magic == PERFMON_EAL_MAGIC &&
	       memmem(bytes, sizeof(bytes), "memzone", sizeof("memzone"));
}

/*
 * Variables are in a file's writable mapping, and go on in the anonymous one after it. Guard pages
 * cut that one into several, and a variable that is aligned to a huge page leaves a gap.
 */
static const char *owner_of_variables(const struct process *process, const struct mapping *mapping)
{
	enum {
		WIDEST_GAP = 2 << 20
	};
	const struct mapping *first = mapping;

	while (!*first->path && first > process->mappings &&
	       first->start - first[-1].end <= WIDEST_GAP)
		first--;
	return mapping->writable && first->writable && !first->shared && *first->path == '/'
		       ? first->path
		       : NULL;
}

static bool has_code(const struct process *process, const char *path)
{
	for (size_t i = 0; i < process->mapping_count; i++)
		if (process->mappings[i].executable && !strcmp(process->mappings[i].path, path))
			return true;
	return false;
}

/* It is a shared file, or with --no-shconf or --in-memory one of EAL's variables. */
static uintptr_t find_config(const struct process *process)
{
	const struct mapping *end = process->mappings + process->mapping_count,
			     *eal = process_library(process, "librte_eal.so");
	const uint32_t magic = PERFMON_EAL_MAGIC;
	uintptr_t found = 0;

	for (const struct mapping *mapping = process->mappings; mapping < end; mapping++)
		if (mapping->shared && strstr(mapping->path, "/config") &&
		    is_config(process, mapping->start))
			return mapping->start;
	for (const struct mapping *mapping = process->mappings; mapping < end && !found;
	     mapping++) {
		const char *owner = owner_of_variables(process, mapping);

		/* A file without code, such as one of huge pages, holds no variables. */
		if (owner && (eal ? !strcmp(owner, eal->path) : has_code(process, owner)))
			found = process_search(process, mapping, &magic, sizeof(magic), is_config);
	}
	return found;
}

static int check_dpdk(struct target *target, struct perfmon_error *err)
{
	union {
		struct perfmon_eal_config head;
		uint64_t words[PERFMON_LONGEST_CONFIG / sizeof(uint64_t)];
	} config;

	target->config = find_config(&target->process);
	if (!target->config ||
	    !process_read(&target->process, target->config, &config, sizeof(config)))
		return perfmon_fail(err, -EAGAIN,
				    "DPDK is still starting in process %d, or has shut down; try "
				    "again once it forwards",
				    target->process.pid);

	return perfmon_check_config(&config.head, err);
}

static int check_libc(struct target *target, struct perfmon_error *err)
{
	const struct process *process = &target->process;

	target->restorer = target_find_restorer(process);
	/* This symbol came with glibc 2.35, so it tells the version. */
	if (!process_symbol(process, process_library(process, "ld-linux"), "__rseq_offset") ||
	    !target->restorer)
		return perfmon_fail(err, -ENOTSUP,
				    "process %d does not have glibc 2.35 or later as a shared "
				    "library, so it cannot load the plugin; "
				    "link it with libperfmon-dpdk.a, or with a newer libc",
				    process->pid);
	return 0;
}

int target_examine(struct target *target, pid_t pid, struct perfmon_error *err)
{
	target->process = (struct process){ pid, -1 };
	target->thread = process_interrupt_thread(pid);
	if (!target->thread)
		return perfmon_fail(
			err, -ENODEV,
			"process %d is not a DPDK program, or has not started EAL yet: it lacks "
			"EAL's "
			"interrupt thread; `perfmonctl attach` lists the DPDK processes",
			pid);
	int rc = check_state(pid, pid, err);

	if (!rc)
		rc = check_state(pid, target->thread, err);
	if (!rc)
		rc = process_open(&target->process, pid, err);
	if (rc == -EACCES || rc == -EPERM)
		return explain_denial(pid, err);
	if (!rc)
		rc = check_dpdk(target, err);
	return rc ? rc : check_libc(target, err);
}
